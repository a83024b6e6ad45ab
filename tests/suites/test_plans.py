from pathlib import Path

import pytest

from inductor_rig.devices.discovery import host_cpu
from inductor_rig.errors import InputError
from inductor_rig.results.records import Config
from inductor_rig.results.rules import Rules
from inductor_rig.suites import plans
from inductor_rig.suites.planning import make_plan
from inductor_rig.suites.selection import Target

MINE = """
[nightly]
suites = "huggingface"
dtypes = ["float32"]

[nightly.gates.cuda]
min_pass = { training = 40, float32.training = 41 }
min_speedup = 1.1
"""
ACCURACY = {"scenarios": ("accuracy",)}


def plan_of(name, stacks=("cpu",), **given):
    return make_plan(
        plans.select(name, "cpu", ACCURACY | given), [Target(each, host_cpu()) for each in stacks]
    )


def test_the_default_plan_without_gpus_needs_no_half_precision_instructions():
    jobs = plan_of(plans.default_plan("cpu")).jobs
    assert {(job.config.dtype, job.config.mode) for job in jobs} == {
        ("float32", "inference"),
        ("float32", "training"),
    }


def test_a_local_plan_wins_and_the_shipped_ones_remain():
    Path("plans.toml").write_text(MINE)
    selection = plans.select("nightly", "cuda", ACCURACY)
    assert selection.dtypes == ("float32",)
    assert (
        selection.rules.floor(Config("s", "huggingface", "float32", "training", "cuda", "accuracy"), 45) == 41
    )
    assert plans.select("nightly", "xpu", ACCURACY).rules == Rules()
    assert len(plan_of("smoke").jobs) == 6


@pytest.mark.parametrize("narrowing", [{"models": ("BertForMaskedLM",)}, {"suites": ("timm_models",)}])
def test_narrowing_a_plan_drops_its_floors_but_not_those_given(narrowing):
    Path("plans.toml").write_text(MINE)
    assert plans.select("nightly", "cuda", ACCURACY | narrowing).rules == Rules()
    timed = narrowing | {"scenarios": ("performance",)}
    assert plans.select("nightly", "cuda", timed).rules == Rules(min_speedup=1.1)
    given = ACCURACY | narrowing | {"rules": Rules(min_pass={"": 1})}
    assert plans.select("nightly", "cuda", given).rules.min_pass == {"": 1}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le"])
def test_a_plan_file_saved_on_windows_reads_the_same(encoding):
    Path("plans.toml").write_text(MINE)
    clean = plans.select("nightly", "cuda", ACCURACY)
    Path("plans.toml").write_bytes(MINE.replace("\n", "\r\n").encode(encoding))
    assert plans.select("nightly", "cuda", ACCURACY) == clean


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[p]\ndtype = ['float32']", "Did you mean dtypes"),
        ("[p]\ndtypes = ['fp32']", "Unknown dtype 'fp32'"),
        ("[p]\nmodes = []", "list of names"),
        ("[p]\ntimeout = true", "a number above 0"),
        ("[p]\nfreezing = 'yes'", "true or false"),
        ("[p.gates]\nmin_pass = 3", "tables by device"),
        ("[p.gates.cdua]\nmin_pass = 3", "Did you mean cuda"),
        ("[p.gates.cuda]\nmin_passes = 3", "Did you mean min_pass"),
        ("[p.gates.cuda]\nmin_pass = 'three'", "whole number"),
        ("format = 2\n[p]", "Upgrade"),
        ("modes = ['training']\n[p]", "outside any plan"),
        ("[p]\nbatch_size = 0", "a whole number above 0"),
        ("[p]\nbatch_size = 1.5", "a whole number above 0"),
        ("[p]\nbatch_size = true", "a whole number above 0"),
        ("[p]\nmodes = [", "not valid TOML"),
    ],
)
def test_a_mistake_in_a_plan_names_the_file_and_the_remedy(text, message):
    Path("plans.toml").write_text(text)
    with pytest.raises(InputError, match=message) as raised:
        plans.select("p", "cpu", ACCURACY)
    assert "plans.toml" in str(raised.value)


def test_the_shipped_tables():
    assert len(plan_of("nightly").jobs) == 45 * 4
    assert len(plan_of("nightly", suites=("timm_models",)).jobs) == 65 * 4


@pytest.mark.parametrize(("plan", "timed_batch"), [("nightly", 64), ("smoke", 1)])
def test_a_plans_batch_size_replaces_upstreams_in_timed_jobs_only(plan, timed_batch):
    model = {"suites": ("timm_models",), "models": ("mobilevit_s",)}
    jobs = plan_of(plan, **model, scenarios=("accuracy", "performance")).jobs
    batches = {(job.config.scenario, job.settings.recipe.batch) for job in jobs}
    assert batches == {("accuracy", 8), ("performance", timed_batch)}


def test_the_estimate_of_a_timed_job_on_the_cpu_counts_its_steps():
    def seconds(plan):
        given = {"models": ("BertForMaskedLM",), "dtypes": ("float32",), "modes": ("training",)}
        [job] = plan_of(plan, **given, scenarios=("performance",)).jobs
        return job.settings.demand.seconds

    # 70 steps of 16 sequences take 380 trillion operations.
    assert seconds("smoke") < 600 and seconds("nightly") > 3600


def test_variants_name_what_differs_from_the_defaults():
    plan = plan_of("smoke", shapes=("dynamic",), cudagraphs=False, freezing=True, backend="aot_eager")
    assert {job.config.mode: job.config.variant for job in plan.jobs} == {
        "inference": "dynamic_no_cudagraphs_freezing_backend_aot_eager",
        "training": "dynamic_no_cudagraphs_backend_aot_eager",
    }


@pytest.mark.parametrize("count", [1, 4, 7, 200])
def test_shards_split_a_plan_evenly_without_loss_or_overlap(count):
    shards = [plan_of("smoke", models=(), shard=(index, count)) for index in range(count)]
    assert sorted(job.id for each in shards for job in each.jobs) == sorted(
        job.id for job in plan_of("smoke", models=()).jobs
    )
    assert max(len(each.jobs) for each in shards) - min(len(each.jobs) for each in shards) <= 1
    assert all(list(each.shard.whole.values()) == [45, 45] for each in shards)


def test_a_job_and_its_twins_in_a_matrix_are_in_one_shard():
    jobs = plan_of("smoke", stacks=("a", "b"), shard=(1, 4)).jobs
    by_stack = [{(job.model, job.config.mode) for job in jobs if job.config.stack == name} for name in "ab"]
    assert by_stack[0] == by_stack[1] and len(by_stack[0]) == 2


def test_a_named_model_runs_though_the_plan_skips_it_and_compiler_settings_make_a_variant():
    Path("plans.toml").write_text('[p]\nskip = ["T5Small"]\nmodes = "training"')
    [job] = plan_of("p", models=("T5Small",), variables=(("TORCHINDUCTOR_MAX_AUTOTUNE", "1"),)).jobs
    assert job.config.variant.startswith("env_")
    assert {
        each.config.variant for each in plan_of("p", suites=("timm_models",), variables=(("A", "1"),)).jobs
    } == {""}
