"""The files of a local working tree: which they are, their hash, and a copy of them."""

import hashlib
import os
import re
import shutil
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from inductor_rig.locations import EXPECTED, LATEST, REPORTS
from inductor_rig.results.journal import MANIFEST, RESULTS
from inductor_rig.stacks.source.git_program import query
from inductor_rig.stacks.store import MissingInputError, file_digest

_BY_PRODUCTS = ("__pycache__", ".git", ".venv", "*.egg-info")
_OUR_OUTPUT = re.compile(
    rf"(?:.*/)?(?:{REPORTS}/\d{{8}}-\d{{6}}-.*|{LATEST}|"
    rf"{EXPECTED}/(?:.*/)?(?:[^/]*\.csv|\.[^/]*)|{REPORTS}/\.not-begun)"
)
"""The runs and the baseline that the tool writes where it is started, which may be inside the tree."""


def local_commit(root: Path) -> str:
    """The commit of a working tree, marked if the tree differs from it. Empty without one."""
    if not (root / ".git").exists() or not (head := query(root, "rev-parse", "HEAD")):
        return ""
    return head.decode().strip() + (
        "-dirty" if query(root, "--no-optional-locks", "status", "--porcelain") else ""
    )


def local_digest(root: Path) -> str:
    """The hash of a working tree's files, and of whatever else they link to."""
    files = source_files(root)
    return _digest(root, files, _links_beyond(root, files))


def has_digest(root: Path, digest: str) -> bool:
    """Whether the tree is as it was locked. Releases up to 0.2.0 hashed our output, and no link's target."""
    return digest == local_digest(root) or digest == _digest(root, _local_files(root))


def copy_tree(root: Path, tree: Path) -> None:
    """Copy the tree's files, so that each link in the copy leads to the same content."""
    files = source_files(root)
    followed = _links_beyond(root, files)
    for path in files:
        target = tree / path.relative_to(root)
        target.parent.mkdir(parents=True, exist_ok=True)
        if path in followed and path.is_dir():
            target.symlink_to(path.resolve())
        else:
            shutil.copy2(path, target, follow_symlinks=path in followed)


def _digest(root: Path, files: Iterable[Path], followed: Collection[Path] = ()) -> str:
    digest = hashlib.sha256()
    for path in sorted(files):
        content = path.readlink() if path.is_symlink() else (file_digest(path), os.access(path, os.X_OK))
        digest.update(os.fsencode(f"{path.relative_to(root)}\0{content}\0"))
        if path in followed:
            # A folder's own links are not followed, since they may lead in a circle.
            target = _digest(path, _local_files(path)) if path.is_dir() else file_digest(path)
            digest.update(target.encode())
    return digest.hexdigest()


def _links_beyond(root: Path, files: Collection[Path]) -> set[Path]:
    """The links among `files` that lead elsewhere: out of the tree, or to something that git ignores."""
    names = {path.relative_to(root) for path in files}
    folders = {above for folder in {name.parent for name in names} for above in (folder, *folder.parents)}
    real_root = root.resolve()
    own = {real_root / name for name in names | folders}
    links = (path for path in files if path.is_symlink() and (path.is_file() or path.is_dir()))
    return {link for link in links if link.resolve() not in own}


def source_files(root: Path) -> list[Path]:
    """The tree's files, without the runs and the baseline that the tool has written into it."""
    if not root.is_dir():
        raise MissingInputError(f"{root} is not a folder.", "Check the path.")
    files = [path for path in _local_files(root) if not _OUR_OUTPUT.fullmatch(str(path.relative_to(root)))]
    runs = [path.parent for path in files if path.name == MANIFEST and path.with_name(RESULTS).exists()]
    return [path for path in files if not any(path.is_relative_to(run) for run in runs if run != root)]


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
