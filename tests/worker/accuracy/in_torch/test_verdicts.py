"""What an accuracy job compares: calls, state, shared memory and retrials."""

import math
import types

import pytest
import torch
from stand_ins import compare, plain, reason
from torch import nn

from inductor_rig.worker.models.load import build
from inductor_rig.worker.models.policy import SHIPPED_MODEL, USERS_MODEL
from inductor_rig.worker.parameters.protocol import WorkerRecipe


def stateful(model, x, cache):
    model.count += 1
    cache.length += 1
    cache.keys = torch.cat([cache.keys, model.head(x).detach()])
    model.head.bias.data.mul_(0.5)
    return model.head(x) * cache.keys.mean() * model.count


def with_cache():
    cache = types.SimpleNamespace(keys=torch.ones(1, 8), length=0)
    return [(torch.randn(16, 8), cache) for _ in range(3)]


def then(step, change):
    def wrong(model, *inputs):
        output = step(model, *inputs)
        with torch.no_grad():
            change(model, *inputs)
        return output

    return wrong


def test_state_is_carried_over_and_restored_for_every_round():
    for training in (False, True):
        for dtype in ("float32", "bfloat16"):
            assert reason(stateful, calls=with_cache(), training=training, dtype=dtype, cudagraphs=True) == ""


def test_wrong_state_fails_in_the_call_that_leaves_it():
    changes = {
        "input[1].keys.buffer": lambda model, x, cache: cache.keys[-1].mul_(1.01),
        "input[1].length.attribute": lambda model, x, cache: setattr(cache, "length", 7),
        "count.attribute": lambda model, x, cache: setattr(model, "count", 7),
        "head.bias.parameter": lambda model, x, cache: model.head.bias.mul_(1.01),
        "head.weight.parameter": lambda model, x, cache: model.head.weight.neg_(),
        "table.attribute": lambda model, x, cache: model.table.add_(1),
        "input[0].buffer": lambda model, x, cache: x.mul_(2),
    }
    for name, change in changes.items():
        wrong = then(
            stateful, lambda model, *inputs, change=change: model.count == 3 and change(model, *inputs)
        )
        verdict, _ = compare(stateful, wrong, with_cache())
        assert (verdict.tensor, verdict.call, verdict.reason[:10]) == (name, 2, "in call 3,"), verdict


def test_an_input_that_a_training_step_draws_into_autograd_is_restored():
    def accumulate(model, x, total):
        return total.add_(model.head(x)) * 2

    calls = [(torch.randn(16, 8), torch.zeros(128).view(16, 8))]
    assert reason(accumulate, calls=calls, training=True, cudagraphs=True) == ""


def test_a_reference_that_draws_other_numbers_excuses_nothing():
    def noisy(model, x):
        return model.head(x + torch.randn_like(x))

    assert reason(noisy) == ""
    assert ", and eager gives " in reason(noisy, lambda model, x: noisy(model, x) * 1.01)


def test_an_attribute_that_is_computed_again_may_round_otherwise():
    def step(model, x, factor=1.0):
        model.table = torch.arange(8.0).sin() * factor
        return model.head(x)

    assert reason(step, lambda model, x: step(model, x, 1 + 1e-7)) == ""


def test_a_value_kept_from_the_first_call_fails_in_the_second():
    for policy in (USERS_MODEL, SHIPPED_MODEL):
        kept = {}
        text = reason(plain, lambda model, x, kept=kept: model.head(kept.setdefault(0, x)), policy=policy)
        assert text.startswith("in a second call with other values, output differs in 128 of 128"), text


def test_a_second_call_that_eager_refuses_is_left_out_with_a_note():
    def once(model, x):
        model.count += 1
        assert model.count == 1, "the cache is full"
        return model.head(x)

    verdict, comparison = compare(once, training=True, dtype="float16")
    assert verdict.reason == "" and comparison.notes[0].endswith("the cache is full")


def test_memory_is_shared_as_in_eager():
    def pair(second):
        return lambda model, x: (lambda y: (y, second(y)))(model.head(x))

    view, copy = pair(lambda y: y[1:]), pair(lambda y: y[1:].clone())
    assert reason(copy, view) == "output[0] shares memory with output[1], and in eager it does not"
    assert reason(view, copy) == "output[0] does not share memory with output[1], and in eager it does"
    assert reason(view) == ""
    assert reason(pair(lambda y: nn.functional.dropout(y, 0.5, False)), pair(torch.clone)) == ""
    halves = reason(
        pair(torch.neg), lambda model, x: torch.cat([model.head(x), -model.head(x)], 1).chunk(2, 1)
    )
    assert halves == ""
    assert "with table" in reason(lambda model, x: model.table.clone(), lambda model, x: model.table)


def test_an_output_may_be_reused_only_under_cudagraphs():
    pool = torch.zeros(16, 8)

    def reusing(model, x):
        return pool.copy_(model.head(x))

    assert "shares memory with the previous call's output" in reason(plain, reusing)
    assert reason(plain, reusing, cudagraphs=True) == ""


def test_strides_and_the_sign_of_zero_are_only_noted():
    verdict, comparison = compare(
        lambda model, x: model.head(x).relu(),
        lambda model, x: (model.head(x) * (model.head(x) > 0)).t().contiguous().t(),
    )
    assert verdict.reason == ""
    assert comparison.notes == [
        "output has other strides than in eager.",
        "output has zeros of the other sign.",
    ]


def test_nothing_to_compare_is_no_pass():
    for step in (
        lambda model, x: x[:0],
        lambda model, x: (x[:0], 3),
        lambda model, x: x * math.nan,
        lambda model, x: (x - math.inf, x.argmax(-1)),
        lambda model, x: None,
    ):
        assert reason(step).startswith("eager_fail_to_run: there is nothing to compare: ")
    lost = reason(lambda model, x: (model.head(x) * 0).sqrt(), training=True)
    assert lost.endswith("eager gives only NaN or infinity in head.weight.grad"), lost


def test_a_model_that_only_writes_to_its_input_is_compared():
    def scale(factor):
        return lambda model, x: x.mul_(factor) is None or None

    assert reason(scale(2)) == ""
    assert reason(scale(2), scale(2.01)).startswith("input[0].buffer differs in 128 of 128")


def test_a_cast_may_be_kept_or_dropped_but_hides_no_fault():
    def cast(model, x):
        return model.head(x).bfloat16() + x

    assert reason(cast) == reason(cast, lambda model, x: model.head(x) + x) == ""
    assert reason(cast, lambda model, x: model.head(x) * 1.02 + x).startswith("output differs")
    assert reason(lambda model, x: model.head(x).bfloat16() @ torch.eye(8).bfloat16()) == ""


def test_a_gradient_that_is_wrong_with_most_weights_fails():
    def wrong_if(is_wrong):
        def wrong(model, x):
            y = model.head(x)
            return 2 * y - y.detach() if is_wrong(int(model.head.weight[0, 0].item() * 1e7) - first) else y

        return wrong

    first = int(compare(plain)[1].eager.loaded.model.head.weight[0, 0].item() * 1e7)
    assert "sets of weights" in reason(plain, wrong_if(lambda moved: moved % 3 != 1), training=True)
    verdict, comparison = compare(plain, wrong_if(lambda moved: not moved), training=True)
    assert (verdict.reason, comparison.trials) == ("", 5)


class Fixed(nn.Module):
    def get_example_inputs(self):
        whole = torch.linspace(0, 1, 8)
        return whole, whole[2:], torch.arange(3), 0.5


class Drawn(nn.Module):
    def get_example_inputs(self):
        return torch.randint(1000, (8,)), torch.ones(2)


class NoCalls(Fixed):
    def get_example_calls(self):
        return []


def test_the_second_call_of_a_users_model_has_other_valid_values():
    def built(name):
        loaded = build(WorkerRecipe.of({"source": "file", "path": __file__, "class": name}), "cpu", False)
        return loaded.inputs[0], loaded.added_calls[0][0]

    first, (whole, tail, positions, number) = built("Fixed")
    assert 0.5 < whole[-1] < first[0][-1] == 1 and tail.data_ptr() == whole[2:].data_ptr()
    assert (positions.tolist(), number) == ([0, 1, 2], 0.5)
    first, second = built("Drawn")
    assert not torch.equal(first[0], second[0]) and torch.equal(first[1], second[1])
    with pytest.raises(TypeError, match=r"calls\(\) must return a list of one call or more, not \[\]"):
        built("NoCalls")
