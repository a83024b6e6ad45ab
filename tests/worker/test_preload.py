"""The fork server's imports and the compiler's locks, on real torch."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

from inductor_rig.locations import WORKER

# torch's own Python runs, over the bindings of an XPU build that counting devices involves.
ON_AN_XPU_BUILD = """
import contextlib, json, sys, types
import torch
from inductor_rig.worker import compile_locks, preload
from inductor_rig.worker.report import JobReport

asked = []
torch._C._has_xpu = True
torch._C._xpu_getDeviceCount = driver = lambda: asked.append(True) or 1
torch._C._xpu_getCurrentRawStream = None
torch.xpu._is_in_bad_fork = lambda: bool(asked)
preload.load(["torch", "transformers.masking_utils"], "xpu", warm_up=False)
found = {
    "transformers sees it": sys.modules["transformers.masking_utils"]._is_torch_xpu_available,
    "driver asked": bool(asked),
    "driver back": torch._C._xpu_getDeviceCount is driver,
}
torch._C._has_xpu = False

from torch._inductor.runtime import benchmarking

holds = []
lock = types.SimpleNamespace(alone=lambda: contextlib.nullcontext(holds.append("alone")))
job = types.SimpleNamespace(device="cuda", report=JobReport(), gpu_lock=lock)
timer = benchmarking.TritonBenchmarker.benchmark_gpu
del benchmarking.Benchmarker.benchmark_cpu
compile_locks.autotune_alone(job)
with benchmarking.maybe_gpu_benchmark_lock():
    found["holds"] = holds
found["timer patched"] = benchmarking.TritonBenchmarker.benchmark_gpu is not timer
print(json.dumps({**found, **job.report.as_event().details}))
"""
# On the CPU, Inductor leaves its process pool to the Triton kernels that it does not have.
USES_THE_POOL = """
import os
import torch
from torch._inductor import codecache, compile_fx, config

def backend(graph, inputs):
    assert config.compile_threads > 1
    assert codecache.AsyncCompile.process_pool().submit(os.getpid).result(timeout=120) != os.getpid()
    return compile_fx.compile_fx(graph, inputs)

class Tiny(torch.nn.Linear):
    def __init__(self):
        super().__init__(8, 8)

    def forward(self, x):
        return super().forward(x).relu() + 1

    def get_example_inputs(self):
        return (torch.randn(4, 8),)
"""


def test_imports_leave_the_xpu_driver_alone_and_autotuning_takes_the_gpu(stack_python):
    variables = os.environ | {"PYTHONPATH": str(WORKER.parents[2])}
    printed = subprocess.check_output([stack_python, "-c", ON_AN_XPU_BUILD], env=variables)
    found = json.loads(printed.splitlines()[-1])
    assert b"not preloaded: inductor_rig" not in printed
    assert "torch._inductor.runtime.benchmarking:Benchmarker.benchmark_cpu" in found.pop("unpatched")
    assert found == {
        "transformers sees it": True,
        "driver asked": False,
        "driver back": True,
        "holds": ["alone"],
        "timer patched": False,
    }


@pytest.mark.heavy
@pytest.mark.skipif(sys.version_info >= (3, 12), reason="torch 2.2 compiles on Python 3.11 at most")
@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="several compile threads need several cores")
def test_a_forked_job_on_torch_2_2_can_use_several_compile_threads(rig):
    subprocess.run([find_uv_bin(), "venv", "-q", "--python", sys.executable, "old"], check=True)
    packages = ["torch==2.2.2", "numpy<2", "setuptools"]
    subprocess.run(
        [find_uv_bin(), "pip", "install", "-q", "--python", "old/bin/python", *packages], check=True
    )
    Path("tiny.py").write_text(USES_THE_POOL)
    done = rig(
        *("accuracy", "--python", "old/bin/python", "--gpus", "none", "--jobs", 1, "--out", "run"),
        *(
            "--suite",
            "tiny.py",
            "--backend",
            "tiny.py:backend",
            "--dtypes",
            "float32",
            "--modes",
            "inference",
        ),
    )
    logs = "".join(path.read_text() for path in Path("run", "logs").rglob("*.log"))
    assert done.returncode == 0, done.stdout + done.stderr + logs
    assert logs and "new interpreter" not in logs
