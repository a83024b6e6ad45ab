"""The vector instructions of Inductor's CPU kernels.

Inductor makes a trial build for each set that the processor has. If one fails, it falls back to a lesser set
or to scalar code without a word, and the kernels that users get are then never tested.
"""

from __future__ import annotations

import os
import platform
import re
import sys
from pathlib import Path

from . import builds, torch_names
from .protocol import FAIL_TO_RUN, INFRA_ERROR, MACHINE_FAULT, SCALAR
from .report import Failure, JobReport

_CAPABILITY = "ATEN_CPU_CAPABILITY"


def check_vector_isa(report: JobReport) -> None:
    """Record the instructions that Inductor chose, if it has made a kernel, and fail if they are too few."""
    # Asking an Inductor that has not been used would make it begin its trial builds.
    is_imported = torch_names.GENERATED_KERNEL_COUNT.path.partition(":")[0] in sys.modules
    if not (is_imported and torch_names.GENERATED_KERNEL_COUNT.find()):
        return
    pick = torch_names.PICK_VECTOR_ISA.find()
    if pick is None:
        return
    isa = pick()
    report.details.vector_isa = str(isa) if isa.bit_width() else SCALAR
    _require_all_instructions(report.details.vector_isa)


def _require_all_instructions(chosen: str) -> None:
    unused = _unused_instructions(chosen)
    if not unused:
        return
    output = "\n".join(builds.failures)
    print(output)
    problem = f"The CPU has {unused}, but Inductor generates {chosen} code"
    errors = re.findall(r"(?m)^(\S+):\d+:\d+: (?:fatal )?error: (.*)", output)
    if errors and Path(sys.modules["torch"].__file__ or "").parent in Path(errors[0][0]).parents:
        header, message = errors[0]
        raise Failure(
            FAIL_TO_RUN, f"{problem}: torch's {Path(header).name} does not compile: {message[:160]}"
        )
    what_happened = "failed" if builds.failures else "could not be loaded"
    raise Failure(
        INFRA_ERROR,
        f"{problem}, because its trial build {what_happened}. Repair or update the C++ compiler, or choose "
        f"the instructions with {_CAPABILITY}=avx512, avx2 or default.",
        MACHINE_FAULT,
    )


def _unused_instructions(chosen: str) -> str:
    if torch_names.SIMD_LENGTH.find() is not None or torch_names.VECTOR_ISA_OK.find() is False:
        return ""
    # This is what torch's own kernels use, so it heeds the variable.
    capability = str(sys.modules["torch"].backends.cpu.get_cpu_capability()).lower()
    is_users_choice = os.environ.get(_CAPABILITY) in ("default", "avx2", "avx512")
    if capability == "avx512":
        if "avx512" not in chosen:
            return "avx512"
        return "amx_tile" if not is_users_choice and "amx_tile" not in chosen and _has_amx() else ""
    if chosen != SCALAR:
        return ""
    if capability not in ("default", "no avx"):
        return capability
    return "neon" if platform.machine() == "aarch64" and not is_users_choice else ""


def _has_amx() -> bool:
    """Whether this process may use AMX, which older kernels and some sandboxes do not allow."""
    is_supported, permit = torch_names.HAS_AMX.find(), torch_names.INIT_AMX.find()
    return bool(is_supported and permit and is_supported() and permit())
