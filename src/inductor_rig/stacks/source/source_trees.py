"""A component's source files, from a commit or a local working tree."""

import shutil
from pathlib import Path

from inductor_rig.stacks.build_log import BuildLog
from inductor_rig.stacks.lock.locked import LockedComponent, LockedStack
from inductor_rig.stacks.source import git, working_trees
from inductor_rig.stacks.source.patches import patches_in
from inductor_rig.stacks.source.recipes import RECIPES, Read, unused_submodules
from inductor_rig.stacks.store import changed_input


def reader(component: LockedComponent) -> Read:
    """A function that reads the component's files as they are before any patch."""
    if component.path:
        return folder_reader(Path(component.path))
    return commit_reader(component.repo, component.commit)


def commit_reader(repo: str, commit: str) -> Read:
    def read(name: str) -> str | None:
        data = git.read_file(repo, commit, name)
        return None if data is None else data.decode(errors="replace")

    return read


def folder_reader(root: Path) -> Read:
    return lambda name: (
        (root / name).read_bytes().decode(errors="replace") if (root / name).is_file() else None
    )


def require_unchanged_trees(stack: LockedStack) -> None:
    """Refuse a stored lock whose tree has changed. A tree that is used in place has no copy."""
    for name, component in stack.components.items():
        # A plain project, such as Helion, is installed as a wheel, but its harness is run from its tree.
        is_used_in_place = not component.install or not (name in RECIPES or component.patches)
        if component.path and is_used_in_place and not bundled_tree(component):
            _require_unchanged(component)


def bundled_tree(component: LockedComponent) -> Path | None:
    """A bundle's copy of the component's sources, unless `clean` has removed it."""
    tree = Path(component.bundled_tree)
    return tree if component.bundled_tree and tree.is_dir() else None


def materialise(name: str, component: LockedComponent, tree: Path, log: BuildLog) -> None:
    """Make `tree`, a private copy of the component's sources with its patches applied."""
    if bundled := bundled_tree(component):
        shutil.copytree(bundled, tree)
    elif component.path:
        _copy(Path(component.path), tree, component, log)
    else:
        unused = set(unused_submodules(name, component.build_env)) - component.submodules.keys()
        git.working_tree(component.repo, component.commit, tree, log, component.submodules, unused)
    for patch in patches_in(component.patches):
        patch.apply(name, tree, log)


def _copy(root: Path, tree: Path, component: LockedComponent, log: BuildLog) -> None:
    if component.commit:
        git.share_history(root, tree, log)
    working_trees.copy_tree(root, tree)
    # Checked afterwards, so that an edit made during the copy is noticed as well.
    _require_unchanged(component)


def _require_unchanged(component: LockedComponent) -> None:
    if not working_trees.has_digest(Path(component.path), component.sha256):
        raise changed_input(component.path)
