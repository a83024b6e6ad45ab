"""The parameters of each runner. The tool imports this too, so it needs no torch."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Mapping, Sequence

from ..fuzz.protocol import FuzzParameters
from ..protocol import DEFAULT_MODE, OPTIONAL, CoolDown, Record, WorkerRequest, stored_as


@dataclass(frozen=True)
class CompileOptions(Record):
    """How a model is compiled and checked. Each field is the run option of the same name."""

    shapes: str = "static"
    cudagraphs: bool = True
    freezing: bool = False
    backend: str = "inductor"
    audit: str = "off"
    """`on`, `report` or `off`. The jobs of format 1 had none."""
    compile_mode: str = DEFAULT_MODE
    """One of `--compile-modes`."""
    deterministic: str | None = field(default=None, metadata=OPTIONAL)
    """`on` or `off`. A timed job has neither. A stored accuracy job that has neither runs as with `on`."""
    record: str | None = field(default=None, metadata=OPTIONAL)
    """The folder of the corpus that an accuracy job adds its Triton kernels to."""


@dataclass(frozen=True)
class WorkerRecipe(Record):
    """What a model is built from: its row of a table in `suites/models`, which explains the fields."""

    source: str
    """`file` for a user's model, or else the library that builds it."""
    class_name: str = field(default="", metadata=stored_as("class"))
    path: str = ""
    """The file of a user's model."""
    form: str = ""
    config: Mapping[str, Any] = field(default_factory=dict)
    batch: int = 0
    length: int = 0
    optimizer: str = "adam"
    no_autocast: str = ""
    prompt: int = 0
    positions: int = 0
    attention: str = "sdpa"
    phase: str = ""
    format: str = ""
    library: str = ""
    # With these, a recipe of the `hub` suite holds the fields of a `HubModel`.
    name: str = ""
    folder: str | None = None
    revision: str | None = None
    trust_remote_code: bool = False


@dataclass(frozen=True)
class ModelParameters(Record):
    recipe: Mapping[str, Any]
    """The fields of a `WorkerRecipe`."""
    dtype: str
    mode: str
    repeats_short_steps: bool = False

    @property
    def training(self) -> bool:
        return self.mode == "training"


@dataclass(frozen=True)
class HubModel(Record):
    name: str
    folder: str | None = None
    """Where the name is a folder."""
    revision: str | None = None
    """The hub's commit. Without one, the newest is taken."""
    trust_remote_code: bool = False


@dataclass(frozen=True)
class InventoryParameters(Record):
    """What to list. With neither file, it is torch's backends."""

    models_in: str = ""
    """A file to import, for its model classes."""
    compiled_in: str = ""
    """A script to run, for what it compiles."""


@dataclass(frozen=True)
class KernelParameters(Record):
    path: str
    operator: str
    dtype: str
    timed: bool


@dataclass(frozen=True)
class TritonbenchParameters(Record):
    script: str
    checkouts: Sequence[str]
    arguments: Sequence[str] | None = None
    """Without any, the job only checks that the script starts."""
    timed: bool = False
    helion: bool = False


@dataclass(frozen=True)
class ScriptParameters(Record):
    script: str
    arguments: Sequence[str]
    timed: bool
    folder: str | None = None
    """The working folder. Default: the scratch folder."""
    links: Mapping[str, str] = field(default_factory=dict)
    """Symbolic links to make in the scratch folder."""
    packages: str | None = None
    """A folder of packages that come before the stack's."""


@dataclass(frozen=True)
class PytestParameters(Record):
    folder: str
    arguments: Sequence[str]
    node: str | None = None
    """Without one, the job lists the benchmarks."""


_MODEL_KEYS = (*ModelParameters.field_names(), *CompileOptions.field_names())
_PARAMETER_KEYS = {
    "accuracy": _MODEL_KEYS,
    "performance": _MODEL_KEYS,
    "kernels": (*KernelParameters.field_names(), *CompileOptions.field_names(), *CoolDown.field_names()),
    "fuzz": (*FuzzParameters.field_names(), *CompileOptions.field_names()),
    "tritonbench": (*TritonbenchParameters.field_names(), *CoolDown.field_names()),
    "script": ScriptParameters.field_names(),
    "reproducer": ScriptParameters.field_names(),
    "pytest_benchmarks": PytestParameters.field_names(),
    "inventory": InventoryParameters.field_names(),
}
"""By runner, the parameters that it reads."""


def misspelt_keys(request: Mapping[str, Any]) -> list[str]:
    """The keys of a `WorkerRequest` that nothing would read. One that is started by hand may have some."""
    unknown = set(request) - set(WorkerRequest.field_names())
    if known := _PARAMETER_KEYS.get(request["runner"]):
        unknown |= set(request["parameters"]).difference(known)
    return sorted(unknown)
