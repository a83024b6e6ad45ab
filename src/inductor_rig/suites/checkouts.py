"""The working trees of outside harnesses. Each is kept from `clean` until the command ends."""

import atexit
import shutil
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import TypeVar

from inductor_rig.errors import InputError
from inductor_rig.stacks.build_log import BuildLog
from inductor_rig.stacks.environment import Environment
from inductor_rig.stacks.lock.locked import LockedComponent, LockedStack
from inductor_rig.stacks.source import git, source_trees
from inductor_rig.stacks.source.recipes import recipe_for
from inductor_rig.stacks.spec.schema import TORCH
from inductor_rig.stacks.store import CHECKOUTS, Entry, Facts

Held = TypeVar("Held")

_DYNAMO = "benchmarks/dynamo"
_PINS = (".ci/docker/ci_commit_pins", ".github/ci_commit_pins")
_held = ExitStack()
atexit.register(_held.close)
_found: dict[str, Path] = {}


def hold(resource: AbstractContextManager[Held]) -> Held:
    return _held.enter_context(resource)


def component(environment: Environment, name: str, remedy: str) -> Path:
    if name not in environment.checkouts:
        raise InputError(f"The stack {environment.record.name} has no checkout of {name}.", remedy)
    return environment.checkouts[name]


def torch_tree(environment: Environment) -> Path:
    """`benchmarks/dynamo` and the pins, as of the stack's torch: the scripts import its private names."""
    record = environment.record
    if record.digest not in _found:
        locked = LockedStack.from_document(record.source).components if "components" in record.source else {}
        torch = locked.get(TORCH)
        if torch and (torch.patches or torch.path):
            entry = Entry(CHECKOUTS, f"dynamo-{record.digest}")
            hold(entry.ready(_patched_copy(torch, entry.name)))
            _found[record.digest] = entry.path / "tree"
        elif commit := record.commits.get(TORCH):
            repo = torch.repo if torch and torch.repo else recipe_for(TORCH).default_repo(record.device)
            _found[record.digest] = hold(git.checkout(repo, commit, (_DYNAMO, *_PINS)))
        else:
            raise InputError(
                f"The torch of {record.name} does not say what its commit is.", "Give --harness-dir."
            )
    return _found[record.digest]


def _patched_copy(torch: LockedComponent, name: str) -> Callable[[Path], Facts]:
    def build(folder: Path) -> Facts:
        # The patches may change the harness too, as those of IPEX in 2023 did.
        source_trees.materialise(TORCH, torch, folder / "whole", BuildLog.begin(f"checkout-{name}"))
        for part in (_DYNAMO, *_PINS):
            if (folder / "whole" / part).is_dir():
                shutil.copytree(folder / "whole" / part, folder / "tree" / part)
        shutil.rmtree(folder / "whole")
        return {}

    return build


def pinned(dynamo_folder: Path, name: str) -> str | None:
    """The commit of `name` that the torch checkout around `dynamo_folder` pins."""
    files = (dynamo_folder.parent.parent / folder / f"{name}.txt" for folder in _PINS)
    return next((file.read_text().strip() for file in files if file.is_file()), None)
