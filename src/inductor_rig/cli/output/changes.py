"""What `compare`, `trend` and `accept` print."""

import difflib
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby

from rich.console import Console
from rich.text import Text

from inductor_rig.analysis.compare import Comparison, ConfigComparison, StackChange
from inductor_rig.analysis.gates.baseline import Kind, StatusChange
from inductor_rig.analysis.stats.timing import TimingChange
from inductor_rig.analysis.trends import Change, Event, Trend
from inductor_rig.reporting.text import counted, one_line, times
from inductor_rig.workflows.accept import Update

SHOWN = 6
"""Models for each configuration of an event."""
LISTED = 20
"""Models for each direction of a comparison."""
_STYLES = {"slower": "red", "broke": "red", "faster": "green", "fixed": "green"}

Line = tuple[str, str]
"""Text and its style. It is never read as markup, since names come from outside files."""


def _show(lines: Iterable[Line]) -> None:
    console = Console(highlight=False, soft_wrap=True)
    for text, style in lines:
        # A job in the C locale cannot print every model's name, which is no reason to stop.
        console.print(Text(text.encode(console.encoding, "replace").decode(console.encoding), style))


def _line(text: str, style: str = "", indent: int = 0) -> Line:
    return "  " * indent + one_line(text, 2000), style


def _aligned(rows: Sequence[tuple[Sequence[str], str]], indent: int = 1) -> list[Line]:
    """Columns that stay whole however narrow the terminal or the log is. Figures go to the right."""
    table = [[one_line(cell) for cell in cells] for cells, _ in rows]
    columns = list(zip(*table, strict=True))
    pads = [
        (str.rjust if column[-1][:1] in "+-0123456789" and index else str.ljust, max(map(len, column)))
        for index, column in enumerate(columns)
    ]
    texts = (
        "  ".join(pad(cell, width) for cell, (pad, width) in zip(cells, pads, strict=True)) for cells in table
    )
    return [("  " * indent + text.rstrip(), style) for text, (_, style) in zip(texts, rows, strict=True)]


def _percent(ratio: float | None) -> str:
    if ratio is None:
        return ""
    return f"{ratio:.1f}x" if ratio >= 3 else f"{ratio - 1:+.1%}"


def _amount(value: float | None, unit: str) -> str:
    return "" if value is None else f"{value:,.0f} {unit}" if value >= 1000 else f"{value:.4g} {unit}"


def _stack_lines(changes: Sequence[StackChange], indent: int) -> list[Line]:
    return [
        _line(f"{c.component}: {c.before or 'none'} -> {c.after or 'none'}", "cyan", indent) for c in changes
    ]


def show_comparison(comparison: Comparison, every_model: bool = False) -> None:
    base, head = comparison.base, comparison.head
    lines = [_line(f"{base.name} -> {head.name}", "bold")]
    if comparison.stack_changes:
        lines += [_line("Stack changes"), *_stack_lines(comparison.stack_changes, 1)]
    else:
        known = base.stacks and head.stacks
        lines.append(_line("The stack is the same." if known else "Stack changes are not recorded.", "dim"))
    for each in comparison.configs:
        title = f"{each.config.stack} {each.config.label}" if len(head.stacks) > 1 else each.config.label
        lines += [_line(""), _line(title, "bold"), *_status_lines(each.statuses)]
        lines += _timing_lines(each, every_model)
    notes = [f"Only in base: {config.label}" for config in comparison.only_base]
    notes += [f"Only in head: {config.label}" for config in comparison.only_head]
    _show([*lines, *(_line(note, "yellow") for note in (*notes, *comparison.notes))])


def _status_lines(statuses: Sequence[StatusChange]) -> list[Line]:
    rows = [
        (
            (each.kind.value, each.model, f"{each.was or 'absent'} -> {each.now or 'absent'}"),
            "red" if each.red else "green" if each.kind is Kind.FIXED else "",
        )
        for each in statuses
        if each.was != each.now
    ]
    return _aligned(rows) if rows else [_line("No status changed.", "dim", 1)]


def _timing_lines(compared: ConfigComparison, every_model: bool) -> list[Line]:
    lines = []
    if timings := compared.timings:
        directions = Counter(each.direction for each in timings)
        what = "time by speedup" if timings[0].measure == "speedup" else timings[0].measure
        geomeans = [f"{what} {_percent(compared.ratio)}"]
        geomeans += [f"eager {_percent(compared.eager_ratio)}"] if compared.eager_ratio else []
        geomeans += ["speedup " + " -> ".join(map(times, compared.speedups))] if compared.speedups[0] else []
        lines.append(
            _line(f"Geomean of {counted(len(timings), 'shared model')}: {', '.join(geomeans)}", "", 1)
        )
        counts = (
            f"{directions['slower']} slower, {directions['faster']} faster, {directions['same']} within noise"
        )
        lines.append(_line(counts, "", 1))
    slower, faster = ([each for each in timings if each.direction == kind] for kind in ("slower", "faster"))
    shown = timings if every_model else [*slower[:LISTED], *faster[-LISTED:]]
    if rows := [_timing_row(each) for each in shown]:
        lines += _aligned(
            [(("model", "base", "head", "change", "95% interval", "eager", "speedup", ""), "dim"), *rows]
        )
    if (hidden := len(slower) + len(faster) - len(shown)) > 0:
        lines.append(_line(f"and {hidden} smaller changes; --all lists them", "dim", 1))
    by_reason = defaultdict(list)
    for model, reason in compared.left_out.items():
        by_reason[reason].append(model)
    return lines + [
        _line(f"Left out ({why}): {', '.join(models)}", "dim", 1) for why, models in by_reason.items()
    ]


def _timing_row(change: TimingChange) -> tuple[Sequence[str], str]:
    speedups = (change.speedup_before, change.speedup_after)
    cells = (
        change.model,
        _amount(change.before, change.unit),
        _amount(change.after, change.unit),
        _percent(change.ratio),
        f"{_percent(change.low)} to {_percent(change.high)}",
        _percent(change.eager_ratio),
        " -> ".join(map(times, speedups)) if all(speedups) else "",
        change.direction,
    )
    return cells, _STYLES.get(change.direction, "")


def show_trend(trend: Trend, notes: Sequence[str], every_model: bool = False) -> None:
    lines = []
    for event in trend.events:
        lines += [*_event_lines(event, every_model), _line("")]
    for (config, run), gone in groupby(trend.vanished, lambda each: (each.config, each.points[-1].run)):
        models = ", ".join(each.model for each in gone)
        lines.append(_line(f"Not seen since {run} in {config.label}: {models}", "yellow"))
    lines += [_line(note, "yellow") for note in notes]
    kinds = Counter(change.step.kind for event in trend.events for change in event.changes)
    found = f"{counted(len(trend.events), 'event')} ({', '.join(f'{n} {kind}' for kind, n in kinds.items())})"
    span = f"{counted(len(trend.runs), 'run')}, {trend.runs[0]} to {trend.runs[-1]}"
    _show([*lines, _line(f"{span}: {found if kinds else 'no lasting change'}.", "bold")])


def _event_lines(event: Event, every_model: bool) -> list[Line]:
    size = f", median {_percent(event.ratio)}" if event.ratio and len(event.changes) > 1 else ""
    title = f"{event.run}: {counted(len(event.changes), 'model')} {event.kind}{size}"
    lines = [_line(title, f"bold {_STYLES[event.kind]}"), *_stack_lines(event.stack_changes, 1)]
    for config, total in event.models.items():
        changes = [each for each in event.changes if each.series.config == config]
        whole = config in event.whole_suites
        extent = f": the whole suite moved ({len(changes)} of {total})" if whole else ""
        lines.append(_line(f"{config.stack} {config.label}{extent}", "" if whole else "dim", 1))
        shown = changes if every_model else changes[: SHOWN // 2 if whole else SHOWN]
        lines += _aligned([(_change_row(each, event), "") for each in shown], 2)
        if len(shown) < len(changes):
            lines.append(_line(f"and {len(changes) - len(shown)} more; --all lists them", "dim", 2))
    return lines


def _change_row(change: Change, event: Event) -> Sequence[str]:
    step = change.step
    if step.ratio is None:
        return change.series.model, f"{step.previous.status} -> {step.point.status}"
    levels = f"{_amount(step.before, step.unit)} -> {_amount(step.after, step.unit)}"
    return (
        change.series.model,
        _percent(step.ratio),
        levels,
        "" if step.run == event.run else f"from {step.run}",
    )


def show_updates(updates: Sequence[Update], written: bool) -> None:
    lines = []
    for update in updates:
        if update.changed and not update.old.rows:
            lines.append(_line(f"{update.new.path}: new, {counted(len(update.new.rows), 'model')}", "bold"))
            doubtful = [(m, row["status"]) for m, row in update.new.rows.items() if row["status"] != "pass"]
            lines += _aligned([(cells, "yellow") for cells in doubtful])
        elif update.changed:
            diff = difflib.ndiff(update.old.text().splitlines(), update.new.text().splitlines())
            lines.append(_line(str(update.new.path), "bold"))
            lines += [
                _line(each, "red" if each[0] == "-" else "green", 1) for each in diff if each[0] in "+-"
            ]
        if update.undecided:
            models = ", ".join(update.undecided)
            lines.append(_line(f"No verdict to accept in {update.new.config.label}: {models}", "yellow"))
    rows = counted(sum(len(update.changed) for update in updates), "row")
    _show([*lines, _line(f"{rows} changed." if written else f"{rows} would change.")])
