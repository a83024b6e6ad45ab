"""Each model's status against what a person has accepted. A history dates a failure, and excuses none."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from enum import StrEnum
from itertools import pairwise, takewhile
from typing import Any, NamedTuple

from inductor_rig.analysis.points import Point, outcome_point
from inductor_rig.results.formats.harness_csv import FLAKY, as_expected
from inductor_rig.results.records import Config, Outcome, StatusClass
from inductor_rig.worker.protocol import FAIL_ACCURACY, NEUTRAL_STATUSES, PASS, to_json


class Kind(StrEnum):
    NEW_FAILURE = "new failure"
    OLD_FAILURE = "old failure"
    MISSING = "missing"
    NEWLY_SKIPPED = "newly skipped"
    LESS_COMPILED = "less compiled"
    FLAKY = "flaky"
    NOT_CHECKED = "not checked again"
    FIXED = "fixed"
    NEW = "new"
    KNOWN_FAILURE = "known failure"


@dataclass(frozen=True)
class Expectation:
    """What a baseline says of one model."""

    status: str
    failures: frozenset[str] = frozenset()
    """The kinds of failure that it excuses. `flaky` alone names none, and excuses any."""
    reason: str = ""
    link: str = ""
    expires: date | None = None
    audit: str = ""

    @classmethod
    def of(cls, outcome: Outcome) -> "Expectation | None":
        """What the outcome leads one to expect. None for a job without a verdict."""
        result, details = outcome.result, outcome.result.details
        if result.status_class is StatusClass.MISSING:
            return None
        if PASS in details.conflict:
            # Rows that disagree must not excuse a failure any more than they may hide one.
            return cls(PASS, reason=result.reason)
        return cls(
            FLAKY if outcome.flaky else result.status,
            (failures_of(outcome) | frozenset(details.other_failures)) - {FLAKY},
            result.reason if details.expected else "",
            details.link,
            details.expires,
            details.audit.state if details.audit else "",
        )

    @property
    def status_class(self) -> StatusClass:
        return StatusClass.of(self.status)

    @property
    def note(self) -> str:
        return " ".join(filter(None, (self.reason, self.link)))

    def covers(self, status: str) -> bool:
        """Whether it is of this kind of failure, or of a skip, leaving its expiry aside."""
        if StatusClass.of(status) is not self.status_class:
            return False
        return not self.failures or status in self.failures or as_expected(status) in self.failures

    def has_expired(self, today: date) -> bool:
        return self.expires is not None and self.expires < today


def failures_of(outcome: Outcome) -> frozenset[str]:
    """The kinds of failure among its attempts, as a table spells them."""
    failed = (attempt for attempt in outcome.counted_attempts if attempt.status_class is StatusClass.FAILED)
    return frozenset(
        kind for each in failed for kind in (as_expected(each.status), *each.details.failure_kinds)
    )


@dataclass(frozen=True)
class StatusChange:
    """A model that did something other than pass, or stay skipped, as expected."""

    config: Config
    model: str
    kind: Kind
    was: str | None
    """None where nothing earlier has the model; `now` likewise for the run."""
    now: str | None
    red: bool
    note: str = ""
    since: str | None = None
    """The run of the history in which this failure began."""
    expires: date | None = None
    """The last day of the acceptance that applies to it."""

    def as_json(self) -> dict[str, Any]:
        own = to_json(self)
        return {**own.pop("config"), **own}


def recoveries(points: Sequence[Point]) -> int:
    """How often a pass has followed a failure."""
    classes = [point.status_class for point in points if point.status_class is not StatusClass.MISSING]
    return sum(pair == (StatusClass.FAILED, StatusClass.PASSED) for pair in pairwise(classes))


def is_unchecked(status: str, audit_then: str, audit_now: str) -> bool:
    """Whether a pass may lack the very check that gave this failure. An audit's state may be unknown."""
    if status != FAIL_ACCURACY:
        return False
    return audit_now != "on" if audit_then == "on" else not audit_then and audit_now in ("off", "report")


def status_change(
    outcome: Outcome,
    expected: Expectation | None,
    history: Sequence[Point] = (),
    today: date = date.min,
    count_skips: bool = False,
) -> StatusChange | None:
    """How the job's status differs from what was expected. None if it passed, or was skipped, as before."""
    result = outcome.result
    judged = [point for point in history if point.status_class is not StatusClass.MISSING]
    was = expected.status if expected else judged[-1].status if judged else None
    since = None
    if result.status_class is StatusClass.MISSING:
        found: _Standing | None = _Standing(Kind.MISSING, red=True, note=result.reason)
    elif result.status_class is StatusClass.FAILED:
        same_failures = list(takewhile(lambda point: point.status == result.status, reversed(judged)))
        since = same_failures[-1].run if same_failures else None
        found = _failure(outcome, expected, judged, today, since)
    elif result.status in NEUTRAL_STATUSES:
        found = _neutral(expected, judged, today)
    elif result.status_class is StatusClass.SKIPPED:
        found = _skip(expected, judged, today, count_skips)
    else:
        found = _pass(outcome, expected, judged)
    if found is None:
        return None
    note = found.note
    if since:
        note = "; ".join(filter(None, [f"failing since {since}", note]))
    expires = expected.expires if expected and result.status != PASS else None
    return StatusChange(
        outcome.job.config, outcome.job.model, found.kind, was, result.status, found.red, note, since, expires
    )


def status_changes(
    config: Config, base: Mapping[str, Outcome], head: Mapping[str, Outcome]
) -> list[StatusChange]:
    """The changes between two runs of a configuration, whose outcomes are given by model."""
    changes = [
        status_change(outcome, Expectation.of(base[model]) if model in base else None)
        for model, outcome in head.items()
    ]
    changes += [lost(config, model, base[model].result.status) for model in base if model not in head]
    return worst_first([change for change in changes if change])


def lost(config: Config, model: str, was: str | None) -> StatusChange:
    return StatusChange(config, model, Kind.MISSING, was, None, red=True)


def worst_first(changes: Sequence[StatusChange]) -> list[StatusChange]:
    kinds = list(Kind)
    return sorted(changes, key=lambda change: (not change.red, kinds.index(change.kind)))


class _Standing(NamedTuple):
    """The part of a `StatusChange` that depends on how the job ended."""

    kind: Kind
    red: bool
    note: str = ""


def _failure(
    outcome: Outcome, expected: Expectation | None, history: Sequence[Point], today: date, since: str | None
) -> _Standing:
    if expected and expected.status_class is StatusClass.FAILED:
        if expected.has_expired(today):
            return _Standing(Kind.NEW_FAILURE, red=True, note=f"accepted only until {expected.expires}")
        if not all(map(expected.covers, failures_of(outcome))):
            return _Standing(
                Kind.NEW_FAILURE, red=True, note=f"accepted only as {' or '.join(sorted(expected.failures))}"
            )
        flaky = outcome.flaky or expected.status == FLAKY
        return _Standing(Kind.FLAKY if flaky else Kind.KNOWN_FAILURE, red=False, note=expected.note)
    # A fault that comes and goes is still a fault, so it is red until someone accepts it.
    if outcome.flaky:
        return _Standing(Kind.FLAKY, red=True, note="passed on another attempt")
    if since:
        return _Standing(Kind.OLD_FAILURE, red=True, note="never accepted")
    if (count := recoveries(history)) > 1:
        return _Standing(Kind.NEW_FAILURE, red=True, note=f"failed and recovered {count} times before")
    attempts = len(outcome.counted_attempts)
    return _Standing(
        Kind.NEW_FAILURE, red=True, note=f"failed all {attempts} attempts" if attempts > 1 else ""
    )


def _skip(
    expected: Expectation | None, history: Sequence[Point], today: date, count_skips: bool
) -> _Standing | None:
    if expected and expected.status_class is StatusClass.SKIPPED:
        if expected.has_expired(today):
            return _Standing(Kind.NEWLY_SKIPPED, red=True, note=f"accepted only until {expected.expires}")
        return None
    has_run = expected is not None or any(point.status_class is not StatusClass.SKIPPED for point in history)
    if has_run or not count_skips:
        return _Standing(Kind.NEWLY_SKIPPED, red=True)
    return None if history else _Standing(Kind.NEW, red=False)


def _neutral(expected: Expectation | None, history: Sequence[Point], today: date) -> _Standing | None:
    """The standing of a job that neither passed nor failed. It is red only if it used to pass."""
    if expected and expected.status_class is StatusClass.SKIPPED:
        return _skip(expected, history, today, count_skips=True)
    if expected:
        return _Standing(Kind.NEWLY_SKIPPED, red=expected.status_class is StatusClass.PASSED)
    verdicts = [point.status_class for point in history if point.status_class is not StatusClass.SKIPPED]
    return _Standing(Kind.NEWLY_SKIPPED, red=True) if verdicts[-1:] == [StatusClass.PASSED] else None


def _pass(outcome: Outcome, expected: Expectation | None, history: Sequence[Point]) -> _Standing | None:
    audit = outcome_point(outcome).audit
    why = f"it failed with the audit on, and the audit is now {audit or 'not recorded'}"
    if expected and expected.status != PASS:
        if is_unchecked(expected.status, expected.audit, audit):
            return _Standing(Kind.NOT_CHECKED, red=False, note=why)
        return _Standing(
            Kind.FLAKY if expected.status == FLAKY else Kind.FIXED, red=False, note=expected.note
        )
    for point in reversed(history):
        if point.is_accepted or (point.status == PASS and point.audit == "on"):
            break
        if is_unchecked(point.status, point.audit, audit):
            return _Standing(Kind.NOT_CHECKED, red=True, note=why)
    if expected:
        return None
    if not history:
        return _Standing(Kind.NEW, red=False)
    return None if history[-1].status == PASS else _Standing(Kind.FIXED, red=False)
