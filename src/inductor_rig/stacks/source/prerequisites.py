"""What a source build needs of this host, so that its lack is not found out hours later."""

import shutil
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from inductor_rig.devices.vendors import VENDORS
from inductor_rig.errors import InputError
from inductor_rig.programs import ask
from inductor_rig.stacks.build_log import UnavailableError
from inductor_rig.stacks.source.recipes import GIB, RECIPES, Read, is_on
from inductor_rig.stacks.source.toolchain import gpu_compiler, require_compiler
from inductor_rig.stacks.spec.schema import TORCH, TRITON
from inductor_rig.stacks.store import MissingInputError

_LEAST_FREE_DISK = 2 * GIB
_DESCRIBE = "import platform, sysconfig; print(platform.python_version(), sysconfig.get_path('include'))"


def check_host(name: str, device: str, read: Read, python: Path, variables: Mapping[str, str]) -> None:
    """Raise if the host cannot build the patched tree that `read` gives. `python` is the build's own."""
    if not variables["MAX_JOBS"].isdecimal():
        raise MissingInputError(f"MAX_JOBS is {variables['MAX_JOBS'][:80]!r}.", "Give a number, or unset it.")
    if name not in RECIPES:
        return
    require_compiler(variables)
    if (cmake := read("CMakeLists.txt")) is None:
        return
    _check_python(name, read, python)
    if (free := shutil.disk_usage(python.parent).free) < _LEAST_FREE_DISK:
        raise UnavailableError(
            f"{name} cannot be built in the {free / GIB:.1f} GiB that are free.",
            "Run `invoke clean`, or set INDUCTOR_RIG_HOME to a folder on a larger disk.",
        )
    if name == TORCH and device in VENDORS:
        _check_gpu_compiler(device, variables)
    if name == TRITON:
        _check_triton(cmake, variables)


def _check_python(name: str, read: Read, python: Path) -> None:
    reply = ask([python, "-I", "-S", "-c", _DESCRIBE])
    if not reply.ok:
        raise MissingInputError(
            f"{python} does not run: {reply.complaint}", "Repair it, or choose another Python."
        )
    version, headers = reply.text.strip().split(" ", 1)
    if not Path(headers, "Python.h").is_file():
        raise MissingInputError(
            f"{name} needs Python's headers, and {headers} has no Python.h.",
            f"Install python{version.rpartition('.')[0]}-dev, or your distribution's equivalent.",
        )
    with suppress(tomllib.TOMLDecodeError, InvalidSpecifier):
        wanted = tomllib.loads(read("pyproject.toml") or "").get("project", {}).get("requires-python", "")
        if version.rstrip("+") not in SpecifierSet(wanted, prereleases=True):
            raise InputError(
                f"This {name} needs Python {wanted}, not {version}.", "Add --set python=VERSION."
            )


def _check_gpu_compiler(device: str, variables: Mapping[str, str]) -> None:
    torch = VENDORS[device].torch
    if not torch.compiler or not is_on(variables, torch.switch):
        return
    if not gpu_compiler(device, variables):
        raise MissingInputError(
            f"There is no {torch.compiler}, so torch would be built without support for {device}.",
            f"Install the toolkit, and put its bin on PATH or set {torch.toolkit_variables[0]}.",
        )


def _check_triton(cmake: str, variables: Mapping[str, str]) -> None:
    if is_on(variables, "TRITON_BUILD_WITH_CLANG_LLD"):
        for program in ("clang", "clang++", "ld.lld"):
            if not shutil.which(program, path=variables["PATH"]):
                raise MissingInputError(
                    f"TRITON_BUILD_WITH_CLANG_LLD is set, and {program} is not on PATH.",
                    "Install clang and lld, or unset it.",
                )
    for name, folder in variables.items():
        if name.endswith("_SYSPATH") and folder.startswith("/") and not Path(folder).is_dir():
            raise MissingInputError(f"{name} is {folder}, which is not a folder.", "Correct it, or unset it.")
    llvm = variables.get("LLVM_SYSPATH")
    if not llvm and is_on(variables, "TRITON_OFFLINE_BUILD"):
        raise MissingInputError(
            "TRITON_OFFLINE_BUILD is set, and LLVM_SYSPATH is not.",
            "Set it to an LLVM with MLIR, built from the commit that Triton pins in its cmake folder. "
            "From Triton 3.9, also set TRITON_AMD_CODEGEN_PATH to AMD's code generator.",
        )
    elsewhere = "MLIR_DIR" in variables.get("TRITON_APPEND_CMAKE_ARGS", "") or "MLIR_DIR" in variables
    if llvm and "MLIR" in cmake and not elsewhere and not any(Path(llvm).glob("lib*/cmake/mlir")):
        raise MissingInputError(
            f"LLVM_SYSPATH is {llvm}, which has no lib/cmake/mlir.",
            "Give the full path of an LLVM that was built or installed with MLIR.",
        )
