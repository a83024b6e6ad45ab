"""Where a history stands: what is broken and since when, and what the last night changed."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile

from inductor_rig.analysis.conditions import differences
from inductor_rig.analysis.gates.levels import DEVIATIONS, RECENT, WINDOW
from inductor_rig.analysis.gates.matching import counterpart, models_by_config
from inductor_rig.analysis.gates.statuses import Expectation, recoveries
from inductor_rig.analysis.measures import QUANTITIES, SMALLEST, Change, Measure
from inductor_rig.analysis.nights.history import History
from inductor_rig.analysis.nights.last_night import stops_at
from inductor_rig.analysis.points import Point, counter_rises
from inductor_rig.analysis.series import ABSENT, Series, Step
from inductor_rig.analysis.stats.change_points import noise
from inductor_rig.analysis.trends import SeriesStep, first_absences
from inductor_rig.results.records import Config, Job, StatusClass
from inductor_rig.results.runs import Run
from inductor_rig.worker.protocol import PASS

_DAY = 24 * 3600


@dataclass(frozen=True)
class Broken:
    job: Job
    status: str
    reason: str
    since: int
    """The first night after its last pass, or else its first."""
    latest: int
    runs: int
    has_passed: bool
    recoveries: int
    """In its recent runs."""

    @property
    def status_class(self) -> StatusClass:
        return class_of(self.status)


def class_of(status: str) -> StatusClass:
    """The class of a status in a history, where a job may also be absent."""
    return StatusClass.MISSING if status == ABSENT else StatusClass.of(status)


def broken_now(history: History) -> list[Broken]:
    """The broken jobs, the latest to break first. A model that has always been skipped is not broken."""
    absent = _absences(history)
    found = []
    for config, models in history.series.items():
        if is_retired(history, config):
            continue
        nights = history.nights_with[config]
        for series in models:
            job = Job(config, series.model)
            failures = [point for point in history.latest_results(series) if point.status != PASS]
            if job in absent:
                runs = sum(night >= absent[job] for night in nights)
                if runs <= WINDOW and series.points[-1].status == PASS:
                    found.append(Broken(job, ABSENT, "", absent[job], nights[-1], runs, True, 0))
            elif failures:
                points = [point for point in series.points if point.position <= failures[-1].position]
                found += _failing(history, job, points)
    return sorted(found, key=lambda broken: (-broken.since, broken.job.model))


def _failing(history: History, job: Job, points: Sequence[Point]) -> Iterator[Broken]:
    spell = list(takewhile(lambda point: point.status != PASS, reversed(points)))
    last, has_passed = spell[0], len(spell) < len(points)
    if has_passed or last.status_class is not StatusClass.SKIPPED:
        since, latest = history.night_of[spell[-1].position], history.night_of[last.position]
        yield Broken(
            job, last.status, last.reason, since, latest, len(spell), has_passed, recoveries(points[-WINDOW:])
        )


def _absences(history: History) -> dict[Job, int]:
    """For each vanished model, the first night that lacked it."""
    runs = {position: history.nights[night] for position, night in history.night_of.items()}
    found = first_absences(history.trends["latency"].series, runs)
    return {Job(series.config, series.model): history.night_of[position] for series, position in found}


def last_night(history: History) -> range:
    """The last run, with the runs of other configurations just before it, as of accuracy and then timings.

    A run of some chosen models adds to the night before it, and does not take its place.
    """
    nights, seen = history.nights, set[Config]()
    for at in reversed(range(len(nights))):
        own = {config for config, ran in history.nights_with.items() if at in ran[-WINDOW:]}
        if own & seen or (nights[-1].started or 0) - (nights[at].started or 0) > _DAY:
            return range(at + 1, len(nights))
        seen |= {config for config in own if at in history.whole_nights_with[config]}
    return range(len(nights))


def overdue(history: History) -> list[Config]:
    """The configurations that have been absent for more runs than they usually are.

    One that was only tried, once or on some chosen models, has no usual pace.
    """
    latest = last_night(history)
    found = []
    for config, nights in history.nights_with.items():
        is_late = nights[-1] not in latest and _lateness(history, config) > 0
        if history.is_regular(config) and is_late and not is_retired(history, config):
            found.append(config)
    return found


def _lateness(history: History, config: Config) -> int:
    """How many runs should have had the configuration since its last, beyond the usual number.

    A run that left it out counts only once the command that does run it seems to have stopped.
    """
    nights = history.nights_with[config][-RECENT:]
    usual = max((later - earlier for earlier, later in pairwise(nights)), default=1)
    own_runs = [history.nights[night] for night in nights]
    stopped = stops_at(own_runs, own_runs[-1].started) or math.inf
    missed = 0
    for run in history.nights[nights[-1] + 1 :]:
        may_have_left_it_out = run.left_out.has_config(config) or run.left_out.chooses_models
        if not may_have_left_it_out or (run.started or 0) > stopped:
            missed += 1
    return missed - usual + 1


def is_retired(history: History, config: Config) -> bool:
    """Whether it has been absent for so long that the site no longer lists it."""
    return _lateness(history, config) > WINDOW


def last_steps(history: History) -> list[SeriesStep]:
    """What the last night changed against the run before it, the largest change first."""
    latest = last_night(history)
    absent = _absences(history)
    found = []
    for config, models in history.series.items():
        for series in models:
            last = series.points[-1]
            night = history.night_of[last.position]
            if absent.get(Job(config, series.model), -1) in latest:
                found.append(SeriesStep(series, Step(last._replace(status=ABSENT), last)))
            elif night in latest and len(series.points) > 1:
                found += [
                    SeriesStep(series, step) for step in _steps(series, _before(history, series, latest))
                ]
            elif night in latest and night != history.nights_with[config][0]:
                found.append(SeriesStep(series, Step(last, last._replace(status=ABSENT))))
    return sorted(found, key=lambda found_step: -abs(math.log(found_step.step.ratio or 1)))


def last_counter_rises(history: History) -> Iterator[tuple[Job, str]]:
    latest = last_night(history)
    for config, models in history.series.items():
        for series in models:
            if len(series.points) > 1 and history.night_of[series.points[-1].position] in latest:
                for note in counter_rises(
                    series.model, _before(history, series, latest)[-1], series.points[-1]
                ):
                    yield Job(config, series.model), note


def _before(history: History, series: Series, latest: range) -> Sequence[Point]:
    """Its points before the last night, or else its first."""
    earlier = sum(history.night_of[point.position] < latest.start for point in series.points)
    return series.points[: earlier or 1]


def _steps(series: Series, earlier: Sequence[Point]) -> Iterator[Step]:
    before, after = earlier[-1], series.points[-1]
    if before.status != after.status:
        yield Step(after, before)
    for quantity in QUANTITIES:
        for measure in series.measures(quantity):
            if (old := before.read(measure)) and (new := after.read(measure)):
                change = Change(
                    series.config, series.model, measure, old, new, _limit(earlier[-WINDOW:], measure)
                )
                if change.direction != "same" and not differences(
                    before.conditions, after.conditions, measure
                ):
                    yield Step(after, before, change)
                break


def _limit(points: Sequence[Point], measure: Measure) -> float:
    """The least ratio that is worth showing. In only a few runs, what looks like noise may be a step."""
    values = [math.log(value) for point in points if (value := point.read(measure))]
    margin = math.exp(DEVIATIONS * noise(values)) if len(values) > RECENT // 2 else 1
    return max(SMALLEST[measure.quantity], margin)


def acceptances(history: History, tables: Run | None) -> Mapping[Job, Expectation]:
    """The rows of the expected tables that excuse something, among the models of the history."""
    if tables is None or not tables.is_table:
        return {}
    found = {}
    for config, series in history.series.items():
        models = {own.model for own in series}
        if other := counterpart(config, models, models_by_config(tables)):
            for outcome in tables.by_config[other]:
                expectation = Expectation.of(outcome)
                if expectation and expectation.status != PASS and outcome.job.model in models:
                    found[Job(config, outcome.job.model)] = expectation
    return found
