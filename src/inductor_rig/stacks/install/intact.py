"""Getting an environment whose files are as they were built, by building it again if need be."""

import itertools
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from inductor_rig.stacks.build_log import BuildLog, Say
from inductor_rig.stacks.install.bytecode import compile_bytecode, restore_bytecode
from inductor_rig.stacks.install.create_venv import assemble
from inductor_rig.stacks.install.file_list import CHECKOUTS, FileList
from inductor_rig.stacks.install.wheel_records import departures_from_records
from inductor_rig.stacks.lock.locked import LockedStack
from inductor_rig.stacks.store import COMPILE_CACHES, ENVIRONMENTS, MARKER, Entry, Facts


@contextmanager
def intact_environment(locked: LockedStack, say: Say) -> Iterator[tuple[Path, Facts]]:
    """The folder of the stack's environment and the facts of its build, held until the block ends.

    A damaged environment that another command is using is left alone, and another is built beside it.
    """
    for number in itertools.count(1):
        entry = Entry(ENVIRONMENTS, locked.digest if number == 1 else f"copy{number}-{locked.digest}")
        with ExitStack() as keep:
            if facts := _held_if_intact(entry, keep) or _built(entry, locked, keep, say):
                yield entry.path, facts
                return


def _held_if_intact(entry: Entry, keep: ExitStack) -> Facts | None:
    with ExitStack() as held:
        held.enter_context(entry.held())
        if (facts := entry.facts()) and not _damage(entry):
            keep.enter_context(held.pop_all())
            return facts
    return None


def _built(entry: Entry, locked: LockedStack, keep: ExitStack, say: Say) -> Facts | None:
    """Build the environment, and give its facts. None if the folder is damaged and in use."""
    with entry.changing(say):
        with entry.held():
            _list_files_of_earlier_release(entry, locked)
        # Another command may have built it meanwhile.
        if facts := _held_if_intact(entry, keep):
            return facts
        damage = _damage(entry) if entry.facts() else ""
        with entry.if_unused() as unused:
            if not (unused or damage) and (entry.path / "venv").exists():
                damage = f"{MARKER} is missing"
            if damage:
                where = "again" if unused else "again in another folder, as a command is still using that one"
                say(f"The stack {locked.name} in {entry.path} is damaged: {damage}. Building it {where}")
                if not unused:
                    return None
                _remove_compile_cache(locked)
            entry.erase()
        keep.enter_context(entry.held())
        return entry.build(lambda folder: assemble(locked, folder, say))


def _damage(entry: Entry) -> str:
    """What is wrong with a ready environment, or nothing. Its bytecode is put right, even under a job."""
    if (files := FileList.stored_in(entry.path)) is None:
        return "it has no list of its files"
    changes = files.changes()
    if damage := changes.damage():
        return damage
    if not (entry.path / "venv/bin/python").exists():
        return "the Python that it links to is gone"
    restore_bytecode(files, changes, f"bytecode-{entry.name}")
    # Unsaved, the list is still right. The next command then reads some files again.
    with suppress(OSError):
        files.save()
    return ""


def _remove_compile_cache(locked: LockedStack) -> None:
    """Remove the stack's compile cache, which jobs may have filled while the stack was damaged."""
    cache = Entry(COMPILE_CACHES, locked.digest)
    with cache.if_unused() as unused:
        if unused:
            cache.erase()


def _list_files_of_earlier_release(entry: Entry, locked: LockedStack) -> None:
    """Keep an environment of a release up to 0.2.0 if its wheels vouch for all of it.

    Its lock has no hashes, and its wheels may have left the index, so nothing else has the bytes of its runs.
    """
    facts = entry.facts()
    is_unlisted = facts and not facts.get("has_file_list") and FileList.stored_in(entry.path) is None
    is_only_wheels = not (entry.path / CHECKOUTS).exists() and not locked.has_post_install
    if not (is_unlisted and is_only_wheels and (entry.path / "venv/bin/python").exists()):
        return
    files = FileList(entry.path)
    files.take_all()
    departures = departures_from_records(files)
    if departures.distributions or departures.unlisted:
        return
    for path in (entry.path / name for name in files if files.sha256(name)):
        if path.stat().st_nlink > 1:
            Path(shutil.copy2(path, entry.path / ".copy.part")).replace(path)
    compile_bytecode(files, BuildLog.begin(f"bytecode-{entry.name}"))
    files.save()
