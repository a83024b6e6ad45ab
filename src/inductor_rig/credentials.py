"""Recognising secrets in variables, addresses and command lines, and masking them."""

import re
from collections.abc import Iterator, Mapping, Sequence

HIDDEN = "(secret)"
"""Stands where a secret was."""

USERINFO = re.compile(
    r"(?<=://)(?!git@)(?:[^/\s]*@"
    r"|[\w.-]+:(?!\d+\b)[\w+=/-]{1,200}@)"  # A password in base64 may have a slash. A port is no password.
)
_SECRET_WORD = "token|secret|password|passwd|passphrase|credentials?|apikeys?|authorization"
"""A name that ends in one of these is a secret's, as `hfToken` is."""
_SHORT_SECRET_WORD = "key|api[-_]keys|pwd|pw|pat|auth|creds|jwt|bearer|cookie|webhook"
"""These count only as a whole word, so `--compat` is not one."""
_SECRET_LABEL = rf"(?:[\w.-]{{0,40}}(?:{_SECRET_WORD})|(?:[\w.-]{{0,40}}[-_.])?(?:{_SHORT_SECRET_WORD}))"
"""The name of an option, a header or a URL's parameter that holds a secret."""
_QUERY_SECRET = re.compile(
    r"(?i)(?P<mark>[?&#;])"  # HTML spells an ampersand with a semicolon at its end.
    rf"(?P<name>{_SECRET_LABEL}|[\w-]{{0,40}}(signature|sig|pwd|key|auth|jwt)|pass)"
    r"=[^&\s\"'<>`]*"
)
_WEBHOOK_PATH = re.compile(
    r"(?<=://)(?P<place>hooks\.slack\.com/|discord(app)?\.com/api/webhooks/|[\w-]+\.webhook\.office\.com/)"
    r"[^\s\"'<>`]+"
)
_SECRET_NAME = re.compile(
    r"(^|_)(TOKEN|SECRETS?|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|CREDS|APIKEY|AUTH|JWT|WEBHOOK"
    r"|PEM|DSN|COOKIES?|BEARER|AUTHORIZATION|CONNECTION_STRING)(_|$)"
    r"|(_KEY|_PAT|_PASS|_PW|PASSWORD|PASSWD|SECRET|TOKEN|^SSHPASS)$|._PWD(_|$)|API_KEY"
    r"|(SSH|GPG|SIGNING|DEPLOY|LICENSE|ENCRYPTION|SECRET|PRIVATE|ACCESS)_?KEY|_KEY_(B64|BASE64|JSON|DATA|FILE)$"
)
_SECRET_OPTION = re.compile(rf"(?i)--?({_SECRET_LABEL}|pass)")
_LOGIN_OPTIONS = ("--user", "--proxy-user", "--login")
"""Their values hold a secret where they are `NAME:PASSWORD`."""
_SECRET_HEADER = re.compile(rf"(?i)(?<![\w./:\[-])(?P<name>{_SECRET_LABEL}):(?![:/]) *(\w+ +)?(?=\S)")
"""As in `X-Api-Key: X` or `Authorization: Bearer X`, up to the secret."""
_SECRET_IN_JSON = re.compile(rf"""(?i)["'](?P<name>{_SECRET_LABEL})["'] *: *(?=["'])""")
"""As in `{"api_key": "X"}`, up to the secret's opening quote."""
_ASSIGNMENT = re.compile(r"""(?<![\w-])(?=([\w-]+=(?:"[^"]*"|'[^']*'|\S+)))""")
"""It looks ahead, so that it also finds an assignment inside another one's value."""
_ACCESS_SETTING = re.compile(
    r"^(AWS|AZURE|ACTIONS|CLOUDSDK|GIT_CONFIG)_|^(KUBECONFIG|GIT_ASKPASS|NETRC)$"
    # Whoever can write to these files runs code in the workflow's later steps.
    r"|^GITHUB_(ENV|PATH|OUTPUT|STATE|STEP_SUMMARY)$"
)
"""Variables that lead to an account or a service, though their values may be ordinary words."""
_SWITCHES = {"", "0", "1", "true", "false", "yes", "no", "on", "off"}


class Masked(str):
    """Text with its secret masked. Whatever stores or prints it sees only the mask.

    The command that was given the secret gets it back with `unmasked`.
    """

    original: str

    @classmethod
    def of(cls, original: str, shown: str = HIDDEN) -> str:
        """`shown`, which remembers `original` if that is another text."""
        if shown == original:
            return original
        text = cls(shown)
        text.original = original
        return text


def unmasked(text: str) -> str:
    return text.original if isinstance(text, Masked) else text


def holds_secret(name: str, value: str) -> bool:
    """Whether a variable must be kept from jobs and records.

    A switch such as HF_HUB_DISABLE_IMPLICIT_TOKEN=1 has only the name of a secret.
    """
    has_secret_name = bool(_SECRET_NAME.search(name.upper()) or _ACCESS_SETTING.search(name.upper()))
    return (has_secret_name and value.lower() not in _SWITCHES) or has_credentials(value)


def secrets_among(environment: Mapping[str, str]) -> list[tuple[str, str]]:
    """The variables whose values are to be masked in output: not settings such as AWS_DEFAULT_OUTPUT=json."""
    return [
        (name, value)
        for name, value in environment.items()
        if _SECRET_NAME.search(name.upper()) or has_credentials(value)
    ]


def masked_variables(variables: Mapping[str, str]) -> dict[str, str]:
    return {
        name: Masked.of(value) if holds_secret(name, value) else value for name, value in variables.items()
    }


def has_credentials(text: str) -> bool:
    return masked(text) != text


def masked(text: str) -> str:
    """`text` with a mask for the credentials of any URL in it."""
    if "://" not in text:
        return text
    text = _QUERY_SECRET.sub(rf"\g<mark>\g<name>={HIDDEN}", text)
    text = _WEBHOOK_PATH.sub(rf"\g<place>{HIDDEN}", text)
    return USERINFO.sub(f"{HIDDEN}@", text)


def redact(text: str) -> str:
    """`text` without the credentials of any URL in it. What is left of a URL is still one."""
    text = _QUERY_SECRET.sub(lambda found: "?\0" if found["mark"] == "?" else "", text)
    # The next parameter, if there is one, takes the place of the first.
    text = text.replace("?\0&", "?").replace("?\0", "")
    return USERINFO.sub("", _WEBHOOK_PATH.sub(r"\g<place>", text))


def masked_arguments(arguments: Sequence[str]) -> list[str]:
    """A command line with a mask for each secret, as in `--token X`, `--password=X` or `HF_TOKEN=X`."""
    return [
        Masked.of(argument, argument.removesuffix(secret) + HIDDEN if secret else masked(argument))
        for argument, (_, secret) in zip(arguments, secrets_by_argument(arguments), strict=True)
    ]


def masked_assignments(text: str) -> str:
    """`text` with a mask for the value of each `NAME=value` in it that has a secret's name."""
    for assignment in sorted(_ASSIGNMENT.findall(text), key=len, reverse=True):
        text = text.replace(assignment, masked_arguments([assignment])[0])
    return text


def secrets_by_argument(arguments: Sequence[str]) -> Iterator[tuple[str, str]]:
    """For each argument, the name of the secret that it ends in, and that secret. Both are empty if none."""
    for previous, argument in zip(["", *arguments], arguments, strict=False):
        name, _, value = argument.partition("=")
        if name.startswith("-") and not _SECRET_OPTION.fullmatch(name):
            name, _, value = value.partition("=")  # As in --env=HF_TOKEN=X.
        is_secret_variable = name.isidentifier() and _SECRET_NAME.search(name.upper())
        is_secret_setting = "." in name and _SECRET_OPTION.fullmatch(f"-{name}")  # As in wandb.api_key=X.
        names_secret = _SECRET_OPTION.fullmatch(name) or is_secret_variable or is_secret_setting
        if _SECRET_OPTION.fullmatch(previous) and not argument.startswith("--"):
            name, value = previous, argument
        elif label := _SECRET_HEADER.search(argument) or _SECRET_IN_JSON.search(argument):
            name, value = label["name"], argument[label.end() :]
        elif previous in _LOGIN_OPTIONS or argument.partition("=")[0] in _LOGIN_OPTIONS:
            name, value = "password", argument.partition(":")[2]
        elif not names_secret:
            value = ""
        yield ("", "") if value.lower() in _SWITCHES else (name.lstrip("-"), value)
