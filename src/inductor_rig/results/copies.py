"""Recognising outside results where they have been copied or published. Our runs have their start time."""

import hashlib
import math

from inductor_rig.results.formats.harness_csv import FOLLOWED
from inductor_rig.results.records import Outcome
from inductor_rig.results.runs import Run


def source_of(run: Run) -> str:
    """The same whenever these very files are read, and another for a night that only has equal results."""
    rows = [(each.job.id, each.result.status, each.result.value("latency")) for each in run.outcomes]
    return hashlib.sha256(ascii([run.written, rows]).encode()).hexdigest()[:16] if run.written else ""


def repeats(past: Run, run: Run) -> bool:
    """Whether `run` holds every configuration of `past` with the same results, to the digits of a CSV."""
    return all(
        any(
            (own.scenario, own.dtype, own.mode) == (config.scenario, config.dtype, config.mode)
            and len(ours) == len(theirs)
            and all(map(_agree, _by_model(ours), _by_model(theirs)))
            for own, ours in run.by_config.items()
        )
        for config, theirs in past.by_config.items()
    )


def _by_model(outcomes: tuple[Outcome, ...]) -> list[Outcome]:
    return sorted(outcomes, key=lambda each: each.job.model)


def _agree(one: Outcome, other: Outcome) -> bool:
    times = (each.result.value("latency") or 0 for each in (one, other))
    same = (one.job.model, one.result.status) == (other.job.model, other.result.status)
    # A night whose latencies are equal is still another night if its compile time or memory is not.
    shared = (
        {name for name, _, _ in FOLLOWED.values()} & one.result.metrics.keys() & other.result.metrics.keys()
    )
    pairs = [times, *([each.result.metrics[name].value for each in (one, other)] for name in shared)]
    return same and all(math.isclose(*pair, abs_tol=1e-6) for pair in pairs)
