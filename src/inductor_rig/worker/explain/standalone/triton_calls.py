"""Building Triton kernels as Inductor does, and calling them on memory that has a guard around each block."""

from __future__ import annotations

from typing import Any, Callable, Mapping, NamedTuple, Sequence

import torch

_GUARD_BYTES = 256 << 10
_ALIGNMENT = 512


class TensorPlace(NamedTuple):
    """Where a tensor lies in one of the blocks of memory, which tensors may share."""

    block: int
    dtype: str
    offset: int
    shape: Sequence[int]
    strides: Sequence[int]


class Block(NamedTuple):
    size: int
    """In bytes."""
    content: Any = None
    """Its bytes before the launch, which are repeated if they are fewer. None for one that is only output."""


class LaunchConfig(NamedTuple):
    grid: Sequence[int]
    constants: Mapping[str, Any]
    options: Mapping[str, Any]
    """What Inductor passes to Triton's compiler. With other options it would build another binary."""

    @property
    def label(self) -> str:
        shown = {**self.constants, **{name: self.options[name] for name in ("num_warps", "num_stages")}}
        return ", ".join(f"{name}={value}" for name, value in shown.items())


class KernelCall(NamedTuple):
    name: str
    source: str
    signature: Mapping[str, str]
    constants: Mapping[str, Any]
    attributes: Sequence[Any]
    """Pairs of an argument's position and what the compiler may assume of it, such as its alignment."""
    tensors: Mapping[str, TensorPlace]
    scalars: Mapping[str, Any]
    configs: Sequence[LaunchConfig]
    """The one that Inductor chose comes first."""

    @classmethod
    def of(cls, plain: Mapping[str, Any]) -> KernelCall:
        tensors = {name: TensorPlace(*place) for name, place in plain["tensors"].items()}
        configs = [LaunchConfig(**config) for config in plain["configs"]]
        return cls(**{**plain, "tensors": tensors, "configs": configs})

    def plain(self) -> dict[str, Any]:
        """Itself in the types that JSON has."""
        tensors = {name: list(place) for name, place in self.tensors.items()}
        return {**self._asdict(), "tensors": tensors, "configs": [each._asdict() for each in self.configs]}


class GuardedMemory:
    """All the blocks in one allocation, with a guard before and after each."""

    def __init__(self, blocks: Sequence[Block], device: Any) -> None:
        self._starts, guards, end = [], [], 0
        for block in blocks:
            start = end + _GUARD_BYTES + -end % _ALIGNMENT
            self._starts.append(start)
            guards.append(slice(end, start))
            end = start + block.size
        self._bytes = torch.empty(end + _GUARD_BYTES, dtype=torch.uint8, device=device)
        self._guards = [self._bytes[span] for span in (*guards, slice(end, None))]
        self._contents = {
            start: _repeated(block.content.to(device), block.size)
            for start, block in zip(self._starts, blocks)
            if block.content is not None and block.size
        }
        self._fill = 0

    def reset(self, fill: int) -> None:
        """Put the inputs back, and set every other byte to `fill`."""
        self._fill = fill
        self._bytes.fill_(fill)
        for start, content in self._contents.items():
            self._bytes[start : start + len(content)].copy_(content)

    def tensor(self, place: TensorPlace) -> Any:
        tensor = torch.empty(0, dtype=getattr(torch, place.dtype), device=self._bytes.device)
        offset = self._starts[place.block] // tensor.element_size() + place.offset
        return tensor.set_(self._bytes.untyped_storage(), offset, tuple(place.shape), tuple(place.strides))

    def overrun_block(self) -> int | None:
        """The block that lies nearest to the first guard byte that has been written since `reset`, if any."""
        if not (torch.cat(self._guards) != self._fill).any():
            return None
        index = next(index for index, guard in enumerate(self._guards) if (guard != self._fill).any())
        first_byte = int((self._guards[index] != self._fill).nonzero()[0])
        is_past_an_end = first_byte < _GUARD_BYTES // 2
        return min(max(index - is_past_an_end, 0), len(self._starts) - 1)


def _repeated(content: Any, size: int) -> Any:
    return content if len(content) >= size else content.repeat(-(-size // len(content)))[:size]


def compiled_kernel(function: Any, call: KernelCall, config: LaunchConfig, target: Any = None) -> Any:
    """The binary for `target`, by default this GPU. None under Triton's interpreter, which compiles nothing.

    A plain launch would specialise on the arguments' values, and so build another binary than Inductor's.
    """
    import triton

    if not isinstance(function, triton.JITFunction):
        return None
    target = target or triton.runtime.driver.active.get_current_target()
    # A config for AMD's GPUs also has options of the compiler among its constants.
    constants = {name: value for name, value in config.constants.items() if name in call.signature}
    options = {**config.constants, **config.options}
    if target.backend == "hip":
        options["debug"] = False
    known = vars(triton.compiler.make_backend(target).parse_options({}))
    attributes = {tuple(position): facts for position, facts in call.attributes}
    source = triton.compiler.ASTSource(
        function, dict(call.signature), {**call.constants, **constants}, attributes
    )
    return triton.compile(source, target, {name: value for name, value in options.items() if name in known})


def launcher(
    function: Any, call: KernelCall, config: LaunchConfig, compiled: Any, memory: GuardedMemory
) -> Callable[[], object]:
    """A function that launches the kernel. Raises Triton's `OutOfResources` if it does not fit the GPU."""
    import triton

    tensors = {name: memory.tensor(place) for name, place in call.tensors.items()}
    values = {**call.constants, **config.constants, **call.scalars, **tensors}
    arguments = [values[name] for name in function.arg_names]
    device = next(iter(tensors.values())).device
    # A kernel that makes tensor descriptors asks for scratch memory.
    triton.set_allocator(lambda size, *_: torch.empty(size, dtype=torch.int8, device=device))
    launch = (function if compiled is None else compiled)[tuple(config.grid)]
    return lambda: launch(*arguments)
