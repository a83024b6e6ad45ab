"""Cutting graphs down, with a plain function in the compiler's place."""

import math
import time

import torch

from inductor_rig.worker.explain.graph import Graph, Operation, snapshot
from inductor_rig.worker.explain.reduce import Reduction
from inductor_rig.worker.explain.standalone.compiled import Case, Fault, find_faults


def chain(*operators, rows=4):
    """Each operator takes the result of the one before it."""
    names = ["x", *(f"v{index}" for index in range(len(operators)))]
    operations = tuple(
        Operation(name, f"{name} = torch.{operator}({source})", (source,), operator)
        for source, name, operator in zip(names[:-1], names[1:], operators, strict=True)
    )
    return Graph(operations, {"x": torch.rand(rows, 100)}, (names[-1],))


def operators_of(graph):
    return [operation.operator for operation in graph.operations]


def reduced(graph, judge, seconds=60):
    reduction = Reduction(graph, judge(graph), judge, seconds, time.time() + seconds)
    reduction.drop_operations()
    reduction.shrink_inputs()
    return reduction.graph


def wrong_with(*operators):
    return lambda graph: Fault("values", 1000, "") if set(operators) <= set(operators_of(graph)) else None


def test_a_cut_takes_eagers_values_as_inputs_and_returns_what_the_rest_read():
    graph = chain("sin", "exp", "cos", "neg")
    cut = graph.keeping({"v1", "v2"})
    assert cut.source == "def forward(v0):\n    v1 = torch.exp(v0)\n    v2 = torch.cos(v1)\n    return v2\n"
    assert torch.equal(cut.case().subject(**cut.inputs), graph.inputs["x"].sin().exp().cos())


def test_contexts_hold_in_the_source_and_for_the_values_of_a_cut():
    autocast = ("torch.autocast('cpu', torch.bfloat16)",)
    operations = (
        Operation("a", "a = x @ x", ("x",), "mm", autocast),
        Operation("b", "b = -a", ("a",), "neg"),
    )
    graph = Graph(operations, {"x": torch.eye(2)}, ("b",))
    assert f"    with {autocast[0]}:\n        a = x @ x\n    b = -a\n" in graph.source
    assert graph.keeping({"b"}).inputs["a"].dtype == torch.bfloat16


def test_an_operation_that_no_script_can_spell_is_left_out_of_a_portable_graph():
    operations = (Operation("a", "a = own(x)", ("own", "x"), "own"), Operation("b", "b = -a", ("a",), "neg"))
    graph = Graph(operations, {"x": torch.ones(2)}, ("b",), objects={"own": lambda x: x * 3}).portable()
    assert (graph.names, graph.inputs["a"].tolist()) == (["b"], [3, 3])


def test_resizing_changes_the_size_wherever_it_is_named_and_no_other_number():
    operation = Operation("v64", "v64 = x.view(64, 640) * 0.64 + n", ("x", "n"), "view")
    graph = Graph((operation,), {"x": torch.ones(64, 640, requires_grad=True), "n": 64}, ("v64",)).resized(
        64, 4
    )
    assert graph.operations[0].code == "v64 = x.view(4, 640) * 0.64 + n"
    assert (graph.inputs["x"].shape, graph.inputs["x"].requires_grad, graph.inputs["n"]) == (
        (4, 640),
        True,
        4,
    )


def test_a_snapshot_keeps_strides_and_shared_memory():
    whole = torch.zeros(4, 4)
    first, second = snapshot((whole.t(), whole[1]))
    first += 1
    assert (first.stride(), second.tolist(), whole.sum()) == ((1, 4), [1] * 4, 0)


def test_only_the_operations_that_the_fault_needs_are_left():
    graph = chain("sin", "exp", "neg", "abs", "cos", "tanh", "relu", "sqrt", "sigmoid")
    assert operators_of(reduced(graph, wrong_with("exp", "tanh"))) == ["exp", "tanh"]


def test_of_two_faults_the_earlier_one_stays():
    def judge(graph):
        return wrong_with("exp")(graph) or wrong_with("tanh")(graph)

    assert operators_of(reduced(chain("sin", "exp", "cos", "tanh"), judge)) == ["exp"]


def test_a_cut_is_not_followed_to_another_symptom_or_to_an_unlucky_rounding():
    for other in (Fault("IndexError", math.inf, "IndexError: no"), Fault("values", 3.5, "")):

        def judge(graph, other=other):
            return wrong_with("tanh")(graph) or other

        assert operators_of(reduced(chain("sin", "exp", "cos", "tanh"), judge)) == ["tanh"]


def test_inputs_shrink_as_far_as_the_fault_allows():
    def judge(graph):
        return wrong_with("sin")(graph) if len(graph.inputs["x"]) > 64 else None

    assert reduced(chain("sin", rows=1024), judge).inputs["x"].shape == (128, 4)


def test_nothing_is_tried_past_the_deadline():
    graph = chain("sin", "exp", rows=1024)
    assert reduced(graph, wrong_with("sin"), seconds=-1) is graph


def test_a_reproducer_judges_a_written_input_by_its_change():
    def update(rate):
        return lambda weight, step: weight.sub_(step, alpha=rate) is None

    torch.manual_seed(0)
    case = Case(update(1e-6), [(tuple(torch.randn(256) for _ in range(2)), {})])
    assert find_faults(case, lambda function: function, runs=1) == []
    [fault] = find_faults(case, lambda _: update(1.2e-6), runs=1)
    assert fault.description.startswith("input[0] differs") and "so small an update" in fault.description


def test_a_reproducer_sees_float64_that_was_computed_in_float32():
    case = Case(torch.sin, [((torch.linspace(0, 3, 256, dtype=torch.float64),), {})])
    assert find_faults(case, lambda _: lambda x: x.float().sin().double(), runs=1)
    assert not find_faults(case, lambda _: lambda x: x.sin() * (1 + 1e-15), runs=1)


def test_a_reproducer_has_a_wider_reference_for_complex_numbers_too():
    torch.manual_seed(0)
    tone, noise = torch.randn(256, dtype=torch.complex64), torch.randn(256, dtype=torch.complex64)
    case = Case(lambda x, y: x - 0.7 * y, [((0.7 * tone + 1e-3 * noise, tone), {})])
    assert not find_faults(case, lambda _: lambda x, y: (x.cdouble() - 0.7 * y.cdouble()).cfloat(), runs=1)
    assert find_faults(case, lambda _: lambda x, y: x - 0.701 * y, runs=1)


def test_an_error_in_a_call_that_eager_takes_is_not_a_wrong_result():
    def broken(_):
        raise OSError("no compiler")

    case = Case(lambda x: x[2], [((torch.ones(size),), {}) for size in (4, 1)], may_raise=True)
    assert find_faults(case, lambda function: function, 1, "lost_exception") == []
    for symptom in ("values", "lost_exception"):
        assert [fault.symptom for fault in find_faults(case, lambda _: broken, 1, symptom)] == ["OSError"]


def test_a_module_that_is_compiled_soundly_has_no_fault():
    case = Case(torch.nn.Linear(4, 4), [((torch.randn(2, 4),), {})])
    assert find_faults(case, lambda module: torch.compile(module, backend="eager"), 1, "values") == []
