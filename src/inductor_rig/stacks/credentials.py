"""Recognising secrets, so that they reach no job, build, log or record."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

HIDDEN = "(secret)"
"""Stands where a secret was."""

_USERINFO = re.compile(r"(?<=://)(?!git@)[^/\s]*@")
_QUERY_SECRET = re.compile(
    r"(?i)[?&][\w-]*(token|signature|sig|secret|password|credential|key)=[^&\s\"'<>`]*"
)
_SECRET_NAME = re.compile(
    r"(^|_)(TOKEN|SECRETS?|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|APIKEY|AUTH|JWT|WEBHOOK)(_|$)"
    r"|(_KEY|_PAT|_PASS|PASSWORD|TOKEN)$|(ACCESS|API|PRIVATE)_KEY"
)
_LIKELY_SECRET_NAME = re.compile(
    r"._PWD(_|$)|_PW$|PASSWD$|SECRET$|(^|_)(PEM|DSN|COOKIES?|BEARER|AUTHORIZATION|CONNECTION_STRING)(_|$)"
    r"|(SSH|GPG|SIGNING|DEPLOY|LICENSE|ENCRYPTION|SECRET|PRIVATE|ACCESS)_?KEY|_KEY_(B64|BASE64|JSON|DATA|FILE)$"
    r"|^SSHPASS$"
)
_PRIVATE_SETTING = re.compile(
    r"^(AWS|AZURE|ACTIONS|CLOUDSDK|GIT_CONFIG)_|^(KUBECONFIG|GIT_ASKPASS|NETRC)$"
    # Whoever can write to these files runs code in the workflow's later steps.
    r"|^GITHUB_(ENV|PATH|OUTPUT|STATE|STEP_SUMMARY)$"
)
_SWITCHES = {"", "0", "1", "true", "false", "yes", "no", "on", "off"}
_SNIFFED = 8192
_SHORTEST = 4
"""A shorter value would be found all over any text."""


def is_secret(name: str) -> bool:
    return is_barred_from_stacks(name) or bool(_LIKELY_SECRET_NAME.search(name.upper()))


def is_barred_from_stacks(name: str) -> bool:
    """Stack files of release 0.1.0 may set the other secrets, so those are hidden instead."""
    return bool(_SECRET_NAME.search(name.upper()) or _PRIVATE_SETTING.search(name.upper()))


def secrets_among(environment: Mapping[str, str]) -> list[tuple[str, str]]:
    """Without settings such as AWS_DEFAULT_OUTPUT=json, whose values are ordinary words."""
    return [
        (name, value)
        for name, value in environment.items()
        if _SECRET_NAME.search(name.upper())
        or _LIKELY_SECRET_NAME.search(name.upper())
        or masked(value) != value
    ]


def redact(text: str) -> str:
    """`text` without the credentials of any URL in it."""
    return _QUERY_SECRET.sub("", _USERINFO.sub("", text))


def has_credentials(text: str) -> bool:
    return redact(text) != text


def holds_secret(name: str, value: str) -> bool:
    """A switch such as HF_HUB_DISABLE_IMPLICIT_TOKEN=1 has only the name of one."""
    return (is_secret(name) and value.lower() not in _SWITCHES) or masked(value) != value


def masked(text: str) -> str:
    """Like `redact`, but it shows that something was there."""
    if "://" not in text:
        return text
    text = _QUERY_SECRET.sub(lambda found: found[0].partition("=")[0] + f"={HIDDEN}", text)
    return _USERINFO.sub(f"{HIDDEN}@", text)


class Scrubber:
    """Hides the secrets among some variables, and the password of any URL, in what a job wrote."""

    def __init__(self, variables: Iterable[tuple[str, str]] = ()) -> None:
        values = {value for name, value in variables if value != HIDDEN and holds_secret(name, value)}
        logins = (each[:-1] for value in values for each in _USERINFO.findall(value))
        values |= {unquote(login.partition(":")[2] or login) for login in logins}
        # Logs are scrubbed line by line, and a program may print a value quoted or inside a URL.
        parts = {line.strip() for value in values for line in value.splitlines()}
        forms = {
            form for each in parts for form in (each, repr(each)[1:-1], quote(each, "", errors="replace"))
        }
        self._secrets = sorted((each for each in forms if len(each) >= _SHORTEST), key=len, reverse=True)

    def text(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, HIDDEN)
        return masked(text)

    def data(self, data: bytes) -> bytes:
        if not self._secrets and b"://" not in data:
            return data
        return self.text(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")

    def folder(self, folder: Path) -> None:
        """Rewrite the text files in it that hold a secret."""
        for path in (each for each in folder.rglob("*") if each.is_file() and not each.is_symlink()):
            with path.open("rb") as file:
                content = file.read(_SNIFFED)
                content = b"" if b"\0" in content else content + file.read()
            if (clean := self.data(content)) != content:
                path.write_bytes(clean)

    def json(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self.json(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(map(self.json, value))
        return self.text(value) if isinstance(value, str) else value
