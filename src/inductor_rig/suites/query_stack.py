"""Asking a built stack something that only it knows, such as which classes a file defines."""

import json
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from inductor_rig.credentials import secrets_among
from inductor_rig.errors import InputError
from inductor_rig.locations import WORKER
from inductor_rig.programs import ask
from inductor_rig.results.parsing import parse
from inductor_rig.scrubbing import Scrubber
from inductor_rig.suites.launch import Launch
from inductor_rig.suites.selection import Target
from inductor_rig.worker.details.protocol import Details
from inductor_rig.worker.protocol import PASS, JobFinished, decode


def ask_stack(
    target: Target,
    runner: str,
    parameters: Mapping[str, Any],
    what: str,
    variables: Mapping[str, str] | None = None,
    seconds: int = 600,
) -> Details:
    """The details that the worker's `runner` reports. `what` completes "Could not ..."."""
    assert target.environment is not None
    merged = {**target.environment.variables, **(variables or {}), **target.gpu.mask}
    with tempfile.TemporaryDirectory() as scratch, Path(scratch, "events").open("w+") as events:
        imports = target.environment.imports and ("torch", *target.environment.imports)
        launch = Launch(runner, parameters, imports, variables=variables or {})
        request = replace(launch.worker_request(target.gpu.device), scratch=scratch, channel=events.fileno())
        reply = ask(
            [target.environment.python, WORKER, "job", json.dumps(vars(request))],
            {name: value for name, value in merged.items() if value is not None},
            timeout=seconds,
            descriptors=[events.fileno()],
        )
        if reply.timed_out:
            raise InputError(f"Could not {what} within {seconds} s.", "Does importing it hang?")
        events.seek(0)
        reports = [event for event in map(decode, events) if isinstance(event, JobFinished)]
    report = reports[0] if reports else JobFinished("")
    if report.status != PASS:
        last_line = reply.complaint.splitlines()[-1]
        reason = report.reason or f"it ended with code {reply.code}. {last_line}"
        given = [*secrets_among(target.environment.variables), *(variables or {}).items()]
        reason = Scrubber(given).text(reason)
        raise InputError(
            f"Could not {what} in the stack {target.stack}: {reason}", "Correct it, or the stack."
        )
    return parse(Details, report.details)
