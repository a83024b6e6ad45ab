import csv
import ensurepip
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import openpyxl
import pytest

from inductor_rig.results.journal import read_run
from inductor_rig.stacks.source.git_program import redirected
from inductor_rig.stacks.source.recipes import RECIPES
from support.packages import (
    Repository,
    make_torch,
    make_wheel,
    offer_stand_in_torch,
    patch,
    project,
    stack_file,
    torch_files,
)
from support.runs import results_by, statuses_by

ROOT = Path(__file__).parents[3]
STAND_IN = ROOT / "tests" / "dynamo_stand_in"
UPSTREAM = ("--harness", "upstream", "--suite", "huggingface", "--modes", "inference", "--out", "run")


@pytest.fixture(autouse=True)
def small_stack(monkeypatch, tmp_path):
    offer_stand_in_torch(monkeypatch, tmp_path)
    stack_file('[components.torch]\nversion = "2.13.0"', "cpu")
    Path("requirements").mkdir()
    for name in ("upstream", "huggingface", "torchbench"):
        Path("requirements", f"{name}.txt").touch()


def older_harness(*without):
    shutil.copytree(STAND_IN, "older")
    lines = Path("older/common.py").read_text().splitlines(keepends=True)
    Path("older/common.py").write_text(
        "".join(line for line in lines if not any(flag in line for flag in without))
    )
    return ("--harness-dir", "older")


def arguments_of(result):
    return json.loads(re.search("arguments: (.*)", Path("run", result.log).read_text())[1])


def test_every_listed_model_gets_a_verdict_whatever_the_harness_does(rig):
    done = rig("accuracy", "--gpus", "none", *UPSTREAM, "--dtypes", "amp_bf16", "--harness-dir", STAND_IN)

    assert done.returncode == 5, done.stdout + done.stderr
    assert statuses_by("run") == {
        "Fine": "pass",
        "Extra": "pass",
        "Wrong": "fail_accuracy",
        "TooLarge": "pass_due_to_skip",
        "Segfaults": "crashed",
        "Vanishes": "crashed",
        "Installs": "crashed",
        "HubDown": "infra_error",
        "Uncompiled": "not_compiled",
        "DiesAfterwards": "crashed",
    }
    found = results_by("run")
    assert "may not change the stack" in found["Installs"].reason
    expected = [
        "--accuracy",
        "-d",
        "cpu",
        "--backend=inductor",
        "--inference",
        "--amp",
        "--amp-dtype",
        "bfloat16",
    ]
    assert arguments_of(found["Fine"])[:-1] == [*expected, "--only=Fine"]


def test_a_token_among_the_arguments_reaches_the_harness_and_no_file(rig):
    options = ("--harness-dir", STAND_IN, "--models", "Fine", "--harness-args=--token SEKRET7")
    done = rig("accuracy", "--gpus", "none", *UPSTREAM, *options)

    assert done.returncode == 0, done.stdout + done.stderr
    everything = b"".join(path.read_bytes() for path in Path("run").rglob("*") if path.is_file())
    assert b"token of 7 characters" in everything and b"SEKRET7" not in everything


def test_a_pass_for_want_of_memory_beside_other_jobs_is_not_taken(rig, tmp_path):
    options = ("--harness-dir", STAND_IN, "--models", "Wrong")
    done = rig("accuracy", "--gpus", "none", *UPSTREAM, *options, STAND_IN_SHORTAGE=str(tmp_path / "marker"))

    assert done.returncode == 4, done.stdout + done.stderr
    attempts = [(each.status, each.void) for each in read_run(Path("run")).results]
    assert attempts == [("OOM", True), ("fail_accuracy", False)]


@pytest.mark.parametrize(("alone", "verdict"), [(False, "OOM"), (True, "finished")])
def test_a_shortage_that_only_the_allocator_saw_voids_a_shared_attempt(alone, verdict):
    Path("torch.py").write_text("class cuda:\n    memory_stats = lambda: {'num_ooms': 1}\n")
    Path("harness.py").write_text("import torch\n")
    parameters = {"script": str(Path("harness.py").resolve()), "arguments": [], "timed": False}
    request = {"runner": "script", "parameters": parameters, "device": "cuda", "alone": alone}
    code = f"from inductor_rig.worker.process import run; run({request!r})"

    variables = os.environ | {"PYTHONPATH": str(ROOT / "src")}
    done = subprocess.run([sys.executable, "-c", code], env=variables, capture_output=True, text=True)

    assert done.stderr.splitlines()[-1].partition(":")[0] == verdict


@pytest.mark.parametrize("attached", [True, False])
def test_a_harness_whose_reference_does_not_fit_even_alone_does_not_pass(attached):
    Path("harness.py").write_text(
        "import logging\ntry:\n    raise RuntimeError('CUDA out of memory.')\n"
        f"except Exception:\n    logging.warning('checking the cosine alone', exc_info={attached})\n"
    )
    parameters = {"script": str(Path("harness.py").resolve()), "arguments": [], "timed": False}
    request = {"runner": "script", "parameters": parameters, "device": "cpu", "alone": True}
    code = f"from inductor_rig.worker.process import run; run({request!r})"

    variables = os.environ | {"PYTHONPATH": str(ROOT / "src")}
    done = subprocess.run([sys.executable, "-c", code], env=variables, capture_output=True, text=True)

    assert done.stderr.splitlines()[-1].startswith("OOM: the harness ran out of memory for its reference")


def test_a_performance_job_holds_its_gpu_throughout(rig):
    options = ("--harness-dir", STAND_IN, "--models", "Fine,Extra,Wrong", "--jobs", "3")
    assert rig("perf", "--gpus", "none", *UPSTREAM, *options, STAND_IN_SECONDS="0.3").returncode == 4

    found = results_by("run")
    assert (found["Fine"].value("speedup"), found["Wrong"].status) == (1.5, "fail_to_run")
    logs = (Path("run", each.log).read_text() for each in found.values())
    moments = sorted(tuple(map(float, re.search(r"worked: (\S+) (\S+)", log).groups())) for log in logs)
    assert moments[0][1] <= moments[1][0] and moments[1][1] <= moments[2][0]


def test_an_amp_dtype_that_the_harness_cannot_honour_is_refused_unless_the_stack_vouches_for_it(rig):
    options = (
        "accuracy",
        "--gpus",
        "none",
        *UPSTREAM,
        *older_harness("--amp-dtype", "--inference"),
        "--models",
        "Fine",
    )

    refused = rig(*options, "--dtypes", "amp_fp16")
    declared = rig(*options, "--dtypes", "amp_fp16", "--set", "env.INDUCTOR_AMP_DT=bfloat16")

    assert (refused.returncode, "cannot run amp_fp16 on cpu" in refused.stderr) == (2, True)
    assert declared.returncode == 0, declared.stderr
    assert arguments_of(results_by("run")["Fine"])[:-2] == [
        "--accuracy",
        "-d",
        "cpu",
        "--backend=inductor",
        "--amp",
    ]
    assert "has no --freezing" in rig(*options, "--freezing").stderr


def harness_files():
    return {
        f"benchmarks/dynamo/{path.name}": path.read_text() for path in STAND_IN.iterdir() if path.is_file()
    }


@pytest.mark.parametrize(("patched", "is_a_wheel"), [(False, False), (True, False), (True, True)])
def test_the_harness_is_that_of_the_stacks_own_torch_commit(rig, monkeypatch, patched, is_a_wheel):
    torch = Repository(Path("pytorch").resolve())
    listing = "benchmarks/dynamo/huggingface_models_list.txt"
    commit = torch.commit(
        {**project("torch", "2.13.0+cpu", torch_files("2.13.0+cpu")), **harness_files(), listing: "Then,1\n"}
    )
    torch.commit({listing: "Later,1\n"})
    Path("mine.patch").write_text(patch(listing, "Then,1", "Patched,1"))
    overrides = [f"--set=torch.repo={torch}", f"--set=torch.commit={commit}"]
    if is_a_wheel:
        files = torch_files("2.13.0+cpu", commit) | {"torch/extra.py": "A = 1\n"}
        overrides = [f"--set=torch.wheel={make_wheel('own', 'torch', '2.13.0+cpu', files)}"]
        with Path("mine.patch").open("a") as file:
            file.write(patch("torch/extra.py", "A = 1", "A = 2"))
        for name, value in redirected({}, RECIPES["torch"].repo, torch.path).items():
            monkeypatch.setenv(name, value)
    overrides += ["--set=torch.patches=mine.patch"] * patched

    done = rig("accuracy", "--gpus", "none", *UPSTREAM, *overrides)

    assert done.returncode == 0, done.stderr
    assert set(statuses_by("run")) == {"Extra", "Patched" if patched else "Then"}


INSTALLER = """
import pathlib, subprocess, sys
subprocess.check_call([sys.executable, "-m", "pip", "install", "needed-by-" + sys.argv[-1]])
"""
USERBENCHMARK = """
import json, pathlib, sys, needed_by_launch
(folder := pathlib.Path(".userbenchmark", sys.argv[1])).mkdir(parents=True, exist_ok=True)
(folder / "metrics-20260101000000.json").write_text(json.dumps({"metrics": {"overhead": 2.5}}))
"""


@pytest.fixture
def torchbench():
    # Its installer needs a real pip, and no index is in reach here.
    pips = [
        *Path(ensurepip.__file__).parent.glob("_bundled/pip-*.whl"),
        *Path("/usr/share/python-wheels").glob("pip-*.whl"),
    ]
    shutil.copy(pips[0], "links")
    for name in ("alpha", "beta", "launch"):
        make_wheel("links", f"needed-by-{name}", "1.0")
    repository = Repository(Path("benchmark").resolve())
    models = {
        f"torchbenchmark/models/{name}/__init__.py": f"import needed_by_{name}" for name in ("alpha", "beta")
    }
    extras = {
        "install.py": INSTALLER,
        "run_benchmark.py": USERBENCHMARK,
        "userbenchmark/launch/__init__.py": "",
    }
    repository.commit({**models, **extras})
    return repository


def test_torchbench_installs_only_the_chosen_models_and_beside_the_stack(rig, torchbench):
    overrides = (f"--set=torchbench.repo={torchbench}", "--set=torchbench.install=false")
    options = (
        "--harness",
        "upstream",
        "--harness-dir",
        STAND_IN,
        "--suite",
        "torchbench",
        "--models",
        "alpha",
    )

    done = rig("accuracy", "--gpus", "none", *options, *overrides)

    assert done.returncode == 0, done.stdout + done.stderr
    home = Path(os.environ["INDUCTOR_RIG_HOME"])
    installed = [path.relative_to(home) for path in home.rglob("needed_by_*-1.0.dist-info")]
    assert [(path.parts[0], path.name) for path in installed] == [
        ("checkouts", "needed_by_alpha-1.0.dist-info")
    ]
    [stack] = read_run(Path("reports/latest")).stacks
    assert stack.packages["needed-by-alpha"].startswith("1.0 ") and "torch" in stack.packages


def test_a_pull_request_runs_torchbench_models_and_a_userbenchmark_from_its_branch(rig, torchbench):
    torchbench.git("checkout", "-q", "-b", "v2/fix")
    branch = torchbench.commit({"notes": "on the branch"})
    torchbench.git("checkout", "-q", "main")
    widget = Repository(Path("widget").resolve())
    widget.commit(project("widget", "1.0", {"widget.py": ""}))
    Path("body").write_text("RUN_TORCHBENCH: beta, launch,\r\nTORCHBENCH_BRANCH: v2/fix\r\n")
    overrides = (f"--set=torchbench.repo={torchbench}", f"--set=widget.repo={widget}")
    refs = ("--component", "widget", "--base-ref", "main", "--head-ref", "main", "--body", "body")

    done = rig(
        "pr",
        "--gpus",
        "none",
        *refs,
        *overrides,
        "--harness-dir",
        STAND_IN,
        "--modes",
        "inference",
        "--out",
        "run",
    )

    assert done.returncode == 0, done.stdout + done.stderr
    assert {job.model for job in read_run(Path("run")).plan.jobs} == {"beta", "launch"}
    assert {stack.commits["torchbench"] for stack in read_run(Path("run")).stacks} == {branch}
    assert re.search(r"launch: overhead .*\+0.0%.*not gated", Path("run/comment.md").read_text())


def test_four_drop_in_calls_at_once_share_one_inductor_log(rig, monkeypatch):
    shutil.copytree(STAND_IN, "benchmarks/dynamo")
    Path("benchmarks/dynamo/huggingface_models_list.txt").write_text("Fine,1\nTooLarge,1\nVanishes,1\n")
    subprocess.run([sys.executable, "-m", "uv", "venv", "-q", "active"], check=True)
    subprocess.run(
        [
            sys.executable,
            "-m",
            "uv",
            "pip",
            "install",
            "-q",
            "-p",
            "active",
            make_torch("more", "2.13.0+cpu"),
        ],
        check=True,
    )
    Path("active/bin/inductor-rig").write_text(f'#!/bin/sh\nexec {shlex.join(rig.command)} "$@"\n')
    Path("active/bin/inductor-rig").chmod(0o755)
    monkeypatch.setenv("PATH", str(Path("active/bin").resolve()), prepend=os.pathsep)
    calls = [
        "amp_bf16 inference accuracy cpu 0 static 2 0",
        "amp_bf16 inference accuracy cpu 1 static 2 1",
        "amp_fp16 training accuracy cpu 2",
        "amp_fp16 training performance cpu 3 dynamic",
    ]

    started = [
        subprocess.Popen([ROOT / "scripts/inductor_xpu_test.sh", "huggingface", *each.split()])
        for each in calls
    ]
    assert {each.wait() for each in started} <= {0, 4}
    subprocess.run(
        [sys.executable, ROOT / "scripts/inductor_perf_summary.py", "-s", "huggingface", "-p", "amp_fp16"],
        check=True,
    )

    assert len({path.resolve() for path in Path("reports").glob("*/results.jsonl")}) == 4
    log = Path("inductor_log/huggingface")
    stems = ["amp_bf16/inductor_huggingface_amp_bf16_inference_cpu_accuracy"]
    stems += [
        f"amp_fp16/inductor_huggingface_amp_fp16_training_cpu_{each}" for each in ("accuracy", "performance")
    ]
    expected = [f"{stem}.{suffix}" for stem in stems for suffix in ("csv", "log")]
    workbook = "Inductor_huggingface_E2E_Test_Report.xlsx"
    assert sorted(str(path.relative_to(log)) for path in log.rglob("*.*")) == [workbook, *expected]
    rows = csv.DictReader((log / f"{stems[0]}.csv").read_text().splitlines())
    assert {row["name"]: row["accuracy"] for row in rows} == {
        "Fine": "pass",
        "Extra": "pass",
        "Reformer": "pass",
        "TooLarge": "pass_due_to_skip",
        "Vanishes": "crashed",
    }
    assert "amp_fp16_training" in openpyxl.load_workbook(log / workbook).sheetnames
