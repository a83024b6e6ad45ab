"""Where the user has told pip and uv to find packages, as variables that uv reads.

uv ignores pip's settings. They travel in variables because any user can read a command line.
"""

import configparser
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from inductor_rig import limits
from inductor_rig.errors import InputError
from inductor_rig.files import read_text
from inductor_rig.settings_files import read_toml

_SAME_IN_UV = {
    "cert": "SSL_CERT_FILE",
    "client-cert": "SSL_CLIENT_CERT",
    "proxy": "ALL_PROXY",
    "timeout": "UV_HTTP_TIMEOUT",
    "keyring-provider": "UV_KEYRING_PROVIDER",
}
_ALIASES = {"default-timeout": "timeout", "pypi-url": "index-url"}
# These would send an installation elsewhere or to an index that nobody chose, or have it check no hashes.
_IGNORED = (
    "UV_PYTHON",
    "UV_SYSTEM_PYTHON",
    "UV_TORCH_BACKEND",
    "UV_COMPILE_BYTECODE",
    "UV_NO_VERIFY_HASHES",
    "PYTHONPATH",
    "PYTHONHOME",
)
_CONSTRAINT_FILES = ("UV_CONSTRAINT", "UV_OVERRIDE", "UV_EXCLUDE")
_CHOOSING_VERSIONS = ("UV_EXCLUDE_NEWER", "UV_PRERELEASE", "UV_RESOLUTION")
_CHOOSING_VERSIONS_IN_FILES = (
    "constraint-dependencies",
    "override-dependencies",
    "exclude-newer",
    "prerelease",
    "resolution",
)


def pip_settings() -> dict[str, str]:
    """What `pip install` would use: its files in pip's order, then the PIP_ variables."""
    parser = configparser.RawConfigParser()
    sections: dict[str, dict[str, str]] = {"global": {}, "install": {}}
    for path in filter(Path.is_file, _pip_files()):
        parser.clear()
        try:
            parser.read_string(read_text(path, limits.SETTINGS_FILE))
        except configparser.Error:
            # The parser's own message quotes the line, which may hold a password.
            raise InputError(
                f"{path} is not a valid pip.conf.", "`pip config list` names the line."
            ) from None
        for name in filter(parser.has_section, sections):
            sections[name] |= {_option(key): value for key, value in parser.items(name)}
    from_variables = {_option(name[4:]): value for name, value in os.environ.items() if name[:4] == "PIP_"}
    layers = (sections["global"], sections["install"], from_variables)
    return {key: value for layer in layers for key, value in layer.items() if value}


def _option(key: str) -> str:
    key = key.lower().replace("_", "-").removeprefix("--")
    return _ALIASES.get(key, key)


def _pip_files() -> Iterator[Path]:
    chosen = os.environ.get("PIP_CONFIG_FILE")
    if chosen == os.devnull:
        return
    yield from (folder / "pip" / "pip.conf" for folder in _system_folders())
    yield Path("/etc/pip.conf")
    if not (chosen and Path(chosen).exists()):
        yield from (Path.home() / ".pip" / "pip.conf", _user_folder() / "pip" / "pip.conf")
    yield from (Path(prefix, "pip.conf") for prefix in (sys.base_prefix, sys.prefix))
    if chosen:
        yield Path(chosen)


def _system_folders() -> list[Path]:
    return [Path(folder) for folder in (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(os.pathsep)]


def _user_folder() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")


def _uv_has_default_index() -> bool:
    if os.environ.get("UV_DEFAULT_INDEX") or os.environ.get("UV_INDEX_URL"):
        return True
    for table in _uv_tables():
        named = "index-url" in table or "index-url" in table.get("pip", {})
        if named or any(index.get("default") for index in table.get("index", [])):
            return True
    return False


def _uv_tables() -> Iterator[dict[str, Any]]:
    for path in filter(Path.is_file, _uv_files()):
        table = read_toml(path)
        yield table.get("tool", {}).get("uv", {}) if path.name == "pyproject.toml" else table


def _uv_files() -> list[Path]:
    if chosen := os.environ.get("UV_CONFIG_FILE"):
        return [Path(chosen)]
    if _is_true(os.environ.get("UV_NO_CONFIG", "")):
        return []
    project = [
        folder / name
        for folder in (Path.cwd(), *Path.cwd().parents)
        for name in ("uv.toml", "pyproject.toml")
    ]
    return project + [
        folder / "uv" / "uv.toml" for folder in (_user_folder(), *_system_folders(), Path("/etc"))
    ]


def _is_true(text: str) -> bool:
    return text.lower() in ("1", "true", "yes", "on", "y", "t")


def _locations(text: str) -> list[str]:
    """The URLs in a setting of pip, less the folders that are not there: uv would stop at those."""
    found = []
    for entry in text.split():
        url = urlsplit(entry)
        if url.scheme not in ("", "file"):
            found.append(entry)
        elif (path := Path(unquote(url.path) if url.scheme else entry).expanduser()).exists():
            found.append(path.resolve().as_uri())
    return found


def sources_in(variables: Mapping[str, str]) -> dict[str, str]:
    """The variables of uv that say where packages are and how to reach them."""
    return {
        name: value
        for name, value in variables.items()
        if name.startswith(("UV_", "SSL_")) or name.upper().endswith("_PROXY") or name == "NETRC"
    }


def constraints() -> list[str]:
    """All that the user's settings say about which versions may be chosen, with the text of their files."""
    variables = uv_settings()[1]
    found = [variables.get(name, "") for name in _CHOOSING_VERSIONS]
    for address in " ".join(variables.get(name, "") for name in _CONSTRAINT_FILES).split():
        found.append(read_text(Path(address), limits.REQUIREMENTS) if Path(address).is_file() else address)
    for table in _uv_tables():
        settings = {**table, **table.get("pip", {})}
        found += [str(settings[key]) for key in _CHOOSING_VERSIONS_IN_FILES if key in settings]
    return found


def uv_settings(more_indexes: Sequence[str] = ()) -> tuple[list[str], dict[str, str]]:
    """The options and variables that give uv the user's sources, and then `more_indexes`."""
    pip = pip_settings()
    variables = {name: value for name, value in os.environ.items() if name not in _IGNORED}
    for option, name in _SAME_IN_UV.items():
        if option in pip and pip[option] not in ("auto", "import"):
            variables.setdefault(name, pip[option].partition(".")[0] if option == "timeout" else pip[option])

    def add(name: str, separator: str, values: Sequence[str]) -> None:
        if values:
            variables[name] = separator.join(filter(None, [variables.get(name), *values]))

    no_index = _is_true(pip.get("no-index", ""))
    extra = [] if no_index else _locations(pip.get("extra-index-url", ""))
    if "index-url" in pip and not no_index:
        if _uv_has_default_index():
            extra.insert(0, pip["index-url"])
        else:
            variables["UV_INDEX_URL"] = pip["index-url"]
    extra += [Path(index).as_uri() if index.startswith("/") else index for index in more_indexes]
    add("UV_EXTRA_INDEX_URL", " ", extra)
    add("UV_FIND_LINKS", ",", _locations(pip.get("find-links", "")))
    add("UV_INSECURE_HOST", " ", pip.get("trusted-host", "").split())
    add("UV_CONSTRAINT", " ", pip.get("constraint", "").split())
    if extra:
        # pip looks in every index. uv would stop at the first that has any version of a package.
        variables.setdefault("UV_INDEX_STRATEGY", "unsafe-best-match")
    return ["--no-index"] if no_index else [], variables
