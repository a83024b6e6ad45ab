"""What a run is judged against, and the one reading of it: each job's earlier points, in order."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from pathlib import PurePath

from inductor_rig.analysis.alike import likeness
from inductor_rig.analysis.conditions import Conditions
from inductor_rig.analysis.gates.matching import counterpart, fits, models_by_config
from inductor_rig.analysis.gates.unsettled import KeptPoint, Unsettled, worth_keeping
from inductor_rig.analysis.measures import LATENCY, SPEEDUP, Change, Measure
from inductor_rig.analysis.points import Point, outcome_point, point_of
from inductor_rig.analysis.series import Series, series_for
from inductor_rig.results.acceptances import Acceptance, RunMark, acceptances_for_stack
from inductor_rig.results.formats.harness_csv import FLAKY
from inductor_rig.results.histories import names_tell_order, natural_key
from inductor_rig.results.merging import absent_from, gaps_in, parts_of
from inductor_rig.results.records import Config, Job, Outcome
from inductor_rig.results.runs import Run
from inductor_rig.worker.protocol import NOT_RUN, PASS, TEARDOWN_ERROR

_SAME_TIME = 0.001
"""A data.js keeps a time to the millisecond."""
_IDENTIFYING = (LATENCY, SPEEDUP, Measure("calls_captured", "captured calls", "", higher_is_better=True))
"""The figures by which a run is recognised in a table."""


@dataclass(frozen=True)
class EarlierResults:
    """What judging needs from outside the run."""

    baseline: Run | None = None
    """A run, or tables: those that the user named, or else those that belong to the history."""
    history: Sequence[Run] = ()
    """The runs before this one, oldest first."""
    today: date = date.min
    notes: tuple[str, ...] = ()
    gaps: tuple[str, ...] = ()
    """Why these are not all that the run should have been judged against."""
    acceptances: Sequence[Acceptance] = ()
    """How the tables came about, oldest first."""
    unsettled: Sequence[Unsettled] = ()
    floor_decides: bool = False
    """The run asked for none of these, so its floor allows any failures, as it does without them."""

    @property
    def has_tables(self) -> bool:
        return self.baseline is not None and self.baseline.is_table

    def position_of(self, mark: RunMark) -> float | None:
        """The index of that run in the history, or a half between two. None if nothing tells."""
        if mark.started is not None and any(run.started is not None for run in self.history):
            for index, run in enumerate(self.history):
                if any(abs((part.started or 0) - mark.started) <= _SAME_TIME for part in parts_of(run)):
                    return index
            return sum((run.started or 0) < mark.started for run in self.history) - 0.5
        names = [run.name for run in self.history]
        folders = PurePath(mark.name).parts[::-1]
        for folder in folders:
            if folder in names:
                return names.index(folder)
        if folders and all(names_tell_order(name, folders[0]) for name in names):
            return sum(natural_key(name) < natural_key(folders[0]) for name in names) - 0.5
        return None

    def acceptances_of(self, config: Config, models: set[str]) -> list[Acceptance]:
        fitting = (entry for entry in self.acceptances if fits(config, models, entry.config, models))
        return acceptances_for_stack(fitting, config.stack)

    def baseline_of(self, config: Config, models: set[str]) -> Mapping[str, Outcome]:
        """The baseline's outcomes by model. The shared table does not stand in for a stack's lost one."""
        if self.baseline is None:
            return {}
        candidates = models_by_config(self.baseline)
        if self.has_tables:
            stacks = {config.stack} if self.has_logged_own_table(config, models) else {config.stack, ""}
            candidates = {other: theirs for other, theirs in candidates.items() if other.stack in stacks}
        other = counterpart(config, models, candidates)
        return self.baseline.models[other] if other else {}

    def has_logged_own_table(self, config: Config, models: set[str]) -> bool:
        acceptances = self.acceptances_of(config, models)
        return bool(acceptances and acceptances[-1].config.stack)


@dataclass(frozen=True)
class JobPast:
    """All that is known of one job before this run."""

    baseline: Outcome | None = None
    series: Series | None = None
    points: Sequence[Point] = ()
    """Those of the history, oldest first, with the baseline's among them."""
    baseline_point: Point | None = None
    baseline_is_dated: bool = False
    """It is known which run the baseline's point is from. If not, it accepts only what it records."""
    missing_from_baseline: str = ""
    """Why a job that the baseline lacks may not be new."""
    worse: Sequence[Change] = ()
    """What was last held against it, and has not been accepted since."""

    @property
    def since_accepted(self) -> Sequence[Point]:
        return since_accepted(self.points)


def since_accepted(points: Sequence[Point]) -> Sequence[Point]:
    """The points from the last one that was accepted, or all of them."""
    accepted = [index for index, point in enumerate(points) if point.is_accepted]
    return points[accepted[-1] :] if accepted else points


class ConfigPast:
    """What the baseline and the history say of one configuration."""

    def __init__(self, config: Config, models: set[str], earlier: EarlierResults, is_named: bool) -> None:
        """`is_named` says that the user named the baseline, which should therefore cover the run."""
        self.config = config
        self._earlier = earlier
        self._is_named = is_named
        self.history: Mapping[str, Series] = series_for(config, models, earlier.history)
        self.baseline: Mapping[str, Outcome] = earlier.baseline_of(config, models)
        self._acceptances = [
            (entry, earlier.position_of(entry.mark)) for entry in earlier.acceptances_of(config, models)
        ]

    @cached_property
    def first_position(self) -> int | None:
        """The position of the first run of the history that had this configuration."""
        return min((series.points[0].position for series in self.history.values()), default=None)

    @cached_property
    def teardown_errors(self) -> Mapping[str, Outcome]:
        """By file, the baseline's test after which a shared fixture failed. It excuses any in the file."""
        outcomes = self.baseline.values()
        return {outcome.job.file: outcome for outcome in outcomes if outcome.result.status == TEARDOWN_ERROR}

    def of(self, model: str) -> JobPast:
        series, baseline = self.history.get(model), self.baseline.get(model)
        marks = self._accepted_positions(model)
        points = [
            point._replace(is_accepted=True) if point.position in marks else point
            for point in sorted([*self._points_of(model), *self._lost_points(model)], key=_position)
        ]
        baseline_point = None
        if baseline:
            baseline_point = _baseline_point(baseline, has_history=series is not None)
            keeps_own = bool(series and series.averaged)
            points = _with_baseline(points, baseline_point, marks[-1] if marks else None, keeps_own)
        for started, kept in self._of_deleted_runs.get(model, {}).items():
            runs_before = sum((run.started or 0) < started for run in self._earlier.history)
            later = (
                index
                for index, point in enumerate(points)
                if point is not baseline_point and point.position >= runs_before
            )
            points.insert(next(later, len(points)), kept)
        return JobPast(
            baseline,
            series,
            points,
            baseline_point,
            baseline_is_dated=bool(marks),
            missing_from_baseline="" if baseline else self._why_not_new,
            worse=self._worse.get(model, ()),
        )

    def likeness(self, model: str) -> object:
        """What is equal for the models of which `of` gives the same past."""
        series = self.history.get(model)
        return (
            likeness(self.baseline.get(model)),
            series and (series.points, series.measure, series.averaged),
            self._acceptances and self._accepted_positions(model),
            list(self._lost_points(model)) if self._partial_nights else None,
            self._of_deleted_runs.get(model),
            self._worse.get(model),
            model in self.beyond_floor,
        )

    def points_to_keep(self, model: str) -> list[KeptPoint]:
        """Enough of the history to judge the model again once those runs have been deleted."""
        dated = list(self._of_deleted_runs.get(model, {}).items())
        for point in self._points_of(model):
            if started := self._earlier.history[point.position].started:
                dated.append((started, point))
        return worth_keeping(Job(self.config, model), sorted(dated, key=lambda pair: pair[0]))

    def is_retired(self, model: str, position: float) -> bool:
        """Whether a person has let the model go since the run at that position had it."""
        if (
            self.baseline
            and not self._earlier.has_tables
            and _is_at_or_after(self._baseline_position, position)
        ):
            return True
        return any(
            entry.retires(model) and _is_at_or_after(accepted, position)
            for entry, accepted in self._acceptances
        )

    def unsettled_losses(self) -> Iterator[str]:
        """The models that a stored verdict missed, and that nobody has retired since."""
        for unsettled in self._earlier.unsettled:
            for job in unsettled.lost:
                if job.config.series == self.config.series and not any(
                    entry.retires(job.model) and not entry.mark.is_before(unsettled.mark)
                    for entry, _ in self._acceptances
                ):
                    yield job.model

    @cached_property
    def _baseline_position(self) -> float | None:
        baseline = self._earlier.baseline
        return self._earlier.position_of(RunMark.of(baseline)) if baseline else None

    def _accepted_positions(self, model: str) -> list[float | None]:
        """The accepted runs' positions, in the order in which they were accepted."""
        if self._earlier.has_tables:
            return [position for entry, position in self._acceptances if entry.covers(model)]
        return [self._baseline_position] if model in self.baseline else []

    @property
    def has_lost_rows(self) -> bool:
        return bool(self._acceptances) and len(self.baseline) < self._acceptances[-1][0].rows

    @cached_property
    def _why_not_new(self) -> str:
        baseline = self._earlier.baseline
        if baseline is None or self.baseline or self._acceptances or not self._is_named:
            return ""
        # A folder of results cannot say whether it has lost a file.
        may_have_lost_it = baseline.collected and not baseline.is_table
        return (
            "the baseline has nothing for this configuration"
            if self.config.is_timed or may_have_lost_it
            else ""
        )

    @cached_property
    def _partial_nights(self) -> list[tuple[int, Run, set[str] | None]]:
        """The nights that lack a shard or a file, each with the missing models if they are known."""
        found: list[tuple[int, Run, set[str] | None]] = []
        for position, run in enumerate(self._earlier.history):
            if absent := absent_from(run):
                ours = (models for config, models in absent.items() if config.series == self.config.series)
                names = {name for models in ours for name in models}
                found.append((position, run, None if "" in names else names))
            elif gaps_in(run):
                found.append((position, run, None))
        return found

    def _points_of(self, model: str) -> Sequence[Point]:
        return self.history[model].points if model in self.history else ()

    def _lost_points(self, model: str) -> Iterator[Point]:
        points = self._points_of(model)
        for position, run, names in self._partial_nights:
            if (names is None or model in names) and all(point.position != position for point in points):
                yield Point(position, run.name, "", NOT_RUN, "", Conditions(), is_lost=True)

    @cached_property
    def _of_deleted_runs(self) -> dict[str, dict[float, Point]]:
        """By model and time, the points that stored verdicts kept of runs that the history now lacks.

        Those that an acceptance has settled since are left out.
        """
        still_there = {run.started for run in self._earlier.history}
        stored = (
            kept
            for unsettled in self._earlier.unsettled
            for kept in unsettled.kept.points
            if unsettled.continues_as(kept.config, self.config)
        )
        found: dict[str, dict[float, Point]] = {}
        for kept in sorted(stored, key=lambda kept: kept.started):
            if kept.started not in still_there and self._last_accepted(kept.model) < kept.started:
                found.setdefault(kept.model, {})[kept.started] = kept.point
        return found

    def _last_accepted(self, model: str) -> float:
        """When the latest run began whose result for the model was accepted, or named as the baseline."""
        starts = [entry.mark.started for entry, _ in self._acceptances if entry.covers(model)]
        if self._earlier.baseline and not self._earlier.has_tables and model in self.baseline:
            starts.append(self._earlier.baseline.started)
        return max(filter(None, starts), default=-math.inf)

    @cached_property
    def beyond_floor(self) -> set[str]:
        """The models whose failures a stored verdict found to be later than the history's start."""
        return {
            model
            for unsettled in self._earlier.unsettled
            for config, model in unsettled.kept.beyond_floor
            if unsettled.continues_as(config, self.config)
        }

    @cached_property
    def _worse(self) -> dict[str, list[Change]]:
        found: dict[str, list[Change]] = {}
        for unsettled in self._earlier.unsettled:
            later = [entry for entry, _ in self._acceptances if not entry.mark.is_before(unsettled.mark)]
            for change in unsettled.worse:
                is_accepted = any(entry.covers(change.model) for entry in later)
                if unsettled.continues_as(change.config, self.config) and not is_accepted:
                    found.setdefault(change.model, []).append(replace(change, config=self.config))
        return found


def _baseline_point(baseline: Outcome, has_history: bool) -> Point:
    """The baseline as a point. Without a history, a failure's row gives the figures of its last pass."""
    point, result = outcome_point(baseline), baseline.result
    if result.details.expected and result.status not in (PASS, FLAKY) and not has_history:
        point = point_of(replace(result, status=PASS))._replace(status=result.status)
    return point._replace(run="the baseline", is_accepted=True)


def _position(point: Point) -> int:
    return point.position


def _is_at_or_after(accepted: float | None, position: float) -> bool:
    """Whether the accepted run is not before `position`. One that cannot be placed counts as the latest."""
    return accepted is None or accepted >= position


def _with_baseline(
    points: list[Point], baseline: Point, position: float | None, keeps_own: bool
) -> list[Point]:
    """The points with the baseline's in its place, which is that of the history's own point of that run.

    With `keeps_own` the history's point stays instead, as it holds a mean and the baseline a median.
    """
    if position is None:
        position = _likely_position(points, baseline)
    before = [point for point in points if point.position < position]
    own = [point for point in points if point.position == position]
    after = [point for point in points if point.position > position]
    if own and keeps_own:
        return [*before, own[-1]._replace(is_accepted=True), *after]
    return [*before, baseline, *after]


def _likely_position(points: Sequence[Point], baseline: Point) -> float:
    """Where a baseline with no date belongs: after the first run that has its very figure.

    If none has, a baseline that is better than the history's start comes first, and any other last.
    """
    for measure in _IDENTIFYING:
        accepted = baseline.read(measure)
        figures = [(point.position, figure) for point in points if (figure := point.read(measure))]
        if not accepted or not figures:
            continue
        for position, figure in figures:
            if math.isclose(figure, accepted, rel_tol=1e-5):
                return position + 0.5
        _, first = figures[0]
        is_better = measure.ratio(first, accepted) < 1
        return -math.inf if is_better else math.inf
    return math.inf
