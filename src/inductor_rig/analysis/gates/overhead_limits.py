"""The limits on compile time and memory, model by model."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from inductor_rig.analysis.compare import overheads_of
from inductor_rig.analysis.gates.history import RECENT, is_comparable
from inductor_rig.analysis.overheads import (
    TITLES,
    Overhead,
    OverheadChange,
    OverheadKind,
    counter_rises,
    is_recorded,
    overhead_change,
)
from inductor_rig.analysis.series import Point, Series, point_of
from inductor_rig.errors import ExitCode
from inductor_rig.results.records import Outcome
from inductor_rig.results.rules import Rules


@dataclass(frozen=True)
class LimitFindings:
    """What one limit says of one configuration."""

    kind: OverheadKind
    limit: float
    changes: Sequence[OverheadChange]
    """Every model that was judged, the largest rise first."""
    unrecorded: Sequence[str]
    """The models that have earlier values, and none now."""
    unlike: Sequence[str]
    first: Sequence[str]
    """The models that have a value, and no earlier one."""

    def checks(self, may_be_new: bool) -> Iterator[tuple[ExitCode, str, Sequence[str]]]:
        """Each with the names that its text goes on to list. `may_be_new` is for all models at once."""
        title, limit = TITLES[self.kind], f"{100 * self.limit:g}%"
        if over := [each for each in self.changes if each.is_worse]:
            yield ExitCode.GATE_FAILED, f"{title} over {limit}", [f"{c.model} {c.ratio:.0%}" for c in over]
        elif self.changes:
            yield ExitCode.OK, f"{title} is within {limit} for all {len(self.changes)} compared", ()
        if self.unrecorded:
            yield ExitCode.INCOMPLETE, f"no {title} to compare with the earlier ones", self.unrecorded
        if self.unlike:
            yield ExitCode.INCOMPLETE, f"{title} not comparable without --allow-unlike", self.unlike
        if self.first:
            # A new model must not stop a night, but a whole configuration must not go unjudged.
            code = ExitCode.OK if self.changes or may_be_new else ExitCode.INCOMPLETE
            yield code, f"no earlier {title} to apply its limit to", self.first


def limits_in(rules: Rules) -> dict[OverheadKind, float]:
    given: dict[OverheadKind, float | None] = {
        "compile_time": rules.max_compile_time,
        "memory": rules.max_memory,
    }
    return {kind: limit for kind, limit in given.items() if limit is not None}


def limit_findings(
    outcomes: Sequence[Outcome], base: Mapping[str, Outcome], history: Mapping[str, Series], rules: Rules
) -> Iterator[LimitFindings]:
    for kind, limit in limits_in(rules).items():
        changes, unrecorded, unlike, first = [], [], [], []
        for outcome in filter(overheads_of, outcomes):
            model = outcome.job.model
            earlier = [
                own
                for points in _earlier(model, base, history)
                if (own := [point for point in points if is_recorded(kind, point.overhead)])
            ]
            if not any(is_recorded(kind, each) for each in overheads_of(outcome)):
                unrecorded += [model] * bool(earlier)
            elif not earlier:
                first.append(model)
            elif change := next(filter(None, (_change(outcome, kind, own, rules) for own in earlier)), None):
                changes.append(change)
            else:
                unlike.append(model)
        changes.sort(key=lambda each: -each.ratio)
        yield LimitFindings(kind, limit, changes, unrecorded, unlike, first)


def _earlier(
    model: str, base: Mapping[str, Outcome], history: Mapping[str, Series]
) -> Iterator[Sequence[Point]]:
    """As with timings, the history comes before the baseline."""
    if model in history:
        yield history[model].points
    if model in base and overheads_of(base[model]):
        yield [point_of(each, 0, "") for each in base[model].counted_attempts]


def _change(
    outcome: Outcome, kind: OverheadKind, earlier: Sequence[Point], rules: Rules
) -> OverheadChange | None:
    """The best attempt counts, so that a rise must show in every one. In an A/B, all of them do."""
    before = [point.overhead for point in earlier if is_comparable(point, outcome.result, rules)][-RECENT:]
    attempts = overheads_of(outcome)
    found = (
        overhead_change(outcome.job, kind, before, after, limits_in(rules)[kind], rules.allow_unlike)
        for after in ([attempts] if rules.against else [[each] for each in attempts])
    )
    return min(filter(None, found), key=lambda each: each.ratio, default=None)


def counter_notes(
    outcomes: Sequence[Outcome], base: Mapping[str, Outcome], history: Mapping[str, Series]
) -> Iterator[str]:
    """Against the baseline where it has the counters, and otherwise against the latest run that has."""
    for outcome in outcomes:
        if (now := Overhead.of(outcome.result)).counters:
            points = (point for points in _earlier(outcome.job.model, base, history) for point in points)
            if known := [point.overhead for point in points if point.overhead.counters]:
                yield from counter_rises(outcome.job.model, known[-1], now)
