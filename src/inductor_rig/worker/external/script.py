"""Running an outside program as `__main__` in this process, so that it too is spared its imports.

The program's exit code proves nothing. The engine's adapter for it reads what it wrote.
"""

from __future__ import annotations

import contextlib
import logging
import os
import re
import runpy
import subprocess
import sys
import traceback
from pathlib import Path
from typing import Any

from .. import torch_names
from ..job import RunningJob
from ..parameters.protocol import ScriptParameters
from ..preload import put_packages_first
from ..protocol import FINISHED, OOM, SCRATCH
from ..report import Failure, failure_of, may_be_out_of_memory

_INSTALLS = re.compile(r"\b(pip[\d.]*|conda|uv)\b.*\s(install|uninstall)\b")


def run(job: RunningJob) -> None:
    wanted = ScriptParameters.of(job.parameters)
    scratch = job.scratch.resolve()
    for name, target in wanted.links.items():
        (scratch / name).symlink_to(target)
    if wanted.packages:
        put_packages_first(wanted.packages)
    # Whatever it leaves in its working folder goes with the scratch folder.
    os.chdir(wanted.folder or scratch)
    forbid_installs()
    share_out_compile_threads(job)
    logged = _logged_shortages()
    with job.gpu_lock.alone() if wanted.timed else contextlib.nullcontext():
        execute(job, wanted.script, [word.replace(SCRATCH, str(scratch)) for word in wanted.arguments])
    if wanted.timed:
        return
    allocator = _allocator_figures(job.device)
    if "reserved_bytes.all.peak" in allocator:
        job.report.details.gpu_memory = allocator["reserved_bytes.all.peak"]
    # PyTorch's harness swallows that error. Without its float64 run, it passes whatever has the right cosine.
    if logged and job.alone:
        raise Failure(OOM, "the harness ran out of memory for its reference, so it checked only the cosine")
    if (logged or allocator.get("num_ooms")) and not job.alone:
        raise Failure(OOM, "the harness ran out of memory beside other jobs, so its result is not used")


def _logged_shortages() -> list[str]:
    """A list that gains each out-of-memory error logged from now on. Not every allocator counts them."""
    found: list[str] = []
    make_record = logging.getLogRecordFactory()

    def noting(*args: Any, **options: Any) -> logging.LogRecord:
        record = make_record(*args, **options)
        # Older harnesses warn while they handle the error, and do not attach it.
        handled = sys.exc_info()[1] if (record.levelno or 0) >= logging.WARNING else None
        error = record.exc_info[1] if record.exc_info else handled
        while error and not may_be_out_of_memory(error):
            error = error.__cause__
        if error:
            found.append(str(error))
        return record

    logging.setLogRecordFactory(noting)
    return found


def _allocator_figures(device: str) -> dict[str, int]:
    try:
        return dict(getattr(sys.modules["torch"], device).memory_stats())
    except Exception:
        return {}


def execute(job: RunningJob, script: str, arguments: list[str]) -> None:
    sys.argv = [script, *arguments]
    sys.path.insert(0, str(Path(script).parent))
    job.report.status = FINISHED
    try:
        runpy.run_path(script, run_name="__main__")
    except SystemExit as request:
        if request.code:
            job.report.reason = f"it exited with code {request.code}"
    except Exception as error:
        traceback.print_exc()
        job.report.reason = failure_of(error, "").reason


def share_out_compile_threads(job: RunningJob) -> None:
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = str(job.compile_threads)
    if torch_names.INDUCTOR_CONFIG.path in sys.modules:
        torch_names.COMPILE_THREADS.set(job.compile_threads)
        if job.device != "cpu" and torch_names.WARM_COMPILE_POOL.exists:
            # Started now, the pool stays off the cores that are set aside for timing.
            torch_names.WARM_COMPILE_POOL.call()


def leave_no_bytecode() -> None:
    """Keep `__pycache__` out of a user's checkout. With a prefix, the bytecode goes elsewhere anyway."""
    sys.dont_write_bytecode = sys.dont_write_bytecode or not sys.pycache_prefix


def forbid_installs() -> None:
    """Refuse any command that installs a package.

    Several harnesses pip-install whatever fails to import, which would change the stack under test.
    """
    os.environ["PIP_NO_INDEX"] = "1"
    start, system = subprocess.Popen.__init__, os.system

    def refuse(command: Any) -> None:
        text = " ".join(map(str, command)) if isinstance(command, (list, tuple)) else str(command)
        if _INSTALLS.search(text):
            raise RuntimeError(f"the harness may not change the stack; add the package to it instead: {text}")

    def checked_start(self: Any, args: Any, *rest: Any, **options: Any) -> None:
        refuse(args)
        start(self, args, *rest, **options)

    def checked_system(command: Any) -> int:
        refuse(command)
        return system(command)

    subprocess.Popen.__init__ = checked_start  # type: ignore[method-assign]
    os.system = checked_system
