"""What `trend` prints: the newest first, and no more than a screen unless all is asked for."""

import math
import shutil
from collections import Counter
from collections.abc import Sequence
from itertools import groupby

from rich.text import Text

from inductor_rig.analysis.gates.checks import listed
from inductor_rig.analysis.measures import TITLES, percent
from inductor_rig.analysis.trends import Event, SeriesStep, Trend
from inductor_rig.cli.output.screen import STYLES, aligned, lines_of, show, styled
from inductor_rig.reporting.blocks import Listing, toned_row
from inductor_rig.reporting.change_entries import TONES, stack_entry
from inductor_rig.reporting.text import counted, figure, one_line

SHOWN = 6
"""Models for each configuration of an event."""
_LEAST_ROWS = 24
_NOTES_SHOWN = 3
_LEAST_WIDTH = 110


def show_trend(trend: Trend, notes: Sequence[str], everything: bool = False) -> None:
    columns, rows = shutil.get_terminal_size()
    events = trend.events[::-1]
    remarks = [*_vanished(trend), *notes]
    lines = [line for event in events for line in (*_event_lines(event, everything), styled(""))]
    # Less the total, and the prompt that follows.
    room = max(rows, _LEAST_ROWS) - 2
    if not everything and len(lines) + len(remarks) > room:
        if len(remarks) > _NOTES_SHOWN:
            remarks[_NOTES_SHOWN - 1 :] = [f"and {len(remarks) - _NOTES_SHOWN + 1} more notes"]
        width = max(columns, _LEAST_WIDTH)
        remarks = [one_line(remark, width) for remark in remarks]
        lines = _digest(events, room - len(remarks), width)
    show([*lines, *(styled(remark, "yellow") for remark in remarks), styled(_total(trend), "bold")])


def _vanished(trend: Trend) -> list[str]:
    latest_first = sorted(trend.vanished, key=lambda series: (-series.points[-1].position, series.config))
    return [
        f"Not seen since {run} in {config.label}: {listed([series.model for series in gone], 100)}"
        for (config, run), gone in groupby(
            latest_first, lambda series: (series.config, series.points[-1].run)
        )
    ]


def _total(trend: Trend) -> str:
    kinds = Counter(change.step.kind for event in trend.events for change in event.changes)
    found = f"{counted(len(trend.events), 'event')} ({', '.join(f'{n} {kind}' for kind, n in kinds.items())})"
    span = f"{counted(len(trend.runs), 'run')}, {trend.runs[0]} to {trend.runs[-1]}"
    metric = f" in {TITLES[trend.metric]}" if trend.metric != "latency" else ""
    return f"{span}: {found if kinds else 'no lasting change'}{metric}."


def _digest(events: Sequence[Event], room: int, width: int) -> list[Text]:
    """A line for each of the newest events, and then for each of the largest of the earlier ones."""
    newest = len(events) if len(events) < room else (room - 2) * 2 // 3
    largest = sorted(events[newest:], key=_weight, reverse=True)[: room - 2 - newest]
    shown = [*events[:newest], *sorted(largest, key=lambda event: -event.number)]
    table = aligned([toned_row(_figures(event), TONES[event.kind]) for event in shown], indent=0)
    column = max(map(len, table), default=0)
    lines = []
    for event, line in zip(shown, table, strict=True):
        line.align("left", column)
        extent = one_line(_extent(event), max(width - column - 2, 20))
        lines.append(line + styled(extent, STYLES[TONES[event.kind]], indent=1))
    if largest:
        lines.insert(newest, styled(f"The largest of {len(events) - newest:,} earlier events:", "dim"))
    return [*lines, styled("--all lists everything in full; --models and --since narrow it.", "dim")]


def _weight(event: Event) -> float:
    """How large an event is. A change of status counts as much as a doubling."""
    return sum(abs(math.log(change.step.ratio or 2)) for change in event.changes)


def _figures(event: Event) -> Sequence[str]:
    return event.run, str(len(event.changes)), event.kind, percent(event.ratio)


def _extent(event: Event) -> str:
    suites = Counter(change.config.suite or change.config.label for change in event.changes)
    models = ", ".join(dict.fromkeys(change.series.model for change in event.changes))
    by_suite = ", ".join(f"{count} in {suite}" for suite, count in suites.most_common())
    what = by_suite if len(event.changes) > SHOWN else models
    stack = ", ".join(change.component for change in event.stack_changes)
    return what + (f"; new {stack}" if stack else "")


def _event_lines(event: Event, every_model: bool) -> list[Text]:
    size = f", median {percent(event.ratio)}" if event.ratio and len(event.changes) > 1 else ""
    title = f"{event.run}: {counted(len(event.changes), 'model')} {event.kind}{size}"
    lines = [styled(title, f"bold {STYLES[TONES[event.kind]]}")]
    lines += lines_of(Listing([stack_entry(change) for change in event.stack_changes]))
    for config, total in event.models.items():
        changes = [change for change in event.changes if change.series.config == config]
        whole = config in event.whole_suites
        extent = f": the whole suite moved ({len(changes)} of {total})" if whole else ""
        lines.append(styled(f"{config.stack} {config.label}{extent}", "" if whole else "dim", 1))
        shown = changes if every_model else changes[: SHOWN // 2 if whole else SHOWN]
        lines += aligned([toned_row(_change_row(change, event)) for change in shown], indent=2)
        if len(shown) < len(changes):
            lines.append(styled(f"and {len(changes) - len(shown)} more; --all lists them", "dim", 2))
    return lines


def _change_row(change: SeriesStep, event: Event) -> Sequence[str]:
    step = change.step
    if step.change is None:
        return change.series.model, f"{step.previous.status} -> {step.point.status}"
    unit = step.change.measure.unit
    levels = f"{figure(step.change.before, unit)} -> {figure(step.change.after, unit)}"
    if step.is_adjusted:
        levels += ", adjusted for a busy host"
    return (
        change.series.model,
        percent(step.ratio),
        levels,
        "" if step.run == event.run else f"from {step.run}",
    )
