"""Models after public reports of miscompiles in torch 2.13, and right ones that look like them."""

import re

import pytest

from support.runs import MISCOMPILES, MODELS, results_by, statuses_by

pytestmark = pytest.mark.torch
WRONG, RIGHT = MODELS / "reported" / "wrong", MODELS / "reported" / "right"
PLANTED = ("served_from_cache", "shared_input_object")
FLOAT32 = ("--dtypes", "float32", "--out", "run")
TRAINING = ("angle_minimum_gradient", "budget_redraws_dropout")
INFERENCE = (
    "foreach_mirror_update",
    "noop_output_is_input",
    "overlapping_inputs",
    "served_from_cache",
    "stale_float_argument",
    "zero_sign_infinity",
)


def suites(*names):
    files = ((WRONG if name in PLANTED else MISCOMPILES) / f"{name}.py" for name in names)
    return ("--suite", ",".join(map(str, files)))


def reasons():
    found = results_by("run")
    assert {each.status for each in found.values()} <= {"pass", "fail_accuracy"}, found
    return {name: each.reason for name, each in found.items()}


def assert_reasons_start(expected):
    assert {name: text[: len(expected[name]) or None] for name, text in reasons().items()} == expected


def test_wrong_state_aliases_calls_and_infinities_fail(on_torch):
    on_torch("accuracy", *suites(*INFERENCE), *FLOAT32, "--modes", "inference", "--jobs", "1")

    assert_reasons_start(
        {
            "SymmetriseWeight": "weight.parameter differs in 64 of 128 elements",
            "SymmetriseInput": "output differs in 64 of 128 elements",
            "NeutralGate": "output shares memory with input[0], and in eager it does not",
            "UpdateAndPeek": "output differs in 8 of 8 elements",
            "AHonest": "",
            "BWrong": "output differs",
            "ScheduledNorm": "in call 3, output differs",
            "InverseCeiling": "output differs in 5 of 32 elements: at [11] the compiled model gives -inf",
            "InverseCeilingKept": "rate.buffer differs in 5 of 32 elements",
        }
    )


def test_a_script_a_kernelbench_file_and_a_lost_exception_fail_and_a_plain_function_passes(on_torch):
    own = (MODELS / "own" / f"{name}.py" for name in ("issue_snippet", "kernelbench_style", "plain_function"))
    files = ",".join(map(str, [*own, MISCOMPILES / "index_add_negative.py"]))
    on_torch("accuracy", "--suite", files, *FLOAT32, "--modes", "inference", "--jobs", "1")

    assert_reasons_start(
        {
            "f": "output differs in 64 of 64 elements",
            "Model": "output differs in 64 of 64 elements",
            "rms": "",
            "PaddedBins": "in call 2, the compiled model returns a result, and eager raises RuntimeError",
        }
    )


@pytest.mark.heavy
def test_a_fault_in_atomic_writes_shows_unless_algorithms_are_deterministic(on_torch):
    options = (*suites("fold_after_permute"), "--dtypes", "float32", "--modes", "inference")
    on_torch("accuracy", *options, "--out", "off")
    on_torch("accuracy", *options, "--out", "on", "--deterministic", "on")

    assert statuses_by("off")["Unpatch"] in ("crashed", "fail_accuracy")
    assert statuses_by("on", "variant") == {("Unpatch", "deterministic"): "pass"}


@pytest.mark.heavy
def test_a_stale_step_size_and_bad_targets_fail_and_an_honest_optimizer_passes(on_torch):
    files = f"{suites('adam_small_rate', 'bce_bad_target')[1]},{RIGHT / 'optim_step.py'}"
    on_torch("accuracy", "--suite", files, *FLOAT32, "--modes", "inference")

    assert_reasons_start(
        {
            "FineTuneStep": "in call 3, ",
            "BadTargetFirst": "the compiled model returns a result",
            "BadTargetLater": "in call 2, the compiled model returns a result",
            "TrainStep": "",
        }
    )


def test_gradients_that_are_wrong_with_dropout_or_with_most_weights_fail(on_torch):
    models = "SmallestLearnedAngle,BudgetedBlock"
    on_torch("accuracy", *suites(*TRAINING), *FLOAT32, "--modes", "training", "--models", models)

    assert re.search(r"It is wrong with \d+ of \d+ sets of weights", reasons()["SmallestLearnedAngle"])
    assert reasons()["BudgetedBlock"].startswith("with dropout on, first.")


def test_masks_gaps_counters_and_dropped_casts_pass(on_torch):
    done = on_torch("accuracy", "--suite", RIGHT / "awkward.py", *FLOAT32, "--modes", "inference")

    assert done.returncode == 0, done.stdout + done.stderr
    assert "HalfRoundTrip (1 job): The model casts to bfloat16" in " ".join(done.stdout.split())


@pytest.mark.heavy
def test_a_warm_cache_hides_no_wrong_compiler(on_torch):
    for out in ("first", "second"):
        options = ("--dtypes", "float32", "--modes", "inference", "--jobs", "1", "--warm-cache")
        on_torch("accuracy", *suites("served_from_cache"), *options, "--out", out)
        assert statuses_by(out) == {"AHonest": "pass", "BWrong": "fail_accuracy"}


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("names", "options"),
    [
        (
            ["byte_minimum", "copy_after_update", "float_floor_divide", "softmax_other_axis"],
            ["--modes", "inference"],
        ),
        ([*TRAINING, "buffer_read_recomputed"], ["--modes", "training"]),
        (
            ["shared_input_object"],
            ["--modes", "inference", "--backend", f"{WRONG / 'shared_input_object.py'}:five_percent_off"],
        ),
    ],
)
def test_the_other_wrong_models_fail(on_torch, names, options):
    on_torch("accuracy", *suites(*names), *FLOAT32, *options)

    assert set(statuses_by("run").values()) == {"fail_accuracy"}


@pytest.mark.heavy
def test_the_right_models_pass_with_a_kv_cache_and_with_dynamic_shapes(on_torch):
    both = f"{RIGHT / 'awkward.py'},{RIGHT / 'decode.py'}"
    done = on_torch(
        "accuracy", "--suite", both, *FLOAT32, "--modes", "inference", "--shapes", "static,dynamic"
    )

    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.heavy
def test_torchaos_models_pass_in_a_stack_that_has_it(rig, torch_home, monkeypatch):
    monkeypatch.setenv("INDUCTOR_RIG_HOME", str(torch_home))
    files = f"{RIGHT / 'ao_int8.py'},lowbit"
    models = "AoInt8Weight,AoInt8Dynamic,transformer_int4_torchao"
    options = ("--set", 'packages=["torchao==0.18.0"]', "--modes", "inference", "--models", models)
    done = rig("accuracy", "--stack", "cpu", "--gpus", "none", "--suite", files, *FLOAT32, *options)

    assert done.returncode == 0, done.stdout + done.stderr
    assert statuses_by("run") == dict.fromkeys(models.split(","), "pass")


@pytest.mark.heavy
def test_ten_awkward_models_pass_and_ten_planted_faults_fail(on_torch):
    def run(names, dtype, mode):
        files = ",".join(str(MODELS / "own" / f"awkward_{name}.py") for name in names)
        on_torch("accuracy", "--suite", files, "--dtypes", dtype, "--modes", mode, "--out", dtype)
        return statuses_by(dtype)

    found = run(["modules", "functions", "raising", "kernelbench"], "float32", "training")
    found |= run(["bfloat16"], "bfloat16", "inference")

    sound = {name for name in found if name.lower().startswith("sound") or name == "Model"}
    assert (len(sound), len(found)) == (10, 20)
    assert found == {name: "pass" if name in sound else "fail_accuracy" for name in found}
