"""The engine's end of a fork server. It starts and signals the processes of planned jobs."""

import json
import os
import signal
import socket
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from inductor_rig.locations import WORKER
from inductor_rig.worker.protocol import (
    Record,
    ServerMessage,
    SignalJob,
    StartJob,
    WorkerRequest,
    decode,
    encode,
)

MARKER = "INDUCTOR_RIG_WORKER"
"""In the environment of every process that a job consists of, so that it can be told from other programs."""

_SECONDS_TO_LEAVE = 10


class ForkServer:
    """A process that forks jobs. Each stack and GPU has one, so the mask is set before any library loads."""

    def __init__(
        self, python: Path, variables: Mapping[str, str], preload: Mapping[str, Any] | None, log: Path
    ) -> None:
        self.forks = preload is not None
        self.ready = False
        self.began = time.monotonic()
        self._log = log
        self.socket, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs, log.open("wb") as output:
            # Its own session keeps the terminal's Ctrl-C from the jobs, which the engine ends in order.
            self._process = subprocess.Popen(
                [python, "-u", WORKER, "server", str(theirs.fileno()), json.dumps(preload)],
                env={**variables, MARKER: "1"},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        self.pid = self._process.pid

    def start(self, number: int, worker_request: WorkerRequest, descriptors: Sequence[int]) -> None:
        self._send(StartJob(number, vars(worker_request)), descriptors)

    def signal(self, number: int, signal_number: int) -> None:
        self._send(SignalJob(number, signal_number))

    def _send(self, message: ServerMessage, descriptors: Sequence[int] = ()) -> None:
        # If it is dead, `events` says so next.
        with suppress(ConnectionError):
            socket.send_fds(self.socket, [encode(message).encode()], descriptors)

    def events(self) -> Iterator[Record | None]:
        """What it has said so far, and at last None if it has died."""
        while True:
            try:
                data = self.socket.recv(65536, socket.MSG_DONTWAIT)
            except BlockingIOError:
                return
            except ConnectionError:
                data = b""
            if not data:
                yield None
                return
            yield decode(data)

    def log_ending(self) -> str:
        with suppress(OSError):
            return self._log.read_text(errors="replace").strip()[-2000:]
        return ""

    def stop(self) -> None:
        """Ask it to end its jobs and leave."""
        self.socket.close()
        self._process.terminate()

    def wait(self) -> None:
        # While it imports it has no jobs, and may be too deep in a library to heed the request.
        try:
            self._process.wait(_SECONDS_TO_LEAVE if self.ready else 0.5)
        except subprocess.TimeoutExpired:
            kill_group(self.pid)
            self._process.wait()


def kill_group(leader: int) -> None:
    """Kill the processes that a dead fork server can no longer end."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)


def pin(pid: int, cpus: frozenset[int], descendants: bool) -> None:
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        members = [process]
        if descendants:
            members += process.children(recursive=True)
        for member in members:
            with suppress(psutil.Error, OSError):
                for thread in member.threads():
                    os.sched_setaffinity(thread.id, cpus)
