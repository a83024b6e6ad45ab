"""What the vendors' variables for choosing GPUs have in common."""

import re
from collections.abc import Sequence

from inductor_rig.errors import InputError


def ordinal(text: str, count: int) -> int | None:
    """The index that `text` spells, if it is one of `count`."""
    return int(text) if re.fullmatch(r"[0-9]{1,9}", text) and int(text) < count else None


def positions(variable: str, mask: str | None, uuids: Sequence[str]) -> list[int]:
    """Which of the GPUs a mask in CUDA's syntax lets through. ROCm's masks have the same syntax.

    The mask's order is kept, a UUID may be cut short, and an invalid entry hides all that follows it.
    """
    if mask is None:
        return list(range(len(uuids)))
    found: list[int] = []
    for entry in map(str.strip, mask.split(",")):
        matches = [at for at, uuid in enumerate(uuids) if len(entry) > 4 and uuid.startswith(entry)]
        position = matches[0] if len(matches) == 1 else ordinal(entry, len(uuids))
        if position is None:
            break
        if position in found:
            raise InputError(f"{variable}={mask} names a GPU twice, which hides them all.", "Name each once.")
        found.append(position)
    if not found and not hides_on_purpose(mask):
        raise matches_nothing(variable, mask, len(uuids))
    return found


def hides_on_purpose(mask: str) -> bool:
    # Slurm writes NoDevFiles for a job that was given no GPU.
    return mask.strip().lower() in ("", "-1", "none", "nodevfiles")


def matches_nothing(variable: str, mask: str, count: int) -> InputError:
    """The error for a mistyped mask. Taking the CPU instead would give a green run that used no GPU."""
    return InputError(
        f"{variable}={mask[:200]} names none of the {count} GPU(s) that it chooses among.",
        "Correct or unset it, or give --gpus none to use the CPU.",
    )
