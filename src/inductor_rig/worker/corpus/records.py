"""All that it takes to launch a kernel again and to judge it, and its stored form."""

from __future__ import annotations

import base64
import ctypes
import json
import math
import re
import zlib
from dataclasses import dataclass, field, replace
from typing import Any, Callable, Mapping, Sequence

import torch

from ..explain.standalone.triton_calls import Block, KernelCall, TensorPlace
from .protocol import digest_of, unpacked

_FEWEST_SAMPLED = 4096
_SCATTERING_PRIME = 2_147_483_647
_INDIRECT_ACCESS = re.compile(r"tl\.(load|store|atomic_\w+)\(\w+ \+ [^,]*\btmp\d")
_NODE_NAME = re.compile(r'{"node": "(\w+)"}')


@dataclass(frozen=True)
class KernelRecord:
    calls: Sequence[KernelCall]
    """One kernel, or several in turn where a later one finishes the work of an earlier one."""
    keys: Sequence[str]
    """Of each call's kernel, as in a corpus's index."""
    blocks: Sequence[Block]
    nodes: Sequence[Mapping[str, Any]] = ()
    """The part of the final graph that they compute, as `graphs` stores it."""
    inputs: Mapping[str, TensorPlace] = field(default_factory=dict)
    outputs: Mapping[str, TensorPlace] = field(default_factory=dict)
    """By the name of the node whose value each should hold."""
    exempt: str = ""
    """Why some or all of what it writes cannot be judged."""

    @property
    def memory(self) -> int:
        return sum(block.size for block in self.blocks)

    def without_graph(self, reason: str) -> KernelRecord:
        return replace(self, nodes=(), inputs={}, outputs={}, exempt=reason)

    def sampled(self, budget: int) -> KernelRecord:
        """Itself with about `budget` bytes of floating-point inputs. A larger block repeats a sample of it.

        The graph is evaluated on whatever the blocks hold, so the values need not be the model's very own.
        Integers and masks are kept whole, since indices must stay within their bounds.
        """
        if self._floats_may_decide_an_address():
            return self
        places = [*self.inputs.values(), *(place for call in self.calls for place in call.tensors.values())]
        largest = {}
        for number, block in enumerate(self.blocks):
            own = [place for place in places if place.block == number]
            dtypes = {getattr(torch, place.dtype) for place in own}
            if block.content is not None and len(dtypes) == 1 and dtypes.pop().is_floating_point:
                largest[number] = max(own, key=lambda place: math.prod(place.shape))
        blocks = list(self.blocks)
        # What a small block leaves of its share goes to the larger ones.
        for done, number in enumerate(sorted(largest, key=lambda number: blocks[number].size)):
            blocks[number] = _sample_of(blocks[number], largest[number], budget // (len(largest) - done))
            budget -= len(blocks[number].content)
        is_whole = all(new is old for new, old in zip(blocks, self.blocks))
        return self if is_whole else replace(self, blocks=blocks)

    def _floats_may_decide_an_address(self) -> bool:
        """Whether a kernel computes an address from its data, and an integer may come from a float."""
        if not any(_INDIRECT_ACCESS.search(call.source) for call in self.calls):
            return False
        from_floats = {name for name, place in self.inputs.items() if "float" in place.dtype}
        for node in self.nodes:
            if from_floats.intersection(_NODE_NAME.findall(json.dumps([node["args"], node["kwargs"]]))):
                from_floats.add(node["name"])
                if node["dtype"] and "int" in node["dtype"]["torch"]:
                    return True
        return not self.nodes

    def packed(self) -> tuple[str, dict[str, bytes]]:
        """The digest of its own object, and by digest each compressed object that it needs."""
        objects = {}

        def kept(content: bytes) -> str:
            digest = digest_of(content)
            objects[digest] = zlib.compress(content, 1)
            return digest

        blocks = [
            (size, None if content is None else kept(_as_bytes(content))) for size, content in self.blocks
        ]
        stored = {**vars(self), "calls": [call.plain() for call in self.calls], "blocks": blocks}
        return kept(json.dumps(stored).encode()), objects

    @classmethod
    def read(cls, digest: str, content_of: Callable[[str], bytes], with_inputs: bool = True) -> KernelRecord:
        stored = json.loads(content_of(digest))
        stored["calls"] = list(map(KernelCall.of, stored["calls"]))
        stored["blocks"] = [
            Block(size, _as_tensor(content_of(content)) if content and with_inputs else None)
            for size, content in stored["blocks"]
        ]
        for key in ("inputs", "outputs"):
            stored[key] = {name: TensorPlace(*place) for name, place in stored[key].items()}
        return cls(**stored)

    def as_text(self) -> str:
        """Itself as one text, for a result's details."""
        digest, objects = self.packed()
        return json.dumps(
            [digest, {key: base64.b64encode(packed).decode() for key, packed in objects.items()}]
        )

    @classmethod
    def from_text(cls, text: str) -> KernelRecord:
        digest, objects = json.loads(text)
        return cls.read(digest, lambda key: unpacked(key, base64.b64decode(objects[key])))


def _sample_of(block: Block, place: TensorPlace, share: int) -> Block:
    """The block with elements from all over the tensor at `place`, unless it fits its share as it is."""
    dtype = getattr(torch, place.dtype)
    element = torch.empty(0, dtype=dtype).element_size()
    # With a prime period no row repeats another, so a wrong index still gives a wrong value.
    count = _prime_from(max(share // element, _FEWEST_SAMPLED))
    elements = math.prod(place.shape)
    if len(block.content) <= count * element or not elements:
        return block
    remaining = torch.arange(count, device=block.content.device) * _SCATTERING_PRIME % elements
    offsets = torch.full_like(remaining, place.offset)
    for size, stride in zip(place.shape, place.strides):
        offsets += remaining % size * stride
        remaining //= size
    whole_elements = block.content[: block.size // element * element].view(-1, element)
    return Block(block.size, whole_elements[offsets].flatten())


def _prime_from(number: int) -> int:
    while any(number % divisor == 0 for divisor in range(2, math.isqrt(number) + 1)):
        number += 1
    return number


def _as_bytes(content: Any) -> bytes:
    # A stack need not have NumPy.
    on_host = content.cpu().contiguous()
    return bytes((ctypes.c_char * len(on_host)).from_address(on_host.data_ptr())) if len(on_host) else b""


def _as_tensor(content: bytes) -> Any:
    if not content:
        return torch.empty(0, dtype=torch.uint8)
    return torch.frombuffer(bytearray(content), dtype=torch.uint8)
