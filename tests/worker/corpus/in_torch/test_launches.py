"""Faults that the interpreter cannot have, with plain functions as the kernels, and samples of inputs."""

import itertools

import pytest
import torch

from inductor_rig.worker.corpus.diagnosis import kind_of
from inductor_rig.worker.corpus.records import KernelRecord
from inductor_rig.worker.explain.standalone.launches import RepeatedLaunch
from inductor_rig.worker.explain.standalone.triton_calls import Block, GuardedMemory, KernelCall, TensorPlace

VALUES = torch.arange(1.0, 11.0)
INPUT, OUTPUT = (TensorPlace(block, "float32", 0, [10], [1]) for block in (0, 1))


def call_on(source="", **tensors):
    return KernelCall("kernel", source, {}, {}, [], tensors, {}, [])


@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        ("none", None),
        ("atomics in another order", None),
        ("one launch in five", "race"),
        ("reads past its input", "unwritten_memory"),
        ("writes before its output", "out_of_bounds"),
    ],
)
def test_the_launches_tell_the_kind_of_fault(fault, kind):
    memory = GuardedMemory([Block(40, VALUES.view(torch.uint8)), Block(40)], "cpu")
    source, target, numbers = memory.tensor(INPUT), memory.tensor(OUTPUT), itertools.count()

    def kernel():
        number = next(numbers)
        target.copy_(source * 2)
        if fault == "atomics in another order":
            target.mul_(1 + number * 1e-7)
        elif fault == "one launch in five" and number % 5 == 4:
            target[3] = 0
        elif fault == "reads past its input":
            target[9] = memory.tensor(INPUT._replace(offset=1))[9]
        elif fault == "writes before its output":
            memory.tensor(OUTPUT._replace(offset=-1))[0] = 1
        # As a kernel that works in place does.
        source.zero_()

    def fault_in(outputs):
        return "" if torch.allclose(outputs["out"], VALUES * 2) else "it is wrong"

    call = call_on(fault, in_out_ptr0=INPUT, out_ptr0=OUTPUT)
    launches = RepeatedLaunch([call], memory, {"out": OUTPUT}, fault_in).launches("config", [kernel], 6)
    assert (kind_of([launches], reads_back=False) if launches.wrong else None) == kind
    assert (launches.description == "it writes outside out_ptr0") == (kind == "out_of_bounds")


@pytest.mark.parametrize(
    ("stray", "description"),
    [(None, ""), ("neighbour", "it writes outside out_ptr0"), ("input", "it writes in or beside in_ptr0")],
)
def test_only_the_elements_of_an_output_may_be_written(stray, description):
    memory = GuardedMemory([Block(40, VALUES.view(torch.uint8)), Block(80)], "cpu")
    own, neighbour = (OUTPUT._replace(offset=offset, strides=[2]) for offset in (0, 1))

    def kernel():
        memory.tensor(own).fill_(1)
        if stray:
            memory.tensor(neighbour if stray == "neighbour" else INPUT)[4] = 0

    trying = RepeatedLaunch([call_on(in_ptr0=INPUT, out_ptr0=own)], memory, {"out": own}, lambda outputs: "")
    assert trying.launches("config", [kernel], 2).description == description


@pytest.mark.parametrize(("source", "is_sampled"), [("floats", False), ("indices", True)])
def test_floats_that_decide_an_address_are_kept_whole(source, is_sampled):
    values = torch.rand(100_000)
    inputs = {
        "floats": TensorPlace(0, "float32", 0, [100_000], [1]),
        "indices": TensorPlace(1, "int64", 0, [1], [1]),
    }
    blocks = [Block(values.nbytes, values.view(torch.uint8)), Block(8, torch.zeros(8, dtype=torch.uint8))]
    nodes = [
        {"name": "moved", "args": [{"node": source}, 1], "kwargs": {}, "dtype": None},
        {"name": "index", "args": [[{"node": "moved"}]], "kwargs": {}, "dtype": {"torch": "int64"}},
    ]
    call = call_on("tmp9 = tl.load(in_ptr0 + (x0 + 8*tmp4), xmask)", **inputs)
    record = KernelRecord([call], ["key"], blocks, nodes, inputs)
    assert (record.sampled(20_000) is not record) == is_sampled


def test_samples_fit_the_budget_and_leave_out_padding_but_no_index():
    padded = torch.full((500, 512), torch.nan, dtype=torch.bfloat16)
    padded[:, :500] = torch.rand(500, 500) + torch.arange(500)[:, None] // 250 * 2
    indices = torch.arange(100_000)
    blocks = [Block(each.nbytes, each.flatten().view(torch.uint8)) for each in (padded, indices, VALUES)]
    places = {
        "in_ptr0": TensorPlace(0, "bfloat16", 0, [500, 500], [512, 1]),
        "in_ptr1": TensorPlace(1, "int64", 0, [100_000], [1]),
        "in_ptr2": INPUT._replace(block=2),
    }
    record = KernelRecord([call_on(**places)], ["key"], blocks).sampled(20_000)
    record = KernelRecord.from_text(record.as_text())

    assert len(record.blocks[0].content) == pytest.approx(20_000, abs=200)
    memory = GuardedMemory(record.blocks, "cpu")
    memory.reset(0)
    large, whole, small = map(memory.tensor, places.values())
    assert float((large >= 2).float().mean()) == pytest.approx(0.5, abs=0.05)
    assert large.isfinite().all()
    assert len(large.unique(dim=0)) == 500
    assert torch.equal(whole, indices)
    assert torch.equal(small, VALUES)
