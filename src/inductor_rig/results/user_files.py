"""The user's files that jobs run or import, and whether they have changed."""

import ast
import hashlib
import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from inductor_rig import limits
from inductor_rig.errors import InputError
from inductor_rig.results.records import Job
from inductor_rig.results.settings import (
    FuzzSettings,
    KernelSettings,
    ModelSettings,
    PytestSettings,
    ReplaySettings,
    ReproducerSettings,
    Settings,
    TritonbenchSettings,
    UnitTestSettings,
    UpstreamSettings,
)

_FOLDERS_ABOVE = 3
"""How far up a file is taken to reach when it changes `sys.path`."""


class MissingFileError(InputError):
    """A file that a job needs is gone, which says nothing about its model."""


def file_digests(jobs: Iterable[Job]) -> dict[str, str]:
    """The digest of each file that the jobs name, and of the user's modules that those import, by path.

    A file that cannot be read has an empty digest.
    """
    return {str(path): digest_of_file(path) for path in sorted(_files_of(_distinct_settings(jobs)))}


def require_files(jobs: Iterable[Job], recorded: Collection[str] = ()) -> None:
    """Refuse jobs whose file or folder is missing, or a `recorded` module that they still import."""
    distinct = _distinct_settings(jobs)
    needed = {path for settings in distinct for path in named_paths(settings)}
    if gone := {Path(path) for path in recorded if not os.path.exists(path)}:  # noqa: PTH110
        needed.update(map(str, _files_of(distinct, gone)))
    if missing := sorted(path for path in needed if not os.path.exists(path)):  # noqa: PTH110
        more = f" (and {len(missing) - 1} more)" if len(missing) > 1 else ""
        raise MissingFileError(
            f"{missing[0]} is missing{more}, and the jobs need it.",
            "Restore it, or give the command in a checkout of the project that has it.",
        )


def _distinct_settings(jobs: Iterable[Job]) -> list[Settings]:
    # The thousands of tests of a file share their settings.
    return list({id(job.settings): job.settings for job in jobs}.values())


def _files_of(distinct: Iterable[Settings], gone: Collection[Path] = ()) -> set[Path]:
    named = {
        (Path(path), settings.variables.get("PYTHONPATH", ""))
        for settings in distinct
        for path in named_files(settings)
    }
    files: set[Path] = set()
    for path, python_path in named:
        files |= with_imports([path], [path.parent, *folders_in(python_path)], gone)
    return files


def folders_in(python_path: str) -> list[Path]:
    return [Path(entry).absolute() for entry in python_path.split(os.pathsep) if entry]


def named_paths(settings: Settings) -> list[str]:
    """The user's files and folders without which a job cannot start."""
    if isinstance(settings, UnitTestSettings) and settings.shipped_suite and settings.is_uncollected:
        # It may stand for a file that this release of the suite lacks.
        return []
    return [*named_files(settings), *filter(None, [named_folder(settings)])]


def named_folder(settings: Settings) -> str | None:
    """The folder that a job reads as a whole: a saved model, a corpus or an outside harness."""
    match settings:
        case ModelSettings(recipe=recipe):
            return recipe.saved_folder
        case ReplaySettings(replay=replay):
            return replay.corpus
        case UpstreamSettings(harness_dir=folder) | TritonbenchSettings(harness_dir=folder):
            return folder
    return None


def named_files(settings: Settings) -> list[str]:
    """The user's Python files that a job runs."""
    match settings:
        case ModelSettings(recipe=recipe, options=options):
            paths = [recipe.path, options.backend.rpartition(":")[0]]
        case FuzzSettings(operators=operators, options=options):
            paths = [operators, options.backend.rpartition(":")[0]]
        case KernelSettings(path=path) | ReproducerSettings(script=path):
            paths = [path]
        case PytestSettings(folder=folder, arguments=[file, *_]):
            paths = [*_with_fixtures(file, folder)]
        case UnitTestSettings(root=root, file=file) if root:
            paths = [*_with_fixtures(f"{root}/{file}", root)]
        case _:
            paths = []
    return [path for path in paths if path]


def _with_fixtures(file: str, folder: str) -> list[str]:
    """A file of tests, and each conftest.py between it and `folder`."""
    fixtures = (parent / "conftest.py" for parent in Path(file).parents if parent.is_relative_to(folder))
    return [file, *(str(path) for path in fixtures if os.path.isfile(path))]  # noqa: PTH113


def digest_of_file(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]
    except OSError:
        return ""


def with_imports(starts: Collection[Path], folders: list[Path], gone: Collection[Path] = ()) -> set[Path]:
    """`starts`, and each module in `folders` that they import, directly or not. Nothing is run for it.

    The files in `gone` count as if they were still there.
    """
    found, waiting = set(starts), list(starts)
    while waiting:
        path = waiting.pop()
        nodes = nodes_of(path)
        folders = list(dict.fromkeys([*folders, *_added_folders(path, nodes)]))
        for level, name in _imported_names(nodes):
            searched = path.parents[level - 1 : level] if level else folders
            modules = {module for folder in searched for module in _files_of_module(folder, name, gone)}
            waiting += modules - found
            found |= modules
    return found


def nodes_of(path: Path) -> list[ast.AST]:
    """The nodes of a syntax tree. Empty if it cannot be parsed: the job that imports it says why."""
    try:
        if path.stat().st_size > limits.PYTHON_FILE:
            return []
        return list(ast.walk(ast.parse(path.read_bytes())))
    except (OSError, SyntaxError, ValueError, RecursionError):
        return []


def _imported_names(nodes: Sequence[ast.AST]) -> Iterator[tuple[int, str]]:
    """Each dotted name that may be an imported module, with the number of dots before it."""
    for node in nodes:
        match node:
            case ast.Import(names=aliases):
                yield from ((0, alias.name) for alias in aliases)
            case ast.ImportFrom(module=module, names=aliases, level=level):
                yield from ((level, f"{module or ''}.{alias.name}".lstrip(".")) for alias in aliases)
            case ast.Call(func=function, args=[ast.Constant(value=str(name)), *_]):
                if ast.unparse(function).endswith(("import_module", "__import__")):
                    yield 0, name


def _added_folders(path: Path, nodes: Sequence[ast.AST]) -> list[Path]:
    """Where a file that changes `sys.path` may import from: the folders above it, and those that it names."""
    if not any(isinstance(node, ast.Attribute) and ast.unparse(node) == "sys.path" for node in nodes):
        return []
    above = path.parents[: _FOLDERS_ABOVE + 1]
    texts = {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}
    named = (folder / text for folder in above for text in sorted(texts))
    return [*above, *(folder.resolve() for folder in named if os.path.isdir(folder))]  # noqa: PTH112


def _files_of_module(folder: Path, name: str, gone: Collection[Path]) -> Iterator[Path]:
    """The files in `folder` that importing `name` runs, those of its packages included."""
    for part in name.split("."):
        candidates = (folder / part / "__init__.py", folder / f"{part}.py")
        yield from (path for path in candidates if path in gone or os.path.isfile(path))  # noqa: PTH113
        folder /= part


def changed_since(recorded: Mapping[str, str], jobs: Iterable[Job]) -> list[str]:
    """The paths of the jobs' files that are no longer as `recorded`, and of any recorded one that is gone."""
    gone = {path: "" for path in recorded if not os.path.exists(path)}  # noqa: PTH110
    now = gone | file_digests(jobs)
    return [path for path, digest in now.items() if recorded.get(path, digest) != digest]


def changed_files(before: Mapping[str, str], after: Mapping[str, str]) -> dict[str, tuple[str, str]]:
    """The two digests of each file that differs, by its name: another host may keep it in another folder."""
    old, new = _digests_by_name(before), _digests_by_name(after)
    changed = {}
    for name in sorted(old.keys() & new.keys()):
        # One side may simply use fewer of the files with this name.
        if not (old[name] <= new[name] or new[name] <= old[name]):
            changed[name] = (" ".join(sorted(old[name] - new[name])), " ".join(sorted(new[name] - old[name])))
    return changed


def _digests_by_name(digests: Mapping[str, str]) -> dict[str, set[str]]:
    by_name = defaultdict(set)
    for text, digest in digests.items():
        path = Path(text)
        name = f"{path.parent.name}/{path.name}" if path.name == "__init__.py" else path.name
        by_name[name].add(digest)
    return by_name
