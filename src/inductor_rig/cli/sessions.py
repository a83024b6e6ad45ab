"""The Nox sessions that run jobs. Each is its Invoke task, so both take the same options."""

import contextlib

import nox

from inductor_rig.cli.program import main


def _run_task(session: nox.Session, task: str) -> None:
    # Stacks are named by their content and shared with Invoke, which Nox's own environments cannot be.
    with contextlib.chdir(session.invoked_from):
        main([task, *session.posargs])


@nox.session(venv_backend="none", default=False)
def inductor_accuracy(session: nox.Session) -> None:
    """Build or reuse the stack, check accuracy, report and gate. Options go after `--`."""
    _run_task(session, "accuracy")


@nox.session(venv_backend="none", default=False)
def inductor_perf(session: nox.Session) -> None:
    """Build or reuse the stack, time the models, report and gate."""
    _run_task(session, "perf")


@nox.session(venv_backend="none", default=False)
def nightly(session: nox.Session) -> None:
    """Accuracy and performance on one stack. Performance runs even when accuracy fails."""
    _run_task(session, "nightly")
