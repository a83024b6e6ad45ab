"""The comparer's rules, on single tensors."""

import math
import random

import pytest
import torch

from inductor_rig.worker import compare as comparer
from inductor_rig.worker.compare import CLEARLY_RIGHT, Errors, Expected, Tolerance, compare, error_floors

FLOATS = ["float64", "float32", "float16", "bfloat16"]


def outcome(values, exact, eager=None, before=None, **options):
    eager = exact.to(values.dtype) if eager is None else eager
    return compare(values, eager, exact, Tolerance(error_floors(values.dtype).model, **options), before)


def examples():
    """Exact values of any size and magnitude, and a way to round them as an honest side might."""
    for seed in range(30):
        draw = random.Random(seed)
        torch.manual_seed(seed)
        dtype = getattr(torch, draw.choice(FLOATS))
        magnitude = 10 ** draw.uniform(*((-2, 2) if dtype == torch.float16 else (-25, 25)))
        shape = [draw.randint(5, 24) for _ in range(draw.randint(2, 3))]

        def rounded(values, dtype=dtype):
            return (values * (1 + torch.finfo(dtype).eps / 2 * torch.randn_like(values))).to(dtype)

        yield draw, torch.randn(shape, dtype=torch.float64) * magnitude, rounded


def test_another_rounding_passes_and_five_percent_fails_at_any_magnitude():
    for _, exact, rounded in examples():
        eager = rounded(exact)
        assert outcome(rounded(exact), exact, eager).score < CLEARLY_RIGHT
        assert outcome(rounded(exact * 1.05), exact, eager).is_wrong


def test_one_wrong_element_is_found_and_named():
    for draw, exact, rounded in examples():
        index = [draw.randrange(size) for size in exact.shape]
        values = rounded(exact)
        values[tuple(index)] += exact.abs().max()
        found = outcome(values, exact, rounded(exact))
        assert f"in 1 of {exact.numel():,} elements: at {index}" in found.description


def test_nan_and_infinities_count_by_position_and_sign():
    faults = [(0, 0), (0, math.inf), (1, -math.inf), (1, math.nan), (2, 1), (3, math.nan), (4, -math.inf)]
    for _, exact, rounded in examples():
        exact = exact.flatten()
        exact[:3] = torch.tensor([math.nan, math.inf, -math.inf])
        eager = rounded(exact)
        assert not outcome(rounded(exact), exact, eager).is_wrong
        assert comparer.LIMIT < outcome(rounded(exact * 1.05), exact, eager).score < math.inf
        for place, value in faults:
            values = rounded(exact)
            values[place] = value
            assert outcome(values, exact, eager).score == math.inf, (place, value)


def test_memory_that_is_not_written_yet_may_hold_anything():
    exact, values = torch.tensor([math.nan, 1.0]), torch.tensor([7.0, 1.0])
    assert not outcome(values, exact, nan_is_unknown=True).is_wrong
    assert outcome(values.flip(0), exact, nan_is_unknown=True).is_wrong


@pytest.mark.parametrize(("last", "is_wrong"), [("inf", False), ("6e4", False), ("-inf", True), ("5", True)])
def test_an_overflow_of_eager_allows_its_own_sign_or_the_true_value(last, is_wrong):
    exact, eager = torch.tensor([1.0, 6e4]), torch.tensor([1.0, math.inf]).half()
    assert outcome(torch.tensor([1.0, float(last)]).half(), exact, eager).is_wrong == is_wrong


def test_fill_values_hide_no_error_and_no_nan():
    for draw, exact, rounded in examples():
        exact = exact / exact.abs().max()
        exact[0], exact[1] = -1e3, draw.choice([-1e3, -2e3])
        eager = rounded(exact)
        assert not outcome(rounded(exact), exact, eager).is_wrong
        assert outcome(rounded(torch.where(exact < -2, exact, exact * 1.05)), exact, eager).is_wrong
        for wrong in (0, 1e3, math.nan):
            values = rounded(exact)
            values[0, 0] = wrong
            assert outcome(values, exact, eager).is_wrong


@pytest.mark.parametrize("name", FLOATS)
def test_the_lowest_number_of_each_dtype_is_the_same_fill(name):
    def masked(dtype, factor=1, fill=None):
        values = (torch.linspace(-1, 1, 64, dtype=torch.float64) * factor).to(dtype)
        return values.index_fill(0, torch.arange(0, 64, 2), fill or torch.finfo(dtype).min)

    dtype = getattr(torch, name)
    exact, eager = masked(torch.float64), masked(dtype)
    assert not outcome(eager.clone(), exact, eager).is_wrong
    assert outcome(masked(dtype, factor=1.05), exact, eager).is_wrong
    assert outcome(masked(dtype, fill=-1e4), exact, eager).is_wrong


def test_a_sparse_gradient_is_judged_by_the_rows_that_it_has():
    for seed in range(30):
        torch.manual_seed(seed)
        exact, noise = torch.zeros(500, 64, dtype=torch.float64), torch.zeros(2, 500, 64)
        exact[5], noise[:, 5] = torch.randn(64), torch.randn(2, 64) / 100
        eager, values = (exact + noise).bfloat16()
        assert outcome(values, exact, eager).score < CLEARLY_RIGHT
        assert outcome(values * 1.1, exact, eager).is_wrong


def test_a_small_element_keeps_the_digits_that_eager_has():
    for exact in (torch.logspace(-9, 0, 64).double().erf(), torch.tensor([1e-8, 0.5, 1]).double().erf()):
        blunt = ((exact + 1).float() - 1).float()
        assert "whose digits eager keeps" in outcome(blunt, exact).description
        assert not outcome(blunt, exact, eager=((exact + 2).float() - 2)).is_wrong


def test_a_row_of_small_values_is_judged_beside_a_row_of_large_ones():
    torch.manual_seed(0)
    scales = torch.tensor([[1e-6], [1.0]], dtype=torch.float64)
    left, right = torch.randn(2, 64).double() * scales, torch.randn(64, 256).double()
    exact, eager = left @ right, left.float() @ right.float()
    assert not outcome(left.float().flip(1) @ right.float().flip(0), exact, eager).is_wrong
    assert outcome(eager * torch.tensor([[1.05], [1]]), exact, eager).is_wrong


@pytest.mark.parametrize("name", ["float32", "float16", "bfloat16"])
def test_elements_that_are_small_because_they_cancel_need_no_digits(name):
    for seed in range(300):
        torch.manual_seed(seed)
        exact = torch.randn(16 << seed % 10, dtype=torch.float64)
        noise = torch.randn(2, len(exact)).double() * torch.finfo(getattr(torch, name)).eps
        eager, values = (exact + noise).to(getattr(torch, name))
        assert not outcome(values, exact, eager).is_wrong, seed


@pytest.mark.parametrize(("name", "lowest_rate"), [("float32", 1e-8), ("float16", 1e-4), ("bfloat16", 1e-3)])
def test_an_update_that_is_a_fifth_too_large_fails_at_any_rate_that_moves_the_weights(name, lowest_rate):
    torch.manual_seed(0)
    before, steps = torch.randn(2, 64, 64).to(getattr(torch, name))
    for rate in torch.logspace(math.log10(lowest_rate), 0, 9).tolist():
        for direction in (steps, steps.sign()):
            exact = before.double() - rate * direction.double()
            right, wrong = ((before.float() - factor * rate * direction.float()) for factor in (1, 1.2))
            eager = before - rate * direction
            assert not outcome(right.to(before), exact, eager, before).is_wrong, rate
            assert outcome(wrong.to(before), exact, eager, before).is_wrong, rate


@pytest.mark.parametrize("name", ["float32", "float16", "bfloat16"])
def test_an_update_of_about_one_rounding_must_have_the_right_rate(name):
    dtype = getattr(torch, name)
    for seed, roundings in enumerate([0.2, 0.5, 1, 3] * 5):
        torch.manual_seed(seed)
        before = (torch.rand(4096) + 1).to(dtype)
        update = torch.randn(4096).double() * roundings * torch.finfo(dtype).eps
        eager, right, *wrong = (
            (before + update * (factor + torch.randn(4096) / 100)).to(dtype) for factor in (1, 1, 1.2, 0.8)
        )
        assert outcome(right, before + update, eager, before).score <= 2
        assert all(outcome(values, before + update, eager, before).is_wrong for values in wrong)


def test_a_small_update_may_not_reach_elements_that_should_stay():
    torch.manual_seed(0)
    before, update = torch.rand(16, 8) + 1, 3e-6 * torch.randn(16, 8).double()
    exact = before + update * (torch.arange(16) < 8)[:, None]
    assert outcome((before + update).float(), exact, exact.float(), before).is_wrong


def test_updates_that_eager_rounds_away_too_leave_a_margin():
    before = torch.linspace(1, 1.9, 4096).double()
    eager = (before - 0.006).bfloat16()
    assert outcome(eager, before + 0.003, eager, before).score <= 1


@pytest.mark.parametrize("count", [1, 2, 8, 100, 1000])
def test_integers_that_are_all_wrong_fail_whatever_eager_got(count):
    exact = torch.arange(count)
    for flipped in {0, 1, count // 3, count}:
        eager = exact + 50 * (exact < flipped)
        assert outcome(exact + 1, exact, eager).is_wrong, flipped
        assert not outcome(eager.clone(), exact, eager).is_wrong
        assert not outcome(exact.clone(), exact, eager).is_wrong


def test_a_large_count_may_be_about_as_far_off_as_eagers():
    exact, eager = torch.tensor(5000), torch.tensor(5003)
    assert [outcome(torch.tensor(count), exact, eager).is_wrong for count in (4996, 4900)] == [False, True]


@pytest.mark.parametrize(
    "name",
    ["bool", "uint8", "int8", "int16", "int32", "int64", "uint16", "uint32", "uint64", "float4_e2m1fn_x2"],
)
def test_one_wrong_bit_fails_in_every_dtype_without_rounding(name):
    bits = torch.arange(64, dtype=torch.uint8) % 2
    exact, wrong = bits.view(getattr(torch, name)), bits.index_fill(0, torch.tensor(0), 1)
    assert not outcome(exact.clone(), exact, exact).is_wrong
    assert " in 1 of " in outcome(wrong.view(exact.dtype), exact, exact).description


def test_integers_beyond_the_digits_of_a_float_are_told_apart():
    exact = torch.tensor([2**62, 1])
    assert f"gives {2**62 + 1}, and" in outcome(exact + torch.tensor([1, 0]), exact).description


@pytest.mark.parametrize("name", ["float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz"])
def test_float8_may_flip_a_rounding_and_may_not_truncate(name):
    torch.manual_seed(0)
    dtype, exact = getattr(torch, name), torch.randn(4096, dtype=torch.float64) * 20
    nearest = exact.to(dtype)
    is_rounded_up = nearest.double().abs() > exact.abs()
    truncated = (nearest.view(torch.uint8) - is_rounded_up.byte()).view(dtype)
    for reference in (exact, nearest):
        assert not outcome(exact.bfloat16().to(dtype), reference, nearest).is_wrong
        assert outcome(truncated, reference, nearest).is_wrong
        assert outcome((exact * 1.1).to(dtype), reference, nearest).is_wrong


@pytest.mark.parametrize("name", ["complex64", "complex128"])
def test_both_parts_of_a_complex_number_count(name):
    torch.manual_seed(0)
    exact = torch.randn(8, 8, dtype=torch.complex128)
    eager = exact.to(getattr(torch, name))
    assert not outcome(eager * (1 + torch.finfo(eager.dtype).eps), exact, eager).is_wrong
    assert outcome(eager.conj(), exact, eager).is_wrong


def test_a_tensor_in_chunks_gets_about_the_figures_of_the_whole(monkeypatch):
    torch.manual_seed(0)
    exact = torch.randn(50, 1000, dtype=torch.float64)
    values = (exact + torch.randn_like(exact) / 1000).float()
    values[49, 7] += 1
    expected = Expected(exact, torch.float32, Tolerance(1e-6))
    whole = Errors.of(expected.measure(values).tolist())
    monkeypatch.setattr(comparer, "_CHUNK", 7000)
    in_chunks = Errors.of(expected.measure(values).tolist())
    assert (in_chunks.judged, in_chunks.inexact) == (whole.judged, whole.inexact)
    assert in_chunks.values == pytest.approx(whole.values, rel=0.05)
    for by_rows in (False, True):
        assert "at [49, 7]" in outcome(values, exact, by_rows=by_rows).description


def test_a_fixed_tolerance_is_not_widened_by_eager():
    exact = torch.linspace(1, 2, 64, dtype=torch.float64)
    values = eager = (exact * 1.01).float()
    assert [outcome(values, exact, eager, is_fixed=fixed).is_wrong for fixed in (False, True)] == [
        False,
        True,
    ]


def test_another_shape_or_dtype_is_wrong():
    eager = torch.ones(3)
    assert outcome(eager[None], eager, eager) == (math.inf, "has shape [1, 3]; eager gives [3]")
    assert outcome(eager.half(), eager, eager) == (math.inf, "is torch.float16; eager gives torch.float32")
