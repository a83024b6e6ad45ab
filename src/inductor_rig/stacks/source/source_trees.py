"""A component's source files, from a commit or a local working tree, and the patches to them."""

import glob
import hashlib
import re
from pathlib import Path, PurePosixPath

from inductor_rig.credentials import redact
from inductor_rig.errors import InputError
from inductor_rig.stacks.build_log import BuildLog
from inductor_rig.stacks.lock.locked import LockedComponent, LockedStack, Patches
from inductor_rig.stacks.source import git, working_trees
from inductor_rig.stacks.source.recipes import RECIPES, Read, unused_submodules
from inductor_rig.stacks.store import MissingInputError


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


def lock_patches(pattern: str, repo: str = "", commit: str = "") -> Patches:
    return Patches(pattern, _digest(_read_patches(pattern, repo, commit)), repo, commit)


def _read_patches(pattern: str, repo: str, commit: str) -> dict[str, bytes]:
    if repo:
        commit = git.resolve_ref(repo, commit)
        names = [
            name for name in git.list_files(repo, commit) if PurePosixPath("/", name).match(f"/{pattern}")
        ]
        found = {name: git.read_file(repo, commit, name) or b"" for name in sorted(names)}
    else:
        names = [pattern] if Path(pattern).is_file() else glob.glob(pattern)  # noqa: PTH207
        found = {name: Path(name).read_bytes() for name in sorted(names) if Path(name).is_file()}
    if not found:
        where = f" in {redact(repo)} at {commit[:10]}" if repo else ""
        raise (InputError if repo else MissingInputError)(
            f"No patch matches {pattern}{where}.", "Check the path; a pattern must match a file."
        )
    return found


def _digest(patches: dict[str, bytes]) -> str:
    return hashlib.sha256(b"\0".join(patches.values())).hexdigest()


def changed(what: str) -> MissingInputError:
    return MissingInputError(
        f"{what} has changed since the stack was locked.", "Put it back, or start a new run."
    )


def require_unchanged_trees(stack: LockedStack) -> None:
    """Refuse a stored lock whose tree has changed. A tree that is used in place has no copy."""
    for name, component in stack.components.items():
        # A plain project, such as Helion, is installed as a wheel, but its harness is run from its tree.
        is_used_in_place = not component.install or not (name in RECIPES or component.patches)
        if component.path and is_used_in_place:
            _require_unchanged(component)


def materialise(name: str, component: LockedComponent, tree: Path, log: BuildLog) -> None:
    """Make `tree`, a private copy of the component's sources with its patches applied."""
    if component.path:
        _copy(Path(component.path), tree, component, log)
    else:
        unused = set(unused_submodules(name, component.build_env)) - component.submodules.keys()
        git.working_tree(component.repo, component.commit, tree, log, component.submodules, unused)
    draft = tree.with_name(f"{tree.name}.patch")
    for patches in component.patches:
        contents = _read_patches(patches.pattern, patches.repo, patches.commit)
        if _digest(contents) != patches.sha256:
            raise changed(patches.pattern)
        for patch, content in contents.items():
            # A carriage return in a header is an editor's, and not part of the sources.
            draft.write_bytes(
                content.replace(b"\r\n", b"\n") if re.search(rb"(?m)^\+\+\+ .*\r$", content) else content
            )
            if not git.apply_patch(tree, draft, log):
                raise log.error(f"{name}: the patch {patch} does not apply.", "Update it, or leave it out.")
    draft.unlink(missing_ok=True)


def _copy(root: Path, tree: Path, component: LockedComponent, log: BuildLog) -> None:
    if component.commit:
        git.share_history(root, tree, log)
    working_trees.copy_tree(root, tree)
    # Checked afterwards, so that an edit made during the copy is noticed as well.
    _require_unchanged(component)


def _require_unchanged(component: LockedComponent) -> None:
    if not working_trees.has_digest(Path(component.path), component.sha256):
        raise changed(component.path)
