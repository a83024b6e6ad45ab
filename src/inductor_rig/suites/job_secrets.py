"""Keeping the secrets that options give out of a job's settings, which are stored, until the job starts."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from inductor_rig.errors import InputError
from inductor_rig.results.records import Job
from inductor_rig.results.runs import Run
from inductor_rig.stacks.credentials import HIDDEN, Scrubber, holds_secret, masked, secrets_among
from inductor_rig.stacks.lock.secret_variables import variables_in

_variables: dict[str, str] = {}
"""The values that this command was given, by name."""
_addresses: dict[str, str] = {}
"""Its other settings that hold a URL with a password, by their masked form."""


def hidden_variables(variables: Iterable[tuple[str, str]]) -> dict[str, str]:
    given = dict(variables)
    secret = {name: value for name, value in given.items() if value != HIDDEN and holds_secret(name, value)}
    _variables.update(secret)
    return given | dict.fromkeys(secret, HIDDEN)


def hidden(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: hidden_variables(value.items()) if key == "variables" else _with_masked_addresses(value)
        for key, value in settings.items()
    }


def _with_masked_addresses(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(map(_with_masked_addresses, value))
    if isinstance(value, str) and (mask := masked(value)) != value:
        _addresses[mask] = value
        return mask
    return value


def revealed(job: Job) -> Job:
    """The job as it must run. What an earlier command was given now comes from the environment."""
    settings = {key: _with_addresses(value) for key, value in job.settings.items()}
    if variables := settings.get("variables"):
        settings["variables"] = {name: _value(name) if v == HIDDEN else v for name, v in variables.items()}
    return job if settings == job.settings else replace(job, settings=settings)


def _value(name: str) -> str:
    if (value := _variables.get(name, os.environ.get(name))) is None:
        raise InputError(
            f"The run was given --env {name}, whose value is a secret and was not stored.",
            f"Set {name} in the environment, and give the command again.",
        )
    return value


def _with_addresses(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(map(_with_addresses, value))
    if not isinstance(value, str) or HIDDEN not in value:
        return value
    if value not in _addresses:
        raise InputError(
            f"The run was given {value}, whose password was not stored.",
            "Start a new run. A password that is given by --env can be taken from the environment later.",
        )
    return _addresses[value]


def scrubber_for(jobs: Iterable[Job], environment: Mapping[str, str] | None = None) -> Scrubber:
    """For what these jobs print, once they are revealed. `environment` is what their stack gives them."""
    own = {each for job in jobs for each in job.settings.get("variables", {}).items()}
    return Scrubber([*own, *secrets_among(environment or {})])


def stored_scrubber(run: Run) -> Scrubber:
    """Release 0.1.0 stored the secrets that it was given, and whatever its jobs printed."""
    of_stacks = (each for stack in run.stacks for each in variables_in(stack.source))
    of_jobs = {each for job in run.plan.jobs for each in job.settings.get("variables", {}).items()}
    return Scrubber([*of_jobs, *of_stacks])
