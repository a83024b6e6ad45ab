"""Where the tool finds its shipped files and keeps its state."""

import os
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent

WORKER = _PACKAGE / "worker" / "__main__.py"
"""The script that a stack's interpreter runs."""

REPORTS = Path("reports")
LATEST = REPORTS / "latest"


def home() -> Path:
    """The folder of environments, wheels, mirrors and compile caches."""
    if chosen := os.environ.get("INDUCTOR_RIG_HOME"):
        return Path(chosen).expanduser().resolve()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "inductor-rig"


def shipped(name: str) -> Path:
    """A file that comes with the tool: inside the package in a wheel, at the root in a checkout."""
    packaged = _PACKAGE / "shipped"
    return (packaged if packaged.is_dir() else _PACKAGE.parents[1]) / name


def local_then_shipped(name: str) -> list[Path]:
    """The copies of `name` that exist, the current folder's before the shipped one."""
    candidates = dict.fromkeys([Path(name).resolve(), shipped(name)])
    return [path for path in candidates if path.exists()]
