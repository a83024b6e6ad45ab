"""What release 0.2.0 stored must open, whole, in every later one. Never edit the folder.

Beside `models.py`, `stack.toml`, `plans.toml` and the repository `widget` of `format-1`, it was made by:

    nightly --stack stack.toml --plan stored --out run
    accept --run run --baseline expected --reason ... --link ... --expires 2999-12-31
    explain --run run --scenario accuracy
    bisect --stack stack.toml --plan stored --models Miscompiled --component widget --good v1 --bad main
    accuracy --stack stack.toml --plan stored --jobs 1 --out stopped   (SIGTERM after the first result)

Logs, reports, the reproducer and the search's answer were then left out. The folder became /project, and the
host `host`.
"""

import json
import subprocess
from datetime import date
from pathlib import Path

import pytest

from conftest import TEST_HOME
from inductor_rig.results.findings import read_finding
from inductor_rig.results.journal import MANIFEST, RESULTS, read_run, stored_form
from inductor_rig.results.kernel_times import profile_of
from inductor_rig.results.load import open_run
from inductor_rig.results.user_files import changed_since
from inductor_rig.stacks.lock.locked import LockedStack
from inductor_rig.stacks.spec.files import load_stacks
from inductor_rig.suites import plans
from inductor_rig.worker.protocol import to_json
from inductor_rig.workflows.bisect.state import begun, read_search
from support.compatibility import copy_project, lost
from support.runs import statuses_by

STORED = Path(__file__).with_name("release-0.2.0")
WIDGET = Path(__file__).with_name("format-1") / "widget.fast-export"
GOOD_STACK, BAD_STACK = "f1ce183f3af20039", "f37d6899e35d1e67"
CULPRIT = "4658d95319e7630fa152ad02f9a23375c96414a9"
STATUSES = {"Steady": "pass", "Miscompiled": "fail_accuracy"}


@pytest.fixture(autouse=True)
def project(tmp_path):
    copy_project(STORED, tmp_path)


@pytest.fixture
def widget():
    subprocess.run(["git", "init", "-q", "-b", "main", "widget"], check=True)
    subprocess.run(["git", "-C", "widget", "fast-import", "--quiet"], input=WIDGET.read_bytes(), check=True)


@pytest.mark.parametrize(
    "name", ["run", "stopped", f"search/steps/{GOOD_STACK}", f"search/steps/{BAD_STACK}"]
)
def test_every_stored_value_of_a_run_is_read(name):
    run = read_run(Path(name))
    manifest = json.loads(Path(name, MANIFEST).read_text())
    attempts = [json.loads(line) for line in Path(name, RESULTS).read_text().splitlines()]

    assert lost(manifest["plan"]["jobs"], to_json(run.plan.jobs)) == []
    assert lost(manifest["stacks"], to_json(run.stacks)) == []
    assert lost(attempts, to_json([stored_form(result) for result in run.results])) == []
    assert attempts and not any(result.details.other for result in run.results)
    assert changed_since(run.plan.files, run.plan.jobs) == []


def test_the_audit_and_the_timings_are_there():
    steady = {
        result.job.config.scenario: result
        for result in read_run(Path("run")).results
        if result.status == "pass"
    }

    audit = steady["accuracy"].details.audit
    assert (audit.state, audit.checked, audit.worst.kernel) == ("on", 1, "cpp_fused_tanh_0")
    timed = steady["performance"]
    assert (len(timed.metrics["latency"].samples), timed.details.timing_protocol) == (30, 2)
    assert {kernel.name for kernel in profile_of(timed).kernels} == {"aten::addmm", "cpp_fused_tanh_0"}


def test_the_reports_are_made_again_with_the_finding(task):
    done = task("summary", "--run", "run", "--to", "run", "--json")

    assert [config["models"] for config in json.loads(done.out)["configs"]] == [STATUSES, STATUSES]
    run = read_run(Path("run"))
    [finding] = filter(None, (read_finding(run.path, job) for job in run.plan.jobs))
    assert (finding.model, finding.stage, finding.evidence.has_reproducer) == ("Miscompiled", "dynamo", True)
    assert "the reproducer runs the whole model" in Path("run/report.html").read_text()


def test_the_baseline_still_excuses_its_failure(task):
    rows = [result for result in open_run([Path("expected")]).results if result.status != "pass"]
    assert {(row.reason, row.details.link, row.details.expires) for row in rows} == {
        ("Doubles its output", "https://example.com/issues/1", date(2999, 12, 31))
    }
    done = task("gate", "--run", "run", "--baseline", "expected", "--json")
    changes = {(change["model"], change["kind"]) for change in json.loads(done.out)["changes"]}
    assert changes == {("Miscompiled", "known failure")}


def test_the_stack_file_the_lock_and_the_plan_mean_what_they_meant(tmp_path):
    [stack], [record] = load_stacks("stack.toml"), read_run(Path("run")).stacks
    locked = LockedStack.from_document(record.source)

    assert (stack.components["torch"].version, stack.components["widget"].branch) == ("2.13.0", "main")
    assert (locked.digest, locked.document()) == (BAD_STACK, record.source)
    chosen = plans.select("stored", "cpu", {"scenarios": ("accuracy",)})
    assert (chosen.suites, chosen.rules.min_pass) == ((str(tmp_path / "models.py"),), {"inference": 1})


def test_the_search_resumes_to_its_culprit_with_nothing_built(rig, widget):
    assert begun(read_search(Path("search")), Path("search"))[1] == Path("search").resolve()

    # With no index in reach, a build would fail.
    done = rig("resume", "--run", "search", "--json", UV_OFFLINE="1")

    assert (done.returncode, json.loads(done.stdout)["culprit"]) == (0, CULPRIT)
    assert "Measuring" not in done.stderr


def test_the_stopped_run_is_incomplete(task):
    assert task("gate", "--run", "stopped").code in (4, 5)
    assert statuses_by("stopped") == {"Miscompiled": "fail_accuracy", "Steady": "not_run"}


@pytest.mark.heavy
def test_the_stopped_run_resumes_on_the_stack_of_its_lock(rig, widget):
    before = Path("stopped", RESULTS).read_text()

    done = rig("resume", "--run", "stopped", "--gpus", "none", INDUCTOR_RIG_HOME=TEST_HOME)

    assert "1 of 2 jobs are left" in done.stdout + done.stderr
    assert statuses_by("stopped") == STATUSES
    assert Path("stopped", RESULTS).read_text().startswith(before)


def test_the_host_of_a_run_is_stored_as_it_was():
    folder = Path(__file__).parent / "release-0.2.0" / "run"
    host = read_run(folder).host
    assert (host.cores, host.gpus[0].label) == (2, "cpu")
    assert to_json(host) == json.loads((folder / "run.json").read_text())["host"]
