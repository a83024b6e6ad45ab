"""oneAPI, from a toolkit or from its pip runtime. With both, torch fails to import or to compile."""

import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from inductor_rig.errors import InputError
from inductor_rig.programs import ask
from inductor_rig.stacks.build_log import UnavailableError
from inductor_rig.stacks.install.variables import prepended
from inductor_rig.stacks.lock.locked import OneApi
from inductor_rig.stacks.spec.schema import IPEX, ONEAPI, TORCH, Component, Stack
from inductor_rig.stacks.store import MissingInputError

_MKL_PARTS = ("blas", "dft", "lapack", "rng", "sparse", "stats", "vm", "datafitting")
_PIP_RUNTIME = (
    *("dpcpp-cpp-rt", "intel-sycl-rt", "intel-opencl-rt", "intel-openmp", "intel-pti", "impi-rt"),
    *("intel-cmplr-lib-rt", "intel-cmplr-lib-ur", "intel-cmplr-lic-rt", "tbb", "tcmlib", "umf"),
    *("mkl", "oneccl", "oneccl-devel", "onemkl-license"),
    *(f"onemkl-sycl-{part}" for part in _MKL_PARTS),
)

_VERSIONED_ALIKE = ("compiler", "mkl", "dnnl")
_VERSIONED_APART = ("tbb", "pti", "umf", "tcm", "ccl", "mpi")
_SETTINGS = re.compile(
    r"SETVARS_\w+|ONEAPI_ROOT|(CMPLR|CCL|I_MPI|DPL|UMF|TCM|MKL_DPCPP|DPCPP)_ROOT|(MKL|TBB|DNNL|IPP|DAL)ROOT"
    r"|CCL_CONFIGURATION(_PATH)?"
)
# The scripts read their caller's positional arguments, so each is sourced in a function that has none.
_SOURCE = 'load() { source "$script" >&2; }; for script in "$@"; do load || exit; done; exec env -0'
_SHELL_OWN = ("_", "SHLVL", "PWD", "OLDPWD")


def toolkit_roots() -> list[Path]:
    named = [Path(root)] if (root := os.environ.get("ONEAPI_ROOT")) else []
    # oneapi-vars.sh sets ONEAPI_ROOT to one version's folder.
    named = [folder.parent if (folder / "oneapi-vars.sh").exists() else folder for folder in named]
    return list(dict.fromkeys([*named, Path.home() / "intel" / "oneapi", Path("/opt/intel/oneapi")]))


def toolkit_versions(root: Path) -> list[str]:
    scripts = [
        *root.glob("[0-9]*/oneapi-vars.sh"),
        *(script.parent for script in root.glob("compiler/[0-9]*/env/vars.sh")),
    ]
    return sorted({script.parent.name for script in scripts})


def _needs_compiler(stack: Stack) -> bool:
    built = (stack.components[name] for name in stack.components.keys() & {TORCH, IPEX})
    return stack.device == "xpu" and any(given.from_source and given.install for given in built)


def default_toolkit(stack: Stack) -> OneApi | None:
    """The shell's oneAPI, or else the newest, for a stack that compiles for XPU and names none."""
    if not _needs_compiler(stack):
        return None
    # Every way of activating a compiler sets this, to ROOT/compiler/VERSION or a link to it.
    active = Path(os.environ.get("CMPLR_ROOT", "/")).resolve()
    if active.parent.name == "compiler" and (active / "env" / "vars.sh").is_file():
        root = active.parent.parent
        return OneApi(active.name, toolkit=True, root="" if root in toolkit_roots() else str(root))
    if shutil.which("icpx", path=_without_toolkits(os.environ, []).get("PATH", "")):
        # It is laid out in some other way, as by conda, and the build inherits it.
        return None
    if versions := [version for root in toolkit_roots() for version in toolkit_versions(root)]:
        return OneApi(
            max(versions, key=lambda version: list(map(int, re.findall(r"\d+", version)))), toolkit=True
        )
    raise InputError(
        f"A build for XPU needs oneAPI's compiler, and {' and '.join(map(str, toolkit_roots()))} have none.",
        "Install a toolkit, or name yours with --set oneapi.version=VERSION --set oneapi.path=ROOT.",
    )


def choose(stack: Stack) -> OneApi | None:
    """A toolkit where one is asked for, needed to compile, or installed and not doubled by torch's wheel."""
    if (component := stack.components.get(ONEAPI)) is None:
        return None
    toolkit = OneApi(component.version, toolkit=True, root=component.path)
    compiles = _needs_compiler(stack)
    if compiles and component.runtime == "pip":
        raise InputError(
            "oneAPI's pip runtime has no compiler for torch or IPEX.", "Use a toolkit, or their wheels."
        )
    if compiles or component.path or component.runtime == "toolkit":
        _scripts(toolkit)
        return toolkit
    torch_brings_it = stack.device == "xpu" and stack.components.get(TORCH, Component()).version
    if not component.runtime and not torch_brings_it and _find_scripts(toolkit):
        return toolkit
    return OneApi(component.version, toolkit=False)


def displaced(oneapi: OneApi | None) -> tuple[str, ...]:
    """The packages that must stay out of an environment, because a toolkit supplies them."""
    return _PIP_RUNTIME if oneapi and oneapi.toolkit else ()


def runtime_distribution(oneapi: OneApi) -> str:
    return "intel-sycl-rt" if oneapi.version >= "2025" else "dpcpp-cpp-rt"


def activate(oneapi: OneApi | None, venv: Path, variables: Mapping[str, str]) -> dict[str, str]:
    """`variables` with that oneAPI and no trace of another. None means whichever torch's wheel brought."""
    variables = _without_toolkits(variables, _roots(oneapi) if oneapi else [])
    if oneapi is None:
        return variables
    if not oneapi.toolkit:
        return prepended(variables, "LD_LIBRARY_PATH", venv / "lib")
    variables = _sourced(_scripts(oneapi), variables)
    if mkl := variables.get("MKLROOT"):
        # IPEX looks for oneMKL's SYCL libraries through these.
        libraries = [path for name in ("lib", "lib64", "lib/intel64") if (path := Path(mkl, name)).is_dir()]
        for name in ("LD_LIBRARY_PATH", "LIBRARY_PATH"):
            variables = prepended(variables, name, *libraries)
        variables["MKL_DPCPP_ROOT"] = mkl
    return variables


def _roots(oneapi: OneApi) -> list[Path]:
    return [Path(oneapi.root)] if oneapi.root else toolkit_roots()


def _scripts(oneapi: OneApi) -> list[Path]:
    if scripts := _find_scripts(oneapi):
        return scripts
    installed = [version for root in _roots(oneapi) for version in toolkit_versions(root)]
    raise MissingInputError(
        f"oneAPI {oneapi.version} is not in {' or '.join(map(str, _roots(oneapi)))}.",
        f"Installed there: {', '.join(installed) or 'none'}. Install it, or set oneapi.path to its root.",
    )


def _find_scripts(oneapi: OneApi) -> list[Path]:
    """The scripts to source. They never include setvars.sh, which takes the newest of everything."""
    release = ".".join(oneapi.version.split(".")[:2])

    def of_version(folder: Path) -> list[Path]:
        # Folders have three parts in 2023 and two from 2024.
        names = [oneapi.version, release, f"{oneapi.version}.*"]
        return [
            script for name in names for script in sorted(folder.glob(f"{name}/env/vars.sh"), reverse=True)
        ][:1]

    for root in _roots(oneapi):
        if (unified := root / release / "oneapi-vars.sh").is_file():
            return [unified]
        if of_version(root / "compiler"):
            alike = [script for name in _VERSIONED_ALIKE for script in of_version(root / name)]
            return alike + [
                script for name in _VERSIONED_APART for script in root.glob(f"{name}/latest/env/vars.sh")
            ]
    return []


def _without_toolkits(variables: Mapping[str, str], roots: list[Path]) -> dict[str, str]:
    prefixes = tuple(f"{root}/" for root in (*roots, *toolkit_roots()))
    kept = {}
    for name, value in variables.items():
        entries = value.split(os.pathsep)
        others = [
            entry
            for entry in entries
            if not f"{entry}/".startswith(prefixes) and "/intel/oneapi/" not in entry
        ]
        if not _SETTINGS.fullmatch(name) and (others == entries or any(others)):
            kept[name] = os.pathsep.join(others)
    return kept


def _sourced(scripts: list[Path], variables: Mapping[str, str]) -> dict[str, str]:
    command: list[str | Path] = ["bash", "--noprofile", "--norc", "-c", _SOURCE, "bash", *scripts]
    reply = ask(command, variables)
    if not reply.ok or not reply.stdout:
        output = reply.complaint[-2000:]
        raise UnavailableError(
            f"oneapi: activation through {scripts[0]} failed.\n{output}", "Repair that toolkit."
        )
    found = dict(os.fsdecode(entry).partition("=")[::2] for entry in reply.stdout.split(b"\0") if entry)
    return {name: value for name, value in found.items() if name not in _SHELL_OWN}
