"""A job's request, events and statuses. The engine and the worker both import it, so it stands alone."""

from __future__ import annotations

import json
from dataclasses import MISSING, Field, asdict, dataclass, field, fields, is_dataclass
from datetime import date
from typing import Any, Mapping, Sequence, TypeVar, Union

# A stored status stays plain text, because outside harnesses have more of them.
PASS = "pass"
"""The only status that is a pass."""
SKIP = "pass_due_to_skip"
"""Upstream's harness skipped the check. It counts as a pass only with `--count-skips`."""
NOT_RUN = "not_run"
"""The job was planned, and has no result. `resume` runs it."""
INFRA_ERROR = "infra_error"
"""The machine or this tool went wrong, and the reason has the remedy. `resume` runs the job again."""
NOT_AUDITED = "not_audited"
"""The model looks right, but the kernel audit should have applied and did not work. It is not judged."""
FAIL_ACCURACY = "fail_accuracy"
"""Something that is compared differs, or the audit found a wrong kernel."""
FAIL_TO_RUN = "fail_to_run"
"""The compiler or the compiled code raised an exception."""
EAGER_FAIL_TO_RUN = "eager_fail_to_run"
"""The model raises, or gives nothing to compare, before any compiler is involved."""
MODEL_FAIL_TO_LOAD = "model_fail_to_load"
"""The model could not be built or loaded."""
NOT_COMPILED = "not_compiled"
"""No operation reached the compiler. The reason names the graph break."""
OOM = "OOM"
"""It ran out of memory, with the GPU to itself."""
EAGER_OOM = "eager_1st_run_OOM"
"""It ran out of memory before any compiler was involved."""
CRASHED = "crashed"
"""The process ended without a verdict, even if with exit code 0."""
REPRODUCED = "reproduced"
"""A script or a reproducer exited 1. One that raised has a status such as `raised_KeyError`."""
TIMEOUT = "timeout"
"""It did not end in time. The log has its traceback."""
FINISHED = "finished"
"""An outside program has ended, and its harness has yet to read what it wrote. It is never stored."""

# The statuses of a unit test, beside `pass`.
TEST_FAILED = "test_failed"
"""The test failed in its setup, its body, a subtest or its own teardown."""
TEST_SKIPPED = "test_skipped"
"""The test skipped itself."""
SKIP_LISTED = "skip_listed"
"""A skip list names the test."""
XFAIL = "xfail"
"""The test is expected to fail, and did."""
XPASS = "xpass"
"""The test is expected to fail, and passed."""
STRICT_XPASS = "xpass_strict"
"""The test had to fail, and passed."""
COLLECTION_ERROR = "collection_error"
"""A file or class could not be imported, or pytest no longer finds the test. No baseline excuses it."""
TEARDOWN_ERROR = "teardown_error"
"""The test passed, and a fixture that it shared then failed. Any test of the file may be the last."""

EXEMPT = "exempt"
"""A replayed kernel is of a kind whose values cannot be judged."""

NEUTRAL_STATUSES = (TEST_SKIPPED, SKIP_LISTED, XFAIL, XPASS, EXEMPT)
"""Neither passes nor failures. They fail a run only where the job used to pass."""

UNEVENTFUL_STATUSES = (PASS, SKIP, *NEUTRAL_STATUSES)
"""After these, a process is fit for the next job of its batch."""

MACHINE_FAULT = "machine"
"""The symptom of an `infra_error` that other jobs on that machine would meet too."""
SCALAR = "scalar"
"""In place of the name of a set of vector instructions."""
UNFINISHED_SUFFIX = ".part"
"""Ends the name of a file that is still being written."""

# In a job's scratch folder.
TRACEBACK_FILE = "stack-dump.txt"
COOLED_FILE = "cooled.json"
TABLES_FOLDER = "tables"
NEIGHBOURS_FILE = "neighbours.json"
"""The parameters of the jobs to run first, unreported, when a failure is tried again after its neighbours."""
SCRATCH = "{scratch}"
"""Stands for the scratch folder in an outside program's arguments."""

KERNELS_FOLDER = "kernels"
"""In a job's own Inductor cache. The engine makes it a link where jobs share their kernels."""

# The compile modes.
DEFAULT_MODE = "default"
MAX_AUTOTUNE = "max-autotune"
CPP_WRAPPER = "cpp-wrapper"
AOT_INDUCTOR = "aot-inductor"
EXPORT = "export"

SNIPPET = "snippet"
"""The `form` in the recipe of a model that a user's script compiles itself."""

# The two parts of a language model's inference that are timed.
PREFILL = "prefill"
DECODE = "decode"

RUNNERS = {
    "accuracy": "accuracy.check",
    "performance": "performance.measure",
    "kernels": "kernels.check",
    "fuzz": "fuzz.check",
    "tritonbench": "kernels.tritonbench",
    "script": "external.script",
    "reproducer": "external.reproducer",
    "pytest_benchmarks": "external.pytest_benchmarks",
    "unit_tests": "unit_tests.session",
    "test_listing": "unit_tests.listing",
    "health": "checks.gpu_check",
    "machine_check": "checks.known_kernel",
    "toolchain": "checks.toolchain",
    "inventory": "checks.list_models",
    "moved_names": "checks.moved_names",
    "explain": "explain.experiment",
    "replay": "corpus.replay",
    "hub": "models.hub.download",
}
"""The module of `worker` whose `run(job)` does each kind of job."""

Same = TypeVar("Same", bound="Record")


def is_oom(status: str) -> bool:
    return status.endswith(OOM)


def is_device_lost(reason: str) -> bool:
    """Whether the error is a lost device, which some of Intel's GPUs also report when memory runs out."""
    return "ERROR_DEVICE_LOST" in reason


# The metadata of a record's field, which says how `to_json` stores it.
OPTIONAL = {"optional": True}
"""It is left out while it has its default. A record with `omits_defaults` treats every field so."""
INLINE = {"inline": True}
"""Its own keys stand beside those of the record's other fields."""


def stored_as(key: str) -> dict[str, Any]:
    """The metadata of a field whose key is not its name. pydantic reads it too."""
    return {"alias": key}


def stored_key(record_field: Field[Any]) -> str:
    return str(record_field.metadata.get("alias", record_field.name))


def is_inline(record_field: Field[Any]) -> bool:
    return "inline" in record_field.metadata


def to_json(value: Any) -> Any:
    """A record, and whatever it holds, in its stored form."""
    if is_dataclass(value):
        return _record_to_json(value)
    if isinstance(value, dict):
        return {key: to_json(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [to_json(item) for item in value]
    return value.isoformat() if isinstance(value, date) else value


def _record_to_json(record: Any) -> dict[str, Any]:
    omits_defaults = getattr(record, "omits_defaults", False)
    stored = {}
    for record_field in fields(record):
        value = getattr(record, record_field.name)
        is_optional = omits_defaults or "optional" in record_field.metadata
        if is_inline(record_field):
            stored.update(to_json(value))
        elif not (is_optional and value == _default_of(record_field)):
            stored[stored_key(record_field)] = to_json(value)
    return stored


def _default_of(record_field: Field[Any]) -> Any:
    factory = record_field.default_factory
    return record_field.default if factory is MISSING else factory()


@dataclass(frozen=True)
class Record:
    @classmethod
    def of(cls: type[Same], values: Mapping[str, Any]) -> Same:
        """The record whose fields are among `values`, which may hold those of other records too.

        `misspelt_keys` finds those that belong to none.
        """
        names = {stored_key(record_field): record_field.name for record_field in fields(cls)}
        return cls(**{name: values[key] for key, name in names.items() if key in values})

    @classmethod
    def field_names(cls) -> list[str]:
        return [record_field.name for record_field in fields(cls)]


@dataclass(frozen=True)
class WorkerRequest(Record):
    """One job. With only the first three fields it can be started by hand."""

    runner: str
    """A key of `RUNNERS`, or a file that defines `run(job)`."""
    parameters: Mapping[str, Any]
    """The fields of the runner's records in `parameters/protocol.py`."""
    device: str
    """As torch calls it, so `cuda` on AMD too."""
    imports: Sequence[str] = ()
    variables: Mapping[str, str] = field(default_factory=dict)
    scratch: str | None = None
    alone: bool = True
    """No other job can be the cause if the memory runs out."""
    compile_threads: int = 1
    gpu_memory: int = 0
    """The bytes that are leased to it at the start."""
    machine_lock: Sequence[str] = ()
    gpu_lock: Sequence[str] = ()
    timing_cpus: Sequence[int] = ()
    channel: int | None = None
    """The file descriptor that takes its events."""
    in_batch: bool = False
    """After this job, the process asks the engine for another."""
    new_interpreter: bool = False
    """It must not have the fork server's imports."""


@dataclass(frozen=True)
class HoldChanged(Record):
    hold: str
    """`away`, `waiting`, `shared` or `alone`."""
    at: float


@dataclass(frozen=True)
class MemoryNeeded(Record):
    gpu: int
    """The bytes of GPU memory that the job needs from now on, whenever it computes."""
    waits: bool = False
    """The engine answers with one byte on the channel, once the job may take them."""


@dataclass(frozen=True)
class MemoryKept(Record):
    gpu: int
    """The bytes of GPU memory that the job keeps while it compiles. It has given the rest back."""


@dataclass(frozen=True)
class CoolDown(Record):
    """A request to let the GPU cool.

    The engine answers by writing `COOLED_FILE`, once the GPU is this cool or the seconds have passed.
    """

    celsius: float
    seconds: float


@dataclass(frozen=True)
class JobFinished(Record):
    status: str
    reason: str = ""
    metrics: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    details: Mapping[str, Any] = field(default_factory=dict)
    """`Details`, in their stored form."""


@dataclass(frozen=True)
class JobBegan(Record):
    """A job of a batch begins. The start of its process does not count towards its timeout."""


@dataclass(frozen=True)
class NextJobWanted(Record):
    """The engine answers with a `NextJob`. Sent before `JobFinished`, it only reserves that job."""


@dataclass(frozen=True)
class NextJob(Record):
    parameters: Mapping[str, Any] | None
    """None if the process is to end."""


@dataclass(frozen=True)
class ServerReady(Record):
    """The fork server has done its imports."""


@dataclass(frozen=True)
class StartJob(Record):
    job: int
    request: Mapping[str, Any]
    """The fields of a `WorkerRequest`."""


@dataclass(frozen=True)
class SignalJob(Record):
    job: int
    signal: int


@dataclass(frozen=True)
class ProcessStarted(Record):
    job: int
    pid: int


@dataclass(frozen=True)
class ProcessEnded(Record):
    job: int
    code: int
    """Negative for a signal."""
    memory: int
    cpu_seconds: float = 0.0


JobEvent = Union[HoldChanged, MemoryNeeded, MemoryKept, CoolDown, JobFinished, JobBegan, NextJobWanted]
"""From a job to the engine."""
ServerMessage = Union[ServerReady, StartJob, SignalJob, ProcessStarted, ProcessEnded]
"""Between the engine and a fork server."""

_EVENTS: dict[str, type[Record]] = {
    "hold": HoldChanged,
    "memory": MemoryNeeded,
    "kept": MemoryKept,
    "cool": CoolDown,
    "finished": JobFinished,
    "began": JobBegan,
    "wanted": NextJobWanted,
    "next": NextJob,
    "ready": ServerReady,
    "start": StartJob,
    "signal": SignalJob,
    "started": ProcessStarted,
    "ended": ProcessEnded,
}


def encode(event: JobEvent | NextJob | ServerMessage) -> str:
    [name] = (name for name, kind in _EVENTS.items() if type(event) is kind)
    return json.dumps({"event": name, **asdict(event)}, allow_nan=False)


def decode(line: str | bytes) -> Record:
    """The event in a line. Raises ValueError, KeyError or TypeError if `encode` did not write it."""
    values = json.loads(line)
    return _EVENTS[values["event"]].of(values)
