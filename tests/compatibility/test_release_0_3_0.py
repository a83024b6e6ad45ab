"""What release 0.3.0 stored must open, whole, in every later one. Never edit the folder.

Beside `models.py`, `many_tests.py`, `stack.toml` and `plans.toml`, it was made by:

    nightly --stack stack.toml --plan stored --out run
    unit-tests --python P --suite many_tests.py --shard 0/2000 --out large
    unit-tests --python P --suite many_tests.py --shard 1/2000 --out stopped   (SIGTERM after two results)
    accuracy --python P --suite tests/models/triton_kernels.py --models RowTotals --record corpus ...
    accept --run FUZZ --baseline fuzz-expected --models ...   (of a run of `fuzz` on an H200)

Logs and reports were then left out. The folder became /project, P /stack/bin/python, and the host `host`.
"""

import csv
import json
from pathlib import Path

import pytest

from inductor_rig.analysis.gates.stored_verdict import read_verdict
from inductor_rig.results.journal import MANIFEST, RESULTS, read_run, stored_form
from inductor_rig.results.rules import Rules
from inductor_rig.results.user_files import changed_since
from inductor_rig.stacks.lock.locked import LockedStack
from inductor_rig.stacks.provision import adopt
from inductor_rig.stacks.spec.files import load_stacks
from inductor_rig.suites import plans
from inductor_rig.suites.planning import make_plan
from inductor_rig.worker.corpus.protocol import Corpus
from inductor_rig.worker.fuzz.protocol import RandomProgram
from inductor_rig.worker.protocol import to_json
from inductor_rig.workflows.fuzz import with_accepted_causes
from support.compatibility import copy_project, lost
from support.kernels import GPU
from support.runs import statuses_by

STORED = Path(__file__).with_name("release-0.3.0")
KERNEL = "triton_per_fused_add_neg_sum"


@pytest.fixture(autouse=True)
def project(tmp_path):
    copy_project(STORED, tmp_path)


@pytest.fixture(scope="session")
def stack_python(cpu_stack_with):
    """It has pytest and Triton."""
    return cpu_stack_with("bench", "triton_interpreter")


def manifest_of(name):
    return json.loads(Path(name, MANIFEST).read_text())


def squares(*numbers):
    return [f"many_tests.py::test_square[{number}]" for number in numbers]


@pytest.mark.parametrize(
    ("name", "version", "verdict"),
    [("run", 1, "passed"), ("large", 2, "passed"), ("stopped", 2, "incomplete")],
)
def test_every_stored_value_of_a_run_is_read_and_its_verdict_stays(task, name, version, verdict):
    run, manifest = read_run(Path(name)), manifest_of(name)
    attempts = [json.loads(line) for line in Path(name, RESULTS).read_text().splitlines()]
    for attempt in attempts:
        attempt.pop("context", None)

    assert manifest["format"] == version
    assert lost(manifest["stacks"], to_json(run.stacks)) == []
    assert lost(attempts, to_json([stored_form(result) for result in run.results])) == []
    assert changed_since(run.plan.files, run.plan.jobs) == []
    assert read_verdict(run).verdict == verdict
    summary = json.loads(task("summary", "--run", name, "--to", "reports", "--json").out)
    # Judged again, one shard lacks the others.
    assert summary["verdict"] == ("incomplete" if run.plan.shard else verdict)


def test_a_large_run_has_its_grouped_jobs_and_the_facts_that_its_lines_share():
    run = read_run(Path("large"))
    assert statuses_by("large") == dict.fromkeys(squares(0, 2792, 4592, 6392, 8192, 9993), "pass")
    assert {(each.host, each.hardware, each.details.cache) for each in run.results} == {
        ("host", "AMD EPYC", "shared")
    }
    assert lost(manifest_of("large")["plan"]["shard"], to_json(run.plan.shard)) == []


def test_the_stopped_large_run_resumes(on_torch, stack_python):
    # The interpreter that it began with is gone, so this one takes its place.
    manifest, record = manifest_of("stopped"), adopt(str(stack_python), "cpu").record
    manifest["stacks"][0] |= {"source": record.source, "digest": record.digest}
    Path("stopped", MANIFEST).write_text(json.dumps(manifest))
    before = Path("stopped", RESULTS).read_text()

    done = on_torch("resume", "--run", "stopped", "--jobs", 1)

    assert (done.returncode, "4 of 6 jobs are left" in done.stdout + done.stderr) == (0, True), done.stderr
    assert statuses_by("stopped") == dict.fromkeys(squares(2793, 4593, 6393, 8193, 9994, 10000), "pass")
    assert Path("stopped", RESULTS).read_text().startswith(before)


def test_the_lock_keeps_its_hashes_and_the_files_that_extend_mean_what_they_meant(tmp_path):
    [stack], [record] = load_stacks("stack.toml"), read_run(Path("run")).stacks
    locked = LockedStack.from_document(record.source)

    assert (locked.has_digest("e049c9a8c6c68e77"), lost(record.source, locked.document())) == (True, [])
    assert (stack.device, "torch" in stack.components) == ("cpu", True)
    chosen = plans.select("stored", "cpu", {"scenarios": ("accuracy",)})
    assert (chosen.suites, chosen.rules.min_pass) == ((str(tmp_path / "models.py"),), {"": "50%"})


def test_each_cause_of_the_fuzz_baseline_is_planned_again_with_its_whole_program():
    [table] = Path("fuzz-expected").iterdir()
    rows = [row for row in csv.DictReader(table.read_text().splitlines()[2:]) if row["program"]]
    given = {"scenarios": ("accuracy",), "programs": 1, "rules": Rules(baseline="fuzz-expected")}

    plan = make_plan(with_accepted_causes(plans.select("fuzz", "cuda", given)), [GPU])

    causes = {job.model: job.settings.accepted for job in plan.jobs if job.settings.accepted}
    assert len(causes) == len(rows) == 3
    for row in rows:
        cause = causes[row["name"]]
        assert (cause.status, cause.signature) == (row["status"], row["signature"])
        assert list(cause.traits) == row["traits"].split()
        assert lost(json.loads(row["program"]), to_json(RandomProgram.from_text(cause.program))) == []


def test_the_corpus_is_whole_and_its_kernel_passes(on_torch):
    [kernel] = Corpus(Path("corpus")).whole_index().kernels.values()
    assert (kernel.name, kernel.configs, kernel.launches) == (KERNEL, 3, {"RowTotals float32 inference": 2})

    done = on_torch("replay", "--corpus", "corpus", "--jobs", 1, "--out", "replayed")

    assert (done.returncode, list(statuses_by("replayed").values())) == (0, ["pass"]), done.stdout
