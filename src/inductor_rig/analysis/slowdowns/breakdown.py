"""Putting the change in a model's latency down to its kernels and the host."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

from inductor_rig.analysis.conditions import Conditions, differences
from inductor_rig.analysis.gates.matching import counterpart, models_by_config
from inductor_rig.analysis.measures import Change
from inductor_rig.analysis.slowdowns.matching import KernelChange, matched
from inductor_rig.analysis.stats.timing import timed
from inductor_rig.errors import InputError
from inductor_rig.results.kernel_times import Profile, profile_of
from inductor_rig.results.records import Config, Job, Result
from inductor_rig.results.runs import Run

MOST_KERNELS = 10
_LEAST_SHARE = 0.05
"""Of the change, for a kernel to be listed."""
_MAIN_SHARE = 0.7

SlowdownCause = Literal["kernels", "host", "both", "unclear", "unknown"]


@dataclass(frozen=True)
class Breakdown:
    timing: Change
    base: Profile | None = None
    head: Profile | None = None
    missing: str = ""
    """Why there are no profiles."""

    @property
    def in_kernels(self) -> float:
        """The change in milliseconds, as is `on_host`."""
        return self.head.in_kernels - self.base.in_kernels if self.base and self.head else 0.0

    @property
    def on_host(self) -> float:
        return self.head.on_host - self.base.on_host if self.base and self.head else 0.0

    @property
    def _change(self) -> float:
        return self.timing.after - self.timing.before

    @property
    def cause(self) -> SlowdownCause:
        """Where the change lies. It is `unclear` if the profiled steps show less than half of it."""
        if self.missing:
            return "unknown"
        kernels, host = (max(part / self._change, 0) for part in (self.in_kernels, self.on_host))
        if kernels + host < 0.5:
            return "unclear"
        share = kernels / (kernels + host)
        return "kernels" if share >= _MAIN_SHARE else "host" if 1 - share >= _MAIN_SHARE else "both"

    @property
    def kernels(self) -> list[KernelChange]:
        """The changed kernels: first those that account for most, last those that went the other way."""
        if not (self.base and self.head) or self.cause in ("host", "unclear"):
            return []
        changes = sorted(
            matched(self.base.kernels, self.head.kernels), key=lambda kernel: -abs(kernel.change)
        )
        large = [kernel for kernel in changes if abs(kernel.change / self._change) >= _LEAST_SHARE]
        # Where every kernel has moved a little, the largest still say something.
        listed = (large or changes[:3])[:MOST_KERNELS]
        return sorted(listed, key=lambda kernel: -kernel.change / self._change)

    def as_json(self) -> dict[str, Any]:
        sides = {"before": self.base, "after": self.head}
        return {
            **asdict(self.timing.config),
            "model": self.timing.model,
            "verdict": self.timing.direction,
            "before": self.timing.before,
            "after": self.timing.after,
            "cause": self.cause,
            "missing": self.missing or None,
            **{f"kernels_{name}": side and round(side.in_kernels, 4) for name, side in sides.items()},
            **{f"host_{name}": side and side.on_host for name, side in sides.items()},
            "kernels": [kernel.as_json() for kernel in self.kernels],
        }


def breakdowns(timings: Iterable[Change], run: Run, earlier: Sequence[Run]) -> tuple[Breakdown, ...]:
    """A breakdown of each timing that has changed against the `earlier` runs, the slowest first."""
    changed = [timing for timing in timings if timing.direction != "same" and timing.after != timing.before]
    outcomes = {outcome.job: outcome for outcome in run.outcomes}
    before = {
        config: list(_attempts(config, run, earlier)) for config in {timing.config for timing in changed}
    }
    return tuple(
        _breakdown(
            timing,
            [attempt for attempt in before[timing.config] if attempt.job.model == timing.model],
            timed(outcomes[Job(timing.config, timing.model)]),
        )
        for timing in sorted(changed, key=lambda timing: -timing.ratio)
    )


def _attempts(config: Config, run: Run, earlier: Sequence[Run]) -> Iterator[Result]:
    models = {outcome.job.model for outcome in run.by_config[config]}
    for other in earlier:
        try:
            theirs = counterpart(config, models, models_by_config(other))
        except InputError:
            continue
        if theirs:
            for outcome in other.by_config[theirs]:
                yield from timed(outcome)


def _breakdown(timing: Change, before: Sequence[Result], after: Sequence[Result]) -> Breakdown:
    now = Conditions.of(after[-1])
    alike = [result for result in before if not differences(Conditions.of(result), now, timing.measure)]
    base, head = _nearest(alike or before, timing.before), _nearest(after, timing.after)
    if isinstance(base, Profile) and isinstance(head, Profile):
        return Breakdown(timing, base, head)
    if base == head:
        return Breakdown(timing, missing=f"neither run has kernel times: {head}")
    gaps = ((side, profile) for side, profile in (("base", base), ("head", head)) if isinstance(profile, str))
    return Breakdown(
        timing, missing="; ".join(f"the {side} has no kernel times: {why}" for side, why in gaps)
    )


def _nearest(attempts: Sequence[Result], latency: float) -> Profile | str:
    """The profile of the attempt that is most like the level which was compared."""
    ranked = sorted(attempts, key=lambda attempt: abs((attempt.value("latency") or 0) - latency))
    found = [profile_of(attempt) for attempt in ranked]
    return next(
        (profile for profile in found if isinstance(profile, Profile)), found[0] if found else "no timing"
    )
