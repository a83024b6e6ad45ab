"""What the experiments' results mean, including those that only a GPU gives."""

from dataclasses import replace

import pytest

from inductor_rig.analysis.explainable import by_known_cause, why_not_explainable
from inductor_rig.results.parsing import parse
from inductor_rig.results.records import Config, Job, Metric, Result
from inductor_rig.results.settings import ModelRecipe, ModelSettings, UpstreamSettings
from inductor_rig.results.upgrades import upgraded_result
from inductor_rig.worker.details.protocol import AuditedKernel, AuditSummary, Details
from inductor_rig.worker.explain.protocol import Evidence
from inductor_rig.worker.parameters.protocol import CompileOptions
from inductor_rig.workflows.explain.investigation import Investigation

WRONG = ("fail_accuracy", "output has 900 times eager's error", 900)
BARELY_WRONG = ("fail_accuracy", "output has 3.4 times eager's error", 3.4)
RAISES = ("fail_to_run", "KeyError: 'buf3'", None)
RAISES_ELSEWHERE = ("fail_to_run", "TypeError: no eager form", None)
KILLED = ("crashed", "killed by SIGSEGV", None)
RIGHT = ("pass", "", 1)
A_KERNEL = Evidence(kernel="triton_poi_fused_0", module="blocks.3", has_reproducer=True)
A_CUT = Evidence("always", module="blocks.4", has_reproducer=True, code="def forward(): ...")


def result(ending, device="cpu", model="Net", evidence=None, eager_error=1e-3, **settings):
    config = Config("stack", "suite", "float32", "inference", device, "accuracy")
    status, reason, score = ending
    metrics = {"score": Metric((score,)), "eager_error": Metric((eager_error,))} if score else {}
    details = Details(evidence=evidence)
    job = Job(
        config, model, ModelSettings(options=CompileOptions(**settings), recipe=ModelRecipe(source="file"))
    )
    return upgraded_result(Result(job, status, reason, metrics, details))


def investigate(failure, endings, audit=None, cut=A_CUT, earlier=None, alone=None):
    """The finding and the experiments. A stage that `endings` does not name is right."""
    steps, tried, results = Investigation(failure, earlier).steps(), {}, None
    try:
        while True:
            experiments = steps.send(results)
            tried |= {experiment.name: experiment for experiment in experiments}
            evidence = {"audit": audit, "reduce": cut, "replay": alone}
            results = [
                result(endings.get(each.name, RIGHT), evidence=evidence.get(each.explain.step))
                for each in experiments
            ]
    except StopIteration as end:
        return end.value, tried


@pytest.mark.parametrize("ending", [WRONG, RAISES, KILLED])
@pytest.mark.parametrize("first", range(5))
def test_the_stage_is_the_first_that_fails(first, ending):
    stages = ["dynamo", "aot_autograd", "inductor_passes", "kernel", "cudagraphs"]
    finding, tried = investigate(result(ending, "cuda"), dict.fromkeys(stages[first:], ending))
    assert finding.stage == stages[first]
    request = tried["reproducer"]
    backends = ["eager", "aot_eager_decomp_partition", "inductor", "inductor", "inductor"]
    assert request.explain.reproducer_backend == backends[first]
    assert request.options.cudagraphs == (first == 4)
    assert request.explain.isolated == (ending is KILLED)


@pytest.mark.parametrize(
    "error",
    [
        "Native API failed. Native API returns: 20",
        "level_zero backend failed with error: 45 (UR_RESULT_ERROR_INVALID_ARGUMENT)",
        "HSA_STATUS_ERROR_MEMORY_APERTURE_VIOLATION",
        "CUDA driver error: misaligned address",
        "Triton Error [CUDA]: an illegal memory access was encountered",
    ],
)
def test_after_any_vendors_device_error_each_cut_gets_a_process_of_its_own(error):
    ending = ("fail_to_run", f"RuntimeError: {error}", None)
    _, tried = investigate(result(ending, "xpu"), {"kernel": ending})
    assert tried["reproducer"].explain.isolated


def test_a_crash_without_the_compiler_is_not_blamed_on_dynamo():
    stages = ["eager", "dynamo", "aot_autograd", "inductor_passes", "kernel"]
    finding, tried = investigate(result(KILLED), dict.fromkeys(stages, KILLED))
    assert finding.stage == "eager" and tried["eager"].variables == {"TORCHDYNAMO_DISABLE": "1"}


def test_a_wrong_kernel_takes_one_compilation_of_the_model():
    finding, tried = investigate(result(WRONG, "cuda"), {"cudagraphs": WRONG}, A_KERNEL)
    assert (finding.stage, finding.evidence) == ("kernel", A_KERNEL)
    assert set(tried) == {"cudagraphs", "inductor_passes"}


@pytest.mark.parametrize(("passes", "stage"), [(BARELY_WRONG, "kernel"), (WRONG, "inductor_passes")])
def test_only_a_clearly_wrong_graph_comes_before_a_wrong_kernel(passes, stage):
    finding, _ = investigate(result(WRONG), {"kernel": WRONG, "inductor_passes": passes}, A_KERNEL)
    assert finding.stage == stage
    assert bool(finding.evidence.kernel) == (stage == "kernel")


def test_a_kernel_that_its_cut_loses_is_looked_for_around_its_module():
    seen = Evidence(kernel="triton_red_fused_1", module="blocks.3")
    finding, tried = investigate(result(WRONG), {"kernel": WRONG}, seen)
    assert tried["reproducer"].explain.near == finding.evidence.module == "blocks.3"
    assert (finding.evidence.kernel, finding.evidence.code) == (seen.kernel, A_CUT.code)


def test_an_experiment_that_fails_for_another_reason_blames_no_stage():
    finding, _ = investigate(result(RAISES), {"kernel": RAISES, "inductor_passes": RAISES_ELSEWHERE})
    assert finding.stage == "unknown"
    assert finding.evidence.has_reproducer


@pytest.mark.parametrize(("dynamo", "stage"), [(RIGHT, "backend"), (WRONG, "dynamo")])
def test_a_backend_of_the_users_own(dynamo, stage):
    finding, _ = investigate(result(WRONG, backend="/b.py:mine"), {"backend": WRONG, "dynamo": dynamo})
    assert finding.stage == stage


def test_a_failure_that_does_not_come_back_gets_no_reproducer():
    finding, tried = investigate(result(WRONG), {})
    assert (finding.stage, finding.evidence.kind) == ("unknown", "not_reproduced")
    assert "reproducer" not in tried


def with_kept_kernel():
    audit = AuditSummary("on", wrong=[AuditedKernel("triton_poi_52", module="attn")], wrong_record="packed")
    return replace(result(WRONG, "cuda", record="/corpus"), details=Details(audit=audit))


def test_a_kept_kernel_that_is_wrong_alone_is_the_answer_though_the_job_now_passes():
    alone = Evidence("unwritten_memory", has_kernel_reproducer=True)
    finding, tried = investigate(with_kept_kernel(), {"replay": WRONG}, alone=alone)
    assert (finding.stage, finding.evidence) == (
        "kernel",
        replace(alone, kernel="triton_poi_52", module="attn"),
    )
    assert (next(iter(tried)), tried["replay"].kernel_record) == ("replay", "packed")
    assert {experiment.options.record for experiment in tried.values()} == {None}


def test_a_kept_kernel_that_is_right_alone_confirms_nothing():
    finding, _ = investigate(with_kept_kernel(), {})
    assert (finding.stage, finding.evidence.kind) == ("unknown", "not_reproduced")
    assert "showed no fault" in finding.notes[0]


def test_a_search_that_finds_nothing_says_so():
    finding, _ = investigate(result(WRONG), {"kernel": WRONG}, cut=Evidence())
    assert not finding.evidence.has_reproducer
    assert "No script showed the fault" in finding.notes[0]


def test_a_model_that_fails_in_eager_is_not_compiled():
    finding, tried = investigate(result(("eager_fail_to_run", "ValueError: no", None)), {})
    assert (finding.stage, tried) == ("eager", {})


@pytest.mark.parametrize(
    ("ending", "eager_before", "stage"),
    [(BARELY_WRONG, 3.3e-3, "eager"), (BARELY_WRONG, 1e-3, "kernel"), (WRONG, 3.3e-3, "kernel")],
)
def test_eager_is_blamed_only_if_its_error_fell_and_ours_stayed(ending, eager_before, stage):
    earlier = result(RIGHT, eager_error=eager_before)
    finding, _ = investigate(result(ending), {"kernel": ending}, earlier=earlier)
    assert finding.stage == stage
    assert (finding.evidence.kind == "eager_moved") == (stage == "eager")


def test_one_exception_is_one_cause_but_wrong_results_start_out_apart():
    endings = {"A": RAISES, "B": ("fail_to_run", "KeyError: 'buf17'", None), "C": WRONG, "D": WRONG}
    groups = by_known_cause(result(ending, model=model) for model, ending in endings.items())
    assert [[each.job.model for each in group] for group in groups] == [["A", "B"], ["C"], ["D"]]


def test_what_cannot_be_explained_is_given_a_reason():
    assert "neither" in why_not_explainable(result(("OOM", "out of memory", None)))
    upstream = replace(result(WRONG).job, settings=UpstreamSettings(arguments=()))
    assert "built-in" in why_not_explainable(replace(result(WRONG), job=upstream))
    assert not why_not_explainable(result(WRONG))


def test_wrong_kernels_with_the_same_operators_are_one_cause():
    def audited(model, *operators):
        wrong = [{"kernel": f"triton_{model}", "operators": list(operators), "score": 70}]
        return replace(
            result(WRONG, model=model), details=parse(Details, {"audit": {"state": "on", "wrong": wrong}})
        )

    groups = by_known_cause([audited("A", "erf"), audited("B", "cat", "var_mean"), audited("C", "erf")])
    assert [[each.job.model for each in group] for group in groups] == [["A", "C"], ["B"]]


@pytest.mark.parametrize(("mode", "stage"), [("aot-inductor", "kernel"), ("export", "dynamo")])
def test_an_exported_job_gets_a_reproducer_that_exports(mode, stage):
    finding, tried = investigate(result(WRONG, "cuda", compile_mode=mode), {stage: WRONG})
    assert finding.stage == stage
    assert tried["reproducer"].explain.export_mode == mode


def test_a_model_that_export_refuses_is_not_blamed_on_aot_inductors_kernels():
    failure = replace(
        result(RAISES, "cuda", compile_mode="aot-inductor"),
        details=Details(export_refused=True, symptom="RuntimeError"),
    )
    finding, tried = investigate(failure, {"dynamo": RAISES, "kernel": RAISES})
    assert (finding.stage, tried["dynamo"].options) == ("dynamo", failure.job.settings.options)
    assert tried["reproducer"].explain.export_mode == "aot-inductor"


@pytest.mark.parametrize("status", ["not_run", "timeout", "OOM", "infra_error"])
def test_a_stage_is_not_the_first_if_the_experiment_before_it_did_not_finish(status):
    unfinished = dict.fromkeys(("dynamo", "aot_autograd"), (status, "", None))
    finding, _ = investigate(result(WRONG), {"kernel": WRONG, "inductor_passes": WRONG, **unfinished})
    assert finding.stage == "unknown"
    assert "wrong by inductor_passes" in finding.notes[0]
