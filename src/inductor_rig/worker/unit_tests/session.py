"""One pytest session, which collects a file once and runs the tests that the engine hands it."""

from __future__ import annotations

import os
import re
import sys
import traceback
from pathlib import Path
from typing import Any, Iterator, Sequence

from ..batch import Batch
from ..protocol import (
    COLLECTION_ERROR,
    OOM,
    PASS,
    STRICT_XPASS,
    TEARDOWN_ERROR,
    TEST_FAILED,
    TEST_SKIPPED,
    UNEVENTFUL_STATUSES,
    XFAIL,
    XPASS,
)
from ..pytest_runs import Plugin, reason_of, run_pytest
from ..report import Failure, failure_of, is_out_of_memory
from .protocol import UnitTestParameters

_STRICT_XPASS_REPORTS = ("[XPASS(strict)]", "Unexpected success")
"""How pytest and its unittest support begin the report of a test that had to fail and passed."""
_EMPTY_TRACE_RECORD = re.compile(r"^DEBUG +torch\.__trace:\S+ *$\n?", re.MULTILINE)
"""pytest shows hundreds of these for one compilation, which would bury the failure."""


def run_batch(batch: Batch) -> None:
    wanted = UnitTestParameters.of(batch.job.parameters)
    if wanted.status:
        for job in batch:
            settled = UnitTestParameters.of(job.parameters)
            job.report.status, job.report.reason = settled.status, settled.reason
        return
    scratch = batch.job.scratch.resolve()
    os.chdir(scratch if wanted.is_tree_shared else wanted.root)
    arguments = arguments_for(wanted.file, wanted.root, wanted.configuration, wanted.arguments)
    session = _FileSession(batch, wanted.file)
    code = run_pytest(arguments, session, scratch)
    if not batch.job.report.status:
        status = TEST_FAILED if session.has_begun else COLLECTION_ERROR
        raise Failure(status, f"pytest stopped with code {code} before the test had ended")


def arguments_for(file: str, root: str, configuration: str, more: Sequence[str]) -> list[str]:
    """pytest's arguments for one file of a suite. The root also becomes importable."""
    # As under `python -m pytest`, but last, so that a checkout's sources never hide the stack's packages.
    sys.path.append(root)
    own = [f"--rootdir={root}", *(["-c", str(Path(root, configuration))] if configuration else [])]
    # The paths in `more` count from where the command was given, so these come later and overrule them.
    return ["-q", "--no-header", "--no-summary", *more, *own, str(Path(root, file))]


def node_in(file: str, node: str) -> str:
    """The id of a test, class or module of `file`. Outside its root folder, pytest leaves the file out."""
    _, separator, names = node.partition("::")
    return file + separator + names


class _FileSession(Plugin):
    def __init__(self, batch: Batch, file: str) -> None:
        super().__init__()
        self.has_begun = False
        self._batch = batch
        self._file = file
        self._items: dict[str, Any] = {}
        self._reports: list[Any] = []
        self._error: BaseException | None = None
        self._own_failures: dict[str, Failure] = {}
        """By node id, where the worker's own code has failed with a status, as OpInfo's collection may."""

    def pytest_exception_interact(self, node: Any, call: Any) -> None:
        if isinstance(call.excinfo.value, Failure):
            self._own_failures[node.nodeid] = call.excinfo.value

    def pytest_runtestloop(self, session: Any) -> bool:
        self.has_begun = True
        self._items = {node_in(self._file, item.nodeid): item for item in session.items}
        for job in self._batch:
            self._reports, self._error = [], None
            node = UnitTestParameters.of(job.parameters).node
            items = self._items_of(node)
            for item, following in zip(items, [*items[1:], None]):
                # With its parent as the next item, only the test's own fixtures are torn down.
                item.config.hook.pytest_runtest_protocol(item=item, nextitem=following or item.parent)
            job.report.status, job.report.reason = self._outcome(node)
            self._tear_down_shared_fixtures(session)
        return True

    def _tear_down_shared_fixtures(self, session: Any) -> None:
        """End those that the next test does not use. Asking for it no sooner keeps it from waiting."""
        import pytest

        report, upcoming = self._batch.job.report, self._upcoming_item()
        try:
            session._setupstate.teardown_exact(upcoming)
        except pytest.skip.Exception:
            pass
        except BaseException as error:
            traceback.print_exc()
            if report.status in UNEVENTFUL_STATUSES:
                report.status, report.reason = TEARDOWN_ERROR, failure_of(error, TEARDOWN_ERROR).reason

    def pytest_runtest_makereport(self, call: Any) -> Iterator[None]:
        outcome: Any = yield
        if outcome.get_result().failed and call.excinfo and self._error is None:
            self._error = call.excinfo.value

    def pytest_runtest_logreport(self, report: Any) -> None:
        self._reports.append(report)

    def _items_of(self, node: str) -> list[Any]:
        """The test with this id. A file or class that can be collected by now stands for all its tests."""
        if node in self._items:
            return [self._items[node]]
        return [item for other, item in self._items.items() if other.startswith(f"{node}::")]

    def _upcoming_item(self) -> Any:
        parameters = self._batch.upcoming()
        items = self._items_of(UnitTestParameters.of(parameters).node) if parameters else []
        return items[0] if items else None

    def _outcome(self, node: str) -> tuple[str, str]:
        """The status and the reason of the job that has just run."""
        for uncollected, report in self.uncollected.items():
            other = node_in(self._file, uncollected)
            if f"{node}::".startswith(f"{other}::") or other.startswith(f"{node}::"):
                print(report.longreprtext)
                if failure := self._own_failures.get(uncollected):
                    return failure.status, failure.reason
                return TEST_SKIPPED if report.skipped else COLLECTION_ERROR, reason_of(report)
        if not self._reports:
            return COLLECTION_ERROR, "pytest no longer collects it"
        if failed := [report for report in self._reports if report.failed]:
            return self._failure(failed)
        # A subtest's report has a context. One that is skipped says nothing of the whole test.
        own = [report for report in self._reports if not hasattr(report, "context")]
        calls = [report for report in own if report.when == "call" and report.passed]
        if any(not hasattr(report, "wasxfail") for report in calls):
            return PASS, ""
        for report in own:
            if hasattr(report, "wasxfail"):
                return XPASS if report.passed else XFAIL, str(report.wasxfail)
            if report.skipped:
                return TEST_SKIPPED, reason_of(report)
        return TEST_FAILED, "pytest did not call it"

    def _failure(self, reports: Sequence[Any]) -> tuple[str, str]:
        for report in reports:
            for title, text in [(f"Failed in {report.when}", report.longreprtext), *report.sections]:
                print(f"\n--- {title} ---\n{_EMPTY_TRACE_RECORD.sub('', text)}")
        reason = reason_of(reports[0])
        if isinstance(self._error, Failure):
            return self._error.status, self._error.reason
        # An assertion may only quote such an error.
        if self._error and not isinstance(self._error, AssertionError) and is_out_of_memory(self._error):
            return OOM, reason
        if reports[0].when == "setup" and _is_from_teardown(self._error):
            return TEARDOWN_ERROR, reason
        is_xpass = any(words in reason[:30] for words in _STRICT_XPASS_REPORTS)
        return STRICT_XPASS if is_xpass else TEST_FAILED, reason


def _is_from_teardown(error: BaseException | None) -> bool:
    """Whether a fixture raised it at its end. One with parameters ends in the setup of the next test."""
    frames = traceback.extract_tb(error.__traceback__ if error else None)
    return any(frame.name == "finish" and frame.filename.endswith("fixtures.py") for frame in frames)
