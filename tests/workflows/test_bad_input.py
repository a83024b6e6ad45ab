import json
import os
from pathlib import Path

import pytest

from inductor_rig.errors import InputError
from support.gpus import simulate_gpus


@pytest.fixture(autouse=True)
def no_gpus(monkeypatch, tmp_path_factory):
    simulate_gpus(monkeypatch, tmp_path_factory.mktemp("none"), count=0)


def nothing_was_built():
    return not list(Path(os.environ["INDUCTOR_RIG_HOME"]).glob("envs/*")) and not Path("reports").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("accuracy --models BertForMaskedML", "Did you mean BertForMaskedLM"),
        ("accuracy --dtypes bf16", "Did you mean"),
        ("accuracy --suite hugginface", "Did you mean huggingface"),
        ("accuracy --suite absent.py", "No such file"),
        ("accuracy --suite torchbench", "--harness upstream"),
        ("accuracy --plan nighly", "Did you mean nightly"),
        ("accuracy --stack cpuu", "cpu"),
        ("accuracy --set torch.verison=2", "version"),
        ("accuracy --gpus 3-0", "Did you mean 0-3"),
        ("accuracy --gpus 0-999999999", "found no GPU"),
        ("perf --gpus 0-3", "found no GPU"),
        ("accuracy --env CUDA_VISIBLE_DEVICES=3", "--gpus or --device"),
        ("accuracy --jobs 0", "1 or more"),
        ("accuracy --timeout nan", "above 0"),
        ("accuracy --shard 4/4", "I from 0"),
        ("accuracy --min-pass trainig=2", "Did you mean training"),
        ("accuracy --baseline absent", "absent"),
        ("accuracy --backend absent.py:f", "No such file"),
        ("accuracy --python /no/python", "no interpreter"),
        ("accuracy --harness-args=-n10", "--harness upstream"),
        ("resume --run .", "not a run"),
        ("repro --run .", "is not a run"),
    ],
)
def test_bad_input_is_refused_before_anything_is_built(rig, arguments, message):
    done = rig(*arguments.split())
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr and "Traceback" not in done.stderr
    assert nothing_was_built()


def test_a_missing_compiler_is_refused(rig):
    done = rig("accuracy", CXX="/no/compiler")
    assert (done.returncode, "/no/compiler" in done.stderr, nothing_was_built()) == (2, True, True)


def test_an_existing_folder_is_never_overwritten(rig):
    Path("out").mkdir()
    Path("out/mine.txt").write_text("precious")
    assert (
        rig("accuracy", "--out", "out").returncode
        == rig("accuracy", "--out", "out/mine.txt/x").returncode
        == 2
    )
    assert [path.read_text() for path in Path("out").iterdir()] == ["precious"]


@pytest.mark.parametrize("flag", ["--dry-run", "--dry"])
def test_a_dry_run_names_the_plan_and_its_jobs_and_builds_nothing(rig, flag):
    done = rig("accuracy", flag)
    assert "Plan smoke" in done.stdout and "6 jobs" in done.stdout and "estimated" in done.stdout
    assert nothing_was_built()


def test_with_gpus_the_default_is_the_nightly_plan(rig, monkeypatch, tmp_path):
    simulate_gpus(monkeypatch, tmp_path, count=4)
    done = rig("perf", "--gpus", "0-3", "--dry-run", "--json")
    jobs = json.loads(done.stdout)["jobs"]
    assert "Plan nightly (performance) on 4 × NVIDIA H100" in done.stderr
    assert (len(jobs), {(job["stack"], job["device"]) for job in jobs}) == (180, {("cuda", "cuda")})
    assert [job["seconds"] for job in jobs] == sorted((job["seconds"] for job in jobs), reverse=True)


def test_a_run_is_announced_with_its_own_suite_and_versions(task):
    Path("ours.py").write_text("def get_example_inputs(): ...\ndef model(x): ...")
    changes = ("--set", "torch.version=2.14.1", "--set", "env.PLACE=private")
    first = task("accuracy", "--gpus", "none", "--suite", "ours.py", *changes, "--dry-run").out.splitlines()[
        0
    ]
    assert first.startswith("Suite ours.py (accuracy) on the CPU")
    assert first.endswith("stack cpu with torch.version=2.14.1, env.PLACE set.")


@pytest.mark.parametrize(
    ("name", "component", "is_noted"),
    [("accuracy", "triton", True), ("kernels", "triton", False), ("accuracy", "torch", False)],
)
def test_models_on_the_cpu_are_said_not_to_compare_tritons(task, name, component, is_noted):
    done = task(name, "--gpus", "none", "--set", f"{component}.version=3.8.0,3.9.0", "--dry-run")
    assert (done.code, "do not compare the Tritons" in done.out) == (0, is_noted)


def test_a_runs_folder_is_named_after_its_own_suite(task, monkeypatch):
    def refuse(spec, progress):
        raise InputError(spec.label)

    monkeypatch.setattr("inductor_rig.workflows.new_run.run", refuse)
    Path("ours.py").write_text("def get_example_inputs(): ...\ndef model(x): ...")
    assert "error: ours-accuracy" in task("accuracy", "--gpus", "none", "--suite", "./ours.py").err
    assert "error: smoke-accuracy" in task("accuracy", "--gpus", "none").err
