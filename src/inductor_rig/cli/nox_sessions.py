"""The Nox sessions that run jobs and build stacks. Each is its Invoke task, so both take the same options."""

import contextlib
import logging
import shlex

import nox

from inductor_rig.cli.program import main
from inductor_rig.stacks.catalogue import named_stacks

# Nox shows every logger's debug lines, and Invoke's hold the command line, with any password in a URL.
for _library in ("invoke", "chardet"):
    logging.getLogger(_library).setLevel(logging.WARNING)


def _register(name: str, summary: str, *words: str) -> None:
    def run(session: nox.Session) -> None:
        # Stacks are named by their content and shared with Invoke, which Nox's own environments cannot be.
        with contextlib.chdir(session.invoked_from):
            main([*words, *session.posargs], typed_as=f"nox -s {shlex.quote(name)} --")

    run.__doc__ = summary
    nox.session(name=name, venv_backend="none", default=False)(run)


_register(
    "inductor_accuracy",
    "Build or reuse the stack, check accuracy, report and gate. Options go after `--`.",
    "accuracy",
)
_register("inductor_perf", "Build or reuse the stack, time the models, report and gate.", "perf")
_register(
    "nightly", "Accuracy and performance on one stack. Performance runs even when accuracy fails.", "nightly"
)
# With nox.parametrize a bare `nox -s env` would build every stack in envs/, for every vendor's GPUs.
_register("env", "Build the stack for the devices found, or the one that `-- --stack` names.", "env")
for _id, _ in named_stacks():
    _register(f"env({_id})", f"Build the stack {_id}.", "env", "--stack", _id)
for _name, _title in (("triton", "Triton"), ("torch", "torch"), ("ipex", "IPEX")):
    _register(
        f"build_{_name}",
        f"Build {_title}'s wheel: `-- --commit REF [--repo URL] [--stack S]`.",
        f"build-{_name}",
    )
