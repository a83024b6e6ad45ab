"""Building a component's wheel from source, once for each key."""

import platform
import re
import shutil
import tomllib
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from email.parser import BytesHeaderParser
from pathlib import Path

from inductor_rig.devices.discovery import this_machine
from inductor_rig.errors import StackError
from inductor_rig.stacks.build_log import BuildLog, Say
from inductor_rig.stacks.install import oneapi
from inductor_rig.stacks.install.uv import Installer, create_venv, uv
from inductor_rig.stacks.install.variables import extended, inherited, inside
from inductor_rig.stacks.lock.locked import LockedStack
from inductor_rig.stacks.lock.torch_builds import TRITON_DISTRIBUTIONS, pin
from inductor_rig.stacks.source import recipes, source_trees
from inductor_rig.stacks.source.toolchain import require_compiler
from inductor_rig.stacks.spec.requirements import name_of
from inductor_rig.stacks.spec.schema import TORCH, TRITON
from inductor_rig.stacks.store import DOWNLOADS, WHEELS, Entry, Facts, digest_of, file_digest

_TRITON_DOWNLOADS = Entry(DOWNLOADS, f"triton-{digest_of(platform.machine())}")


@contextmanager
def wheel_of(stack: LockedStack, name: str, say: Say) -> Iterator[Path]:
    """The wheel of a component that is given as one, or built from source."""
    component = stack.components[name]
    if component.wheel:
        if file_digest(Path(component.wheel)) != component.sha256:
            raise source_trees.changed(component.wheel)
        yield Path(component.wheel)
        return
    entry = Entry(WHEELS, stack.wheel_key(name))

    def intact(facts: Facts) -> bool:
        return (entry.path / str(facts.get("wheel"))).is_file()

    with entry.ready(lambda folder: _build(stack, name, folder, say), say, intact) as facts:
        yield entry.path / facts["wheel"]


def requirements_in(metadata: bytes) -> list[str]:
    """What a distribution needs, by its METADATA, leaving its extras out."""
    lines = BytesHeaderParser().parsebytes(metadata).get_all("Requires-Dist", [])
    return [line for line in map(str, lines) if not re.search(r"\bextra\s*==", line)]


def _build(stack: LockedStack, name: str, folder: Path, say: Say) -> Facts:
    component = stack.components[name]
    work, log = folder / "work", BuildLog.begin(folder.name)
    variables = _variables(stack, name, work)
    if name in recipes.RECIPES:
        require_compiler(variables)
    with ExitStack() as held:
        torch = _torch_to_build_against(stack, name, held, say)
        say(f"Building {name} {component.commit[:10] or component.path} (log: {log.path})")
        source_trees.materialise(name, component, work / name, log)
        project = work / name / component.subdirectory
        python = create_venv(work / "venv", stack.python, log)
        installer = Installer(python, log, (stack.indexes, stack.public_indexes))
        _install_build_tools(stack, name, work / name, torch, installer)
        if name == TRITON:
            # Its build deletes a downloaded LLVM that is not the one it pins, so two cannot share at once.
            held.enter_context(_TRITON_DOWNLOADS.held())
            held.enter_context(_TRITON_DOWNLOADS.changing(say))
        failure = f"{name}: the build of {component.commit[:10] or component.path} failed."
        if script := recipes.preparation(name, stack.device):
            log.run(failure, [python, *script], variables, project)
        # Without isolation, the build sees neither the credentials of indexes nor another torch.
        options = ("--wheel", "--no-build-isolation", "--no-config", "--no-create-gitignore")
        log.run(
            failure,
            uv("build", *options, "--python", python, "--out-dir", folder, project),
            variables,
            project,
        )
    shutil.rmtree(work, ignore_errors=True)
    (wheel,) = folder.glob("*.whl")
    return {"wheel": wheel.name, "component": name, "commit": component.commit}


def _variables(stack: LockedStack, name: str, work: Path) -> dict[str, str]:
    recipe, machine = recipes.recipe_for(name), this_machine()
    # Those that shape the wheel were taken into build_env by the lock; today's values must not get in.
    ambient = {
        key: value
        for key, value in inherited(stack.pass_env).items()
        if not recipe.is_shaped_by(key) and key not in recipes.STRAY_VARIABLES
    }
    if stack.oneapi or stack.device == "xpu":
        ambient = oneapi.activate(stack.oneapi if recipe.uses_oneapi else None, work / "venv", ambient)
    defaults = recipes.speed_variables(name, machine.cores, machine.memory) | {
        # Each commit is built in a folder of its own, which must not keep ccache from matching.
        "CCACHE_BASEDIR": str(work),
        "CCACHE_NOHASHDIR": "1",
        "TRITON_HOME": str(_TRITON_DOWNLOADS.path),
    }
    variables = extended(inside(work / "venv", defaults | ambient), stack.components[name].build_env)
    return {"CMAKE_BUILD_PARALLEL_LEVEL": variables["MAX_JOBS"]} | variables


def _torch_to_build_against(stack: LockedStack, name: str, held: ExitStack, say: Say) -> Path | str | None:
    """Its wheel, or its requirement."""
    if not stack.components[name].needs_torch:
        return None
    if (torch := stack.components.get(TORCH)) is None:
        raise StackError(f"{name} is built against torch, and the stack has none.", "Add [components.torch].")
    return (
        pin(torch.distribution, torch.version)
        if torch.version
        else held.enter_context(wheel_of(stack, TORCH, say))
    )


def _install_build_tools(
    stack: LockedStack, name: str, tree: Path, torch: Path | str | None, installer: Installer
) -> None:
    component = stack.components[name]
    own = {name_of(line) for line in component.build_requires} | {TORCH}
    declared = _declared_tools(name, tree, tree / component.subdirectory, installer.log)
    needed = [*component.build_requires, *(line for line in declared if name_of(line) not in own)]
    without = [*TRITON_DISTRIBUTIONS, *oneapi.displaced(stack.oneapi)]
    if isinstance(torch, Path):
        installer.install_wheels(TORCH, [torch])
        with zipfile.ZipFile(torch) as archive:
            metadata = next(
                each for each in archive.namelist() if re.fullmatch(r"[^/]+\.dist-info/METADATA", each)
            )
            needed += requirements_in(archive.read(metadata))
    elif torch:
        needed.append(torch)
    without = [each for each in without if each not in own]
    if not isinstance(torch, str):
        # No build tool may bring a torch that is not the stack's.
        without.append(TORCH)
    installer.install(f"{name}: what its build needs", needed, without=without)


def _declared_tools(name: str, tree: Path, project: Path, log: BuildLog) -> Sequence[str]:
    pyproject = project / "pyproject.toml"
    try:
        tools = recipes.build_system_requires(
            pyproject.read_text(errors="replace") if pyproject.exists() else ""
        )
    except tomllib.TOMLDecodeError as error:
        raise log.error(f"{name}: its pyproject.toml is not valid: {error}.") from None
    files = [tree / each for each in recipes.recipe_for(name).requirement_files if (tree / each).is_file()]
    for file in files[:1]:
        lines = (line.partition("#")[0].strip() for line in file.read_text(errors="replace").splitlines())
        tools += [line for line in lines if line[:1].isalnum()]
    if name in recipes.RECIPES:
        tools += [
            each for each in ("cmake<4", "ninja") if not shutil.which(name_of(each), path=inherited()["PATH"])
        ]
    return tools
