"""What is left of a run's history where it has no `verdict.json`: the slowdowns that it reported."""

from collections.abc import Iterator

from inductor_rig.analysis.gates.unsettled import KeptPoint
from inductor_rig.analysis.points import outcome_point
from inductor_rig.results.runs import Run
from inductor_rig.results.upgrades import reported_slowdowns


def levels_in_report(run: Run) -> Iterator[KeptPoint]:
    """For each model that the report calls slower, a point at the level that it was slower than."""
    ratios = reported_slowdowns(run)
    for outcome in run.outcomes:
        job, point = outcome.job, outcome_point(outcome, -1, f"the nights before {run.name}")
        if job in ratios and point.value and run.started:
            earlier = point._replace(value=point.value / ratios[job], speedup=None)
            yield KeptPoint(job.config, job.model, run.started - 1, earlier)
