"""Running an outside program as `__main__` in this process, so that it too is spared its imports.

The program's exit code proves nothing. The engine's adapter for it reads what it wrote.
"""

from __future__ import annotations

import contextlib
import importlib
import os
import re
import runpy
import site
import subprocess
import sys
import traceback
from pathlib import Path
from typing import Any

from .job import Job
from .verdicts import failure_of

SCRATCH = "{scratch}"
_INSTALLS = re.compile(r"\b(pip[\d.]*|conda|uv)\b.*\s(install|uninstall)\b")


def run(job: Job) -> None:
    wanted = job.parameters
    scratch = job.scratch.resolve()
    for name, target in wanted.get("links", {}).items():
        (scratch / name).symlink_to(target)
    if "packages" in wanted:
        known = list(sys.path)
        site.addsitedir(wanted["packages"])
        sys.path.sort(key=known.__contains__)
    # Whatever it leaves in its working folder goes with the scratch folder.
    os.chdir(wanted.get("folder", scratch))
    forbid_installs()
    share_out_compile_threads(job)
    with job.holds.alone() if wanted["timed"] else contextlib.nullcontext():
        execute(job, wanted["script"], [each.replace(SCRATCH, str(scratch)) for each in wanted["arguments"]])
    torch = sys.modules.get("torch")
    if torch and job.device != "cpu" and not wanted["timed"]:
        with contextlib.suppress(Exception):
            job.verdict.details["card_memory"] = getattr(torch, job.device).max_memory_reserved()


def execute(job: Job, script: str, arguments: list[str]) -> None:
    sys.argv = [script, *arguments]
    sys.path.insert(0, str(Path(script).parent))
    job.verdict.status = "finished"
    try:
        runpy.run_path(script, run_name="__main__")
    except SystemExit as request:
        if request.code:
            job.verdict.reason = f"it exited with code {request.code}"
    except Exception as error:
        traceback.print_exc()
        job.verdict.reason = failure_of(error, "").reason


def share_out_compile_threads(job: Job) -> None:
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = str(job.compile_threads)
    if config := sys.modules.get("torch._inductor.config"):
        config.compile_threads = job.compile_threads  # type: ignore[attr-defined]
        if job.device != "cpu":
            # Started now, the pool stays off the cores that are set aside for timing.
            with contextlib.suppress(ImportError, AttributeError):
                importlib.import_module("torch._inductor.async_compile").maybe_warm_pool()


def leave_no_bytecode() -> None:
    """A user's checkout gets no `__pycache__`. With a prefix, the bytecode goes elsewhere anyway."""
    sys.dont_write_bytecode = sys.dont_write_bytecode or not sys.pycache_prefix


def forbid_installs() -> None:
    """Several harnesses pip-install whatever fails to import, which would change the stack under test."""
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
