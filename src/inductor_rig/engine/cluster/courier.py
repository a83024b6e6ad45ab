"""Putting a job's task together, and sending a host the files that it asks for."""

import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from inductor_rig.engine.cluster import agent, uploads
from inductor_rig.engine.cluster.client import ClusterClient
from inductor_rig.engine.cluster.messages import Task
from inductor_rig.engine.queue import JobRequest
from inductor_rig.errors import InfrastructureError, RigError
from inductor_rig.files import MIB
from inductor_rig.stacks.environment import Environment
from inductor_rig.stacks.lock.secret_variables import with_secrets
from inductor_rig.stacks.store import Entry
from inductor_rig.worker.protocol import to_json

_CHUNK = 64 * MIB


class Courier:
    def __init__(self, client: ClusterClient, command: str, environments: Mapping[str, Environment]) -> None:
        self._client = client
        self._command = command
        self._environments = environments
        self._uploads: dict[Entry, uploads.Upload] = {}
        self._delivered_at: dict[tuple[str, Entry], float] = {}
        self._users_files = cache(uploads.users_files)
        self._patches = cache(lambda stack: uploads.wheel_patches(environments[stack].record))
        self._built_wheels = cache(lambda stack: list(uploads.built_wheels(environments[stack].record)))

    def task_for(self, requests: Sequence[JobRequest], warm_cache: bool) -> Task:
        stack = requests[0].job.config.stack
        environment = self._environments[stack]
        record = environment.record
        paths = [path for request in requests for path in uploads.paths_in(to_json(request.job.settings))]
        paths = list(dict.fromkeys([*paths, *uploads.given_wheels(record)]))
        files = {path: self._users_files(Path(path)) for path in paths} | self._patches(stack)
        needed = {upload.entry: upload for upload in (*files.values(), *self._built_wheels(stack))}
        self._uploads |= needed
        places = {path: (upload.entry, Path(path).relative_to(upload.root)) for path, upload in files.items()}
        record = replace(record, source=with_secrets(record.source))
        return Task(
            self._command,
            tuple(requests),
            record,
            environment.is_temporary,
            warm_cache,
            tuple(needed),
            places,
        )

    def deliver(self, entries: Iterable[Entry], worker: str, missed_since: float) -> None:
        """Send a host what it lacked for a task that left at `missed_since`. Raises if that fails."""
        for entry in entries:
            delivered_at = self._delivered_at.get((worker, entry))
            if delivered_at is None:
                self._send(self._uploads[entry], worker)
                self._delivered_at[worker, entry] = time.monotonic()
            elif delivered_at < missed_since:
                raise InfrastructureError(f"{entry.name} was sent there, and is gone.", "Check its disk.")

    def _send(self, upload: uploads.Upload, worker: str) -> None:
        with tempfile.NamedTemporaryFile() as archive:
            upload.pack(Path(archive.name))
            try:
                while chunk := archive.read(_CHUNK):
                    self._client.run_on(worker, agent.receive, upload.entry, self._command, chunk, None)
                self._client.run_on(worker, agent.receive, upload.entry, self._command, b"", upload.facts)
            except (OSError, RigError) as error:
                cause = error.cause if isinstance(error, RigError) else f"{error}."
                raise InfrastructureError(
                    f"{upload.entry.name} could not be stored: {cause}", "Is its disk full?"
                ) from error
