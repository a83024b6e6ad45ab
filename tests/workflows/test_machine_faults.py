"""Faults of the machine, with real torch and a real compiler behind a script that misbehaves on request."""

import json
import shutil
from pathlib import Path

import pytest

from inductor_rig.results.journal import read_run

SUITE = """
import torch
class Tiny(torch.nn.Module):
    def forward(self, values): return (values * 2).sin()
    def get_example_inputs(self): return (torch.rand(8, 64) + 1,)
"""
LAUNCHER = """#!/bin/bash
trouble="$(dirname "$0")/trouble"
[ -e "$trouble" ] && . "$trouble"
exec "$@"
"""
FULL_DISK = """case "$*" in *scratch-*.so*) echo "ld: No space left on device"; exit 1;; esac"""
TRIAL_BUILD = (
    """for word; do case $word in *.cpp) grep -qs __avx_chk "$word" && { echo "%s"; exit 1; };; esac; done"""
)
JOB = ("--suite", "suite.py", "--dtypes", "float32", "--modes", "inference")


class Machine:
    """Its home and its temporary folder have a space in their paths, and its CXX has a launcher."""

    def __init__(self, folder, python):
        self.folder, self.python = folder, python
        (folder / "job 7").mkdir()
        (folder / "launch").write_text(LAUNCHER)
        (folder / "launch").chmod(0o755)
        self.home = folder / "rig home"
        self.variables = {
            "INDUCTOR_RIG_HOME": str(self.home),
            "TMPDIR": str(folder / "job 7"),
            "CXX": f"{folder / 'launch'} g++",
        }

    def misbehave(self, script):
        (self.folder / "trouble").write_text(script)

    def accuracy(self, rig, out, **variables):
        options = ("--python", self.python, "--gpus", "none", "--out", out)
        done = rig("accuracy", *JOB, *options, **self.variables | variables)
        assert Path(out).exists(), done.stderr
        return done, read_run(Path(out)).outcomes[0].result


@pytest.fixture(scope="module")
def shared_machine(tmp_path_factory, stack_python):
    return Machine(tmp_path_factory.mktemp("machine"), stack_python)


@pytest.fixture
def machine(shared_machine):
    Path("suite.py").write_text(SUITE)
    shared_machine.misbehave("")
    return shared_machine


def test_a_full_disk_is_no_bug_of_pytorch_and_resume_finishes_the_run(machine, rig):
    machine.misbehave(FULL_DISK)
    done, result = machine.accuracy(rig, "run")
    assert (done.returncode, result.status) == (5, "infra_error"), done.stdout
    said = " ".join(done.stdout.split())
    assert "disk is full" in said and "Free some space" in said
    rig("explain", "--run", "run", **machine.variables)
    assert not list(Path("run").rglob("report.md"))

    machine.misbehave("")
    resumed = rig("resume", "--run", "run", **machine.variables)
    assert resumed.returncode == 0, resumed.stdout
    details = read_run(Path("run")).outcomes[0].result.details
    assert details.compiler.startswith("g++") and details.vector_isa not in ("", "scalar")
    assert not list(machine.home.rglob("*.part"))


def test_a_damaged_trial_build_never_leads_to_scalar_code(machine, rig):
    if not list(machine.home.rglob("*.so")):
        machine.accuracy(rig, "first")
    for library in machine.home.rglob("*.so"):
        library.write_bytes(b"")
    machine.misbehave(TRIAL_BUILD % "it went wrong")
    done, result = machine.accuracy(rig, "run")
    assert (done.returncode, result.started) == (5, None)
    assert "but Inductor generates scalar code" in result.reason and "ATEN_CPU_CAPABILITY" in result.reason
    assert "it went wrong" in Path("run", result.log).read_text()


@pytest.mark.heavy
def test_scalar_code_is_allowed_on_request(machine, rig):
    done, result = machine.accuracy(rig, "run", ATEN_CPU_CAPABILITY="default")
    assert (done.returncode, result.details.vector_isa) == (0, "scalar")
    assert result.details.compiler_variables == {"ATEN_CPU_CAPABILITY": "default"}


@pytest.mark.heavy
def test_vector_headers_that_do_not_compile_are_the_stacks_failure(machine, rig):
    shutil.rmtree(machine.home, ignore_errors=True)
    [torch] = machine.python.parents[1].glob("lib/*/site-packages/torch")
    machine.misbehave(TRIAL_BUILD % f"{torch}/include/ATen/cpu/vec/vec.h:1:1: error: expected a type")
    done, result = machine.accuracy(rig, "run")
    assert (done.returncode, result.status) == (4, "fail_to_run")
    assert "vec.h does not compile" in result.reason


def test_a_compiler_that_builds_nothing_is_the_machines_fault_for_doctor_too(machine, rig):
    machine.misbehave("""case "$*" in *" -o "*) echo "licence server is down"; exit 1;; esac""")
    options = ("--compile", "--python", machine.python, "--gpus", "none", "--json")
    findings = json.loads(rig("doctor", *options, **machine.variables).stdout)["findings"]
    faults = {finding["topic"]: finding["text"] for finding in findings if finding["level"] == "fault"}
    assert "licence server is down" in faults["compiler"] and "licence server is down" in faults["kernel"]


def test_a_removed_current_folder_is_no_bug_of_pytorch(machine, rig, tmp_path, monkeypatch):
    suite, out, here = (tmp_path / name for name in ("suite.py", "run", "here"))
    suite.write_text(f"import os, shutil\nshutil.rmtree({str(here)!r}, True)\nos.getcwd()\n{SUITE}")
    here.mkdir()
    monkeypatch.chdir(here)
    options = ("--python", machine.python, "--gpus", "none", "--out", out)
    done = rig("accuracy", "--suite", suite, *JOB[2:], *options, **machine.variables)
    [outcome] = read_run(out).outcomes
    assert (done.returncode, outcome.result.status) == (5, "infra_error"), done.stdout + done.stderr
    assert "has been removed" in outcome.result.reason and f"resume --run {out}" in done.stdout
    assert "The current folder has been removed" in rig("accuracy", "--dry-run").stderr
