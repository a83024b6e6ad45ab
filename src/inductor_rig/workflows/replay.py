"""Setting the kernels of a replay against those of its base stack, or else of its baseline."""

from dataclasses import dataclass
from pathlib import Path

from inductor_rig.analysis.gates.judge import GateReport
from inductor_rig.analysis.replays import ResourceChange, SlowerKernel, resource_changes, slower_kernels
from inductor_rig.results.load import is_vacant, open_run
from inductor_rig.results.records import on_stack
from inductor_rig.results.settings import ReplaySettings
from inductor_rig.suites.replay import index_of, job_name


@dataclass(frozen=True)
class KernelChanges:
    resource_changes: list[ResourceChange]
    slower_kernels: list[SlowerKernel]


def kernel_changes(gate_report: GateReport) -> KernelChanges:
    run, rules = gate_report.run, gate_report.rules
    now = [outcome.result for outcome in run.outcomes if outcome.job.config.stack != rules.base]
    earlier = [outcome.result for outcome in run.outcomes if outcome.job.config.stack == rules.base]
    if not rules.base and rules.baseline and not is_vacant(Path(rules.baseline)):
        earlier = [outcome.result for outcome in open_run([Path(rules.baseline)]).outcomes]
    by_job = {on_stack(result.job, ""): result for result in earlier}
    pairs = [(before, result) for result in now if (before := by_job.get(on_stack(result.job, "")))]
    settings = (job.settings for job in run.plan.jobs if isinstance(job.settings, ReplaySettings))
    launches = {
        job_name(key, kernel): kernel.launches
        for folder in {each.replay.corpus for each in settings if each.replay.timed}
        for key, kernel in index_of(folder).kernels.items()
    }
    # Only timings of one run are of one card on one day.
    return KernelChanges(resource_changes(pairs), slower_kernels(pairs, launches) if rules.base else [])
