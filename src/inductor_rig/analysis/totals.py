"""Totals for each configuration. They come from the plan, so a job without a result still counts."""

import statistics
from dataclasses import asdict, dataclass
from typing import Any

from inductor_rig.results.records import Config, Outcome, Standing
from inductor_rig.results.runs import Run


@dataclass(frozen=True)
class Tally:
    config: Config
    outcomes: tuple[Outcome, ...]

    @property
    def total(self) -> int:
        return len(self.outcomes)

    def count(self, standing: Standing) -> int:
        return sum(outcome.result.standing is standing for outcome in self.outcomes)

    @property
    def speedups(self) -> list[float]:
        """Of the jobs that passed and were timed."""
        passed = (each.result for each in self.outcomes if each.result.standing is Standing.PASSED)
        return [speedup for result in passed if (speedup := result.value("speedup"))]

    @property
    def geomean_speedup(self) -> float | None:
        """Not clipped: a slowdown lowers it."""
        return statistics.geometric_mean(speedups) if (speedups := self.speedups) else None

    def as_json(self) -> dict[str, Any]:
        return {
            **asdict(self.config),
            "total": self.total,
            **{standing.value: self.count(standing) for standing in Standing},
            "geomean_speedup": self.geomean_speedup,
            "geomean_models": len(self.speedups),
            "models": {outcome.job.model: outcome.result.status for outcome in self.outcomes},
        }


def tally(run: Run) -> tuple[Tally, ...]:
    return tuple(Tally(config, outcomes) for config, outcomes in run.by_config.items())
