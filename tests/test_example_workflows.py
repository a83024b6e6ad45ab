import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from inductor_rig.cli.program import namespace
from support.reported import result, stored

ROOT = Path(__file__).parents[1]
EXAMPLES = sorted((ROOT / "examples/workflows").glob("*.yml"))
WORKFLOWS = [*EXAMPLES, *sorted((ROOT / ".github/workflows").glob("*.yml"))]


def jobs_of(path):
    return list(yaml.safe_load(path.read_text())["jobs"].values())


def calls_in(step, **variables):
    """The arguments of each call of the tool, once a shell has expanded them."""
    script = step.get("run", "").replace("rig/scripts/run ", "")
    if "inductor-rig " not in script:
        return []
    recorder = r"inductor-rig() { printf '%s\0' " + '"$@"' + r"; printf '\1'; }" + "\n"
    done = subprocess.run(
        ["/bin/bash", "-ec", recorder + script],
        env={**dict.fromkeys(step.get("env", ()), "value"), **variables},
        capture_output=True,
        text=True,
        check=True,
    )
    return [call.split("\0")[:-1] for call in done.stdout.split("\1")[:-1]]


def test_there_is_one_for_each_replaced_workflow_and_the_dashboard_and_the_manual_names_it():
    assert len(EXAMPLES) == 6
    pages = "".join(page.read_text() for page in ROOT.glob("docs/*.md"))
    assert [path.name for path in EXAMPLES if f"../examples/workflows/{path.name}" not in pages] == []


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_every_flag_exists_in_the_task_that_is_called(path):
    calls = [call for job in jobs_of(path) for step in job["steps"] for call in calls_in(step)]
    assert calls
    for task, *words in calls:
        known = {option.flag for option in namespace[task].options}
        assert {word.partition("=")[0] for word in words if word.startswith("--")} <= known


def test_an_input_of_the_nightly_stays_one_argument_and_an_empty_one_is_left_out():
    job, _ = jobs_of(ROOT / "examples/workflows/intel-nightly.yml")
    [step] = (each for each in job["steps"] if each.get("id") == "night")

    [call] = calls_in(step, **dict.fromkeys(step["env"], "") | {"TORCH_REF": "two words; $HOME *"})

    assert call[call.index("--set") :] == ["--set", "torch.commit=two words; $HOME *"]


@pytest.mark.parametrize("path", WORKFLOWS, ids=lambda path: path.stem)
def test_jobs_are_bounded_and_no_expression_reaches_a_shell(path):
    assert yaml.safe_load(path.read_text())["permissions"] == {"contents": "read"}
    for job in jobs_of(path):
        assert job["timeout-minutes"] > 0
        assert [step for step in job["steps"] if "${{" in step.get("run", "")] == []


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_the_job_that_runs_the_code_under_test_has_no_credentials_and_always_keeps_its_run(path):
    [job] = (each for each in jobs_of(path) if "--out" in str(each))
    assert "permissions" not in job
    assert not re.search(r"secrets\.|github\.token", str(job))
    checkouts, uploads = (
        [step for step in job["steps"] if action in step.get("uses", "")] for action in ("checkout", "upload")
    )
    assert {step["with"]["persist-credentials"] for step in checkouts} == {False}
    conditions = {step["if"] for step in uploads} - {"always() && steps.night.outputs.summary"}
    assert conditions == {"always()"}


@pytest.mark.parametrize("name", ["intel-nightly", "dashboard"])
def test_the_nightly_frees_the_disk_after_any_night_and_keeps_the_history(task, name):
    stored(Path("nights/first"), [result("Bert")])
    step = jobs_of(ROOT / f"examples/workflows/{name}.yml")[0]["steps"][-1]

    codes = {(call[0], task(*call).code) for call in calls_in(step, NIGHTS="nights")}

    assert (step["if"], codes, task("gate", "--run", "nights/first").code) == ("always()", {("clean", 0)}, 0)


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not on PATH; conda-forge has it")
def test_actionlint_finds_nothing():
    """It runs shellcheck on every script too, where that is on PATH."""
    labels = ["PVC_E2E", "bm-runner", "a100-runner", "linux.g5.4xlarge.nvidia.gpu"]
    Path("config.yml").write_text(yaml.safe_dump({"self-hosted-runner": {"labels": labels}}))
    done = subprocess.run(
        ["actionlint", "-config-file", "config.yml", *WORKFLOWS], capture_output=True, text=True
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
