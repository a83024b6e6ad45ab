"""Giving a job the secrets that are masked in its settings, and keeping them out of what it reports."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from inductor_rig.credentials import HIDDEN, secrets_among, secrets_by_argument, unmasked
from inductor_rig.errors import InputError
from inductor_rig.results.parsing import parse
from inductor_rig.results.records import Job, Result
from inductor_rig.results.run_secrets import WITH_ARGUMENTS, secret_arguments
from inductor_rig.results.settings import Settings
from inductor_rig.scrubbing import Scrubber
from inductor_rig.worker.details.protocol import Details
from inductor_rig.worker.protocol import to_json


def revealed(job: Job, planned: Settings | None = None) -> Job:
    """The job with the real values of its secrets, which it needs in order to run.

    A job that was read back from its run has only masks. Their secrets come from the settings that this
    command `planned` it with, or else from the environment.
    """
    settings, planned = job.settings, planned or job.settings
    variables = {
        name: _variable(name, planned.variables.get(name, value)) if value == HIDDEN else value
        for name, value in settings.variables.items()
    }
    settings = replace(settings, variables=variables)
    if isinstance(settings, WITH_ARGUMENTS):
        arguments = settings.arguments
        if isinstance(planned, WITH_ARGUMENTS) and planned.arguments == arguments:
            arguments = planned.arguments
        settings = replace(settings, arguments=_arguments(list(map(unmasked, arguments))))
    return job if settings == job.settings else replace(job, settings=settings)


def _variable(name: str, value: str) -> str:
    return _from_environment(name, f"--env {name}") if unmasked(value) == HIDDEN else unmasked(value)


def _arguments(stored: Sequence[str]) -> tuple[str, ...]:
    whole = []
    for argument, (name, secret) in zip(stored, secrets_by_argument(stored), strict=True):
        if secret == HIDDEN:
            variable = "HARNESS_" + re.sub(r"\W", "_", name).upper()
            whole.append(argument.replace(HIDDEN, _from_environment(variable, f"the argument {name}")))
        elif HIDDEN in argument:
            raise InputError(
                f"The run was given {argument}, whose password was not stored.",
                "Start a new run. A password that is given by --env can be taken from the environment later.",
            )
        else:
            whole.append(argument)
    return tuple(whole)


def _from_environment(variable: str, what: str) -> str:
    if variable not in os.environ:
        raise InputError(
            f"The run was given {what}, whose value is a secret and was not stored.",
            f"Set {variable} in the environment, and give the command again.",
        )
    return os.environ[variable]


def scrubber_for(jobs: Iterable[Job], environment: Mapping[str, str] | None = None) -> Scrubber:
    """A scrubber for what these revealed jobs print. `environment` is what their stack gives them."""
    settings = [job.settings for job in jobs]
    variables = {variable for own in settings for variable in own.variables.items()}
    arguments = {secret for own in settings for secret in secret_arguments(own)}
    return Scrubber([*variables, *secrets_among(environment or {})], arguments)


def scrubbed(result: Result, scrubber: Scrubber) -> Result:
    """The result without any secret in its reason or its details."""
    details = parse(Details, scrubber.json(to_json(result.details)))
    return replace(result, reason=scrubber.text(result.reason), details=details)
