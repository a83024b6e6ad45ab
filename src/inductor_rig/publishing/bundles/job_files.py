"""The user's files that a run's jobs need: what they run and import, and the data that this names."""

import ast
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from inductor_rig.errors import InputError
from inductor_rig.publishing.bundles.contents import BundleContents
from inductor_rig.results.moved_paths import moved_text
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
        contents.lacks += _downloads_of(settings)
    for path in sorted(data):
        if path.is_file():
            contents.offer(path)
        elif path.is_dir() and not project.is_relative_to(path):
            contents.add_folder(path, is_needed=False)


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
    """A test file's folder, and what a job's variables and arguments name inside the project."""
    named = []

    def noted(path: str) -> str:
        named.append(Path(path))
        return path

    arguments = settings.arguments if isinstance(settings, WITH_ARGUMENTS) else ()
    for text in (*settings.variables.values(), *arguments):
        moved_text(text, noted)
    files = [file for file in named_files(settings) if Path(file).name != "conftest.py"]
    of_tests = [Path(file).parent for file in files] if _pytest_root(settings) else []
    return [*of_tests, *(path for path in named if path.is_relative_to(project) and os.path.exists(path))]  # noqa: PTH110


def _data_named_in(module: Path, project: Path, contents: BundleContents) -> Iterator[Path]:
    """What the module's strings name beside it, or in a folder of the project above it."""
    above = [folder for folder in module.parents[1:] if folder.is_relative_to(project)]
    for node in nodes_of(module):
        if not (isinstance(node, ast.Constant) and isinstance(text := node.value, str)):
            continue
        if text.startswith("/"):
            if os.path.isfile(text) and not text.startswith(_OF_THE_SYSTEM):  # noqa: PTH113
                contents.lacks.append(f"{module} names {text} by its full path, so the host must have that.")
            continue
        for folder in (module.parent, *above):
            path = Path(os.path.normpath(folder / text))
            is_own = path.is_relative_to(project) or path.is_relative_to(module.parent)
            if is_own and os.path.exists(path) and not module.is_relative_to(path):  # noqa: PTH110
                yield path


def _downloads_of(settings: Settings) -> list[str]:
    """What a job downloads when it runs, as sentences."""
    if (
        isinstance(settings, ModelSettings)
        and settings.recipe.source == hub.SUITE
        and not named_folder(settings)
    ):
        return [
            f"The weights of {settings.recipe.row.get('name')} stay on the hub, so its jobs need the network."
        ]
    if isinstance(settings, UpstreamSettings) or settings.harness == userbenchmark.SUITE:
        return [
            f"The jobs of the {settings.harness} harness download their models, so they need the network."
        ]
    return []
