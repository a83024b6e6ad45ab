"""Whole jobs on users' files: their forms, their state outside the model, their errors and optimizers."""

import pytest
import torch
from whole_jobs import in_file, report_of

from inductor_rig.worker.models.files.snippets import compiled_subjects
from inductor_rig.worker.performance import measure


def outcome(path, name, mode="inference", **options):
    report = report_of(in_file(path, name), mode, **options)
    return f"{report.status}: {report.reason}".rstrip(": ")


@pytest.mark.parametrize(
    ("name", "calls"),
    [
        ("GlobalState", 3),
        ("GlobalLayer", 2),
        ("ClassCounter", 3),
        ("Hooks", 3),
        ("TiedByAView", 2),
        ("KeepsALog", 3),
        ("OwnGenerators", 2),
        ("AccumulatesThenSteps", 3),
        ("MomentumById", 3),
        ("DoublePrecisionTable", 2),
        ("WrappedWeight", 2),
        ("CompilesItsOwnLayer", 2),
        ("TimesItself", 2),
        ("FillsACache", 3),
        ("ChecksItsInput", 2),
        ("ReturnsItsGradients", 2),
        ("HebbianRule", 3),
    ],
)
def test_a_sound_model_passes_with_a_third_call_if_it_writes_state(name, calls):
    report = report_of(in_file("own/sound.py", name), "training")
    assert (report.status, report.reason, report.details.calls) == ("pass", "", calls)
    assert report.details.reference == "float64"


def test_a_lazy_layer_gets_the_same_weights_on_both_sides():
    assert outcome("own/sound.py", "LazyLayer", "training") == "pass"


@pytest.mark.parametrize("name", ["AccumulatesThenSteps", "Forces"])
def test_a_step_that_differentiates_itself_runs_in_inference_too(name):
    assert outcome("own/sound.py", name, dtype="bfloat16") == "pass"


@pytest.mark.parametrize("name", ["GlobalState", "TimesItself", "OwnGenerators", "AccumulatesThenSteps"])
def test_state_outside_the_model_is_put_back_for_another_round(name):
    assert outcome("own/sound.py", name, shapes="dynamic", backend="eager") == "pass"


@pytest.mark.parametrize(
    ("name", "reason", "symptom"),
    [
        ("GlobalCounterStands", "STEPS.attribute differs: the compiled model gives 0", ""),
        ("GlobalCounterRuns", "the compiled model changes STEPS, and eager does not", ""),
        ("GlobalTensorOff", "TOTAL.attribute differs in 8 of 8", ""),
        ("AppendsTwice", "events is a list of 2, and in eager it is a list of 1", "python_state"),
        ("CreatesAnAttribute", "the compiled model creates last, and eager does not", "python_state"),
        ("CreatesAGlobal", "the compiled model creates WARNED, and eager does not", "python_state"),
        ("OtherLabel", "output[1] is 'cat', and in eager it is 'dog'", "python_state"),
        ("WrongInTheThirdCall", "in a third call with other values, ", ""),
        ("MomentumOff", "optimizer.state[1].momentum_buffer.attribute differs", ""),
        ("GradientLost", "head.bias.grad is None, and in eager it is a tensor", "missing_gradient"),
        ("SwallowsAnError", "in call 2, the compiled model returns a result, and eager", "lost_exception"),
        ("RaisesAnotherError", "in call 2, the compiled model raises KeyError, and eager", "lost_exception"),
        ("CompilesAsItRuns", "", ""),
        ("WrongAfterAnError", "in call 3, ", ""),
        ("WrongInItsOwnCompiledPart", "", ""),
    ],
)
def test_a_fault_that_the_first_output_hides_fails(name, reason, symptom):
    report = report_of(in_file("own/faulty.py", name), "training", backend="eager")
    assert (report.status, report.details.symptom) == ("fail_accuracy", symptom)
    assert report.reason.startswith(reason), report.reason


def test_a_model_that_always_raises_or_never_repeats_itself_is_no_pass():
    assert outcome("own/faulty.py", "Broken").startswith("eager_fail_to_run: RuntimeError: mat1 and mat2")
    assert outcome("own/faulty.py", "NeverTheSame").startswith("eager_fail_to_run: two eager runs")


def test_the_public_faults_in_python_state_and_missing_gradients_fail():
    lost = outcome("../../miscompiles/closure_log_global.py", "GlobalRowLog")
    assert lost == "fail_accuracy: note.log is a list of 0, and in eager it is a list of 1"
    idle = outcome("../../miscompiles/idle_head_zero_gradient.py", "IdleHead", "training")
    assert idle == "fail_accuracy: idle.bias.grad is a tensor, and in eager it is None"
    assert outcome("reported/right/hooked_features.py", "HookedFeatures") == "pass"


@pytest.mark.parametrize("name", ["global_step", "given_step"])
def test_a_function_that_trains_a_network_is_checked_and_timed(name):
    assert outcome("own/step_functions.py", name, backend="eager") == "pass"
    timed = report_of(in_file("own/step_functions.py", name), "training", runner=measure, backend="eager")
    assert (timed.status, len(timed.metrics["latency"]["samples"])) == ("pass", 30), timed.reason


def test_a_function_without_weights_is_trained_through_its_inputs_where_it_can_be():
    report = report_of(in_file("own/plain_function.py", "rms"), "training")
    assert (report.status, report.details.notes) == ("pass", [])
    report = report_of(in_file("own/kernelbench_style.py", "Model"), "training")
    assert report.status == "pass" and "only its forward pass" in report.details.notes[0]


def test_a_script_gives_what_it_compiles_with_its_calls_and_settings():
    real_compile = torch.compile
    found = compiled_subjects(in_file("own/long_snippet.py", "")["path"])

    assert list(found) == ["Block", "update"] and torch.compile is real_compile
    block = found["Block"]
    assert [len(args[0]) for args, _ in block.calls] == [4, 4, 4, 4, 6]
    assert block.options == {"dynamic": True}
    assert block.settings["torch._inductor.config"] == {"split_reductions": False}
    report = report_of(in_file("own/long_snippet.py", "update", form="snippet"), backend="eager")
    assert (report.status, report.details.calls) == ("pass", 3)
    assert report.details.worst_tensor.startswith("update.optimizer.")


@pytest.mark.parametrize(("setting", "is_on"), [("off", False), ("on", True), (None, True)])
def test_deterministic_algorithms_are_on_only_when_asked_for_or_in_an_older_job(setting, is_on):
    assert outcome("own/plain_function.py", "rms", backend="eager", deterministic=setting) == "pass"
    assert torch.are_deterministic_algorithms_enabled() == is_on
