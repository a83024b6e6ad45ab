import io
import os
import sys
from contextlib import closing
from dataclasses import replace

import pytest

from inductor_rig.cli.output import progress
from inductor_rig.cli.output.progress import TerminalProgress
from inductor_rig.devices.discovery import select_gpus, this_machine
from inductor_rig.devices.leases import Lease, LeaseTable
from inductor_rig.engine.capacity import Capacity
from inductor_rig.engine.resources import Activity
from support import reported
from support.large_runs import case, names


def shown(results):
    display = TerminalProgress(json_on_stdout=False)
    display.begin([result.job for result in results])
    for result in results:
        display.finished(result)
    display.end()


def test_a_few_models_have_a_line_each(capsys):
    shown([case("Bert"), case("T5", "crashed")])
    lines = capsys.readouterr().out.splitlines()
    assert [line.split()[:3] for line in lines] == [["[1/2]", "pass", "Bert"], ["[2/2]", "crashed", "T5"]]


def test_unit_tests_are_counted(capsys):
    shown([case("a.py::one"), case("a.py::two", "pass_due_to_skip"), case("a.py::three", "crashed")])
    failure, counts = capsys.readouterr().out.splitlines()
    assert failure.startswith("[3/3] crashed  a.py::three")
    assert counts.startswith("3 of 3 done, 1 passed, 1 failed, 1 skipped, 0 without a verdict")


def test_only_the_first_of_many_failures_have_a_line(capsys):
    shown([case(f"program-{number}", "crashed") for number in range(1000)])
    lines = capsys.readouterr().out.splitlines()
    assert (len(lines), lines[-1].split(", 0 skipped")[0]) == (
        22,
        "1,000 of 1,000 done, 0 passed, 1,000 failed",
    )


def test_a_log_gets_the_counts_now_and_then(capsys, monkeypatch):
    display = TerminalProgress(json_on_stdout=False)
    display.begin([case(name).job for name in names(1000)])
    running = [Activity(case(name).job, "cuda:0", seconds, "") for seconds, name in enumerate(names(3))]
    display.update(running, "")
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_COUNTS", -1)
    display.update(running, "")
    [line] = capsys.readouterr().out.splitlines()
    assert line.startswith("0 of 1,000 done") and line.endswith(f"; running {names(3)[2]}")


def test_a_terminal_gets_a_bar(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr(sys, "stdout", terminal := Terminal())
    monkeypatch.delenv("CI", raising=False)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "160")
    display = TerminalProgress(json_on_stdout=False)
    display.begin([case(name).job for name in names(1000)])
    for name in names(500):
        display.finished(case(name))
    display._last_drawn -= 1
    display.update([Activity(case(name).job, "cuda:0", 1, "") for name in names(64)], "")
    display.end()
    text = terminal.getvalue()
    assert "━" in text and "64 running" in text and "500 of 1,000 done, 500 passed" in text
    assert text.count("\n") < 10


def test_a_line_has_only_what_tells_its_job_from_the_others(capsys):
    on_cpu = [
        replace(reported.result("T5", stack="cpu", device="cpu", mode=mode), gpu="cpu") for mode in "ab"
    ]
    shown(on_cpu)
    shown([replace(reported.result("T5", stack=stack), gpu="xpu:1") for stack in ("old", "new")])
    lines = capsys.readouterr().out.splitlines()
    assert lines[1::2] == ["[2/2] pass  T5  b, 0 s", "[2/2] pass  T5  new, on xpu:1, 0 s"]


@pytest.mark.parametrize(("cores", "lacking"), [(1, "a core"), (2, "memory")])
def test_a_command_that_waits_says_for_what_and_for_whom(capsys, monkeypatch, cores, lacking):
    monkeypatch.setattr(sys, "argv", ["/bin/inductor-rig", "perf", "--env", "TOKEN=secret"])
    machine = replace(this_machine(), cores=cores, cpu_groups=(frozenset(range(cores)),))
    with closing(LeaseTable()) as busy, closing(LeaseTable()) as waiting:
        with busy.transaction():
            busy.own.leases.append(Lease("cpu", machine.memory, 0))
        with waiting.transaction() as others:
            capacity = Capacity(machine, waiting.own, others, None, {})
    capacity.has_turn()
    capacity.note_starving(select_gpus("none", "cpu"))
    display = TerminalProgress(json_on_stdout=False)
    for _ in range(2):
        display.update([], capacity.waiting_for)
    holder = f"`inductor-rig perf` (process {os.getpid()})"
    assert capsys.readouterr().out == f"Waiting for {lacking}, in use by {holder}.\n"
