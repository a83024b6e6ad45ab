import errno
import math
import os
import queue
import threading
from pathlib import Path
from unittest.mock import Mock

import pytest

from inductor_rig.errors import InfrastructureError
from inductor_rig.results.findings import Finding, Stage, folder_of, read_finding
from inductor_rig.results.journal import read_run
from inductor_rig.results.records import Job, Result
from inductor_rig.results.settings import Settings
from inductor_rig.worker.details.protocol import Details
from inductor_rig.worker.explain.protocol import Evidence
from inductor_rig.workflows.explain.experiments import ExperimentRunner
from inductor_rig.workflows.explain.store import FindingStore, draft_folder, drafting
from support.nights import written
from support.reported import CONFIG, stored

JOB = Job(CONFIG, "m", Settings(variables={"A_KEY": "SEKRET8"}))
FOUND = Finding(CONFIG, "m", "fail_accuracy", "", Stage.KERNEL, Evidence(has_reproducer=True))


@pytest.fixture
def run(tmp_path):
    stored(tmp_path / "run", [Result(JOB, "fail_accuracy")])
    return read_run(tmp_path / "run")


def explain(run, ending, **files):
    """Explain `JOB` by experiments that write `files` and end in a finding or an exception."""

    def steps():
        for suffix, content in files.items():
            written(draft_folder(run.path, JOB) / f"reproducer.{suffix}", content)
        if isinstance(ending, BaseException):
            raise ending
        return ending
        yield

    session = Mock(environments={CONFIG.stack: Mock(variables={"HF_TOKEN": "SEKRET7"})})
    session.resources.jobs = 1
    session.results.return_value = ()
    investigation = Mock(steps=steps, failure=Result(JOB, "fail_accuracy"))
    with drafting(run.path, print):
        store = FindingStore(run, {JOB: []}, print)
        for finding in ExperimentRunner(session, run.path, math.inf).findings([investigation]):
            store.add(finding)


def files_of(run):
    return {path.name: path.read_text() for path in (run.path / "explain").rglob("*") if path.is_file()}


def test_the_files_of_a_finding_hold_no_secret(run):
    explain(run, FOUND, py="SEKRET7 SEKRET8", pt="\0SEKRET7")
    files = files_of(run)
    assert (files["reproducer.py"], files["reproducer.pt"]) == ("(secret) (secret)", "\0*******")
    assert read_finding(run.path, JOB).is_scrubbed


@pytest.mark.parametrize(
    ("ending", "raised"),
    [
        (KeyboardInterrupt(), KeyboardInterrupt),
        (OSError(errno.ENOSPC, "No space left on device"), InfrastructureError),
    ],
)
def test_an_explanation_that_is_stopped_keeps_the_earlier_finding(run, ending, raised):
    explain(run, FOUND, py="first")
    before = files_of(run)
    with pytest.raises(raised):
        explain(run, ending, py="half")
    assert files_of(run) == before and before.keys() == {"finding.json", "report.md", "reproducer.py"}


def test_only_a_finding_that_is_as_good_replaces_the_earlier_one(run):
    explain(run, FOUND, py="first", pt="tensors")
    before = files_of(run)
    explain(run, Finding(CONFIG, "m", "fail_accuracy", "", Stage.UNKNOWN))
    assert files_of(run) == before

    written(draft_folder(run.path, JOB) / "kernel.py", "left by a killed command")
    explain(run, FOUND, py="second")
    assert files_of(run).keys() == {"finding.json", "report.md", "reproducer.py"}
    assert (folder_of(run.path, JOB) / "reproducer.py").read_text() == "second"


def test_a_second_explanation_waits_and_leaves_the_first_ones_draft_alone(run):
    said = queue.Queue()

    def second():
        with drafting(run.path, said.put):
            Path("second").touch()

    with drafting(run.path, print):
        draft = draft_folder(run.path, JOB) / "reproducer.py"
        written(draft, "first")
        (thread := threading.Thread(target=second)).start()
        assert f"(process {os.getpid()}), which explains" in said.get(timeout=60)
        assert draft.exists() and not Path("second").exists()
    thread.join()
    assert Path("second").exists()


def test_an_experiment_that_the_machine_fails_gives_no_finding():
    full_disk = Result(JOB, "infra_error", "A disk is full.", details=Details(symptom="machine"))
    session = Mock()
    session.resources.jobs = 1
    session.results.return_value = [full_disk]
    with pytest.raises(InfrastructureError, match="A disk is full"):
        list(ExperimentRunner(session, Path("run"), math.inf).findings([]))
