"""Compiling a program and judging it. This runs in the sandbox, whose process a fault may end."""

from __future__ import annotations

import contextlib
import traceback
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Callable, Sequence

import torch

from .. import builds, torch_names
from ..accelerator import Accelerator
from ..accuracy.check import make_repeatable
from ..checks.toolchain import require_toolchain
from ..compiler import Compiler, backend_named
from ..explain.protocol import WRONG_VALUES
from ..explain.short_script import MOST_LINES, ShortCase, write_short_script
from ..job import RunningJob
from ..protocol import CPP_WRAPPER, FAIL_ACCURACY, FAIL_TO_RUN, MAX_AUTOTUNE, PASS, SKIP
from ..report import JobReport, failure_of, is_out_of_memory
from ..vector_isa import check_vector_isa
from ..wrapper_code import generated_kernels
from . import margins, source
from .errors import inner_error, signature_of, telling_line
from .oracle import CallOracle
from .protocol import FuzzParameters, RandomProgram
from .running import CallRecord, LoadedProgram, TensorForm, result_forms

# The same on every host, as it shapes Inductor's C++. Two are enough for atomics and parallel reductions.
_THREADS = 2
_LONGEST_DESCRIPTION = 300
DEVICE_ERROR = "device error"
_REUSED_OUTPUT = "reused_output"
# A pool of compilers would wrap an exception in one of its own, and timings would choose other kernels.
_AS_IN_THE_JOB = {"TORCHINDUCTOR_COMPILE_THREADS": "1", "TORCHINDUCTOR_DETERMINISTIC": "1"}


@dataclass(frozen=True)
class Trial:
    """How one run of a program has ended."""

    status: str
    description: str = ""
    symptom: str = ""
    """One of `explain.protocol`'s or the oracle's, or the name of an exception."""
    signature: str = ""
    """Two failures are the same only if this is."""
    call: int = 0
    """The position of the call that failed."""
    is_exact: bool = False
    test: str = ""
    kernels: Sequence[str] = ()
    device: str = ""
    vector_isa: str = ""
    unknown_to_eager: str = ""
    """The operator whose code uses a name or an argument that this torch lacks."""
    is_undecided: bool = False
    """It differs from eager, but the runs that tell rounding from a fault have raised."""

    @property
    def has_failed(self) -> bool:
        return self.status not in (PASS, SKIP)


class TrialRunner:
    def __init__(self, job: RunningJob, on_compiling: Callable[[int], None]) -> None:
        """`on_compiling` gets the position of each compiled call before it is made."""
        self._device, self._on_compiling = job.device, on_compiling
        self._variables = FuzzParameters.of(job.parameters).variables
        self._accelerator = Accelerator(job.device)
        make_repeatable(deterministic=False)
        torch.set_num_threads(_THREADS)
        compiler = Compiler(job, timed=False)
        self._options, self._has_cudagraphs = compiler.options, compiler.cudagraphs
        self._has_one_config = job.device != "cpu" and self._options.compile_mode != MAX_AUTOTUNE
        if self._has_one_config:
            # A race between configs would take most of a program's time, and no two runs would repeat it.
            torch_names.AUTOTUNE_POINTWISE.set(False)
        self._margins: margins.Margins | None = None
        self._identity = self._accelerator.identity()
        torch.zeros(1, device=job.device)

    def forms(self, program: RandomProgram) -> dict[str, list[TensorForm]] | None:
        """None if eager refuses the program."""
        try:
            return result_forms(program, self._device)
        except Exception:
            return None

    def trial(self, program: RandomProgram, backend: str) -> Trial:
        loaded = LoadedProgram(program, self._device)
        oracles = []
        for call in program.calls:
            try:
                oracles.append(CallOracle(loaded, call))
            except Exception as error:
                if is_out_of_memory(error):
                    raise failure_of(error, SKIP) from error
                # Later calls have other sizes, which not every program can take.
                if not oracles:
                    is_misspelt = isinstance(error, (AttributeError, NameError, TypeError))
                    operator = loaded.operator_that_raised(error) if is_misspelt else ""
                    reason = f"eager refuses it: {failure_of(error, SKIP).reason}"
                    return Trial(SKIP, reason, unknown_to_eager=operator)
                break
        self._reset(program)
        found = self._compiled_trial(loaded, oracles, backend)
        kernels = _kernels_loaded() if found.status == FAIL_ACCURACY else []
        report = JobReport()
        if self._device == "cpu" and found.status in (PASS, FAIL_ACCURACY):
            check_vector_isa(report)
        return replace(found, kernels=kernels, device=self._identity, vector_isa=report.details.vector_isa)

    def _reset(self, program: RandomProgram) -> None:
        torch_names.DYNAMO_RESET.call()
        torch_names.DYNAMO_COUNTERS.get().clear()
        torch_names.FORGET_LOADED_MODULES.call()
        torch_names.CUDAGRAPHS.set(self._has_cudagraphs and program.has_cudagraphs)
        builds.failures.clear()
        has_margins = self._device == "cpu" and torch_names.CPU_BUFFER.exists
        self._margins = margins.Margins() if has_margins else None

    def _compiled_trial(self, loaded: LoadedProgram, oracles: Sequence[CallOracle], backend: str) -> Trial:
        dynamic = self._is_dynamic(loaded.program) or None
        compiled = torch.compile(loaded.function, backend=backend_named(backend), dynamic=dynamic)
        # A CUDA graph is meant to return the same memory in each call.
        has_cudagraphs = self._has_cudagraphs and loaded.program.has_cudagraphs
        records: list[CallRecord] = []
        for position, oracle in enumerate(oracles):
            self._on_compiling(position)
            try:
                if has_cudagraphs:
                    torch.compiler.cudagraph_mark_step_begin()
                record = loaded.call(oracle.call, compiled)
                self._accelerator.synchronize()
            except Exception as error:
                return replace(self._raised(error), call=position)
            if self._margins and not self._margins.are_intact():
                description = "a kernel writes past the end of a buffer"
                return Trial(FAIL_ACCURACY, description, margins.OVERRUN, margins.OVERRUN, position)
            try:
                wrong = oracle.judge(record)
            except Exception as error:
                traceback.print_exc()
                reason = f"it differs, and its rounding cannot be judged: {failure_of(error, SKIP).reason}"
                return Trial(SKIP, reason, is_undecided=True)
            if wrong:
                symptom = wrong.symptom
                return Trial(
                    FAIL_ACCURACY, wrong.description, symptom, symptom, position, wrong.is_exact, wrong.test
                )
            if any(map(record.reuses_outputs_of, records)):
                description = "an output is in the memory of an earlier call's output"
                return Trial(FAIL_ACCURACY, description, _REUSED_OUTPUT, _REUSED_OUTPUT, position)
            if not has_cudagraphs:
                records.append(record)
        if not torch_names.DYNAMO_COUNTERS.get()["stats"]["calls_captured"]:
            return Trial(SKIP, "no operation of the program reached the compiler")
        return Trial(PASS)

    def _is_dynamic(self, program: RandomProgram) -> bool:
        return program.is_dynamic or self._options.shapes == "dynamic"

    def _raised(self, error: Exception) -> Trial:
        traceback.print_exc()
        if is_out_of_memory(error):
            raise failure_of(error, FAIL_TO_RUN) from error
        if builds.failures:
            require_toolchain(self._device)
        name = type(inner_error(error)).__name__
        description = f"{name}: {telling_line(error)}"[:_LONGEST_DESCRIPTION].rstrip(": ")
        # An error on the GPU comes to light in whichever function next waits for it.
        signature = signature_of(error) if self.is_sound() else DEVICE_ERROR
        return Trial(FAIL_TO_RUN, description, name, signature)

    def is_sound(self) -> bool:
        """False once an error on the GPU would fail whatever comes next."""
        with contextlib.suppress(RuntimeError):
            self._accelerator.synchronize()
            return True
        return False

    def reproducer(
        self, program: RandomProgram, trial: Trial, case: ShortCase, path: Path, until: float
    ) -> str:
        """The text of a script that was seen to show the fault. Empty if none does."""
        call = source.call_source(program)
        settings, compiler = self._settings(program), self._compiler(program)
        if trial.signature == DEVICE_ERROR:
            call = f"{call}\ntorch.{self._device}.synchronize()"
        if self._has_cudagraphs and program.has_cudagraphs:
            call = f"torch.compiler.cudagraph_mark_step_begin()\n{call}"
        calls = [f"{source.inputs_source(program, each)}\n{call}" for each in program.calls]
        if trial.symptom == _REUSED_OUTPUT:
            calls = [f"{each}; kept_{position} = output" for position, each in enumerate(calls)]
        case = replace(
            case,
            source=source.definitions(program, self._device),
            calls=calls,
            symptom=WRONG_VALUES if trial.status == FAIL_ACCURACY else trial.symptom,
            compiler=compiler,
            settings=settings,
            variables={**_AS_IN_THE_JOB, **self._variables},
            is_exact=trial.is_exact,
        )
        if trial.symptom == margins.OVERRUN:
            case = replace(case, settings=[*settings, margins.SOURCE], also_compared=[margins.TEST])
        # The writer's own comparison misses what only the oracle's runs tell from rounding.
        tested = [replace(case, also_compared=[trial.test], runs=10)] if trial.test else []
        for attempt in (case, *tested, replace(case, runs=10))[: 2 if trial.status == FAIL_ACCURACY else 1]:
            if script := write_short_script(attempt, path, until, most_lines=200):
                return _without_blank_lines_if_long(script.text)
        return ""

    def _settings(self, program: RandomProgram) -> list[str]:
        mode = self._options.compile_mode
        switches = {
            torch_names.CPP_WRAPPER: True if mode == CPP_WRAPPER else None,
            torch_names.MAX_AUTOTUNE: True if mode == MAX_AUTOTUNE else None,
            torch_names.CUDAGRAPHS: True if self._has_cudagraphs and program.has_cudagraphs else None,
            torch_names.AUTOTUNE_POINTWISE: False if self._has_one_config else None,
        }
        settings = [f"{name.dotted} = {value}" for name, value in switches.items() if value is not None]
        if self._device == "cpu":
            return [*settings, f"torch.set_num_threads({_THREADS})"]
        has_convolution = any("conv" in statement.code for statement in program.statements)
        return [*settings, "torch.backends.cudnn.allow_tf32 = False"] if has_convolution else settings

    def _compiler(self, program: RandomProgram) -> str:
        path, _, name = self._options.backend.rpartition(":")
        backend: Any = f'__import__("runpy").run_path({path!r})["{name}"]' if path else repr(name)
        options = ["{}"] if self._options.backend == "inductor" else ["{}", f"backend={backend}"]
        return f"torch.compile({', '.join([*options, *['dynamic=True'] * self._is_dynamic(program)])})"


def _kernels_loaded() -> list[str]:
    """The names of the kernels that Inductor has generated since it last forgot its modules."""
    wrappers = (Path(module.__file__).read_text() for module in torch_names.LOADED_MODULES.find([]))
    return [name for wrapper in wrappers for name in generated_kernels(wrapper)]


def _without_blank_lines_if_long(text: str) -> str:
    lines = text.splitlines(keepends=True)
    return "".join(filter(str.strip, lines)) if len(lines) > MOST_LINES else text
