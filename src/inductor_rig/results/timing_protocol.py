"""The version of the timing protocol behind a timing, so that a corrected protocol shows as no change."""

from inductor_rig.results.records import Result

UNCHANGED_SINCE = "timing_unchanged_since"
"""In a result's details: the oldest version under which this very job would have done the same work."""


def protocol_of(result: Result) -> int | None:
    """None for an outside harness's timing, or one from a CSV file, which has no place for it."""
    recorded = result.details.get(UNCHANGED_SINCE)
    if isinstance(recorded, int):
        return recorded
    return 1 if result.job.settings.get("harness") == "builtin" else None


def protocol_change(before: Result, after: Result) -> str:
    """Empty if the two timings compare."""
    old, new = protocol_of(before), protocol_of(after)
    return f"timing protocol {old} against {new}" if old and new and old != new else ""
