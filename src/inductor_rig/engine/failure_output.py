"""The part of a failed job's output that tells why it failed.

Libraries print errors that they survive, such as a cache that they cannot write. Those explain nothing.
"""

import re
import signal

from inductor_rig.results.records import Result
from inductor_rig.worker.protocol import INFRA_ERROR, TIMEOUT

_SIGNALS_OF_WRONG_CODE = (-signal.SIGSEGV, -signal.SIGILL, -signal.SIGFPE)
_TRACEBACK = "Traceback (most recent call last):"
_FIRST_OF_A_CHAIN = re.compile(rf"(?<!exception:\n\n)(?<!occurred:\n\n){re.escape(_TRACEBACK)}")
_CHILD_FAILED = re.compile(
    r"returned non-zero exit status|died with <Signals|BrokenProcessPool|BrokenPipeError|exited unexpectedly"
)
_CHILD_KILLED = re.compile(
    r"SIGKILL|\bKilled\b|(?:status|code) (?:137|-9)\b|BrokenProcessPool|BrokenPipeError|exited unexpectedly"
)
_COMPILER_ERROR = re.compile(r"(?m)^.*: fatal error: .*\n")


def failure_output(result: Result, output: str) -> str:
    exit_code = result.details.exit_code
    if result.status == INFRA_ERROR:
        return output
    if exit_code in _SIGNALS_OF_WRONG_CODE:
        return ""
    if exit_code == -signal.SIGABRT:
        return _abort_message(output)
    chains = list(_FIRST_OF_A_CHAIN.finditer(output))
    if not chains:
        return "" if result.status == TIMEOUT else output
    earlier, last_exception = output[: chains[-1].start()], output[chains[-1].start() :]
    if _CHILD_FAILED.search(last_exception):
        # The child has printed its own cause before that.
        return output
    return "".join(_COMPILER_ERROR.findall(earlier)) + last_exception


def shows_killed_child(output: str) -> bool:
    """Whether the output is what a process leaves when another that it started has been killed."""
    return bool(_CHILD_KILLED.search(output))


def _abort_message(output: str) -> str:
    """An uncaught C++ exception, or else the last line before Python's dump of the stack."""
    before_dump = output.partition("Fatal Python error: Aborted")[0].rstrip()
    _, is_exception, exception = before_dump.rpartition("terminate called after")
    return exception if is_exception else before_dump.rpartition("\n")[2]
