"""The conditions that a job ran under, and the one answer to whether two results may be compared."""

import shlex
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from inductor_rig.analysis.measures import WALL_TIME, Measure
from inductor_rig.results.records import Result
from inductor_rig.results.variants import unnamed_variables

_STARVED = 0.1
"""The share of its time that a compiler may wait for a core, and still count as having had no load."""


class Obstacle(Enum):
    """The kinds of difference that stand in the way of a comparison."""

    METHOD = auto()
    """The same work was measured in another way, as under another timing protocol."""
    WORKLOAD = auto()
    """Other work was measured: another batch size, or other hardware."""
    COMPILER = auto()
    """Variables made the compiler do something else. Not even `--allow-unlike` overlooks this."""


class UnlikeCondition(NamedTuple):
    obstacle: Obstacle
    text: str


class Conditions(NamedTuple):
    """What a job ran under.

    A condition that was not recorded is None or empty, and fits anything. The variables must always be equal.
    """

    variables: str = ""
    batch_size: float | str | None = None
    hardware: str = ""
    timing_protocol: int | None = None
    cache: str = ""
    under_load: bool = False

    @classmethod
    def of(cls, result: Result) -> "Conditions":
        details = result.details
        variables = unnamed_variables(result)
        starved = (details.compile_wait_share or 0) > _STARVED
        return cls(
            shlex.join(f"{name}={value}" for name, value in sorted(variables.items())) if variables else "",
            details.batch_size,
            result.hardware,
            details.timing_unchanged_since,
            details.cache or "cold",
            starved or bool(details.compiled_under_load),
        )

    def relevant_to(self, measure: Measure | None) -> "Conditions":
        """The conditions that can move `measure`. None stands for a status or a count."""
        if measure is None:
            return Conditions(self.variables)
        if measure.quantity != "compile_time":
            return self._replace(cache="", under_load=False)
        return self if measure == WALL_TIME else self._replace(under_load=False)


_OBSTACLES = {
    "batch_size": Obstacle.WORKLOAD,
    "hardware": Obstacle.WORKLOAD,
    "timing_protocol": Obstacle.METHOD,
    "cache": Obstacle.METHOD,
    "under_load": Obstacle.METHOD,
}


@lru_cache(maxsize=4096)
def differences(
    before: Conditions, after: Conditions, measure: Measure | None, allow_unlike: bool = False
) -> tuple[UnlikeCondition, ...]:
    """Why `measure` cannot be compared between the two. Empty if it can."""
    before, after = before.relevant_to(measure), after.relevant_to(measure)
    found = []
    if before.variables != after.variables:
        text = f"compiler variables {before.variables or 'none'} against {after.variables or 'none'}"
        found.append(UnlikeCondition(Obstacle.COMPILER, text))
    if allow_unlike:
        return tuple(found)
    for name, obstacle in _OBSTACLES.items():
        old, new = getattr(before, name), getattr(after, name)
        if old != new and old not in (None, "") and new not in (None, ""):
            found.append(UnlikeCondition(obstacle, f"{name.replace('_', ' ')} {old} against {new}"))
    return tuple(found)


def described(found: tuple[UnlikeCondition, ...]) -> str:
    return " and ".join(difference.text for difference in found)
