"""The three ways to an environment: building a locked stack, adopting an interpreter, reopening a record."""

import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from inductor_rig.errors import InputError, StackError, first_few
from inductor_rig.results.runs import StackRecord
from inductor_rig.stacks.build_log import Say, naming_stack
from inductor_rig.stacks.catalogue import environments_with
from inductor_rig.stacks.environment import IPEX_MODULE, Environment
from inductor_rig.stacks.install.create_venv import environment_in
from inductor_rig.stacks.install.intact import intact_environment
from inductor_rig.stacks.install.required_by_builds import completed
from inductor_rig.stacks.install.variables import inherited, prepended
from inductor_rig.stacks.lock.locked import LockedStack
from inductor_rig.stacks.lock.secret_variables import hidden_in, require_secrets
from inductor_rig.stacks.source.source_trees import require_unchanged_trees
from inductor_rig.stacks.spec.schema import IPEX
from inductor_rig.stacks.store import (
    BUNDLES,
    BYTECODE,
    COMPILE_CACHES,
    ENVIRONMENTS,
    Entry,
    MissingInputError,
    digest_of,
)
from inductor_rig.stacks.verification import inventory, verify

__all__ = ["adopt", "in_use", "is_built", "provide", "reopen", "verify"]

_INTERPRETER = "interpreter"


@contextmanager
def provide(locked: LockedStack, say: Say, beside: Environment | None = None) -> Iterator[Environment]:
    """Build the environment, or reuse it if intact. While it is open, `clean` leaves it and its caches.

    Its record has the completed lock. What its source builds require gets the versions that it has in
    `beside`, with which it will be compared, wherever those fit.
    """
    require_secrets(locked.document())
    if beside and not locked.required_by_builds:
        preferred = LockedStack.from_document(beside.record.source).required_by_builds
        locked = replace(locked, required_by_builds=preferred)
    with naming_stack(locked.name):
        locked = completed(locked, say)
    with _exactly(locked, say) as environment:
        for name, paths in environment.record.left_out_of_patches.items():
            say(f"Left out of the patches of {name}, as its wheel has no such files: {first_few(paths)}")
        yield environment


@contextmanager
def _exactly(locked: LockedStack, say: Say) -> Iterator[Environment]:
    """The environment of a lock to which nothing is added."""
    with ExitStack() as keep:
        if locked.relocation.bundle:
            keep.enter_context(Entry(BUNDLES, locked.relocation.bundle).held())
        with naming_stack(locked.name):
            folder, facts = keep.enter_context(intact_environment(locked, say))
            environment = keep.enter_context(in_use(environment_in(folder, locked, facts)))
        yield environment


def is_built(locked: LockedStack) -> bool:
    return bool(environments_with({locked.digest}))


@contextmanager
def in_use(environment: Environment) -> Iterator[Environment]:
    """Keep `clean` and rebuilds away from an environment. `provide` and `reopen` do so by themselves."""
    with ExitStack() as keep:
        for kind in (COMPILE_CACHES, BYTECODE):
            keep.enter_context(Entry(kind, environment.record.digest).held())
        if _INTERPRETER in environment.record.source and (entry := _entry_with(environment.python)):
            # Another user's home may be closed to us.
            with suppress(MissingInputError):
                keep.enter_context(entry.held())
        yield environment


def _entry_with(python: Path) -> Entry | None:
    """The built stack, in any home, whose interpreter this is, as is one that `env` has printed."""
    folder = python.parent.resolve().parent.parent
    entry = Entry(ENVIRONMENTS, folder.name, folder.parent.parent)
    return entry if entry.path == folder and entry.facts() else None


def adopt(python: str, device: str) -> Environment:
    """An existing interpreter as a stack. Nothing is ever written into its installation."""
    path = _interpreter(python)
    try:
        seen = inventory(path, inherited())
    except StackError as error:
        raise InputError(
            error.cause, error.remedy or "Give --python an interpreter that has torch."
        ) from None
    if not seen.torch_source:
        raise InputError(
            f"{path} has no torch.", "Install it there, or leave --python out to have a stack built."
        )
    if path.parent.name == "shims":
        # pyenv's shim chooses by the current folder, which is another for each job.
        path = Path(seen.executable)
    variables = prepended(inherited(), "PATH", path.parent)
    digest = digest_of([seen.python, seen.distributions, seen.torch_source, device])
    if seen.torch_compiled:
        variables["PYTHONDONTWRITEBYTECODE"] = "1"
    else:
        ours = str(Entry(BYTECODE, digest).path)
        variables["PYTHONPYCACHEPREFIX"] = os.environ.get("PYTHONPYCACHEPREFIX") or ours
    record = StackRecord(
        "python",
        digest,
        device,
        source={_INTERPRETER: str(path)},
        versions=seen.versions,
        packages=seen.distributions,
    )
    imports = (IPEX_MODULE,) if IPEX in seen.versions else ()
    return Environment(record, path, variables, imports=imports, distributions=seen.distributions)


@contextmanager
def reopen(record: StackRecord, say: Say) -> Iterator[Environment]:
    """The environment that a run used, built again if it is gone."""
    if _INTERPRETER in record.source:
        environment = adopt(record.source[_INTERPRETER], record.device)
        if environment.record.digest != record.digest:
            raise InputError(
                f"What is installed in {environment.python} has changed since the run.", "Start a new run."
            )
        opened = in_use(environment)
    else:
        locked = LockedStack.from_document(record.source)
        require_secrets(record.source)
        if not locked.has_digest(record.digest) and (names := ", ".join(hidden_in(record.source))):
            raise InputError(
                f"The stack {record.name} had another value of {names}.",
                "Set that value, or start a new run.",
            )
        if not locked.has_digest(record.digest):
            raise InputError(
                f"The run's record of the stack {record.name} has been altered.", "Start a new run."
            )
        require_unchanged_trees(locked)
        opened = _exactly(locked, say)
    with opened as environment:
        yield replace(environment, record=replace(environment.record, name=record.name))


def _interpreter(python: str) -> Path:
    # Not resolved: the target of a virtual environment's link knows nothing of its packages.
    path = Path(python).expanduser() if os.sep in python else Path(shutil.which(python) or python)
    path = (path / "bin" / "python" if path.is_dir() else path).absolute()
    if not path.is_file() or not os.access(path, os.X_OK):
        raise InputError(
            f"There is no interpreter at {python}.", "Give the path of one, such as .venv/bin/python."
        )
    return path
