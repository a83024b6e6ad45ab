"""Asking a built stack something that only it knows, such as which classes a file defines."""

import json
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from inductor_rig.errors import InputError
from inductor_rig.locations import WORKER
from inductor_rig.suites.selection import Target

_SECONDS = 600


def ask(target: Target, runner: str, parameters: Mapping[str, Any], what: str) -> dict[str, Any]:
    """The details that the worker's `runner` reports. `what` completes "Could not ..."."""
    assert target.environment is not None
    merged = {**target.environment.variables, **target.card.mask}
    with tempfile.TemporaryDirectory() as scratch, Path(scratch, "events").open("w+") as events:
        request = {
            "runner": runner,
            "parameters": parameters,
            "device": target.card.device,
            "imports": target.environment.imports and ("torch", *target.environment.imports),
            "scratch": scratch,
            "channel": events.fileno(),
        }
        try:
            done = subprocess.run(
                [target.environment.python, WORKER, "job", json.dumps(request)],
                env={name: value for name, value in merged.items() if value is not None},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=[events.fileno()],
                timeout=_SECONDS,
                check=False,
            )
        except subprocess.TimeoutExpired as error:
            raise InputError(f"Could not {what} within {_SECONDS} s.", "Does importing it hang?") from error
        events.seek(0)
        verdict: dict[str, Any] = next(
            (each for each in map(json.loads, events) if each["event"] == "verdict"), {}
        )
    if verdict.get("status") != "pass":
        ending = done.stdout.decode(errors="replace").strip().splitlines()[-1:]
        reason = verdict.get("reason") or f"it ended with code {done.returncode}. {''.join(ending)}"
        raise InputError(
            f"Could not {what} in the stack {target.stack}: {reason}", "Correct it, or the stack."
        )
    return dict(verdict["details"])
