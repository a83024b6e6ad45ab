import json
from pathlib import Path

import pytest

from inductor_rig.results.records import DTYPES, MODES
from support.runs import MODELS, results_by, statuses_by

pytestmark = pytest.mark.torch

PLANTED = ("--suite", MODELS / "planted.py", "--backend", f"{MODELS / 'planted.py'}:backend", "--out", "run")
TIES = """
import torch

class AtATie(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.votes = torch.nn.Parameter(torch.ones(64, 2))

    def forward(self, hair):
        return (self.votes + (hair if torch.compiler.is_compiling() else -hair)).argmax(-1)

    def get_example_inputs(self):
        return (torch.tensor([1e-6, 0]),)
"""


@pytest.mark.parametrize(
    "dtypes",
    [
        pytest.param(("bfloat16", "amp_bf16"), id="the least precise"),
        pytest.param(DTYPES, id="all", marks=pytest.mark.heavy),
    ],
)
def test_planted_faults_fail_and_an_honest_backend_passes(on_torch, dtypes):
    models = "Honest,ActivationOff,BackwardOff"
    done = on_torch("accuracy", *PLANTED, "--models", models, "--dtypes", ",".join(dtypes))

    assert done.returncode == 4, done.stdout + done.stderr
    found = results_by("run", "mode", "dtype")
    for dtype in dtypes:
        assert {
            (model, mode): found[model, mode, dtype].status for model in models.split(",") for mode in MODES
        } == {
            ("Honest", "inference"): "pass",
            ("Honest", "training"): "pass",
            ("ActivationOff", "inference"): "fail_accuracy",
            ("ActivationOff", "training"): "fail_accuracy",
            ("BackwardOff", "inference"): "pass",
            ("BackwardOff", "training"): "fail_accuracy",
        }, dtype
        backward = found["BackwardOff", "training", dtype]
        assert backward.details.worst_tensor.endswith(".grad")
        assert backward.details.reference == "float64"
        assert backward.value("score") > 3 > 2 > found["Honest", "training", dtype].value("score")
        assert (backward.value("calls_captured") > 10, backward.value("graph_breaks")) == (True, 0)


def test_what_a_mean_error_or_a_loose_reference_would_miss(on_torch):
    skipped = "Honest,ActivationOff,BackwardOff"
    on_torch("accuracy", *PLANTED, "--skip", skipped, "--dtypes", "amp_fp16", "--modes", "training")

    found = results_by("run")
    assert {name: (each.status, each.details.reference) for name, each in found.items()} == {
        "OneElementOff": ("fail_accuracy", "float64"),
        "ExtraDimension": ("fail_accuracy", "float64"),
        "OtherDtype": ("fail_accuracy", "float64"),
        "CompiledNaN": ("fail_accuracy", "float64"),
        "BackendRaises": ("fail_to_run", "float64"),
        "NoFloat64": ("pass", "float32"),
        "NoFloat64AndOff": ("fail_accuracy", "float32"),
        "DrawsNoise": ("pass", "float32"),
        "DrawsNoiseAndOff": ("fail_accuracy", "float32"),
        "TwoNumbers": ("pass", "float64"),
        "AtAKink": ("pass", "float64"),
        "SometimesOff": ("fail_accuracy", "float64"),
        "Masked": ("pass", "float64"),
        "MaskedAndOff": ("fail_accuracy", "float64"),
        "IndexOffByOne": ("fail_accuracy", "float64"),
        "CacheOff": ("fail_accuracy", "float64"),
        "ObjectOff": ("fail_accuracy", "float64"),
        "HardToCopy": ("pass", "float64"),
        "TinyGradients": ("fail_accuracy", "float64"),
    }
    assert found["ExtraDimension"].reason == "output has shape [1, 4, 32, 64]; eager gives [4, 32, 64]"
    assert found["OneElementOff"].reason.startswith("output differs in 1 of 8,192 elements: at [0, 19, 18]")
    assert found["BackendRaises"].reason == "RuntimeError: the planted backend gave up"
    assert found["AtAKink"].details.trials == 5
    assert found["SometimesOff"].reason.endswith("It is wrong in only 1 of 2 identical steps")
    worst = [found[name].details.worst_tensor for name in ("IndexOffByOne", "CacheOff", "ObjectOff")]
    assert worst == ["output[1]", "input[0].buffer", "output[1].inside"]
    assert "NaN" in found["CompiledNaN"].reason


def test_each_misbehaving_model_gets_its_verdict_and_the_others_finish(on_torch):
    suite = ("--suite", MODELS / "misbehaving.py", "--backend", "aot_eager", "--modes", "training")
    done = on_torch("accuracy", *suite, "--timeout", "12", "--jobs", "3", "--out", "run", "--json")

    assert done.returncode == 4
    assert json.loads(done.stdout)["configs"][0]["models"] == {
        "Fine": "pass",
        "Segfaults": "crashed",
        "ExitsZero": "crashed",
        "Hangs": "timeout",
        "Floods": "pass",
        "ReturnsNaN": "eager_fail_to_run",
        "ReturnsNothing": "eager_fail_to_run",
        "NeverCompiled": "not_compiled",
        "FailsToLoad": "model_fail_to_load",
        "LayerDrop": "pass",
    }
    found = results_by("run")
    assert 'misbehaving.py", line' in Path("run", found["Hangs"].log).read_text()
    assert Path("run", found["Floods"].log).stat().st_size < 1 << 20
    assert (found["LayerDrop"].value("graph_breaks"), found["LayerDrop"].value("calls_captured") >= 8) == (
        0,
        True,
    )


def test_a_switched_off_compiler_is_not_a_pass(on_torch):
    # torch reads this variable on import, so it also shows that --env reaches the fork server.
    suite = ("--suite", MODELS / "misbehaving.py", "--models", "Fine", "--out", "run")
    assert on_torch("accuracy", *suite, "--env", "TORCH_COMPILE_DISABLE=1").returncode == 4
    assert set(statuses_by("run", "mode").values()) == {"not_compiled"}
    assert all("TORCH_COMPILE_DISABLE=1" in result.reason for result in results_by("run", "mode").values())


def test_real_inductor_passes_with_static_and_dynamic_shapes(on_torch):
    suite = ("--suite", MODELS / "misbehaving.py", "--models", "Fine", "--modes", "training")
    done = on_torch("accuracy", *suite, "--dtypes", "amp_bf16", "--shapes", "static,dynamic", "--out", "run")

    assert done.returncode == 0, done.stdout + done.stderr
    assert "Suite misbehaving.py (accuracy) on the CPU" in done.stdout
    found = results_by("run", "variant")
    # Two batch sizes went through the one dynamic graph.
    assert {key: each.value("unique_graphs") for key, each in found.items()} == {
        ("Fine", ""): 1,
        ("Fine", "dynamic"): 1,
    }
    assert found["Fine", "dynamic"].details.sizes_per_graph == 2
    tables = sorted(path.name for path in Path("run/inductor_log/misbehaving/amp_bf16").glob("*.csv"))
    assert tables == [
        "inductor_dynamic_misbehaving_amp_bf16_training_cpu_accuracy.csv",
        "inductor_misbehaving_amp_bf16_training_cpu_accuracy.csv",
    ]


def test_a_tie_is_no_failure_when_the_weights_are_frozen(on_torch):
    Path("ties.py").write_text(TIES)
    done = on_torch("accuracy", "--suite", "ties.py", "--modes", "inference", "--freezing", "--out", "run")

    assert done.returncode == 0, done.stdout + done.stderr
    result = results_by("run")["AtATie"]
    assert (result.details.trials, result.value("unique_graphs")) == (5, 1)


@pytest.mark.heavy
def test_five_percent_on_the_activations_of_a_full_size_model_fails_in_both_modes(on_torch, tmp_path):
    (tmp_path / "wrong.py").write_text(
        f"import sys\nsys.path.append({str(MODELS)!r})\nimport planted\n"
        "planted.current = planted.ActivationOff\nbackend = planted.backend\n"
    )
    model = ("--models", "DistilBertForMaskedLM", "--dtypes", "amp_bf16")
    on_torch("accuracy", *model, "--backend", "wrong.py:backend", "--out", "run")

    found = results_by("run", "mode")
    assert [each.status for each in found.values()] == ["fail_accuracy"] * 2
    assert all(each.value("score") > 4 for each in found.values())
