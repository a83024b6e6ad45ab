"""Recognising secrets, so that they reach no job, build, log or record."""

import re

_USERINFO = re.compile(r"(?<=://)(?!git@)[^/\s]*@")
_QUERY_SECRET = re.compile(r"(?i)[?&][\w-]*(token|signature|sig|secret|password|credential|key)=[^&\s\"']*")
_SECRET_NAME = re.compile(
    r"(^|_)(TOKEN|SECRETS?|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|APIKEY|AUTH|JWT|WEBHOOK)(_|$)"
    r"|(_KEY|_PAT|_PASS|PASSWORD|TOKEN)$|(ACCESS|API|PRIVATE)_KEY"
    r"|^(AWS|AZURE|ACTIONS|CLOUDSDK|GIT_CONFIG)_|^(KUBECONFIG|GIT_ASKPASS|NETRC)$"
    # Whoever can write to these files runs code in the workflow's later steps.
    r"|^GITHUB_(ENV|PATH|OUTPUT|STATE|STEP_SUMMARY)$"
)


def is_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(name.upper()))


def redact(text: str) -> str:
    """`text` without the credentials of any URL in it."""
    return _QUERY_SECRET.sub("", _USERINFO.sub("", text))


def has_credentials(text: str) -> bool:
    return redact(text) != text
