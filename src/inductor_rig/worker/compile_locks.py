"""Having the compiler let go of the GPU while it compiles, and take it alone while it times anything."""

from __future__ import annotations

import importlib

from .job import RunningJob
from .patches import note_unpatched, patch, within

# Dynamo's public callbacks cannot replace these: they also fire while a CUDA graph is recorded on the GPU.
_COMPILING = (
    "torch._dynamo.convert_frame:_compile",
    "torch._inductor.compile_fx:fx_codegen_and_compile",
)
# In the midst of compiling, the C++ wrapper and AOTInductor launch every kernel at its real size, and
# freezing computes with the weights.
_COMPUTING = (
    "torch._inductor.codegen.wrapper:PythonWrapperCodegen.generate_and_run_autotune_block",
    "torch._inductor.freezing:freeze",
)
_BENCHMARKING = "torch._inductor.runtime.benchmarking"
# Each tuple has the names that one private function has had in torch's versions, the newest first.
_CHOOSER = ("torch._inductor.select_algorithm:AlgorithmSelectorCache.benchmark_choices",)
_CPU_TIMER = (f"{_BENCHMARKING}:Benchmarker.benchmark_cpu",)
_KERNEL_TUNER = (
    "torch._inductor.runtime.triton_heuristics:CachingAutotuner.benchmark_all_configs",
    "torch._inductor.triton_heuristics:CachingAutotuner.benchmark_all_configs",
    "torch._inductor.triton_ops.autotune:CachingAutotuner.autotune_to_one_config",
)
_TRITON_TIMER = ("triton.testing:do_bench",)
_GPU_TIMERS = (
    f"{_BENCHMARKING}:InductorBenchmarker.benchmark_gpu",
    f"{_BENCHMARKING}:TritonBenchmarker.benchmark_gpu",
    f"{_BENCHMARKING}:TorchProfilerBenchmarker.benchmark_gpu",
)


def release_gpu_while_compiling(job: RunningJob) -> None:
    for target in _COMPILING:
        patch(target, within(job.gpu_lock.away))
    for target in _COMPUTING if job.device != "cpu" else ():
        patch(target, within(job.gpu_lock.shared))


def autotune_alone(job: RunningJob) -> None:
    """A function that cannot be found is recorded, since its timings may then overlap another job's work."""
    functions: list[tuple[str, ...]] = [_CHOOSER, _CPU_TIMER]
    has_hook = _set_benchmark_lock(job)
    if job.device != "cpu":
        # The tuner is held as a whole, so that no other job runs between two of a kernel's configurations.
        functions += [_KERNEL_TUNER, _TRITON_TIMER, *([] if has_hook else [_GPU_TIMERS])]
    for names in functions:
        undoers = [patch(name, within(job.gpu_lock.alone)) for name in names]
        if not any(undoers):
            note_unpatched(job.report, names[0])


def _set_benchmark_lock(job: RunningJob) -> bool:
    """Newer versions of torch enter this context in each of their GPU timers."""
    try:
        set_context = importlib.import_module(_BENCHMARKING).set_gpu_benchmark_lock_context
    except (ImportError, AttributeError):
        return False
    set_context(job.gpu_lock.alone)
    return True
