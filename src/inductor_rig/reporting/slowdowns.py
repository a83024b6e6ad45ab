"""Where a change in latency comes from, in the words that every report uses."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from inductor_rig.analysis.compare import Comparison, matrix_comparisons
from inductor_rig.analysis.gates.judge import GateReport
from inductor_rig.analysis.measures import percent
from inductor_rig.analysis.slowdowns.breakdown import Breakdown
from inductor_rig.analysis.slowdowns.matching import KernelChange
from inductor_rig.analysis.stack_facts import stack_facts
from inductor_rig.errors import first_few
from inductor_rig.reporting.blocks import ListingEntry
from inductor_rig.reporting.markdown import escaped, table
from inductor_rig.reporting.text import counted, figure, joined, one_line
from inductor_rig.results.kernel_times import Profile, profile_of
from inductor_rig.results.records import Result

WHY_SLOWER = "Why it is slower"
HEADINGS = ("kernel", "size", "calls", "base", "head", "change", "")

_KERNELS_IN_A_REPORT = 3
_CAUSES = {
    "kernels": "the change is in the kernels",
    "host": "the change is time on the host, not in the kernels",
    "both": "the change is partly in the kernels and partly time on the host",
    "unclear": "the profiled steps do not show the change, so it may be noise",
}


def conclusion(breakdown: Breakdown) -> str:
    if breakdown.missing:
        return breakdown.missing
    moves = f"kernels {_signed(breakdown.in_kernels)}, host {_signed(breakdown.on_host)}"
    return f"{_CAUSES[breakdown.cause]} ({moves})"


def how_much_slower(breakdown: Breakdown) -> str:
    return f"{percent(breakdown.timing.ratio).removeprefix('+')} slower"


def latency(breakdown: Breakdown) -> str:
    timing = breakdown.timing
    return f"{figure(timing.before)} -> {figure(timing.after, timing.measure.unit)}"


def kernel_row(change: KernelChange) -> tuple[str, ...]:
    """The cells of one kernel's change, which go under `HEADINGS`."""
    others = len(change.head or change.base) - 1
    calls = (str(sum(kernel.calls for kernel in side)) for side in (change.base, change.head))
    return (
        one_line(change.main.name, 100) + (f" and {others} more" if others else ""),
        change.main.size,
        " -> ".join(dict.fromkeys(calls)),
        figure(change.before, "ms"),
        figure(change.after, "ms"),
        _signed(change.change),
        change.difference,
    )


def _signed(milliseconds: float) -> str:
    sign = "+" if milliseconds >= 0 else ""
    return sign + figure(round(milliseconds, 4), "ms")


def without_times(breakdowns: Iterable[Breakdown]) -> dict[str, list[str]]:
    """The models that have no kernel times, by the reason."""
    models = defaultdict(list)
    for breakdown in breakdowns:
        if breakdown.missing:
            models[breakdown.missing].append(breakdown.timing.model)
    return {reason: list(dict.fromkeys(names)) for reason, names in models.items()}


def slowdown_entries(gate_report: GateReport) -> list[ListingEntry]:
    """The kernels behind each slowdown: against the baseline or the history, and within a matrix."""
    in_matrix = (
        breakdown for compared in matrix_comparisons(gate_report.run) for breakdown in compared.breakdowns
    )
    slower = [
        breakdown
        for breakdown in (*gate_report.breakdowns, *in_matrix)
        if breakdown.timing.direction == "slower"
    ]
    is_matrix = len({config.stack for config in gate_report.run.by_config}) > 1
    return [
        *(entry for breakdown in slower if not breakdown.missing for entry in _entries(breakdown, is_matrix)),
        *(
            ListingEntry("neutral", "unknown", first_few(names), why)
            for why, names in without_times(slower).items()
        ),
    ]


def _entries(breakdown: Breakdown, is_matrix: bool) -> Iterator[ListingEntry]:
    config = breakdown.timing.config
    place = joined(" on ", config.label, config.stack if is_matrix else "")
    yield ListingEntry("failed", "slower", breakdown.timing.model, conclusion(breakdown), place)
    for change in [kernel for kernel in breakdown.kernels if kernel.change > 0][:_KERNELS_IN_A_REPORT]:
        name, size, calls, before, after, move, difference = kernel_row(change)
        about = joined(", ", size and f"size {size}", "1 call" if calls == "1" else f"{calls} calls")
        yield ListingEntry("neutral", "kernel", name, f"{move}: {before} → {after}; {difference}", about)


def profile_facts(result: Result) -> Iterator[tuple[str, str]]:
    """The facts from one job's profile, whether or not it has changed."""
    if isinstance(profile := profile_of(result), Profile):
        yield (
            "in kernels",
            f"{figure(profile.in_kernels, 'ms')}, and {figure(profile.on_host, 'ms')} on the host",
        )
        longest = (
            f"{one_line(kernel.name, 60)} {figure(kernel.milliseconds, 'ms')} "
            f"in {counted(kernel.calls, 'call')}"
            for kernel in profile.kernels[:_KERNELS_IN_A_REPORT]
        )
        yield "longest kernels", "; ".join(longest)
    elif result.details.kernel_times:
        yield "kernel times", f"none: {profile}"


def slowdown_report(breakdown: Breakdown, comparison: Comparison) -> str:
    """A slowdown as Markdown for an issue tracker."""
    timing = breakdown.timing
    config = timing.config
    how = joined(", ", config.dtype, config.mode, config.device, config.variant)
    interval = f"95% interval {timing.interval}"
    eager = f"Eager's latency changed by {percent(timing.eager_ratio)}." if timing.eager_ratio else ""
    found = conclusion(breakdown)
    blocks = [
        f"# {escaped(timing.model)} is {how_much_slower(breakdown)}",
        escaped(joined(" ", f"One step ({how}): {latency(breakdown)}, {interval}.", eager)),
        escaped(f"{found[0].upper()}{found[1:]}."),
        *table([heading.capitalize() for heading in HEADINGS], map(kernel_row, breakdown.kernels)),
        "## Versions",
        *table(["", "Base", "Head"], _versions(comparison)),
    ]
    return "\n\n".join(blocks) + "\n"


def _versions(comparison: Comparison) -> list[tuple[str, str, str]]:
    old, new = (stack_facts(run, with_packages=False) for run in (comparison.base, comparison.head))
    return [(name, old.get(name, ""), new.get(name, "")) for name in {**old, **new}]
