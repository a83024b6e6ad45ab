"""Which jobs a command asks for, and the stack that they are listed for."""

import fnmatch
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from inductor_rig.devices.cards import Card
from inductor_rig.results.records import DTYPES, MODES, Config
from inductor_rig.results.rules import Rules
from inductor_rig.results.scope import LeftOut
from inductor_rig.stacks.environment import Environment
from inductor_rig.stacks.store import digest_of
from inductor_rig.suites.launch import DEFAULT_TIMEOUT
from inductor_rig.validation import Among, Names, Positive, PositiveCount, Switch, Text
from inductor_rig.worker.protocol import CompileOptions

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


@dataclass(frozen=True, kw_only=True)
class PlanOptions:
    """The keys of a plan. The option of the same name overrides each."""

    suites: Names = ()
    dtypes: Annotated[Names, Among("dtype", DTYPES)] = ()
    modes: Annotated[Names, Among("mode", MODES)] = ()
    models: Names = ()
    skip: Names = ()
    shapes: Annotated[Names, Among("shape", SHAPES)] = ("static",)
    batch_size: PositiveCount | None = None
    """Of the shipped models when they are timed. Default: upstream's."""
    cudagraphs: Switch = True
    freezing: Switch = False
    backend: Text = "inductor"
    harness: Text = "builtin"
    harness_args: Names = ()
    timeout: Positive = DEFAULT_TIMEOUT
    stack: Annotated[str, "text in quotes"] | None = None
    skip_list: Annotated[str, "text in quotes"] | None = None
    cool_to: Positive = 60.0
    cool_limit: Positive | None = None


@dataclass(frozen=True, kw_only=True)
class Selection(PlanOptions):
    """A plan with the options laid over it."""

    scenarios: tuple[str, ...]
    plan: str = ""
    harness_dir: Path | None = None
    variables: tuple[tuple[str, str], ...] = ()
    shard: tuple[int, int] | None = None
    rules: Rules = field(default_factory=Rules)
    device: str = ""
    """The kind of device that the stack is for."""
    left_out: LeftOut = field(default_factory=LeftOut)
    """By options, not by the plan. The fields in its `only` get their values once the jobs are listed."""
    awaits_baseline: bool = False
    notes: tuple[str, ...] = ()
    """About the options and plan keys that have no effect on these jobs, and the jobs that cannot exist."""

    def wants(self, model: str) -> bool:
        """Whether `models` and `skip` let it through."""

        def is_among(patterns: Names) -> bool:
            return any(model == each or fnmatch.fnmatchcase(model, each) for each in patterns)

        return (not self.models or is_among(self.models)) and not is_among(self.skip)

    def configs(self, target: Target, suite: str) -> Iterator[tuple[Config, CompileOptions]]:
        """Each configuration of `suite`, with the compiler's options for it."""
        for scenario, dtype, mode, shapes in itertools.product(
            self.scenarios, self.dtypes, self.modes, self.shapes
        ):
            own = {"shapes": shapes, "freezing": self.freezing and mode == "inference"}
            options = CompileOptions.of(vars(self) | own)
            variant = self._variant(options)
            yield Config(target.stack, suite, dtype, mode, target.card.device, scenario, variant), options

    def _variant(self, options: CompileOptions) -> str:
        """Names whatever differs from the defaults, so that such results never merge with the usual ones."""
        tuned = sorted(each for each in self.variables if each[0].startswith(_COMPILER_VARIABLES))
        differences = {
            "dynamic": options.shapes == "dynamic",
            "no_cudagraphs": not options.cudagraphs,
            "freezing": options.freezing,
            f"backend_{file_safe(options.backend.rpartition(':')[2])}": options.backend != "inductor",
            f"env_{digest_of(tuned)[:6]}": bool(tuned),
        }
        return "_".join(name for name, differs in differences.items() if differs)


def file_safe(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:80]
