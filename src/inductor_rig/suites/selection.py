"""Which jobs a command asks for, and the stack that they are listed for."""

import itertools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated

from inductor_rig.credentials import masked_variables
from inductor_rig.devices.gpus import Gpu
from inductor_rig.results.model_patterns import is_named
from inductor_rig.results.records import ACCURACY, DTYPES, MODES, PERFORMANCE, Config
from inductor_rig.results.rules import Rules
from inductor_rig.results.scope import LeftOut
from inductor_rig.results.settings import DEFAULT_TIMEOUT
from inductor_rig.results.variants import file_word, tuning
from inductor_rig.stacks.environment import Environment
from inductor_rig.stacks.store import digest_of
from inductor_rig.suites.compile_modes import COMPILE_MODES, why_impossible
from inductor_rig.suites.matrix import Row
from inductor_rig.validation import Among, Count, Names, Positive, PositiveCount, Switch, Text
from inductor_rig.worker.fuzz.protocol import ProgramCause
from inductor_rig.worker.parameters.protocol import CompileOptions
from inductor_rig.worker.protocol import DEFAULT_MODE, EXPORT

SHAPES = ("static", "dynamic")


@dataclass(frozen=True)
class Target:
    """A stack on a kind of GPU. Jobs are listed before the stack is built, and again after."""

    stack: str
    gpu: Gpu
    declared: frozenset[str] = frozenset()
    """The variables that the stack's file sets."""
    environment: Environment | None = None


@dataclass(frozen=True)
class Combination:
    """One value from each list of a selection."""

    scenario: str
    dtype: str
    mode: str
    options: CompileOptions

    @property
    def why_impossible(self) -> str:
        return why_impossible(self.mode, self.options)


@dataclass(frozen=True, kw_only=True)
class PlanOptions:
    """The keys of a plan. The option of the same name overrides each."""

    suites: Names = ()
    dtypes: Annotated[Names, Among("dtype", DTYPES)] = ()
    modes: Annotated[Names, Among("mode", MODES)] = ()
    models: Names = ()
    skip: Names = ()
    shapes: Annotated[Names, Among("shape", SHAPES)] = ("static",)
    compile_modes: Annotated[Names, Among("compile mode", tuple(COMPILE_MODES))] = (DEFAULT_MODE,)
    batch_size: PositiveCount | None = None
    """Of the shipped models when they are timed. Default: upstream's."""
    cudagraphs: Switch = True
    freezing: Switch = False
    audit: Annotated[Text, Among("audit", ("on", "report", "off"))] = "on"
    deterministic: Annotated[Text, Among("setting", ("on", "off"))] = "off"
    backend: Text = "inductor"
    trust_remote_code: Switch = False
    record: Annotated[str, "text in quotes"] | None = None
    corpus: Annotated[str, "text in quotes"] | None = None
    launch_configs: Annotated[Text, Among("setting", ("chosen", "all"))] = "all"
    targets: Names = ()
    harness: Text = "builtin"
    harness_args: Names = ()
    budget: Positive | None = None
    """Seconds. A plan may also give a time such as "10m"."""
    timeout: Positive = DEFAULT_TIMEOUT
    explain: Switch = False
    explain_limit: Positive | None = None
    stack: Annotated[str, "text in quotes"] | None = None
    skip_list: Annotated[str, "text in quotes"] | None = None
    unskip: Switch = False
    keyword: Annotated[str, "text in quotes"] | None = None
    cool_to: Positive = 60.0
    cool_limit: Positive | None = None
    programs: PositiveCount | None = None
    seed: Count = 0
    operators: Annotated[str, "text in quotes"] | None = None


@dataclass(frozen=True, kw_only=True)
class Selection(PlanOptions):
    """A plan with the options laid over it."""

    scenarios: Annotated[Names, Among("scenario", (ACCURACY, PERFORMANCE))]
    matrix: tuple[Row, ...] = ({},)
    """Each row replaces some fields, and the jobs are those of all rows."""
    skip_suites: Names = ()
    """The suites that a row of the matrix is not for."""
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
    accepted_causes: tuple[tuple[Config, ProgramCause], ...] = ()
    """Those of the baseline of a run of random programs."""
    notes: tuple[str, ...] = ()
    """About the options and plan keys that have no effect on these jobs, and the jobs that cannot exist."""

    def wants(self, model: str) -> bool:
        """Whether `models` and `skip` let it through."""
        is_chosen = not self.models or is_named(model, self.models)
        return is_chosen and not is_named(model, self.skip)

    def configs(self, target: Target, suite: str) -> Iterator[tuple[Config, CompileOptions]]:
        """Each configuration of `suite`, with the compiler's options for it."""
        rows = tuple(row for row in self.matrix if suite not in replace(self, **row).skip_suites)
        for combination in replace(self, matrix=rows).possible():
            variant = variant_of(combination.options, dict(self.variables))
            config = Config(
                target.stack,
                suite,
                combination.dtype,
                combination.mode,
                target.gpu.device,
                combination.scenario,
                variant,
            )
            yield config, combination.options

    def possible(self) -> list[Combination]:
        combinations = dict.fromkeys(self._combinations())
        return [combination for combination in combinations if not combination.why_impossible]

    def impossible(self) -> Iterator[str]:
        """Why the other combinations are left out."""
        return filter(None, (combination.why_impossible for combination in self._combinations()))

    def idle_switches(self) -> dict[str, str]:
        """The switches that are on here and in none of the jobs, each with the reason."""
        used = [combination.options for combination in self.possible()]
        idle = {}
        if self.freezing and not any(options.freezing for options in used):
            idle["freezing"] = "it is for inference, and not for export"
        if self.cudagraphs and not any(options.cudagraphs for options in used):
            idle["cudagraphs"] = "these compile modes use no CUDA graphs"
        return idle

    def _combinations(self) -> Iterator[Combination]:
        for row in (replace(self, **changes) for changes in self.matrix):
            for scenario, dtype, mode, shapes, compile_mode in itertools.product(
                row.scenarios, row.dtypes, row.modes, row.shapes, row.compile_modes
            ):
                own = {
                    "shapes": shapes,
                    "compile_mode": compile_mode,
                    "cudagraphs": row.cudagraphs and COMPILE_MODES[compile_mode].cudagraphs,
                    "freezing": row.freezing and mode == "inference" and compile_mode != EXPORT,
                    "record": row.record and str(Path(row.record).resolve())
                    if scenario == ACCURACY
                    else None,
                    "deterministic": row.deterministic if scenario == ACCURACY else None,
                }
                yield Combination(scenario, dtype, mode, CompileOptions.of(vars(row) | own))


def variant_of(options: CompileOptions, variables: Mapping[str, str]) -> str:
    """The variant: a word for whatever differs from the defaults, which keeps such results apart."""
    compile_mode = COMPILE_MODES[options.compile_mode]
    differences = {
        "dynamic": options.shapes == "dynamic",
        "no_cudagraphs": compile_mode.cudagraphs and not options.cudagraphs,
        "freezing": options.freezing,
        "deterministic": options.deterministic == "on",
        compile_mode.variant: options.compile_mode != DEFAULT_MODE,
    }
    own = compiler_words(options.backend, variables)
    return "_".join([*(name for name, differs in differences.items() if differs), *own])


def compiler_words(backend: str, variables: Mapping[str, str]) -> list[str]:
    """The end of a variant, which names the user's own backend and the variables that tune the compiler."""
    file, _, function = backend.rpartition(":")
    tuned = tuning(masked_variables(variables))
    words = []
    if backend != "inductor":
        words.append(f"backend_{file_safe(function)}{file_word(file) if file else ''}")
    if tuned:
        words.append(f"env_{digest_of(tuned)[:6]}")
    return words


def file_safe(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:80]
