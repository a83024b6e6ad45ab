"""Where the tool finds its shipped files and keeps its state."""

import os
from pathlib import Path

from inductor_rig.errors import InputError

_PACKAGE = Path(__file__).resolve().parent

_NO_HOME = Path("/nonexistent")

WORKER = _PACKAGE / "worker" / "__main__.py"
"""The script that a stack's interpreter runs."""

REPORTS = Path("reports")
LATEST = REPORTS / "latest"
EXPECTED = REPORTS / "expected"


def home() -> Path:
    """The folder of environments, wheels, mirrors and compile caches."""
    if chosen := os.environ.get("INDUCTOR_RIG_HOME"):
        return Path(chosen).expanduser().resolve()
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    if caches.parent == _NO_HOME:
        raise InputError(
            "This user has no home folder.", "Set INDUCTOR_RIG_HOME to a folder for stacks and caches."
        )
    return caches / "inductor-rig"


def current_folder() -> Path | None:
    """None once it has been removed, as by a CI service that cleans up."""
    try:
        return Path.cwd()
    except FileNotFoundError:
        return None


def supply_home_variable() -> None:
    """Set HOME for a user with no account, as in a container. Libraries and compilers fail without it."""
    try:
        Path.home()
    except RuntimeError:
        os.environ["HOME"] = str(Path(os.environ.get("INDUCTOR_RIG_HOME") or _NO_HOME).absolute())


def shipped(name: str) -> Path:
    """A file that comes with the tool: inside the package in a wheel, at the root in a checkout."""
    packaged = _PACKAGE / "shipped"
    return (packaged if packaged.is_dir() else _PACKAGE.parents[1]) / name


def local_then_shipped(name: str) -> list[Path]:
    """The copies of `name` that exist, the current folder's before the shipped one."""
    candidates = dict.fromkeys([Path(name).resolve(), shipped(name)])
    return [path for path in candidates if path.exists()]
