"""A change in the words that every report uses, whether it is from a gate or between two stacks."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from inductor_rig.analysis.gates.checks import listed
from inductor_rig.analysis.gates.statuses import Kind, StatusChange
from inductor_rig.analysis.measures import Change, percent
from inductor_rig.analysis.stack_facts import StackChange
from inductor_rig.reporting.blocks import ListingEntry, Tone
from inductor_rig.reporting.text import counted, figure, joined
from inductor_rig.results.records import file_of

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
_MOST_SINGLE = 60


def stack_entry(change: StackChange, tag: str = "stack") -> ListingEntry:
    return ListingEntry("neutral", tag, change.component, _move(change.before, change.after))


def _status_tone(change: StatusChange) -> Tone:
    if change.red:
        return "failed"
    return "passed" if change.kind is Kind.FIXED else "neutral"


def status_entry(change: StatusChange, place: str) -> ListingEntry:
    detail = joined("; ", _move(change.was, change.now), change.note)
    return ListingEntry(_status_tone(change), change.kind, change.model, detail, place)


def by_file(entries: Sequence[ListingEntry]) -> list[ListingEntry]:
    """The entries. If they are many, those of one kind for the tests of one file become one."""
    if len(entries) <= _MOST_SINGLE:
        return list(entries)
    groups: defaultdict[object, list[ListingEntry]] = defaultdict(list)
    for index, entry in enumerate(entries):
        file = file_of(entry.subject)
        groups[(file, entry.tone, entry.tag, entry.place) if file else index].append(entry)
    return [group[0] if len(group) == 1 else _as_one(group) for group in groups.values()]


def _as_one(group: Sequence[ListingEntry]) -> ListingEntry:
    file = file_of(group[0].subject)
    is_uniform = len({entry.detail for entry in group}) == 1
    names = listed([entry.subject.removeprefix(f"{file}::") for entry in group], most=2)
    detail = joined(": ", group[0].detail if is_uniform else "", names)
    return replace(group[0], subject=f"{counted(len(group), 'test')} of {file}", detail=detail)


def measured_entry(change: Change, place: str) -> ListingEntry:
    measure = change.measure
    move = f"{measure.title} {figure(change.before)} → {figure(change.after, measure.unit)}"
    confirmed = f"in each of {change.attempts} attempts" if change.is_worse and change.attempts > 1 else ""
    detail = joined("; ", f"{percent(change.ratio)}: {move}", confirmed, change.note)
    return ListingEntry(
        "failed" if change.is_worse else "passed", change.direction, change.model, detail, place
    )


def _move(before: str | None, after: str | None) -> str:
    return " → ".join(dict.fromkeys([before or "absent", after or "absent"]))
