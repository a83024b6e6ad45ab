"""Whole jobs on the sound and the miscompiled models whose verdict rests on the yardstick."""

import pytest

from inductor_rig.worker.compare import CLEARLY_RIGHT
from worker.models.in_torch.whole_jobs import in_file, report_of


@pytest.mark.parametrize(
    ("file", "name", "mode"),
    [("saturated_columns", "SaturatedColumns", "inference"), ("raw_batch_norm", "RawBatchNorm", "training")],
)
def test_another_order_or_eagers_luck_is_no_fault(file, name, mode):
    report = report_of(in_file(f"reported/right/{file}.py", name), mode, backend="inductor")
    assert (report.status, report.reason) == ("pass", "")
    assert report.metrics["score"]["samples"][0] <= CLEARLY_RIGHT


def test_small_values_without_a_correct_digit_fail():
    report = report_of(
        in_file("../../miscompiles/erf_over_decades.py", "ErfOverDecades"), backend="inductor", audit="on"
    )
    assert report.status == "fail_accuracy"
    assert "whose digits eager keeps" in report.reason and "the kernel cpp_fused_erf" in report.reason


def test_an_update_that_is_a_fifth_too_large_fails():
    report = report_of(in_file("reported/wrong/planted_update.py", "UpdateTwentyPercentOff"))
    assert report.reason.startswith("weight.parameter differs") and "so small an update" in report.reason


@pytest.mark.parametrize(
    ("name", "dtype", "tensor"),
    [
        ("TrainedNorm", "amp_bf16", "running_"),
        ("TrainedNorm", "bfloat16", "running_"),
        ("SmallSteps", "bfloat16", "weight.parameter"),
    ],
)
def test_a_rate_that_is_a_fifth_too_large_fails_in_a_half_precision(name, dtype, tensor):
    assert report_of(in_file("own/updates.py", name), dtype=dtype).status == "pass"
    assert report_of(in_file("own/updates.py", f"Wrong{name}"), dtype=dtype).reason.startswith(tensor)


def test_a_compiled_optimizer_may_compute_its_bias_correction_in_float32():
    report = report_of(in_file("own/updates.py", "AdamFromZero"))
    assert report.status == "pass" and report.metrics["score"]["samples"][0] <= CLEARLY_RIGHT
