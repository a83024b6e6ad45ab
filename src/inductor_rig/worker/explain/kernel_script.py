"""The script that launches one wrong Triton kernel alone, and what its launches say about the fault."""

from __future__ import annotations

import copy
import itertools
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Sequence

import torch

from .. import torch_names
from ..audit.errors import tolerance_of
from ..audit.kernel_scores import WrongLaunch
from ..compare import identical, other_form
from .protocol import ALWAYS, KERNEL_FILE, RACE, SOME_CONFIGS, UNWRITTEN_MEMORY, Evidence, ExplainParameters
from .scripts import Script
from .standalone.launches import LAUNCHES, Launches

_MOST_CONFIGS = 4
_IMPORTS = f"""import triton
import triton.language as tl
import {torch_names.TRITON_HELPERS.dotted} as triton_helpers
from {torch_names.TRITON_HELPERS.dotted} import libdevice, math as tl_math
"""


@dataclass(frozen=True)
class KernelLaunch:
    name: str
    source: str
    configs: Sequence[dict[str, Any]]
    """The one that Inductor chose comes first."""
    saved: dict[str, Any]
    """As `standalone/launches.py` takes it."""

    @classmethod
    def of(cls, wrong: WrongLaunch, eager: Any) -> KernelLaunch | None:
        """The last Triton kernel of a wrong launch. None if there is none, or it did not store the result."""
        if not wrong.triton_calls:
            return None
        autotuner, before, after = wrong.triton_calls[-1]
        actual, exact = wrong.actual, wrong.expected
        tried = [_config(autotuner, config, before) for config in _configs_of(autotuner)]
        # The last arguments may only be there to work out the grid.
        count = len(before) - len(autotuner.inductor_meta.get("extra_launcher_args", ()))
        names = list(autotuner.fn.arg_names)[:count]
        written = [
            name for name, value in zip(names, after) if "in_ptr" not in name and _holds(value, actual)
        ]
        if not written:
            return None
        memory, arguments = _laid_out(dict(zip(names, before)))
        blocks = _blocks_of(arguments)
        kept = {*autotuner.mutated_arg_names, *(name for name in blocks if not name.startswith("out_"))}
        source = _plain_source(autotuner)
        saved = {
            "memory": memory,
            "arguments": arguments,
            "outputs": sorted({*blocks.values()} - {blocks[name] for name in kept if name in blocks}),
            "name": written[0],
            "result": arguments[written[0]],
            "eager": eager.to(actual).clone(),
            "exact": exact.clone(),
            "tolerance": tolerance_of(wrong.allowed)._asdict(),
            "atomics": "atomic" in source,
        }
        return cls(autotuner.fn.__name__, source, tried, saved)

    def evidence(self, wanted: ExplainParameters) -> Evidence:
        """Write the script and its IR. They stay only if the kernel is wrong there too."""
        folder = Path(wanted.folder)
        configs = "".join(f"    {config!r},\n" for config in self.configs)
        script = Script(
            folder / KERNEL_FILE,
            "A Triton kernel that Inductor generated gives a wrong result.",
            wanted.variables,
            f"{self.source}\n\n\nCONFIGS = [\n{configs}]",
            ["launches"],
            f"check_kernel({self.name}, saved, CONFIGS)",
            secrets=wanted.secrets,
        )
        script.write(self.saved)
        run = script.run(wanted.deadline, "--dump", str(folder))
        table = folder / "launches.json"
        rows = json.loads(table.read_text(encoding="utf-8")) if run.code == 1 else []
        table.unlink(missing_ok=True)
        if not rows:
            for file in folder.glob(f"{script.path.stem}.*"):
                file.unlink()
            return Evidence()
        hazard = _hazard_in(self.source)
        kind = _kind([Launches(*row) for row in rows], bool(hazard))
        return Evidence(
            kind,
            has_kernel_reproducer=True,
            kernel_output=run.output[-8000:],
            hazard=(hazard or _overlap_among(self.saved["arguments"])) if kind == RACE else "",
        )


def _kind(tried: Sequence[Launches], reads_back: bool) -> str:
    """The kind of fault, from the launches under each config. The one that Inductor chose comes first."""
    chosen = tried[0]
    # Threads that lose a race in the same way every time still read what the buffer held before.
    if chosen.varies or (chosen.follows_fill and reads_back):
        return RACE
    if chosen.follows_fill or chosen.wrong < LAUNCHES:
        return UNWRITTEN_MEMORY
    return ALWAYS if all(launches.wrong for launches in tried) else SOME_CONFIGS


def _hazard_in(source: str) -> str:
    """Describe a load after a store. Only a barrier makes one thread's store visible to another."""
    stored: set[str] = set()
    for line in source.splitlines():
        if again := stored.intersection(re.findall(r"tl\.load\((\w+)", line)):
            return f"it loads {min(again)} after storing to it, with no barrier in between"
        stored.update(re.findall(r"tl\.store\((\w+)", line))
        if "tl.debug_barrier" in line:
            stored.clear()
    return ""


def _blocks_of(arguments: dict[str, Any]) -> dict[str, int]:
    """For each tensor argument, the number of its block of memory."""
    return {name: place["memory"] for name, place in arguments.items() if isinstance(place, dict)}


def _overlap_among(arguments: dict[str, Any]) -> str:
    blocks = _blocks_of(arguments)
    for read, written in itertools.permutations(blocks, 2):
        if read.startswith("in_") and "out_" in written and blocks[read] == blocks[written]:
            return f"it reads {read} while it writes {written}, which is the same memory"
    return ""


def _holds(argument: Any, actual: Any) -> bool:
    if not torch.is_tensor(argument) or other_form(argument, actual):
        return False
    return bool(identical(argument, actual).all())


def _laid_out(arguments: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    """The blocks of memory as bytes, and each tensor's place in one."""
    blocks: dict[int, Any] = {}
    places = dict(arguments)
    for name, tensor in arguments.items():
        if torch.is_tensor(tensor):
            storage = tensor.untyped_storage()
            as_bytes = torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(storage)
            blocks.setdefault(storage.data_ptr(), as_bytes)
            places[name] = {
                "memory": list(blocks).index(storage.data_ptr()),
                "dtype": tensor.dtype,
                "offset": tensor.storage_offset(),
                "shape": tuple(tensor.shape),
                "strides": tensor.stride(),
            }
    return list(blocks.values()), places


def _configs_of(autotuner: Any) -> list[Any]:
    compiled = (*autotuner.launchers, *getattr(autotuner, "compile_results", ()))
    configs = [*(result.config for result in compiled), *(autotuner.configs or ())]
    # Any number of warps is valid, so even a kernel with one config can be tried in a second way.
    other = copy.copy(configs[0])
    other.num_warps = other.num_warps // 2 if other.num_warps > 4 else other.num_warps * 2
    distinct = {_label(config): config for config in (*configs, other)}
    return list(distinct.values())[:_MOST_CONFIGS]


def _options(config: Any) -> dict[str, Any]:
    return {**config.kwargs, "num_warps": config.num_warps, "num_stages": config.num_stages}


def _label(config: Any) -> str:
    return ", ".join(f"{name}={value}" for name, value in _options(config).items())


def _config(autotuner: Any, config: Any, arguments: Sequence[Any]) -> dict[str, Any]:
    _, grid = torch_names.TRITON_GRID.call(autotuner, tuple(arguments), config)
    return {
        "label": _label(config),
        "grid": tuple(map(int, grid)),
        "options": _options(config),
        "compile_options": _compile_options(autotuner, config),
    }


def _compile_options(autotuner: Any, config: Any) -> dict[str, Any]:
    """What Inductor passes to Triton's compiler. With other options the script would build another binary."""
    if not hasattr(autotuner.fn, "params"):
        # Triton's interpreter compiles nothing.
        return {}
    if torch_names.TRITON_OPTIONS.exists:
        facts = torch_names.TRITON_COMPILE_META.call(autotuner, config)
        return dict(torch_names.TRITON_OPTIONS.call(autotuner, config, facts))
    # An older torch works them out only while it compiles.
    facts = autotuner.inductor_meta
    options = {
        "debug": facts.get("assert_indirect_indexing", True) and not facts.get("is_hip", False),
        "sanitize_overflow": False,
    }
    for name in ("enable_fp_fusion", "launch_cooperative_grid", "launch_pdl"):
        if name in autotuner.triton_meta:
            options[name] = autotuner.triton_meta[name]
    return options


def _plain_source(autotuner: Any) -> str:
    """The kernel's file, less Inductor's autotuner."""
    if not autotuner.filename:
        return f"{_IMPORTS}\n\n@triton.jit\n{autotuner.fn.src}".strip()
    text = Path(autotuner.filename).read_text(encoding="utf-8")
    text = re.sub(r"(?ms)^@triton_heuristics\..*?^(?=@triton\.jit)", "\n", text)
    text = re.sub(
        r"(?m)^(from torch\._inductor\.runtime\.hints import .*|.*set_driver_to_.pu\(\))\n", "", text
    )
    return text.replace(", triton_heuristics\n", "\n").strip()
