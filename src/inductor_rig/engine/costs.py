"""What jobs took before on this host, which orders the queue and sizes their leases."""

import heapq
import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import astuple

from inductor_rig.devices.cards import Card
from inductor_rig.files import write_atomically
from inductor_rig.locations import home
from inductor_rig.results.records import Job
from inductor_rig.suites.launch import EVERYTHING, ResourceEstimate

_MOST_REMEMBERED = 50_000


class Costs:
    """Only ever a guess, so a missing or damaged file is no error."""

    def __init__(self) -> None:
        self._path = home() / "costs.json"
        self._known = self._read()
        self._learnt: dict[str, ResourceEstimate] = {}

    def _read(self) -> dict[str, ResourceEstimate]:
        try:
            stored = json.loads(self._path.read_bytes())
            return {key: ResourceEstimate(float(a), *map(int, sizes)) for key, (a, *sizes) in stored.items()}
        except (OSError, OverflowError, ValueError, TypeError, AttributeError):
            return {}

    def of(self, job: Job) -> ResourceEstimate:
        return self._known.get(key_of(job)) or ResourceEstimate(**job.settings.get("demand", {}))

    def learn(self, job: Job, estimate: ResourceEstimate) -> None:
        self._learnt[key_of(job)] = estimate

    def save(self) -> None:
        if self._learnt:
            older = [item for item in self._read().items() if item[0] not in self._learnt]
            kept = [*older, *self._learnt.items()][-_MOST_REMEMBERED:]
            stored = {key: [round(each.seconds, 2), *astuple(each)[1:]] for key, each in kept}
            with suppress(OSError):
                write_atomically(self._path, json.dumps(stored))

    def wall_seconds(self, jobs: Iterable[Job], slots: int, cards: Sequence[Card]) -> float:
        """How long the jobs would take, longest first, if memory never kept a slot empty."""
        estimates = list(map(self.of, jobs))
        if estimates and all(estimate.card_memory >= EVERYTHING for estimate in estimates):
            slots = min(slots, len(cards))
        durations = sorted((estimate.seconds for estimate in estimates), reverse=True)
        ends = [0.0] * max(1, min(slots, len(durations)))
        for seconds in durations:
            heapq.heapreplace(ends, ends[0] + seconds)
        return max(ends)


def key_of(job: Job) -> str:
    return f"{job.settings.get('harness')}/{job.config.stem}/{job.model}"
