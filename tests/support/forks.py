"""Programs that start as a fork of a process which has done their imports.

Most of a short command's time goes into imports, and the tests start hundreds. A program is a module of
`support` with a `preload()`, which its server calls once, and a `main()`, which each fork calls.
"""

import gc
import importlib
import json
import os
import select
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

_TESTS = Path(__file__).parents[1]
PATHS = [str(_TESTS.with_name("src")), str(_TESTS)]
_START = f"import sys; sys.path[:1] = {PATHS!r}; from support.forks import serve; serve()"
_LARGEST_MESSAGE = 1 << 20


class ForkedProgram:
    """Runs one fork at a time. `start` must be followed by `wait` or `kill`."""

    def __init__(self, python, module, variables):
        self._socket, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            self._server = subprocess.Popen(
                [python, "-c", _START, module, str(theirs.fileno())],
                env=variables,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
            )

    def start(self, arguments, variables, folder, streams):
        """`streams` are the descriptors of its standard input, output and error."""
        request = json.dumps([list(map(str, arguments)), dict(variables), str(folder)])
        socket.send_fds(self._socket, [request.encode()], streams)
        self._pid = self._reply()

    def has_ended(self, within=0):
        return bool(select.select([self._socket], [], [], within)[0])

    def wait(self):
        """The fork's exit code, as `subprocess` gives it."""
        return self._reply()

    def kill(self):
        if not self.has_ended():
            with suppress(ProcessLookupError):
                os.kill(self._pid, signal.SIGKILL)
        return self.wait()

    def _reply(self):
        reply = self._socket.recv(32)
        assert reply, "the fork server has ended"
        return int(reply)

    def close(self):
        self._server.kill()
        self._server.wait()
        self._socket.close()


def serve():
    program = importlib.import_module(sys.argv[1])
    gc.disable()
    program.preload()
    gc.freeze()
    gc.enable()
    with socket.socket(fileno=int(sys.argv[2])) as control:
        request, streams = _serve_until_forked(control)
    sys.argv[1:], variables, folder = json.loads(request)
    os.environ.clear()
    os.environ.update(variables)
    os.chdir(folder)
    tempfile.tempdir = None
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    # The fork ends as any interpreter does, with its tracebacks, exit handlers and exit code.
    program.main()


def _serve_until_forked(control):
    """Returns only in a fork, with its request and its streams."""
    while True:
        request, streams, _, _ = socket.recv_fds(control, _LARGEST_MESSAGE, 3)
        if not request:
            sys.exit()
        if (pid := os.fork()) == 0:
            return request, streams
        for stream in streams:
            os.close(stream)
        control.send(b"%d" % pid)
        control.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
