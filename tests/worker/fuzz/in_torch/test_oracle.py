"""What the oracle excuses, and what it does not. A plain function stands for the compiled program."""

import pytest
import torch
import torch.nn.functional as F

from inductor_rig.worker.fuzz.errors import signature_of
from inductor_rig.worker.fuzz.liberties import UndefinedProgram
from inductor_rig.worker.fuzz.oracle import CallOracle
from inductor_rig.worker.fuzz.protocol import ProgramCall, ProgramInput, ProgramStatement, RandomProgram
from inductor_rig.worker.fuzz.running import LoadedProgram


def symptom(code, compiled, dtype="float32", values="whole", shape=(4, 9000), needs_gradient=False):
    call = ProgramCall(0, {"v0": shape}, values=values)
    statement = ProgramStatement("v1", "tested", code, ["v0"])
    inputs = [ProgramInput("v0", dtype, needs_gradient)]
    loaded = LoadedProgram(RandomProgram(inputs, [statement], [call]), "cpu")
    wrong = CallOracle(loaded, call).judge(loaded.call(call, lambda x: [compiled(x)]))
    return wrong and wrong.symptom


def test_small_integers_are_compared_exactly():
    assert symptom("v1 = (v0 + 9).sum()", lambda x: (x + 9).flip(0).sum()) is None
    assert symptom("v1 = (v0 + 9).sum()", lambda x: (x + 9).sum() + 1) == "values"


def test_another_order_of_a_sum_is_right_and_a_lost_term_is_not():
    assert symptom("v1 = v0.sum(1)", lambda x: sum(x.unbind(1)), values="fractions") is None
    assert symptom("v1 = v0.sum(1)", lambda x: x[:, 1:].sum(1), values="fractions") == "values"


def test_skipped_roundings_may_flip_a_comparison():
    code, options = "v1 = v0.sin() * 3 > v0", {"dtype": "bfloat16", "values": "fractions"}
    assert symptom(code, lambda x: x.float().sin() * 3 > x, **options) is None
    assert symptom(code, lambda x: x.float().sin() * 2 > x, **options) == "values"


def test_an_overflow_that_a_higher_precision_avoids_is_open():
    options = {"dtype": "float16", "values": "huge"}
    assert symptom("v1 = v0 * 3 / 3", lambda x: (x.float() * 3 / 3).half(), **options) is None


def test_nan_must_spread_and_its_cast_to_an_integer_is_open():
    assert symptom("v1 = v0.amax(1)", lambda x: x.nan_to_num(0).amax(1), values="special") == "values"
    assert symptom("v1 = v0.int()", lambda x: x.nan_to_num(7, 7, 7).int(), values="special") is None


def test_tiny_values_keep_their_digits():
    assert symptom("v1 = v0.expm1()", lambda x: x.exp() - 1, values="small") == "values"


def test_float64_keeps_its_precision():
    options = {"dtype": "float64", "values": "fractions"}
    assert symptom("v1 = v0.sin() / 3", lambda x: x.sin() * (1 / 3), **options) is None
    assert symptom("v1 = v0.sin() / 3", lambda x: (x.sin() / 3).float().double(), **options) == "values"


@pytest.mark.parametrize("shape", [(5,), (4, 9000)])
def test_a_cast_may_be_skipped_but_not_truncated(shape):
    def truncated(x):
        return (x.view(torch.int32) & -(1 << 16)).view(torch.float32).bfloat16()

    options = {"values": "fractions", "shape": shape}
    assert symptom("v1 = v0.bfloat16().float()", lambda x: x.clone(), **options) is None
    assert symptom("v1 = v0.bfloat16()", truncated, **options) == "values"


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_a_sum_of_halves_accumulates_in_float32(dtype):
    options = {"dtype": dtype, "values": "fractions", "shape": (4, 2049)}
    assert symptom("v1 = v0.sum(1)", lambda x: sum(x.float().unbind(1)).to(x.dtype), **options) is None
    assert symptom("v1 = v0.sum(1)", lambda x: sum(x.unbind(1)), **options) == "values"


def test_a_tie_is_rounded_to_even():
    assert symptom("v1 = v0.round()", lambda x: (x + 0.5).floor(), values="wide", shape=(33,)) == "values"


def test_a_norm_keeps_its_epsilon():
    code, options = "v1 = F.layer_norm(v0, [33])", {"values": "small", "shape": (4, 33)}
    assert symptom(code, lambda x: F.layer_norm(x, [33], eps=2e-5), **options) == "values"


def test_a_norm_is_open_only_where_its_squares_overflow():
    def nan(x):
        return torch.full_like(x, torch.nan)

    assert symptom("v1 = F.group_norm(v0, 1)", nan, values="huge") is None
    assert symptom("v1 = F.group_norm(v0, 1)", nan, values="wide") == "values"


def test_gradients_aliases_dtypes_and_inputs_are_compared():
    assert symptom("v1 = v0 * v0", lambda x: x * x.detach(), needs_gradient=True) == "gradient_values"
    assert symptom("v1 = v0 * 1", lambda x: x) == "aliasing"
    assert symptom("v1 = v0 * 1", lambda x: x.double()) == "form"
    assert symptom("v1 = v0 + 1", lambda x: x.add_(1).clone()) == "values"


def test_a_write_to_overlapping_memory_is_not_judged():
    with pytest.raises(UndefinedProgram):
        symptom("v1 = v0.unfold(1, 2, 1).add_(1)", lambda x: x)


def test_an_errors_signature_keeps_its_words_and_loses_its_particulars():
    def signature(message):
        return signature_of(ValueError(message))

    assert signature("buf3 of int8 has size [4, s0]") == signature("buf12 of uint8 has size [17]")
    assert signature("atomic_add does not support int8") != signature("atomic_max does not support int8")
