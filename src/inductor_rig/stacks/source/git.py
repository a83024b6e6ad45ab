"""Repositories: one mirror of each, refs resolved to commits, and working trees made from the mirror."""

import os
import re
import shutil
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from inductor_rig.credentials import redact
from inductor_rig.errors import InputError, StackError
from inductor_rig.stacks.build_log import BuildLog, Say, UnavailableError, quiet
from inductor_rig.stacks.source.addresses import is_local, is_path, submodule_address
from inductor_rig.stacks.source.git_program import command, download, query, variables
from inductor_rig.stacks.store import CHECKOUTS, MIRRORS, Entry, Facts, MissingInputError, digest_of

_BRANCHES_AND_TAGS = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
_REMOTE_HEAD = "refs/rig/HEAD"
_HASH = re.compile(r"[0-9a-fA-F]{7,64}")
_FULL_LENGTH = 40
_PULL_REQUEST = re.compile(r"(?:#|(?:refs/)?pull/)(\d+)(?:/(head|merge))?")
_RELEASE_TAG = re.compile(r"v?\d+(\.\d+)*(-?rc\d+|\+\w+)?")
_NO_SUCH_REF = re.compile(
    r"couldn't find remote ref|not our ref|unadvertised object|error: Unable to find [0-9a-f]+ under"
)
"""What git prints when a server has answered, under each of its protocols."""
_HTTP_FAILURE = re.compile(r"returned error: (?!404)|curl_result")


def check_ref(ref: str) -> None:
    """Refuse what git could take for an option, a range or a refspec."""
    if not re.fullmatch(r"#\d+|\w[\w./+@-]{0,250}([~^]\d{0,6}){0,8}", ref) or ".." in ref:
        raise InputError(f"{ref[:80]!r} is not a git ref.", "Give a commit, a tag, a branch or pull/N/head.")


def is_pull_request(ref: str) -> bool:
    """Whether `ref` names code that anyone may have written."""
    return bool(_PULL_REQUEST.fullmatch(re.split("[~^]", ref)[0]))


def mirror_path(repo: str) -> Path:
    """The bare repository that holds every commit of `repo` that was ever resolved."""
    return _mirror(repo).path


def resolve_ref(repo: str, ref: str, say: Say = quiet) -> str:
    """The full commit of a commit, short commit, tag, branch or pull request (`#12`, `pull/12/head`).

    A name is looked up afresh, because it may have moved. A commit that the mirror has needs no network.
    """
    check_ref(ref)
    name, steps = re.findall(r"([^~^]+)(.*)", ref)[0]
    with _mirror(repo).held():
        known = _commit(repo, name) if _HASH.fullmatch(name) else None
        # A branch may be called 20240101.
        if not (known and known.startswith(name.lower())):
            name = _fetch(repo, name, say)
        if commit := _commit(repo, name + steps):
            return commit
    ambiguous = len((query(mirror_path(repo), "rev-parse", f"--disambiguate={name}") or b"").split()) > 1
    raise InputError(
        f"{redact(repo)} has {'several commits' if ambiguous else 'no commit, tag or branch'} {ref!r}.",
        "Give at least 7 characters of a pushed commit, a tag, a branch or pull/N/head.",
    )


@contextmanager
def mirrored(repo: str, ref: str, say: Say) -> Iterator[str]:
    """The commit of a pinned commit or tag, kept in the mirror for another program to clone from."""
    check_ref(ref)
    with _mirror(repo).held():
        yield _commit(repo, f"refs/tags/{ref}") or resolve_ref(repo, ref, say)


def read_file(repo: str, commit: str, path: str) -> bytes | None:
    """A file at a commit that `resolve_ref` gave."""
    return query(mirror_path(repo), "cat-file", "blob", f"{commit}:{path}")


def list_files(repo: str, commit: str) -> list[str]:
    listing = query(mirror_path(repo), "ls-tree", "-rz", "--name-only", commit) or b""
    return [os.fsdecode(path) for path in listing.split(b"\0") if path]


@contextmanager
def checkout(repo: str, commit: str, sparse: Sequence[str] = (), say: Say = quiet) -> Iterator[Path]:
    """A cached working tree of a full commit, without submodules, that all callers share and none changes.

    With `sparse` it has only those folders and the files above them, and no history is downloaded for it.
    """
    check_ref(commit)
    entry = Entry(CHECKOUTS, f"{_label(repo)}-{digest_of([redact(repo), commit, sorted(sparse)])}")

    def build(folder: Path) -> Facts:
        say(f"Checking out {redact(repo)} at {commit[:10]}")
        log = BuildLog.begin(f"checkout-{entry.name}")
        if (
            not sparse
            or _commit(repo, commit)
            or not _shallow_tree(repo, commit, folder / "tree", sparse, log)
        ):
            shutil.rmtree(folder / "tree", ignore_errors=True)
            _clone(repo, resolve_ref(repo, commit, say), folder / "tree", log, sparse)
        return {"repo": redact(repo), "commit": commit}

    with entry.ready(build, say):
        yield entry.path / "tree"


def working_tree(
    repo: str,
    commit: str,
    tree: Path,
    log: BuildLog,
    submodules: Mapping[str, str],
    unused: Collection[str] = (),
) -> None:
    """Make `tree`, which the caller owns, with its submodules but the `unused` ones.

    `submodules` replaces commits by path.
    """
    _clone(repo, resolve_ref(repo, commit), tree, log)
    recorded = {
        path: submodule for path, submodule in submodules_of(repo, commit).items() if path not in unused
    }
    for path, (url, recorded_commit) in recorded.items():
        inner = {
            key[len(path) + 1 :]: value for key, value in submodules.items() if key.startswith(f"{path}/")
        }
        try:
            working_tree(url, submodules.get(path, recorded_commit), tree / path, log, inner)
        except MissingInputError as error:
            raise log.unavailable(f"The submodule {path} of {repo}: {error.cause}") from None
        except InputError as error:
            raise log.error(f"The submodule {path} of {repo}: {error.cause}") from None
        except StackError as error:
            error.cause = f"The submodule {path} of {redact(repo)}: {error.cause}"
            raise
    if recorded:
        # Build scripts that run `git submodule update` then find nothing to do, and undo no replacement.
        log.run(
            f"Registering the submodules of {repo} failed.",
            command("add", "-f", "--", *recorded),
            variables(),
            tree,
        )
        log.attempt(command("submodule", "init", "--", *recorded), variables(), tree)


def submodules_of(repo: str, commit: str) -> dict[str, tuple[str, str]]:
    """The repository and recorded commit of each submodule, by path."""
    mirror = mirror_path(repo)
    listing = query(mirror, "config", "-z", "--blob", f"{commit}:.gitmodules", "--list") or b""
    settings = dict(os.fsdecode(setting).partition("\n")[::2] for setting in listing.split(b"\0"))
    found = {}
    for key, path in settings.items():
        url = settings.get(key.removesuffix("path") + "url")
        if key.endswith(".path") and url and settings.get(key.removesuffix("path") + "update") != "none":
            entry = (query(mirror, "ls-tree", commit, "--", path) or b"").decode(errors="replace").split()
            if entry[1:2] == ["commit"]:
                found[path] = (submodule_address(repo, url), entry[2])
    return found


def share_history(source: Path, tree: Path, log: BuildLog) -> None:
    """Give the empty `tree` the history of `source`, for builds that ask git for their version."""
    failure = f"Copying {source} failed."
    log.run(failure, command("clone", "--quiet", "--no-checkout", "--", source, tree), variables())
    log.run(failure, command("read-tree", "HEAD"), variables(), tree)


def _label(repo: str) -> str:
    return re.sub(r"[^\w-]", "_", redact(repo).rstrip("/").removesuffix(".git").rpartition("/")[2])[:40]


def _mirror(repo: str) -> Entry:
    address = redact(repo).rstrip("/")
    return Entry(
        MIRRORS, f"{_label(repo)}-{digest_of(address if is_local(repo) else address.removesuffix('.git'))}"
    )


def _commit(repo: str, ref: str) -> str | None:
    if not _mirror(repo).facts():
        return None
    found = query(mirror_path(repo), "rev-parse", "--verify", "--quiet", f"{ref}^{{commit}}")
    return found.decode().strip() if found else None


def _fetch(repo: str, name: str, say: Say) -> str:
    """Bring the mirror up to date for `name`, and return what the mirror calls it."""
    if is_path(repo) and not any(Path(repo, marker).exists() for marker in (".git", "HEAD")):
        raise MissingInputError(
            f"There is no repository at {repo}.", "Give a folder or a URL that git can clone."
        )
    mirror = _mirror(repo)
    with mirror.ready(_create_mirror, say), mirror.changing(say):
        say(f"Fetching {redact(repo)}")
        log = BuildLog.begin(f"mirror-{mirror.name}")
        # A fetch that was killed leaves these behind, and no other can be running now.
        for stale in [*mirror.path.glob("*.lock"), *mirror.path.glob("refs/**/*.lock")]:
            stale.unlink()
        try:
            _fetch_refs(repo, log, *_BRANCHES_AND_TAGS)
        except UnavailableError:
            # Any other tag, such as `nightly`, may have moved since.
            if not (_RELEASE_TAG.fullmatch(name) and _commit(repo, f"refs/tags/{name}")):
                raise
            say(f"{redact(repo)} cannot be reached: taking the tag {name} from its mirror")
            return name
        if source := _unlisted(name):
            target = _REMOTE_HEAD if source == "HEAD" else source
            return target if _fetch_refs(repo, log, f"+{source}:{target}") else "refs/rig/absent"
        if _HASH.fullmatch(name) and not _commit(repo, name):
            # It is on no branch. A server gives a commit only by its full name, but HEAD may be detached.
            is_full = len(name) >= _FULL_LENGTH
            _fetch_refs(repo, log, f"+{name}:refs/rig/{name}" if is_full else f"+HEAD:{_REMOTE_HEAD}")
    return name if _commit(repo, name) else name.removeprefix("origin/")


def _fetch_refs(repo: str, log: BuildLog, *refspecs: str) -> bool:
    """Fetch into the mirror. False only if the server answers that it has no such ref or commit."""
    options = ("--prune", "--no-tags", "--update-shallow")
    complaint = download(mirror_path(repo), repo, log, "fetch", *options, "--", redact(repo), *refspecs)
    if complaint is None:
        return True
    is_absent = _NO_SUCH_REF.search(complaint) and not _HTTP_FAILURE.search(complaint)
    if is_absent and refspecs != _BRANCHES_AND_TAGS:
        return False
    raise log.unavailable(
        f"{repo} could not be fetched.", "Check the address, the network and git's credentials."
    )


def _unlisted(name: str) -> str | None:
    """The remote's name for a ref that is neither branch nor tag. Those are fetched only when asked for."""
    if pull := _PULL_REQUEST.fullmatch(name):
        return f"refs/pull/{pull[1]}/{pull[2] or 'head'}"
    return name if re.match(r"HEAD$|refs/(?!heads/|tags/)", name) else None


def _create_mirror(folder: Path) -> Facts:
    log = BuildLog.begin(f"mirror-{folder.name}")
    log.run("Making a mirror failed.", command("init", "--quiet", "--bare", folder), variables())
    # A commit that a forced push orphaned must stay for as long as a run's record names it.
    log.run("Making a mirror failed.", command("config", "gc.pruneExpire", "never"), variables(), folder)
    return {"mirror": True}


def _clone(repo: str, commit: str, tree: Path, log: BuildLog, sparse: Sequence[str] = ()) -> None:
    failure, mirror = f"Checking out {repo} at {commit} failed.", _mirror(repo)
    with mirror.held(), mirror.changing():
        # A local clone links every object, so it has orphaned commits too, and outlives the mirror.
        log.run(failure, command("clone", "--quiet", "--no-checkout", "--", mirror.path, tree), variables())
        if query(tree, "cat-file", "-e", commit) is None:
            # Except from a shallow mirror, of which it takes only the branches and tags.
            log.run(
                failure, command("fetch", "--quiet", "--update-shallow", "origin", commit), variables(), tree
            )
    log.run(failure, command("remote", "set-url", "origin", redact(repo)), variables(), tree)
    if sparse:
        log.run(failure, command("sparse-checkout", "set", "--cone", "--", *sparse), variables(), tree)
    log.run(failure, command("checkout", "--quiet", "--detach", commit), variables(repo), tree)


def _shallow_tree(repo: str, commit: str, tree: Path, sparse: Sequence[str], log: BuildLog) -> bool:
    """Check out one commit without its history. False where the server will not hand that out."""
    tree.mkdir()
    set_up = (
        ("init", "--quiet"),
        ("remote", "add", "--", "origin", redact(repo)),
        ("sparse-checkout", "set", "--cone", "--", *sparse),
    )
    downloads = (
        ("fetch", "--depth=1", "--filter=blob:none", "origin", commit),
        ("checkout", "--detach", commit),
    )
    is_set_up = not any(log.attempt(command(*step), variables(), tree) for step in set_up)
    return is_set_up and all(download(tree, repo, log, *step) is None for step in downloads)
