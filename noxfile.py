# /// script
# dependencies = [
#   "annotated-types", "chardet>=7.8", "clevercsv>=0.8.5", "filelock>=3.30", "humanize>=4.12", "invoke>=3.0",
#   "jinja2", "nox>=2026.10.20", "nvidia-ml-py", "packaging", "pandas>=2.2,<3", "psutil", "pydantic>=2.9",
#   "pytimeparse2", "pyyaml", "rich", "styleframe>=4.2,<5", "uv>=0.13",
# ]
# ///
"""The Nox sessions. `nox -l` names them; bare `nox` runs the project's own checks."""

import sys
from pathlib import Path

import nox

sys.path.insert(0, str(Path(__file__).parent / "src"))

from inductor_rig.extend import nox_sessions

nox_sessions()

_ON_TWO_CORES = ["-n", "2", "--dist", "worksteal"]
# Many of the ordinary tests mostly wait for their jobs, and a third worker uses the core meanwhile.
_FILLING_TWO_CORES = ["-n", "3", "--dist", "worksteal"]


def _install(session: nox.Session) -> None:
    from inductor_rig.stacks.install.index_config import sources_in, uv_settings

    options, variables = uv_settings()
    session.install("--compile-bytecode", *options, "-r", "requirements/dev.txt", env=sources_in(variables))


def _pytest(session: nox.Session, *arguments: str) -> None:
    _install(session)
    # The tests start the tool hundreds of times, so its bytecode is worth keeping.
    session.run("pytest", *arguments, env={"PYTHONDONTWRITEBYTECODE": None})


@nox.session(venv_backend="uv", reuse_venv=True)
def tests(session: nox.Session) -> None:
    """Run the tests. Arguments after `--` go to pytest instead of the usual ones."""
    # The workers share the cores, so an OpenMP thread that spins while it waits only steals from them.
    session.env["OMP_WAIT_POLICY"] = "PASSIVE"
    _pytest(session, *(session.posargs or _FILLING_TWO_CORES))


@nox.session(venv_backend="uv", reuse_venv=True, default=False)
def quick(session: nox.Session) -> None:
    """Run the tests that need no torch, packaging or cluster. Arguments after `--` go to pytest."""
    _pytest(session, "-m", "not (heavy or slow or torch or integration)", *(session.posargs or _ON_TWO_CORES))


@nox.session(venv_backend="uv", reuse_venv=True, default=False)
def heavy(session: nox.Session) -> None:
    """Run the tests that download gigabytes or take many minutes. Arguments after `--` go to pytest."""
    if session.posargs:
        _pytest(session, "-m", "heavy", *session.posargs)
        return
    _pytest(session, "-m", "heavy and not alone", *_ON_TWO_CORES)
    _pytest(session, "-m", "heavy and alone")


@nox.session(venv_backend="uv", reuse_venv=True)
def lint(session: nox.Session) -> None:
    """Check style, types and the import layers."""
    _install(session)
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")
    session.run("mypy")
    session.run("lint-imports", env={"PYTHONPATH": "src"})
