"""Recording paired timings as latencies and a speedup with its interval."""

from __future__ import annotations

import random
from statistics import median

from .report import JobReport

_RESAMPLES = 1000


def record(report: JobReport, eager: list[float], compiled: list[float]) -> None:
    """Record both sides' times, in milliseconds, with 95% bootstrap intervals over the pairs."""
    report.measure("eager_latency", eager, "ms", "lower")
    report.measure("latency", compiled, "ms", "lower")
    report.measure("speedup", median(eager) / median(compiled), "x", "higher")
    draw = random.Random(0)
    latencies, speedups = [], []
    for _ in range(_RESAMPLES):
        chosen = draw.choices(range(len(compiled)), k=len(compiled))
        latencies.append(median(compiled[index] for index in chosen))
        speedups.append(median(eager[index] for index in chosen) / latencies[-1])
    report.details.latency_interval = _middle(latencies)
    report.details.speedup_interval = _middle(speedups)


def _middle(values: list[float]) -> tuple[float, float]:
    tail = len(values) // 40
    ordered = sorted(values)
    return ordered[tail], ordered[-1 - tail]
