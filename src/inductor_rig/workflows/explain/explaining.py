"""Explaining the failures of a stored run, and keeping the findings in its folder."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from inductor_rig.analysis.explainable import by_known_cause, why_not_explainable
from inductor_rig.analysis.gates.judge import GateReport
from inductor_rig.errors import InputError, RigError
from inductor_rig.reporting.reports import write_reports
from inductor_rig.reporting.text import counted
from inductor_rig.results.findings import FOLDER, Finding
from inductor_rig.results.histories import open_history
from inductor_rig.results.load import open_run
from inductor_rig.results.records import Job, Result, StatusClass
from inductor_rig.results.rules import Rules
from inductor_rig.results.runs import Run
from inductor_rig.results.user_files import changed_since, require_files
from inductor_rig.workflows.explain.experiments import ExperimentRunner
from inductor_rig.workflows.explain.investigation import investigation_of
from inductor_rig.workflows.explain.store import FindingStore, drafting
from inductor_rig.workflows.gate import recorded_report
from inductor_rig.workflows.history import readable
from inductor_rig.workflows.progress import Progress
from inductor_rig.workflows.resolve import MachineOptions
from inductor_rig.workflows.resume import Rerun, open_stacks
from inductor_rig.workflows.run_session import RunSession

_RUNS_SEARCHED = 30


@dataclass(frozen=True)
class Explanation:
    findings: tuple[Finding, ...]
    left_out: tuple[tuple[Result, str], ...]
    """The failures that cannot be explained, and why."""


def explain(
    run: Run,
    jobs: Sequence[Job],
    rerun: Rerun,
    progress: Progress,
    limit: float | None,
    base: Run | None = None,
) -> Explanation:
    """Explain the failures among `jobs` within `limit` seconds, and write the run's reports again."""
    try:
        return _explain(run, jobs, rerun, progress, limit, base)
    finally:
        if (run.path / FOLDER).is_dir():
            _write_reports_again(run, progress)


def explain_new_failures(
    gate_report: GateReport, machine_options: MachineOptions, progress: Progress, limit: float
) -> tuple[Finding, ...]:
    """Explain a run that has just ended. Its verdict stands, whatever goes wrong here."""
    run = gate_report.run
    jobs = [outcome.job for outcome in run.outcomes if not gate_report.is_excused(outcome)]
    if machine_options.cluster:
        progress.say(
            f"--explain does not work through a cluster. On one of its hosts: explain --run {run.path}"
        )
        return ()
    rerun = Rerun(run.path, MachineOptions(gpus=machine_options.gpus, jobs=machine_options.jobs), Rules())
    try:
        if findings := _explain(run, jobs, rerun, progress, limit, None).findings:
            write_reports(gate_report, run.path)
    except (RigError, OSError) as error:
        progress.say(f"The failures could not be explained: {error}")
        return ()
    return findings


def _explain(
    run: Run, jobs: Sequence[Job], rerun: Rerun, progress: Progress, limit: float | None, base: Run | None
) -> Explanation:
    chosen = set(jobs)
    results = [outcome.result for outcome in run.outcomes if outcome.job in chosen]
    failures = {result.job: result for result in results if result.status_class is StatusClass.FAILED}
    left_out = tuple((result, why) for result in failures.values() if (why := why_not_explainable(result)))
    groups = by_known_cause(result for result in failures.values() if not why_not_explainable(result))
    if not groups:
        return Explanation((), left_out)
    leaders = [group[0].job for group in groups]
    progress.say(f"Explaining {counted(sum(map(len, groups)), 'failure')} of {run.path}")
    require_files(leaders, run.plan.files)
    for path in changed_since(run.plan.files, leaders):
        progress.say(f"{path} has changed since the run, so these are not quite the same jobs.")
    earlier = _last_passes(run, leaders, base)
    store = FindingStore(run, {group[0].job: group[1:] for group in groups}, progress.say)
    with drafting(run.path, progress.say), RunSession(rerun.resources(leaders), progress) as session:
        runner = ExperimentRunner(session, run.path, time.time() + (limit or math.inf), rerun.timeout)
        session.add_stacks(open_stacks(run, leaders, rerun.machine_options, session), leaders)
        session.prepare(leaders)
        investigations = [investigation_of(failures[job], earlier.get(job)) for job in leaders]
        progress.begin(leaders)
        try:
            for finding in runner.findings(investigations):
                store.add(finding)
        finally:
            progress.end()
    late = (result for group in groups for result in group if result.job not in store.findings)
    left_out += tuple((result, "the time limit was reached") for result in late)
    return Explanation(tuple(store.findings[job] for job in failures if job in store.findings), left_out)


def _last_passes(run: Run, jobs: Sequence[Job], base: Run | None) -> dict[Job, Result]:
    """Each job's latest pass in `base`, or else in the run's own baseline or history."""
    found: dict[Job, Result] = {}
    wanted = {(job.config.series, job.model): job for job in jobs}
    # An explanation is worth having even where the earlier runs have gone.
    with suppress(InputError):
        earlier_runs = [base] if base else _earlier_runs(run)
        for past in earlier_runs:
            for outcome in past.outcomes:
                job = wanted.get((outcome.job.config.series, outcome.job.model))
                if job and outcome.result.status_class is StatusClass.PASSED:
                    found.setdefault(job, outcome.result)
            if len(found) == len(wanted):
                break
    return found


def _earlier_runs(run: Run) -> Iterator[Run]:
    rules = run.plan.rules
    if rules.baseline:
        yield open_run([Path(rules.baseline)])
    if rules.history:
        history = open_history(Path(rules.history), series=rules.series)
        before = (past for past in reversed(history) if (past.started or 0) < (run.started or math.inf))
        yield from islice(readable(before, []), _RUNS_SEARCHED)


def _write_reports_again(run: Run, progress: Progress) -> None:
    """Write the reports with the findings added, and the verdict as it was."""
    try:
        if gate_report := recorded_report(run):
            write_reports(gate_report, run.path)
        else:
            progress.say(
                "The reports were left as they are, since their verdict is not on record. "
                f"To judge the run anew and show the findings: summary --run {run.path} --to {run.path}"
            )
    except InputError as error:
        progress.say(f"report.html and summary.md do not show the findings yet: {error.cause}")
