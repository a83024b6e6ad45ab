"""Launching a Triton kernel again and again on the same inputs, under each launch config."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import Any, Callable, Mapping, NamedTuple, Sequence

import torch

from ...compare import Tolerance, compare, error_floors
from .supervise import FAULT
from .triton_calls import (
    Block,
    GuardedMemory,
    KernelCall,
    LaunchConfig,
    TensorPlace,
    compiled_kernel,
    launcher,
)

LAUNCHES = 20
# The byte that the outputs hold before a launch. Either makes finite numbers of every type.
FILLS = (0x3C, 0x47)


class Launches(NamedTuple):
    """What the launches under one config have shown."""

    label: str
    wrong: int
    """How many of them gave a wrong result, or wrote where they must not."""
    varies: bool = False
    """The result differs between launches that start from the very same memory."""
    follows_fill: bool = False
    """The result depends on what the outputs, or the memory around the inputs, held before."""
    description: str = ""
    """Of the first wrong launch."""
    total: int = LAUNCHES
    unwritten: int = 0
    """How many elements of the outputs no launch wrote."""
    is_out_of_bounds: bool = False

    def summary(self) -> str:
        remarks = [f"wrong in {self.wrong} of {self.total} launches" if self.wrong else "right"]
        if self.varies:
            remarks.append("differs between identical launches")
        if self.unwritten:
            remarks.append(f"leaves {self.unwritten:,} of its output's elements unwritten")
        elif self.follows_fill:
            remarks.append("depends on what the memory held before")
        return f"{self.label}: {'; '.join(remarks)}"


class RepeatedLaunch:
    """Launches kernels in turn, of which the last gives the outputs, and has each distinct result judged."""

    def __init__(
        self,
        calls: Sequence[KernelCall],
        memory: GuardedMemory,
        outputs: Mapping[str, TensorPlace],
        fault_in: Callable[[dict[str, Any]], str],
    ) -> None:
        """`fault_in` describes what is wrong with the outputs, and gives no text for right ones."""
        self._calls, self._memory, self._fault_in = calls, memory, fault_in
        self._outputs = {name: memory.tensor(place) for name, place in outputs.items()}
        self._protected = memory.protected(calls)
        self._judged: list[tuple[dict[str, Any], str]] = []

    def launches(self, label: str, kernels: Sequence[Callable[[], object]], count: int) -> Launches:
        firsts: dict[int, dict[str, Any]] = {}
        faults, varies, is_out_of_bounds = [], False, False
        for number in range(count):
            fill = FILLS[number % len(FILLS)]
            self._memory.reset(fill)
            before = self._memory.copy()
            for kernel in kernels:
                kernel()
            overrun = self._memory.overrun_block(before, self._protected)
            del before
            is_out_of_bounds |= overrun is not None
            result, fault = self._judged_result()
            if overrun is not None:
                name = self._name_of(overrun)
                fault = f"it writes {'in or beside' if name.startswith('in_ptr') else 'outside'} {name}"
            faults += [fault] if fault else []
            first = firsts.setdefault(fill, result)
            varies = varies or (bool(faults) and result is not first and self._differ(result, first))
        if not faults:
            return Launches(label, 0, total=count)
        follows_fill, unwritten = self._differ(*firsts.values()), _unwritten(firsts)
        return Launches(
            label, len(faults), varies, follows_fill, faults[0], count, unwritten, is_out_of_bounds
        )

    def _judged_result(self) -> tuple[dict[str, Any], str]:
        """A copy of the outputs, and their fault. Most launches repeat a recent result bit for bit."""
        result = {
            name: tensor.clone(memory_format=torch.contiguous_format)
            for name, tensor in self._outputs.items()
        }
        for known, fault in self._judged:
            if _have_same_bits(result, known):
                return known, fault
        self._judged = [(result, self._fault_in(result)), *self._judged[:1]]
        return self._judged[0]

    def _differ(self, these: dict[str, Any], those: dict[str, Any]) -> bool:
        # Atomic additions, and the blocks of a split scan, rightly come in any order.
        if not any("atomic" in call.source or "lookback" in call.source for call in self._calls):
            return not _have_same_bits(these, those)
        return any(
            compare(these[name], other, other, Tolerance(error_floors(other.dtype).against_eager)).is_wrong
            for name, other in those.items()
        )

    def _name_of(self, block: int) -> str:
        names = (name for call in self._calls for name, place in call.tensors.items() if place.block == block)
        return next(names, "its buffers")


def _bytes_of(tensor: Any) -> Any:
    """A row of bytes for each element of a contiguous tensor."""
    return tensor.reshape(-1).view(torch.uint8).reshape(-1, tensor.element_size())


def _have_same_bits(these: dict[str, Any], those: dict[str, Any]) -> bool:
    return all(torch.equal(_bytes_of(these[name]), _bytes_of(those[name])) for name in these)


def _unwritten(by_fill: dict[int, dict[str, Any]]) -> int:
    """How many elements hold the fill after a launch, whichever it was."""
    count = 0
    for name in by_fill[FILLS[0]]:
        one, other = ((_bytes_of(by_fill[fill][name]) == fill).all(1) for fill in FILLS)
        count += int((one & other).sum())
    return count


def is_device_spoilt(device: Any) -> bool:
    """Whether a kernel has made the GPU unusable for this process, as an illegal address does."""
    try:
        torch.ones(1, device=device).item()
    except RuntimeError:
        return True
    return False


def check_kernel(functions: Sequence[Any], saved: dict[str, Any], plain_configs: Sequence[Any]) -> None:
    """Try the configs of the kernel at `saved["varied"]`. `--dump FOLDER` saves what was found, with IR."""
    calls = [KernelCall.of(call) for call in saved["calls"]]
    configs = [LaunchConfig(**config) for config in plain_configs]
    eager, varied = saved["eager"], saved["varied"]
    memory = GuardedMemory([Block(*block) for block in saved["blocks"]], eager.device)

    def fault_in(result: dict[str, Any]) -> str:
        outcome = compare(result[saved["name"]], eager, saved["exact"], Tolerance(**saved["tolerance"]))
        return f"{saved['name']} {outcome.description}" if outcome.is_wrong else ""

    trying = RepeatedLaunch(calls, memory, {saved["name"]: TensorPlace(*saved["result"])}, fault_in)
    tried: list[Launches] = []
    binaries: list[Any] = []
    for config in configs:
        chosen = [config if index == varied else call.configs[0] for index, call in enumerate(calls)]
        try:
            built = list(map(compiled_kernel, functions, calls, chosen))
            kernels = [launcher(*parts, memory) for parts in zip(functions, calls, chosen, built)]
            tried.append(trying.launches(config.label, kernels, LAUNCHES))
        except Exception as error:
            if is_device_spoilt(eager.device):
                description = str(error).partition("\n")[0]
                tried.append(Launches(config.label, 1, False, False, description, 1, is_out_of_bounds=True))
                binaries.append(None)
                print(tried[-1].summary())
                break
            if config is configs[0]:
                raise
            print(f"{config.label}: cannot run: {type(error).__name__}")
        else:
            binaries.append(built[varied])
            print(tried[-1].summary())
    wrong = [(launches, binary) for launches, binary in zip(tried, binaries) if launches.wrong]
    if wrong and "--dump" in sys.argv:
        folder = Path(sys.argv[sys.argv.index("--dump") + 1])
        for stage, text in getattr(wrong[0][1], "asm", {}).items():
            if isinstance(text, str):
                (folder / f"kernel.{stage}").write_text(text, encoding="utf-8")
        (folder / "launches.json").write_text(json.dumps(tried), encoding="utf-8")
    if wrong:
        print(wrong[0][0].description)
    sys.exit(FAULT if wrong else 0)
