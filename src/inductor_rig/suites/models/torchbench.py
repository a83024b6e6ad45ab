"""TorchBench: a checkout of pytorch/benchmark, with only the chosen models installed.

Its installer writes into its tree and runs pip. So it gets a copy of the tree, and an environment of its
own that sees the stack's packages and cannot change them.
"""

import shutil
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path

from inductor_rig.programs import ask
from inductor_rig.stacks.build_log import BuildLog
from inductor_rig.stacks.environment import Environment
from inductor_rig.stacks.install.bytecode import site_packages
from inductor_rig.stacks.install.uv import Installer, create_venv
from inductor_rig.stacks.install.variables import inside
from inductor_rig.stacks.source import git
from inductor_rig.stacks.store import CHECKOUTS, Entry, Facts, digest_of
from inductor_rig.suites import checkouts
from inductor_rig.suites.models.dynamo_folder import DynamoFolder
from inductor_rig.worker.parameters.protocol import ScriptParameters

REPOSITORY = "https://github.com/pytorch/benchmark.git"
COMPONENT = "torchbench"
_THE_STACKS_OWN = ("torch", "triton", "torchvision", "torchaudio")


def locate(environment: Environment, folder: DynamoFolder) -> str:
    """The commit to use, or nothing where the stack has a checkout of its own."""
    if COMPONENT in environment.checkouts:
        return ""
    return git.resolve_ref(REPOSITORY, checkouts.pinned(folder.path, COMPONENT) or "HEAD")


def tree(environment: Environment, commit: str) -> Path:
    return checkouts.hold(git.checkout(REPOSITORY, commit)) if commit else environment.checkouts[COMPONENT]


def models(root: Path) -> set[str]:
    return {path.parent.name for path in root.glob("torchbenchmark/models/*/__init__.py")}


def install(
    environment: Environment, commit: str, targets: Collection[tuple[str, ...]], say: Callable[[str], None]
) -> None:
    """Install what is not there yet. A target is `install.py`'s arguments for a model or userbenchmark."""
    entry = _entry(environment, commit)
    log = BuildLog.begin(entry.name)
    checkouts.hold(entry.ready(lambda folder: _create(folder, environment, commit, log), say))
    venv = entry.path / "venv"
    with entry.changing(say):
        left = {
            target: stamp
            for target in sorted(targets)
            if not (stamp := entry.path / digest_of(target)).exists()
        }
        for target, stamp in left.items():
            say(f"Installing TorchBench's {target[-1]} (log: {log.path})")
            command = [str(venv / "bin" / "python"), "install.py", *target]
            failure = f"torchbench: installing {target[-1]} failed."
            log.run(failure, command, inside(venv, environment.variables), entry.path / "tree")
            if replaced := [name for name in _THE_STACKS_OWN if (site_packages(venv) / name).exists()]:
                entry.erase()
                raise log.error(
                    f"torchbench: {target[-1]} brought its own {replaced[0]}.", "Leave it out with --skip."
                )
            stamp.touch()


def installed_tree(environment: Environment, commit: str) -> Path:
    return _entry(environment, commit).path / "tree"


def within_install(parameters: ScriptParameters, environment: Environment, commit: str) -> ScriptParameters:
    folder = _entry(environment, commit).path
    packages = site_packages(folder / "venv") if (folder / "venv").exists() else folder
    # The harness looks for this name in its working folder.
    return replace(parameters, links={"torchbenchmark": str(folder / "tree")}, packages=str(packages))


def _entry(environment: Environment, commit: str) -> Entry:
    return Entry(CHECKOUTS, f"torchbench-{digest_of([environment.record.digest, commit])}")


def _create(folder: Path, environment: Environment, commit: str, log: BuildLog) -> Facts:
    shutil.copytree(tree(environment, commit), folder / "tree", symlinks=True)
    python = create_venv(folder / "venv", environment.record.versions["python"], log)
    Installer(python, log, ((), ())).install("torchbench: pip", ["pip"], "--no-deps")
    question = [str(environment.python), "-c", "import site; print(*site.getsitepackages(), sep='\\n')"]
    reply = ask(question, environment.variables)
    if not reply.ok:
        raise log.error(f"torchbench: the stack's Python does not run: {reply.complaint}")
    (site_packages(folder / "venv") / "stack.pth").write_text(reply.text)
    return {}
