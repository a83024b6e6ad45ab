"""One result as the few figures that are followed over a history, which holds one for every job and run."""

import statistics
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple

from inductor_rig.analysis.conditions import Conditions
from inductor_rig.analysis.measures import (
    COMPRESSION,
    CPU_TIME,
    LATENCY,
    PEAK_MEMORY,
    SPEEDUP,
    WALL_TIME,
    Measure,
    Quantity,
)
from inductor_rig.results.formats.harness_csv import FLAKY, NOTED_COUNTERS, is_measurement
from inductor_rig.results.records import ACCURACY, Outcome, Result, StatusClass
from inductor_rig.worker.protocol import PASS

_MEASURES: dict[Quantity, tuple[Measure, Measure]] = {
    "latency": (LATENCY, SPEEDUP),
    "compile_time": (WALL_TIME, CPU_TIME),
    "memory": (PEAK_MEMORY, COMPRESSION),
}
_measurements = attrgetter(
    *("value" if measure == LATENCY else measure.name for pair in _MEASURES.values() for measure in pair)
)


class Point(NamedTuple):
    position: int
    """Of the run within the history."""
    run: str
    stack: str
    status: str
    reason: str
    conditions: Conditions
    audit: str = ""
    """The state of the kernel audit, where it was recorded."""
    value: float | None = None
    """In the series' unit: the latency, or whatever else a data.js measures."""
    speedup: float | None = None
    compilation_latency: float | None = None
    compile_cpu_time: float | None = None
    dynamo_peak_mem: float | None = None
    compression_ratio: float | None = None
    compile_threads: int | None = None
    calls_captured: float | None = None
    graph_breaks: float | None = None
    kernels_checked: float | None = None
    counters: tuple[tuple[str, float], ...] = ()
    is_disturbed: bool = False
    """Another program used the GPU while it was timed."""
    is_lost: bool = False
    """The job was planned, and nothing at all is on record of it."""
    is_accepted: bool = False
    """A person accepted its run, or named it as the baseline."""

    @property
    def status_class(self) -> StatusClass:
        return StatusClass.of(self.status)

    @property
    def is_measured(self) -> bool:
        return any(_measurements(self))

    def read(self, measure: Measure) -> float | None:
        value: float | None = getattr(self, "value" if measure.name == LATENCY.name else measure.name)
        return value

    def measurements(self) -> list[float]:
        return [value for value in _measurements(self) if value is not None]

    def records(self, quantity: Quantity) -> bool:
        best, other = _MEASURES[quantity]
        return bool(self.read(best) or self.read(other))


def point_of(result: Result, position: int = 0, run: str = "", averaged: bool = False) -> Point:
    """A job's point. With `averaged` its latency is the mean, for a source that kept only means."""
    details, metrics, audit = result.details, result.metrics, result.details.audit
    facts = (position, run, result.job.config.stack, result.status, result.reason, Conditions.of(result))
    if result.status not in (PASS, FLAKY):
        return Point(*facts, audit=audit.state if audit else "")

    def measured(name: str) -> float | None:
        # Upstream's compile time is a difference, and can be negative.
        return value if name in metrics and is_measurement(value := metrics[name].value) else None

    value = measured("latency") or measured("value")
    if averaged and measured("latency"):
        value = statistics.fmean(metrics["latency"].samples)
    # Our accuracy jobs share a compile cache, so what one of them takes depends on its neighbours.
    shares_cache = result.job.config.scenario == ACCURACY and details.cache is not None
    return Point(
        *facts,
        audit=audit.state if audit else "",
        value=value,
        speedup=measured(SPEEDUP.name),
        compilation_latency=None if shares_cache else measured(WALL_TIME.name),
        compile_cpu_time=measured(CPU_TIME.name),
        dynamo_peak_mem=measured(PEAK_MEMORY.name),
        compression_ratio=measured(COMPRESSION.name),
        compile_threads=details.compile_threads,
        calls_captured=result.value("calls_captured"),
        graph_breaks=result.value("graph_breaks"),
        kernels_checked=audit.checked if audit and audit.state != "off" else result.value("kernels_checked"),
        counters=tuple((name, metrics[name].value) for name in NOTED_COUNTERS if name in metrics),
        is_disturbed=bool(details.other_programs),
    )


def best_attempt(outcome: Outcome) -> Result:
    """The fastest pass that nothing disturbed, since a slowdown must show in every attempt."""
    passes = [attempt for attempt in outcome.counted_attempts if attempt.status == PASS]
    if len(passes) < 2:
        return passes[0] if passes else outcome.result
    return min(
        reversed(passes),
        key=lambda attempt: (bool(attempt.details.other_programs), attempt.value("latency") or float("inf")),
    )


def outcome_point(outcome: Outcome, position: int = 0, run: str = "") -> Point:
    """The point that stands for all attempts at a job."""
    result = best_attempt(outcome) if outcome.result.status == PASS else outcome.result
    point = point_of(result, position, run)
    return point if outcome.attempts else point._replace(is_lost=True)


def attempt_points(outcome: Outcome, averaged: bool = False) -> list[Point]:
    """A point for each attempt, if the job passed."""
    if outcome.result.status != PASS:
        return []
    return [point_of(attempt, averaged=averaged) for attempt in outcome.counted_attempts]


def measures_for(quantity: Quantity, points: Sequence[Point]) -> tuple[Measure, Measure]:
    """The measure that suits these points best, and the one that stands in for it."""
    if quantity != "compile_time":
        return _MEASURES[quantity]
    # Wall time is what a user waits for, but any load or extra thread moves it.
    loads = {
        (point.conditions.under_load, point.compile_threads) for point in points if point.compilation_latency
    }
    undisturbed = len(loads) == 1 and not any(under_load for under_load, _ in loads)
    return (WALL_TIME, CPU_TIME) if undisturbed else (CPU_TIME, WALL_TIME)


def counter_rises(model: str, before: Point, after: Point) -> Iterator[str]:
    """A note for each of upstream's counters that decide nothing, and have risen."""
    earlier = dict(before.counters)
    for name, count in after.counters:
        if count > earlier.get(name, count):
            yield f"{name} of {model} rose from {earlier[name]:g} to {count:g}"
