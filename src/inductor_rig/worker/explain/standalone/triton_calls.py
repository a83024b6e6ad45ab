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
        self._starts: list[int] = []
        self._sizes, end = [block.size for block in blocks], 0
        for block in blocks:
            self._starts.append(end + _GUARD_BYTES + -end % _ALIGNMENT)
            end = self._starts[-1] + block.size
        self._bytes = torch.empty(end + _GUARD_BYTES, dtype=torch.uint8, device=device)
        self._contents = {
            start: _repeated(block.content.to(device), block.size)
            for start, block in zip(self._starts, blocks)
            if block.content is not None and block.size
        }

    def reset(self, fill: int) -> None:
        """Put the inputs back, and set each byte of the outputs to `fill`.

        The guards get the next number, so that a value read from one is not taken for an unwritten element.
        """
        self._bytes.fill_(fill + 1)
        for start, size in zip(self._starts, self._sizes):
            if start not in self._contents:
                self._bytes[start : start + size].fill_(fill)
        for start, content in self._contents.items():
            self._bytes[start : start + len(content)].copy_(content)

    def tensor(self, place: TensorPlace) -> Any:
        tensor = torch.empty(0, dtype=getattr(torch, place.dtype), device=self._bytes.device)
        offset = self._starts[place.block] // tensor.element_size() + place.offset
        return tensor.set_(self._bytes.untyped_storage(), offset, tuple(place.shape), tuple(place.strides))

    def protected(self, calls: Sequence[KernelCall]) -> Any:
        """For each byte, whether these kernels must leave it alone: all but the elements of their outputs."""
        mask = torch.ones_like(self._bytes, dtype=torch.bool)
        for name, place in (tensor for call in calls for tensor in call.tensors.items()):
            start, size = self._starts[place.block], self.tensor(place).element_size()
            if "out_ptr" in name:
                strides = [stride * size for stride in place.strides]
                mask.as_strided((*place.shape, size), (*strides, 1), start + place.offset * size).fill_(False)
            elif not name.startswith("in_ptr"):
                # The name of a workspace, or of a template's argument, does not say whether it is written.
                mask[start : start + self._sizes[place.block]] = False
        return mask

    def copy(self) -> Any:
        return self._bytes.clone()

    def overrun_block(self, before: Any, protected: Any) -> int | None:
        """The block nearest to the first `protected` byte that is not as in the copy `before`, if any."""
        changed = (self._bytes != before).logical_and_(protected)
        if not changed.any():
            return None
        first_byte = int(changed.view(torch.uint8).argmax())
        return max(sum(start - _GUARD_BYTES // 2 <= first_byte for start in self._starts) - 1, 0)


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
