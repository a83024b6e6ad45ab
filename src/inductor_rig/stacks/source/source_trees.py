"""A component's source files, from a commit or a local working tree, and the patches to them."""

import glob
import hashlib
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from inductor_rig.credentials import redact
from inductor_rig.errors import InputError
from inductor_rig.stacks.build_log import BuildLog
from inductor_rig.stacks.lock.locked import LockedComponent, LockedStack, Patches
from inductor_rig.stacks.source import git
from inductor_rig.stacks.source.git_program import query
from inductor_rig.stacks.source.recipes import RECIPES, Read, unused_submodules
from inductor_rig.stacks.store import MissingInputError, file_digest

_BY_PRODUCTS = ("__pycache__", ".git", ".venv", "*.egg-info")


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


def local_commit(root: Path) -> str:
    """The commit of a working tree, marked if the tree differs from it. Empty without one."""
    if not (root / ".git").exists() or not (head := query(root, "rev-parse", "HEAD")):
        return ""
    return head.decode().strip() + (
        "-dirty" if query(root, "--no-optional-locks", "status", "--porcelain") else ""
    )


def local_digest(root: Path, with_link_targets: bool = True) -> str:
    """The hash of a working tree's files, and of the files and folders outside it that it links to."""
    if not root.is_dir():
        raise MissingInputError(f"{root} is not a folder.", "Check the path.")
    digest = hashlib.sha256()
    for path in sorted(_local_files(root)):
        content = path.readlink() if path.is_symlink() else (file_digest(path), os.access(path, os.X_OK))
        digest.update(os.fsencode(f"{path.relative_to(root)}\0{content}\0"))
        leads_outside = (
            path.is_symlink() and path.exists() and not path.resolve().is_relative_to(root.resolve())
        )
        if with_link_targets and leads_outside:
            if path.is_file():
                digest.update(file_digest(path).encode())
            elif path.is_dir():
                # Its own links are not followed, since they may lead in a circle.
                digest.update(local_digest(path, with_link_targets=False).encode())
    return digest.hexdigest()


def _require_unchanged(component: LockedComponent) -> None:
    """Refuse a working tree that is not as it was locked. Releases up to 0.2.0 hashed no link's target."""
    root = Path(component.path)
    if all(local_digest(root, with_link_targets) != component.sha256 for with_link_targets in (True, False)):
        raise changed(component.path)


def _local_files(root: Path) -> Iterator[Path]:
    """What git would commit, or in a plain folder everything but what earlier builds have left."""
    if (root / ".git").exists() and (listing := query(root, "ls-files", "-zco", "--exclude-standard")):
        paths = [root / os.fsdecode(name) for name in set(listing.split(b"\0")) if name]
        paths = [path for path in paths if path.parent.name != "__pycache__"]
    else:
        left_out = list(_BY_PRODUCTS)
        if _is_project_root(root):
            left_out += ["build", "dist"]
        paths = [path for path in root.iterdir() if not any(map(path.match, left_out))]
    for path in paths:
        if path.is_symlink() or path.is_file():
            yield path
        elif path.is_dir():
            yield from _local_files(path)


def _is_project_root(folder: Path) -> bool:
    return (folder / "setup.py").exists() or (folder / "pyproject.toml").exists()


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
    for path in _local_files(root):
        target = tree / path.relative_to(root)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(path, target, follow_symlinks=False)
    # Checked afterwards, so that an edit made during the copy is noticed as well.
    _require_unchanged(component)
