"""The working trees of outside harnesses. Each is kept from `clean` until the command ends."""

import atexit
import shutil
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import TypeVar

from inductor_rig.errors import InputError
from inductor_rig.stacks.build_log import BuildLog
from inductor_rig.stacks.environment import Environment
from inductor_rig.stacks.lock.locked import LockedComponent, LockedStack
from inductor_rig.stacks.source import git, source_trees
from inductor_rig.stacks.source.patches import patches_in
from inductor_rig.stacks.source.recipes import recipe_for
from inductor_rig.stacks.spec.schema import TORCH, TRITON
from inductor_rig.stacks.store import CHECKOUTS, Entry, Facts, digest_of

Held = TypeVar("Held")

_DYNAMO = "benchmarks/dynamo"
_PINS = (".ci/docker/ci_commit_pins", ".github/ci_commit_pins")
_held = ExitStack()
atexit.register(_held.close)
_found: dict[tuple[str, ...], Path] = {}


def hold(resource: AbstractContextManager[Held]) -> Held:
    return _held.enter_context(resource)


def component(environment: Environment, name: str, remedy: str) -> Path:
    if name not in environment.checkouts:
        raise InputError(f"The stack {environment.record.name} has no checkout of {name}.", remedy)
    return environment.checkouts[name]


def torch_tree(environment: Environment, folder: str = _DYNAMO) -> Path:
    """That folder and the pins, as of the stack's torch: its scripts and tests import private names."""
    return _tree(environment, TORCH, (folder, *_PINS))


def triton_tree(environment: Environment, folder: str) -> Path:
    """That folder as of the stack's Triton. A wheel that names no commit is found by its release."""
    return _tree(environment, TRITON, (folder,), lambda: _release_of_triton(environment))


def _release_of_triton(environment: Environment) -> str:
    """The commit of a Triton wheel: that of its tag, or for a vendor's fork the one that torch pins."""
    record, recipe = environment.record, recipe_for(TRITON)
    if TRITON not in record.versions:
        raise InputError(
            f"The stack {record.name} has no Triton.", "Choose a stack for a GPU, or add Triton."
        )
    if recipe.default_repo(record.device) == recipe.repo:
        return git.resolve_ref(recipe.repo, f"v{record.versions[TRITON].partition('+')[0]}")
    pins = [torch_tree(environment) / file for file in recipe.pin_files_for(record.device)]
    return next((pin.read_text().strip() for pin in pins if pin.is_file()), "")


def trees_of(environment: Environment) -> dict[str, Path]:
    """The trees that this command has asked for, each by the name of the checkout that would stand for it."""
    return {_entry_of(key).name: tree for key, tree in _found.items() if key[0] == environment.record.digest}


def _entry_of(key: tuple[str, ...]) -> Entry:
    return Entry(CHECKOUTS, f"{key[1]}-{digest_of(key)}")


def _tree(
    environment: Environment, name: str, folders: Sequence[str], find_commit: Callable[[], str] = str
) -> Path:
    """Those folders of a component's sources, and the files above them."""
    record = environment.record
    key = (record.digest, name, *folders)
    entry = _entry_of(key)
    if key not in _found and entry.facts() is not None:
        # It was made earlier, or has come with a bundle.
        hold(entry.held())
        if entry.facts() is not None:
            _found[key] = entry.path / "tree"
    if key not in _found:
        locked = LockedStack.from_document(record.source).components if "components" in record.source else {}
        own = locked.get(name)
        if own and own.from_source and (own.patches or own.path):
            hold(entry.ready(_patched_copy(name, own, folders, entry.name)))
            _found[key] = entry.path / "tree"
        elif commit := record.commits.get(name) or find_commit():
            repo = own.repo if own and own.repo else recipe_for(name).default_repo(record.device)
            _found[key] = hold(git.checkout(repo, commit, folders))
            if own and own.patches:
                hold(entry.ready(_with_patched_folders(name, own, _found[key], folders, entry.name)))
                _found[key] = entry.path / "tree"
        else:
            raise InputError(
                f"The {name} of {record.name} does not say what its commit is.", "Give --harness-dir."
            )
    return _found[key]


def _patched_copy(
    name: str, locked: LockedComponent, folders: Sequence[str], label: str
) -> Callable[[Path], Facts]:
    def build(folder: Path) -> Facts:
        # The patches may change the harness too, as those of IPEX in 2023 did.
        whole = folder / "whole"
        source_trees.materialise(name, locked, whole, BuildLog.begin(f"checkout-{label}"))
        for part in (Path(part) for part in folders if (whole / part).is_dir()):
            shutil.copytree(whole / part, folder / "tree" / part)
            for file in (file for above in part.parents for file in (whole / above).iterdir()):
                if file.is_file():
                    shutil.copy(file, folder / "tree" / file.relative_to(whole))
        shutil.rmtree(whole)
        return {}

    return build


def _with_patched_folders(
    name: str, locked: LockedComponent, checkout: Path, folders: Sequence[str], label: str
) -> Callable[[Path], Facts]:
    """For a patched wheel: a copy of its checkout, in which `folders` have their part of the patches."""

    def build(folder: Path) -> Facts:
        tree, log = folder / "tree", BuildLog.begin(f"checkout-{label}")
        shutil.copytree(checkout, tree, symlinks=True, ignore=shutil.ignore_patterns(".git"))
        for patch in patches_in(locked.patches):
            elsewhere = [path for path in patch.paths() if not any(map(Path(path).is_relative_to, folders))]
            patch.apply(name, tree, log, elsewhere)
        return {}

    return build


def pinned(dynamo_folder: Path, name: str) -> str | None:
    """The commit of `name` that the torch checkout around `dynamo_folder` pins."""
    files = (dynamo_folder.parent.parent / folder / f"{name}.txt" for folder in _PINS)
    return next((file.read_text().strip() for file in files if file.is_file()), None)
