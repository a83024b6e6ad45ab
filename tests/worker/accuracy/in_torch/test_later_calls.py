"""What the shipped suites' cheaper checks still catch, and which call a failure names."""

import itertools

import torch
from stand_ins import compare, plain, reason

from inductor_rig.worker.accuracy import calls
from inductor_rig.worker.models.policy import SHIPPED_MODEL


def with_gradient_times(factor_of):
    def step(model, x):
        output = model.head(x)
        return output.detach() + (output - output.detach()) * factor_of(x)

    return step


def test_a_shipped_models_second_gradients_are_compared_in_their_first_columns(monkeypatch):
    monkeypatch.setattr(calls, "_MOST_OF_A_LATER_GRADIENT", 16)
    options = {"training": True, "policy": SHIPPED_MODEL}
    first = []

    def factor(x):
        first.append(x)
        return 1 if x is first[0] else 1.05

    assert reason(plain, **options) == reason(plain, cudagraphs=True, **options) == ""
    verdict, comparison = compare(plain, with_gradient_times(factor), **options)
    assert (
        verdict.reason.startswith("in a second call with other values, head.") and ".grad" in verdict.tensor
    )
    steps = calls.take_calls(comparison.eager.loaded, comparison.forward, training=True)
    assert [tuple(seen.tensors["head.weight.grad"].shape) for seen in steps] == [(8, 8), (8, 2)]


def test_wrong_aliasing_fails_a_shipped_model():
    def pair(second):
        return lambda model, x: (output := model.head(x), second(output))

    lost_view = reason(pair(lambda y: y[1:]), pair(lambda y: y[1:].clone()), policy=SHIPPED_MODEL)
    assert lost_view == "output[0] does not share memory with output[1], and in eager it does"

    class SharedGradient(torch.autograd.Function):
        """Gives two views of one buffer, which autograd stores without copying either."""

        @staticmethod
        def forward(context, first, second):
            return first + second

        @staticmethod
        def backward(context, gradient):
            buffer = gradient.clone()
            return buffer.detach(), buffer.detach()

    def with_sum(add):
        return lambda model, x, first, second: model.head(x) + add(first, second)

    inputs = [(torch.randn(16, 8), *(torch.randn(8, requires_grad=True) for _ in range(2)))]
    shared = reason(with_sum(torch.add), with_sum(SharedGradient.apply), inputs, True, policy=SHIPPED_MODEL)
    assert shared == "input[1].grad shares memory with input[2].grad, and in eager it does not"


def test_a_fault_in_the_third_call_is_no_race_in_the_first():
    """As when the graph that is compiled for the second call keeps a constant, and then takes every call."""
    steps = itertools.count(1)

    def stale(model, x):
        return model.head(x) * (1.05 if next(steps) >= 3 else 1)

    verdict, _ = compare(plain, stale, [(torch.randn(16, 8),) for _ in range(4)])
    assert verdict.call == 2 and verdict.reason.startswith("in call 3, output differs")
    assert "identical steps" not in verdict.reason


def test_a_call_that_is_wrong_only_sometimes_is_named_with_its_count():
    steps = itertools.count(1)

    def racing(model, x):
        return model.head(x) * (1.05 if next(steps) == 2 else 1)

    verdict, _ = compare(plain, racing, [(torch.randn(16, 8),) for _ in range(2)])
    assert verdict.reason.startswith("in call 2, ")
    assert verdict.reason.endswith("It is wrong in only 1 of 2 identical steps")


def test_a_wrong_rate_in_the_third_call_is_not_hidden_by_the_roundings_of_the_first_two():
    def step(third_rate):
        def update(_, weight, gradient, number):
            weight.sub_(gradient, alpha=third_rate if number == 3 else 1e-3)
            return gradient + 1

        return update

    torch.manual_seed(0)
    weight = torch.rand(32, 32) / 2 + 0.25
    calls = [(weight, torch.randn(32, 32), number) for number in (1, 2, 3)]
    assert reason(step(1e-3), None, calls, dtype="bfloat16") == ""
    assert reason(step(1e-3), step(1.2e-3), calls, dtype="bfloat16").startswith("in call 3, input[0].buffer")
