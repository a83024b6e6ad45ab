"""Opening a bundle: its files are unpacked into the home, and its run is pointed at them."""

import json
import os
import platform
import re
import shutil
import stat
import zipfile
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache, partial
from pathlib import Path, PurePosixPath

from inductor_rig import limits
from inductor_rig.errors import InputError
from inductor_rig.files import MIB, check_size, opened
from inductor_rig.publishing.bundles import layout
from inductor_rig.publishing.bundles.layout import BundledEntry, BundledStack, BundleIndex
from inductor_rig.results.journal import MANIFEST, RESULTS, read_run
from inductor_rig.results.moved_paths import Place, moved_settings, with_settings
from inductor_rig.results.parsing import parse
from inductor_rig.results.runs import Run, StackRecord
from inductor_rig.results.settings import ModelSettings, Settings
from inductor_rig.stacks.build_log import Say
from inductor_rig.stacks.lock.locked import LockedStack, Patches
from inductor_rig.stacks.lock.relocating import relocated
from inductor_rig.stacks.store import BUNDLES, DIGEST, WHEELS, Entry, Facts, digest_of, file_digest

_UNREADABLE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, ValueError)
_CLASHING_NAMES = (FileExistsError, NotADirectoryError, IsADirectoryError)
_CONTENTS = "contents"
_NAME_IN_HEADER = 30
"""Where a member's name begins in its header, by the zip format."""


@contextmanager
def open_bundle(file: Path, say: Say) -> Iterator[Run]:
    """The bundle's run. While it is open, `clean` leaves what came out of the bundle."""
    with _zip_in(file) as packed:
        index = _index_of(packed, file)
        entry = Entry(BUNDLES, file_digest(file)[:16])
    if index.machine != platform.machine():
        raise InputError(
            f"{file} has wheels for {index.machine[:40]}, and this host is {platform.machine()}.",
            "Repeat it on a host of that kind.",
        )
    with ExitStack() as held:
        held.enter_context(entry.ready(partial(_unpack, file, index, say), say))
        root = entry.path / _CONTENTS
        for carried in index.entries:
            held.enter_context(Entry(carried.kind, carried.name).ready(partial(_copy, carried, root), say))
        for sentence in index.lacks:
            say(sentence)
        yield replace(_moved_run(index, entry, file), path=file)


def is_bundle(file: Path) -> bool:
    """Whether the file begins as every bundle does: with the header of its index."""
    if not file.is_file():
        return False
    with opened(file, limits.BUNDLE) as source:
        header = source.read(_NAME_IN_HEADER + len(layout.INDEX))
    return header.startswith(b"PK") and header.endswith(layout.INDEX.encode())


def _damaged(file: Path, how: str) -> InputError:
    return InputError(f"The bundle {file} is damaged: {how}.", "Copy it again, or write it again.")


def _without_index(file: Path) -> InputError:
    if is_bundle(file):
        return _damaged(file, "its end is missing")
    return InputError(
        f"{file} is neither a run's folder nor a bundle.", "`publish --format bundle` writes a bundle."
    )


@contextmanager
def _zip_in(file: Path) -> Iterator[zipfile.ZipFile]:
    with opened(file, limits.BUNDLE) as source:
        if not zipfile.is_zipfile(source):
            raise _without_index(file)
    try:
        with zipfile.ZipFile(file) as packed:
            yield packed
    except (*_UNREADABLE, *_CLASHING_NAMES) as error:
        raise _damaged(file, str(error)[:200].rstrip(".")) from None


def _index_of(packed: zipfile.ZipFile, file: Path) -> BundleIndex:
    """The index of a bundle whose size and names have been checked."""
    members = packed.infolist()
    names = {member.filename for member in members}
    if layout.INDEX not in names:
        # A bundle that was cut short may pass for the last wheel in it.
        raise _without_index(file)
    check_size(f"What is in {file}", sum(member.file_size for member in members), limits.BUNDLE)
    check_size(f"The {layout.INDEX} of {file}", packed.getinfo(layout.INDEX).file_size, limits.FINDING)
    match stored := json.loads(packed.read(layout.INDEX)):
        case {"format": int(number)} if number > layout.FORMAT:
            raise InputError(f"{file} has format {number}.", "Upgrade inductor-rig to read it.")
    index = parse(BundleIndex, stored)
    _refuse_ways_out(members, index, file)
    _require_whole(names, index, file)
    return index


def _refuse_ways_out(members: Sequence[zipfile.ZipInfo], index: BundleIndex, file: Path) -> None:
    paths = [member.filename for member in members]
    for stack in index.stacks.values():
        paths += [*stack.trees.values(), *stack.patches.values()]
    outside = [path for path in paths if path.startswith("/") or ".." in PurePosixPath(path).parts]
    outside += [member.filename for member in members if stat.S_ISLNK(member.external_attr >> 16)]
    outside += [entry.name for entry in index.entries if not re.fullmatch(rf"\w[\w.-]*-{DIGEST}", entry.name)]
    if outside:
        raise InputError(
            f"{file} has a link, or a path that leads out of it: {outside[0][:200]!r}.",
            "No bundle of this tool has one, so it was not unpacked.",
        )


def _require_whole(names: Collection[str], index: BundleIndex, file: Path) -> None:
    needed = [f"{layout.RUN}/{MANIFEST}", f"{layout.RUN}/{RESULTS}"]
    needed += [wheel for stack in index.stacks.values() for wheel in stack.wheels]
    for entry in index.entries:
        if entry.kind == WHEELS:
            needed.append(f"{entry.folder}/{entry.facts.get('wheel')}")
        elif not any(name.startswith(f"{entry.folder}/") for name in names):
            needed.append(f"{entry.folder}/tree")
    if missing := [name for name in needed if name not in names]:
        raise _damaged(file, f"{missing[0][:200]!r} is missing")


def _unpack(file: Path, index: BundleIndex, say: Say, folder: Path) -> Facts:
    say(f"Unpacking {file}")
    root = folder / _CONTENTS
    with _zip_in(file) as packed:
        size = sum(member.file_size for member in packed.infolist())
        if size > shutil.disk_usage(folder).free:
            raise InputError(
                f"{file} takes {size / MIB:,.0f} MiB unpacked, and {folder.parent} has less room.",
                "Free some with `clean`, or set INDUCTOR_RIG_HOME to a larger disk.",
            )
        for member in packed.infolist():
            path = Path(packed.extract(member, root))
            if member.external_attr >> 16 & stat.S_IXUSR:
                path.chmod(path.stat().st_mode | stat.S_IXUSR)
        # uv takes one folder of wheels, and two stacks may have different wheels of one name.
        for name, stack in index.stacks.items():
            _wheels_folder(folder, name).mkdir()
            for wheel in (root / member for member in stack.wheels):
                (_wheels_folder(folder, name) / wheel.name).symlink_to(f"../{wheel.relative_to(folder)}")
    return {}


def _wheels_folder(unpacked: Path, stack: str) -> Path:
    return unpacked / f"wheels-{digest_of(stack)}"


def _copy(carried: BundledEntry, root: Path, folder: Path) -> Facts:
    shutil.copytree(root / carried.folder, folder, dirs_exist_ok=True)
    return carried.facts


def _moved_run(index: BundleIndex, entry: Entry, file: Path) -> Run:
    root = entry.path / _CONTENTS

    @cache
    def place(path: str) -> str:
        carried = root / layout.member_for(path)
        return str(carried) if path in index.folders or os.path.isfile(carried) else path  # noqa: PTH113

    def moved(settings: Settings) -> Settings:
        if isinstance(settings, ModelSettings):
            # The corpus that the run recorded into is on the first host.
            settings = replace(settings, options=replace(settings.options, record=None))
        return moved_settings(settings, place)

    run = with_settings(read_run(root / layout.RUN), moved)
    if lacking := [record.name for record in run.stacks if record.name not in index.stacks]:
        raise _damaged(file, f"it lacks the stack {lacking[0][:80]!r}")
    stacks = tuple(_moved_stack(record, index.stacks[record.name], entry, place) for record in run.stacks)
    files = {place(path): digest for path, digest in run.plan.files.items()}
    return replace(run, plan=replace(run.plan, files=files), stacks=stacks)


def _moved_stack(record: StackRecord, bundled: BundledStack, entry: Entry, place: Place) -> StackRecord:
    root, stack = entry.path / _CONTENTS, LockedStack.from_document(relocated(record, place).source)

    def moved(patches: Patches) -> Patches:
        pattern = bundled.patches.get(patches.sha256)
        return Patches(str(root / pattern), patches.sha256) if pattern else patches

    components = {
        name: replace(
            component,
            patches=tuple(map(moved, component.patches)),
            bundled_tree=str(root / bundled.trees[name]) if name in bundled.trees else "",
        )
        for name, component in stack.components.items()
    }
    wheels = str(_wheels_folder(entry.path, record.name))
    relocation = replace(stack.relocation, bundle=entry.name, wheels=wheels, repacked=bundled.repacked)
    return replace(record, source=replace(stack, components=components, relocation=relocation).document())
