"""Launching one Triton kernel again and again on the same inputs, under each autotuning config."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import Any, NamedTuple

import torch

from .compare import Fault, compare
from .supervise import FAULT

LAUNCHES = 20
# The byte that the outputs hold before a launch. Either makes finite numbers of every type.
FILLS = (0x3C, 0x47)


class Trial(NamedTuple):
    wrong: int
    """Of LAUNCHES."""
    varies: bool
    """Between launches that start from the very same memory."""
    follows_fill: bool
    """The result depends on what the outputs held before."""
    fault: Fault | None
    compiled: Any


def try_config(kernel: Any, saved: dict[str, Any], config: dict[str, Any]) -> Trial:
    arguments = {name: view(saved["memory"], each) for name, each in saved["arguments"].items()}
    actual = view(saved["memory"], saved["result"])
    before = [each.clone() for each in saved["memory"]]
    firsts: dict[int, Any] = {}
    wrong, varies, fault = 0, False, None
    for launch in range(LAUNCHES):
        fill = FILLS[launch % len(FILLS)]
        for index in saved["outputs"]:
            saved["memory"][index].fill_(fill)
        compiled = kernel[config["grid"]](*arguments.values(), **config["options"])
        result = actual.clone()
        for memory, content in zip(saved["memory"], before):
            memory.copy_(content)
        if found := compare(saved["name"], result, saved["eager"], saved["exact"]):
            wrong, fault = wrong + 1, fault or found
        varies |= differ(result, firsts.setdefault(fill, result), saved["atomics"])
    one, other = firsts.values()
    return Trial(wrong, varies, differ(one, other, saved["atomics"]), fault, compiled)


def differ(one: Any, other: Any, atomics: bool) -> bool:
    """Atomic additions rightly come in any order, so with them only more than a rounding counts."""
    if atomics:
        return compare("", one, other, other) is not None
    return bool(((one != other) & ~(one.isnan() & other.isnan())).any())


def view(memory: list[Any], argument: Any) -> Any:
    """A tensor argument is saved as its place in one of the blocks of memory, which arguments may share."""
    if not isinstance(argument, dict):
        return argument
    block = memory[argument["memory"]]
    tensor = torch.empty(0, dtype=argument["dtype"], device=block.device)
    return tensor.set_(block.untyped_storage(), argument["offset"], argument["shape"], argument["strides"])


def check_kernel(kernel: Any, saved: dict[str, Any], configs: list[dict[str, Any]]) -> None:
    """The first config is the one that Inductor chose. `--dump FOLDER` saves its IR and these findings."""
    trials: list[tuple[str, Trial]] = []
    for config in configs:
        try:
            trial = try_config(kernel, saved, config)
        except Exception as error:
            if not trials:
                raise
            print(f"{config['label']}: cannot run: {type(error).__name__}")
            continue
        trials.append((config["label"], trial))
        remarks = [f"wrong in {trial.wrong} of {LAUNCHES} launches" if trial.wrong else "right"]
        remarks += ["differs between identical launches"] * trial.varies
        remarks += ["depends on what the outputs held before"] * trial.follows_fill
        print(f"{config['label']}: {'; '.join(remarks)}")
    chosen = trials[0][1]
    if "--dump" in sys.argv:
        folder = Path(sys.argv[sys.argv.index("--dump") + 1])
        for stage, text in getattr(chosen.compiled, "asm", {}).items():
            if isinstance(text, str):
                (folder / f"kernel.{stage}").write_text(text, encoding="utf-8")
        rows = [[label, each.wrong, each.varies, each.follows_fill] for label, each in trials]
        (folder / "launches.json").write_text(json.dumps(rows), encoding="utf-8")
    if chosen.fault:
        print(chosen.fault.description)
    sys.exit(FAULT if chosen.fault else 0)
