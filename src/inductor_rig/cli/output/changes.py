"""What `compare` and `accept` print."""

import difflib
from collections import Counter
from collections.abc import Iterable, Sequence

from rich.text import Text

from inductor_rig.analysis.compare import Comparison, ConfigComparison, stack_names
from inductor_rig.analysis.gates.checks import listed
from inductor_rig.analysis.measures import SMALLEST, TITLES, WORDS, Change, Quantity, percent
from inductor_rig.cli.output.screen import aligned, lines_of, show, styled
from inductor_rig.cli.output.slowdowns import compared_lines
from inductor_rig.reporting import comparisons
from inductor_rig.reporting.blocks import Cell, Listing, ListingEntry, toned_row
from inductor_rig.reporting.change_entries import TONES
from inductor_rig.reporting.text import counted, figure, times
from inductor_rig.workflows.accept import Update

LISTED = 20
"""How many changes of latency are listed in each direction. Compile time and memory get half as many."""
MOST_LINES = 200
"""Of statuses, for each configuration."""
_TIMING_HEADINGS = ("model", "base", "head", "change", "95% interval", "eager", "speedup", "")


def show_comparison(comparison: Comparison, every_model: bool = False) -> None:
    base, head = comparison.base, comparison.head
    names = [", ".join(stack_names(run)) if base.path == head.path else "" for run in (base, head)]
    title = f"{base.name}: {' -> '.join(names)}" if names[0] != names[1] else f"{base.name} -> {head.name}"
    unchanged = "The stack is the same." if base.stacks and head.stacks else "Stack changes are not recorded."
    lines = [styled(title, "bold")]
    lines += _listed(comparisons.version_entries(comparison)) or [styled(unchanged, "dim")]
    for compared in comparison.configs:
        config = compared.config
        title = f"{config.stack} {config.label}" if len(head.stacks) > 1 else config.label
        lines += [styled(""), styled(title, "bold"), *_config_lines(comparison, compared, every_model)]
    lines += _listed(comparisons.unpaired_entries(comparison))
    show([*lines, *(styled(note, "yellow") for note in comparison.notes)])


def _config_lines(comparison: Comparison, compared: ConfigComparison, every_model: bool) -> list[Text]:
    statuses = list(comparisons.status_entries(compared))
    lines = _listed(statuses[:MOST_LINES]) or [styled("No status changed.", "dim", 1)]
    lines += _more(len(statuses), "--json lists them")
    lines += _listed(comparisons.geomean_entries(compared))
    lines += _measured_lines("latency", compared.timings, every_model)
    breakdowns = [breakdown for breakdown in comparison.breakdowns if breakdown.timing in compared.timings]
    lines += compared_lines(breakdowns, every_model)
    for quantity, changes in compared.overheads.items():
        lines += _measured_lines(quantity, changes, every_model)
    return lines + _listed(comparisons.remark_entries(compared))


def _more(count: int, remedy: str) -> list[Text]:
    """A line for what `MOST_LINES` leaves out of `count`."""
    return [styled(f"and {count - MOST_LINES:,} more; {remedy}", "dim", 1)] if count > MOST_LINES else []


def _listed(entries: Iterable[ListingEntry]) -> list[Text]:
    return list(lines_of(Listing(list(entries))))


def _measured_lines(quantity: Quantity, changes: Sequence[Change], every_model: bool) -> list[Text]:
    """How many models moved each way, and a table of the largest changes. `changes` has the worst first."""
    if not changes:
        return []
    worse, better = WORDS[quantity]
    counts = Counter(change.direction for change in changes)
    is_latency = quantity == "latency"
    margin = "noise" if is_latency else f"{SMALLEST[quantity] - 1:.0%}"
    tally = f"{counts[worse]} {worse}, {counts[better]} {better}, {counts['same']} within {margin}"
    lines = [styled(f"{TITLES[quantity].capitalize()}: {tally}", indent=1)]
    shown = list(changes)
    if not every_model:
        most = LISTED if is_latency else LISTED // 2
        shown = [change for change in changes if change.direction == worse][:most]
        shown += [change for change in changes if change.direction == better][-most:]
    if is_latency:
        lines += aligned([_timing_row(change) for change in shown], _TIMING_HEADINGS, indent=2)
    else:
        lines += aligned([_overhead_row(change) for change in shown], indent=2)
    if (hidden := counts[worse] + counts[better] - len(shown)) > 0:
        lines.append(styled(f"and {hidden} smaller changes; --all lists them", "dim", 2))
    return lines


def _timing_row(change: Change) -> list[Cell]:
    speedups = (change.speedup_before, change.speedup_after)
    cells = (
        change.model,
        *_figures(change),
        f"{percent(change.low)} to {percent(change.high)}",
        percent(change.eager_ratio),
        " → ".join(map(times, speedups)) if all(speedups) else "",
        change.direction,
    )
    return toned_row(cells, TONES[change.direction])


def _overhead_row(change: Change) -> list[Cell]:
    cells = (change.model, change.measure.title, *_figures(change), change.direction)
    return toned_row(cells, TONES[change.direction])


def _figures(change: Change) -> tuple[str, str, str]:
    unit = change.measure.unit
    return figure(change.before, unit), figure(change.after, unit), percent(change.ratio)


def show_updates(updates: Sequence[Update], written: bool) -> None:
    lines = []
    for update in updates:
        if update.changed and not update.old.rows:
            lines.append(styled(f"{update.new.path}: new, {counted(len(update.new.rows), 'model')}", "bold"))
            doubtful = [
                (model, cells["status"])
                for model, cells in update.new.rows.items()
                if cells["status"] != "pass"
            ]
            lines += aligned([toned_row(cells, "missing") for cells in doubtful[:MOST_LINES]])
            lines += _more(len(doubtful), "the table has them")
        elif update.acceptance and update.acceptance.retires_all:
            lines.append(styled(f"{update.new.config.label}: retired", "bold"))
        elif update.changed:
            lines += [styled(str(update.new.path), "bold"), *_diff_lines(update)]
        if update.undecided:
            models = listed(update.undecided, MOST_LINES)
            lines.append(styled(f"No verdict to accept in {update.new.config.label}: {models}", "yellow"))
    rows = counted(sum(len(update.changed) for update in updates), "row")
    show([*lines, styled(f"{rows} changed." if written else f"{rows} would change.")])


def _diff_lines(update: Update) -> list[Text]:
    changed = update.changed
    shown = changed[:MOST_LINES]
    # Only the changed rows are set against each other, as a table may have hundreds of thousands.
    old, new = (table.text(only=shown).splitlines() for table in (update.old, update.new))
    # Its first two lines name the files.
    diff = list(difflib.unified_diff(old, new))[2:]
    colours = {"-": "red", "+": "green"}
    lines = [styled(f"{line[0]} {line[1:]}", colours[line[0]], 1) for line in diff if line[0] in colours]
    return lines + _more(len(changed), "--json lists them")
