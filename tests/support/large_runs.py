"""Runs of unit tests, stored by the real writers."""

from pathlib import Path

from inductor_rig.results.journal import open_journal, write_manifest
from inductor_rig.results.records import Config, Interval, Job, Result
from inductor_rig.results.runs import HostRecord, Plan, Run
from inductor_rig.results.settings import PytestSettings
from inductor_rig.worker.details.protocol import Details, Usage
from support.nights import STACK

CONFIG = Config(STACK.name, "unit", "", "", "cuda", "accuracy")
START = 1_790_000_000.0


def case(name, status="pass", reason="", gpu="cuda:0", **details):
    settings = PytestSettings(arguments=(name.partition("::")[0],))
    known = {"compiler": "c++ 11", "compiler_variables": {}, "usage": Usage(0.5, memory=len(name)), **details}
    times = {
        "started": START,
        "finished": START + 0.5,
        "intervals": (Interval("shared", START, START + 0.5),),
    }
    place = {"host": "node", "gpu": gpu, "hardware": "H100"}
    return Result(Job(CONFIG, name, settings), status, reason, details=Details(**known), **times, **place)


def names(count, files=3):
    return [
        f"test/f{file}.py::test_dot[{n}-a, x]" for file in range(files) for n in range(file, count, files)
    ]


def stored(folder, results, day=0, **plan):
    """Store a run of the `results`, and give its folder."""
    folder = Path(folder)
    jobs = tuple(dict.fromkeys(result.job for result in results))
    write_manifest(Run(folder, Plan(jobs, **plan), (), (STACK,), START + day * 86400, HostRecord("node")))
    with open_journal(folder) as journal:
        for result in results:
            journal.append(result)
    return folder
