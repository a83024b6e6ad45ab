"""Right results that one eager run does not explain, and wrong ones that no further run may excuse."""

import random
from unittest import mock

import pytest
import torch
import torch.nn.functional as F
from stand_ins import compare, plain, reason


def one_by_one(terms):
    """The sum over the first dimension, as a loop gives it."""
    return terms.new_zeros(1, *terms.shape[1:]).index_add(
        0, torch.zeros(len(terms), dtype=torch.long), terms
    )[0]


ORDERS = {
    "one by one": one_by_one,
    "backwards": lambda terms: one_by_one(terms.flip(0)),
    "shuffled": lambda terms: one_by_one(terms[torch.randperm(len(terms))]),
    "ascending": lambda terms: one_by_one(terms.sort(0).values),
    "in 8 lanes": lambda terms: one_by_one(one_by_one(terms.view(-1, 8, terms.shape[1]))),
    "in 2 halves": lambda terms: one_by_one(one_by_one(terms.view(2, -1, terms.shape[1]).transpose(0, 1))),
}
TERMS = {
    "normal": torch.randn,
    "positive": torch.rand,
    "saturated": lambda *shape: (torch.rand(shape) + 0.29).clamp(max=0.3 + torch.rand(shape[1]) / 100),
    "offset": lambda *shape: torch.randn(shape) + 2000,
    "over decades": lambda *shape: torch.randn(shape) * 10 ** (6 * torch.rand(shape)),
    "cancelling": lambda *shape: F.batch_norm(torch.randn(shape), None, None, training=True),
}


@pytest.mark.parametrize(
    "order", ["one by one", "backwards", "shuffled", "ascending", "in 8 lanes", "in 2 halves"]
)
def test_reordering_a_sum_never_fails(order):
    for seed in range(24):
        draw = random.Random(f"{order} {seed}")
        torch.manual_seed(draw.getrandbits(32))
        kind, shape = (
            list(TERMS)[seed % len(TERMS)],
            (8 * int(2 ** draw.triangular(0, 11, 10)), draw.choice([1, 3, 32])),
        )
        calls = [(TERMS[kind](*shape),)]
        assert reason(lambda _, x: x.sum(0), lambda _, x: ORDERS[order](x), calls) == "", (kind, shape)


def welford(terms):
    """The unbiased variance over the first dimension, as one loop gives it."""
    rows = terms.numpy()
    mean, squares = 0 * rows[0], 0 * rows[0]
    for count, row in enumerate(rows, 1):
        distance = row - mean
        mean = mean + distance / count
        squares = squares + distance * (row - mean)
    return torch.from_numpy(squares / (len(rows) - 1))


@pytest.mark.parametrize("kind", ["normal", "positive", "saturated", "offset", "over decades"])
def test_a_variance_may_be_taken_in_one_loop(kind):
    torch.manual_seed(0)
    terms = TERMS[kind](8000, 2)
    for calls in ([(terms,)], [(terms.sort(0).values,)]):
        assert reason(lambda _, x: x.var(0), lambda _, x: welford(x), calls) == ""


@pytest.mark.parametrize("function", ["var", "std", "var_mean"])
def test_a_biased_variance_of_8000_terms_is_no_other_order(function):
    def step(correction):
        return lambda _, x: getattr(torch, function)(x, 0, correction=correction)

    torch.manual_seed(0)
    assert reason(step(1), step(0), [(torch.randn(8000, 2),)]).startswith("output")


def test_a_dropped_term_among_65001_signed_ones_is_no_other_order():
    torch.manual_seed(0)
    terms = torch.randn(65001).index_fill(0, torch.tensor(65000), 0.7)
    assert reason(lambda _, x: x.sum(), lambda _, x: x[:-1].sum(), [(terms,)]).startswith("output differs")


class ScaledGradient(torch.autograd.Function):
    @staticmethod
    def forward(context, values, factor):
        context.factor = factor
        return values.clone()

    @staticmethod
    def backward(context, gradient):
        return gradient * context.factor, None


def random_step(draw, scaled):
    """A step with outputs, gradients and an update of very different sizes, one of which is 5% too large."""
    activation = draw.choice([torch.relu, torch.tanh, F.gelu, lambda y: y.softmax(-1)])
    normalised = draw.choice([lambda y: y, lambda y: F.layer_norm(y, (8,))])
    small, rate = 10 ** draw.uniform(-12, 0), 10 ** draw.uniform(-4, -1)

    def factor(name):
        return 1.05 if name == scaled else 1.0

    def step(model, x):
        weight, bias = (getattr(model.head, name) for name in ("weight", "bias"))
        weight = ScaledGradient.apply(weight, factor("head.weight.grad"))
        bias = ScaledGradient.apply(bias, factor("head.bias.grad"))
        y = activation(normalised(F.linear(ScaledGradient.apply(x, factor("input[0].grad")), weight, bias)))
        model.table.sub_(x.detach()[0], alpha=rate * factor("table.attribute"))
        outputs = [y, y.square().sum(), y[0] * small + small, y.sum(0)]
        wrong = [output * factor(f"output[{index}]") for index, output in enumerate(outputs)]
        return [
            ScaledGradient.apply(output, 1 / factor(f"output[{index}]")) for index, output in enumerate(wrong)
        ]

    return step


@pytest.mark.parametrize(
    "scaled",
    [
        "output[0]",
        "output[1]",
        "output[2]",
        "output[3]",
        "head.weight.grad",
        "head.bias.grad",
        "input[0].grad",
        "table.attribute",
    ],
)
def test_scaling_one_output_gradient_or_update_by_five_percent_never_passes(scaled):
    for seed in range(3):
        right, wrong = (random_step(random.Random(f"{scaled} {seed}"), name) for name in (None, scaled))
        torch.manual_seed(seed)
        calls = [(torch.randn(2 << 4 * seed, 8, requires_grad=True),)]
        verdict, _ = compare(right, wrong, calls, training=True)
        assert verdict.tensor == scaled and verdict.reason, seed


def test_a_batch_norm_may_have_a_worse_mean_than_eagers():
    def written_out(model, x):
        mean = one_by_one(x) / len(x)
        return (x - mean) * (one_by_one((x - mean).square()) / len(x) + 1e-5).rsqrt() * model.head.bias

    def fused(model, x):
        return F.batch_norm(x, None, None, model.head.bias, training=True)

    torch.manual_seed(0)
    raw = (torch.randn(64, 8) * 5 + 2000).index_fill(1, torch.tensor(3), 0.7)
    assert reason(fused, written_out, [(raw,)], training=True) == ""
    assert reason(fused, lambda model, x: written_out(model, x) * 1.01, [(raw,)]).startswith("output differs")


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_atomic_additions_may_round_every_partial_sum(dtype):
    def eager(_, values, rows):
        return values.new_zeros(4, 8).index_put((rows,), values, accumulate=True)

    def atomic(_, values, rows):
        places = (rows[:, None] * 8 + torch.arange(8)).flatten()
        order = torch.randperm(len(places))
        return values.new_zeros(32).index_add(0, places[order], values.flatten()[order]).view(4, 8)

    def wide(_, values, rows):
        return values.new_zeros(4, 8).index_add(0, rows, values)

    torch.manual_seed(0)
    calls = [(torch.rand(1000, 8).clamp(max=0.3), torch.randint(4, (1000,)))]
    assert reason(eager, atomic, calls, dtype=dtype) == reason(wide, atomic, calls, dtype=dtype) == ""
    assert reason(eager, lambda *inputs: atomic(*inputs) * 1.2, calls, dtype=dtype)


def test_other_roundings_break_no_tie():
    def first_largest(model, x):
        return (x * 0.37).exp().argmax(-1)

    def last_largest(model, x):
        return 7 - first_largest(model, x.flip(-1))

    torch.manual_seed(0)
    rows = torch.randn(64, 8)
    rows[:16, 2] = rows[:16, 5] = 9.1
    assert reason(first_largest, last_largest, [(rows,)]).startswith("output differs in 16 of 64")


@pytest.mark.parametrize(("later_error", "trials", "is_wrong"), [(0, 3, False), (1e-3, 9, True)])
def test_a_gradient_near_the_limit_is_judged_by_several_sets_of_weights(later_error, trials, is_wrong):
    first_weights = []

    def near_the_limit(model, x):
        first_weights.append(model.head.weight[0, 0].item())
        error = 5.5e-6 if first_weights[-1] == first_weights[0] else later_error
        return ScaledGradient.apply(model.head(x), 1 + error)

    torch.manual_seed(0)
    verdict, check = compare(plain, near_the_limit, [(torch.randn(16, 8),)], training=True)
    assert (check.trials, "It is wrong with 8 of 9" in verdict.reason) == (trials, is_wrong)
    assert is_wrong or verdict.score < 1


@pytest.mark.parametrize(
    ("values", "right", "wrong"),
    [
        ([0.3, 1.0] * 4, lambda w: w.clamp(max=1), lambda w: torch.where(w < 1, w, 1)),
        ([0.1] * 8, lambda w: w.clamp(min=0.1), lambda w: torch.where(w > 0.1, w, 0.1)),
        ([0.3, 0.7] * 4, lambda w: w.amax(), lambda w: w.max(0).values),
    ],
    ids=["a whole number", "a constant", "a tie"],
)
def test_retrials_excuse_no_wrong_gradient_of_a_weight_that_is_exactly_at_an_edge(values, right, wrong):
    def with_bias(function):
        return lambda model, x: x * function(model.head.bias)

    torch.manual_seed(0)
    head = torch.nn.Linear(8, 8)
    head.bias.data = torch.tensor(values)
    with mock.patch("torch.nn.Linear", return_value=head):
        found = reason(with_bias(right), with_bias(wrong), [(torch.randn(16, 8),)], training=True)
    assert found.startswith("head.bias.grad differs")


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_an_output_that_has_cancelled_excuses_no_other_in_a_half_precision(dtype):
    def step(factor):
        return lambda _, x: (x * factor, x.square() - x.square() * 1.002)

    torch.manual_seed(0)
    assert reason(step(3), step(3.15), [(torch.randn(16, 8),)], dtype=dtype).startswith("output[0] differs")


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_bias_gradient_is_not_taken_for_zero_because_the_inputs_are_large(dtype):
    def wrong(model, x):
        return F.linear(x, model.head.weight, ScaledGradient.apply(model.head.bias, 1.05))

    torch.manual_seed(0)
    found = reason(plain, wrong, [(2e4 * torch.randn(16, 8),)], training=True, dtype=dtype)
    assert found.startswith("head.bias.grad differs")


@pytest.mark.parametrize(("dtype", "factor"), [("bfloat16", 1.05), ("float16", 1.01)])
def test_one_row_that_amplifies_its_rounding_excuses_no_other_row(dtype, factor):
    def fused(_, x):
        return F.layer_norm(x, (512,))

    def written_out(_, x):
        mean = one_by_one(x.float().T)[:, None] / 512
        return ((x - mean) * ((x - mean).square().mean(1, keepdim=True) + 1e-5).rsqrt()).to(x.dtype)

    torch.manual_seed(0)
    calls = [(torch.randn(16, 512).index_fill(0, torch.tensor(3), 0.7),)]
    assert reason(fused, written_out, calls, dtype=dtype) == ""
    assert reason(fused, lambda _, x: fused(_, x) * factor, calls, dtype=dtype).startswith("output differs")
