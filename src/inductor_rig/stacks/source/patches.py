"""Patch files: finding them, asking git what they touch, and applying them to a folder."""

import glob
import hashlib
import os
import re
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from inductor_rig import limits
from inductor_rig.credentials import redact
from inductor_rig.errors import InputError
from inductor_rig.files import decoded, read_bytes
from inductor_rig.stacks.build_log import BuildLog
from inductor_rig.stacks.lock.locked import Patches
from inductor_rig.stacks.source import git, git_program
from inductor_rig.stacks.store import MissingInputError, changed_input

_SUBMODULE = re.compile(rb"(?m)^\+\+\+ \S+\n@@ .*\n(-Subproject commit \w+\n)?\+Subproject commit ")
_RENAME = re.compile(rb"(?m)^rename from (.+)\nrename to (.+)$")
_HUNK = re.compile(
    rb"(?m)^(?P<header>@@ -(?P<start>\d{1,9})(,(?P<old>\d{1,9}))? \+\d+(,(?P<new>\d{1,9}))? @@).*\n"
    rb"(?P<lines>(?:(?!--- |-- \r?$)[-+ \\].*\n|\n)*)"
)
"""Its lines end at the next file's header, or at the signature of `git format-patch`."""


@dataclass(frozen=True)
class Patch:
    """One patch file."""

    name: str
    content: bytes

    @property
    def moves_a_submodule(self) -> bool:
        return bool(_SUBMODULE.search(self._as_git_wrote_it()))

    def paths(self) -> list[str]:
        """The files that it touches, from the repository's root. A renamed one has both its names."""
        # Each entry is the lines added, a tab, the lines removed, a tab and the name after the change.
        entries = [*self._ask_git("--numstat", "-z"), *self._ask_git("--numstat", "-z", "--reverse")]
        return sorted({entry.split("\t", 2)[2] for entry in entries})

    def new_paths(self) -> set[str]:
        """The files that it creates, also by renaming."""
        created = (re.fullmatch(r" create (?:mode \d+ )?(.+)", line) for line in self._ask_git("--summary"))
        return {found[1] for found in created if found} | set(self.renames().values())

    def renames(self) -> dict[str, str]:
        """The new name of each file that it renames."""
        return {os.fsdecode(old): os.fsdecode(new) for old, new in _RENAME.findall(self._as_git_wrote_it())}

    def apply(
        self, component: str, tree: Path, log: BuildLog, left_out: Collection[str] = (), wrapped: bool = False
    ) -> None:
        """Apply it in `tree`, which need be no repository, but for the files in `left_out`.

        With `wrapped`, a file may have further lines before and after those that it has in the repository.
        """
        options = ["--exclude=" + re.sub(r"([\\*?[])", r"\\\1", path) for path in left_out]
        if wrapped:
            # Otherwise git holds a hunk at the start or the end of a file to that place.
            options.append("--unidiff-zero")
        with self._for_git() as (_, arguments):
            command = git_program.command(*arguments, "--verbose", "--whitespace=nowarn", *options)
            if log.attempt(command, _confined_to(tree), tree):
                remedy = "Update it, or leave it out."
                raise log.error(f"{component}: the patch {self.name} does not apply.", remedy)

    def _ask_git(self, *options: str) -> list[str]:
        with self._for_git() as (folder, arguments):
            reply = git_program.reply(folder, *arguments, *options, own=_confined_to(folder))
        if not reply.ok:
            raise InputError(
                f"{self.name} is not a patch that git can read: {reply.complaint.strip()[:200]}",
                "Make it with `git diff --no-color > FILE` in the project's repository.",
            )
        return [
            entry for entry in os.fsdecode(reply.stdout).split("\0" if "-z" in options else "\n") if entry
        ]

    @contextmanager
    def _for_git(self) -> Iterator[tuple[Path, list[str]]]:
        """A folder that holds the patch, and the arguments with which git reads it."""
        content = self._as_git_wrote_it()
        for hunk in _HUNK.finditer(content):
            if flaw := _flaw_of(hunk):
                raise InputError(
                    f"{self.name}: the hunk {hunk['header'].decode()} {flaw}.",
                    "Edit the files and not the patch, and make it again with `git diff -U3`.",
                )
        has_no_prefixes = re.search(rb"(?m)^diff --git (\S+) \1$", content)
        with tempfile.TemporaryDirectory(prefix="inductor-rig-") as folder:
            (file := Path(folder, "patch")).write_bytes(content)
            yield Path(folder), ["apply", str(file), *(["-p0"] if has_no_prefixes else [])]

    def _as_git_wrote_it(self) -> bytes:
        """Its content, less what an editor or PowerShell has done to it."""
        content = self.content
        # A patch holds its files' bytes, in any encoding. So it is decoded only if its own headers need it.
        if not re.search(rb"(?m)^\+\+\+ .*[^\r\n]$", content) or content.startswith(b"\xef\xbb\xbf"):
            content = decoded(content, self.name).encode()
        return content if content.endswith(b"\n") else content + b"\n"


def _flaw_of(hunk: re.Match[bytes]) -> str:
    """Why git would apply the hunk wrongly without a word, if it would."""
    old, new = (int(hunk[count] or 1) for count in ("old", "new"))
    if old == 0 and int(hunk["start"]) > 0:
        return "has no context, so git would add its lines at the end of the file"
    signs = b"".join(line[:1] or b" " for line in hunk["lines"].split(b"\n")).replace(b"\\", b"").rstrip()
    if len(signs) - signs.count(b"+") > old or len(signs) - signs.count(b"-") > new:
        return "has more lines than it says, so git would drop the last"
    return ""


def lock_patches(pattern: str, repo: str = "", commit: str = "") -> Patches:
    return Patches(pattern, _digest(_read(pattern, repo, commit)), repo, commit)


def patches_in(entries: Iterable[Patches]) -> Iterator[Patch]:
    """The files of a component's `patches`, in order. One that has changed since it was locked is refused."""
    for entry in entries:
        found = _read(entry.pattern, entry.repo, entry.commit)
        if _digest(found) != entry.sha256:
            raise changed_input(entry.pattern)
        yield from found


def files_matching(pattern: str) -> list[Path]:
    """The files on this host that an entry of `patches` names."""
    names = [pattern] if Path(pattern).is_file() else glob.glob(pattern)  # noqa: PTH207
    return [Path(name) for name in sorted(names) if Path(name).is_file()]


def _read(pattern: str, repo: str, commit: str) -> list[Patch]:
    if repo:
        commit = git.resolve_ref(repo, commit)
        names = [
            name for name in git.list_files(repo, commit) if PurePosixPath("/", name).match(f"/{pattern}")
        ]
        found = [Patch(name, git.read_file(repo, commit, name) or b"") for name in sorted(names)]
    else:
        found = [Patch(str(file), read_bytes(file, limits.PATCH)) for file in files_matching(pattern)]
    if not found:
        where = f" in {redact(repo)} at {commit[:10]}" if repo else ""
        raise (InputError if repo else MissingInputError)(
            f"No patch matches {pattern}{where}.", "Check the path; a pattern must match a file."
        )
    return found


def _digest(patches: Iterable[Patch]) -> str:
    return hashlib.sha256(b"\0".join(patch.content for patch in patches)).hexdigest()


def _confined_to(folder: Path) -> dict[str, str]:
    """Variables under which git does not take a repository above `folder` for its own."""
    return git_program.variables() | {"GIT_CEILING_DIRECTORIES": str(folder.parent)}
