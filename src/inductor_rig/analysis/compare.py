"""Two runs side by side: the stack, the statuses, and the timings of the models that they share."""

import statistics
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import date
from typing import Any

from inductor_rig.analysis.gates.baseline import Expectation, StatusChange, status_changes
from inductor_rig.analysis.gates.matching import counterpart, models_by_config
from inductor_rig.analysis.stats.timing import (
    SMALLEST_CHANGE,
    TimingChange,
    differences,
    timed,
    timing_change,
)
from inductor_rig.errors import InputError
from inductor_rig.results.merging import gaps_in
from inductor_rig.results.records import PERFORMANCE, Config, Outcome
from inductor_rig.results.rules import Rules
from inductor_rig.results.runs import Run


@dataclass(frozen=True)
class StackChange:
    component: str
    before: str | None
    after: str | None


@dataclass(frozen=True)
class ConfigComparison:
    config: Config
    statuses: tuple[StatusChange, ...]
    timings: tuple[TimingChange, ...]
    """Slowest first."""
    left_out: Mapping[str, str]
    """The models whose timings are not compared, with the reason."""

    @property
    def ratio(self) -> float | None:
        """The geomean over the shared models; above 1 is slower."""
        return _geomean(each.ratio for each in self.timings)

    @property
    def eager_ratio(self) -> float | None:
        return _geomean(each.eager_ratio for each in self.timings)

    @property
    def speedups(self) -> tuple[float | None, float | None]:
        shared = [each for each in self.timings if each.speedup_before and each.speedup_after]
        return _geomean(each.speedup_before for each in shared), _geomean(
            each.speedup_after for each in shared
        )

    def as_json(self) -> dict[str, Any]:
        return {
            **asdict(self.config),
            "shared_models": len(self.timings),
            "geomean_ratio": self.ratio,
            "geomean_eager_ratio": self.eager_ratio,
            "geomean_speedup_before": self.speedups[0],
            "geomean_speedup_after": self.speedups[1],
            "timings": [each.as_json() for each in self.timings],
            "statuses": [each.as_json() for each in self.statuses],
            "left_out": dict(self.left_out),
        }


@dataclass(frozen=True)
class Comparison:
    base: Run
    head: Run
    stack_changes: tuple[StackChange, ...]
    configs: tuple[ConfigComparison, ...]
    only_base: tuple[Config, ...]
    only_head: tuple[Config, ...]

    @property
    def notes(self) -> list[str]:
        sides = (("base", self.base), ("head", self.head))
        return [f"In {name}: {note}" for name, run in sides for note in (*gaps_in(run), *run.notes)]

    def as_json(self) -> dict[str, Any]:
        return {
            "base": str(self.base.path),
            "head": str(self.head.path),
            "stack_changes": [asdict(each) for each in self.stack_changes],
            "configs": [each.as_json() for each in self.configs],
            "only_base": [asdict(each) for each in self.only_base],
            "only_head": [asdict(each) for each in self.only_head],
            "notes": self.notes,
        }


def _geomean(values: Iterable[float | None]) -> float | None:
    return statistics.geometric_mean(known) if (known := [each for each in values if each]) else None


def compare(
    base: Run, head: Run, allow_unlike: bool = False, threshold: float = SMALLEST_CHANGE
) -> Comparison:
    """Every attempt at a job is one more measurement of it, so alternating repeats narrow the intervals."""
    pairs = paired_configs(base, head)
    configs = tuple(
        _compare_config(config, base.by_config[other], head.by_config[config], allow_unlike, threshold)
        for config, other in pairs.items()
    )
    only_base = tuple(config for config in base.by_config if config not in pairs.values())
    only_head = tuple(config for config in head.by_config if config not in pairs)
    return Comparison(base, head, stack_changes(base, head), configs, only_base, only_head)


def paired_configs(base: Run, head: Run) -> dict[Config, Config]:
    """From each configuration of `head` to its counterpart. Runs that share none are refused."""
    theirs, ours = models_by_config(base), models_by_config(head)
    pairs = {config: other for config in ours if (other := counterpart(config, ours[config], theirs))}
    if ours and not pairs:
        has, needs = ("; ".join(config.label for config in list(each)[:4]) for each in (theirs, ours))
        raise InputError(
            f"{base.path} shares no configuration with the run: it has {has or 'none'}, against {needs}.",
            "Results compare only where suite, dtype, mode, device, scenario and variant agree.",
        )
    return pairs


def _compare_config(
    config: Config, base: Sequence[Outcome], head: Sequence[Outcome], allow_unlike: bool, threshold: float
) -> ConfigComparison:
    expected = {each.job.model: Expectation.of(each) for each in base}
    statuses = tuple(status_changes(config, head, expected, Rules(), date.min))
    if config.scenario != PERFORMANCE:
        return ConfigComparison(config, statuses, (), {})
    old, new = ({each.job.model: each for each in side} for side in (base, head))
    if not allow_unlike and (unlike := list(unlike_models(old, new))):
        more = f", and {len(unlike) - 3} more" if len(unlike) > 3 else ""
        raise InputError(
            f"The timings of {config.label} are not comparable: {'; '.join(unlike[:3])}{more}.",
            "Add --allow-unlike to compare them all the same.",
        )
    timings, left_out = [], {}
    for model in {**old, **new}:
        if model not in old or model not in new:
            left_out[model] = "only in base" if model in old else "only in head"
        elif change := timing_change(timed(old[model]), timed(new[model]), threshold):
            timings.append(change)
        else:
            left_out[model] = f"{old[model].result.status} in base, {new[model].result.status} in head"
    return ConfigComparison(config, statuses, tuple(sorted(timings, key=lambda each: -each.ratio)), left_out)


def unlike_models(old: Mapping[str, Outcome], new: Mapping[str, Outcome]) -> Iterator[str]:
    for model, outcome in new.items():
        shared = model in old and timed(old[model]) and timed(outcome)
        if shared and (found := differences(old[model].result, outcome.result)):
            yield f"{model} has {' and '.join(found)}"


def stack_changes(base: Run, head: Run) -> tuple[StackChange, ...]:
    return changed_facts(stack_facts(base), stack_facts(head))


def changed_facts(old: Mapping[str, str], new: Mapping[str, str]) -> tuple[StackChange, ...]:
    """Nothing where either run does not record its stack."""
    changed = [name for name in {**old, **new} if old and new and old.get(name) != new.get(name)]
    # The digest also covers patches and build settings, but says less than any other difference.
    named = [name for name in changed if not name.endswith("digest")] or changed
    return tuple(StackChange(name, old.get(name), new.get(name)) for name in named)


def stack_facts(run: Run) -> dict[str, str]:
    facts: dict[str, str] = {}
    for stack in run.stacks:
        prefix = f"{stack.name}: " if len(run.stacks) > 1 else ""
        own = {**stack.versions, **{f"{name} commit": commit for name, commit in stack.commits.items()}}
        facts |= {prefix + name: value for name, value in {**own, "stack digest": stack.digest}.items()}
    if facts and (hardware := {result.hardware for result in run.results} - {""}):
        facts["hardware"] = ", ".join(sorted(hardware))
    return facts
