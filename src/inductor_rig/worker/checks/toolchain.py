"""Can this machine build and load a library for this interpreter at all?

It involves nothing of torch, so a failure here is the machine's, whatever the stack is worth.
"""

from __future__ import annotations

import ctypes
import os
import shlex
import subprocess
import sysconfig
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from ..protocol import INFRA_ERROR, MACHINE_FAULT, PASS
from ..report import Failure

if TYPE_CHECKING:
    from ..job import RunningJob

_SOURCE = """
#include <Python.h>
#ifdef _OPENMP
#include <omp.h>
#endif
#include <cmath>
#include <optional>
extern "C" int answer() { return std::optional(42).value(); }
"""
_SECONDS = 120


def run(job: RunningJob) -> None:
    require_toolchain(job.device)
    job.report.status = PASS


def require_toolchain(device: str) -> None:
    """Raise unless this machine's compiler can build for `device`. Only the CPU's kernels need OpenMP."""
    openmp = ["-fopenmp"] if device == "cpu" else []
    compiler = os.environ.get("CXX") or "g++"
    try:
        with tempfile.TemporaryDirectory() as folder:
            _build_and_load([*shlex.split(compiler), *openmp], Path(folder))
    except subprocess.CalledProcessError as error:
        print(error.output)
        lines = error.output.splitlines() or [f"exit code {error.returncode}"]
        complaint = next((line for line in lines if "error" in line.lower()), lines[0])
    except (OSError, AttributeError, subprocess.TimeoutExpired) as error:
        complaint = str(error)
    else:
        return
    raise Failure(
        INFRA_ERROR,
        f"{Path(compiler).name} cannot build and load a small C++17 library "
        f"({complaint[-160:]}). Repair the compiler, or correct CXX and TMPDIR.",
        MACHINE_FAULT,
    )


def _build_and_load(compiler: list[str], folder: Path) -> None:
    source, library = folder / "toolchain.cpp", folder / "toolchain.so"
    source.write_text(_SOURCE)
    options = ["-std=c++17", "-shared", "-fPIC", f"-I{sysconfig.get_path('include')}"]
    subprocess.run(
        [*compiler, str(source), *options, "-o", str(library)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        timeout=_SECONDS,
        check=True,
    )
    ctypes.CDLL(str(library)).answer()
