"""Asking pytest for the files of a suite, or for the tests of one file."""

from __future__ import annotations

import os
import sys
import traceback
from collections import defaultdict
from pathlib import Path
from typing import Any, Mapping

from ..protocol import FAIL_TO_RUN, to_json
from ..pytest_runs import Plugin, reason_of, run_pytest_without_log
from ..report import Failure
from .protocol import CollectedFile, CollectionRequest
from .session import arguments_for, node_in

_BEHIND_OS_ENVIRON = ("os", "collections", "_collections_abc")
_SET_ONLY_THEIR_OWN = ("torch", "triton", "numpy", "_pytest", __name__.partition(".")[0])
"""The packages whose variables do not have to be there before torch is imported."""
_ORDERLY_EXIT_CODES = (0, 1, 5)
"""1 is for a file that cannot be collected, and 5 for no tests."""


def collect(wanted: CollectionRequest, scratch: Path) -> Mapping[str, Any]:
    """The fields of a `CollectedFile`, or else the suite's `root`, `configuration`, `files` and `skipped`."""
    plugin: _FileFinder | _TestFinder
    if wanted.collectors:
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
        self._files: defaultdict[Path, list[str]] = defaultdict(list)

    def pytest_make_collect_report(self, collector: Any) -> Any:
        """For a file, note it and report it as empty, so that it is not imported."""
        import pytest

        # In pytest 7 a package is a file too.
        if not isinstance(collector, pytest.File) or isinstance(collector, pytest.Package):
            return None
        self._files[collector.path].append(type(collector).__name__)
        return pytest.CollectReport(collector.nodeid, "passed", None, [])

    def pytest_collection_finish(self, session: Any) -> None:
        for node, report in self.uncollected.items():
            # Nobody can say which tests such a folder has.
            if report.failed:
                self.answer = {"error": f"{node}: {reason_of(report)}"}
                return
        root, configuration = session.config.rootpath, session.config.inipath
        self.answer = {
            "root": str(root),
            "configuration": os.path.relpath(configuration, root) if configuration else "",
            "files": {os.path.relpath(path, root): kinds for path, kinds in self._files.items()},
            "skipped": {node: reason_of(report) for node, report in self.uncollected.items()},
        }


class _TestFinder(Plugin):
    def __init__(self, wanted: CollectionRequest) -> None:
        super().__init__()
        self.answer: Mapping[str, Any] | None = None
        self._wanted = wanted
        self._sets_variables = False

    def pytest_collection_finish(self, session: Any) -> None:
        [path] = self._wanted.paths
        items = list(filter(self._is_part_of_suite, session.items))
        # The keyword is applied last, so that a test which the suite itself drops counts as vanished.
        chosen = list(items)
        session.config.option.keyword = self._wanted.keyword
        session.config.pluginmanager.get_plugin("mark").pytest_collection_modifyitems(chosen, session.config)
        tests = dict.fromkeys(node_in(path, item.nodeid) for item in chosen)
        nodes = dict.fromkeys(node_in(path, item.nodeid) for item in items)
        deselected = [node for node in nodes if node not in tests]
        uncollected = dict.fromkeys(node_in(path, node) for node in self.uncollected)
        self.answer = to_json(CollectedFile(path, [*tests], deselected, [*uncollected], self._sets_variables))

    def _is_part_of_suite(self, item: Any) -> bool:
        """False for a test that pytest collects only because its file is named, as beside a doctest."""
        return any(type(node).__name__ in self._wanted.collectors for node in item.listchain())

    def watch_variables(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in ("os.putenv", "os.unsetenv"):
            frames = traceback.walk_stack(sys._getframe(1))
            packages = (frame.f_globals.get("__name__", "").partition(".")[0] for frame, _ in frames)
            caller = next((package for package in packages if package not in _BEHIND_OS_ENVIRON), "")
            self._sets_variables |= caller not in _SET_ONLY_THEIR_OWN
