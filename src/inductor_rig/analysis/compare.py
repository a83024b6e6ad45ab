"""Two runs side by side: the stack, the statuses, and the measurements of the models that they share."""

import statistics
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

from inductor_rig.analysis.conditions import Conditions, Obstacle, UnlikeCondition, described, differences
from inductor_rig.analysis.gates.matching import counterpart, models_by_config
from inductor_rig.analysis.gates.statuses import StatusChange, status_changes
from inductor_rig.analysis.measures import LATENCY, OVERHEADS, SMALLEST, TITLES, Change, Quantity
from inductor_rig.analysis.points import Point, attempt_points, counter_rises, measures_for
from inductor_rig.analysis.slowdowns.breakdown import Breakdown, breakdowns
from inductor_rig.analysis.stack_facts import StackChange, host_changes, stack_changes
from inductor_rig.analysis.stats.timing import SMALLEST_CHANGE, timed, timing_change
from inductor_rig.errors import InputError, unknown
from inductor_rig.results.merging import files_of, gaps_in
from inductor_rig.results.records import Config, Job, Outcome
from inductor_rig.results.runs import Run
from inductor_rig.results.user_files import changed_files
from inductor_rig.results.variants import legend


@dataclass(frozen=True)
class ConfigComparison:
    config: Config
    statuses: tuple[StatusChange, ...]
    timings: tuple[Change, ...]
    """Slowest first."""
    left_out: Mapping[str, str]
    """The models whose timings are not compared, with the reason."""
    overheads: Mapping[Quantity, Sequence[Change]] = field(default_factory=dict)
    """The largest rise first."""
    notes: tuple[str, ...] = ()

    def overhead_ratio(self, kind: Quantity) -> float | None:
        return _geomean(change.ratio for change in self.overheads.get(kind, ()))

    @property
    def ratio(self) -> float | None:
        """The geomean over the shared models; above 1 is slower."""
        return _geomean(change.ratio for change in self.timings)

    @property
    def eager_ratio(self) -> float | None:
        return _geomean(change.eager_ratio for change in self.timings)

    @property
    def speedups(self) -> tuple[float | None, float | None]:
        shared = [change for change in self.timings if change.speedup_before and change.speedup_after]
        before = _geomean(change.speedup_before for change in shared)
        return before, _geomean(change.speedup_after for change in shared)

    def as_json(self) -> dict[str, Any]:
        return {
            **asdict(self.config),
            "shared_models": len(self.timings),
            "geomean_ratio": self.ratio,
            "geomean_eager_ratio": self.eager_ratio,
            "geomean_speedup_before": self.speedups[0],
            "geomean_speedup_after": self.speedups[1],
            "timings": [change.as_json() for change in self.timings],
            "statuses": [change.as_json() for change in self.statuses],
            "left_out": dict(self.left_out),
            **{f"geomean_{kind}_ratio": self.overhead_ratio(kind) for kind in OVERHEADS},
            **{kind: [change.as_json() for change in self.overheads.get(kind, ())] for kind in OVERHEADS},
            "notes": list(self.notes),
        }


@dataclass(frozen=True)
class Comparison:
    base: Run
    head: Run
    stack_changes: tuple[StackChange, ...]
    configs: tuple[ConfigComparison, ...]
    only_base: tuple[Config, ...]
    only_head: tuple[Config, ...]

    @cached_property
    def breakdowns(self) -> tuple[Breakdown, ...]:
        timings = (timing for compared in self.configs for timing in compared.timings)
        return breakdowns(timings, self.head, [self.base])

    @property
    def notes(self) -> list[str]:
        sides = (("base", self.base), ("head", self.head))
        changed = changed_files(files_of(self.base), files_of(self.head))
        return [
            *(f"In {name}: {note}" for name, run in sides for note in (*gaps_in(run), *run.notes)),
            *(f"{name} has changed between the two runs." for name in changed),
            *legend((*self.base.plan.jobs, *self.head.plan.jobs)),
        ]

    def as_json(self) -> dict[str, Any]:
        return {
            "base": str(self.base.path),
            "head": str(self.head.path),
            "stack_changes": [asdict(change) for change in self.stack_changes],
            "configs": [compared.as_json() for compared in self.configs],
            "only_base": [asdict(config) for config in self.only_base],
            "only_head": [asdict(config) for config in self.only_head],
            "notes": self.notes,
            "base_stacks": stack_names(self.base),
            "head_stacks": stack_names(self.head),
            "breakdowns": [breakdown.as_json() for breakdown in self.breakdowns],
        }


def _geomean(values: Iterable[float | None]) -> float | None:
    return statistics.geometric_mean(known) if (known := [value for value in values if value]) else None


def compare(
    base: Run, head: Run, allow_unlike: bool = False, threshold: float = SMALLEST_CHANGE
) -> Comparison:
    """The two runs side by side. Timings of other batch sizes or hardware are refused.

    Every attempt at a job is one more measurement of it, so alternating repeats narrow the intervals.
    """
    for config, other in paired_configs(base, head).items():
        unlike = list(_other_workloads(_by_model(base, other), _by_model(head, config)))
        if unlike and config.is_timed and not allow_unlike:
            more = f", and {len(unlike) - 3} more" if len(unlike) > 3 else ""
            raise InputError(
                f"The timings of {config.label} are not comparable: {'; '.join(unlike[:3])}{more}.",
                "Add --allow-unlike to compare them all the same.",
            )
    return _comparison(base, head, allow_unlike, threshold)


def compare_alike(base: Run, head: Run) -> Comparison:
    """The two runs side by side, with unlike timings left out and not refused."""
    return _comparison(base, head, allow_unlike=False, threshold=SMALLEST_CHANGE)


def _comparison(base: Run, head: Run, allow_unlike: bool, threshold: float) -> Comparison:
    pairs = paired_configs(base, head)
    configs = tuple(
        _compare_config(config, _by_model(base, other), _by_model(head, config), allow_unlike, threshold)
        for config, other in pairs.items()
    )
    only_base = tuple(config for config in base.by_config if config not in pairs.values())
    only_head = tuple(config for config in head.by_config if config not in pairs)
    return Comparison(
        base, head, (*stack_changes(base, head), *host_changes(base, head)), configs, only_base, only_head
    )


def _by_model(run: Run, config: Config) -> dict[str, Outcome]:
    return {outcome.job.model: outcome for outcome in run.by_config[config]}


def stack_names(run: Run) -> list[str]:
    """The stacks that have jobs, in the order in which the run was given them."""
    used = dict.fromkeys(job.config.stack for job in run.plan.jobs if job.config.stack)
    return [name for name in dict.fromkeys([*(stack.name for stack in run.stacks), *used]) if name in used]


def only_stack(run: Run, name: str) -> Run:
    """The part of a matrix that ran on one stack."""
    if name not in stack_names(run):
        raise unknown(f"stack of {run.name}", name, stack_names(run))
    return on_stacks(run, {name})


def on_stacks(run: Run, names: Collection[str]) -> Run:
    """A side of a matrix, without its compiler variables, as they may be what the matrix tries out."""
    results = (result for result in run.results if result.job.config.stack in names)
    return replace(
        run,
        plan=replace(run.plan, jobs=tuple(job for job in run.plan.jobs if job.config.stack in names)),
        results=tuple(
            replace(result, details=replace(result.details, compiler_variables=None)) for result in results
        ),
        stacks=tuple(stack for stack in run.stacks if stack.name in names),
    )


def two_stacks(run: Run, base: str | None, head: str | None) -> tuple[Run, Run]:
    """The base's and the head's part of a matrix. A stack may go unnamed where only one is left for it."""
    names = stack_names(run)
    if len(names) < 2:
        raise InputError(f"{run.path} is not a matrix of stacks.", "Compare two runs with --base and --head.")
    if base and base == head:
        raise InputError(
            f"--base-stack and --head-stack are both {base}.", f"Name two of: {', '.join(names)}."
        )
    if len(names) > 2 and not (base and head):
        raise InputError(
            f"{run.path} has {len(names)} stacks: {', '.join(names)}.",
            "Name two with --base-stack and --head-stack.",
        )
    base = base or next(name for name in names if name != head)
    return only_stack(run, base), only_stack(run, head or next(name for name in names if name != base))


def matrix_comparisons(run: Run) -> list[Comparison]:
    """Each stack against the first one that shares a configuration with it. Unlike timings are left out."""
    names = stack_names(run)
    # The gates of an A/B say all of this already, and a search has its own answer.
    if len(names) < 2 or run.plan.rules.against or run.plan.name == "bisect":
        return []
    names.sort(key=lambda name: name != run.plan.rules.base_stack)
    sides = [only_stack(run, name) for name in names]
    series = [{config.series for config in side.by_config} for side in sides]
    found = []
    for index, head in enumerate(sides):
        if base := next((sides[other] for other in range(index) if series[other] & series[index]), None):
            found.append(compare_alike(base, head))
    return found


def paired_configs(base: Run, head: Run) -> dict[Config, Config]:
    """From each configuration of `head` to its counterpart. Runs that share none are refused."""
    theirs, ours = models_by_config(base), models_by_config(head)
    pairs = {config: other for config in ours if (other := counterpart(config, ours[config], theirs))}
    if ours and not pairs:
        has, needs = ("; ".join(config.label for config in list(side)[:4]) for side in (theirs, ours))
        raise InputError(
            f"{base.path} shares no configuration with the run: it has {has or 'none'}, against {needs}.",
            "Results compare only where suite, dtype, mode, device, scenario and variant agree.",
        )
    return pairs


def _compare_config(
    config: Config,
    old: Mapping[str, Outcome],
    new: Mapping[str, Outcome],
    allow_unlike: bool,
    threshold: float,
) -> ConfigComparison:
    timings, left_out = [], {}
    if config.is_timed:
        for model in {**old, **new}:
            if model not in old or model not in new:
                left_out[model] = "only in base" if model in old else "only in head"
            elif not (change := timing_change(timed(old[model]), timed(new[model]), threshold)):
                left_out[model] = f"{old[model].result.status} in base, {new[model].result.status} in head"
            elif found := _differences(old[model], new[model], allow_unlike):
                left_out[model] = described(found)
            else:
                timings.append(change)
    timings.sort(key=lambda change: -change.ratio)
    pairs = [
        (old[model], outcome)
        for model, outcome in new.items()
        if model in old and not _differences(old[model], outcome, allow_unlike)
    ]
    statuses = tuple(status_changes(config, old, new))
    return ConfigComparison(config, statuses, tuple(timings), left_out, *_overheads(pairs, allow_unlike))


def _differences(old: Outcome, new: Outcome, allow_unlike: bool = False) -> tuple[UnlikeCondition, ...]:
    return differences(Conditions.of(old.result), Conditions.of(new.result), LATENCY, allow_unlike)


def _overheads(
    pairs: Iterable[tuple[Outcome, Outcome]], allow_unlike: bool
) -> tuple[dict[Quantity, list[Change]], tuple[str, ...]]:
    changes: dict[Quantity, list[Change]] = {quantity: [] for quantity in OVERHEADS}
    unlike: dict[Quantity, list[str]] = {quantity: [] for quantity in OVERHEADS}
    notes: list[str] = []
    for old, new in pairs:
        before, after = attempt_points(old), attempt_points(new)
        if not before or not after:
            continue
        notes += counter_rises(new.job.model, before[-1], after[-1])
        for quantity in OVERHEADS:
            if change := overhead_change(new.job, quantity, before, after, allow_unlike):
                changes[quantity].append(change)
            elif before[-1].records(quantity) and after[-1].records(quantity):
                unlike[quantity].append(new.job.model)
    for quantity in OVERHEADS:
        changes[quantity].sort(key=lambda change: -change.ratio)
        if models := ", ".join(unlike[quantity]):
            notes.append(f"{TITLES[quantity]} was not measured alike, and is left out: {models}")
    return changes, tuple(notes)


def overhead_change(
    job: Job, quantity: Quantity, before: Sequence[Point], after: Sequence[Point], allow_unlike: bool
) -> Change | None:
    """The medians of both sides, in the best measure that they took alike. None if there is none."""
    for measure in measures_for(quantity, [*before, *after]):
        for latest in reversed([point for point in after if point.read(measure)]):
            old, new = (
                [
                    value
                    for point in side
                    if (value := point.read(measure))
                    and not differences(point.conditions, latest.conditions, measure, allow_unlike)
                ]
                for side in (before, after)
            )
            if old:
                medians = statistics.median(old), statistics.median(new)
                return Change(job.config, job.model, measure, *medians, SMALLEST[quantity])
    return None


def _other_workloads(old: Mapping[str, Outcome], new: Mapping[str, Outcome]) -> Iterator[str]:
    """A sentence for each model that was timed with another batch size or on other hardware."""
    for model, outcome in new.items():
        if model in old and timed(old[model]) and timed(outcome):
            found = _differences(old[model], outcome)
            if workload := tuple(
                difference for difference in found if difference.obstacle is Obstacle.WORKLOAD
            ):
                yield f"{model} has {described(workload)}"
