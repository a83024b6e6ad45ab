"""The gates that a run is judged by, as stored with its plan."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Annotated, Self

from annotated_types import Ge, Lt

from inductor_rig.errors import InputError, unknown
from inductor_rig.results.formats.config_names import DEVICES, SUITES
from inductor_rig.results.records import ACCURACY, DTYPES, MODES, PERFORMANCE, Config
from inductor_rig.validation import Count, Positive, Switch, Text, validated

Limit = Annotated[float, Ge(1), Lt(100), "a ratio from 1 to below 100, such as 1.15 for 115%"]


@dataclass(frozen=True)
class Rules:
    """Where no rule applies to a configuration, every job in it must pass."""

    min_pass: Annotated[Mapping[str, Count], "a whole number for each selector"] = field(default_factory=dict)
    """Floors by selector: words joined by dots, such as `amp_fp16.training`. The empty one fits all."""
    count_skips: Switch = False
    min_speedup: Positive | None = None
    baseline: Text | None = None
    history: Text | None = None
    series: Text | None = None
    """The one series of a `data.js` to use as history."""
    since: Text | None = None
    """The first run of the history that counts, which is how an intended slowdown is accepted."""
    alert_threshold: Annotated[Positive, "a ratio, such as 2.0 for 200%"] | None = None
    """A ratio: 2.0 alerts on more than twice as slow."""
    max_new_graph_breaks: Count | None = None
    min_captured: Annotated[Positive, "a ratio, such as 0.95 for 95%"] | None = None
    """A ratio: the share of the baseline's captured calls that each model must keep."""
    max_compile_time: Limit | None = None
    max_memory: Limit | None = None
    """Ratios: 1.15 is red on more than 15% over the baseline or the history, model by model."""
    allow_unlike: Switch = False
    """Compare timings even where the batch size or the hardware differs."""
    partial: Switch = False
    """Whatever the baseline or the history has and the run lacks is not lost coverage."""
    against: Text | None = None
    """The stack of this same run that is the others' baseline."""

    def __post_init__(self) -> None:
        for each in fields(self):
            if (value := getattr(self, each.name)) is not each.default and (
                value != {} or each.name != "min_pass"
            ):
                validated(Rules, each.name, value)

    def overridden_by(self, given: Self) -> Self:
        """These rules, with each one that `given` sets replaced whole."""
        unset = vars(Rules())
        return replace(self, **{name: value for name, value in vars(given).items() if value != unset[name]})

    def floor(self, config: Config) -> int | None:
        """The floor of the most specific selector that fits; among equals, the highest."""
        fitting = [(len(_words(each)), count) for each, count in self.min_pass.items() if _fits(each, config)]
        return max(fitting)[1] if fitting else None

    def idle_selectors(self, configs: Iterable[Config]) -> list[str]:
        """Those that fit none of `configs`."""
        configs = set(configs)
        return [each for each in self.min_pass if each and not any(_fits(each, config) for config in configs)]

    def check(self, configs: Iterable[Config]) -> None:
        """Refuse rules that could never take effect on a run of `configs`."""
        known = {*SUITES, *DTYPES, *MODES, *DEVICES, ACCURACY, PERFORMANCE}
        own = {word for config in configs for word in config.series if word}
        known |= own
        # Until there are jobs, any word may still turn out to name a suite of the user's own.
        for selector in self.min_pass if own else ():
            if strange := sorted(_words(selector) - known):
                raise unknown("--min-pass selector", strange[0], known)
        for name, needed in _NEEDS.items():
            if getattr(self, name) is not None and not any(getattr(self, each) for each in needed):
                flags = " or ".join(f"--{each}" for each in needed if each != "against")
                raise InputError(f"--{name.replace('_', '-')} has nothing to compare with.", f"Add {flags}.")


def _words(selector: str) -> set[str]:
    return set(selector.split(".")) if selector else set()


def _fits(selector: str, config: Config) -> bool:
    return _words(selector) <= set(config.series)


_NEEDS = {
    "alert_threshold": ("history", "baseline", "against"),
    "max_compile_time": ("history", "baseline", "against"),
    "max_memory": ("history", "baseline", "against"),
    "series": ("history",),
    "since": ("history",),
    "max_new_graph_breaks": ("baseline", "against"),
    "min_captured": ("baseline", "against"),
}
