"""The gates that a run is judged by, as stored with its plan."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from inductor_rig.results.records import Config


@dataclass(frozen=True)
class Rules:
    """Where no rule applies to a configuration, every job in it must pass."""

    min_pass: Mapping[str, int] = field(default_factory=dict)
    """Floors by selector: words joined by dots, such as `amp_fp16.training`. The empty one fits all."""
    count_skips: bool = False
    min_speedup: float | None = None

    def floor(self, config: Config) -> int | None:
        """The floor of the most specific selector that fits; among equals, the highest."""
        words = {"", *config.series}
        fitting = [
            (len(selector.split(".")) if selector else 0, count)
            for selector, count in self.min_pass.items()
            if words.issuperset(selector.split("."))
        ]
        return max(fitting)[1] if fitting else None
