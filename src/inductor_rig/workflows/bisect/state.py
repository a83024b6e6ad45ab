"""The stored form of a search: `search.json`, and an ordinary run in `steps/` for each stack measured."""

import json
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from inductor_rig import limits
from inductor_rig.credentials import redact
from inductor_rig.errors import InputError
from inductor_rig.files import read_text, write_atomically
from inductor_rig.locations import REPORTS
from inductor_rig.results.records import Job
from inductor_rig.results.stored_plans import job_from
from inductor_rig.stacks.lock.locked import LockedStack
from inductor_rig.stacks.store import digest_of
from inductor_rig.worker.protocol import to_json
from inductor_rig.workflows.run_dir import create_folder

FORMAT = 1
SEARCH = "search.json"
ANSWER = "answer.json"


@dataclass(frozen=True)
class Search:
    good: LockedStack
    bad: LockedStack
    jobs: tuple[Job, ...]
    versions_of: str = ""
    """The component, if the ends are two of its versions. They differ only in it and what it requires."""
    repo: str = ""
    """Where to go on among the commits, once a version is found guilty."""

    @cached_property
    def identity(self) -> str:
        return digest_of([self.good.digest, self.bad.digest, to_json(self.jobs)])


def read_search(folder: Path) -> Search:
    try:
        stored = json.loads(read_text(folder / SEARCH, limits.JSON))
        if stored["format"] > FORMAT:
            raise InputError(
                f"{folder / SEARCH} has format {stored['format']}.", "Upgrade inductor-rig to read it."
            )
        good, bad = (LockedStack.from_document(stored[end]) for end in ("good", "bad"))
        jobs = tuple(map(job_from, stored["jobs"]))
        return Search(good, bad, jobs, stored.get("versions_of", ""), stored.get("repo", ""))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{folder / SEARCH} is damaged: {error!r}.", "Start the search again.") from error


def _as_stored_in(folder: Path, search: Search) -> Search | None:
    """`search`, if the folder holds it. The steps of an earlier release go on with that release's locks."""
    try:
        stored = read_search(folder)
    except InputError:
        return None
    # By what is read, since a stored job may lack settings that have been added since.
    if stored.identity == search.identity:
        return search
    has_same_ends = search.good.has_digest(stored.good.digest) and search.bad.has_digest(stored.bad.digest)
    has_same_jobs = to_json(stored.jobs) == to_json(search.jobs)
    return replace(stored, repo=search.repo) if has_same_ends and has_same_jobs else None


def begun(search: Search, out: Path | None) -> tuple[Search, Path]:
    """The search with its folder: the one in which it was stopped halfway, or else a new one."""
    for path in [out / SEARCH] if out else sorted(REPORTS.glob(f"*/{SEARCH}"), reverse=True):
        is_stopped = path.exists() and (out or not path.with_name(ANSWER).exists())
        if is_stopped and (stored := _as_stored_in(path.parent, search)):
            if search.repo:
                _write(stored, path.parent)
            return stored, path.parent.resolve()
    folder = create_folder(out, "bisect", marker="steps")
    _write(search, folder)
    return search, folder


def _write(search: Search, folder: Path) -> None:
    document = {
        "format": FORMAT,
        "identity": search.identity,
        "good": search.good.document(),
        "bad": search.bad.document(),
        "jobs": to_json(search.jobs),
        "versions_of": search.versions_of,
        "repo": redact(search.repo),
    }
    write_atomically(folder / SEARCH, json.dumps(document, indent=1) + "\n")
