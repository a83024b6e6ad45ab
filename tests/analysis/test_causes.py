from dataclasses import replace

from inductor_rig.analysis.causes import causes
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
