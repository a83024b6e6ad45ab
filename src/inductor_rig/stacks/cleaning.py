"""Freeing disk in the tool's home, without touching what is in use or what the tool did not make."""

import re
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from inductor_rig.locations import home
from inductor_rig.stacks import store
from inductor_rig.stacks.disk_usage import DiskCounter
from inductor_rig.stacks.retention import DAY, Removable, Retention
from inductor_rig.stacks.store import Entry


@dataclass(frozen=True)
class Removal:
    entry: Entry
    label: str
    in_use: bool
    freed: int = 0
    """In bytes. Files that uv's cache or another environment also links to free nothing."""


@dataclass(frozen=True)
class CleanOptions:
    everything: bool = False
    """Source wheels, mirrors and build downloads too, which may have taken hours."""
    retention: Retention = field(default_factory=Retention)
    digests: Collection[str] | None = None
    """Only the environments and caches of these stacks."""

    def includes(self, entry: Entry) -> bool:
        if self.digests is not None:
            return entry.kind in store.OF_A_STACK and entry.digest in self.digests
        if entry.kind == store.RESOLUTIONS:
            # They are tiny, and without its own a kept stack would be locked again, to other versions.
            return not self.retention.keep and self.retention.max_size is None
        left_by_a_killed_build = entry.kind == store.WHEELS and not entry.facts()
        return self.everything or entry.kind in store.QUICK_TO_REMAKE or left_by_a_killed_build


def clean(selection: CleanOptions, dry_run: bool = False) -> Iterator[Removal]:
    if selection.digests is None and not dry_run:
        _remove_logs(max(1, selection.retention.idle_days))
    entries = [entry for kind in (*store.QUICK_TO_REMAKE, *store.SLOW_TO_REMAKE) for entry in Entry.all(kind)]
    groups = defaultdict(list)
    for entry in filter(selection.includes, entries):
        groups[entry.digest if entry.kind in store.OF_A_STACK else entry].append(entry)
    candidates = {_removable(group): group for group in groups.values()}
    whole = [*(entry.path for entry in entries), home() / store.LOGS]
    expired, counter = selection.retention.expired(candidates, whole), DiskCounter()
    for candidate, group in candidates.items():
        if candidate in expired:
            yield from (_remove(entry, counter, dry_run) for entry in group)


def _removable(group: Sequence[Entry]) -> Removable:
    """An entry, or an environment and then its caches. What a failed build left is a kind of its own."""
    kind = group[0].kind
    is_ready = any(entry.facts() for entry in group)
    return Removable(
        tuple(entry.path for entry in group),
        group[0].last_used(),
        kind if is_ready else f"unready {kind}",
        is_in_use=all(map(Entry.is_in_use, group)),
        is_slow_to_remake=is_ready and kind in store.SLOW_TO_REMAKE,
    )


def _remove(entry: Entry, counter: DiskCounter, dry_run: bool) -> Removal:
    label = str((entry.facts() or {}).get("name", ""))
    with entry.if_unused() as unused:
        if not unused:
            return Removal(entry, label, in_use=True)
        freed = counter.freed_by(entry.path)
        if not dry_run:
            entry.erase()
    return Removal(entry, label, in_use=False, freed=freed)


def _remove_logs(idle_days: float) -> None:
    for log in (home() / store.LOGS).glob("*.log"):
        with suppress(FileNotFoundError):
            if re.search(store.DIGEST, log.name) and log.stat().st_mtime < time.time() - idle_days * DAY:
                log.unlink()
