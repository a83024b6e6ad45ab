"""Which of some stacks or runs are old enough to go."""

import time
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from inductor_rig.stacks.disk_usage import DiskCounter

DAY = 24 * 3600


@dataclass(frozen=True)
class Removable:
    """Folders and files that stay or go together, such as an environment and its caches."""

    paths: tuple[Path, ...]
    last_used: float
    kind: str = ""
    """Each kind has its own newest few."""
    is_in_use: bool = False
    is_slow_to_remake: bool = False


@dataclass(frozen=True)
class Retention:
    """What `clean` spares. Each limit that is given spares more."""

    idle_days: float = 0
    keep: int | None = None
    max_size: int | None = None

    def expired(self, candidates: Iterable[Removable], whole: Sequence[Path]) -> set[Removable]:
        """The candidates that no limit spares. `max_size` is for all of `whole`, which holds them."""
        newer, old = Counter[str](), []
        for candidate in sorted(candidates, key=lambda candidate: -candidate.last_used):
            is_recent = self.idle_days and candidate.last_used > time.time() - self.idle_days * DAY
            if not is_recent and newer[candidate.kind] >= (self.keep or 0):
                old.append(candidate)
            newer[candidate.kind] += 1
        return set(old if self.max_size is None else _beyond(self.max_size, old, whole))


def _beyond(max_size: int, newest_first: Sequence[Removable], whole: Sequence[Path]) -> list[Removable]:
    """The oldest ones that must go for `whole` to fit. One that is slow to remake goes last."""
    unused = [candidate for candidate in newest_first if not candidate.is_in_use]
    unused.sort(key=lambda candidate: not candidate.is_slow_to_remake)
    counter = DiskCounter()
    size = counter.taken_by(*whole, but={path for candidate in unused for path in candidate.paths})
    for index, candidate in enumerate(unused):
        size += counter.taken_by(*candidate.paths)
        if size > max_size:
            return unused[index:]
    return []
