"""What the jobs of one configuration owe, and how each of those items ends."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import date

from inductor_rig.analysis.alike import AlikeOutcomes, likeness
from inductor_rig.analysis.conditions import Conditions, UnlikeCondition, described, differences
from inductor_rig.analysis.gates.counts import count_items
from inductor_rig.analysis.gates.earlier import ConfigPast, EarlierResults, JobPast
from inductor_rig.analysis.gates.expected_jobs import ExpectedJobs
from inductor_rig.analysis.gates.floors import floor_of, passes_in, rule_item, speedup_items
from inductor_rig.analysis.gates.items import Aspect, Item, State, job_item
from inductor_rig.analysis.gates.measurements import measurement_items
from inductor_rig.analysis.gates.statuses import Expectation, Kind, StatusChange, lost, status_change
from inductor_rig.analysis.measures import Change
from inductor_rig.analysis.points import Point, counter_rises, outcome_point
from inductor_rig.analysis.totals import Totals
from inductor_rig.results.records import Job, Outcome, StatusClass
from inductor_rig.results.rules import Rules
from inductor_rig.worker.protocol import NEUTRAL_STATUSES, PASS, TEARDOWN_ERROR


@dataclass
class ConfigJudge:
    """The judge of one configuration. Call `judge` once, and the last three fields hold what it found."""

    totals: Totals
    past: ConfigPast
    expected_jobs: ExpectedJobs
    rules: Rules
    today: date
    items: list[Item] = field(default_factory=list)
    statuses: list[StatusChange] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)

    @staticmethod
    def view_of(earlier: EarlierResults) -> EarlierResults:
        """What `past` is to be made from."""
        return earlier

    def judge(self) -> None:
        totals, config = self.totals, self.totals.config
        floor = floor_of(self.expected_jobs.run, totals, self.rules)
        passed = passes_in(totals, self.rules)
        if missing := totals.count(StatusClass.MISSING):
            summary = f"{missing} of {totals.total} jobs have no verdict"
            self.items.append(Item(Aspect.STATUS, State.NOT_JUDGED, summary, config, is_count=True))
        if floor is not None:
            summary = f"{passed} of {totals.total} passed; at least {floor} must"
            self.items.append(rule_item(config, passed >= floor, summary))
        elif not self._has_past:
            self.items.append(self._all_must_pass(passed, missing))
        self.items += speedup_items(self.expected_jobs.run, totals, self.rules)
        self._judge_jobs(floor_holds=floor is not None and passed >= floor)
        for model, was in self.expected_jobs.lost_models(self.past).items():
            self.statuses.append(lost(config, model, was))
            self.items.append(job_item(Job(config, model), Aspect.PRESENCE, State.FAILED, Kind.MISSING))
        if self._has_past and not any(change.red for change in self.statuses):
            self.items.append(rule_item(config, True, "no new failure and no lost coverage"))
        if self.past.has_lost_rows:
            summary = "its table has lost rows since it was accepted"
            self.items.append(Item(Aspect.EVIDENCE, State.NOT_JUDGED, summary, config, can_accept=True))
        if self.rules.history and not self.past.history:
            summary = "the history has nothing for this configuration, so this is its first run"
            self.items.append(Item(Aspect.EVIDENCE, State.HELD, summary, config))

    def _all_must_pass(self, passed: int, missing: int) -> Item:
        """The rule that holds where nothing else is given. It leaves out the neutral statuses."""
        totals = self.totals
        neutral = 0 if self.rules.count_skips else sum(totals.statuses[name] for name in NEUTRAL_STATUSES)
        owed = totals.total - neutral
        apart = f", apart from {neutral} that were skipped or expected to fail" if neutral else ""
        item = rule_item(totals.config, passed == owed, f"{passed} of {owed} passed{apart}; all must")
        return replace(item, can_accept=passed + missing < owed, is_count=True)

    def beyond_floor(self) -> Iterator[str]:
        """The models that do not pass, and whose failures the history did not begin with."""
        if not self.rules.history or self.past.baseline:
            return
        for outcome in self.totals.outcomes:
            model = outcome.job.model
            if outcome.result.status_class is StatusClass.MISSING:
                if model in self.past.beyond_floor:
                    yield model
            elif outcome.result.status != PASS and not self._is_within_floor(outcome, self.past.of(model)):
                yield model

    @property
    def _has_past(self) -> bool:
        return bool(self.past.baseline or self.past.history)

    def _judge_jobs(self, floor_holds: bool) -> None:
        """Judge each job. One whose items all hold with nothing to say stands for those that are like it."""
        quiet = AlikeOutcomes[list[Aspect]]()
        for outcome in self.totals.outcomes:
            job = outcome.job
            case = (likeness(outcome), self.past.likeness(job.model))
            if aspects := quiet.found_for(case):
                self.items += [Item(aspect, State.HELD, "", job.config, job.model) for aspect in aspects]
                continue
            first_item, changes = len(self.items), len(self.statuses) + len(self.changes)
            self._judge_job(outcome, floor_holds)
            items = self.items[first_item:]
            is_quiet = all(item.state is State.HELD and not item.summary for item in items)
            if is_quiet and changes == len(self.statuses) + len(self.changes):
                quiet.note(case, [item.aspect for item in items])

    def _judge_job(self, outcome: Outcome, floor_holds: bool) -> None:
        job, past = outcome.job, self.past.of(outcome.job.model)
        self.items.append(self._status_item(outcome, past, floor_holds))
        if outcome.result.status_class is StatusClass.MISSING:
            return
        if outcome.result.details.fails_after:
            note = f"{job.model}: {outcome.result.reason}"
            self.items.append(Item(Aspect.EVIDENCE, State.HELD, note, job.config))
        if found := _other_variables(outcome, past):
            summary = f"not comparable with the earlier runs ({described(found)})"
            self.items.append(job_item(job, Aspect.EVIDENCE, State.NOT_JUDGED, summary))
            return
        if outcome.result.status != PASS:
            return
        for reason in outcome.result.details.not_judged:
            self.items.append(job_item(job, Aspect.EVIDENCE, State.NOT_JUDGED, reason, can_accept=False))
        now = outcome_point(outcome)
        for item in count_items(job, now, past, self.rules):
            self.items.append(item)
            if item.aspect is Aspect.COMPILED and item.state is State.FAILED:
                note = item.detail.strip("()")
                self.statuses.append(
                    StatusChange(job.config, job.model, Kind.LESS_COMPILED, PASS, PASS, True, note)
                )
        for item, change in measurement_items(outcome, past, self.rules):
            self.items.append(item)
            if change:
                self.changes.append(change)
        if counted := [point for point in past.since_accepted if point.counters]:
            before = counted[0] if counted[0].is_accepted else counted[-1]
            notes = counter_rises(job.model, before, now)
            self.items += [Item(Aspect.COMPILED, State.HELD, note, job.config) for note in notes]

    def _status_item(self, outcome: Outcome, past: JobPast, floor_holds: bool) -> Item:
        job = outcome.job
        change = self._status_change(outcome, past, floor_holds)
        if change and self._has_past:
            self.statuses.append(change)
        if outcome.result.status_class is StatusClass.MISSING:
            return job_item(job, Aspect.STATUS, State.NOT_JUDGED, can_accept=False)
        if change and change.kind is Kind.NOT_CHECKED:
            state = State.NOT_JUDGED if change.red else State.HELD
            return job_item(job, Aspect.STATUS, state, f"not checked again, as {change.note}")
        if change is None or not change.red:
            return job_item(job, Aspect.STATUS, State.HELD)
        if not self._has_past and not floor_holds:
            # The line that counts the passes says it all.
            return job_item(job, Aspect.STATUS, State.FAILED)
        since = f"since {change.since}" if change.since else ""
        return job_item(job, Aspect.STATUS, State.FAILED, change.kind, since)

    def _status_change(self, outcome: Outcome, past: JobPast, floor_holds: bool) -> StatusChange | None:
        baseline = past.baseline
        if outcome.result.status == TEARDOWN_ERROR:
            baseline = self.past.teardown_errors.get(outcome.job.file, baseline)
        expected = Expectation.of(baseline) if baseline else None
        history = _status_history(outcome, past)
        change = status_change(outcome, expected, history, self.today, self.rules.count_skips)
        if change is None or not change.red or not floor_holds or not self._is_within_floor(outcome, past):
            return change
        if outcome.result.status_class is StatusClass.SKIPPED:
            return None
        if change.kind is Kind.NOT_CHECKED:
            return replace(change, red=False)
        return replace(change, kind=Kind.KNOWN_FAILURE, red=False, note="within the floor")

    def _is_within_floor(self, outcome: Outcome, past: JobPast) -> bool:
        """Whether a floor may allow this failure: the history began with it, and there is no baseline."""
        if outcome.result.status_class is StatusClass.MISSING:
            return False
        if self.expected_jobs.earlier.floor_decides:
            return True
        if self.past.baseline or outcome.job.model in self.past.beyond_floor:
            return False
        if not self.past.history:
            return True
        if not any(point.position == self.past.first_position and not point.is_lost for point in past.points):
            return False
        judged = (point for point in past.points if point.status_class is not StatusClass.MISSING)
        return all(point.status == outcome.result.status for point in judged)


def _status_history(outcome: Outcome, past: JobPast) -> list[Point]:
    """The earlier points that date a failure. A pass answers only for those since the last acceptance."""
    if outcome.result.status == PASS and past.baseline_is_dated:
        points = past.since_accepted
    else:
        points = [point for point in past.points if point is not past.baseline_point]
    now = Conditions.of(outcome.result)
    return [point for point in points if not differences(point.conditions, now, None)]


def _other_variables(outcome: Outcome, past: JobPast) -> tuple[UnlikeCondition, ...]:
    """How the compiler's variables differ from the baseline's, or else from those of the job's first run."""
    known = (point for point in (past.baseline_point, *past.points) if point)
    first = next((point for point in known if point.status_class is not StatusClass.MISSING), None)
    return differences(first.conditions, Conditions.of(outcome.result), None) if first else ()
