"""What a compiled kernel would take of a GPU that the host need not have."""

from __future__ import annotations

import re
import subprocess
from pathlib import Path
from typing import Any

from .protocol import REGISTERS, SPILLS

_BYTES_IN_A_REGISTER = 4


def resources_of(compiled: Any, scratch: Path) -> dict[str, int]:
    """How many registers each thread has, and how many more values it keeps in memory."""
    if "amdgcn" in compiled.asm:
        text = compiled.asm["amdgcn"]
        return {
            REGISTERS: _number(r"\.vgpr_count:\s*", text),
            SPILLS: _number(r"\.vgpr_spill_count:\s*", text),
        }
    from triton import knobs

    binary = scratch / "kernel.cubin"
    binary.write_bytes(compiled.asm["cubin"])
    text = subprocess.check_output([knobs.nvidia.cuobjdump.path, "--dump-resource-usage", binary], text=True)
    # Triton's own count of spills, which needs a GPU, is also the local memory in units of a register.
    spilled = _number("STACK:", text) + _number("LOCAL:", text)
    return {REGISTERS: _number("REG:", text), SPILLS: spilled // _BYTES_IN_A_REGISTER}


def _number(prefix: str, text: str) -> int:
    return max(map(int, re.findall(rf"{prefix}(\d+)", text)))
