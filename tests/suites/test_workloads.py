"""What is planned for compile modes, matrices, the llm and hub suites, and the plans that use them."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest

from inductor_rig.engine.processes import ForkServerKey
from inductor_rig.errors import InputError
from inductor_rig.suites import plans
from inductor_rig.suites.launch import GIB
from inductor_rig.suites.planning import make_plan
from inductor_rig.suites.registry import launch_for
from support.kernels import ENVIRONMENT, GPU

EVERY_MODE = ("default", "max-autotune", "cpp-wrapper", "aot-inductor", "export")
BERT = {"models": ("BertForMaskedLM",)}
BOTH = {"scenarios": ("accuracy", "performance")}


def planned(name="nightly", **given):
    selection = plans.select(name, "cuda", {"scenarios": ("accuracy",)} | given)
    return make_plan(selection, [GPU]).jobs, selection.notes


def settings_of(jobs):
    return {(job.config.dtype, job.config.mode, job.config.variant) for job in jobs}


def test_compile_modes_have_upstreams_names_and_training_is_not_exported():
    jobs, notes = planned(**BERT, dtypes=("amp_bf16",), compile_modes=EVERY_MODE)

    inference = {
        job.config.variant: job.settings.options.cudagraphs for job in jobs if job.config.mode == "inference"
    }
    assert inference == {
        "": True,
        "max_autotune": True,
        "cpp_wrapper": False,
        "aot_inductor": False,
        "export": False,
    }
    assert {job.config.variant for job in jobs if job.config.mode == "training"} == {
        "",
        "max_autotune",
        "cpp_wrapper",
    }
    assert [note.partition(":")[0] for note in notes] == [
        "aot-inductor is left out in training",
        "export is left out in training",
    ]


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"compile_modes": ("aot-inductor",), "modes": ("training",)}, "no backward pass"),
        ({"compile_modes": ("cpp-wrapper",), "backend": "eager"}, "cannot use another --backend"),
        ({"suites": ("llm",), "modes": ("inference",), "shapes": ("dynamic",)}, "static KV cache"),
        (
            {"models": ("AllenaiLongformerBase",), "compile_modes": ("export",), "modes": ("inference",)},
            "branches",
        ),
        ({"models": ("Brt",), "compile_modes": ("export",)}, "Unknown model 'Brt'"),
        ({"suites": ("hub",)}, "no models of its own"),
        ({"suites": ("hub",), "models": ("./absent",)}, "no folder with a config.json"),
    ],
)
def test_a_plan_in_which_no_job_can_exist_is_refused(given, said):
    with pytest.raises(InputError, match=said):
        planned(**given)


def test_the_upstream_harness_gets_the_dashboards_flags_and_variables():
    harness = {"harness": "upstream", "harness_dir": Path(__file__).parents[1] / "dynamo_stand_in"}
    chosen = {
        "models": ("Fine",),
        "dtypes": ("float32",),
        "modes": ("inference",),
        "compile_modes": EVERY_MODE[1:],
    }
    jobs, notes = planned(**harness, **chosen, **BOTH)

    def how(job):
        launch = launch_for(job, replace(ENVIRONMENT, imports=()))
        return (
            launch.parameters["arguments"][3],
            "--disable-cudagraphs" in launch.parameters["arguments"],
            launch.variables,
        )

    autotune = {"TORCHINDUCTOR_MAX_AUTOTUNE": "1"}
    assert {job.config.variant: how(job) for job in jobs if job.config.scenario == "performance"} == {
        "max_autotune": ("--backend=inductor", False, autotune),
        "cpp_wrapper": ("--backend=inductor", True, {"TORCHINDUCTOR_CPP_WRAPPER": "1"}),
        "aot_inductor": ("--export-aot-inductor", True, {}),
    }
    checked = {job.config.variant: how(job) for job in jobs if job.config.scenario == "accuracy"}
    assert checked["export"] == ("--export", True, {})
    assert checked["max_autotune"][2] == autotune | {"TORCHINDUCTOR_MAX_AUTOTUNE_GEMM_BACKENDS": "TRITON"}
    # torch reads the variables on import, so a mode cannot be forked from another's server.
    servers = {
        job.config.variant: dict(ForkServerKey.of(job, launch_for(job, ENVIRONMENT), GPU.gpu).variables)
        for job in jobs
        if job.config.scenario == "accuracy"
    }
    assert servers == {variant: variables for variant, (_, _, variables) in checked.items()}
    assert "export is left out of the timed jobs" in notes[0]


def test_the_dashboard_plan_is_upstreams_daily_matrix():
    jobs, _ = planned("dashboard", **BOTH)

    both_modes = ("", "dynamic", "no_cudagraphs", "cpp_wrapper")
    unaudited = ("cpp_wrapper", "aot_inductor", "export")
    assert settings_of(jobs) == {
        *(("bfloat16", "inference", each) for each in (*both_modes, "freezing", "aot_inductor", "export")),
        *(("amp_fp16", "training", each) for each in both_modes),
        *(("amp_fp16", "inference", variant) for variant in unaudited),
    } | settings_of(job for job in jobs if job.settings.recipe.phase)
    assert {job.config.scenario for job in jobs if job.config.variant.startswith("export")} == {"accuracy"}
    listed = Counter(suite for suite, _ in {(job.config.suite, job.model) for job in jobs})
    assert listed == {"huggingface": 26, "timm_models": 18, "llm": 7}
    assert {
        (job.config.suite, job.config.dtype)
        for job in jobs
        if (job.config.scenario, job.config.mode) == ("accuracy", "inference")
        and job.config.variant in unaudited
    } == {("huggingface", "bfloat16"), ("llm", "bfloat16"), ("timm_models", "amp_fp16")}


def test_the_plan_for_a_new_triton_is_short_and_has_templates_in_both_modes():
    jobs, notes = planned("triton-bump")
    assert len(jobs) == 20 and not notes
    assert {job.config.mode for job in jobs if job.config.variant == "max_autotune"} == {
        "inference",
        "training",
    }


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (
            {},
            {
                ("bfloat16", "inference", ""),
                ("amp_fp16", "training", ""),
                ("amp_fp16", "training", "dynamic"),
            },
        ),
        ({"modes": ("inference",)}, {("bfloat16", "inference", "")}),
        ({"shapes": ("dynamic",)}, {("amp_fp16", "training", "dynamic")}),
        ({"modes": ("inference",), "dtypes": ("float32",)}, {("float32", "inference", "")}),
        ({"modes": ("inference",), "dtypes": ("amp_fp16",)}, {("amp_fp16", "inference", "")}),
        ({"modes": ("inference",), "cudagraphs": False}, {("bfloat16", "inference", "no_cudagraphs")}),
    ],
)
def test_an_option_picks_rows_of_a_matrix_or_else_replaces_their_key(given, expected):
    rows = (
        "{ modes = 'inference', dtypes = 'bfloat16' }, { modes = 'training', shapes = ['static', 'dynamic'] }"
    )
    Path("plans.toml").write_text(f"[p]\ndtypes = 'amp_fp16'\nmatrix = [{rows}, {{ modes = 'training' }}]")
    jobs, _ = planned("p", **BERT, **given)
    assert (settings_of(jobs), len(jobs)) == (expected, len(expected))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("matrix = []", "a list of tables"),
        ("matrix = ['training']", "a list of tables"),
        ("matrix = [{ mode = 'training' }]", "Did you mean modes"),
        ("matrix = [{ scenarios = 'acuracy' }]", "Did you mean accuracy"),
        ("matrix = [{ freezing = 1 }]", "true or false"),
        ("compile_modes = 'max_autotune'", "Did you mean max-autotune"),
    ],
)
def test_a_mistake_in_a_matrix_is_named(text, said):
    Path("plans.toml").write_text(f"[p]\n{text}")
    with pytest.raises(InputError, match=said):
        planned("p")


def test_every_llm_job_fits_on_one_h100_and_inference_is_timed_in_two_parts():
    jobs, _ = planned(suites=("llm",), **BOTH)

    assert max(job.settings.demand.gpu_memory for job in jobs) < 0.92 * 79 * GIB
    assert {(job.config.scenario, job.config.mode, job.config.variant) for job in jobs} == {
        ("accuracy", "inference", ""),
        ("accuracy", "training", ""),
        ("performance", "inference", "prefill"),
        ("performance", "inference", "decode"),
        ("performance", "training", ""),
    }


def test_beside_another_suite_the_hub_takes_only_names_with_an_owner():
    jobs, _ = planned(suites=("huggingface", "hub"), models=("BertForMaskedLM", "org/model"))
    assert {(job.config.suite, job.model) for job in jobs} == {
        ("huggingface", "BertForMaskedLM"),
        ("hub", "org/model"),
    }


def test_a_plan_may_name_a_model_that_has_no_job_in_it():
    jobs, notes = planned("dashboard", compile_modes=("export",))
    assert len(jobs) == 50
    assert notes[0].startswith("AllenaiLongformerBase is left out of aot-inductor and export")


def test_deterministic_algorithms_are_off_and_make_a_variant_of_accuracy_jobs_only():
    def variants(**given):
        jobs, _ = planned(**BERT, **BOTH, **given)
        return {(job.config.scenario, job.config.variant, job.settings.options.deterministic) for job in jobs}

    assert variants() == {("accuracy", "", "off"), ("performance", "", None)}
    assert variants(deterministic="on") == {("accuracy", "deterministic", "on"), ("performance", "", None)}
