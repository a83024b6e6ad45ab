"""Listing the benchmarks of a pytest-benchmark folder, and running one of them."""

from __future__ import annotations

import contextlib
import importlib.util
import os
import sys
from typing import Any, Iterator

from ..job import RunningJob
from ..parameters.protocol import PytestParameters
from ..protocol import FAIL_TO_RUN, OOM, PASS, SKIP
from ..pytest_runs import Plugin, reason_of, run_pytest, run_pytest_without_log
from ..report import Failure, is_out_of_memory

# A fast benchmark makes 100,000 rounds, which would make the journal megabytes for each.
_MOST_SAMPLES = 5000


def run(job: RunningJob) -> None:
    wanted = PytestParameters.of(job.parameters)
    if not all(map(importlib.util.find_spec, ("pytest", "pytest_benchmark"))):
        raise Failure(FAIL_TO_RUN, "it has no pytest-benchmark; install that, or leave --python out")
    # As `python -m pytest` in that folder, but leaving nothing in it.
    os.chdir(wanted.folder)
    sys.path.insert(0, wanted.folder)
    arguments = ["-o", "testpaths=.", f"--benchmark-storage=file://{job.scratch}/storage", *wanted.arguments]
    if wanted.node:
        benchmark = _Benchmark(job, wanted.node)
        benchmark.conclude(run_pytest(arguments, benchmark, job.scratch))
    else:
        listing = _Listing(job)
        listing.conclude(run_pytest_without_log(arguments, listing, job.scratch))


class _Session(Plugin):
    def __init__(self, job: RunningJob) -> None:
        super().__init__()
        self.job = job


class _Listing(_Session):
    def pytest_collection_finish(self, session: Any) -> None:
        """A file that cannot be collected stands in for its benchmarks, so that they are missed."""
        root = str(session.config.rootpath)
        paths = {node: os.path.join(root, node.partition("::")[0]) for node in self.uncollected}  # noqa: PTH118
        for item in session.items:
            if "benchmark" in getattr(item, "fixturenames", ()):
                paths[item.nodeid] = str(item.path)
        self.job.report.details.root, self.job.report.details.paths = root, paths

    def conclude(self, code: int) -> None:
        # 1 is for files that cannot be collected, and 5 for no tests.
        if code not in (0, 1, 5) or self.job.report.details.paths is None:
            raise Failure(FAIL_TO_RUN, f"pytest exited with code {code}")
        self.job.report.status = PASS


class _Benchmark(_Session):
    def __init__(self, job: RunningJob, node: str) -> None:
        super().__init__(job)
        self._node = node
        self._failures: list[Failure] = []
        self._found = False
        self._stats: Any = None

    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        items[:] = [item for item in items if item.nodeid == self._node][:1]
        self._found = bool(items)

    def pytest_runtest_call(self, item: Any) -> Iterator[None]:
        with self.job.gpu_lock.alone():
            yield
        with contextlib.suppress(AttributeError, KeyError):
            self._stats = item.funcargs["benchmark"].stats.stats

    def pytest_runtest_makereport(self, call: Any) -> Iterator[None]:
        outcome: Any = yield
        report = outcome.get_result()
        if report.failed and call.excinfo and is_out_of_memory(call.excinfo.value):
            self._failures.append(Failure(OOM, _failure(report).reason))
        elif not report.passed:
            self._failures.append(_failure(report))

    def conclude(self, code: int) -> None:
        if not self._found:
            vanished = Failure(FAIL_TO_RUN, f"pytest no longer collects it, and exited with code {code}")
            causes = (
                _failure(report) for node, report in self.uncollected.items() if self._node.startswith(node)
            )
            raise next(causes, vanished)
        if self._failures:
            raise min(self._failures, key=lambda failure: failure.status == SKIP)
        if code and not self.uncollected:
            raise Failure(FAIL_TO_RUN, f"pytest exited with code {code}")
        if not (self._stats and self._stats.data):
            raise Failure(FAIL_TO_RUN, "it timed nothing: `benchmark` was never called, or is disabled")
        rounds = self._stats.data
        samples = [1000 * seconds for seconds in rounds[:: -(-len(rounds) // _MOST_SAMPLES)]]
        report = self.job.report
        report.measure("latency", samples, "ms", "lower")
        report.details.rounds = len(rounds)
        report.details.mean, report.details.stddev = self._stats.mean, self._stats.stddev
        report.status = PASS


def _failure(report: Any) -> Failure:
    if hasattr(report, "wasxfail"):
        return Failure(SKIP, f"xfail: {report.wasxfail}")
    return Failure(SKIP if report.skipped else FAIL_TO_RUN, reason_of(report))
