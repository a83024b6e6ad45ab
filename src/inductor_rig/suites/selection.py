"""Which jobs a command asks for, and the stack that they are listed for."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from inductor_rig.devices.cards import Card
from inductor_rig.results.records import Config
from inductor_rig.results.rules import Rules
from inductor_rig.stacks.environment import Environment
from inductor_rig.stacks.store import digest_of
from inductor_rig.suites.launch import DEFAULT_TIMEOUT

SHAPES = ("static", "dynamic")
_COMPILER_VARIABLES = ("TORCHINDUCTOR_", "TORCHDYNAMO_", "TRITON_")


@dataclass(frozen=True)
class Target:
    """A stack on a kind of card. Jobs are listed before the stack is built, and again after."""

    stack: str
    card: Card
    declared: frozenset[str] = frozenset()
    """The variables that the stack's file sets."""
    environment: Environment | None = None


@dataclass(frozen=True)
class Selection:
    scenarios: tuple[str, ...]
    suites: tuple[str, ...]
    dtypes: tuple[str, ...]
    modes: tuple[str, ...]
    plan: str = ""
    models: tuple[str, ...] = ()
    skip: tuple[str, ...] = ()
    shapes: tuple[str, ...] = ("static",)
    batch_size: int | None = None
    """Of the shipped models when they are timed. Default: upstream's."""
    cudagraphs: bool = True
    freezing: bool = False
    backend: str = "inductor"
    harness: str = "builtin"
    harness_dir: Path | None = None
    harness_args: tuple[str, ...] = ()
    variables: tuple[tuple[str, str], ...] = ()
    timeout: float = DEFAULT_TIMEOUT
    shard: tuple[int, int] | None = None
    rules: Rules = field(default_factory=Rules)
    device: str = ""
    """The kind of device that the stack is for."""
    skip_list: str | None = None
    cool_to: float = 60.0
    cool_limit: float | None = None

    def configs(self, target: Target, suite: str) -> Iterator[tuple[Config, dict[str, object]]]:
        """Each configuration of `suite`, with the compiler's settings for it."""
        tuned = sorted(each for each in self.variables if each[0].startswith(_COMPILER_VARIABLES))
        for scenario, dtype, mode, shapes in itertools.product(
            self.scenarios, self.dtypes, self.modes, self.shapes
        ):
            freezing = self.freezing and mode == "inference"
            differences = {
                "dynamic": shapes == "dynamic",
                "no_cudagraphs": not self.cudagraphs,
                "freezing": freezing,
                f"backend_{file_safe(self.backend.rpartition(':')[2])}": self.backend != "inductor",
                f"env_{digest_of(tuned)[:6]}": bool(tuned),
            }
            variant = "_".join(name for name, differs in differences.items() if differs)
            config = Config(target.stack, suite, dtype, mode, target.card.device, scenario, variant)
            yield (
                config,
                {
                    "shapes": shapes,
                    "cudagraphs": self.cudagraphs,
                    "freezing": freezing,
                    "backend": self.backend,
                },
            )


def file_safe(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:80]
