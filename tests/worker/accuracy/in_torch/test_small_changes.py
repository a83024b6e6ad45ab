"""State whose change is small beside its value, in tensors of any size and type and in Python's numbers."""

import time

import pytest
import torch
from stand_ins import Model, compare, reason


def updating(rate):
    def update(_, weight, gradient):
        weight.sub_(gradient * rate)
        return gradient + 1

    return update


@pytest.mark.parametrize("size", [2**16, 2**16 + 1])
def test_a_rate_below_one_rounding_must_be_right_in_a_large_tensor_too(size):
    torch.manual_seed(0)
    calls = [(1 + torch.rand(size), torch.randn(size))]
    assert reason(updating(1e-7), None, calls) == ""
    assert "input[0].buffer differs" in reason(updating(1e-7), updating(1.2e-7), calls)


def test_an_update_that_should_be_rounded_away_may_not_be_many_roundings():
    torch.manual_seed(0)
    calls = [(1 + torch.rand(256), torch.randn(256).sign())]
    assert reason(updating(2e-8), None, calls) == ""
    assert "input[0].buffer differs" in reason(updating(2e-8), updating(2e-6), calls)


def test_a_complex_tensor_is_judged_by_its_change():
    torch.manual_seed(0)
    calls = [tuple(torch.randn(2, 256, dtype=torch.complex64).unbind())]
    assert reason(updating(1e-6), None, calls) == ""
    assert "input[0].buffer differs" in reason(updating(1e-6), updating(0.0), calls)


def test_the_reference_of_complex_inputs_is_wider_than_eager():
    torch.manual_seed(0)
    tone, noise = torch.randn(2, 256, dtype=torch.complex64).unbind()
    calls = [(0.7 * tone + 1e-3 * noise, tone.clone())]

    def residual(_, received, tone):
        return received - 0.7 * tone

    def rounded_once(_, received, tone):
        return (received.cdouble() - 0.7 * tone.cdouble()).cfloat()

    assert reason(residual, rounded_once, calls) == ""
    assert reason(residual, lambda *inputs: residual(*inputs) * 1.05, calls) != ""


@pytest.mark.parametrize(("start", "increment"), [(100_000.0, 0.001), (1.7e9, 1.0), (2**63, 1), (2**200, 1)])
def test_a_lost_increment_of_a_large_python_number_fails_in_the_first_call(monkeypatch, start, increment):
    monkeypatch.setattr(Model, "__init__", starting_at(start))

    def counting(model, x):
        model.count += increment
        return x.sin()

    assert reason(counting) == ""
    verdict, _ = compare(counting, lambda _, x: x.sin())
    assert "count.attribute differs" in verdict.reason and verdict.call == 0


@pytest.mark.parametrize(
    "value", [lambda x: time.time(), lambda x: 1e5 + x.sum().item()], ids=["clock", "sum"]
)
def test_a_python_number_from_a_clock_or_a_tensor_may_differ_in_its_last_digits(monkeypatch, value):
    monkeypatch.setattr(Model, "__init__", starting_at(value(torch.zeros(1)) - 5))

    def recording(model, x):
        model.count = value(x)
        return x.sin()

    def later(model, x):
        time.sleep(0.2)
        model.count = value(x.flip(0))
        return x.sin()

    assert reason(recording, later) == ""


def test_a_python_number_from_a_tensor_may_be_a_rounding_off_however_little_it_changes():
    def recording(roundings):
        def step(model, x):
            model.count = torch.nextafter(x.sum(), x.sum() + roundings).item()
            return x.sin()

        return step

    torch.manual_seed(0)
    x = torch.rand(64)
    calls = [(x,), (x * (1 + 1e-5),), (x * (1 + 2e-5),)]
    assert reason(recording(0), recording(1), calls) == ""


def test_a_float64_scalar_keeps_all_its_digits():
    def adding(_, total, x):
        total.add_(x.sin().sum())
        return x.sin()

    def calls():
        torch.manual_seed(0)
        return [(torch.tensor(1e7, dtype=torch.float64), torch.rand(3) * 0.3)]

    assert reason(adding, None, calls(), is_class_with_inputs=False) == ""
    assert "input[0].buffer" in reason(
        adding, lambda _, total, x: x.sin(), calls(), is_class_with_inputs=False
    )


def test_a_model_that_casts_to_complex64_keeps_its_float64_reference():
    def spectral(_, x, weight):
        return (torch.fft.fft(x.float()) @ weight).abs()

    torch.manual_seed(0)
    calls = [(torch.randn(16, 8), torch.randn(8, 8, dtype=torch.complex64))]
    assert reason(spectral, None, calls) == ""
    assert "eager in float64" in reason(spectral, lambda *inputs: spectral(*inputs) * (1 + 5e-5), calls)


def starting_at(count, initialise=Model.__init__):
    def with_count(model, step):
        initialise(model, step)
        model.count = count

    return with_count
