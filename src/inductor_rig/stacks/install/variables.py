"""The environment variables that jobs and builds get."""

import fnmatch
import os
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from inductor_rig.stacks.credentials import has_credentials, is_secret

_OF_ANOTHER_PYTHON = re.compile(
    r"PYTHON(PATH|HOME|STARTUP|EXECUTABLE|INSPECT|OPTIMIZE|PYCACHEPREFIX|DONTWRITEBYTECODE|SAFEPATH)"
    r"|VIRTUAL_ENV(_PROMPT)?|__PYVENV_LAUNCHER__|PIP_(USER|TARGET|PREFIX|PYTHON)|UV_(SYSTEM_)?PYTHON"
    r"|GIT_(DIR|WORK_TREE|INDEX_FILE)"
)


def inherited(pass_env: Sequence[str] = ()) -> dict[str, str]:
    """This process's variables without secrets and without the tool's own Python, bar those named."""

    def keeps(name: str, value: str) -> bool:
        if any(fnmatch.fnmatchcase(name, pattern) for pattern in pass_env):
            return True
        # Behind a proxy with a password, nothing downloads without it.
        secret = is_secret(name) or (has_credentials(value) and not name.upper().endswith("_PROXY"))
        return not secret and not _OF_ANOTHER_PYTHON.fullmatch(name)

    variables = {name: value for name, value in os.environ.items() if keeps(name, value)}
    venvs = [os.environ.get("VIRTUAL_ENV"), sys.prefix if sys.prefix != sys.base_prefix else None]
    theirs = {Path(venv, "bin") for venv in venvs if venv}
    folders = os.environ.get("PATH", os.defpath).split(os.pathsep)
    return variables | {"PATH": os.pathsep.join(each for each in folders if Path(each) not in theirs)}


def prepended(variables: Mapping[str, str], name: str, *folders: Path) -> dict[str, str]:
    entries = [*map(str, folders), *variables.get(name, "").split(os.pathsep)]
    return {**variables, name: os.pathsep.join(dict.fromkeys(filter(None, entries)))}


def inside(venv: Path, variables: Mapping[str, str]) -> dict[str, str]:
    return prepended(variables, "PATH", venv / "bin") | {"VIRTUAL_ENV": str(venv)}


def extended(variables: Mapping[str, str], table: Mapping[str, str]) -> dict[str, str]:
    """`variables` with a stack's `table` on top, in which `${NAME}` stands for the value underneath."""

    def expand(value: str) -> str:
        expanded = re.sub(r"\$\{(\w+)\}", lambda found: variables.get(found[1], ""), value)
        # In a search path, the empty entry that an unset variable leaves means the current folder.
        return expanded.strip(os.pathsep) if "${" in value else value

    return {**variables, **{name: expand(value) for name, value in table.items()}}
