"""One table of tensors through all five callers of the comparer."""

import math
from types import SimpleNamespace

import pytest
import torch
from stand_ins import judged, reason

from inductor_rig.worker import compare
from inductor_rig.worker.audit.evaluation import Computation
from inductor_rig.worker.explain.standalone.compiled import Case, find_faults
from inductor_rig.worker.kernels.check import OperatorCheck, fault_in, tolerance_of
from inductor_rig.worker.performance import sanity_check
from inductor_rig.worker.performance.sanity_check import OutputSample, require_close_to_eager
from inductor_rig.worker.report import Failure

PASS, FAIL = "pass", "fail"


def flipped(tensor, places):
    return tensor.index_put((torch.tensor(places),), ~tensor[places])


def table():
    """Each row's name, its right answer, and its compiled, eager and exact tensors."""
    torch.manual_seed(0)
    exact, is_masked = torch.randn(16, 32, dtype=torch.float64), torch.rand(16, 32) < 0.5
    for dtype in (torch.float32, torch.float16, torch.bfloat16, torch.float64):
        fill = -6e4 if dtype == torch.float16 else -1e9
        masked, infinite = exact.masked_fill(is_masked, fill), exact.masked_fill(is_masked, -math.inf)
        rows = {
            "right": (PASS, exact * (1 + torch.finfo(dtype).eps / 4), exact),
            "sign flipped": (FAIL, -exact, exact),
            "masked, and right": (PASS, masked, masked),
            "masked, and every real value has the wrong sign": (
                FAIL,
                masked.where(is_masked, -exact),
                masked,
            ),
            "masked with -inf, and right": (PASS, infinite, infinite),
            "masked with +inf for -inf": (FAIL, infinite.where(~is_masked, math.inf), infinite),
            "one NaN": (
                FAIL,
                exact.index_put((torch.tensor(1), torch.tensor(2)), exact[0, 0] * math.nan),
                exact,
            ),
            "empty": (PASS, exact[:0], exact[:0]),
            "empty, of another shape": (FAIL, exact[:0, :8], exact[:0]),
        }
        for name, (answer, compiled, wanted) in rows.items():
            yield f"{dtype}, {name}", answer, compiled.to(dtype), wanted.to(dtype), wanted
    few, many, flags = torch.arange(8), torch.arange(1000), torch.rand(1000) < 0.5
    five, four_others = [1, 2, 3, 4, 5], [6, 7, 8, 9]
    yield "8 indices, eager has 1 wrong, compiled all", FAIL, few + 1, flipped(few, [0]), few
    yield (
        "1,000 indices, eager flips 5, compiled 4",
        PASS,
        flipped(many, four_others),
        flipped(many, five),
        many,
    )
    yield "booleans, right", PASS, flags.clone(), flags, flags
    yield (
        "booleans, eager flips 5, compiled 4",
        PASS,
        flipped(flags, four_others),
        flipped(flags, five),
        flags,
    )
    yield "booleans, negated", FAIL, ~flags, flipped(flags, five), flags
    yield "no indices", PASS, few[:0], few[:0], few[:0]


def by_precision(eager, exact):
    """A function that gives `exact` where it is run in float64."""
    return lambda x: (exact if x.dtype == torch.float64 else eager).clone()


def job(compiled, eager, exact):
    function = by_precision(eager, exact)
    dtype = {torch.float16: "float16", torch.bfloat16: "bfloat16"}.get(eager.dtype, "float32")
    calls = [(torch.ones(4),)]
    found = reason(lambda _, x: (function(x), -x), lambda _, x: (compiled.clone(), -x), calls, dtype=dtype)
    assert found == "" or found.startswith("output[0] "), found
    return bool(found)


def audit(compiled, eager, exact):
    if compiled.shape != eager.shape:
        # Inductor's wrapper gives each buffer its node's shape, so the audit never meets another.
        return None
    graph = torch.fx.Graph()
    source = graph.placeholder("x")
    node = graph.call_function(by_precision(eager, exact), (source,), name="result")
    judge = judged(Computation(None, [node], {source: torch.ones(4)}, {}), compiled)
    assert judge.checked or not compiled.numel()
    return bool(judge.wrong)


def reproducer(compiled, eager, exact):
    case = Case(by_precision(eager, exact), [((torch.ones(4),), {})])
    faults = find_faults(case, lambda _: lambda x: compiled, runs=1)
    assert all(fault.symptom in ("values", "form") for fault in faults), faults
    return bool(faults)


def kernels(compiled, eager, exact):
    return bool(fault_in(compiled, eager, exact, tolerance_of(object(), "float32", eager.dtype)))


def timed(compiled, eager, exact):
    variation = exact.float() if exact.is_floating_point() else exact
    try:
        require_close_to_eager(
            *(OutputSample.of({"output": tensor}) for tensor in (compiled, eager, variation))
        )
    except Failure as failure:
        assert failure.status == "fail_accuracy"
        return True
    return False


CALLERS = (job, audit, reproducer, kernels, timed)


def test_all_five_callers_give_the_same_answer():
    rows, disagreements = list(table()), []
    for name, answer, *tensors in rows:
        for caller in CALLERS:
            if caller(*tensors) not in (answer == FAIL, None):
                disagreements.append(f"{name}: {caller.__name__} does not {answer}")
    assert len(rows) == 42
    assert disagreements == []


def slightly_off():
    """Compiled, eager and exact tensors with a relative error of 1e-5, which only the tolerance decides."""
    torch.manual_seed(0)
    exact = torch.randn(16, 32, dtype=torch.float64)
    return (exact * (1 + 1e-5)).float(), exact.float(), exact


@pytest.mark.parametrize(("floor", "is_wrong"), [(1e-6, True), (1e-4, False)])
def test_all_five_callers_agree_on_a_small_error_at_the_same_tolerance(monkeypatch, floor, is_wrong):
    monkeypatch.setitem(compare._ERROR_FLOORS, torch.float32, compare.ErrorFloors(*[floor] * 4))
    monkeypatch.setattr(sanity_check, "_TOLERANCE", sanity_check._TOLERANCE._replace(floor=floor))
    assert [caller(*slightly_off()) for caller in CALLERS] == [is_wrong] * 5


def test_the_job_fails_a_relative_error_of_1e_5_by_default():
    assert job(*slightly_off())


def test_kernels_judges_an_operator_that_works_in_place():
    check = object.__new__(OperatorCheck)
    check._operator = SimpleNamespace(
        inputs=lambda shape, **_: [torch.randn(shape)], eager=lambda x: x.mul_(2)
    )
    check._wanted = SimpleNamespace(dtype="float32")
    check._job = SimpleNamespace(device="cpu", report=SimpleNamespace(measure=lambda *_: None))
    check._compiler = SimpleNamespace(compilations=lambda: 1)
    check._providers = {"right": lambda x: x.add_(x), "wrong": lambda x: x.mul_(-3), "idle": lambda x: x}
    assert [failure.reason.split()[0] for failure in check.check((8, 8))] == ["wrong", "idle"]


def test_the_timed_check_judges_a_model_that_returns_only_lone_numbers():
    def sample(*values):
        return OutputSample.of(
            {f"output[{place}]": torch.tensor(value) for place, value in enumerate(values)}
        )

    eager = sample(2.0, 5.0)
    require_close_to_eager(sample(2.01, 4.99), eager, eager)
    with pytest.raises(Failure, match="most outputs are plainly different"):
        require_close_to_eager(sample(-2.0, 50.0), eager, eager)


def test_a_huge_score_has_few_digits():
    assert compare.score_remark(7.1e35) == " (score 7.1e+35, limit 3)"
