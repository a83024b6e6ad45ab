"""One pytest session, which collects a file once and runs the tests that the engine hands it."""

from __future__ import annotations

import os
import sys
from functools import cached_property
from pathlib import Path
from typing import Any, Callable, Iterator, Sequence

from ..batch import Batch
from ..protocol import (
    COLLECTION_ERROR,
    OOM,
    PASS,
    SKIP_LISTED,
    STRICT_XPASS,
    TEST_FAILED,
    TEST_SKIPPED,
    XFAIL,
    XPASS,
)
from ..pytest_runs import Plugin, reason_of, run_pytest
from ..report import Failure, is_out_of_memory
from .protocol import UnitTestParameters

_STRICT_XPASS_REPORTS = ("[XPASS(strict)]", "Unexpected success")
"""How pytest and its unittest support begin the report of a test that had to fail and passed."""


def run_batch(batch: Batch) -> None:
    wanted = UnitTestParameters.of(batch.job.parameters)
    if wanted.skipped_by:
        for job in batch:
            job.report.status = SKIP_LISTED
            job.report.reason = UnitTestParameters.of(job.parameters).skipped_by
        return
    scratch = batch.job.scratch.resolve()
    os.chdir(scratch if wanted.is_tree_shared else wanted.root)
    arguments = arguments_for(wanted.file, wanted.root, wanted.configuration, wanted.arguments)
    session = _FileSession(batch)
    code = run_pytest(arguments, session, scratch)
    if not batch.job.report.status:
        status = TEST_FAILED if session.has_begun else COLLECTION_ERROR
        raise Failure(status, f"pytest stopped with code {code} before the test had ended")


def arguments_for(file: str, root: str, configuration: str, more: Sequence[str]) -> list[str]:
    """pytest's arguments for one file of a suite. The root also becomes importable."""
    # As under `python -m pytest`, but last, so that a checkout's sources never hide the stack's packages.
    sys.path.append(root)
    own = [f"--rootdir={root}", *(["-c", str(Path(root, configuration))] if configuration else [])]
    return [*own, "-q", "--no-header", "--no-summary", *more, str(Path(root, file))]


class _NextItem:
    """Stands for pytest's `nextitem`, by which it decides which fixtures to keep.

    pytest looks at it only in the teardown. Asking for it no sooner keeps a job from waiting for a long test.
    """

    def __init__(self, find: Callable[[], Any]) -> None:
        self._find = find

    @cached_property
    def _item(self) -> Any:
        return self._find()

    def __bool__(self) -> bool:
        return self._item is not None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._item, name)


class _FileSession(Plugin):
    def __init__(self, batch: Batch) -> None:
        super().__init__()
        self.has_begun = False
        self._batch = batch
        self._items: dict[str, Any] = {}
        self._reports: list[Any] = []
        self._error: BaseException | None = None

    def pytest_runtestloop(self, session: Any) -> bool:
        self.has_begun = True
        self._items = {item.nodeid: item for item in session.items}
        for job in self._batch:
            self._reports, self._error = [], None
            node = UnitTestParameters.of(job.parameters).node
            items = self._items_of(node)
            for item, following in zip(items, [*items[1:], _NextItem(self._upcoming_item)]):
                item.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
            job.report.status, job.report.reason = self._outcome(node)
        return True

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
        for other, report in self.uncollected.items():
            is_related = f"{node}::".startswith(f"{other}::") or other.startswith(f"{node}::")
            # A folder whose conftest.py cannot be imported has an id of another form.
            if is_related or not self._items:
                print(report.longreprtext)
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
                print(f"\n--- {title} ---\n{text}")
        reason = reason_of(reports[0])
        if isinstance(self._error, Failure):
            return self._error.status, self._error.reason
        if self._error is not None and is_out_of_memory(self._error):
            return OOM, reason
        is_xpass = any(words in reason[:30] for words in _STRICT_XPASS_REPORTS)
        return STRICT_XPASS if is_xpass else TEST_FAILED, reason
