"""The one judge of a run. It lists what is owed, and the verdict follows from how each item ends."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

from inductor_rig.analysis.compare import matrix_comparisons
from inductor_rig.analysis.gates.budget import budget_as_json, budget_notes, budgeted_plan
from inductor_rig.analysis.gates.checks import Check, checks_of
from inductor_rig.analysis.gates.earlier import ConfigPast, EarlierResults
from inductor_rig.analysis.gates.expected_jobs import ExpectedJobs
from inductor_rig.analysis.gates.floors import idle_rule_items
from inductor_rig.analysis.gates.items import Aspect, Item, State
from inductor_rig.analysis.gates.jobs import ConfigJudge
from inductor_rig.analysis.gates.programs import ProgramJudge, programs_as_json
from inductor_rig.analysis.gates.statuses import Kind, StatusChange, worst_first
from inductor_rig.analysis.gates.unit_tests import skip_list_as_json, unit_test_items
from inductor_rig.analysis.gates.unsettled import KeptHistory, KeptPoint
from inductor_rig.analysis.measures import Change
from inductor_rig.analysis.miscompiles import miscompile_cases
from inductor_rig.analysis.points import outcome_point
from inductor_rig.analysis.program_causes import is_fuzzed
from inductor_rig.analysis.series import Series
from inductor_rig.analysis.slowdowns.breakdown import Breakdown, breakdowns
from inductor_rig.analysis.stack_facts import StackChange, host_changes, stack_changes
from inductor_rig.analysis.totals import Totals, totals_of
from inductor_rig.errors import ExitCode
from inductor_rig.results.merging import files_of, gaps_in, parts_of
from inductor_rig.results.records import Config, Job, Outcome, StatusClass
from inductor_rig.results.rules import Rules
from inductor_rig.results.runs import Run
from inductor_rig.results.user_files import changed_files
from inductor_rig.results.variants import with_legend

NOTHING_EARLIER = EarlierResults()
NOTHING_PASSED = Item(Aspect.RULE, State.FAILED, "no job passed")
NO_PROGRAM_PASSED = replace(NOTHING_PASSED, summary="no program passed, which accepted causes do not excuse")


def verdict_of(exit_code: ExitCode) -> str:
    return {ExitCode.OK: "passed", ExitCode.GATE_FAILED: "failed"}.get(exit_code, "incomplete")


@dataclass(frozen=True)
class AcceptCommand:
    """The command that accepts what is red in a run."""

    arguments: tuple[str, ...]
    """Its words after the program's name."""
    then: str = ""
    """What else it takes for later runs to use the acceptance, as a sentence."""


@dataclass(frozen=True)
class GateReport:
    run: Run
    rules: Rules
    items: tuple[Item, ...]
    """Everything that the run owes. They alone decide the verdict, and the fields below give the detail."""
    changes: tuple[StatusChange, ...] = ()
    """Against the baseline; without one, against the history."""
    measured: tuple[Change, ...] = ()
    """Every latency, compile time and peak memory that was compared, the largest rise first."""
    series: tuple[Series, ...] = ()
    """The history of each job, under the job's own configuration and ending with this run."""
    stack_changes: tuple[StackChange, ...] = ()
    """Since the baseline, or else since the latest run of the history."""
    breakdowns: tuple[Breakdown, ...] = ()
    """Of the `timings` that have changed."""
    accept: AcceptCommand | None = None
    kept: KeptHistory = field(default_factory=KeptHistory)

    @cached_property
    def exit_code(self) -> ExitCode:
        return max(
            (state.exit_code for state in {item.state for item in self.items}), default=ExitCode.INCOMPLETE
        )

    @property
    def verdict(self) -> str:
        return verdict_of(self.exit_code)

    @cached_property
    def totals(self) -> tuple[Totals, ...]:
        return totals_of(self.run)

    @cached_property
    def checks(self) -> tuple[Check, ...]:
        return tuple(checks_of(self.items, self.measured))

    @property
    def timings(self) -> tuple[Change, ...]:
        return tuple(change for change in self.measured if change.measure.quantity == "latency")

    @property
    def overheads(self) -> tuple[Change, ...]:
        return tuple(change for change in self.measured if change.measure.quantity != "latency")

    @cached_property
    def _open_items(self) -> Mapping[Job, list[Item]]:
        found = defaultdict(list)
        for item in self.items:
            if item.state is not State.HELD and item.job:
                found[item.job].append(item)
        return dict(found)

    def open_items_of(self, job: Job) -> Sequence[Item]:
        """The items that failed or were not judged."""
        return self._open_items.get(job, ())

    def state_of(self, job: Job) -> State:
        states = (item.state for item in self.open_items_of(job))
        return max(states, key=lambda state: state.exit_code, default=State.HELD)

    @cached_property
    def _expected_to_fail(self) -> set[Job]:
        return {Job(change.config, change.model) for change in self.changes if not change.red}

    def is_excused(self, outcome: Outcome) -> bool:
        """Whether the job failed as a person, or the base stack, had led the judge to expect."""
        if outcome.result.status_class is not StatusClass.FAILED:
            return False
        return outcome.job.config.stack == self.rules.base or outcome.job in self._expected_to_fail

    @property
    def suspects(self) -> tuple[Job, ...]:
        """The new failures and slowdowns that rest on one attempt, which a live run should try again."""
        doubted = {
            Job(change.config, change.model) for change in self.changes if change.kind is Kind.NEW_FAILURE
        }
        for change in self.measured:
            job = Job(change.config, change.model)
            if any(item.aspect == change.measure.quantity for item in self.open_items_of(job)):
                doubted.add(job)
        once = (outcome.job for outcome in self.run.outcomes if len(outcome.counted_attempts) == 1)
        return tuple(job for job in once if job in doubted)

    def as_json(self) -> dict[str, Any]:
        states = Counter(item.state for item in self.items if item.model or item.state is not State.HELD)
        return {
            "run": str(self.run.path),
            "verdict": self.verdict,
            "configs": [totals.as_json() for totals in self.totals],
            "checks": [asdict(check) for check in self.checks],
            "owed": {state.name.lower(): states[state] for state in State},
            "open_items": [item.as_json() for item in self.items if item.state is not State.HELD],
            "accept": self.accept and list(self.accept.arguments),
            "changes": [change.as_json() for change in self.changes],
            "timings": [change.as_json() for change in self.timings],
            "breakdowns": [breakdown.as_json() for breakdown in self.breakdowns],
            "stack_changes": [asdict(change) for change in self.stack_changes],
            "notes": list(self.run.notes),
            "overheads": [change.as_json() for change in self.overheads],
            "stack_differences": [comparison.as_json() for comparison in matrix_comparisons(self.run)],
            "miscompiles": [case.as_json() for case in miscompile_cases(self.run)],
            **programs_as_json(self.run, self.changes),
            **budget_as_json(budgeted_plan(self.run)),
            **skip_list_as_json(self.run),
        }


def judge(run: Run, rules: Rules, earlier: EarlierResults = NOTHING_EARLIER) -> GateReport:
    """The report on what `run` owes. A shard that has not been merged is judged alone."""
    expected_jobs = ExpectedJobs(run, rules, earlier)
    is_named = bool(rules.baseline and not rules.history)
    judges = []
    for totals in totals_of(run):
        models = {outcome.job.model for outcome in totals.outcomes}
        kind = ProgramJudge if is_fuzzed(totals.config) else ConfigJudge
        past = ConfigPast(totals.config, models, kind.view_of(earlier), is_named)
        judges.append(kind(totals, past, expected_jobs, rules, earlier.today))
        judges[-1].judge()
    of_jobs = [item for config in judges for item in config.items]
    items = (
        *_evidence_items(run, earlier),
        *idle_rule_items(run, rules, earlier.baseline, of_jobs),
        *expected_jobs.config_items(),
        *of_jobs,
        *unit_test_items(run),
        *_nothing_passed(run),
    )
    measured = tuple(
        change for config in judges for change in sorted(config.changes, key=lambda change: -change.ratio)
    )
    report = GateReport(
        with_legend(run),
        rules,
        items,
        tuple(change for config in judges for change in worst_first(config.statuses)),
        measured,
        tuple(series for config in judges for series in _series_until_tonight(config, run, earlier)),
        _stack_changes(run, earlier),
        kept=KeptHistory(
            tuple(kept for config in judges for kept in _points_to_keep(config)),
            expected_jobs.lost_configs(),
            tuple((config.totals.config, model) for config in judges for model in config.beyond_floor()),
        ),
    )
    return with_breakdowns(report, earlier)


def with_breakdowns(report: GateReport, earlier: EarlierResults) -> GateReport:
    runs = [*earlier.history, *filter(None, [earlier.baseline])]
    return replace(report, breakdowns=breakdowns(report.timings, report.run, runs))


def _evidence_items(run: Run, earlier: EarlierResults) -> Iterator[Item]:
    gaps = [*gaps_in(run), *earlier.gaps]
    gaps += [
        f"the stack {stack.name} was not built: {stack.failure}" for stack in run.stacks if stack.failure
    ]
    gaps += [f"the last result of {part.name} is half-written" for part in parts_of(run) if part.is_torn]
    if not run.plan.jobs and run.plan.shard:
        yield Item(Aspect.EVIDENCE, State.HELD, "the other shards have all the jobs")
    elif not run.plan.jobs:
        gaps.append("the run has no jobs")
    for gap in gaps:
        yield Item(Aspect.EVIDENCE, State.NOT_JUDGED, gap)
    for note in (*budget_notes(budgeted_plan(run)), *earlier.notes):
        yield Item(Aspect.EVIDENCE, State.HELD, note)


def _nothing_passed(run: Run) -> Iterator[Item]:
    classes = set(map(StatusClass.of, {outcome.result.status for outcome in run.outcomes}))
    if classes - {StatusClass.MISSING} and StatusClass.PASSED not in classes:
        yield NO_PROGRAM_PASSED if all(map(is_fuzzed, run.by_config)) else NOTHING_PASSED


def _points_to_keep(config: ConfigJudge) -> Iterator[KeptPoint]:
    open_items = (item for item in config.items if item.model and item.state is not State.HELD)
    for model in dict.fromkeys(item.model for item in open_items):
        yield from config.past.points_to_keep(model)


def _series_until_tonight(config: ConfigJudge, run: Run, earlier: EarlierResults) -> Iterator[Series]:
    for outcome in config.totals.outcomes:
        if series := config.past.history.get(outcome.job.model):
            yield replace(
                series, points=(*series.points, outcome_point(outcome, len(earlier.history), run.name))
            )


def _stack_changes(run: Run, earlier: EarlierResults) -> tuple[StackChange, ...]:
    """What has changed since the baseline or, if that shows no change, since the history's latest run."""
    latest = [past for past in earlier.history if past.stacks and past.plan.jobs][-1:]
    for past in filter(None, [earlier.baseline, *latest]):
        files = changed_files(files_of(past), files_of(run))
        changes = (
            *stack_changes(past, run),
            *host_changes(past, run),
            *(StackChange(name, before, after) for name, (before, after) in files.items()),
        )
        if changes:
            return changes
    return ()


def only_configs(report: GateReport, configs: Collection[Config]) -> GateReport:
    """The report without what it says of the run's other configurations."""
    others = report.run.by_config.keys() - set(configs)
    items = tuple(item for item in report.items if item.config not in others)
    return replace(
        report,
        items=items,
        changes=tuple(change for change in report.changes if change.config not in others),
        measured=tuple(change for change in report.measured if change.config not in others),
        series=tuple(series for series in report.series if series.config not in others),
        breakdowns=tuple(found for found in report.breakdowns if found.timing.config not in others),
        accept=report.accept if any(item.can_accept for item in items) else None,
    )


def combined(parts: Sequence[tuple[GateReport, Collection[Config]]]) -> GateReport:
    """One report from several of the same run, each giving the configurations that come with it."""
    reports = [only_configs(report, configs) for report, configs in parts]
    return replace(
        reports[0],
        items=tuple(dict.fromkeys(item for report in reports for item in report.items)),
        changes=tuple(change for report in reports for change in report.changes),
        measured=tuple(change for report in reports for change in report.measured),
        series=tuple(series for report in reports for series in report.series),
        breakdowns=tuple(found for report in reports for found in report.breakdowns),
        stack_changes=tuple(dict.fromkeys(change for report in reports for change in report.stack_changes)),
        accept=next(filter(None, (report.accept for report in reports)), None),
    )
