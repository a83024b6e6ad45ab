"""A comparison of two runs or stacks, in the words that `compare` and every report use."""

from collections import defaultdict
from collections.abc import Iterator

from inductor_rig.analysis.compare import Comparison, ConfigComparison, matrix_comparisons, stack_names
from inductor_rig.analysis.gates.statuses import Kind
from inductor_rig.analysis.measures import OVERHEADS, TITLES, percent
from inductor_rig.reporting.blocks import ListingEntry
from inductor_rig.reporting.change_entries import by_file, measured_entry, stack_entry, status_entry
from inductor_rig.reporting.text import counted, times
from inductor_rig.results.runs import Run


def stack_differences(run: Run) -> dict[str, list[ListingEntry]]:
    """What differs between the first stack of a matrix and each other one, by a title that names both."""
    differences = {}
    for comparison in matrix_comparisons(run):
        base, head = stack_names(comparison.base)[0], stack_names(comparison.head)[0]
        differences[f"What differs from {base} to {head}"] = _all_entries(comparison)
    return differences


def _all_entries(comparison: Comparison) -> list[ListingEntry]:
    """The whole comparison as one listing: the versions and the geomeans, then the bad, then the rest."""
    geomeans: list[ListingEntry] = []
    models: list[ListingEntry] = []
    for compared in comparison.configs:
        label = compared.config.label
        geomeans += geomean_entries(compared, label)
        models += status_entries(compared, label)
        overheads = [change for changes in compared.overheads.values() for change in changes]
        moved = [change for change in (*compared.timings, *overheads) if change.direction != "same"]
        models += [measured_entry(change, label) for change in moved]
        models += remark_entries(compared, label)
    models += unpaired_entries(comparison)
    models.sort(key=lambda entry: entry.tone != "failed")
    same = ListingEntry("passed", "same", "", "no status differs, and no measurement beyond its noise")
    return version_entries(comparison) + geomeans + (models or [same])


def version_entries(comparison: Comparison) -> list[ListingEntry]:
    return [stack_entry(change, "version") for change in comparison.stack_changes]


def status_entries(compared: ConfigComparison, place: str = "") -> Iterator[ListingEntry]:
    """The models whose status changed, and those that have no result."""
    changed = (
        status
        for status in compared.statuses
        if status.was != status.now or (status.red and status.kind is Kind.MISSING)
    )
    yield from by_file([status_entry(status, place) for status in changed])


def geomean_entries(compared: ConfigComparison, place: str = "") -> Iterator[ListingEntry]:
    """One entry with every geomean, or none if no model was measured on both sides."""
    moves = []
    if compared.timings:
        measure = compared.timings[0].measure
        title = "time by speedup" if measure.name == "speedup" else measure.title
        moves.append(f"{title} {percent(compared.ratio)}")
    if compared.eager_ratio:
        moves.append(f"eager {percent(compared.eager_ratio)}")
    if all(compared.speedups):
        moves.append("speedup " + " → ".join(map(times, compared.speedups)))
    for quantity in OVERHEADS:
        if ratio := compared.overhead_ratio(quantity):
            moves.append(f"{TITLES[quantity]} {percent(ratio)}")
    if moves:
        shared = max(len(changes) for changes in (compared.timings, *compared.overheads.values()))
        yield ListingEntry("neutral", "geomean", counted(shared, "shared model"), ", ".join(moves), place)


def remark_entries(compared: ConfigComparison, place: str = "") -> Iterator[ListingEntry]:
    """The notes, after the models that were left out for another reason than their status."""
    with_status = {status.model for status in compared.statuses}
    by_reason = defaultdict(list)
    for model, reason in compared.left_out.items():
        if model not in with_status:
            by_reason[reason].append(model)
    for reason, models in by_reason.items():
        yield ListingEntry("missing", "not compared", reason, ", ".join(models), place)
    for note in compared.notes:
        yield ListingEntry("missing", "note", place, note)


def unpaired_entries(comparison: Comparison) -> Iterator[ListingEntry]:
    """The configurations that only one side has."""
    for side, configs in (("base", comparison.only_base), ("head", comparison.only_head)):
        for config in configs:
            yield ListingEntry("missing", "not compared", config.label, f"only in {side}", config.stack)
