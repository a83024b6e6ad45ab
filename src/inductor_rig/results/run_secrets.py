"""The secrets among a run's settings: masking them, and finding those that an earlier release stored."""

import fnmatch
import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

from inductor_rig.credentials import (
    HIDDEN,
    has_credentials,
    holds_secret,
    masked_arguments,
    masked_variables,
    secrets_among,
    secrets_by_argument,
    unmasked,
)
from inductor_rig.results.runs import Run
from inductor_rig.results.settings import (
    PytestSettings,
    Settings,
    TritonbenchSettings,
    UnitTestSettings,
    UpstreamSettings,
)
from inductor_rig.scrubbing import Scrubber

WITH_ARGUMENTS = (UpstreamSettings, TritonbenchSettings, PytestSettings, UnitTestSettings)
"""The settings that have an outside program's command line."""


def hidden(settings: Settings) -> Settings:
    """The settings as they may be stored and shown."""
    if settings.variables:
        settings = replace(settings, variables=masked_variables(settings.variables))
    if isinstance(settings, WITH_ARGUMENTS) and secret_arguments(settings):
        return replace(settings, arguments=tuple(masked_arguments(settings.arguments)))
    return settings


def secret_arguments(settings: Settings) -> tuple[str, ...]:
    """The secrets in a job's command line. One that was not stored is given as its mask."""
    if not isinstance(settings, WITH_ARGUMENTS):
        return ()
    return _secrets_in(tuple(map(unmasked, settings.arguments)))


@lru_cache(maxsize=1024)
def _secrets_in(arguments: tuple[str, ...]) -> tuple[str, ...]:
    named = [secret for _, secret in secrets_by_argument(arguments) if secret]
    # In JSON, all that follows a secret's name is masked, and a job may print the string alone.
    strings = [secret.split(secret[0])[1] for secret in named if secret[0] in "\"'"]
    return (*named, *strings, *filter(has_credentials, arguments))


def stored_scrubber(run: Run) -> Scrubber:
    """A scrubber for the run's files and results.

    Earlier releases stored some of the secrets that they were given, and whatever their jobs printed.
    Where a run only names a secret, it is looked up in the environment.
    """
    variables = _variables_of(run)
    names = [*(name for name, value in variables if value == HIDDEN), *_passed_patterns(run)]
    named = {name: os.environ[name] for pattern in names for name in fnmatch.filter(os.environ, pattern)}
    arguments = {secret for settings in run.plan.settings for secret in secret_arguments(settings)}
    return Scrubber([*variables, *secrets_among(named)], arguments)


def had_secrets(run: Run) -> bool:
    """Whether its jobs may have been given a secret in a variable."""
    return bool(_passed_patterns(run)) or any(holds_secret(*variable) for variable in _variables_of(run))


def _variables_of(run: Run) -> set[tuple[str, str]]:
    of_jobs = (variable for settings in run.plan.settings for variable in settings.variables.items())
    of_stacks = (variable for stack in run.stacks for variable in _variables_in(stack.source))
    return {(name, unmasked(value)) for name, value in (*of_jobs, *of_stacks)}


def _variables_in(lock: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for key, table in lock.items():
        if isinstance(table, dict) and key in ("env", "build_env"):
            yield from ((name, str(value)) for name, value in table.items())
        elif isinstance(table, dict):
            yield from _variables_in(table)


def _passed_patterns(run: Run) -> list[str]:
    lists = (stack.source.get("pass_env") for stack in run.stacks)
    return [str(pattern) for patterns in lists if isinstance(patterns, list) for pattern in patterns]
