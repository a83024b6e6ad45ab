"""Copying the memory that Triton kernels are launched on, and making a record of it."""

from __future__ import annotations

import operator
from dataclasses import dataclass, field, replace
from typing import Any, Callable, Mapping, Sequence

import torch

from ..audit.evaluation import Computation
from ..audit.launches import CompiledLaunch
from ..audit.regions import Region
from ..explain.standalone.triton_calls import Block, GuardedMemory, TensorPlace
from .autotuners import argument_names, call_of, is_only_output, key_of
from .graphs import NotStorableError, name_in_torch, stored_nodes, unbiased_name
from .records import KernelRecord


@dataclass(frozen=True)
class CapturedCall:
    autotuner: Any
    arguments: Sequence[Any]
    """Each tensor as its `TensorPlace`."""
    keywords: Mapping[str, Any]


@dataclass(eq=False)
class CapturedLaunch:
    """The memory of one launch, as it was before. Its blocks are numbered by their addresses."""

    blocks: dict[int, Block] = field(default_factory=dict)
    buffers: dict[str, TensorPlace] = field(default_factory=dict)
    calls: list[CapturedCall] = field(default_factory=list)

    def place_of(self, tensor: Any, is_read: bool) -> TensorPlace:
        storage = tensor.untyped_storage()
        address, known = storage.data_ptr(), self.blocks.get(storage.data_ptr())
        if is_read and (known is None or known.content is None):
            as_bytes = torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(storage)
            self.blocks[address] = Block(storage.nbytes(), as_bytes.clone())
        self.blocks.setdefault(address, Block(storage.nbytes()))
        dtype = name_in_torch(tensor.dtype)
        return TensorPlace(address, dtype, tensor.storage_offset(), list(tensor.shape), list(tensor.stride()))

    def add_call(self, autotuner: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> None:
        placed = list(arguments)
        for position, name in enumerate(argument_names(autotuner, arguments)):
            if torch.is_tensor(arguments[position]):
                placed[position] = self.place_of(arguments[position], not is_only_output(autotuner, name))
        self.calls.append(CapturedCall(autotuner, placed, keywords))


@dataclass(frozen=True, eq=False)
class Capture:
    """The launches that are judged together, once the last of them has run."""

    launches: Mapping[CompiledLaunch, CapturedLaunch]
    region: Region | None
    symbols: Mapping[str, Any]
    exempt: str
    """Why there is no region, or why it leaves out some of the outputs."""
    ranks: Sequence[int]
    """For each call, how many earlier captures have its launch too."""

    @property
    def calls(self) -> list[CapturedCall]:
        return [call for captured in self.launches.values() for call in captured.calls]

    @property
    def copied_bytes(self) -> int:
        blocks = (block for captured in self.launches.values() for block in captured.blocks.values())
        return sum(block.size for block in blocks if block.content is not None)

    def record_of(self, node: Any) -> KernelRecord:
        """The record with only this node's output."""
        record = self.record()
        return replace(
            record, outputs={name: place for name, place in record.outputs.items() if name == node.name}
        )

    def record(self) -> KernelRecord:
        layout = _Layout(self.launches)
        calls = [
            call_of(call.autotuner, [layout.moved(launch, value) for value in call.arguments])
            for launch, captured in self.launches.items()
            for call in captured.calls
        ]
        keys = [key_of(call.autotuner) for call in self.calls]
        record = KernelRecord(calls, keys, list(layout.blocks), exempt=self.exempt)
        try:
            return self._with_graph(record, self.region, layout) if self.region else record
        except NotStorableError as error:
            return record.without_graph(str(error))

    def _with_graph(self, record: KernelRecord, region: Region, layout: _Layout) -> KernelRecord:
        last = region.launches[-1]
        computation = Computation(last.graph.module, region.nodes, {}, self.symbols)
        inputs = {node: layout.input(*source) for node, source in region.inputs.items()}
        for node, name in region.unread.items():
            is_at_hand = name in self.launches[last].buffers
            inputs[node] = (
                layout.input(last, name) if is_at_hand else layout.added(computation.stand_in(node))
            )
        for node in region.nodes:
            constant = operator.attrgetter(node.target)(computation.module) if node.op == "get_attr" else None
            if torch.is_tensor(constant):
                inputs[node] = layout.added(constant)
        unbiased = {node: layout.input(*source) for node, source in region.unbiased.items()}
        if any(len(place.shape) != node.meta["val"].dim() for node, place in unbiased.items()):
            raise NotStorableError("it reads a convolution's result in another shape")
        of_kernels = {place.block for call in record.calls for place in call.tensors.values()}
        held = {name: layout.moved(last, self.launches[last].buffers.get(name)) for name in region.outputs}
        written = {name: place for name, place in held.items() if place and place.block in of_kernels}
        exempt = self.exempt
        if len(written) < len(held):
            exempt = "Inductor's wrapper finishes one of its outputs"
        return replace(
            record,
            blocks=layout.blocks,
            nodes=stored_nodes(computation, inputs, unbiased),
            inputs={
                **{node.name: place for node, place in inputs.items()},
                **{unbiased_name(node): place for node, place in unbiased.items()},
            },
            outputs={region.outputs[name].name: place for name, place in written.items() if all(place.shape)},
            exempt=exempt,
        )

    def relaunch(self, record: KernelRecord, memory: GuardedMemory) -> None:
        """Launch the binaries that the job has built already, on the memory of a record of this capture."""
        for captured, call in zip(self.calls, record.calls):
            tensors = (memory.tensor(place) for place in call.tensors.values())
            arguments = [
                next(tensors) if isinstance(value, TensorPlace) else value for value in captured.arguments
            ]
            captured.autotuner.run(*arguments, **captured.keywords)


class _Layout:
    """Numbers the blocks of several launches from 0.

    Inductor uses memory again, so two launches share a block only while it holds a buffer that is still read.
    """

    def __init__(self, launches: Mapping[CompiledLaunch, CapturedLaunch]) -> None:
        self.blocks: list[Block] = []
        self._launches = launches
        self._numbers: dict[CompiledLaunch, dict[int, int]] = {}
        order = list(launches)
        for position, launch in enumerate(order):
            still_read = {name for later in order[position:] for name in later.reads}
            shared = {
                place.block: self._numbers[earlier][place.block]
                for earlier in order[:position]
                for name, place in launches[earlier].buffers.items()
                if name in still_read
            }
            for address, block in launches[launch].blocks.items():
                if address not in shared:
                    shared[address] = len(self.blocks)
                    self.blocks.append(block)
            self._numbers[launch] = shared

    def moved(self, launch: CompiledLaunch, value: Any) -> Any:
        """An argument of the launch, with the new number of its block if it is a tensor."""
        return (
            value._replace(block=self._numbers[launch][value.block])
            if isinstance(value, TensorPlace)
            else value
        )

    def input(self, reader: CompiledLaunch, name: str) -> TensorPlace:
        captured = self._launches[reader]
        if name not in captured.buffers:
            raise NotStorableError(f"its input {name} is no dense tensor")
        place: TensorPlace = self.moved(reader, captured.buffers[name])
        if self.blocks[place.block].content is None:
            # An earlier kernel writes another part of this block, as of a concatenation.
            self.blocks[place.block] = captured.blocks[captured.buffers[name].block]
        return place

    def added(self, tensor: Any) -> TensorPlace:
        """The place of a tensor that the graph needs and no kernel reads."""
        alone = CapturedLaunch()
        place = alone.place_of(tensor, is_read=True)
        self.blocks.append(alone.blocks[place.block])
        return place._replace(block=len(self.blocks) - 1)


TensorLookup = Callable[[str], Any]
"""Gives the tensor that the wrapper holds for a buffer's name, or None."""
