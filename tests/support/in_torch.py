"""Tests that import torch: every `test_*.py` in a folder named `in_torch`.

Torch is installed only in a stack, so pytest cannot import such a file. It collects a stand-in for each test
function, and the stand-in has the real test run by a second pytest in the stack's interpreter. One such
process serves a whole file, and is a fork of one that has imported torch.

The files are ordinary pytest files, and may import their neighbours. They have pytest's own fixtures and
none of `conftest.py`. No fixture outlives a test, so costly set-up belongs in a `functools.cache`. The cases
of a `parametrize` are separate tests if its arguments are literals, and otherwise run as one.
"""

import ast
import contextlib
import importlib.util
import inspect
import json
import os
import socket
import types
from pathlib import Path

import pytest

from support.forks import PATHS, ForkedProgram

FOLDER_NAME = "in_torch"
_PYTEST_MODULES = ("pytest", "_pytest", "pluggy", "iniconfig", "packaging", "pygments", "py")


def borrow_pytest(folder):
    """Link this environment's pytest into a folder of packages."""
    for name in _PYTEST_MODULES:
        spec = importlib.util.find_spec(name)
        source = Path(spec.origin).parent if spec.submodule_search_locations else Path(spec.origin)
        (folder / source.name).symlink_to(source)


def collector(path, parent):
    """A module with a stand-in for each test function of the file."""
    module = types.ModuleType(path.stem)
    names = {"pytest": pytest}
    for node in ast.parse(path.read_text()).body:
        if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
            with contextlib.suppress(ValueError):
                names[node.targets[0].id] = ast.literal_eval(node.value)
        elif isinstance(node, ast.FunctionDef) and node.name.startswith("test_"):
            setattr(module, node.name, _stand_in(node, names))
        elif isinstance(node, ast.ClassDef) and node.name.startswith("Test"):
            raise pytest.UsageError(f"{path}: write {node.name} as test functions")
    collected = pytest.Module.from_parent(parent, path=path)
    collected.obj = module
    return collected


def _stand_in(function, names):
    def test(request, torch_process, **parameters):
        torch_process.run(f"{request.path}::{request.node.name}")

    try:
        marks = [eval(ast.unparse(decorator), dict(names)) for decorator in function.decorator_list]
    except NameError:
        sources = (ast.unparse(decorator) for decorator in function.decorator_list)
        marks = [eval(source, dict(names)) for source in sources if source.startswith("pytest.mark.heavy")]
    arguments = ["request", "torch_process"]
    for mark in marks:
        if mark.name == "parametrize":
            given = mark.args[0]
            arguments += given.replace(",", " ").split() if isinstance(given, str) else given
        test = mark(test)
    test.__name__ = function.name
    test.__signature__ = inspect.Signature(
        [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY) for name in arguments]
    )
    return test


def server(python, folder):
    """The process that has imported torch, and from which each file's is forked."""
    # The stack borrows pytest, which is pure Python, and nothing else of this environment.
    (folder / "borrowed").mkdir()
    borrow_pytest(folder / "borrowed")
    variables = {"BORROWED_PACKAGES": str(folder / "borrowed"), **_variables(folder)}
    return ForkedProgram(python, "support.in_torch_server", variables)


def _variables(folder):
    return os.environ | {
        "PYTHONPATH": os.pathsep.join(PATHS),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "PYTEST_ADDOPTS": "",
        "TORCHINDUCTOR_CACHE_DIR": str(folder / "inductor"),
    }


class TorchProcess:
    """A stack's interpreter that runs tests on request. It is started again after a crash."""

    def __init__(self, server, folder):
        self._server, self._folder, self._channel = server, folder, None
        self._log = folder / "output.log"

    def run(self, node_id):
        if self._channel is None:
            self._start()
        start = self._log.stat().st_size
        print(node_id, file=self._channel, flush=True)
        reply = self._channel.readline()
        output = self._log.read_bytes()[start:].decode(errors="replace")
        if not reply:
            pytest.fail(f"the process ended with {self.close()}\n{output}", pytrace=False)
        code, passed = json.loads(reply)
        if code != pytest.ExitCode.OK:
            pytest.fail(output, pytrace=False)
        print(output)
        if not passed:
            pytest.skip(output)

    def _start(self):
        ours, theirs = socket.socketpair()
        with ours, theirs, self._log.open("ab") as log:
            streams = [theirs.fileno(), log.fileno(), log.fileno()]
            self._server.start([], _variables(self._folder), self._folder, streams)
            self._channel = ours.makefile("rw")

    def close(self):
        """End the process, if there is one, and give its exit code."""
        channel, self._channel = self._channel, None
        if channel is None:
            return None
        with channel:
            return self._server.kill()
