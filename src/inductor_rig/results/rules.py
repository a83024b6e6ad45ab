"""The gates that a run is judged by, as stored with its plan."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from fractions import Fraction
from typing import Annotated, Self

from annotated_types import Ge, Lt, Predicate

from inductor_rig.errors import InputError, unknown
from inductor_rig.results.formats.config_names import DEVICES, SUITES
from inductor_rig.results.records import ACCURACY, DTYPES, MODES, PERFORMANCE, Config
from inductor_rig.validation import Count, Positive, Switch, Text, validated

Limit = Annotated[float, Ge(1), Lt(100), "a ratio from 1 to below 100, such as 1.15 for 115%"]

DEFAULT_MIN_CAPTURED = 0.5
DEFAULT_MAX_COMPILE_TIME = 3.0
DEFAULT_MAX_MEMORY = 2.0


def is_share(text: str) -> bool:
    """Whether it is a percentage from 0% to 100%."""
    return bool(re.fullmatch(r"[0-9]{1,3}(\.[0-9]{1,6})?%", text)) and float(text[:-1]) <= 100


Floor = Count | Annotated[str, Predicate(is_share)]


@dataclass(frozen=True)
class Rules:
    """The rules of the gate. Where none applies to a configuration, every job in it must pass."""

    min_pass: Annotated[Mapping[str, Floor], 'a whole number or a share such as "99%" for each selector'] = (
        field(default_factory=dict)
    )
    """Floors by selector: words joined by dots, such as `amp_fp16.training`. The empty one fits all."""
    count_skips: Switch = False
    min_speedup: Positive | None = None
    baseline: Text | None = None
    history: Text | None = None
    series: Text | None = None
    """The one series of a `data.js` to use as history."""
    since: Text | None = None
    """The first run of the history that counts."""
    alert_threshold: Annotated[Positive, "a ratio, such as 2.0 for 200%"] | None = None
    """A ratio: 2.0 alerts on more than twice as slow."""
    max_new_graph_breaks: Count | None = None
    min_captured: Annotated[Positive, "a ratio, such as 0.95 for 95%"] | None = None
    """A ratio: the share of its earlier captured calls that each model must keep."""
    max_compile_time: Limit | None = None
    max_memory: Limit | None = None
    """Ratios: 1.15 is red on more than 15% over the baseline or the history, model by model."""
    allow_unlike: Switch = False
    """Compare timings even where the batch size or the hardware differs."""
    partial: Switch = False
    """Jobs that the baseline or the history has and the run lacks do not count against it."""
    against: Text | None = None
    """In the A/B of a pull request, the side that is the other's baseline."""
    base_stack: Text | None = None
    """In a matrix, the stack that is the others' baseline."""

    def __post_init__(self) -> None:
        for rule in fields(self):
            value = getattr(self, rule.name)
            is_default = value is rule.default or (rule.name == "min_pass" and value == {})
            if not is_default:
                validated(Rules, rule.name, value)

    def overridden_by(self, given: Self) -> Self:
        """These rules, with each one that `given` sets replaced whole."""
        unset = vars(Rules())
        stated = {name: value for name, value in vars(given).items() if value != unset[name]}
        # A base stack stands in the place of a baseline and a history, and they in its place.
        if given.base_stack:
            stated = dict.fromkeys(("baseline", "history", "series", "since")) | stated
        elif given.baseline or given.history:
            stated["base_stack"] = None
        return replace(self, **stated)

    def without_counts(self) -> Self:
        """These rules for other models than they were written for. Of the floors, only a share fits any."""
        shares = {selector: floor for selector, floor in self.min_pass.items() if isinstance(floor, str)}
        return replace(self, min_pass=shares)

    @property
    def base(self) -> str | None:
        """The stack of this same run that the others are judged against."""
        return self.against or self.base_stack

    def floor(self, config: Config, jobs: int, left_out: int = 0) -> int | None:
        """How many of `jobs` must pass, by the most specific selector that fits; among equals, the highest.

        A count is lowered by the jobs that were `left_out`, any of which might have passed.
        """
        fitting = [
            (len(_words(selector)), _passes(floor, jobs, left_out))
            for selector, floor in self.min_pass.items()
            if _fits(selector, config)
        ]
        return max(fitting)[1] if fitting else None

    def idle_selectors(self, configs: Iterable[Config]) -> list[str]:
        """The selectors that fit none of `configs`."""
        configs = set(configs)
        return [
            selector
            for selector in self.min_pass
            if selector and not any(_fits(selector, config) for config in configs)
        ]

    def check(self, configs: Iterable[Config], is_shard: bool = False) -> None:
        """Refuse rules that could never take effect on a run of `configs`."""
        configs = list(configs)
        known = {*SUITES, *DTYPES, *MODES, *DEVICES, ACCURACY, PERFORMANCE}
        own = {word for config in configs for word in config.series if word}
        known |= own
        # Until there are jobs, any word may still turn out to name a suite of the user's own.
        if own:
            for selector in self.min_pass:
                if strange := sorted(_words(selector) - known):
                    raise unknown("--min-pass selector", strange[0], known)
        if self.base_stack:
            stacks = sorted({config.stack for config in configs} - {""})
            self._check_base_stack(stacks, has_jobs=bool(stacks or (own and not is_shard)))
        for name, needed in _NEEDS.items():
            if getattr(self, name) is not None and not any(getattr(self, rule) for rule in needed):
                flags = " or ".join("--base-stack" if rule == "base" else f"--{rule}" for rule in needed)
                raise InputError(f"--{name.replace('_', '-')} has nothing to compare with.", f"Add {flags}.")

    def _check_base_stack(self, stacks: list[str], has_jobs: bool) -> None:
        if self.baseline or self.history or self.against:
            raise InputError(
                "--base-stack is the run's baseline, so it takes no other.",
                "Leave out --base-stack, or else --baseline and --history.",
            )
        if has_jobs and len(stacks) < 2:
            raise InputError(
                "--base-stack needs a run on several stacks.",
                "Make one, as with --set torch.version=2.13.0,2.14.1.",
            )
        if has_jobs and self.base_stack not in stacks:
            raise unknown("base stack", self.base_stack or "", stacks)


def _passes(floor: int | str, jobs: int, left_out: int) -> int:
    if isinstance(floor, str):
        return math.ceil(Fraction(floor.removesuffix("%")) * jobs / 100)
    return max(floor - left_out, 0)


def _words(selector: str) -> set[str]:
    return set(selector.split(".")) if selector else set()


def _fits(selector: str, config: Config) -> bool:
    return _words(selector) <= set(config.series)


_NEEDS = {
    "alert_threshold": ("history", "baseline", "base"),
    "max_compile_time": ("history", "baseline", "base"),
    "max_memory": ("history", "baseline", "base"),
    "series": ("history",),
    "since": ("history",),
    "max_new_graph_breaks": ("baseline", "base"),
    "min_captured": ("history", "baseline", "base"),
}
