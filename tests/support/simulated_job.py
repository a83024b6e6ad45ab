"""A runner that needs no torch. It acts out the steps in its parameters, in a real worker process."""

import ctypes
import importlib
import json
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

MASKS = ("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ZE_AFFINITY_MASK")


def run(job):
    job.report.status = "pass"
    job.report.details.other.update(
        pid=os.getpid(),
        masks={name: os.environ[name] for name in MASKS if name in os.environ},
        preloaded="colorsys" in sys.modules,
        cache_folder=os.environ["TORCHINDUCTOR_CACHE_DIR"],
        kernel_folders=[
            os.environ["TRITON_CACHE_DIR"],
            os.path.realpath(os.environ["TORCHINDUCTOR_CACHE_DIR"] + "/kernels"),
        ],
        work=[],
    )
    if gpu_is_sick():
        job.report.status, job.report.reason = "fail_to_run", "RuntimeError: CUDA error: unknown error"
        return
    # Only the engine's own checks come without steps.
    for name, *arguments in job.parameters.get("steps", json.loads(os.environ.get("CHECK_STEPS", "[]"))):
        globals()[name](job, *arguments)


def gpu_is_sick():
    folder = os.environ.get("SICK_GPUS")
    return folder and Path(folder, os.environ["CUDA_VISIBLE_DEVICES"]).exists()


def _work(job, kind, seconds):
    began = time.time()
    time.sleep(seconds)
    job.report.details.other["work"].append([kind, began, time.time(), sorted(os.sched_getaffinity(0))])


def compute(job, seconds):
    _work(job, "compute", seconds)


def build(job, seconds):
    with job.gpu_lock.away():
        _work(job, "build", seconds)


def timed(job, seconds, latency=1.0):
    with job.gpu_lock.alone():
        _work(job, "timed", seconds)
    job.report.measure("latency", [latency] * 5, "ms", "lower")
    job.report.measure("speedup", 2 / latency, "x", "higher")


def fail(job, status, reason="planted"):
    job.report.status, job.report.reason = status, reason


def say(job, text):
    print(text, file=sys.stderr, flush=True)


def execute(job, code):
    exec(code)


def unless_alone(job, name, *arguments):
    if not job.alone:
        globals()[name](job, *arguments)


def once(job, marker, name, *arguments):
    if not Path(marker).exists():
        Path(marker).touch()
        globals()[name](job, *arguments)


def fail_with_variable(job, name):
    """In two writes, as a secret may reach the engine."""
    said = f"{os.environ[name]} was refused by https://bob:URLPW123@mirror.example/x"
    for piece in (said[:3], said[3:] + "\n"):
        os.write(1, piece.encode())
        time.sleep(0.05)
    job.report.details.other["length"] = len(os.environ[name])
    fail(job, "fail_to_run", said)


def segfault(job):
    ctypes.string_at(0)


def leave(job, code):
    os._exit(code)


def hang(job):
    time.sleep(600)


def flood(job, megabytes):
    print("the first line")
    for _ in range(megabytes):
        os.write(1, b"\xff\x1b[31m" + b"x" * (1 << 20))
    print("\nthe last line")


def spawn(job, pid_file, detached=False):
    child = subprocess.Popen(["sleep", "600"], start_new_session=detached)
    Path(f"{pid_file}.part").write_text(f"{os.getpid()} {os.getppid()} {child.pid}")
    Path(f"{pid_file}.part").rename(pid_file)


def killed(job):
    os.kill(os.getpid(), signal.SIGKILL)


def kill_parent(job):
    os.kill(os.getppid(), signal.SIGKILL)
    time.sleep(600)


def poison_gpu(job):
    Path(os.environ["SICK_GPUS"], os.environ["CUDA_VISIBLE_DEVICES"]).touch()
    fail(job, "fail_to_run", "RuntimeError: CUDA error: unspecified launch failure")


def need_memory(job, size):
    job.need_gpu_memory(size)


def keeps(job, kept, peak):
    """Give the rest back while building, as a job with torch's allocator does."""
    job.gpu_lock.memory.follow_phases(SimpleNamespace(empty_cache=lambda: kept, most_reserved=lambda: peak))


def wait_for_files(job, name, count):
    """Build until that many jobs have come this far."""
    with job.gpu_lock.away():
        Path(f"{name}-{os.getpid()}").touch()
        while len(list(Path(name).parent.glob(f"{Path(name).name}-*"))) < count:
            time.sleep(0.02)


def cool(job, celsius, seconds):
    job.cool_down(celsius, seconds)


def component(job, model, timed):
    """Behave as the stack's `widget` and `gadget` say. `models/components.py` does the same on real torch."""
    parts = [importlib.import_module(name) for name in ("widget", "gadget")]
    if any(model in part.BREAKS for part in parts):
        fail(job, "fail_accuracy")
    elif hasattr(parts[0], "STATUS"):
        fail(job, parts[0].STATUS)
    elif timed:
        latency = 1e3 * parts[0].SECONDS * random.SystemRandom().gauss(1, 0.03)
        job.report.measure("latency", [latency] * 5, "ms", "lower")
