"""Asking a vendor's management tool, and reading its answers."""

import json
import math
import os
import re
import shutil
from collections.abc import Collection
from typing import Any

from inductor_rig.errors import InputError
from inductor_rig.programs import ask

TOOL_TIMEOUT = 60
"""Seconds. A sick GPU can hang its management tool, and a healthy host with eight takes several."""


class DriverError(InputError):
    """A vendor's tool is installed, but gives no usable answer."""

    def __init__(self, tool: str, fault: str) -> None:
        super().__init__(f"{tool} failed: {fault}", "Repair the driver, or give --gpus none to use the CPU.")


def ask_tool(tool: str, *arguments: str, without: Collection[str] = ()) -> str:
    """What a management tool prints, `without` some inherited variables. Empty where it is not installed."""
    if not (program := shutil.which(tool)):
        return ""
    variables = {name: value for name, value in os.environ.items() if name not in without}
    reply = ask([program, *arguments], variables, timeout=TOOL_TIMEOUT)
    if not reply.ok:
        raise DriverError(tool, _brief(f"{reply.text} {reply.complaint}"))
    return reply.text


def ask_json(tool: str, *arguments: str, without: Collection[str] = ()) -> Any:
    """The JSON that a tool prints, which may come after warnings. None where it is not installed."""
    if not (text := ask_tool(tool, *arguments, without=without)):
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
    """The number in a tool's answer, which may be text. None for the likes of `N/A`."""
    try:
        parsed = float(str(value))
    except ValueError:
        return None
    return parsed if math.isfinite(parsed) else None


def in_bytes(amount: float | None, unit: int = 1) -> int | None:
    return None if amount is None else int(amount * unit)
