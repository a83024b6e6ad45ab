"""Secrets in the `env` and `build_env` of a stack.

A stack file of format 1 can hold one, and so can the locks of releases 0.1.0 and 0.2.0: the first stored
the value, and the second a mask. These still open, and their secrets get into no new record or digest.
"""

import copy
import os
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from inductor_rig.credentials import HIDDEN, USERINFO, Masked, holds_secret, unmasked
from inductor_rig.errors import InputError

# What releases 0.1.0 and 0.2.0 refused in a stack file. Never add to it: new names go in `credentials`.
_NAME_BARRED_IN_FORMAT_1 = re.compile(
    r"(?i)(^|_)(TOKEN|SECRETS?|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|APIKEY|AUTH|JWT|WEBHOOK)(_|$)"
    r"|(_KEY|_PAT|_PASS|PASSWORD|TOKEN)$|(ACCESS|API|PRIVATE)_KEY|^(AWS|AZURE|ACTIONS|CLOUDSDK|GIT_CONFIG)_"
    r"|^(KUBECONFIG|GIT_ASKPASS|NETRC|GITHUB_(ENV|PATH|OUTPUT|STATE|STEP_SUMMARY))$"
)
_VALUE_BARRED_IN_FORMAT_1 = re.compile(
    rf"(?i){USERINFO.pattern}|[?&][\w-]*(token|signature|sig|secret|password|credential|key)="
)


def refuse_secret(name: str, value: str, is_format_1: bool = False) -> None:
    """Raise if a stack's variable is a secret, unless a file of format 1 has always been able to hold it."""
    was_barred = _NAME_BARRED_IN_FORMAT_1.search(name) or _VALUE_BARRED_IN_FORMAT_1.search(value)
    if _is_literal_secret(name, value) and (was_barred or not is_format_1):
        raise InputError(
            f"The value of {name[:80]} looks like a secret, which a stack may not hold.",
            "Set it in the shell, and name it in pass_env.",
        )


def _is_literal_secret(name: str, value: str) -> bool:
    """Whether `value` is itself a secret. A file's path or a `${NAME}` only says where one is."""
    is_reference = re.fullmatch(r"\$\{\w+\}", value)
    is_path = os.sep in value and os.path.exists(os.path.expandvars(value))  # noqa: PTH110 (it never raises)
    return holds_secret(name, value) and not (is_path or is_reference)


def variables_in(document: Mapping[str, Any]) -> list[tuple[str, str]]:
    return [(name, table[name]) for table, name in _entries(document)]


def without_secrets(document: Mapping[str, Any]) -> dict[str, Any]:
    """The document as it may be stored."""

    def stored_form(name: str, value: str) -> str:
        return Masked.of(value) if _is_literal_secret(name, value) else value

    return _changed(document, stored_form)


def digestible(document: Mapping[str, Any]) -> dict[str, Any]:
    """The document as it may be hashed: a short password can be found again from a digest of it.

    Paths are masked too, or a digest would depend on which files a host has.
    """
    return _changed(document, lambda name, value: HIDDEN if holds_secret(name, value) else value)


def with_secrets(document: Mapping[str, Any]) -> dict[str, Any]:
    """The document with each secret that this command has read, or that the environment has."""

    def value_of(name: str, value: str) -> str:
        return os.environ.get(name, HIDDEN) if unmasked(value) == HIDDEN else unmasked(value)

    return _changed(document, value_of)


def hidden_in(document: Mapping[str, Any]) -> list[str]:
    return [name for name, value in variables_in(document) if value == HIDDEN]


def require_secrets(document: Mapping[str, Any]) -> None:
    if missing := hidden_in(with_secrets(document)):
        raise InputError(
            f"The stack sets {missing[0]}, whose value is a secret and was not stored.",
            f"Set {missing[0]} in the environment, and give the command again.",
        )


def _changed(document: Mapping[str, Any], change: Callable[[str, str], str]) -> dict[str, Any]:
    changed = copy.deepcopy(dict(document))
    for table, name in _entries(changed):
        table[name] = change(name, table[name])
    return changed


def _entries(document: Mapping[str, Any]) -> Iterator[tuple[dict[str, str], str]]:
    """Each variable's table and name. What is not text is left for `LockedStack.from_document` to refuse."""
    tables = [document.get("env")]
    if isinstance(components := document.get("components"), dict):
        tables += [part.get("build_env") for part in components.values() if isinstance(part, dict)]
    for table in tables:
        if isinstance(table, dict):
            yield from ((table, name) for name, value in table.items() if isinstance(value, str))
