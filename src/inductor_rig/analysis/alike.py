"""Working something out once for many jobs: most of a large run's outcomes differ only in their names."""

from collections import deque
from typing import Generic, TypeVar

from inductor_rig.results.records import Outcome

_REMEMBERED = 16

Found = TypeVar("Found")


def likeness(outcome: Outcome | None) -> object:
    """What is equal for outcomes that are judged alike: all but the name, the reason, the place and the cost.

    An outcome with measurements, or without exactly one attempt, is like no other.
    """
    if outcome is None:
        return None
    result = outcome.result
    if result.metrics or len(outcome.attempts) != 1:
        return object()
    details = vars(result.details) | {"usage": None}
    return result.status, result.void, result.hardware, details, outcome.job.settings


class AlikeOutcomes(Generic[Found]):
    """What was found for the latest few cases. A case holds a `likeness`, and so has no hash."""

    def __init__(self) -> None:
        self._latest: deque[tuple[object, Found]] = deque(maxlen=_REMEMBERED)

    def found_for(self, case: object) -> Found | None:
        for known, found in self._latest:
            if known == case:
                return found
        return None

    def note(self, case: object, found: Found) -> Found:
        self._latest.appendleft((case, found))
        return found
