"""The beginning of every reproducer, before torch is imported."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile

FAULT = 77


def supervise(variables: dict[str, str], crash_is_the_fault: bool = False) -> None:
    """Run this file again in a child process with cold caches, so that no crash can garble the exit code."""
    if "--in-process" not in sys.argv:
        with tempfile.TemporaryDirectory() as cache:
            caches = {"TORCHINDUCTOR_CACHE_DIR": f"{cache}/inductor", "TRITON_CACHE_DIR": f"{cache}/triton"}
            command = [sys.executable, *sys.argv, "--in-process"]
            code = subprocess.call(command, env={**caches, **variables, **os.environ})
        if code < 0:
            print(f"killed by signal {-code}")
        # SIGKILL and SIGTERM come from outside.
        crashed = crash_is_the_fault and code < 0 and code not in (-9, -15)
        sys.exit(1 if code == FAULT or crashed else 2 if code else 0)
