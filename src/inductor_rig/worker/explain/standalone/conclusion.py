"""The end of a reproducer that sets `torch.compile` against eager."""

from __future__ import annotations

import sys

import torch

from .compiled import Fault
from .supervise import FAULT

WRONG_RESULTS = ("values", "form", "aliasing", "missing_gradient", "python_state", "lost_exception")
"""The symptoms that are no exception. A cut of a graph may turn one of them into another."""


def is_same_symptom(one: str, other: str) -> bool:
    return one == other or (one in WRONG_RESULTS and other in WRONG_RESULTS)


def conclude(faults: list[Fault], runs: int, symptom: str) -> None:
    """Exit with the outcome. Only the kind of fault that this file was written for counts as one."""
    print(f"torch {torch.__version__}")
    if not faults:
        print(f"The compiled result is right in all of {runs} runs.")
        sys.exit(0)
    print(faults[0].description)
    if faults[0].symptom in WRONG_RESULTS:
        print(f"The compiled result is wrong in {len(faults)} of {runs} runs.")
    sys.exit(FAULT if is_same_symptom(faults[0].symptom, symptom) else 2)
