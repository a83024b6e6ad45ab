import json
from dataclasses import fields
from pathlib import Path

import pytest

from inductor_rig.devices.discovery import cpu_card
from inductor_rig.errors import InputError
from inductor_rig.suites import plans
from inductor_rig.suites.planning import make_plan
from inductor_rig.suites.registry import HARNESSES
from inductor_rig.suites.selection import Selection, Target

ACCURACY = {"scenarios": ("accuracy",)}


@pytest.mark.parametrize("name", HARNESSES)
def test_a_harness_declares_only_real_options(name):
    assert HARNESSES[name].options <= {each.name for each in fields(Selection)}


@pytest.mark.parametrize("name", ["tritonbench", "helion"])
def test_an_outside_kernel_runner_can_be_named_as_the_harness(rig, name):
    done = rig("accuracy", "--gpus", "none", "--harness", name, "--suite", name, "--dry-run", "--json")
    assert (done.returncode, json.loads(done.stdout)["jobs"]) == (0, None)


@pytest.mark.parametrize(
    "given", [{"backend": "nonsense.py:f"}, {"shapes": ("dynamic",)}, {"freezing": True}, {"batch_size": 2}]
)
def test_an_option_that_would_be_dropped_is_refused(given):
    with pytest.raises(InputError, match="does not apply to the harness kernels"):
        plans.select("kernels", "cpu", ACCURACY | given)


def test_a_stored_plan_with_an_unused_key_still_opens_with_a_note():
    Path("plans.toml").write_text('[p]\nharness = "kernels"\nfreezing = true')
    [note] = plans.select("p", "cpu", ACCURACY).notes
    assert note == "The plan's freezing has no effect on the harness kernels."


def test_batch_size_is_used_by_timed_jobs_and_noted_otherwise():
    given = {"batch_size": 5, "models": ("BertForMaskedLM",)}
    timed = plans.select("nightly", "cpu", given | {"scenarios": ("performance",)})
    jobs = make_plan(timed, [Target("cpu", cpu_card())]).jobs
    assert ({job.settings["recipe"]["batch"] for job in jobs}, timed.notes) == ({5}, ())
    assert "--batch-size has no effect" in plans.select("nightly", "cpu", given | ACCURACY).notes[0]


def test_models_and_skip_take_globs_and_one_that_fits_nothing_is_refused():
    def models(**given):
        plan = make_plan(plans.select("nightly", "cpu", ACCURACY | given), [Target("cpu", cpu_card())])
        return {job.model for job in plan.jobs}

    assert models(models=("Distil*",), skip=("*QuestionAnswering",)) == {
        "DistilBertForMaskedLM",
        "DistillGPT2",
    }
    with pytest.raises(InputError, match="Unknown model 'Llama\\*'"):
        models(models=("Llama*",))
