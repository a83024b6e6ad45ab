"""The audit on small graphs that real Inductor compiles."""

import contextlib
from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch._inductor import config, ir, lowering
from torch._inductor.codegen.cpp import CppScheduling
from torch._inductor.graph import GraphLowering
from torch._inductor.utils import run_and_get_code

from inductor_rig.worker.accuracy.job_audit import JobAudit
from inductor_rig.worker.audit.audit import Audit
from inductor_rig.worker.audit.counts import KernelCounts
from inductor_rig.worker.audit.evaluation import Computation
from inductor_rig.worker.report import JobReport

config.compile_threads, config.fallback_random = 1, True
aten = torch.ops.aten


@contextlib.contextmanager
def auditing():
    torch._dynamo.reset()
    torch.manual_seed(0)
    audit = Audit("cpu")
    try:
        yield audit
    finally:
        audit.uninstall()


def audited(function, *inputs, backward=False, **options):
    with auditing() as audit, torch.set_grad_enabled(backward), audit.watching():
        output = torch.compile(function, **options)(*inputs)
        if backward:
            output.backward(torch.randn_like(output))
    assert not audit.problem
    return audit


def assert_all_checked_and_right(audit, at_least):
    counts = audit.counts()
    assert audit.judge.wrong == []
    assert counts.checked == counts.seen == counts.generated >= at_least


def lower_wrongly(monkeypatch, operator, change):
    honest = lowering.lowerings[operator]
    monkeypatch.setitem(lowering.lowerings, operator, lambda *args, **kwargs: change(honest(*args, **kwargs)))


def launch_each_loop_alone(monkeypatch):
    """As on a GPU."""
    monkeypatch.setattr(CppScheduling, "MAX_FUSED_KERNEL_ARGS_NUM", 0)


def test_a_long_sum_of_like_terms_may_be_added_one_by_one():
    audit = audited(lambda x: x.clamp(max=0.3).sum(0), torch.rand(4000, 16) + 0.29)
    assert_all_checked_and_right(audit, at_least=1)


def test_a_kernel_that_loses_the_digits_of_small_elements_is_wrong(monkeypatch):
    lower_wrongly(monkeypatch, aten.sin.default, lambda result: lowering.sub(lowering.add(result, 1.0), 1.0))
    [scored] = audited(lambda x: x.sin(), torch.logspace(-9, 0, 64)).judge.wrong
    assert "gives 0 for" in scored.description


def matrix():
    torch.manual_seed(0)
    return torch.randn(8, 64)


class Awkward(nn.Module):
    """Mutation through views, a concatenation, a graph break, ties, random numbers and a masked row."""

    def __init__(self):
        super().__init__()
        self.register_buffer("cache", torch.zeros(8, 64))
        self.linear = nn.Linear(64, 64)

    def forward(self, x, rows):
        self.cache[rows] = self.linear(x)[:2].sin()
        self.cache[:, :4] += 1
        joined = torch.cat([self.cache.cos(), x])
        torch._dynamo.graph_break()
        masked = joined.masked_fill(joined > 0.9, float("-inf"))
        ties = (joined.bfloat16() * 0.3).round().argmax(-1)
        return ties, masked.softmax(-1), masked, F.dropout(joined, 0.5) * 2


class Cancelling(nn.Module):
    """The first bias has a gradient of 0 on paper, and the ReLU's mask is recomputed in the backward pass."""

    def __init__(self):
        super().__init__()
        self.bias, self.norm = nn.Parameter(torch.randn(16)), nn.BatchNorm1d(16)

    def forward(self, x):
        return self.norm(x + self.bias).relu().square()


class Positions(nn.Module):
    """The positions are saved for the backward pass, yet the kernel that looks them up computes its own."""

    def __init__(self):
        super().__init__()
        self.words, self.places = nn.Embedding(20, 64), nn.Embedding(20, 64)
        self.norm, self.linear = nn.LayerNorm(64), nn.Linear(64, 64)

    def forward(self, tokens):
        words = self.words(tokens)
        return self.linear(self.norm(words) + self.places(torch.arange(len(tokens)) + 1))


def pooled(x, weights):
    """The pool's backward takes its input only for the shape, and it is freed before that kernel runs."""
    inner = x @ x
    return F.avg_pool2d(inner, 2) + (inner @ weights)[..., :4, :4]


def in_parts(x, rows, weights):
    """Half of `counts` is unwritten when the first kernel ends. The update is an optimizer's."""
    counts = torch.empty(8, 64, dtype=torch.long)
    counts[:4] = x[:4].long()
    counts[rows] = 7
    torch._foreach_add_(weights, [x.sin()], alpha=-0.1)
    return counts


def small(x):
    return (x @ x.T).softmax(-1) + 1


def test_the_generated_code_is_the_same_but_for_the_added_lines():
    def code():
        torch._dynamo.reset()
        [text] = run_and_get_code(torch.compile(small), matrix())[1]
        return [line for line in text.splitlines() if "AOT ID" not in line]

    plain = code()
    with auditing():
        instrumented = code()
    assert [line for line in instrumented if "inductor_rig_audit" not in line] == plain != instrumented


def test_mutation_graph_breaks_ties_and_masks_raise_no_alarm():
    assert_all_checked_and_right(audited(Awkward(), matrix(), torch.tensor([1, 3]), dynamic=True), 2)


def test_a_gradient_that_cancels_raises_no_alarm():
    torch.manual_seed(0)
    assert_all_checked_and_right(audited(Cancelling(), torch.randn(4096, 16), backward=True), 2)


def test_a_kernel_that_recomputes_saved_positions_is_checked(monkeypatch):
    launch_each_loop_alone(monkeypatch)
    torch.manual_seed(0)
    assert_all_checked_and_right(audited(Positions(), torch.randint(20, (8,)), backward=True), 2)


def test_a_wrong_kernel_is_found_although_an_input_that_only_gives_a_shape_is_gone(monkeypatch):
    launch_each_loop_alone(monkeypatch)
    lower_wrongly(monkeypatch, aten.avg_pool2d_backward.default, lambda result: lowering.mul(result, 1.1))
    torch.manual_seed(0)
    [wrong] = audited(pooled, *torch.randn(2, 2, 3, 8, 8, requires_grad=True), backward=True).judge.wrong
    assert "avg_pool2d_backward" in wrong.operators


def test_a_sum_over_twelve_split_reductions_is_checked(monkeypatch):
    """As the gradient of a weight that all of Albert's layers share is, on a GPU."""

    def split(*args, **kwargs):
        hint, parts = usual(*args, **kwargs)
        return hint, 16 if args[7] == 256 else parts

    def total(x, weights):
        sums = []
        for _ in range(12):
            x = x @ weights
            sums.append(x.sum(0))
        return sum(sums)

    usual = ir.Reduction.num_splits
    monkeypatch.setattr(ir.Reduction, "num_splits", staticmethod(split))
    launch_each_loop_alone(monkeypatch)
    assert_all_checked_and_right(audited(total, torch.randn(256, 16), torch.randn(16, 16) / 4), 2)


def test_the_unwritten_part_of_an_empty_tensor_is_not_judged():
    x = matrix()
    # As in a job. Eager then fills an empty tensor with the largest integer.
    torch.use_deterministic_algorithms(True)
    try:
        audit = audited(in_parts, x, torch.arange(4, 8), [nn.Parameter(x.cos())])
    finally:
        torch.use_deterministic_algorithms(False)
    assert_all_checked_and_right(audit, 1)


def test_wrong_indices_are_found(monkeypatch):
    lower_wrongly(monkeypatch, aten.argmax.default, lambda result: lowering.floordiv(result, 2))
    [wrong] = audited(lambda x: x.argmax(-1) + 1, matrix()).judge.wrong
    assert "argmax" in wrong.operators and "8 of 8 elements differ" in wrong.description


def test_an_error_while_judging_blames_no_kernel_and_leaves_the_audit_short(monkeypatch):
    monkeypatch.setattr(Computation, "run", lambda *_, **__: 1 / 0)
    audit = audited(small, matrix())
    assert audit.judge.wrong == []
    assert audit.counts().shortfall == "it checked only 0 of the 1 kernels that it should have"
    assert "ZeroDivisionError" in audit.unchecked_kernels()[0].reason


def test_a_kernel_is_missed_if_even_one_of_its_outputs_has_a_node_of_an_unknown_kind(monkeypatch):
    def sine(x):
        return x.sin()

    def lower_with_sine(self, module, *args, **kwargs):
        for node in module.graph.find_nodes(op="call_function", target=aten.sin.default):
            node.target = sine
        create(self, module, *args, **kwargs)

    create = GraphLowering.__init__
    monkeypatch.setitem(lowering.lowerings, sine, lowering.lowerings[aten.sin.default])
    monkeypatch.setattr(GraphLowering, "__init__", lower_with_sine)
    audit = audited(lambda x: (x.sin(), x.cos()), matrix())
    assert audit.judge.checked and audit.counts().shortfall
    assert [kernel.reason for kernel in audit.unchecked_kernels()] == ["its node sin is of an unknown kind"]


def test_a_kernel_that_draws_random_numbers_is_exempt():
    with config.patch(fallback_random=False):
        counts = audited(lambda x: x + torch.rand_like(x), matrix()).counts()
    assert (counts.generated, counts.checked, counts.exempt, counts.shortfall) == (1, 0, 1, "")


def test_the_kernels_of_a_branch_that_is_not_taken_are_not_missed():
    def branching(x, is_first):
        return torch.cond(is_first, torch.sin, lambda x: (x.cos() @ torch.eye(64)).exp(), (x,))

    assert_all_checked_and_right(audited(branching, matrix(), torch.tensor(True)), 1)


def recorded_by_a_job(mode, eager_error=0.0):
    """The details of a job that has passed its check, and that its audit lets pass."""
    job = SimpleNamespace(
        parameters={"audit": mode}, device="cpu", on_wrong_kernel=None, alone=True, report=JobReport()
    )
    job.report.measure("eager_error", eager_error)
    audit = JobAudit(job)
    audit.run(list)
    audit.record()
    audit.require_complete()
    return job.report.details


def test_a_torch_that_is_too_old_and_a_wrapper_that_is_no_python_are_not_faults(monkeypatch):
    with config.patch(fx_wrapper=True):
        assert recorded_by_a_job("on").audit.reason == "the kernels are launched from an FX graph"
    monkeypatch.setattr(torch, "__version__", "2.7.1")
    details = recorded_by_a_job("on")
    assert details.audit.state == "unavailable" and "needs 2.8 or later" in details.notes[0]


def test_a_pass_that_neither_check_can_vouch_for_is_not_judged_unless_the_audit_is_off():
    with config.patch(cpp_wrapper=True):
        assert "says little" in recorded_by_a_job("on", eager_error=0.2).not_judged[0]
        assert recorded_by_a_job("on", eager_error=0.01).not_judged == []
        assert recorded_by_a_job("off", eager_error=0.2).not_judged == []


def test_an_audit_that_only_reports_says_when_it_does_not_work(monkeypatch):
    monkeypatch.delattr(torch._inductor.scheduler.Scheduler, "free_buffers")
    details = recorded_by_a_job("report")
    assert details.audit.state == "incomplete" and "Scheduler.free_buffers" in details.notes[0]


@pytest.mark.parametrize(
    ("generated", "checked", "exempt", "is_short"),
    [(0, 0, 0, False), (1, 0, 0, True), (40, 29, 0, True), (40, 30, 0, False), (40, 20, 20, False)],
)
def test_more_than_a_quarter_of_the_kernels_must_not_be_missed(generated, checked, exempt, is_short):
    assert bool(KernelCounts(generated, generated, checked, exempt).shortfall) == is_short


def test_one_kernel_that_is_not_recognised_is_one_too_many():
    assert KernelCounts(58, 57, 57, 0, unrecognised=1).shortfall
