"""What a verdict leaves open, kept so that deleting the earlier runs does not settle it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from inductor_rig.analysis.conditions import Conditions
from inductor_rig.analysis.measures import QUANTITIES, Change
from inductor_rig.analysis.points import Point
from inductor_rig.results.acceptances import RunMark
from inductor_rig.results.records import Config, Job, StatusClass
from inductor_rig.results.runs import Plan
from inductor_rig.worker.protocol import to_json


@dataclass(frozen=True)
class KeptPoint:
    """An earlier result that a job with an open item was judged by."""

    config: Config
    model: str
    started: float
    """When its run began."""
    point: Point

    def as_json(self) -> dict[str, Any]:
        stored: dict[str, Any] = to_json(self)
        return stored | {"point": _stated(self.point) | {"conditions": _stated(self.point.conditions)}}


def _stated(record: Point | Conditions) -> dict[str, Any]:
    """Its fields, without those that have their defaults."""
    defaults = record._field_defaults
    values = record._asdict().items()
    return {name: value for name, value in values if name not in defaults or value != defaults[name]}


@dataclass(frozen=True)
class KeptHistory:
    """What a later night needs of a run's history, to hold the same items open without it."""

    points: tuple[KeptPoint, ...] = ()
    lost_configs: tuple[Config, ...] = ()
    beyond_floor: tuple[tuple[Config, str], ...] = ()
    """The models whose failures the history did not begin with, so that no floor allows them."""

    def as_json(self) -> dict[str, Any]:
        stored: dict[str, Any] = to_json(self)
        return stored | {"points": [kept.as_json() for kept in self.points]}


@dataclass(frozen=True)
class Unsettled:
    """What the stored verdict of a run held against it. It outlasts the runs that showed it."""

    mark: RunMark
    plan: Plan
    worse: Sequence[Change] = ()
    lost: Sequence[Job] = ()
    kept: KeptHistory = field(default_factory=KeptHistory)

    def continues_as(self, then: Config, now: Config) -> bool:
        """Whether `now` follows on from `then` of this run. Only in a matrix does the stack's name count."""
        return then.series == now.series and (then.stack == now.stack or not self._is_matrix)

    @cached_property
    def _is_matrix(self) -> bool:
        return len({job.config.stack for job in self.plan.jobs}) > 1


def worth_keeping(job: Job, dated: Iterable[tuple[float, Point]]) -> list[KeptPoint]:
    """Of points that differ only in their measurements, the first and the last. Oldest first."""
    first: dict[object, KeptPoint] = {}
    last: dict[object, KeptPoint] = {}
    for started, point in dated:
        if point.status_class is StatusClass.MISSING:
            continue
        measured = tuple(map(point.records, QUANTITIES))
        counts = (point.calls_captured, point.kernels_checked)
        kind = (point.status, point.audit, point.conditions, point.is_disturbed, counts, measured)
        # Once its run is gone it has no position. No reason decides anything.
        last[kind] = KeptPoint(job.config, job.model, started, point._replace(position=-1, reason=""))
        first.setdefault(kind, last[kind])
    return sorted(dict.fromkeys([*first.values(), *last.values()]), key=lambda kept: kept.started)
