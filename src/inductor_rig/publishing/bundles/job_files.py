"""The user's files that a run's jobs need: what they run and import, and the data that this names."""

import ast
import os
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from inductor_rig.errors import InputError
from inductor_rig.locations import home
from inductor_rig.publishing.bundles.contents import BundleContents
from inductor_rig.results.moved_paths import paths_named_in
from inductor_rig.results.run_secrets import WITH_ARGUMENTS
from inductor_rig.results.runs import Run
from inductor_rig.results.settings import (
    ModelSettings,
    PytestSettings,
    Settings,
    UnitTestSettings,
    UpstreamSettings,
)
from inductor_rig.results.user_files import (
    changed_since,
    folders_in,
    named_files,
    named_folder,
    nodes_of,
    require_files,
    with_imports,
)
from inductor_rig.stacks.store import BUNDLES
from inductor_rig.suites.models import hub, userbenchmark

_OF_THE_SYSTEM = ("/bin/", "/dev/", "/etc/", "/lib", "/proc/", "/sbin/", "/sys/", "/usr/")
_PYTEST_FILES = ("__init__.py", "conftest.py")
_PYTEST_SETTINGS = ("pytest.ini", ".pytest.ini", "pytest.toml", "pyproject.toml", "tox.ini", "setup.cfg")


def add_job_files(run: Run, contents: BundleContents) -> None:
    require_files(run.plan.jobs, run.plan.files)
    if changed := changed_since(run.plan.files, run.plan.jobs):
        raise InputError(
            f"{changed[0]} has changed since the run, so the bundle would not repeat it.",
            "Restore it, or start a new run.",
        )
    project = Path(run.plan.project or Path.cwd())
    modules = _modules_of(run, contents)
    for module in modules:
        contents.require(module)
    for folder in sorted(set(filter(None, map(named_folder, run.plan.settings)))):
        contents.add_folder(Path(folder))
    data = {path for module in modules for path in _data_named_in(module, project, contents)}
    for settings in run.plan.settings:
        data.update(_data_of(settings, project))
        contents.lacks += filter(None, [_download_of(settings)])
    for stack in run.stacks:
        data.update(_own_paths_in(stack.source.get("env", {}).values(), project))
    # Most of what these hold, and the folders above them, has nothing to do with the jobs.
    too_wide = (project, Path.home(), Path(tempfile.gettempdir()))
    for path in sorted(data):
        if _is_hidden(path, project):
            contents.lacks.append(f"{path} is left out, as it is hidden.")
        elif path.is_file():
            contents.offer(path)
        elif path.is_dir() and not any(folder.is_relative_to(path) for folder in too_wide):
            contents.add_folder(path, is_needed=False)


def _is_hidden(path: Path, project: Path) -> bool:
    """Whether it is, or is in, something like the project's `.git`, whose settings may hold a token."""
    parts = path.relative_to(project).parts if path.is_relative_to(project) else [path.name]
    return any(part.startswith(".") for part in parts) and not path.is_relative_to(home() / BUNDLES)


def _modules_of(run: Run, contents: BundleContents) -> list[Path]:
    """The files that the jobs run or import, and those that configure pytest."""
    of_stacks = [stack.source.get("env", {}).get("PYTHONPATH", "") for stack in run.stacks]
    found, searches = set[Path](), defaultdict[tuple[Path, ...], set[Path]](set)
    for settings in run.plan.settings:
        files = list(map(Path, named_files(settings)))
        searched = folders_in(os.pathsep.join([settings.variables.get("PYTHONPATH", ""), *of_stacks]))
        if root := _pytest_root(settings):
            above = [folder for file in files for folder in file.parents if folder.is_relative_to(root)]
            searched += [root, root / "src", *above]
            files += [folder / name for folder in above for name in _PYTEST_FILES]
            found |= {root / name for name in _pytest_settings(settings)}
        for file in files:
            searches[file.parent, *searched].add(file)
        contents.folders.update(map(str, searched))
    for folders, starts in searches.items():
        found |= with_imports(starts, list(folders))
    return sorted(filter(Path.is_file, found))


def _pytest_root(settings: Settings) -> Path | None:
    if isinstance(settings, UnitTestSettings) and settings.root:
        return Path(settings.root)
    if isinstance(settings, PytestSettings):
        stated = (word.partition("=")[2] for word in settings.arguments if word.startswith("--rootdir="))
        return Path(next(stated, settings.folder))
    return None


def _pytest_settings(settings: Settings) -> Sequence[str]:
    """The files in the root folder that may configure pytest. For unit tests, the run knows which did."""
    return [settings.configuration] if isinstance(settings, UnitTestSettings) else _PYTEST_SETTINGS


def _data_of(settings: Settings, project: Path) -> list[Path]:
    """A test file's folder, and what a job's variables and arguments name."""
    arguments = settings.arguments if isinstance(settings, WITH_ARGUMENTS) else ()
    files = [file for file in named_files(settings) if Path(file).name != "conftest.py"]
    of_tests = [Path(file).parent for file in files] if _pytest_root(settings) else []
    return [*of_tests, *_own_paths_in([*settings.variables.values(), *arguments], project)]


def _own_paths_in(texts: Iterable[str], project: Path) -> list[Path]:
    paths = [Path(path) for text in texts for path in paths_named_in(text) if os.path.exists(path)]  # noqa: PTH110
    return [path for path in paths if _is_own(path, project)]


def _is_own(path: Path, project: Path) -> bool:
    """Whether it is in the project, or in that of the bundle which the run was repeated from."""
    return path.is_relative_to(project) or path.is_relative_to(home() / BUNDLES)


def _data_named_in(module: Path, project: Path, contents: BundleContents) -> Iterator[Path]:
    """The module's folder if it looks there, and what its strings name there or in the project above."""
    above = [folder for folder in module.parents[1:] if _is_own(folder, project)]
    nodes = nodes_of(module)
    if any(isinstance(node, ast.Name) and node.id == "__file__" for node in nodes):
        yield module.parent
    texts = {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}
    for text in sorted(texts):
        if text.startswith("/"):
            if os.path.isfile(text) and not text.startswith(_OF_THE_SYSTEM):  # noqa: PTH113
                contents.lacks.append(f"{module} names {text} by its full path, so the host must have that.")
            continue
        for folder in (module.parent, *above):
            path = Path(os.path.normpath(folder / text))
            is_near = _is_own(path, project) or path.is_relative_to(module.parent)
            if is_near and os.path.exists(path) and not module.is_relative_to(path):  # noqa: PTH110
                yield path


def _download_of(settings: Settings) -> str:
    """A sentence on what a job downloads when it runs, if anything."""
    is_from_hub = isinstance(settings, ModelSettings) and settings.recipe.source == hub.SUITE
    if is_from_hub and not named_folder(settings):
        return "The weights of the hub's models are left out, so their jobs need the network."
    if isinstance(settings, UpstreamSettings) or settings.harness == userbenchmark.SUITE:
        return f"The jobs of the {settings.harness} harness download their models, so they need the network."
    return ""
