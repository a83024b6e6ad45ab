"""The global settings that PyTorch's harness makes before it times, and the timing protocol's version.

Three kinds of its settings are left alone. `persistent_reductions`, `split_reductions` and `divisible_by_16`
are set to their defaults there, and `--env` must be able to change them. Those of the minifier and the
TorchScript fusers concern no job. And `torch.manual_seed` stays as it is, since retrials need other seeds.
"""

from __future__ import annotations

from typing import Iterable

import torch

from ..models.step import Precision
from ..report import JobReport

TIMING_PROTOCOL = 2
"""Version 1 left the unfused form of attention in float32, where upstream keeps it in half precision."""

# Inductor may turn a softmax between two matrix products into attention.
_ATTENTION = ("attention", "softmax", "transformer")
_CAN_SET_ATTENTION = hasattr(torch.backends.cuda, "allow_fp16_bf16_reduction_math_sdp")


def apply_timing_settings() -> None:
    torch.backends.cuda.matmul.allow_tf32 = True
    if _CAN_SET_ATTENTION:
        # Despite its place, this one holds on every device.
        torch.backends.cuda.allow_fp16_bf16_reduction_math_sdp(True)


def record_protocol(report: JobReport, precision: Precision, operations: Iterable[str]) -> None:
    """Record the timing protocol's version, and the oldest one under which this job ran the same."""
    has_attention = any(word in name.lower() for name in operations for word in _ATTENTION)
    changed = _CAN_SET_ATTENTION and has_attention and precision.lowest in (torch.float16, torch.bfloat16)
    report.details.timing_protocol = TIMING_PROTOCOL
    report.details.timing_unchanged_since = 2 if changed else 1
