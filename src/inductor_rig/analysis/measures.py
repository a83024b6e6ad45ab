"""The numbers that are followed from run to run, and the one record of a change in any of them."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

from inductor_rig.results.records import Config

Quantity = Literal["latency", "compile_time", "memory"]
"""What a timed job costs. Each can be read from more than one measure."""
Direction = Literal["slower", "faster", "larger", "smaller", "same"]

QUANTITIES: tuple[Quantity, ...] = ("latency", "compile_time", "memory")
OVERHEADS: tuple[Quantity, ...] = ("compile_time", "memory")
TITLES: dict[Quantity, str] = {"latency": "latency", "compile_time": "compile time", "memory": "memory"}
SMALLEST: dict[Quantity, float] = {"latency": 1.05, "compile_time": 1.15, "memory": 1.05}
"""The least ratio that is reported as a change. PyTorch's own dashboard alerts at about the same."""
WORDS: dict[Quantity, tuple[Direction, Direction]] = {
    "latency": ("slower", "faster"),
    "compile_time": ("slower", "faster"),
    "memory": ("larger", "smaller"),
}
"""For worse, and for better."""


@dataclass(frozen=True)
class Measure:
    """One metric of a result, as a way to read a quantity."""

    name: str
    title: str
    unit: str
    quantity: Quantity = "latency"
    higher_is_better: bool = False

    def ratio(self, before: float, after: float) -> float:
        """Above 1 is worse, whichever way the measure points."""
        return before / after if self.higher_is_better else after / before


LATENCY = Measure("latency", "latency", "ms")
SPEEDUP = Measure("speedup", "speedup", "x", higher_is_better=True)
WALL_TIME = Measure("compilation_latency", "compile time", "s", "compile_time")
CPU_TIME = Measure("compile_cpu_time", "compile CPU time", "s", "compile_time")
PEAK_MEMORY = Measure("dynamo_peak_mem", "peak memory", "GB", "memory")
COMPRESSION = Measure("compression_ratio", "compression ratio", "x", "memory", higher_is_better=True)


def percent(ratio: float | None) -> str:
    """The change that a ratio stands for: +12.5%, or beyond a factor of three, 4.0x or 1/4.0x."""
    if ratio is None:
        return ""
    if 0 < ratio <= 1 / 3:
        return f"1/{1 / ratio:.1f}x"
    return f"{ratio:.1f}x" if ratio >= 3 else f"{ratio - 1:+.1%}"


def exceeds(ratio: float, limit: float) -> bool:
    # Rounded, so that exactly twice as slow is not above 200% by a conversion of units.
    return round(ratio / limit, 9) > 1


@dataclass(frozen=True)
class Change:
    """How one measure of one model has moved."""

    config: Config
    model: str
    measure: Measure
    before: float
    after: float
    limit: float
    """The ratio beyond which it counts as worse, or as better."""
    margin: float = 1.0
    """The factor by which noise alone could have moved the ratio."""
    attempts: int = 1
    """How many processes measured `after`. A slowdown with more than one is confirmed."""
    eager_ratio: float | None = None
    speedup_before: float | None = None
    speedup_after: float | None = None
    note: str = ""

    @property
    def ratio(self) -> float:
        return self.measure.ratio(self.before, self.after)

    @property
    def low(self) -> float:
        """The lower end of the ratio's interval."""
        return self.ratio / self.margin

    @property
    def high(self) -> float:
        return self.ratio * self.margin

    @property
    def interval(self) -> str:
        return f"{percent(self.low)} to {percent(self.high)}"

    @property
    def is_worse(self) -> bool:
        return exceeds(self.ratio, self.limit)

    @property
    def direction(self) -> Direction:
        worse, better = WORDS[self.measure.quantity]
        if self.is_worse:
            return worse
        return better if exceeds(1 / self.ratio, self.limit) else "same"

    def as_json(self) -> dict[str, Any]:
        return {
            **asdict(self.config),
            "model": self.model,
            "metric": self.measure.quantity,
            "measure": self.measure.name,
            "unit": self.measure.unit,
            "before": self.before,
            "after": self.after,
            "ratio": self.ratio,
            "low": self.low,
            "high": self.high,
            "limit": self.limit,
            "verdict": self.direction,
            "attempts": self.attempts,
            "eager_ratio": self.eager_ratio,
            "speedup_before": self.speedup_before,
            "speedup_after": self.speedup_after,
            "note": self.note,
        }
