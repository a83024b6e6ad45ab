"""What has changed in a corpus's kernels between two stacks: their times, registers and spills."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from inductor_rig.analysis.gates.measurements import BASELINE_THRESHOLD
from inductor_rig.analysis.stats.timing import timing_change
from inductor_rig.results.records import Result
from inductor_rig.worker.corpus.protocol import REGISTERS, SPILLS

ResultPair = tuple[Result, Result]
"""One kernel's result before, and now."""


@dataclass(frozen=True)
class ResourceChange:
    stack: str
    kernel: str
    variant: str
    config: str
    resource: str
    """`registers` or `spills`."""
    before: int
    after: int


@dataclass(frozen=True)
class SlowerKernel:
    stack: str
    kernel: str
    before: float
    """In milliseconds."""
    after: float
    share: float
    """Of the time that a model spends in Triton kernels, averaged over the corpus's models."""
    cost: float
    """By what share that time grows."""


def resource_changes(pairs: Sequence[ResultPair]) -> list[ResourceChange]:
    """Every change under a config that both sides compiled. The largest rise in spills comes first."""
    changes = [change for before, after in pairs for change in _resource_changes(before, after)]
    return sorted(changes, key=lambda change: (change.resource != SPILLS, change.before - change.after))


def _resource_changes(before: Result, after: Result) -> Iterator[ResourceChange]:
    job = after.job
    for name, metric in after.metrics.items():
        config, _, resource = name.rpartition("/")
        earlier = before.value(name)
        if resource in (REGISTERS, SPILLS) and earlier not in (None, metric.value):
            numbers = int(earlier or 0), int(metric.value)
            yield ResourceChange(job.config.stack, job.model, job.config.variant, config, resource, *numbers)


def slower_kernels(
    pairs: Sequence[ResultPair], launches: Mapping[str, Mapping[str, int]]
) -> list[SlowerKernel]:
    """The kernels that got slower, the costliest first. `launches` has each one's count in each model."""
    times = {before.job.model: time for before, _ in pairs if (time := before.value("latency"))}
    totals = Counter[str]()
    for kernel, time in times.items():
        totals.update({model: count * time for model, count in launches.get(kernel, {}).items()})
    slower = []
    for before, after in pairs:
        change, kernel = timing_change([before], [after], BASELINE_THRESHOLD), after.job.model
        if change and change.is_worse:
            shares = [
                count * change.before / totals[model] for model, count in launches.get(kernel, {}).items()
            ]
            share = sum(shares) / max(len(totals), 1)
            cost = share * (change.ratio - 1)
            slower.append(
                SlowerKernel(after.job.config.stack, kernel, change.before, change.after, share, cost)
            )
    return sorted(slower, key=lambda kernel: -kernel.cost)
