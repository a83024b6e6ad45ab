"""Judging a run by its rules."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from inductor_rig.analysis.compare import StackChange, matrix_comparisons, stack_changes
from inductor_rig.analysis.gates.baseline import Kind, StatusChange
from inductor_rig.analysis.gates.budget import budget_as_json, budget_notes, budgeted_plan
from inductor_rig.analysis.gates.coverage import Coverage
from inductor_rig.analysis.gates.history import WINDOW
from inductor_rig.analysis.gates.idle_rules import idle_rules
from inductor_rig.analysis.gates.regressions import NO_REFERENCES, EarlierResults, Findings, findings
from inductor_rig.analysis.overheads import TITLES, OverheadChange
from inductor_rig.analysis.series import Series
from inductor_rig.analysis.slowdowns.breakdown import Breakdown, breakdowns
from inductor_rig.analysis.stats.timing import TimingChange
from inductor_rig.analysis.totals import Totals, totals_of
from inductor_rig.errors import ExitCode
from inductor_rig.results.merging import files_of, gaps_in, parts_of
from inductor_rig.results.records import PERFORMANCE, Config, Job, StatusClass
from inductor_rig.results.rules import Rules
from inductor_rig.results.runs import Run
from inductor_rig.results.user_files import changed_files
from inductor_rig.results.variants import with_legend

NAMES_SHOWN = 8


@dataclass(frozen=True)
class Check:
    """One rule applied to one configuration, or to the whole run."""

    config: Config | None
    message: str
    exit_code: ExitCode


@dataclass(frozen=True)
class GateReport:
    run: Run
    totals: tuple[Totals, ...]
    checks: tuple[Check, ...]
    """Everything that decides the verdict. The fields below give the detail."""
    changes: tuple[StatusChange, ...] = ()
    """Against the baseline; without one, against the history."""
    timings: tuple[TimingChange, ...] = ()
    """Every model compared, against the history; without one, against the baseline. `slower` is red."""
    series: tuple[Series, ...] = ()
    """The history of each job, under the job's own configuration and ending with this run."""
    stack_changes: tuple[StackChange, ...] = ()
    """Since the baseline, or else since the latest run of the history."""
    breakdowns: tuple[Breakdown, ...] = ()
    """Of the `timings` that have changed."""
    overheads: tuple[OverheadChange, ...] = ()
    """Every compile time and peak memory that a limit judged."""

    @property
    def exit_code(self) -> ExitCode:
        return max((check.exit_code for check in self.checks), default=ExitCode.OK)

    @property
    def verdict(self) -> str:
        return {ExitCode.OK: "passed", ExitCode.GATE_FAILED: "failed"}.get(self.exit_code, "incomplete")

    @property
    def suspects(self) -> tuple[Job, ...]:
        """The new failures and slowdowns that rest on one attempt, which a live run should try again."""
        doubted = {(each.config, each.model) for each in self.changes if each.kind is Kind.NEW_FAILURE}
        doubted |= {(each.config, each.model) for each in self.timings if each.direction == "slower"}
        doubted |= {(each.config, each.model) for each in self.overheads if each.is_worse}
        once = (outcome.job for outcome in self.run.outcomes if len(outcome.counted_attempts) == 1)
        return tuple(job for job in once if (job.config, job.model) in doubted)

    def as_json(self) -> dict[str, Any]:
        return {
            "run": str(self.run.path),
            "verdict": self.verdict,
            "configs": [each.as_json() for each in self.totals],
            "checks": [asdict(check) for check in self.checks],
            "changes": [each.as_json() for each in self.changes],
            "timings": [each.as_json() for each in self.timings],
            "breakdowns": [each.as_json() for each in self.breakdowns],
            "stack_changes": [asdict(each) for each in self.stack_changes],
            "notes": list(self.run.notes),
            "overheads": [each.as_json() for each in self.overheads],
            "stack_differences": [each.as_json() for each in matrix_comparisons(self.run)],
            **budget_as_json(budgeted_plan(self.run)),
        }


def judge(run: Run, rules: Rules, references: EarlierResults = NO_REFERENCES) -> GateReport:
    """A shard that has not been merged is judged alone."""
    if is_shard := bool(run.plan.shard and run.plan.shard.count > 1):
        # The geomean of a few models says nothing of the whole plan's.
        rules = replace(rules, min_speedup=None)
    by_config = totals_of(run)
    coverage = Coverage(run, rules, references.baseline, references.history)
    found = findings(coverage, references.today)
    checks = list(_run_checks(coverage, references, found))
    for totals in by_config:
        own = found.get(totals.config, Findings())
        checks += _count_checks(totals, rules, _floor(run, totals, rules), own.has_expectations)
        checks += _reference_checks(totals.config, own)
        checks += _limit_checks(totals.config, own, is_shard or coverage.is_first_night)
    timings = tuple(timing for each in found.values() for timing in each.timings)
    earlier = [*references.history[-WINDOW:], *filter(None, [references.baseline])]
    return GateReport(
        with_legend(run),
        by_config,
        tuple(checks),
        tuple(change for each in found.values() for change in each.changes),
        timings,
        tuple(series for each in found.values() for series in each.series),
        _stack_changes(run, references),
        breakdowns(timings, run, earlier),
        tuple(change for each in found.values() for limit in each.limits for change in limit.changes),
    )


def _stack_changes(run: Run, references: EarlierResults) -> tuple[StackChange, ...]:
    """Tables record no stack, and a baseline with this very stack says nothing of what came between."""
    latest = [each for each in references.history if each.stacks][-1:]
    for earlier in filter(None, [references.baseline, *latest]):
        files = changed_files(files_of(earlier), files_of(run)).items()
        if changes := (*stack_changes(earlier, run), *(StackChange(name, *both) for name, both in files)):
            return changes
    return ()


def combined(parts: Sequence[tuple[GateReport, Collection[Config]]]) -> GateReport:
    """From gate reports of one run by different rules, what each says of the configurations beside it."""
    checks = (each for part, own in parts for each in part.checks if not each.config or each.config in own)
    changes = (each for part, own in parts for each in part.changes if each.config in own)
    timings = (each for part, own in parts for each in part.timings if each.config in own)
    explained = (each for part, own in parts for each in part.breakdowns if each.timing.config in own)
    series = {(s.config, s.model): s for part, own in parts for s in part.series if s.config in own}
    return replace(
        parts[0][0],
        checks=tuple(dict.fromkeys(checks)),
        changes=tuple(dict.fromkeys(changes)),
        timings=tuple(dict.fromkeys(timings)),
        series=tuple(series.values()),
        breakdowns=tuple(dict.fromkeys(explained)),
        overheads=tuple(dict.fromkeys(o for part, own in parts for o in part.overheads if o.config in own)),
        stack_changes=tuple(dict.fromkeys(each for part, _ in parts for each in part.stack_changes)),
    )


def _gate(config: Config | None, holds: bool, message: str) -> Check:
    return Check(config, message, ExitCode.OK if holds else ExitCode.GATE_FAILED)


def _run_checks(
    coverage: Coverage, references: EarlierResults, found: Mapping[Config, Findings]
) -> Iterator[Check]:
    run = coverage.run
    yield from (Check(None, gap, ExitCode.INCOMPLETE) for gap in (*gaps_in(run), *references.gaps))
    if not run.plan.jobs and not run.plan.shard:
        yield Check(None, "the run has no jobs", ExitCode.INCOMPLETE)
    for message, excused in idle_rules(coverage, found):
        yield Check(None, message, ExitCode.OK if excused else ExitCode.INCOMPLETE)
    for config, source, expected in coverage.absent_configs():
        how = "missing from this run" if expected else "was not asked for"
        if expected and any(part.plan.inferred for part in parts_of(run)):
            how += " (add --partial if its options left that out)"
        yield _gate(None, not expected, f"{config.label} is in the {source} but {how}")
    yield from (
        Check(None, note, ExitCode.OK) for note in (*budget_notes(budgeted_plan(run)), *references.notes)
    )


def _floor(run: Run, totals: Totals, rules: Rules) -> int | None:
    floor = rules.floor(totals.config)
    if floor is None or not run.plan.shard:
        return floor
    # A shard may hold every failure that the floor allows the whole plan.
    whole = run.plan.shard.whole.get(totals.config.stem, totals.total) // max(len(run.stacks), 1)
    return max(floor - max(whole - totals.total, 0), 0)


def _count_checks(totals: Totals, rules: Rules, floor: int | None, has_expectations: bool) -> Iterator[Check]:
    config = totals.config
    if missing := totals.count(StatusClass.MISSING):
        yield Check(config, f"{missing} of {totals.total} jobs have no verdict", ExitCode.INCOMPLETE)
    passed = totals.count(StatusClass.PASSED) + rules.count_skips * totals.count(StatusClass.SKIPPED)
    if floor is not None:
        yield _gate(config, passed >= floor, f"{passed} of {totals.total} passed; at least {floor} must")
    elif not has_expectations:
        yield _gate(config, passed == totals.total, f"{passed} of {totals.total} passed; all must")
    if rules.min_speedup is not None and config.scenario == PERFORMANCE:
        speedup = totals.geomean_speedup
        found = f"{speedup:.3f}x" if speedup else "not measured"
        holds = speedup is not None and speedup >= rules.min_speedup
        yield _gate(config, holds, f"geomean speedup {found}; at least {rules.min_speedup:g}x is required")


def _reference_checks(config: Config, found: Findings) -> Iterator[Check]:
    red = [each for each in found.changes if each.red]
    for kind in Kind:
        if models := list(dict.fromkeys(_dated(each) for each in red if each.kind is kind)):
            yield _gate(config, False, f"{kind}: {_listed(models)}")
    if found.has_expectations and not red:
        yield _gate(config, True, "no new failure and no lost coverage")
    slower = [f"{each.model} {each.ratio - 1:+.1%}" for each in found.timings if each.direction == "slower"]
    if slower:
        yield _gate(config, False, f"slower: {_listed(slower)}")
    elif found.timings:
        yield _gate(config, True, f"none of {len(found.timings)} timings is slower")
    if found.older_slowdowns:
        yield _gate(config, True, f"still slow from earlier runs: {_listed(found.older_slowdowns)}")
    if found.unlike:
        message = f"not comparable without --allow-unlike: {_listed(found.unlike)}"
        yield Check(config, message, ExitCode.INCOMPLETE)
    if found.restarted:
        message = f"not compared with timings of another timing protocol: {_listed(found.restarted)}"
        yield Check(config, message, ExitCode.OK)
    if worse := [_rise(each) for each in found.worse_across_protocols]:
        message = "worse than under another timing protocol (to accept it, renew the baseline or use --since)"
        yield Check(config, f"{message}: {_listed(worse)}", ExitCode.INCOMPLETE)
    if found.untimed:
        message = f"no timing to compare with the earlier ones: {_listed(found.untimed)}"
        yield Check(config, message, ExitCode.INCOMPLETE)
    if found.unaccepted:
        dated = list(map(_dated, found.unaccepted))
        yield _gate(config, True, f"known from the history, but never accepted: {_listed(dated)}")
    yield from (Check(config, note, ExitCode.OK) for note in found.notes)


def _rise(change: TimingChange | OverheadChange) -> str:
    measure = f" {TITLES[change.metric]}" if isinstance(change, OverheadChange) else ""
    return f"{change.model}{measure} {change.ratio - 1:+.1%}"


def _limit_checks(config: Config, found: Findings, may_be_new: bool) -> Iterator[Check]:
    for exit_code, text, names in (check for limit in found.limits for check in limit.checks(may_be_new)):
        yield Check(config, f"{text}: {_listed(names)}" if names else text, exit_code)


def _dated(change: StatusChange) -> str:
    return f"{change.model} since {change.since}" if change.since else change.model


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - NAMES_SHOWN} more" if len(names) > NAMES_SHOWN else ""
    return ", ".join(names[:NAMES_SHOWN]) + more
