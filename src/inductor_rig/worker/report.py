"""What a job reports, and how an exception becomes a status."""

from __future__ import annotations

import math
import re
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Iterator

from .details.protocol import Details
from .protocol import EAGER_OOM, FAIL_TO_RUN, OOM, JobFinished, is_device_lost, to_json

_OUT_OF_MEMORY = re.compile(
    r"out of memory|OutOfMemory|MemoryError|can(no|')t allocate memory|bad_alloc"
    r"|STATUS_ALLOC_FAILED|OUT_OF_(DEVICE|HOST)_MEMORY|Killed signal terminated program"
    r"|(UR_RESULT|PI)_ERROR_OUT_OF_RESOURCES",
    re.IGNORECASE,
)
LONGEST_REASON = 400


class Failure(Exception):
    def __init__(self, status: str, reason: str, symptom: str = "") -> None:
        super().__init__(status, reason)
        self.status = status
        self.reason = reason
        self.symptom = symptom
        """For `Details.symptom`, where the status alone does not tell it."""


@dataclass
class JobReport:
    status: str = ""
    reason: str = ""
    metrics: dict[str, dict[str, Any]] = field(default_factory=dict)
    details: Details = field(default_factory=Details)

    def measure(self, name: str, samples: float | list[float], unit: str = "", better: str = "") -> None:
        values = samples if isinstance(samples, list) else [samples]
        if values and all(map(math.isfinite, values)):
            self.metrics[name] = {"samples": values, "unit": unit, "better": better or None}

    def fail(self, failure: Failure) -> None:
        self.status, self.reason = failure.status, failure.reason
        self.details.symptom = failure.symptom

    def as_event(self) -> JobFinished:
        return JobFinished(self.status, self.reason, self.metrics, to_json(self.details))


def is_out_of_memory(error: BaseException) -> bool:
    return bool(_OUT_OF_MEMORY.search(f"{type(error).__name__}: {error}"))


def may_be_out_of_memory(error: BaseException) -> bool:
    return is_out_of_memory(error) or is_device_lost(str(error))


def failure_of(error: BaseException, status: str) -> Failure:
    if is_out_of_memory(error):
        status = OOM if status == FAIL_TO_RUN else EAGER_OOM
    # Dynamo's wrapper only says that the backend raised.
    error = getattr(error, "inner_exception", None) or error
    first_line = str(error).strip().partition("\n")[0]
    name = type(error).__name__
    return Failure(status, f"{name}: {first_line}".rstrip(": ")[:LONGEST_REASON], symptom=name)


@contextmanager
def blamed_as(status: str) -> Iterator[None]:
    try:
        yield
    except Failure:
        raise
    except Exception as error:
        raise failure_of(error, status) from error
