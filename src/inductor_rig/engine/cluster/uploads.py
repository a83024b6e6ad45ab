"""What another host lacks, with no shared file system: wheels that were built here, and the user's files."""

import os
import tarfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from inductor_rig import limits
from inductor_rig.errors import InputError
from inductor_rig.files import MIB
from inductor_rig.results.runs import StackRecord
from inductor_rig.stacks.lock.locked import LockedStack
from inductor_rig.stacks.source.patches import files_matching
from inductor_rig.stacks.store import CHECKOUTS, WHEELS, Entry, Facts, digest_of, file_digest

_NOT_PATHS = ("variables", "arguments")


@dataclass(frozen=True)
class Upload:
    """Files to send, which become this entry of the store on the other host."""

    entry: Entry
    root: Path
    files: tuple[Path, ...]
    facts: Facts

    def pack(self, archive: Path) -> None:
        with tarfile.open(archive, "w", dereference=True) as tar:
            for file in self.files:
                tar.add(file, str(file.relative_to(self.root)))


def unpack(entry: Entry, facts: Facts, archive: Path) -> None:
    def build(folder: Path) -> Facts:
        with tarfile.open(archive) as tar:
            # Debian 12's Python has no filters. There the sender is trusted, as Dask runs its code anyway.
            tar.extraction_filter = getattr(tarfile, "data_filter", None)
            tar.extractall(folder)
        return facts

    with entry.ready(build):
        pass


def built_wheels(record: StackRecord) -> Iterator[Upload]:
    if "components" in record.source:
        stack = LockedStack.from_document(record.source)
        for name, component in stack.components.items():
            entry = Entry(WHEELS, stack.wheel_key(name))
            if component.install and component.from_source and (facts := entry.facts()):
                yield Upload(entry, entry.path, (entry.path / facts["wheel"],), facts)


def given_wheels(record: StackRecord) -> list[str]:
    return [
        component["wheel"]
        for component in record.source.get("components", {}).values()
        if component.get("wheel")
    ]


def wheel_patches(record: StackRecord) -> dict[str, Upload]:
    """By pattern, the patch files that a host applies to a ready-made wheel."""
    components = LockedStack.from_document(record.source).components if "components" in record.source else {}
    entries = [entry for locked in components.values() if not locked.from_source for entry in locked.patches]
    uploads = {}
    for entry in entries:
        if files := [] if entry.repo else files_matching(entry.pattern):
            root = Path(os.path.commonpath([Path(entry.pattern).parent, *files]))
            uploads[entry.pattern] = _of_files(root, files)
    return uploads


def users_files(path: Path) -> Upload:
    """A folder whole; a Python file with the modules and packages beside it; any other file alone."""
    root = path if path.is_dir() else path.parent
    if path.is_dir():
        found = list(root.rglob("*"))
    elif path.suffix == ".py":
        found = list(root.glob("*.py"))
        for marker in root.glob("*/__init__.py"):
            found += marker.parent.rglob("*.py")
    else:
        found = [path]
    files = sorted(file for file in found if file.is_file() and not _is_hidden(file.relative_to(root)))
    if len(files) > 1 and sum(file.stat().st_size for file in files) > limits.CLUSTER_FOLDER:
        raise InputError(
            f"{root} is too large to send to other hosts.",
            f"Keep it below {limits.CLUSTER_FOLDER // MIB} MiB.",
        )
    return _of_files(root, files)


def _of_files(root: Path, files: Sequence[Path]) -> Upload:
    digest = digest_of([[str(file.relative_to(root)), file_digest(file)] for file in files])
    return Upload(Entry(CHECKOUTS, f"sent-{digest}"), root, tuple(files), {})


def _is_hidden(path: Path) -> bool:
    return any(part.startswith((".", "__pycache__")) for part in path.parts)


def paths_in(settings: Mapping[str, Any]) -> list[str]:
    found: list[str] = []

    def note(path: str) -> str:
        if Path(path).exists():
            found.append(path)
        return path

    with_paths(settings, note)
    return found


def with_paths(value: Any, change: Callable[[str], str]) -> Any:
    """A job's settings with each absolute path changed, that of `FILE.py:FUNCTION` too."""
    if isinstance(value, Mapping):
        return {key: item if key in _NOT_PATHS else with_paths(item, change) for key, item in value.items()}
    if isinstance(value, str) and value.startswith("/"):
        path, colon, rest = value.partition(".py:")
        return f"{change(path + '.py')}:{rest}" if colon else change(value)
    return value
