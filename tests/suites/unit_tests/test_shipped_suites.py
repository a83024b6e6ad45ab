"""The suites that are known by name. Their repositories are small ones of the same layout."""

import json
from pathlib import Path

from support.packages import Repository, make_torch, make_triton
from support.runs import results_by

TORCH_TESTS = {
    "pytest.ini": "[pytest]\nxfail_strict = True",
    "test/conftest.py": "",
    "test/inductor/test_analysis.py": (
        "import os\ndef test_device(): assert os.environ['PYTORCH_TESTING_DEVICE_ONLY_FOR'] == 'cpu'"
    ),
}
TRITON_TESTS = {
    "pytest.ini": "[pytest]",
    "python/conftest.py": "def pytest_addoption(parser): parser.addoption('--device', default='cuda')",
    "python/triton/__init__.py": "raise ImportError('the sources hide the wheel')",
    "python/test/unit/language/test_core.py": (
        "import triton\ndef test_device(request): assert request.config.getoption('--device') == 'cpu'"
    ),
}
WRONG_LOWERING = """
import torch
from torch._inductor.lowering import lowerings
lowerings[torch.ops.aten.erf.default] = lowerings[torch.ops.aten.tanh.default]
"""


def test_the_tests_of_inductor_and_triton_come_from_the_stacks_own_commits(
    rig, python_with, monkeypatch, tmp_path
):
    torch, triton = Repository(tmp_path / "pytorch"), Repository(tmp_path / "triton")
    commit = torch.commit(TORCH_TESTS)
    torch.commit({"test/inductor/test_later.py": "def test_later(): pass"})
    triton.git("tag", "v3.6.0", triton.commit(TRITON_TESTS))
    triton.commit({"python/test/unit/test_later.py": "def test_later(): pass"})
    addresses = {torch: "pytorch/pytorch", triton: "triton-lang/triton"}
    monkeypatch.setenv("GIT_CONFIG_COUNT", str(len(addresses)))
    for index, (repository, name) in enumerate(addresses.items()):
        monkeypatch.setenv(f"GIT_CONFIG_KEY_{index}", f"url.{repository}.insteadOf")
        monkeypatch.setenv(f"GIT_CONFIG_VALUE_{index}", f"https://github.com/{name}.git")
    python = python_with(
        tmp_path / "venv", make_torch(tmp_path, "2.13.0+cpu", commit=commit), make_triton(tmp_path, "3.6.0")
    )

    def run(plan):
        return rig("unit-tests", "--plan", plan, "--python", python, "--gpus", "none", "--json")

    assert json.loads(run("inductor-tests").stdout)["configs"][0]["models"] == {
        "test/inductor/test_analysis.py::test_device": "pass"
    }
    assert json.loads(run("triton-tests").stdout)["configs"][0]["models"] == {
        "python/test/unit/language/test_core.py::test_device": "pass"
    }
    intels = json.loads(run("intel-inductor-tests").stdout)
    assert intels["configs"][0]["statuses"] == {"pass": 1, "collection_error": 12}


def test_opinfo_without_a_package_that_it_needs_is_incomplete_and_names_it(rig, cpu_stack_with, torch_home):
    with_pytest_alone = cpu_stack_with("bench", "triton_interpreter")
    options = ("--plan", "opinfo", "--python", with_pytest_alone, "--gpus", "none", "--out", "run")

    done = rig("unit-tests", *options, INDUCTOR_RIG_HOME=str(torch_home))

    [result] = results_by("run").values()
    assert (done.returncode, result.status) == (5, "infra_error"), done.stdout
    assert result.reason.endswith("needs the package expecttest, which is not installed")


def test_opinfo_passes_sound_operators_and_fails_a_wrong_lowering(
    rig, cpu_stack_with, torch_home, monkeypatch
):
    monkeypatch.setenv("INDUCTOR_RIG_HOME", str(torch_home))
    Path("wrong_lowering.py").write_text(WRONG_LOWERING)
    nodes = {name: f"test_opinfo.py::test_operator[{name}]" for name in ("erf-float32", "sum-bfloat16")}
    done = rig(
        *(
            "unit-tests",
            "--plan",
            "opinfo",
            "--python",
            cpu_stack_with("unit_tests", "opinfo"),
            "--gpus",
            "none",
        ),
        *("--models", ",".join(nodes.values()), "--out", "run", "--jobs", 1),
        *("--env", f"PYTHONPATH={Path.cwd()}", "--harness-args", "-p wrong_lowering"),
    )
    assert done.returncode == 4, done.stderr
    results = results_by("run")
    assert {name: results[node].status for name, node in nodes.items()} == {
        "erf-float32": "fail_accuracy",
        "sum-bfloat16": "pass",
    }
