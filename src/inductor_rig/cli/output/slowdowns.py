"""The kernels behind changes in latency, as `compare` and `explain` print them."""

from collections.abc import Sequence

from rich.text import Text

from inductor_rig.analysis.slowdowns.breakdown import Breakdown
from inductor_rig.cli.output.screen import aligned, show, styled
from inductor_rig.reporting.blocks import toned_row
from inductor_rig.reporting.repro_commands import shown_path
from inductor_rig.reporting.slowdowns import (
    HEADINGS,
    conclusion,
    how_much_slower,
    kernel_row,
    latency,
    without_times,
)
from inductor_rig.workflows.slowdowns import Slowdown

_MODELS_SHOWN = 5


def compared_lines(breakdowns: Sequence[Breakdown], every_model: bool) -> list[Text]:
    """The kernels behind the largest slowdowns, or with `every_model` behind every change."""
    wanted = [breakdown for breakdown in breakdowns if every_model or breakdown.timing.direction == "slower"]
    known = [breakdown for breakdown in wanted if not breakdown.missing]
    shown = known if every_model else known[:_MODELS_SHOWN]
    lines = [line for breakdown in shown for line in _lines(breakdown, breakdown.timing.model)]
    if hidden := len(known) - len(shown):
        lines.append(styled(f"--all lists the kernels of {hidden} more", "dim", 1))
    return lines + [
        styled(f"No list of kernels ({why}): {', '.join(models)}", "dim", 1)
        for why, models in without_times(wanted).items()
    ]


def show_slowdowns(slowdowns: Sequence[Slowdown]) -> None:
    for slowdown in slowdowns:
        timing = slowdown.breakdown.timing
        title = styled(
            f"{timing.model}  {timing.config.label}: {how_much_slower(slowdown.breakdown)}", "bold"
        )
        report = styled(f"report: {shown_path(slowdown.report)}", "cyan", 1)
        show([styled(""), title, *_lines(slowdown.breakdown, "One step"), report])


def _lines(breakdown: Breakdown, title: str) -> list[Text]:
    lines = [styled(f"{title}, {latency(breakdown)}: {conclusion(breakdown)}", "", 1)]
    rows = [
        toned_row(kernel_row(kernel), "failed" if kernel.change > 0 else "passed")
        for kernel in breakdown.kernels
    ]
    return lines + aligned(rows, HEADINGS, indent=2)
