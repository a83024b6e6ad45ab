"""Whether one model became slower, and how sure that is."""

import math
import statistics
from collections.abc import Sequence

from inductor_rig.analysis.measures import SMALLEST, Change, Measure
from inductor_rig.results.records import Outcome, Result, StatusClass

MEASURES = ("latency", "value", "speedup")
"""What is judged: the first that both sides have. Eager's time wanders, so speedup is the last resort."""
SMALLEST_CHANGE = SMALLEST["latency"]
PROCESS_NOISE = 0.02
"""The least that a timing is taken to vary between processes, however tight the samples within one."""


def timed(outcome: Outcome) -> list[Result]:
    """The attempts that measured something, if the job passed."""
    if outcome.result.status_class is not StatusClass.PASSED:
        return []
    return [attempt for attempt in outcome.counted_attempts if any(attempt.value(name) for name in MEASURES)]


def timing_change(
    before: Sequence[Result], after: Sequence[Result], threshold: float = SMALLEST_CHANGE
) -> Change | None:
    """Compare attempts at one job, each from its own process. None if they share no measure.

    A change counts when it exceeds `threshold` and its 95% interval excludes 1.
    """
    both = [*before, *after]
    shared = (name for name in MEASURES if all((result.value(name) or 0) > 0 for result in both))
    name = next(shared, None)
    if not (before and after and name):
        return None
    averaged = any(result.details.averaged for result in both)
    old, new = ([_level(result, name, averaged) for result in side] for side in (before, after))
    metric = after[-1].metrics[name]
    least = math.hypot(*(_least_error(side, name) for side in (before, after)))
    margin = math.exp(max(1.96 * least, _observed_margin(old, new)))
    eager = _typical(before, "eager_latency"), _typical(after, "eager_latency")
    return Change(
        after[-1].job.config,
        after[-1].job.model,
        Measure(name, name, metric.unit, higher_is_better=metric.better == "higher"),
        before=statistics.median(old),
        after=statistics.median(new),
        limit=max(threshold, margin),
        margin=margin,
        attempts=len(after),
        eager_ratio=eager[1] / eager[0] if eager[0] and eager[1] else None,
        speedup_before=_typical(before, "speedup"),
        speedup_after=_typical(after, "speedup"),
    )


def _level(result: Result, measure: str, averaged: bool) -> float:
    """The median; or the mean, to compare with a source that kept only means."""
    metric = result.metrics[measure]
    return statistics.fmean(metric.samples) if averaged else metric.value


def _typical(results: Sequence[Result], metric: str) -> float | None:
    values = [value for result in results if (value := result.value(metric))]
    return statistics.median(values) if values else None


def _least_error(results: Sequence[Result], measure: str) -> float:
    """The relative standard error that one side has even if its attempts happen to agree."""
    within = statistics.fmean(_median_error(result.metrics[measure].samples) for result in results)
    return math.hypot(within, PROCESS_NOISE) / math.sqrt(len(results))


def _median_error(samples: Sequence[float]) -> float:
    middle = statistics.median(samples)
    spread = 1.4826 * statistics.median(abs(sample - middle) for sample in samples) / middle
    return 1.2533 * spread / math.sqrt(len(samples))


def _observed_margin(old: Sequence[float], new: Sequence[float]) -> float:
    """Half the width of Student's interval on the logarithms, from the spread between attempts."""
    freedom = len(old) + len(new) - 2
    if not freedom:
        return 0.0
    squares = sum(
        len(side) * statistics.pvariance([math.log(value) for value in side]) for side in (old, new)
    )
    # Within 6% of the tabled 97.5% point, at any number of degrees of freedom.
    quantile = 1.96 + 2.4 / freedom + 3.0 / freedom**2 + 5.3 / freedom**5
    return min(quantile * math.sqrt(squares / freedom * (1 / len(old) + 1 / len(new))), 100.0)
