"""Judging a stack by a script's exit code: 1 while the fault is there, 0 once it is gone."""

from __future__ import annotations

import ast
import os
import re
import subprocess
import sys
from pathlib import Path

from ..job import RunningJob
from ..parameters.protocol import ScriptParameters
from ..protocol import PASS, REPRODUCED, SKIP

_LONGEST_REASON = 400
_DEFINITIONS = (ast.Import, ast.ImportFrom, ast.FunctionDef, ast.ClassDef)


def run(job: RunningJob) -> None:
    script = ScriptParameters.of(job.parameters).script
    if reason := _why_it_checks_nothing(script):
        job.report.status, job.report.reason = SKIP, reason
        return
    variables = {"TORCHINDUCTOR_COMPILE_THREADS": str(job.compile_threads), "PYTHONUNBUFFERED": "1"}
    # A file and not a pipe, which a process that outlives the script would keep open.
    with (job.scratch / "stderr.txt").open("w+", encoding="utf-8", errors="replace") as errors:
        command = [sys.executable, script]
        code = subprocess.call(command, cwd=job.scratch, env={**variables, **os.environ}, stderr=errors)
        errors.seek(0)
        written = errors.read()
    sys.stderr.write(written)
    job.report.status, reason = _status_and_reason(code, _uncaught(script, written))
    job.report.reason = reason[:_LONGEST_REASON]
    if job.report.status == SKIP:
        job.report.details.exit_code = code


def _why_it_checks_nothing(script: str) -> str:
    """The reason, if it is plain from its text that it would exit 0 whatever the stack does."""
    try:
        tree = ast.parse(Path(script).read_bytes())
    except (OSError, SyntaxError, ValueError):
        # Python says what is wrong when it runs the script.
        return ""
    statements = tree.body[ast.get_docstring(tree) is not None :]
    has_tests = any(getattr(statement, "name", "").lower().startswith("test") for statement in statements)
    if has_tests and all(isinstance(statement, _DEFINITIONS) for statement in statements):
        return "the script defines tests and calls none; give it to unit-tests"
    return "" if statements else "the script has no code"


def _uncaught(script: str, errors: str) -> str:
    """The first line of the exception that ended the script, if one did."""
    outermost = rf'^  File "{re.escape(script)}", line \d+(?:, in <module>)?\n'
    found: list[str] = re.findall(outermost + r"(?: .*\n)*([\w.]+(?::.*)?)$", errors, re.MULTILINE)
    return found[-1] if found else ""


def _status_and_reason(code: int, exception: str) -> tuple[str, str]:
    if code == 0:
        return PASS, ""
    if code != 1:
        how = f"exited with code {code}" if code > 0 else f"was killed by signal {-code}"
        return SKIP, f"the reproducer {how}" + (f" after {exception}" if exception else "")
    # Python exits with 1 on any exception. A search takes only the bad end's status for the fault.
    if exception:
        return "raised_" + exception.partition(":")[0].rpartition(".")[2], exception
    return REPRODUCED, "the reproducer exited with code 1"
