"""Asking pytest for the files of a suite, or for the tests of one file."""

from __future__ import annotations

import os
import sys
import sysconfig
from pathlib import Path
from types import FrameType
from typing import Any, Iterator, Mapping

from ..protocol import FAIL_TO_RUN, to_json
from ..pytest_runs import Plugin, reason_of, run_pytest_without_log
from ..report import Failure
from .protocol import CollectedFile, CollectionRequest
from .session import arguments_for

_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}
_ORDERLY_EXIT_CODES = (0, 1, 5)
"""1 is for a file that cannot be collected, and 5 for no tests."""


def collect(wanted: CollectionRequest, scratch: Path) -> Mapping[str, Any]:
    """The fields of a `CollectedFile`, or else the suite's `root`, `configuration` and `files`."""
    plugin: _FileFinder | _TestFinder
    if wanted.is_file:
        os.chdir(wanted.root)
        plugin = _TestFinder(wanted)
        sys.addaudithook(plugin.watch_variables)
        arguments = arguments_for(wanted.paths[0], wanted.root, wanted.configuration, wanted.arguments)
    else:
        plugin = _FileFinder()
        sys.path.append(wanted.root or str(Path.cwd()))
        place = [f"--rootdir={wanted.root}"] if wanted.root else []
        place += ["-c", wanted.configuration] if wanted.configuration else []
        # pytest checks the expression even where there is no test to apply it to.
        arguments = [*place, *wanted.arguments, "-k", wanted.keyword, *wanted.paths]
    code = run_pytest_without_log(["--collect-only", "-qq", *arguments], plugin, scratch)
    if code not in _ORDERLY_EXIT_CODES or plugin.answer is None:
        raise Failure(FAIL_TO_RUN, f"pytest exited with code {code}")
    return plugin.answer


class _FileFinder(Plugin):
    def __init__(self) -> None:
        super().__init__()
        self.answer: Mapping[str, Any] | None = None
        self._files: dict[Path, None] = {}

    def pytest_make_collect_report(self, collector: Any) -> Any:
        """For a file, note it and report it as empty, so that it is not imported."""
        import pytest

        # In pytest 7 a package is a file too.
        if not isinstance(collector, pytest.File) or isinstance(collector, pytest.Package):
            return None
        self._files[collector.path] = None
        return pytest.CollectReport(collector.nodeid, "passed", None, [])

    def pytest_collection_finish(self, session: Any) -> None:
        for node, report in self.uncollected.items():
            # Nobody can say which tests such a folder has. One that is skipped has none.
            if report.failed:
                self.answer = {"error": f"{node}: {reason_of(report)}"}
                return
        root, configuration = session.config.rootpath, session.config.inipath
        self.answer = {
            "root": str(root),
            "configuration": os.path.relpath(configuration, root) if configuration else "",
            "files": [os.path.relpath(path, root) for path in self._files],
        }


class _TestFinder(Plugin):
    def __init__(self, wanted: CollectionRequest) -> None:
        super().__init__()
        self.answer: Mapping[str, Any] | None = None
        self._wanted = wanted
        self._sets_variables = False

    def pytest_collection_finish(self, session: Any) -> None:
        # The keyword is applied last, so that a test which the suite itself drops counts as vanished.
        chosen = list(session.items)
        session.config.option.keyword = self._wanted.keyword
        session.config.pluginmanager.get_plugin("mark").pytest_collection_modifyitems(chosen, session.config)
        tests = dict.fromkeys(item.nodeid for item in chosen)
        deselected = dict.fromkeys(item.nodeid for item in session.items if item.nodeid not in tests)
        [path] = self._wanted.paths
        uncollected = dict.fromkeys(node if "::" in node else path for node in self.uncollected)
        self.answer = to_json(
            CollectedFile(path, [*tests], [*deselected], [*uncollected], self._sets_variables)
        )

    def watch_variables(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in ("os.putenv", "os.unsetenv"):
            callers = (frame.f_code.co_filename for frame in _frames_from(sys._getframe(1)))
            caller = next((file for file in callers if not _is_standard_library(file)), "")
            self._sets_variables |= self._is_part_of_suite(Path(caller))

    def _is_part_of_suite(self, file: Path) -> bool:
        parts = file.parts
        root = Path(self._wanted.root).parts
        below_root = parts[len(root) :] if parts[: len(root)] == root else parts
        is_ours = Path(__file__).parents[1] in file.parents
        return not is_ours and _LIBRARY_FOLDERS.isdisjoint(below_root)


def _frames_from(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


def _is_standard_library(file: str) -> bool:
    is_inside = file.startswith(("<frozen", sysconfig.get_path("stdlib")))
    return is_inside and _LIBRARY_FOLDERS.isdisjoint(Path(file).parts)
