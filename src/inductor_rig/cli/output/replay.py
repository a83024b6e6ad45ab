"""The kernels that have changed between two stacks, on a terminal."""

from collections.abc import Iterator, Sequence

from inductor_rig.analysis.measures import percent
from inductor_rig.cli.output.screen import show_blocks
from inductor_rig.reporting.blocks import Block, Heading, Paragraph, plain_table
from inductor_rig.workflows.replay import KernelChanges

_ROWS_SHOWN = 20


def show_kernel_changes(changes: KernelChanges) -> None:
    resources = [
        (each.kernel, each.stack, each.variant, each.config, each.resource, str(each.before), str(each.after))
        for each in changes.resource_changes
    ]
    slower = [
        (
            each.kernel,
            each.stack,
            percent(each.after / each.before),
            f"{each.share:.2%}",
            f"{each.cost:+.2%}" if each.cost < 1 else percent(1 + each.cost),
        )
        for each in changes.slower_kernels
    ]
    show_blocks(
        [
            *_section(
                "Registers and spills",
                ("Kernel", "Stack", "Target", "Config", "", "Before", "Now"),
                resources,
            ),
            *_section(
                "Slower kernels", ("Kernel", "Stack", "Its time", "Its share", "The models' time"), slower
            ),
        ]
    )


def _section(title: str, headings: tuple[str, ...], rows: Sequence[Sequence[str]]) -> Iterator[Block]:
    if rows:
        yield Heading(title)
        yield plain_table(headings, rows[:_ROWS_SHOWN])
    if len(rows) > _ROWS_SHOWN:
        yield Paragraph(f"--json also lists the other {len(rows) - _ROWS_SHOWN:,}.")
