"""What the accuracy job adds to the comparer: loss scales, peers, messages and retrials."""

import functools
import math

import pytest
import torch

from inductor_rig.worker.accuracy.retrials import Trials
from inductor_rig.worker.accuracy.scores import ErrorScorer, Mismatch
from inductor_rig.worker.compare import LIMIT


def score(compiled, reference, eager=None, name="output", loss_scale=1):
    eager = reference if eager is None else eager
    lowest = eager.dtype if eager.is_floating_point() else torch.float32
    scorer = ErrorScorer({name: reference}, {name: eager}, lowest, loss_scale=loss_scale)
    return scorer.score({name: compiled})[name]


@pytest.mark.parametrize("name", ["float32", "float16", "bfloat16"])
def test_the_score_ignores_units_and_the_loss_scale(name):
    torch.manual_seed(0)
    reference = torch.randn(24, 24)
    eager, compiled = (tensor.to(getattr(torch, name)) for tensor in (reference, reference * 1.01))
    plain = score(compiled, reference, eager).value
    assert score(compiled * 4, reference * 4, eager * 4).value == pytest.approx(plain, rel=1e-3)
    assert score(compiled * 8, reference / 2**30, eager * 8, "w.grad", 2**33).value == pytest.approx(
        plain, rel=1e-3
    )


def test_messages_give_the_count_the_place_and_both_values():
    right = torch.arange(6).reshape(2, 3)
    assert score(right + 2**40 * (right > 3), right).difference == (
        "output differs in 2 of 6 elements: "
        "at [1, 1] the compiled model gives 1099511627780, and eager in float64 gives 4"
    )
    assert score(torch.tensor(math.nan), torch.tensor(1.5)).difference == (
        "output differs: the compiled model gives NaN, and eager in float64 gives 1.5"
    )
    assert "gives 1e-30, and eager in" in score(torch.full([2], 1e-30), torch.zeros(2)).difference
    assert "gives True, and eager in float64 gives False" in score(right >= 0, right > 0).difference


def test_other_names_shapes_and_dtypes_are_mismatches():
    right = torch.ones(3)
    scorer = ErrorScorer({"a": right}, {"a": right}, torch.float32)
    faults = [
        ("a", {}),
        ("b", {"a": right, "b": right}),
        ("a", {"a": right[None]}),
        ("a", {"a": right.half()}),
    ]
    for name, wrong in faults:
        with pytest.raises(Mismatch) as raised:
            scorer.score(wrong)
        assert raised.value.tensor == name


def test_a_peer_that_has_cancelled_excuses_no_other_tensor():
    reference = {"output[0]": torch.linspace(1, 2, 8), "output[1]": torch.full([8], 1e-7)}
    eager = {**reference, "output[1]": torch.full([8], 2e-7)}
    scores = ErrorScorer(reference, eager, torch.float32).score(
        {**eager, "output[0]": eager["output[0]"] * 1.05}
    )
    assert [score.value > LIMIT for score in scores.values()] == [True, False]


def test_retrials_keep_a_frequent_fault_and_clear_a_rare_kink():
    @functools.cache
    def chance_of_failing(rate, wrong=1, right=0):
        trials = Trials((50.0,) * wrong + (1.0,) * right)
        if trials.is_fault or trials.is_chance:
            assert wrong + right <= 27 and trials.is_fault == (wrong > right) == (
                trials.typical_score > LIMIT
            )
            return trials.is_fault
        return rate * chance_of_failing(rate, wrong + 1, right) + (1 - rate) * chance_of_failing(
            rate, wrong, right + 1
        )

    assert chance_of_failing(1) == 1 > chance_of_failing(2 / 3) > 0.96
    assert chance_of_failing(0.1) < 3e-5
