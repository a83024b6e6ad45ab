"""`inductor-rig` in a process of its own, without the second that it takes to start."""

import atexit
import functools
import importlib
import itertools
import os
import pkgutil
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack
from pathlib import Path

from inductor_rig.locations import current_folder
from support.forks import PATHS, ForkedProgram

_START = "import sys; sys.path[0] = sys.argv.pop(1); from inductor_rig.cli.program import main; main()"
COMMAND = [sys.executable, "-c", _START, PATHS[0]]
"""Starts it as a new interpreter."""
_READ_AT_START = ("PYTHON", "LD_", "LANG", "LC_", "TZ")
"""The variables that would come too late for a fork."""
_FIRST_VARIABLES = dict(os.environ)


def run_tool(arguments, variables=None, folder=None, timeout=600, command=COMMAND):
    """What `subprocess.run` gives for it. `command` may be `support.simulated.COMMAND` instead."""
    arguments, variables = list(map(str, arguments)), os.environ | (variables or {})
    # A fork server runs one command at a time, so threads cannot share it.
    is_in_thread = threading.current_thread() is not threading.main_thread()
    starts_differently = _read_at_start(variables) != _read_at_start(_FIRST_VARIABLES)
    if is_in_thread or starts_differently or current_folder() is None:
        return subprocess.run(
            [*command, *arguments], capture_output=True, text=True, timeout=timeout, env=variables, cwd=folder
        )
    program = next(_programs())
    with ExitStack() as stack:
        streams = [stack.enter_context(Path(os.devnull).open())]
        streams += [stack.enter_context(tempfile.TemporaryFile("a+")) for _ in ("stdout", "stderr")]
        harnesses = "own" if command == COMMAND else "simulated"
        descriptors = [stream.fileno() for stream in streams]
        program.start([harnesses, *arguments], variables, Path(folder or ".").absolute(), descriptors)
        try:
            assert program.has_ended(within=timeout), f"{arguments} took more than {timeout} seconds"
        finally:
            code = program.kill()
        for stream in streams:
            stream.seek(0)
        return subprocess.CompletedProcess(arguments, code, streams[1].read(), streams[2].read())


def _read_at_start(variables):
    return {name: value for name, value in variables.items() if name.startswith(_READ_AT_START)}


@functools.cache
def _programs():
    """Two take turns, so that a command never has the order of sets that the one before it had."""
    programs = [ForkedProgram(sys.executable, __name__, _FIRST_VARIABLES) for _ in range(2)]
    for program in programs:
        atexit.register(program.close)
    return itertools.cycle(programs)


def preload():
    from inductor_rig.files import MIB, read_text
    from inductor_rig.locations import shipped
    from inductor_rig.reporting.page import rendering

    importlib.import_module("inductor_rig.cli.program")
    for name in ("cli.options", "cli.output", "workflows"):
        package = importlib.import_module(f"inductor_rig.{name}")
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            importlib.import_module(module.name)
    # The first text that is read and the first page that is written take a tenth of a second each.
    read_text(shipped("plans.toml"), MIB)
    templates = rendering._template().environment
    for name in templates.list_templates(["html"]):
        templates.get_template(name)


def main():
    if sys.argv.pop(1) == "simulated":
        importlib.import_module("support.simulated")
    importlib.import_module("inductor_rig.cli.program").main()
