"""A job's settings, by harness: whatever is needed, beside its configuration and model, to run it again.

Every field has a default, so that a job which lacks a setting can still be judged. One that is added later
needs the default that the stored jobs had, and `metadata=OPTIONAL`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from inductor_rig.results.miscompiles import Miscompile
from inductor_rig.worker.corpus.protocol import ReplayParameters
from inductor_rig.worker.explain.protocol import ExplainParameters
from inductor_rig.worker.fuzz.protocol import SECONDS_TO_CUT, ProgramCause
from inductor_rig.worker.parameters.protocol import CompileOptions, HubModel
from inductor_rig.worker.protocol import INLINE, OPTIONAL, CoolDown, stored_as

DEFAULT_TIMEOUT = 1800.0
_GIB = 1 << 30
_NO_COOL_DOWN = CoolDown(celsius=0.0, seconds=0.0)


@dataclass(frozen=True)
class ResourceEstimate:
    """A guess at what a job takes, until it has run on this host."""

    seconds: float = 20.0
    memory: int = 3 * _GIB // 2
    gpu_memory: int = field(default=2 * _GIB, metadata=stored_as("card_memory"))
    kept_gpu_memory: int = field(default=0, metadata=stored_as("kept_card_memory"))
    """While it only compiles. 0 for a job that gives nothing back."""


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What the jobs of every harness have. A job that was read from an outside file has no harness."""

    harness: str = ""
    requirements: tuple[str, ...] = ()
    """The files in `requirements/` that it needs in its stack."""
    timeout: float = DEFAULT_TIMEOUT
    variables: Mapping[str, str] = field(default_factory=dict)
    demand: ResourceEstimate | None = field(default=None, metadata=OPTIONAL)
    """The harness's own guess, where it has one."""

    @property
    def estimate(self) -> ResourceEstimate:
        return self.demand or ResourceEstimate()

    @property
    def deadline(self) -> float:
        """The seconds after which the engine ends the job."""
        return self.timeout

    @property
    def omits_defaults(self) -> bool:
        return not self.harness


@dataclass(frozen=True, kw_only=True)
class ImpossibleSettings(Settings):
    """The settings of a job that cannot exist. It is never run, and only makes its model's name known."""


@dataclass(frozen=True, kw_only=True)
class SkipListedSettings(ImpossibleSettings):
    """Of a job that the user's skip list leaves out. The plan records that, so that no gate misses it."""


@dataclass(frozen=True, kw_only=True)
class ModelRecipe:
    """What a model is built from, as a job stores it. The worker reads all of it as a `WorkerRecipe`."""

    source: str
    """`file` for a user's model, or else the library that builds it."""
    path: str | None = field(default=None, metadata=OPTIONAL)
    class_name: str | None = field(default=None, metadata=stored_as("class") | OPTIONAL)
    """The name of the model's class or function."""
    form: str | None = field(default=None, metadata=OPTIONAL)
    """`snippet` for a model that a user's script compiles itself."""
    batch: int | None = field(default=None, metadata=OPTIONAL)
    """None for a model that makes its own inputs."""
    phase: str | None = field(default=None, metadata=OPTIONAL)
    """The part of a language model's inference that is timed."""
    row: Mapping[str, Any] = field(default_factory=dict, metadata=INLINE)
    """The rest of its row in a model table, or the fields of a `HubModel`."""

    @property
    def is_users_own(self) -> bool:
        return self.source == "file"

    @property
    def saved_folder(self) -> str | None:
        """The folder of a `hub` model that is not downloaded."""
        return HubModel.of(self.row).folder if self.source == "hub" else None


@dataclass(frozen=True, kw_only=True)
class ModelSettings(Settings):
    harness: str = "builtin"
    options: CompileOptions = field(default_factory=CompileOptions, metadata=INLINE)
    recipe: ModelRecipe = field(default_factory=lambda: ModelRecipe(source=""))
    explain: ExplainParameters | None = field(default=None, metadata=OPTIONAL)
    """In one of explain's experiments, what to find out."""
    miscompile: Miscompile | None = field(default=None, metadata=OPTIONAL)
    """In the `miscompiles` suite, the fault that the job looks for."""
    repeats_short_steps: bool = field(default=False, metadata=OPTIONAL)
    """In a timed job of `pr`, each sample of a very short step is the median of many."""


@dataclass(frozen=True, kw_only=True)
class UpstreamSettings(Settings):
    harness: str = "upstream"
    harness_dir: str | None = None
    torchbench: str | None = field(default=None, metadata=OPTIONAL)
    """TorchBench's commit, or empty for the stack's own checkout. None for the other suites."""
    arguments: tuple[str, ...] = ()
    mode_variables: Mapping[str, str] = field(default_factory=dict)
    """Those that stand for the compile mode."""


@dataclass(frozen=True, kw_only=True)
class KernelSettings(Settings):
    harness: str = "kernels"
    cool_down: CoolDown = _NO_COOL_DOWN
    path: str | None = None
    """The user's file of operators."""
    file: str | None = field(default=None, metadata=OPTIONAL)
    """Without a `path`, the name of the shipped file. Default: the first."""
    class_name: str = field(default="", metadata=stored_as("class"))


@dataclass(frozen=True, kw_only=True)
class TritonbenchSettings(Settings):
    """The settings of Tritonbench's runner, and of Helion's, which builds on it."""

    harness: str = "tritonbench"
    harness_dir: str | None = None
    arguments: tuple[str, ...] = ()
    cool_down: CoolDown = _NO_COOL_DOWN
    providers: Mapping[str, str] = field(default_factory=dict, metadata=OPTIONAL)
    """The names that Helion's dashboard gives to backends."""


@dataclass(frozen=True, kw_only=True)
class PytestSettings(Settings):
    harness: str = "pytest_benchmarks"
    folder: str = ""
    arguments: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class UnitTestSettings(Settings):
    harness: str = "unit_tests"
    shipped_suite: str = field(default="", metadata=OPTIONAL)
    root: str = field(default="", metadata=OPTIONAL)
    """pytest's root folder. Empty for a shipped suite whose files come with the job's stack."""
    configuration: str = field(default="", metadata=OPTIONAL)
    file: str = ""
    """As the configuration file, from the root folder."""
    arguments: tuple[str, ...] = field(default=(), metadata=OPTIONAL)
    sets_variables: bool = field(default=False, metadata=OPTIONAL)
    is_uncollected: bool = field(default=False, metadata=OPTIONAL)
    """The job stands for a file or a class whose tests could not be listed."""
    skip_entry: str = field(default="", metadata=OPTIONAL)
    """Where a skip list names it, and why."""
    unskip: bool = field(default=False, metadata=OPTIONAL)
    """It is run though a skip list names it."""
    skip_reason: str = field(default="", metadata=OPTIONAL)
    """The job stands for a folder, and this is why its conftest.py has skipped it."""

    @property
    def is_skipped(self) -> bool:
        return bool(self.skip_reason or (self.skip_entry and not self.unskip))


@dataclass(frozen=True, kw_only=True)
class ReproducerSettings(Settings):
    harness: str = "reproducer"
    script: str = ""
    digest: str = ""


@dataclass(frozen=True, kw_only=True)
class ReplaySettings(Settings):
    harness: str = "replay"
    replay: ReplayParameters = field(default_factory=lambda: ReplayParameters("", "", ()), metadata=INLINE)
    explain: ExplainParameters | None = field(default=None, metadata=OPTIONAL)
    """As in `ModelSettings`."""


@dataclass(frozen=True, kw_only=True)
class FuzzSettings(Settings):
    """Of a random program, which its seed and index give, or of the program of an accepted cause."""

    harness: str = "fuzz"
    options: CompileOptions = field(default_factory=CompileOptions, metadata=INLINE)
    seed: int = 0
    index: int = 0
    operators: str | None = field(default=None, metadata=OPTIONAL)
    """The user's file of operators."""
    budget: float | None = field(default=None, metadata=OPTIONAL)
    """The seconds for which the run starts programs."""
    accepted: ProgramCause | None = field(default=None, metadata=OPTIONAL)

    @property
    def deadline(self) -> float:
        """The job itself ends a program after `timeout`, and then cuts it down and writes reproducers."""
        return 2 * SECONDS_TO_CUT + 20 * self.timeout


@dataclass(frozen=True, kw_only=True)
class UnknownSettings(Settings):
    """The settings of a harness not in `BY_HARNESS`. Its runs can still be judged and reported."""

    own: Mapping[str, Any] = field(default_factory=dict, metadata=INLINE)


def is_uncollected(settings: Settings) -> bool:
    return isinstance(settings, UnitTestSettings) and settings.is_uncollected


BY_HARNESS: Mapping[str, type[Settings]] = {
    "": Settings,
    "builtin": ModelSettings,
    "upstream": UpstreamSettings,
    "userbenchmark": Settings,
    "kernels": KernelSettings,
    "tritonbench": TritonbenchSettings,
    "helion": TritonbenchSettings,
    "pytest_benchmarks": PytestSettings,
    "unit_tests": UnitTestSettings,
    "replay": ReplaySettings,
    "reproducer": ReproducerSettings,
    "scripts": ReproducerSettings,
    "fuzz": FuzzSettings,
}
