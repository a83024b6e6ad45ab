"""The fork server: it does the imports once, then starts, signals and reaps one process per job."""

from __future__ import annotations

import array
import contextlib
import ctypes
import fcntl
import json
import os
import select
import signal
import socket
import sys
import traceback
from pathlib import Path
from typing import Any, NoReturn

from . import preload, process
from .bytecode import compiling_ahead
from .protocol import (
    ProcessEnded,
    ProcessStarted,
    ServerMessage,
    ServerReady,
    SignalJob,
    StartJob,
    decode,
    encode,
)

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_LARGEST_MESSAGE = 1 << 20
_ENTRY = str(Path(__file__).with_name("__main__.py"))


def serve(descriptor: int, wanted: dict[str, Any] | None) -> None:
    """Serve until the engine hangs up or dies. With nothing to preload, each job is a new interpreter."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)
    _prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)
    signal.signal(signal.SIGTERM, lambda *_: _leave())
    os.set_inheritable(descriptor, False)
    try:
        if wanted is not None:
            with compiling_ahead(wanted.pop("cores")):
                preload.load(**wanted)
        _ForkServer(socket.socket(fileno=descriptor), forks=wanted is not None).serve()
    except (BrokenPipeError, ConnectionResetError):
        pass
    except BaseException:
        traceback.print_exc()
    _leave()


class _ForkServer:
    def __init__(self, control: socket.socket, forks: bool) -> None:
        self._control = control
        self._forks = forks
        self._pid = os.getpid()
        self._jobs: dict[int, int] = {}
        self._lifelines: dict[int, socket.socket] = {}
        self._wakeup, self._waker = socket.socketpair()

    def serve(self) -> None:
        self._waker.setblocking(False)
        signal.set_wakeup_fd(self._waker.fileno(), warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        self._say(ServerReady())
        while True:
            readable = select.select([self._control, self._wakeup], [], [])[0]
            if self._wakeup in readable:
                self._wakeup.recv(4096)
                self._reap()
            if self._control in readable and not self._obey():
                return

    def _say(self, message: ServerMessage) -> None:
        self._control.send(encode(message).encode())

    def _obey(self) -> bool:
        descriptors = array.array("i")
        data, attached, _, _ = self._control.recvmsg(_LARGEST_MESSAGE, socket.CMSG_SPACE(8))
        if not data:
            return False
        message = decode(data)
        if isinstance(message, SignalJob):
            # Only the fork server knows that a pid has not been reaped, and so cannot be someone else's.
            for pid in (pid for pid, number in self._jobs.items() if number == message.job):
                os.kill(pid, message.signal)
            return True
        assert isinstance(message, StartJob)
        descriptors.frombytes(attached[0][2])
        output, channel = descriptors
        lifeline, self._lifelines[message.job] = socket.socketpair()
        if (pid := os.fork()) == 0:
            self._become_job({**message.request, "channel": channel}, output, lifeline)
        lifeline.close()
        os.close(output)
        os.close(channel)
        self._jobs[pid] = message.job
        self._say(ProcessStarted(message.job, pid))
        return True

    def _become_job(self, request: dict[str, Any], output: int, lifeline: socket.socket) -> NoReturn:
        try:
            signal.set_wakeup_fd(-1)
            for number in (signal.SIGCHLD, signal.SIGTERM):
                signal.signal(number, signal.SIG_DFL)
            for connection in (self._control, self._wakeup, self._waker, *self._lifelines.values()):
                connection.close()
            os.setsid()
            _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
            _hang_group_on(lifeline)
            os.dup2(output, 1)
            os.dup2(output, 2)
            os.close(output)
            if os.getppid() == self._pid:
                if self._forks and not request["new_interpreter"]:
                    process.run(request)
                os.execv(sys.executable, [sys.executable, "-u", _ENTRY, "job", json.dumps(request)])
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)

    def _reap(self) -> None:
        with contextlib.suppress(ChildProcessError):
            while ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                number = self._jobs.pop(ended.si_pid, None)
                if number is not None:
                    _kill_group(ended.si_pid)
                    self._lifelines.pop(number).close()
                _, _, usage = os.wait4(ended.si_pid, 0)
                if number is not None:
                    code = ended.si_status if ended.si_code == os.CLD_EXITED else -ended.si_status
                    cpu_seconds = usage.ru_utime + usage.ru_stime
                    self._say(ProcessEnded(number, code, usage.ru_maxrss * 1024, cpu_seconds))


def _hang_group_on(lifeline: socket.socket) -> None:
    """Have the kernel kill this whole process group when the other end closes.

    That holds even when the fork server and the engine are killed together, and nobody is left to clean up.
    """
    lifeline.set_inheritable(True)
    with contextlib.suppress(OSError):
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)


def _leave() -> NoReturn:
    """End every descendant. Those that left their job's group come to us, as the subreaper."""
    with contextlib.suppress(ChildProcessError):
        while children := _children():
            for pid in children:
                _kill_group(pid)
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.kill(pid, signal.SIGKILL)
            for pid in children:
                os.waitpid(pid, 0)
    os._exit(0)


def _children() -> list[int]:
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError, IndexError):
            if int(stat.read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(stat.parent.name))
    return found


def _kill_group(leader: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)


def _prctl(option: int, value: int) -> None:
    ctypes.CDLL(None).prctl(option, ctypes.c_ulong(value), 0, 0, 0)
