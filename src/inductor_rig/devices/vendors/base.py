"""What each vendor's module offers, and the means that they share."""

import json
import math
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from inductor_rig.devices.cards import Card, Reading
from inductor_rig.errors import InputError

TOOL_TIMEOUT = 60
"""Seconds. A sick card can hang its management tool, and a healthy host with eight takes several."""


class Vendor(Protocol):
    TOOL: str
    HIDE_ALL: Mapping[str, str]
    """Every mask that the vendor's runtime reads, each with a value that lets no GPU through."""

    def find(self) -> list[Card]:
        """The cards that the inherited masks let through, in the order in which torch would number them."""

    def read(self, card: Card) -> Reading: ...


class DriverError(InputError):
    """A vendor's tool is installed, but gives no usable answer."""

    def __init__(self, tool: str, fault: str) -> None:
        super().__init__(f"{tool} failed: {fault}", "Repair the driver, or give --gpus none to use the CPU.")


def ask(tool: str, *arguments: str) -> str:
    """What a management tool prints. Empty where it is not installed."""
    if not (program := shutil.which(tool)):
        return ""
    try:
        done = subprocess.run(
            [program, *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=TOOL_TIMEOUT,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise DriverError(tool, str(error)) from error
    if done.returncode:
        raise DriverError(tool, _brief(done.stdout + done.stderr) or f"exit code {done.returncode}")
    return done.stdout


def ask_json(tool: str, *arguments: str) -> Any:
    """The JSON that a tool prints, which may come after warnings. None where it is not installed."""
    if not (text := ask(tool, *arguments)):
        return None
    for start in re.finditer(r"^[\[{]", text, re.MULTILINE):
        try:
            return json.JSONDecoder().raw_decode(text, start.start())[0]
        except ValueError:
            continue
    raise DriverError(tool, f"it printed no JSON: {_brief(text)}")


def _brief(text: str) -> str:
    return " ".join(text.split())[:300]


def number(value: object) -> float | None:
    """The tools write numbers as text as often as not, and `N/A` for what they do not know."""
    try:
        parsed = float(str(value))
    except ValueError:
        return None
    return parsed if math.isfinite(parsed) else None


def in_bytes(amount: float | None, unit: int = 1) -> int | None:
    return None if amount is None else int(amount * unit)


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
    """Falling back to the CPU here would turn a mistyped mask into a green run that used no GPU."""
    return InputError(
        f"{variable}={mask[:200]} names none of the {count} GPU(s) that it chooses among.",
        "Correct or unset it, or give --gpus none to use the CPU.",
    )
