"""Building a component's wheel from source, once for each key."""

import platform
import re
import shutil
import tempfile
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from inductor_rig.errors import StackError
from inductor_rig.stacks.build_log import BuildLog, Command, Say
from inductor_rig.stacks.install import oneapi
from inductor_rig.stacks.install.uv import Installer, create_venv, uv
from inductor_rig.stacks.install.variables import inherited
from inductor_rig.stacks.install.wheel_requirements import requirements_of_wheel
from inductor_rig.stacks.lock.locked import LockedStack
from inductor_rig.stacks.lock.torch_builds import TRITON_DISTRIBUTIONS
from inductor_rig.stacks.source import compiler_errors, recipes, source_trees
from inductor_rig.stacks.source.build_variables import variables_for
from inductor_rig.stacks.source.prerequisites import check_host
from inductor_rig.stacks.source.progress import showing_progress
from inductor_rig.stacks.source.triton_downloads import downloads_for
from inductor_rig.stacks.spec.requirements import name_of
from inductor_rig.stacks.spec.schema import TORCH, TRITON
from inductor_rig.stacks.store import WHEELS, Entry, Facts, changed_input, file_digest

_WORK = "work"
_FAILED_TREES_KEPT = 3
"""A search may meet many commits that do not build, and each tree takes gigabytes."""


@contextmanager
def wheels_of(stack: LockedStack, say: Say) -> Iterator[dict[str, Path]]:
    """The wheels of all the components that do not come from an index."""
    own = [name for name, locked in stack.components.items() if locked.install and not locked.version]
    _check_other_trees(stack, say)
    with ExitStack() as held:
        # The given wheels come first, since one may have changed.
        own.sort(key=lambda name: stack.components[name].from_source)
        yield {name: held.enter_context(_wheel_of(stack, name, say)) for name in own}


@contextmanager
def _wheel_of(stack: LockedStack, name: str, say: Say) -> Iterator[Path]:
    """The wheel of a component that is given as one, or built from source."""
    component = stack.components[name]
    if component.wheel:
        if file_digest(Path(component.wheel)) != component.sha256:
            raise changed_input(component.wheel)
        yield Path(component.wheel)
        return
    entry = Entry(WHEELS, stack.wheel_key(name))

    def intact(facts: Facts) -> bool:
        wheel = entry.path / str(facts.get("wheel"))
        return wheel.is_file() and file_digest(wheel) == facts.get("sha256") and _runs_here(facts["glibc"])

    with entry.ready(lambda folder: _build(stack, name, folder, say), say, intact, keep_failed=True) as facts:
        # Only now, so that an interruption of this slow step cannot cost the wheel.
        shutil.rmtree(entry.path / _WORK, ignore_errors=True)
        yield entry.path / facts["wheel"]


def _check_other_trees(stack: LockedStack, say: Say) -> None:
    """Before the first build, do for every other tree what can fail without compiling."""
    sources = {name: locked for name, locked in stack.components.items() if locked.from_source}
    unbuilt = [
        name
        for name, locked in sources.items()
        if locked.install and not Entry(WHEELS, stack.wheel_key(name)).facts()
    ]
    if not unbuilt:
        return
    first = TORCH if TORCH in unbuilt and sources[unbuilt[0]].needs_torch else unbuilt[0]
    for name, component in sources.items():
        only_checked_out = not component.install and bool(component.repo or component.patches)
        if name != first and (name in unbuilt or only_checked_out):
            say(f"Checking {name} before the build of {first}")
            log = BuildLog.begin(f"check-{name}-{stack.digest}")
            with tempfile.TemporaryDirectory(dir=log.path.parent) as folder:
                if only_checked_out:
                    source_trees.materialise(name, component, Path(folder, name), log)
                else:
                    installer, _ = _prepare(stack, name, Path(folder), log)
                    _install_build_tools(stack, name, Path(folder, name), None, installer)


def _prepare(stack: LockedStack, name: str, work: Path, log: BuildLog) -> tuple[Installer, dict[str, str]]:
    """Make the patched tree and an empty environment, and give its installer and the build's variables."""
    variables = variables_for(stack, name, work)
    python = create_venv(work / "venv", stack.python, log)
    source_trees.materialise(name, stack.components[name], work / name, log)
    check_host(name, stack.device, source_trees.folder_reader(work / name), python, variables)
    return Installer(python, log, (stack.indexes, stack.public_indexes), stack.untrusted), variables


def _build(stack: LockedStack, name: str, folder: Path, say: Say) -> Facts:
    component = stack.components[name]
    work, log = folder / _WORK, BuildLog.begin(folder.name)
    tree, source = work / name, component.commit[:10] or component.path
    with ExitStack() as held:
        torch = _torch_to_build_against(stack, name, held, say)
        _remove_old_failures()
        say(f"Building {name} {source} (log: {log.path})")
        watch = held.enter_context(showing_progress(name, say))
        watch("checking out its sources")
        installer, variables = _prepare(stack, name, work, log)
        watch("installing its build tools")
        _install_build_tools(stack, name, tree, torch, installer)
        if name == TRITON:
            read = source_trees.folder_reader(tree)
            variables = held.enter_context(downloads_for(read, work / "home", variables, say))
        project, python = tree / component.subdirectory, installer.python
        script = recipes.preparation(name, stack.device)
        # Without isolation, the build sees neither the credentials of indexes nor another torch.
        options = ("--wheel", "--no-build-isolation", "--no-config", "--no-create-gitignore")
        build = uv("build", *options, "--python", python, "--out-dir", folder, project)
        commands: list[Command] = [[python, *script], build] if script else [build]
        for command in commands:
            if log.attempt(command, variables, project, watch=watch):
                raise _failure(f"{name}: the build of {source} failed.", tree, log)
    (wheel,) = folder.glob("*.whl")
    say(f"Built {wheel}")
    return {
        "wheel": wheel.name,
        "sha256": file_digest(wheel),
        "glibc": _glibc(),
        "component": name,
        "commit": component.commit,
    }


def _glibc() -> list[int]:
    return [int(number) for number in re.findall(r"\d+", platform.libc_ver()[1])]


def _runs_here(built_with: list[int]) -> bool:
    """Whether this host's glibc is as new as that of the host which built a wheel, and may have sent it."""
    return _glibc() >= built_with


def _failure(cause: str, tree: Path, log: BuildLog) -> StackError:
    with log.path.open(errors="replace") as lines:
        excerpt = compiler_errors.first_error(lines)
    if excerpt and not excerpt[0].startswith("FAILED: "):
        # Only ninja says that it stopped for that error. The cause may be a later one of another kind.
        excerpt += ["...", *(line for line in log.tail()[-10:] if line not in excerpt)]
    remedy = compiler_errors.remedy_for(excerpt or log.tail())
    error = log.unavailable if remedy else log.error
    return error(cause, f"The tree is kept until `invoke clean`: {tree}\n{remedy}".strip(), excerpt)


def _remove_old_failures() -> None:
    failed = sorted((entry for entry in Entry.all(WHEELS) if not entry.facts()), key=Entry.last_used)
    for entry in failed[:-_FAILED_TREES_KEPT]:
        with entry.if_unused() as unused:
            if unused and not entry.facts():
                entry.erase()


def _torch_to_build_against(stack: LockedStack, name: str, held: ExitStack, say: Say) -> Path | str | None:
    """The wheel or the requirement of the torch that a component's build needs, if it needs one."""
    if not stack.components[name].needs_torch:
        return None
    if (torch := stack.components.get(TORCH)) is None:
        raise StackError(f"{name} is built against torch, and the stack has none.", "Add [components.torch].")
    return (
        stack.requirement(torch.distribution)
        if torch.version
        else held.enter_context(_wheel_of(stack, TORCH, say))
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
        needed += requirements_of_wheel(torch)
    elif torch:
        needed.append(torch)
    without = [package for package in without if package not in own]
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
    files = [tree / file for file in recipes.recipe_for(name).requirement_files if (tree / file).is_file()]
    for file in files[:1]:
        lines = (line.partition("#")[0].strip() for line in file.read_text(errors="replace").splitlines())
        tools += [line for line in lines if line[:1].isalnum()]
    if name in recipes.RECIPES:
        tools += [
            tool for tool in ("cmake<4", "ninja") if not shutil.which(name_of(tool), path=inherited()["PATH"])
        ]
    return tools
