"""`explain` on real torch: faults planted in a deep model, and public miscompiles."""

import base64
import json
import os
import re
import shutil
import subprocess
import zlib
from pathlib import Path

import pytest

from inductor_rig.errors import ExitCode
from support.runs import MISCOMPILES

MODELS = Path(__file__).parents[2] / "models"
DEEP = MODELS / "deep_planted.py"


def explained(on_torch, suite, *arguments, mode="inference"):
    """The findings of a run with `--explain`, by model."""
    done = on_torch(
        "accuracy", "--suite", suite, "--dtypes", "float32", "--modes", mode, "--out", "run",
        "--explain", "--explain-limit", 1500, "--json", *arguments, timeout=1800,
    )  # fmt: skip
    assert done.returncode == ExitCode.GATE_FAILED, done.stderr
    return {each["model"]: each for each in json.loads(done.stdout)["findings"]}


def exit_code(python, finding, folder, **variables):
    """Of the reproducer alone in another folder."""
    folder.mkdir(exist_ok=True)
    shutil.copy(finding["reproducer"], folder)
    return subprocess.run([python, "reproducer.py"], cwd=folder, env=os.environ | variables).returncode


@pytest.mark.parametrize(
    "planted",
    [
        {"WrongLowering": ("kernel", "atan")},
        pytest.param(
            {"WrongDecomposition": ("aot_autograd", "softplus"), "WrongPass": ("inductor_passes", "sin")},
            marks=pytest.mark.heavy,
        ),
    ],
)
def test_faults_in_one_block_of_a_deep_model(on_torch, rig, planted):
    found = explained(on_torch, DEEP, "--models", ",".join(planted))
    assert found.keys() == planted.keys()
    for model, (stage, operator) in planted.items():
        assert (found[model]["stage"], found[model]["module"]) == (stage, "blocks.7.act")
        assert operator in found[model]["operators"] and len(found[model]["operators"]) <= 15
        assert stage != "kernel" or found[model]["kernel"].startswith("cpp_fused")
    for finding in found.values():
        file, _, line = finding["source"].rpartition(":")
        assert "self.function(x)" in Path(file).read_text().splitlines()[int(line) - 1]
        report = Path(finding["report"]).read_text()
        assert all(
            word in report for word in ("def forward", "the reference gives", "| torch |", "deep_planted.py")
        )
    for name in ("summary.md", "report.html"):
        scripts = re.findall(r"([\w-]+)/reproducer\.py", Path("run", name).read_text())
        assert set(scripts) == {Path(finding["reproducer"]).parent.name for finding in found.values()}
    screen = rig("summary", "--run", "run").stdout
    assert "blocks.7.act" in screen
    assert "explain --run" not in screen


@pytest.mark.heavy
def test_one_crash_in_two_models_is_explained_once(on_torch, stack_python, tmp_path):
    first, second = explained(on_torch, DEEP, "--models", "PassRaises,PassRaisesToo").values()
    assert (first["stage"], first["operators"]) == ("inductor_passes", ["asinh"])
    assert (first["report"], first["stage"]) == (second["report"], second["stage"])
    assert len(list(Path("run/explain").glob("*/reproducer.py"))) == 1
    script = Path(first["reproducer"])
    planted = script.read_text()
    assert exit_code(stack_python, first, tmp_path / "elsewhere") == 1
    script.write_text(planted.replace("target=aten.asinh.default", "target=aten.acosh.default"))
    assert exit_code(stack_python, first, tmp_path / "elsewhere") == 0
    script.write_text(planted.replace("raise NotImplementedError", "raise KeyError"))
    assert exit_code(stack_python, first, tmp_path / "elsewhere") == 2


@pytest.mark.heavy
def test_a_backend_of_the_users_own(on_torch, stack_python, tmp_path):
    suite = MODELS / "hard_to_explain.py"
    found = explained(on_torch, suite, "--backend", f"{suite}:backend")
    assert {model: (each["stage"], each["operators"][-1:]) for model, each in found.items()} == {
        "UnderAutocast": ("backend", ["tanh"]),
        "KillsTheCompiler": ("backend", ["erf"]),
        "FailsInEager": ("eager", []),
    }
    assert found["FailsInEager"]["reproducer"] is None
    assert "with torch.autocast('cpu', torch.bfloat16" in Path(found["UnderAutocast"]["report"]).read_text()
    assert exit_code(stack_python, found["KillsTheCompiler"], tmp_path / "elsewhere") == 1


@pytest.mark.heavy
def test_a_time_limit_loses_no_failure(on_torch, rig):
    on_torch("accuracy", "--suite", DEEP, "--skip", "Wrong*", "--dtypes", "float32", "--modes", "inference")
    done = rig("explain", "--limit", 0.01, "--json")
    assert done.returncode == 0, done.stderr
    assert [each["why"] for each in json.loads(done.stdout)["not_explained"]] == [
        "the time limit was reached"
    ] * 2
    assert "explain --run" in rig("summary").stdout


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("case", "model", "mode", "stage"),
    [
        ("buffer_read_recomputed", "RunningScale", "training", "inductor_passes"),
        ("byte_minimum", "DarkestPixel", "inference", "kernel"),
        ("copy_after_update", "BackupThenDecay", "inference", "inductor_passes"),
        ("float_floor_divide", "Binning", "inference", "kernel"),
        ("softmax_other_axis", "SlotCompetition", "inference", "inductor_passes"),
        ("angle_minimum_gradient", "SmallestAngle", "training", "kernel"),
        ("budget_redraws_dropout", "BudgetedBlock", "training", "aot_autograd"),
        ("foreach_mirror_update", "SymmetriseWeight", "inference", "kernel"),
        ("noop_output_is_input", "NeutralGate", "inference", "inductor_passes"),
        ("overlapping_inputs", "UpdateAndPeek", "inference", "aot_autograd"),
        ("stale_float_argument", "ScheduledNorm", "inference", "kernel"),
        ("zero_sign_infinity", "InverseCeiling", "inference", "inductor_passes"),
    ],
)
def test_public_miscompiles(on_torch, stack_python, tmp_path, case, model, mode, stage):
    """As torch 2.13 has them on a processor with AVX2."""
    [finding] = explained(on_torch, MISCOMPILES / f"{case}.py", "--models", model, mode=mode).values()
    assert finding["stage"] == stage
    assert exit_code(stack_python, finding, tmp_path / "elsewhere") == 1
    assert exit_code(stack_python, finding, tmp_path / "elsewhere", TORCHDYNAMO_DISABLE="1") == 0


def as_heavy(*names):
    return [pytest.param(name, marks=pytest.mark.heavy) for name in names]


@pytest.mark.parametrize(
    "case",
    [
        "closure_log_global",
        *as_heavy("acosh_of_large", "adam_with_item", "aoti_other_strides", "argmax_channels_last"),
        *as_heavy("bce_bad_target", "flip_of_repeat_dynamic", "hook_after_break", "loop_condition_counter"),
        *as_heavy("randperm_rows", "region_reads_stale_global", "std_of_tiny"),
    ],
)
def test_the_code_in_a_report_runs_as_pasted(on_torch, stack_python, tmp_path, case):
    backend = ("--backend", "eager") if case == "closure_log_global" else ()
    done = on_torch("accuracy", "--suite", "miscompiles", "--models", case, *backend, "--explain", "--json")
    [finding] = json.loads(done.stdout)["findings"]
    report = Path(finding["report"]).read_text()
    [code] = re.findall(r"```python\n(.*?)```", report, re.DOTALL)
    assert code == Path(finding["reproducer"]).read_text() and len(code.splitlines()) <= 50
    assert str(MISCOMPILES) not in report and str(tmp_path) not in report
    assert subprocess.run([stack_python, "-c", code], cwd="/").returncode == 1


def test_a_plan_can_ask_for_it_and_a_model_that_fails_in_eager_is_not_compiled(on_torch):
    suite = MODELS / "hard_to_explain.py"
    Path("plans.toml").write_text(
        f'[mine]\nsuites = ["{suite}"]\nmodels = ["FailsInEager"]\nmodes = ["inference"]\nexplain = true\n'
    )
    done = on_torch("accuracy", "--plan", "mine", "--json")
    assert done.returncode == ExitCode.GATE_FAILED, done.stderr
    [finding] = json.loads(done.stdout)["findings"]
    assert (finding["stage"], finding["reproducer"], finding["trials"]) == ("eager", None, [])
    assert "fails without the compiler" in Path(finding["report"]).read_text()


KEEPS_A_KEY = """
import os, subprocess, torch

class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.key = os.environ["MY_API_KEY"]
        self.home = "/srv/models"  # No short reproducer holds a path.
        subprocess.Popen(["sleep", "3000"])  # A helper, which keeps the reproducer's pipes open.
    def forward(self, values):
        return values + 1 if torch.compiler.is_compiling() else values
    def get_example_inputs(self):
        return (torch.randn(16, 8),)
"""


@pytest.mark.heavy
def test_a_model_with_a_key_and_a_helper_process_gets_a_reproducer_without_the_key(on_torch):
    Path("mine.py").write_text(KEEPS_A_KEY)
    found = explained(on_torch, "mine.py", "--backend", "eager", "--env", "MY_API_KEY=SEKRET7")
    packed = re.search(r'TENSORS = """(.+?)"""', Path(found["Model"]["reproducer"]).read_text(), re.DOTALL)
    saved = zlib.decompress(base64.b64decode(packed[1]))
    assert b"*******" in saved and b"SEKRET7" not in saved


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("file", "mode", "said"),
    [
        ("own/faulty_snippet.py", "inference", "len(calls) in eager"),
        (MISCOMPILES / "idle_head_zero_gradient.py", "training", "grad is None in eager"),
    ],
)
def test_a_fault_beside_the_values_gets_a_script_of_the_whole_model(on_torch, stack_python, file, mode, said):
    [finding] = explained(on_torch, MODELS / file, "--backend", "aot_eager", mode=mode).values()

    done = subprocess.run([stack_python, finding["reproducer"]], capture_output=True, text=True)
    assert (done.returncode, said in done.stdout) == (1, True), done.stdout + done.stderr
    assert exit_code(stack_python, finding, Path("alone"), TORCHDYNAMO_DISABLE="1") == 0
