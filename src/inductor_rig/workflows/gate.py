"""Fetching what the rules refer to, and having the judge set a run against it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date
from pathlib import Path

from inductor_rig.analysis.gates.base_stack import judge_against_base
from inductor_rig.analysis.gates.earlier import EarlierResults
from inductor_rig.analysis.gates.judge import GateReport, combined, judge, with_breakdowns
from inductor_rig.analysis.gates.reported_slowdowns import levels_in_report
from inductor_rig.analysis.gates.stored_verdict import (
    NAME,
    had_same_history,
    has_damaged_verdict,
    read_verdict,
)
from inductor_rig.analysis.gates.unsettled import KeptHistory, Unsettled
from inductor_rig.errors import InputError
from inductor_rig.results.acceptances import RunMark
from inductor_rig.results.formats.config_names import UNSPECIFIED, config_in_name
from inductor_rig.results.histories import PastRun, open_history
from inductor_rig.results.merging import parts_of, planned_rules
from inductor_rig.results.records import Config
from inductor_rig.results.rules import Rules
from inductor_rig.results.runs import Plan, Run
from inductor_rig.results.variants import with_legend
from inductor_rig.workflows.accept_command import accept_command
from inductor_rig.workflows.baselines import baseline_for
from inductor_rig.workflows.earlier_runs import Past, past_of

_REPORTS = ("summary.md", "junit.xml", "report.html")


def judge_run(
    run: Run,
    rules: Rules,
    defaults: Config = UNSPECIFIED,
    history: Sequence[PastRun] | None = None,
    floor_decides: bool = False,
) -> GateReport:
    """The report on `run`, against the baseline and the history that `rules` name.

    `defaults` says what the names of outside files do not. `history` is the rules', if it is already open.
    With `floor_decides`, a floor that holds allows any failures, whatever the earlier results are.
    """
    other_shards = map(config_in_name, run.plan.shard.whole if run.plan.shard else ())
    rules.check([*run.by_config, *other_shards], is_shard=run.plan.shard is not None)
    if rules.base:
        earlier = EarlierResults()
        _, gaps = from_stored_verdicts(run, (), rules)
        report = judge_against_base(run, rules, gaps)
    else:
        earlier = replace(earlier_results(run, rules, defaults, history), floor_decides=floor_decides)
        report = judge(run, rules, earlier)
    return replace(report, accept=accept_command(report, earlier, defaults))


def earlier_results(
    run: Run, rules: Rules, defaults: Config = UNSPECIFIED, history: Sequence[PastRun] | None = None
) -> EarlierResults:
    past = Past()
    if rules.history:
        if history is None:
            history = open_history(Path(rules.history), defaults, rules.series)
        past = past_of(run, history, rules.since)
    baseline = baseline_for(run, rules, past.runs, defaults)
    unsettled, gaps = from_stored_verdicts(run, past.runs, rules)
    if rules.history:
        unsettled += _from_oldest_reports([*past.runs, run], rules)
    return EarlierResults(
        baseline.run,
        past.runs,
        date.today(),
        notes=(*baseline.notes, *past.notes),
        gaps=(*past.gaps, *baseline.gaps, *gaps),
        acceptances=baseline.acceptances,
        unsettled=unsettled,
    )


def from_stored_verdicts(
    run: Run, history: Sequence[Run], rules: Rules | None
) -> tuple[list[Unsettled], list[str]]:
    """What the stored verdicts leave open, and any gaps in them.

    They are this run's own, and for each configuration that of the last night which has one. Only those
    count that were reached with the baseline and the history of `rules`. None stands for any rules.
    """
    unsettled, gaps = [], []
    wanted = {config.series for config in run.by_config}
    for night in (run, *reversed(history)):
        for part in parts_of(night):
            judged = {
                config.series
                for config, outcomes in part.by_config.items()
                if any(outcome.counted_attempts for outcome in outcomes)
            }
            if not part.is_ours or (night is not run and wanted.isdisjoint(judged)):
                continue
            stored = read_verdict(part)
            if stored is None:
                if rules and rules.history and has_damaged_verdict(part):
                    gaps.append(f"{part.path / NAME} cannot be read (restore or remove it)")
                continue
            if night is run and stored.results > len(part.results):
                gaps.append(f"the journal of {part.name} has lost results since it was judged")
            if found := stored.unsettled(part, rules or stored.rules):
                unsettled.append(found)
                if night is not run:
                    wanted -= judged
        if not wanted:
            break
    return unsettled, gaps


def _from_oldest_reports(nights: Sequence[Run], rules: Rules) -> Iterator[Unsettled]:
    """The level that each job's oldest timing was slower than, where only its run's reports say so."""
    timed_before: set[tuple[tuple[str, ...], str]] = set()
    for part in (part for night in nights for part in parts_of(night)):
        timed = (result.job for result in part.results if "latency" in result.metrics)
        first_timed = {(job.config.series, job.model) for job in timed} - timed_before
        timed_before |= first_timed
        if first_timed and had_same_history(part, part.plan.rules, rules) and not (part.path / NAME).exists():
            levels = (
                kept for kept in levels_in_report(part) if (kept.config.series, kept.model) in first_timed
            )
            yield Unsettled(RunMark.of(part), part.plan, kept=KeptHistory(tuple(levels)))


def recorded_report(run: Run) -> GateReport | None:
    """What the run's reports say, to write them again without changing it. None if that is not on record.

    A run that has no reports yet has said nothing, and is judged now.
    """
    stored = read_verdict(run)
    if stored is None:
        has_reports = any((run.path / name).exists() for name in _REPORTS)
        return None if has_reports else judge_run(run, run.plan.rules)
    if stored.results != len(run.results):
        return None
    if stored.rules.base:
        return judge_run(run, stored.rules)
    report = stored.report_of(with_legend(run))
    # The charts and the kernels' times are drawn from the earlier runs, as far as those are still there.
    with suppress(InputError):
        earlier = earlier_results(run, stored.rules)
        report = with_breakdowns(replace(report, series=judge(run, stored.rules, earlier).series), earlier)
    return report


def by_planned_rules(run: Run, judge_by: Callable[[Rules], GateReport]) -> GateReport:
    """One report, in which each of the runs that were merged is judged by the rules of its own plan."""
    parts = [(judge_by(rules), configs) for rules, configs in planned_rules(run)]
    return combined(parts) if len(parts) > 1 else parts[0][0]


def check_rules(plan: Plan, rules: Rules, folder: Path | None = None) -> None:
    """Refuse, before anything runs, whatever `judge_run` would refuse afterwards.

    `folder` is where the run will go. A history that it will be the first run of need not exist yet.
    """
    history = Path(rules.history) if rules.history else None
    is_to_be_made = history and folder and not history.exists() and folder.resolve().is_relative_to(history)
    judge_run(Run(Path("planned"), plan), rules, history=[] if is_to_be_made else None)
