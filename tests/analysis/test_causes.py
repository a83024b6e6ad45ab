from dataclasses import replace

from inductor_rig.analysis.causes import causes
from inductor_rig.worker.details.protocol import AuditedKernel, AuditSummary, Details
from support.nights import result, run


def grouped(**reasons):
    results = (replace(result(model, "fail_to_run"), reason=reason) for model, reason in reasons.items())
    found = causes(run(*results, ok="pass", skipped="pass_due_to_skip").outcomes)
    return [[each.job.model for each in cause.outcomes] for cause in found]


def test_particulars_do_not_split_a_cause_and_the_commonest_is_first():
    assert grouped(
        lone="ImportError: no triton",
        Bert="Bert: triton_poi_fused_add_3 at 0x7f01 in /tmp/a1/k.py:12 wants 1.5 GiB for buf3 [2, 512]",
        T5="T5: triton_red_fused_sum_0 at 0xff in /tmp/zz/other.py:7 wants 12 GiB for buf41 [8, 3, 64]",
    ) == [["Bert", "T5"], ["lone"]]


def test_digits_that_name_something_are_kept():
    assert grouped(x="float16 is not supported", y="float64 is not supported") == [["x"], ["y"]]


def test_wrong_values_are_left_out_of_a_cause():
    def wrong(model, count, value):
        reason = (
            f"output differs in {count} of 8,000 elements: at [6, 3] the compiled model gives {value}; "
            f"the kernel cpp_fused_sin_1 in act is wrong: {count} of 9,000 elements differ; it gives {value}"
        )
        return replace(result(model, "fail_accuracy"), reason=reason)

    [cause] = causes(run(wrong("x", "1,004", -0.2), wrong("y", "7", "nan")).outcomes)
    assert cause.reason.startswith(
        "output differs in … of 8,000 elements: at [6, 3] the compiled model gives …"
    )


def test_wrong_results_share_a_cause_only_in_one_model_or_one_kind_of_kernel():
    def wrong(model, *operators):
        audit = AuditSummary("on", wrong=[AuditedKernel("k", operators=operators)] if operators else [])
        details = Details(worst_tensor="output", audit=audit)
        return replace(result(model, "fail_accuracy"), reason="output differs", details=details)

    found = causes(
        run(wrong("a"), wrong("b"), wrong("c", "erf"), wrong("d", "erf"), wrong("e", "sum")).outcomes
    )
    assert ["".join(each.job.model for each in cause.outcomes) for cause in found] == ["cd", "a", "b", "e"]


def test_a_group_is_described_in_its_jobs_own_words():
    reasons = {"x": "with XBLOCK=8, num_warps=2: no int8", "y": "with XBLOCK=8, num_warps=4: no int8"}
    results = (replace(result(name, "fail_to_run"), reason=reason) for name, reason in reasons.items())
    [cause] = causes(run(*results).outcomes)
    assert cause.reason == "with XBLOCK=8, … no int8"
