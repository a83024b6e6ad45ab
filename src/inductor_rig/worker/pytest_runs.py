"""Running the stack's pytest in this process, for unit tests and for benchmarks."""

from __future__ import annotations

import contextlib
import inspect
import io
import os
import sys
from pathlib import Path
from typing import Any, Iterator, Sequence

from .external.script import leave_no_bytecode
from .protocol import FAIL_TO_RUN
from .report import LONGEST_REASON, Failure

_USAGE_ERROR = 4


class Plugin:
    """A pytest plugin. A hook that is a generator wraps pytest's own."""

    def __init__(self) -> None:
        self.uncollected: dict[str, Any] = {}
        """By node id, the report of each collection that failed or was skipped."""

    def pytest_cmdline_main(self, config: Any) -> Iterator[None]:
        # The engine spreads the jobs over processes, and none is left out because another has failed.
        config.option.maxfail = 0
        if hasattr(config.option, "numprocesses"):
            config.option.numprocesses, config.option.dist = 0, "no"
        yield

    def pytest_collectreport(self, report: Any) -> None:
        if not report.passed:
            self.uncollected[report.nodeid] = report


def run_pytest(arguments: Sequence[str], plugin: Plugin, scratch: Path) -> int:
    """pytest's exit code. It leaves no cache or bytecode beside the tests."""
    import pytest

    # It is inherited from a test run that started the tool. pytest-benchmark would then time nothing.
    os.environ.pop("PYTEST_XDIST_WORKER", None)
    leave_no_bytecode()
    for name, hook in inspect.getmembers(type(plugin), inspect.isgeneratorfunction):
        if name.startswith("pytest_"):
            pytest.hookimpl(hookwrapper=True)(hook)
    own = ["-o", f"cache_dir={scratch}/cache", "--continue-on-collection-errors"]
    # PyTorch's conftest.py parses it.
    sys.argv = ["pytest", *own, *arguments]
    return int(pytest.main(sys.argv[1:], [plugin]))


def run_pytest_without_log(arguments: Sequence[str], plugin: Plugin, scratch: Path) -> int:
    """As `run_pytest`, but raises what pytest has against the arguments or a conftest.py."""
    complaints = io.StringIO()
    with contextlib.redirect_stderr(complaints):
        code = run_pytest(arguments, plugin, scratch)
    lines = complaints.getvalue().strip().splitlines()
    if code == _USAGE_ERROR and lines:
        raise Failure(FAIL_TO_RUN, next((line for line in lines if ": error: " in line), lines[-1]))
    return code


def reason_of(report: Any) -> str:
    """One line on why a test or a collection failed or was skipped."""
    if report.skipped and isinstance(report.longrepr, tuple):
        text = str(report.longrepr[-1])
    elif crash := getattr(report.longrepr, "reprcrash", None):
        text = crash.message
    else:
        lines = str(report.longrepr).strip().splitlines() or [""]
        errors = [line[1:] for line in lines if line.startswith("E ")]
        text = (errors or lines)[-1]
    return str(text.strip().partition("\n")[0][:LONGEST_REASON])
