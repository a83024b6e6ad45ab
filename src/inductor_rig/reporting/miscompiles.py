"""The known miscompiles that a run's stacks have, worded once for the screen, the Markdown and the page."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from inductor_rig.analysis.miscompiles import (
    MiscompileCase,
    Presence,
    PresenceChange,
    Sighting,
    miscompile_cases,
)
from inductor_rig.reporting.blocks import ListingEntry
from inductor_rig.reporting.text import joined
from inductor_rig.results.runs import Run

_WORDS = {
    Presence.PRESENT: "present",
    Presence.ABSENT: "absent",
    Presence.OTHER_FAILURE: "failing for another reason",
    Presence.NOT_JUDGED: "not judged",
}


def miscompile_sections(run: Run) -> dict[str, list[ListingEntry]]:
    """The listings by their titles: what a matrix has fixed or broken, and then what each stack has."""
    cases = miscompile_cases(run)
    changes = [_change_entry(case, change) for case in cases for change in case.changes]
    sections = {"Known miscompiles that were fixed or broken": changes} if changes else {}
    by_stack = defaultdict(list)
    for case in cases:
        for sighting in case.sightings:
            by_stack[_stack(sighting)].append((case, sighting))
    for stack, seen in by_stack.items():
        counts = Counter(sighting.presence for _, sighting in seen)
        totals = ", ".join(
            f"{counts[presence]} {word}" for presence, word in _WORDS.items() if counts[presence]
        )
        sections[f"Known miscompiles on {stack}: {totals}"] = list(_stack_entries(seen))
    return sections


def _stack_entries(seen: Sequence[tuple[MiscompileCase, Sighting]]) -> Iterator[ListingEntry]:
    """Those that leave the question open come first, and the absent ones share one entry."""
    for case, sighting in seen:
        if sighting.presence in (Presence.OTHER_FAILURE, Presence.NOT_JUDGED):
            tag = "other failure" if sighting.presence is Presence.OTHER_FAILURE else "not judged"
            detail = joined(": ", sighting.status, sighting.reason)
            yield ListingEntry("missing", tag, case.name, detail, case.variant)
    for case, sighting in seen:
        if sighting.presence is Presence.PRESENT:
            yield ListingEntry("failed", "present", case.name, _described(case), case.variant)
    if absent := [case.name for case, sighting in seen if sighting.presence is Presence.ABSENT]:
        yield ListingEntry("passed", "absent", "", ", ".join(absent))


def _change_entry(case: MiscompileCase, change: PresenceChange) -> ListingEntry:
    candidates = " or ".join(map(_stack, (*change.unknown, change.after)))
    detail = f"in {candidates}, after {_stack(change.before)}. {_described(case)}"
    if change.is_fix:
        return ListingEntry("passed", "fixed", case.name, detail, case.variant)
    return ListingEntry("failed", "broken", case.name, detail, case.variant)


def _described(case: MiscompileCase) -> str:
    return " ".join([case.miscompile.title, *case.miscompile.addresses])


def _stack(sighting: Sighting) -> str:
    return f"{sighting.stack} (torch {sighting.torch})" if sighting.torch else sighting.stack
