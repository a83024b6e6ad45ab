"""A publicly reported fault, as the job that looks for it stores it."""

from dataclasses import dataclass

from inductor_rig.worker.protocol import FAIL_ACCURACY


@dataclass(frozen=True, kw_only=True)
class KnownFailure:
    """How a job fails while the fault is there. What is left out may be anything."""

    statuses: tuple[str, ...] = (FAIL_ACCURACY,)
    symptom: str = ""
    """As in a result's details. It is empty for wrong values."""
    message: str = ""
    """A part of the exception's message."""
    tensor: str = "*"
    """A glob for the name of the worst one."""
    call: int | None = None
    """The first wrong one, counted from 1."""
    score: float | None = None
    """About how wrong it is."""
    is_unbounded: bool = False
    """The error has no finite score, as with a wrong integer, a NaN or an infinity."""


@dataclass(frozen=True, kw_only=True)
class Miscompile:
    title: str
    addresses: tuple[str, ...]
    failure: KnownFailure
