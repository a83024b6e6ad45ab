"""The replay job: one kernel of a corpus under each of its launch configs, with no model."""

from __future__ import annotations

import contextlib
import importlib.util
import re
from pathlib import Path
from typing import Any, Callable, Sequence

import torch

from ..accelerator import Accelerator
from ..audit.judging import BLIND
from ..audit.verdicts import NotJudgedError
from ..checks.known_target import target_named
from ..explain.protocol import ALWAYS, OUT_OF_BOUNDS, RACE, SOME_CONFIGS, UNWRITTEN_MEMORY
from ..explain.standalone.launches import Launches, RepeatedLaunch
from ..explain.standalone.triton_calls import (
    GuardedMemory,
    KernelCall,
    LaunchConfig,
    compiled_kernel,
    launcher,
)
from ..job import RunningJob, load_file
from ..kernels.event_times import FLUSH_BYTES, event_times
from ..kernels.interpreter import interpreting
from ..protocol import EXEMPT, FAIL_ACCURACY, FAIL_TO_RUN, INFRA_ERROR, NOT_AUDITED, PASS
from ..report import Failure, blamed_as, failure_of, is_out_of_memory
from .diagnosis import hazard_in, kind_of
from .protocol import CHOSEN_CONFIG, Corpus, CorpusError, ReplayParameters, digest_of
from .records import KernelRecord
from .reference import GraphReference
from .targets import resources_of

_LAUNCHES = 6
_LAUNCHES_WHEN_ALONE = 40
"""A kernel that has failed among others is run again alone, where a rare race must not get away."""
_INTERPRETED_LAUNCHES = 2
"""One for each fill. The interpreter is slow, and has no races."""
_LARGE_RECORD_BYTES = 32 << 20
_KINDS = {
    ALWAYS: "a wrong value",
    SOME_CONFIGS: "a wrong value",
    RACE: "a race",
    UNWRITTEN_MEMORY: "a read of memory that it was not given",
    OUT_OF_BOUNDS: "a write outside the buffer",
}


def run(job: RunningJob) -> None:
    wanted = ReplayParameters.of(job.parameters)
    if not importlib.util.find_spec("triton"):
        raise Failure(INFRA_ERROR, "this Python has no Triton; install it, or leave --python out")
    corpus = Corpus(Path(wanted.corpus))
    try:
        records = [KernelRecord.read(each, corpus.read, not wanted.target) for each in wanted.records]
    except CorpusError as error:
        raise Failure(INFRA_ERROR, str(error).rstrip(".")) from error
    replay = _Replay(job, wanted)
    if wanted.target:
        replay.compile_for_target(records[0])
        job.report.status = PASS
        return
    accelerator = Accelerator(job.device)
    with blamed_as(INFRA_ERROR):
        job.report.details.device = accelerator.identity()
    job.gpu_lock.settle = accelerator.synchronize
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    if job.device == "cpu" and any(
        "libdevice." in call.source for record in records for call in record.calls
    ):
        raise Failure(EXEMPT, "it calls libdevice, which Triton's interpreter lacks")
    with torch.no_grad(), interpreting() if job.device == "cpu" else contextlib.nullcontext():
        gaps = [replay.check(record) for record in records]
        if wanted.timed:
            replay.time(records[0])
    # The next job of this process has a lease of its own.
    if any(record.memory > _LARGE_RECORD_BYTES for record in records):
        accelerator.empty_cache()
    gap = next(filter(None, gaps), "")
    job.report.status = EXEMPT if gap else PASS
    job.report.reason = gap and f"it runs, but not all of its values are judged, as {gap}"


class _Replay:
    def __init__(self, job: RunningJob, wanted: ReplayParameters) -> None:
        self._job, self._wanted = job, wanted
        self._target = target_named(wanted.target) if wanted.target else None
        self._score = 0.0

    def compile_for_target(self, record: KernelRecord) -> None:
        call = record.calls[record.keys.index(self._wanted.kernel)]
        for config in self._configs_of(call):
            compiled = self._compiled(call, config)
            with blamed_as(INFRA_ERROR):
                for name, count in resources_of(compiled, self._job.scratch).items():
                    self._job.report.measure(f"{config.label}/{name}", count, better="lower")

    def check(self, record: KernelRecord) -> str:
        """Launch and judge under each config. Raises at a fault, and returns why values went unjudged."""
        device, varied = self._job.device, record.keys.index(self._wanted.kernel)
        call = record.calls[varied]
        with self._job.gpu_lock.away():
            binaries = [self._compiled(each, each.configs[0]) for each in record.calls]
            variants = [(config, self._compiled(call, config)) for config in self._configs_of(call)]
        memory = GuardedMemory(record.blocks, device)
        try:
            reference = GraphReference(record, memory, device)
        except (AttributeError, ValueError) as error:
            raise Failure(NOT_AUDITED, f"torch {torch.__version__} cannot load its graph: {error}") from error
        trying = RepeatedLaunch(record.calls, memory, record.outputs, reference.fault_in)
        tried: list[Launches] = []
        for config, binary in variants:
            print(f"launching with {config.label}", flush=True)
            parts = [(each, each.configs[0], built) for each, built in zip(record.calls, binaries)]
            parts[varied] = (call, config, binary)
            try:
                if kernels := self._launchers(parts, memory):
                    tried.append(trying.launches(config.label, kernels, self._launches))
                    print(tried[-1].summary(), tried[-1].description)
            except NotJudgedError as error:
                raise Failure(NOT_AUDITED, f"it cannot be judged on this stack, as {error}") from error
            except Exception as error:
                failure = _failure_under(config, error)
                # An illegal address ends the launches, and must not hide what the earlier ones showed.
                if any(launches.wrong for launches in tried) and not is_out_of_memory(error):
                    raise self._wrong_result(call, tried, f"; then {failure.reason}") from error
                raise failure from error
        if not tried:
            raise Failure(FAIL_TO_RUN, "under each of its configs it needs more than this GPU has")
        if any(launches.wrong for launches in tried):
            raise self._wrong_result(call, tried)
        if reference.verdicts:
            self._score = max(self._score, *(verdict.score for verdict in reference.verdicts))
            self._job.report.measure("score", self._score, better="lower")
        return BLIND if any(verdict.is_blind for verdict in reference.verdicts) else record.exempt

    def _wrong_result(self, call: KernelCall, tried: Sequence[Launches], ending: str = "") -> Failure:
        first, *others = (launches for launches in tried if launches.wrong)
        right = [launches.label for launches in tried if not launches.wrong]
        kind = kind_of(tried, bool(hazard_in(call.source)))
        # An accepted fault under one config must not hide another fault, or the same under more configs.
        wrong = [_word_for(launches) for launches in (first, *others)]
        self._job.report.details.failure_kinds = wrong
        what = "an unwritten output" if kind == UNWRITTEN_MEMORY and first.unwritten else _KINDS[kind]
        reason = f"{what} with {first.summary()}; {first.description}"
        if len(tried) > 1:
            reason += f". It is wrong under {len(others) + 1} of {len(tried)} configs"
        if right:
            reason += f", and right with {right[0]}"
        return Failure(FAIL_ACCURACY, reason + ending, kind)

    def time(self, record: KernelRecord) -> None:
        """Time the chosen config, with the GPU to itself and the inputs out of its cache."""
        device, position = self._job.device, record.keys.index(self._wanted.kernel)
        memory = GuardedMemory(record.blocks, device)
        parts = [(call, call.configs[0], self._compiled(call, call.configs[0])) for call in record.calls]
        if not (kernels := self._launchers(parts[: position + 1], memory)):
            return
        flush = torch.empty(FLUSH_BYTES // 4, dtype=torch.int32, device=device)

        def prepare() -> None:
            memory.reset(0)
            for earlier in kernels[:-1]:
                earlier()
            flush.zero_()

        with self._job.gpu_lock.alone():
            [latencies] = event_times([kernels[-1]], prepare, device)
        self._job.report.measure("latency", latencies, "ms", "lower")

    @property
    def _launches(self) -> int:
        if self._job.device == "cpu":
            return _INTERPRETED_LAUNCHES
        return _LAUNCHES if self._job.has_neighbours else _LAUNCHES_WHEN_ALONE

    def _configs_of(self, call: KernelCall) -> Sequence[LaunchConfig]:
        return call.configs[:1] if self._wanted.configs == CHOSEN_CONFIG else call.configs

    def _function(self, call: KernelCall) -> Any:
        # Triton reads a kernel's source from its file.
        path = self._job.scratch / f"kernel_{digest_of(call.source.encode())[:16]}.py"
        if not path.exists():
            path.write_text(call.source, encoding="utf-8")
        try:
            return getattr(load_file(str(path)), call.name)
        except ImportError as error:
            raise Failure(
                INFRA_ERROR, f"torch {torch.__version__} cannot load this kernel: {error}"
            ) from error

    def _compiled(self, call: KernelCall, config: LaunchConfig) -> Any:
        function = self._function(call)
        if missing := _missing_helper(call, function):
            raise Failure(
                INFRA_ERROR, f"torch {torch.__version__} cannot load this kernel: it has no {missing}"
            )
        # After a crash or a hang of the compiler, only the log can name the config.
        print(f"compiling {call.name} with {config.label}", flush=True)
        try:
            return compiled_kernel(function, call, config, self._target)
        except Exception as error:
            raise _failure_under(config, error) from error

    def _launchers(
        self, parts: Sequence[tuple[KernelCall, LaunchConfig, Any]], memory: GuardedMemory
    ) -> list[Callable[[], object]]:
        """A function for each launch. None at all if one does not fit the GPU, which Inductor skips too."""
        from triton.runtime.errors import OutOfResources

        try:
            return [launcher(self._function(part[0]), *part, memory) for part in parts]
        except OutOfResources as error:
            self._job.report.details.notes.append(f"A config was left out: {error}")
            return []


def _missing_helper(call: KernelCall, function: Any) -> str:
    """One of Inductor's helper functions that the kernel calls and this torch lacks."""
    helpers = function.fn.__globals__.get("triton_helpers")
    names = re.findall(r"triton_helpers\.(\w+)\(", call.source)
    return next((f"triton_helpers.{name}" for name in names if not hasattr(helpers, name)), "")


def _failure_under(config: LaunchConfig, error: Exception) -> Failure:
    # Triton's front end wraps an error in excerpts of the source, which do not say what it is.
    while error.__cause__ and isinstance(error.__cause__, Exception):
        error = error.__cause__
    failure = failure_of(error, FAIL_TO_RUN)
    if message := getattr(error, "error_message", None):
        failure.reason = f"{failure.symptom}: {message!s:.300}"
    return Failure(failure.status, f"with {config.label}: {failure.reason}", failure.symptom)


def _word_for(launches: Launches) -> str:
    """A wrong config as one word of a baseline's table, such as `XBLOCK=8,num_warps=2,num_stages=1`."""
    return ("out_of_bounds:" if launches.is_out_of_bounds else "") + "".join(launches.label.split())
