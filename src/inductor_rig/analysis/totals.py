"""Totals for each configuration. They come from the plan, so a job without a result still counts."""

import statistics
from collections import Counter
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from inductor_rig.results.merging import absent_from
from inductor_rig.results.records import Config, Outcome, StatusClass
from inductor_rig.results.runs import Run
from inductor_rig.worker.protocol import NOT_RUN


@dataclass(frozen=True)
class Totals:
    config: Config
    outcomes: tuple[Outcome, ...]
    absent: tuple[str, ...] = ()
    """The models of missing shards. A name is empty where none was stored."""

    @property
    def total(self) -> int:
        return len(self.outcomes) + len(self.absent)

    def count(self, status_class: StatusClass) -> int:
        return sum(count for status, count in self.statuses.items() if StatusClass.of(status) is status_class)

    @cached_property
    def statuses(self) -> Counter[str]:
        counts = Counter(outcome.result.status for outcome in self.outcomes)
        return counts + Counter({NOT_RUN: len(self.absent)})

    @property
    def pass_rate(self) -> float | None:
        """The share of the jobs that passed, which a skip lowers as a failure does."""
        return self.count(StatusClass.PASSED) / self.total if self.total else None

    @cached_property
    def speedups(self) -> list[float]:
        """The speedups of the jobs that passed and were timed."""
        measured = (outcome.result for outcome in self.outcomes if outcome.result.metrics)
        passed = (result for result in measured if result.status_class is StatusClass.PASSED)
        return [speedup for result in passed if (speedup := result.value("speedup"))]

    @property
    def geomean_speedup(self) -> float | None:
        """The geometric mean of the speedups. It is not clipped: a slowdown lowers it."""
        return statistics.geometric_mean(speedups) if (speedups := self.speedups) else None

    def as_json(self) -> dict[str, Any]:
        return {
            **asdict(self.config),
            "total": self.total,
            **{status_class.value: self.count(status_class) for status_class in StatusClass},
            "pass_rate": self.pass_rate,
            "statuses": dict(self.statuses),
            "geomean_speedup": self.geomean_speedup,
            "geomean_models": len(self.speedups),
            "models": {outcome.job.model: outcome.result.status for outcome in self.outcomes}
            | dict.fromkeys(filter(None, self.absent), NOT_RUN),
        }


def totals_of(run: Run) -> tuple[Totals, ...]:
    absent = absent_from(run)
    return tuple(
        Totals(config, run.by_config.get(config, ()), tuple(absent.get(config, ())))
        for config in sorted({*run.by_config, *absent})
    )
