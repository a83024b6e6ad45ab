"""Telling whether two generated kernels have the same code."""

from __future__ import annotations

import hashlib
import re


def fingerprint(name: str, source: str) -> str:
    # A Triton kernel's decorator describes the GPU and the Triton build, and not what it computes.
    body = re.sub(r"\s+", " ", source.rpartition("@triton.jit")[2].replace(name, ""))
    body = body.partition("''', device_str")[0]
    return hashlib.sha256(body.encode()).hexdigest()[:10]
