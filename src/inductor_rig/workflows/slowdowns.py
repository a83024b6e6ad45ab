"""What `explain --base` says of the jobs that have become slower. It needs only the two stored runs."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from inductor_rig.analysis.compare import compare_alike
from inductor_rig.analysis.slowdowns.breakdown import Breakdown
from inductor_rig.analysis.slowdowns.operators import operators_of
from inductor_rig.errors import InputError
from inductor_rig.files import write_atomically
from inductor_rig.reporting.slowdowns import conclusion, slowdown_report
from inductor_rig.results.findings import Stage, folder_of
from inductor_rig.results.records import PERFORMANCE, Job, StatusClass
from inductor_rig.results.runs import Run

_REPORT_FILE = "slowdown.md"


@dataclass(frozen=True)
class Slowdown:
    breakdown: Breakdown
    report: Path

    def as_json(self) -> dict[str, Any]:
        """Its JSON, with every key that a failure's finding must have."""
        first = next((kernel.main for kernel in self.breakdown.kernels if kernel.change > 0), None)
        return {
            **self.breakdown.as_json(),
            "status": "slower",
            "stage": Stage.KERNEL if first else Stage.UNKNOWN,
            "kernel": first and first.name,
            "operators": list(operators_of(first)) if first else [],
            "description": conclusion(self.breakdown),
            **dict.fromkeys(("module", "reproducer", "kernel_reproducer")),
            "report": str(self.report),
        }


@dataclass(frozen=True)
class Slowdowns:
    found: tuple[Slowdown, ...] = ()
    left_out: tuple[tuple[Job, str], ...] = ()
    """The timed jobs that passed and could not be compared, and why."""


def explain_slowdowns(base: Run, run: Run, jobs: Collection[Job]) -> Slowdowns:
    passed = (outcome.job for outcome in run.outcomes if outcome.result.status_class is StatusClass.PASSED)
    timed = [job for job in passed if job.config.scenario == PERFORMANCE and job in jobs]
    try:
        comparison = compare_alike(base, run)
    except InputError as error:
        # The failures can still be explained.
        return Slowdowns(left_out=tuple((job, error.cause.rstrip(".")) for job in timed))
    found = []
    for breakdown in comparison.breakdowns:
        job = Job(breakdown.timing.config, breakdown.timing.model)
        if breakdown.timing.direction == "slower" and job in timed:
            report = folder_of(run.path.resolve(), job) / _REPORT_FILE
            write_atomically(report, slowdown_report(breakdown, comparison))
            found.append(Slowdown(breakdown, report))
    reasons = {
        Job(compared.config, model): reason
        for compared in comparison.configs
        for model, reason in compared.left_out.items()
    }
    reasons |= {job: "only in head" for job in timed if job.config in comparison.only_head}
    left_out = ((job, f"its timing cannot be compared ({reasons[job]})") for job in timed if job in reasons)
    return Slowdowns(tuple(found), tuple(left_out))
