"""Questions about the commits of a mirrored repository."""

import os
from collections.abc import Sequence

from inductor_rig.credentials import redact
from inductor_rig.stacks.build_log import UnavailableError
from inductor_rig.stacks.source import git
from inductor_rig.stacks.source.git_program import query


def commits_between(repo: str, good: str, bad: str) -> dict[str, tuple[str, ...]]:
    """The commits that `bad` has and `good` lacks, each with its parents and after them."""
    lines = _answer(repo, "rev-list", "--topo-order", "--reverse", "--parents", bad, f"^{good}").splitlines()
    return {commit: tuple(parents) for commit, *parents in map(str.split, lines)}


def merge_base(repo: str, one: str, other: str) -> str:
    """The newest commit that both have. Empty if they share no history."""
    return _answer(repo, "merge-base", one, other)


def subject(repo: str, commit: str) -> str:
    return _answer(repo, "log", "-1", "--format=%s", commit)


def changed_files(repo: str, old: str, new: str) -> dict[str, bool]:
    """The files that differ between two commits, each with whether only `new` has it."""
    words = os.fsdecode(_diff_tree(repo, "-z", "--name-status", old, new)).split("\0")
    return {path: status == "A" for status, path in zip(words[::2], words[1::2], strict=False)}


def diff(repo: str, old: str, new: str, paths: Sequence[str]) -> bytes:
    """The patch from one commit to another, for those files. None of the user's settings shapes it."""
    return _diff_tree(repo, "--patch", "--binary", old, new, "--", *(f":(literal){path}" for path in paths))


def _diff_tree(repo: str, *arguments: str) -> bytes:
    output = query(git.mirror_path(repo), "diff-tree", "-r", *arguments)
    if output is None:
        raise UnavailableError(f"git could not compare two commits of {redact(repo)}.", "Try again.")
    return output


def _answer(repo: str, *arguments: str) -> str:
    return (query(git.mirror_path(repo), *arguments) or b"").decode(errors="replace").strip()
