"""The end of a reproducer that sets `torch.compile` against eager."""

from __future__ import annotations

import sys

import torch

from .compare import Fault
from .supervise import FAULT


def conclude(faults: list[Fault], runs: int, symptom: str) -> None:
    """Only the kind of fault that this file was written for counts. Any other error is trouble."""
    print(f"torch {torch.__version__}")
    if not faults:
        print(f"The compiled result is right in all of {runs} runs.")
        sys.exit(0)
    print(faults[0].description)
    results = ("values", "form", "aliasing")
    if faults[0].symptom in results:
        print(f"The compiled result is wrong in {len(faults)} of {runs} runs.")
    sys.exit(FAULT if faults[0].symptom == symptom or {faults[0].symptom, symptom} <= {*results} else 2)
