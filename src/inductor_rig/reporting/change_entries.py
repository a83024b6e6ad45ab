"""A change in the words that every report uses, whether it is from a gate or between two stacks."""

from collections.abc import Mapping

from inductor_rig.analysis.gates.statuses import Kind, StatusChange
from inductor_rig.analysis.measures import Change
from inductor_rig.analysis.stack_facts import StackChange
from inductor_rig.reporting.blocks import ListingEntry, Tone
from inductor_rig.reporting.text import figure, joined

TONES: Mapping[str, Tone] = {
    "slower": "failed",
    "larger": "failed",
    "broke": "failed",
    "faster": "passed",
    "smaller": "passed",
    "fixed": "passed",
    "same": "neutral",
}
"""The tone of each direction of a change."""


def stack_entry(change: StackChange, tag: str = "stack") -> ListingEntry:
    return ListingEntry("neutral", tag, change.component, _move(change.before, change.after))


def _status_tone(change: StatusChange) -> Tone:
    if change.red:
        return "failed"
    return "passed" if change.kind is Kind.FIXED else "neutral"


def status_entry(change: StatusChange, place: str) -> ListingEntry:
    detail = joined("; ", _move(change.was, change.now), change.note)
    return ListingEntry(_status_tone(change), change.kind, change.model, detail, place)


def measured_entry(change: Change, place: str) -> ListingEntry:
    measure = change.measure
    move = f"{measure.title} {figure(change.before)} → {figure(change.after, measure.unit)}"
    confirmed = f"in each of {change.attempts} attempts" if change.is_worse and change.attempts > 1 else ""
    detail = joined("; ", f"{change.ratio - 1:+.1%}: {move}", confirmed, change.note)
    return ListingEntry(
        "failed" if change.is_worse else "passed", change.direction, change.model, detail, place
    )


def _move(before: str | None, after: str | None) -> str:
    return " → ".join(dict.fromkeys([before or "absent", after or "absent"]))
