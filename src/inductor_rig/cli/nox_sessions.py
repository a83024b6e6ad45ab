"""The Nox sessions that run jobs and build stacks. Each is its Invoke task, so both take the same options."""

import contextlib
import logging
import shlex
from collections.abc import Iterator, Sequence

import nox
from invoke.collection import Collection

from inductor_rig.cli.commands import Command
from inductor_rig.cli.program import main, namespace
from inductor_rig.stacks.catalogue import named_stacks


def register_sessions(own: Sequence[Command]) -> None:
    """Register our sessions, and one for each of a team's `own` tasks."""
    # Nox shows every logger's debug lines, and Invoke's hold the command line, with any password in a URL.
    for library in ("invoke", "chardet"):
        logging.getLogger(library).setLevel(logging.WARNING)
    for name, summary, *words in _our_sessions():
        if all(task.name != name for task in own):
            _register(name, summary, namespace, words)
    for task in own:
        tasks = Collection(task)
        _register(task.name, task.__doc__ or "", tasks, list(tasks.task_names))


def _our_sessions() -> Iterator[tuple[str, ...]]:
    """Each one's name, its summary, and the words that go before its options."""
    yield (
        "inductor_accuracy",
        "Build or reuse the stack, check accuracy, report and gate. Options go after `--`.",
        "accuracy",
    )
    yield "inductor_perf", "Build or reuse the stack, time the models, report and gate.", "perf"
    yield (
        "nightly",
        "Accuracy and performance on one stack. Performance runs even when accuracy fails.",
        "nightly",
    )
    # With nox.parametrize a bare `nox -s env` would build every stack in envs/, for every vendor's GPUs.
    yield "env", "Build the stack for the devices found, or the one that `-- --stack` names.", "env"
    for stack, _ in named_stacks():
        yield f"env({stack})", f"Build the stack {stack}.", "env", "--stack", stack
    for name, title in (("triton", "Triton"), ("torch", "torch"), ("ipex", "IPEX")):
        summary = f"Build {title}'s wheel: `-- --commit REF [--repo URL] [--stack S]`."
        yield f"build_{name}", summary, f"build-{name}"


def _register(name: str, summary: str, tasks: Collection, words: Sequence[str]) -> None:
    def run(session: nox.Session) -> None:
        # Stacks are named by their content and shared with Invoke, which Nox's own environments cannot be.
        with contextlib.chdir(session.invoked_from):
            main([*words, *session.posargs], f"nox -s {shlex.quote(name)} --", tasks)

    run.__doc__ = summary
    nox.session(name=name, venv_backend="none", default=False)(run)
