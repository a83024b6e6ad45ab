"""Sending a run to a folder, to S3 or to a git branch. The run itself is only read."""

import os
import re
import tempfile
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from inductor_rig.analysis.gates.stored_verdict import read_verdict
from inductor_rig.credentials import redact
from inductor_rig.errors import InfrastructureError, InputError, unknown
from inductor_rig.publishing.formats import archive, data_js, v3
from inductor_rig.publishing.formats.data_js_entries import entry_for
from inductor_rig.publishing.origin import Origin, origin_of
from inductor_rig.publishing.targets import s3
from inductor_rig.publishing.targets.folder import Folder, HistoryFile
from inductor_rig.publishing.targets.git_branch import DEFAULT_BRANCH, Branch
from inductor_rig.publishing.targets.s3 import Bucket
from inductor_rig.reporting.text import counted, joined
from inductor_rig.results.journal import stored_form
from inductor_rig.results.merging import gaps_in, parts_of, separated
from inductor_rig.results.records import Config, StatusClass
from inductor_rig.results.runs import Run
from inductor_rig.stacks.build_log import Say, quiet
from inductor_rig.stacks.store import BUNDLES, Entry, digest_of
from inductor_rig.suites.selection import file_safe

_GIT_ADDRESS = re.compile(r"(https?|ssh|git|file)://.+|[\w.-]+@[\w.-]+:.+|.+\.git/?")


@dataclass(frozen=True)
class Publication:
    format: str
    to: str
    sources: Sequence[Path]
    origin: Origin = field(default_factory=Origin)
    name: str | None = None
    only: Sequence[str] = ()
    branch: str | None = None
    path: str | None = None
    keep: int | None = None
    include_pr: bool = False
    allow_incomplete: bool = False
    dry_run: bool = False


@dataclass(frozen=True)
class Receipt:
    address: str | None
    """None where there was nothing to write."""
    notes: Sequence[str] = ()
    verdict: str | None = None
    """The one that the run's own reports give. Outside files and merged runs have none."""


def publish(run: Run, publication: Publication, say: Say = quiet) -> Receipt:
    publisher: dict[str, Callable[[Run, Publication], Receipt]] = {
        "v3": _publish_records,
        "data-js": _publish_history,
        "archive": _publish_archive,
        "bundle": partial(_publish_bundle, say=say),
    }
    receipt = publisher[publication.format](run, publication)
    notes = [*receipt.notes, *_shortfalls(run, _chosen(run, publication.only))]
    return Receipt(receipt.address, notes, _recorded_verdict(run))


def _recorded_verdict(run: Run) -> str | None:
    stored = read_verdict(run) if len(parts_of(run)) == 1 else None
    # A verdict on fewer results is from before the run was resumed.
    return stored.verdict if stored and stored.results == len(run.results) else None


def _publish_records(run: Run, publication: Publication) -> Receipt:
    store, origin = _store(publication), origin_of(run, publication.origin)
    if not (configs := _chosen(run, publication.only)):
        return Receipt(None, ["The run has no jobs."])
    if isinstance(store, Bucket):
        return _upload_records(run, publication, store, v3.with_ids(origin, run))
    name = _name_of_records(run, publication, configs)
    records = list(v3.records(run, configs, publication.name, origin))
    if not publication.dry_run:
        _send(store, name, v3.HEADERS, lambda file: file.write_bytes(v3.as_array(records)))
    return Receipt(store.address(name), [counted(len(records), "record")])


def _name_of_records(run: Run, publication: Publication, configs: Sequence[Config]) -> str:
    if len(configs) == len(run.by_config):
        # These words of --only leave nothing out, so the records are those that the run has without them.
        publication = replace(publication, only=())
    return _file_stem(run, publication, publication.name or configs[0].suite or v3.DEFAULT_NAME) + ".json"


def _upload_records(run: Run, publication: Publication, bucket: Bucket, origin: Origin) -> Receipt:
    """Upload the records once, since the database inserts the rows of every upload and replaces none.

    Each of several runs is an upload of its own, under the name that it has when it publishes itself.
    """
    chosen = _chosen(run, publication.only)
    if not publication.allow_incomplete:
        _require_complete(run, chosen)
    uploads = [
        _upload_part(part, configs, publication, bucket, origin)
        for part in separated(run)
        if (configs := [config for config in part.by_config if config in chosen])
    ]
    written = [upload.address for upload in uploads if upload.address]
    notes = [note for upload in uploads for note in upload.notes]
    notes += [f"Another part is at {address}." for address in written[1:]]
    return Receipt(written[0] if written else None, notes)


def _require_complete(run: Run, configs: Sequence[Config]) -> None:
    # One shard may publish itself. Of several, the user means the whole night.
    gaps = gaps_in(run) if len(parts_of(run)) > 1 or not run.is_ours else ()
    if gaps:
        raise InfrastructureError(
            f"{run.path} is incomplete ({gaps[0]}), and can be uploaded only once.",
            "Give all of it, or --allow-incomplete if the rest will never come.",
        )
    unfinished = sum(not outcome.counted_attempts for config in configs for outcome in run.by_config[config])
    if unfinished:
        raise InfrastructureError(
            f"{run.path} has no result for {counted(unfinished, 'job')}, and can be uploaded only once.",
            "Resume it first, or give --allow-incomplete if it will never be finished.",
        )


def _upload_part(
    part: Run, configs: Sequence[Config], publication: Publication, bucket: Bucket, origin: Origin
) -> Receipt:
    name = _name_of_records(part, publication, configs)
    key = v3.key(bucket.prefix, origin, name)
    records = list(v3.records(part, configs, publication.name, origin))
    if not publication.dry_run:
        # A job that is run again has a new id, within the same workflow.
        earlier = bucket.find(v3.workflow_prefix(bucket.prefix, origin), name)
        if earlier or not bucket.create(key, v3.as_rows(records), v3.HEADERS):
            return Receipt(None, [f"The run is already at {bucket.address(earlier or key)}."])
    return Receipt(bucket.address(key), [counted(len(records), "record")])


def _publish_archive(run: Run, publication: Publication) -> Receipt:
    store, sources = _store(publication), archive.contents(publication.sources)
    name = _file_stem(run, publication, publication.name or run.name) + archive.SUFFIX
    if isinstance(store, Bucket):
        name = joined("/", store.prefix, name)
    elif any(store.path.resolve().is_relative_to(source) for source in sources):
        raise InputError(f"{store.path} is inside the run.", "Give --to a folder outside it.")
    members, notes = archive.members_of(sources)
    if not publication.dry_run:
        _send(store, name, archive.HEADERS, partial(archive.pack, members))
    return Receipt(store.address(name), notes)


def _publish_bundle(run: Run, publication: Publication, say: Say) -> Receipt:
    from inductor_rig.publishing.bundles import layout, packing
    from inductor_rig.workflows.resume import stored_run

    if len(parts_of(run)) > 1 or not run.is_ours:
        raise InputError(
            "A bundle holds one run of inductor-rig.", "Give --run one run's folder, or one shard's."
        )
    store, name = _place_of_bundle(run, publication)
    # A bundle takes gigabytes, which the system's temporary folder may not have.
    with _scratch_in_home() as scratch:
        file = scratch / f"outgoing{layout.SUFFIX}"
        notes = packing.pack(stored_run(parts_of(run)[0].path), file, say, publication.dry_run)
        if not publication.dry_run:
            _deliver(store, file, name, layout.HEADERS)
    return Receipt(store.address(name), notes)


def _place_of_bundle(run: Run, publication: Publication) -> tuple[Folder | Bucket, str]:
    """Where a bundle goes, and its name there. `--to` is the file itself, unless it is a folder or S3."""
    from inductor_rig.publishing.bundles import layout, unpacking

    store = _store(publication)
    name = _file_stem(run, publication, publication.name or run.name) + layout.SUFFIX
    if isinstance(store, Bucket):
        is_whole_key = store.prefix.endswith(layout.SUFFIX)
        return store, store.prefix if is_whole_key else joined("/", store.prefix, name)
    file = store.path / name if store.path.is_dir() or publication.to.endswith("/") else store.path
    if file.resolve().is_relative_to(run.path):
        raise InputError(f"{file} is inside the run.", "Give --to a file outside it.")
    if file.exists() and not (file.is_file() and (unpacking.is_bundle(file) or not file.stat().st_size)):
        raise InputError(f"{file} exists, and is not a bundle.", "Give --to another file.")
    return Folder(file.parent), file.name


@contextmanager
def _scratch_in_home() -> Iterator[Path]:
    """An empty folder, which `clean` removes if this command is killed."""
    entry = Entry(BUNDLES, f"draft-{digest_of(uuid.uuid4().hex)}")
    with entry.held():
        try:
            entry.path.mkdir(parents=True)
            yield entry.path
        finally:
            entry.erase()


def _publish_history(run: Run, publication: Publication) -> Receipt:
    place, origin = _history_place(publication), origin_of(run, publication.origin)
    if origin.aside and not publication.include_pr:
        return Receipt(None, [f"The run stays out of the history, as {origin.aside}. --include-pr adds it."])
    if not (entries := [entry_for(run, config, origin) for config in _chosen(run, publication.only)]):
        return Receipt(None, ["The run has no jobs."])
    addition = data_js.Addition(entries, publication.name, origin.repo_url, publication.keep)
    amendment = place.update(partial(data_js.amend, addition=addition), publication.dry_run)
    return Receipt(place.address if amendment.text else None, amendment.notes)


def _chosen(run: Run, words: Sequence[str]) -> list[Config]:
    """The configurations that have every one of `words`."""
    own = {config: {config.stack, *config.series} - {""} for config in run.by_config}
    known = set().union(*own.values())
    if own and (strange := [word for word in words if word not in known]):
        raise unknown("--only word", strange[0], known)
    chosen = [config for config in own if own[config].issuperset(words)]
    if own and not chosen:
        raise InputError(f"No configuration is {' and '.join(words)}.", "Give --only the words of one.")
    return chosen


def _shortfalls(run: Run, configs: Sequence[Config]) -> list[str]:
    results = [outcome.result for config in configs for outcome in run.by_config[config]]
    others = sum(result.status_class is not StatusClass.PASSED for result in results)
    unpassed = [f"{others} of {counted(len(results), 'job')} did not pass."] if others else []
    return [*unpassed, *(f"Incomplete: {gap}." for gap in gaps_in(run)), *run.notes]


def _file_stem(run: Run, publication: Publication, label: str) -> str:
    """A file name that stays the same for one run, even once resumed, and differs for any other run."""
    identity = [job.id for job in run.plan.jobs] if run.stacks else list(map(stored_form, run.results))
    digest = digest_of([run.started, identity, publication.origin.commit, publication.only])
    return f"{file_safe(label)}-{digest}"


def _send(
    store: Folder | Bucket, name: str, headers: Mapping[str, str], write: Callable[[Path], object]
) -> None:
    with tempfile.TemporaryDirectory(prefix="inductor-rig-") as scratch:
        file = Path(scratch, "outgoing")
        write(file)
        _deliver(store, file, name, headers)


def _deliver(store: Folder | Bucket, file: Path, name: str, headers: Mapping[str, str]) -> None:
    if isinstance(store, Bucket):
        store.send(file, name, headers)
    else:
        store.send(file, name)


def _store(publication: Publication) -> Folder | Bucket:
    if _is_s3(publication):
        return Bucket.at(publication.to)
    if _is_git(publication):
        raise InputError(
            f"--format {publication.format} does not go to git.", "Give a folder or s3://BUCKET."
        )
    return Folder(_local(publication.to))


def _history_place(publication: Publication) -> HistoryFile | Branch:
    if _is_s3(publication):
        raise InputError("--format data-js does not go to S3.", "Give a folder or a git repository.")
    if _is_git(publication):
        return Branch.of(
            publication.to, publication.branch or DEFAULT_BRANCH, publication.path or data_js.USUAL_PATH
        )
    return HistoryFile.at(_local(publication.to) / (publication.path or ""))


def _is_s3(publication: Publication) -> bool:
    return publication.to.lower().startswith(s3.SCHEME)


def _is_git(publication: Publication) -> bool:
    if re.search(r"(://.*|\.git/?)#", publication.to):
        raise InputError(f"--to {redact(publication.to)} has a branch in it.", "Give the branch as --branch.")
    bare = all(os.path.lexists(f"{publication.to}/{name}") for name in ("HEAD", "objects", "refs"))
    return bool(publication.branch or bare or _GIT_ADDRESS.fullmatch(publication.to))


def _local(to: str) -> Path:
    if re.match(r"[\w+]+:/", to):
        raise InputError(
            f"Cannot publish to {redact(to)}.", "Give a folder, s3://BUCKET or a git repository."
        )
    return Path(os.path.expanduser(to))  # noqa: PTH111 (it never raises)
