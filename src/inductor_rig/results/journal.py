"""The stored form of a run: `run.json`, written once, and `results.jsonl`, only ever appended to."""

import codecs
import errno
import json
import os
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, fields, replace
from functools import cached_property
from itertools import starmap
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from inductor_rig import __version__, limits
from inductor_rig.errors import InfrastructureError, InputError
from inductor_rig.files import check_size, opened, read_bytes, write_atomically
from inductor_rig.results.journal_contexts import ContextReader, ContextWriter, defines_context
from inductor_rig.results.parsing import parse
from inductor_rig.results.records import Interval, Job, Metric, Result, copy_with, lean
from inductor_rig.results.run_secrets import stored_scrubber
from inductor_rig.results.runs import GpuRecord, HostRecord, Run, StackRecord
from inductor_rig.results.stored_checks import check_manifest, check_times, checked
from inductor_rig.results.stored_plans import plan_from, stored_plan
from inductor_rig.results.upgrades import upgraded_result
from inductor_rig.worker.details.protocol import Details, Usage
from inductor_rig.worker.protocol import UNEVENTFUL_STATUSES, to_json

FORMAT = 2
"""That of a large run. Any other is stored in format 1."""
MANIFEST = "run.json"
RESULTS = "results.jsonl"

_STORED_AS = {"gpu": "card"}
"""The fields of a result that have another name in the journal."""
_SECONDS_TO_SYNC = 1.0
_PRINTED_BY_JOB = {"reason", "details"}
_DAMAGE = (ValueError, KeyError, TypeError, AttributeError, RecursionError, OverflowError)
_MOST_KINDS = 4096


def write_manifest(run: Run) -> None:
    manifest = {
        "format": FORMAT if run.plan.is_large else 1,
        "tool": __version__,
        "started": run.started,
        "host": to_json(run.host) if run.host else {},
        "stacks": [asdict(stack) for stack in run.stacks],
        "plan": stored_plan(run.plan),
    }
    indent = None if run.plan.is_large else 1
    write_atomically(run.path / MANIFEST, json.dumps(manifest, indent=indent) + "\n")


def read_run(folder: Path, only: Collection[str] | None = None) -> Run:
    """The run stored in `folder`, with whatever results it has so far.

    With `only`, it has just those metrics, and no intervals or usage, which is quicker over a long history.
    """
    run = read_manifest(folder)
    results, notes = _read_results(run, only)
    return replace(run, results=results, notes=notes, is_torn=bool(notes))


def read_manifest(folder: Path) -> Run:
    """The run stored in `folder`, without its results."""
    path = folder / MANIFEST
    try:
        manifest = json.loads(read_bytes(path, limits.JSON))
        if manifest["format"] > FORMAT:
            raise InputError(f"{path} has format {manifest['format']}.", "Upgrade inductor-rig to read it.")
        plan = plan_from(manifest["plan"])
        stacks = tuple(StackRecord(**stack) for stack in manifest["stacks"])
        started, host = manifest["started"], manifest["host"]
        check_manifest(plan, stacks, started, host)
    except _DAMAGE as error:
        raise InputError(f"{path} is damaged: {_said(error)}.", "Restore it from a copy.") from error
    return Run(folder.resolve(), plan, (), stacks, started, _host_from(host))


def _host_from(stored: Mapping[str, Any]) -> HostRecord | None:
    """The host of a manifest that has been checked. A key that is absent or null takes its default."""
    if not stored:
        return None
    gpus = tuple(GpuRecord(**_known_values(GpuRecord, gpu)) for gpu in stored.get("cards", ()))
    return replace(HostRecord(**_known_values(HostRecord, stored)), gpus=gpus)


def _known_values(record: Any, stored: Mapping[str, Any]) -> dict[str, Any]:
    return {field.name: stored[field.name] for field in fields(record) if stored.get(field.name) is not None}


def _read_results(run: Run, only: Collection[str] | None) -> tuple[tuple[Result, ...], tuple[str, ...]]:
    path = run.path / RESULTS
    if not path.exists():
        return (), ()
    reader, results = _LineReader(run, only), []
    for number, line in enumerate(journal_lines(path), 1):
        try:
            if line.strip():
                results.append(reader.result(line))
        except _DAMAGE as error:
            # Only the line being written when the machine stopped can lack its line end. Passing over
            # any other could hide a failed attempt behind a later pass.
            if not line.endswith(b"\n") and not _is_whole(line):
                return tuple(results), (f"{path}, line {number}: a half-written result was left out.",)
            raise InputError(f"{path}, line {number} is damaged: {_said(error)}.", "Restore it.") from error
    return tuple(results), ()


class _LineReader:
    """Makes results of a journal's lines. What many of them share is parsed and checked only once."""

    def __init__(self, run: Run, only: Collection[str] | None) -> None:
        self._jobs = {job.id: job for job in run.plan.jobs}
        self._scrubber = stored_scrubber(run)
        self._only = only
        self._contexts = ContextReader()
        self._kinds: dict[str, Result] = {}
        """By what a line has beside its job, its times and its usage, a result with just that."""

    def result(self, line: bytes) -> Result:
        stored = _json_in(line)
        job = self._jobs[stored.pop("job")]
        started, finished = stored.pop("started", None), stored.pop("finished", None)
        intervals, usage = stored.pop("intervals", ()), stored.get("details", {}).pop("usage", None)
        kind = self._kind(stored, job, line)
        if self._only:
            result = copy_with(kind, job=job, started=started, finished=finished)
        else:
            details = copy_with(kind.details, usage=None if usage is None else parse(Usage, usage))
            held = tuple(starmap(Interval, intervals))
            result = copy_with(
                kind, job=job, started=started, finished=finished, intervals=held, details=details
            )
        check_times(result)
        return upgraded_result(result)

    def _kind(self, stored: dict[str, Any], job: Job, line: bytes) -> Result:
        if defines_context(stored) or len(self._kinds) > _MOST_KINDS:
            self._kinds.clear()
        if stored.get("metrics"):
            return self._parsed(stored, job, line)
        if (key := repr(stored)) not in self._kinds:
            self._kinds[key] = self._parsed(stored, job, line)
        return self._kinds[key]

    def _parsed(self, stored: dict[str, Any], job: Job, line: bytes) -> Result:
        may_hold_secrets = self._scrubber.secrets or b"://" in line or "context" in stored
        stored = self._contexts.completed(stored)
        if self._only:
            metrics = stored["metrics"]
            stored["metrics"] = {name: metrics[name] for name in self._only if name in metrics}
        if may_hold_secrets:
            stored |= {key: self._scrubber.json(stored[key]) for key in stored.keys() & _PRINTED_BY_JOB}
        result = checked(result_from(stored, job))
        return copy_with(result, details=lean(result.details))


def _json_in(line: bytes) -> Any:
    try:
        return from_json(line)
    except ValueError:
        # The standard parser is slower, but it also reads a lone surrogate, which a test's name may have.
        return json.loads(line)


def journal_lines(path: Path) -> Iterator[bytes]:
    """Each line of a `results.jsonl`, with its line end."""
    a_line = f"A line of {path}"
    with opened(path, limits.JOURNAL) as file:
        while line := file.readline(limits.JOURNAL_LINE + 1):
            check_size(a_line, len(line), limits.JOURNAL_LINE)
            yield line.removeprefix(codecs.BOM_UTF8)


def _is_whole(line: bytes) -> bool:
    try:
        json.loads(line)
    except (ValueError, RecursionError):
        return False
    return True


def _said(error: Exception) -> str:
    return f"{error} is missing or not known" if isinstance(error, KeyError) else str(error)[:200]


def stored_form(result: Result) -> dict[str, Any]:
    stored = {_STORED_AS.get(field.name, field.name): getattr(result, field.name) for field in fields(result)}
    return stored | {
        "job": result.job.id,
        "metrics": {name: vars(metric) for name, metric in result.metrics.items()},
        "details": to_json(result.details),
        "intervals": [[interval.hold, interval.start, interval.end] for interval in result.intervals],
    }


def result_from(stored: Mapping[str, Any], job: Job) -> Result:
    metrics = {
        name: Metric(tuple(map(float, metric["samples"])), metric["unit"], metric["better"])
        for name, metric in stored.get("metrics", {}).items()
    }
    intervals = tuple(Interval(*interval) for interval in stored.get("intervals", ()))
    details = parse(Details, stored.get("details", {}))
    values = {**stored, "job": job, "metrics": metrics, "details": details, "intervals": intervals}
    for name, key in _STORED_AS.items():
        if key in values:
            values[name] = values.pop(key)
    return Result(**values)


class LineWriter:
    """Makes the lines of the journal in `folder`, in the format of its manifest, which may come later."""

    def __init__(self, folder: Path) -> None:
        self._manifest = folder / MANIFEST
        self._contexts = ContextWriter()

    @cached_property
    def _is_compact(self) -> bool:
        return self._manifest.exists() and json.loads(read_bytes(self._manifest, limits.JSON))["format"] > 1

    def line(self, result: Result) -> bytes:
        stored, separators = stored_form(result), None
        if self._is_compact:
            stored, separators = self._contexts.shortened(stored), (",", ":")
        return (json.dumps(stored, allow_nan=False, separators=separators) + "\n").encode()


class Journal:
    """The writing end of `results.jsonl`."""

    def __init__(self, path: Path, descriptor: int) -> None:
        self._path = path
        self._descriptor = descriptor
        self._lines = LineWriter(path.parent)
        self._synced_at = 0.0

    def append(self, result: Result) -> None:
        """Return once the result is on disk. Passes that took a moment are flushed together, each second."""
        line = self._lines.line(result)
        try:
            while line:
                line = line[os.write(self._descriptor, line) :]
            is_brief = result.details.usage is not None and result.details.usage.seconds < _SECONDS_TO_SYNC
            can_wait = is_brief and result.status in UNEVENTFUL_STATUSES
            if not can_wait or time.monotonic() - self._synced_at > _SECONDS_TO_SYNC:
                os.fsync(self._descriptor)
                self._synced_at = time.monotonic()
        except OSError as error:
            raise InfrastructureError(
                f"Cannot write to {self._path}: {error.strerror}.",
                "Earlier results are safe. Free some space, then resume the run.",
            ) from error


@contextmanager
def open_journal(folder: Path) -> Iterator[Journal]:
    """Become the one writer of the run in `folder`."""
    from filelock import lock_descriptor

    path = folder / RESULTS
    try:
        file = path.open("a+b", buffering=0)
    except OSError as error:
        kind = InfrastructureError if error.errno in (errno.ENOSPC, errno.EDQUOT) else InputError
        raise kind(
            f"Cannot write to {path}: {error.strerror}.",
            "Keep the run in a folder that is writable and has room.",
        ) from error
    with file:
        if not lock_descriptor(file.fileno(), blocking=False):
            time.sleep(1)  # A child that a killed command was just starting holds the lock a moment longer.
            if not lock_descriptor(file.fileno(), blocking=False):
                raise InputError(f"Another command is still running {folder}.", "Wait for it to end.")
        _mend_last_line(path, file.fileno())
        yield Journal(path, file.fileno())
        os.fsync(file.fileno())


def _mend_last_line(path: Path, descriptor: int) -> None:
    for line in journal_lines(path):
        if line.endswith(b"\n"):
            continue
        if _is_whole(line):
            os.write(descriptor, b"\n")
        else:
            os.ftruncate(descriptor, os.fstat(descriptor).st_size - len(line))
        return
