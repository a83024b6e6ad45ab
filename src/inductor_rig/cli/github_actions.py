"""Telling GitHub Actions a verdict, and keeping outside text from giving its runner commands."""

import os
import re
import secrets
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO, cast

from inductor_rig.errors import ExitCode

if TYPE_CHECKING:
    from inductor_rig.analysis.gates.judge import GateReport
    from inductor_rig.reporting.annotations import Annotation

# On either stream, the runner obeys `::NAME::` at the start of a line, and `##[NAME]` anywhere in one.
_COMMAND_AT_START = re.compile(r"(?<![^\r\n])([^\S\r\n]*+)::")

_VERDICTS = (None, "not asked", "passed", "failed", "incomplete")
"""From the least to the most severe."""
_withheld: list[dict[str, object]] = []
"""The outputs so far of a team's own task, and then those of the task that it is calling."""


def _is_in_actions() -> bool:
    return os.environ.get("GITHUB_ACTIONS") == "true"


class _WithoutCommands:
    """A stream whose text the runner only shows. JSON keeps its value."""

    def __init__(self, stream: TextIO) -> None:
        self.stream = stream

    def write(self, text: str) -> int:
        self.stream.write(_COMMAND_AT_START.sub(r"\1\\::", text).replace("##[", r"#\u0023["))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


@contextmanager
def workflow_commands(*, allowed: bool) -> Iterator[None]:
    """Say whether what the block prints may command the runner. A job's name or error must not."""

    def chosen(stream: TextIO) -> TextIO:
        plain = stream.stream if isinstance(stream, _WithoutCommands) else stream
        return plain if allowed or not _is_in_actions() else cast("TextIO", _WithoutCommands(plain))

    with redirect_stdout(chosen(sys.stdout)), redirect_stderr(chosen(sys.stderr)):
        yield


def tell_run(gate_report: "GateReport") -> None:
    """Annotate the workflow with the verdict and its causes, and set the step's outputs."""
    if _is_in_actions():
        from inductor_rig.reporting.annotations import run_annotations

        _annotate(*run_annotations(gate_report))
    set_run_outputs(gate_report)


def tell_verdict(verdict: str, message: str) -> None:
    """Give a verdict that is not one run's: a dashboard's, or that of a command that ends in an error."""
    if _is_in_actions() or os.environ.get("GITHUB_OUTPUT"):
        from inductor_rig.reporting.annotations import verdict_annotation
        from inductor_rig.reporting.text import one_line

        _annotate(verdict_annotation(verdict, message))
        with _warning_if_unwritable():
            _set_outputs({"verdict": verdict, "headline": one_line(message.partition("\n")[0])})


def set_run_outputs(gate_report: "GateReport") -> None:
    if not os.environ.get("GITHUB_OUTPUT"):
        return
    from inductor_rig.reporting.job_summary import cut_for_comment, job_summary
    from inductor_rig.reporting.summary_model import Summary
    from inductor_rig.results.records import StatusClass

    counts = {kind.name.lower(): sum(each.count(kind) for each in gate_report.totals) for kind in StatusClass}
    with _warning_if_unwritable():
        _set_outputs(
            {
                "verdict": gate_report.verdict,
                "headline": Summary(gate_report).headline,
                "run": gate_report.run.path.absolute(),
                "jobs": sum(counts.values()),
                **counts,
            }
        )
        # The run's own summary.md may be of other rules than these, and too long for an issue.
        summary = Path(tempfile.mkdtemp(prefix="verdict-", dir=os.environ.get("RUNNER_TEMP")), "summary.md")
        summary.write_text(cut_for_comment(job_summary(gate_report)), "utf-8")
        _set_outputs({"summary": summary})


def with_one_verdict(name: str, own_task: Callable[[], ExitCode]) -> ExitCode:
    """Run a team's own task, and then set the outputs of its worst call. If it fails, they never pass."""
    code: object = ExitCode.INCOMPLETE
    _withheld.append({})
    try:
        return (code := own_task())
    except SystemExit as stop:
        code = stop.code
        raise
    finally:
        outputs = _withheld.pop()
        if code and not _is_red(outputs):
            verdict = "failed" if code == ExitCode.GATE_FAILED else "incomplete"
            outputs = {"verdict": verdict, "headline": f"The task {name} did not succeed"}
        with _warning_if_unwritable():
            _set_outputs(outputs)


@contextmanager
def calling_task() -> Iterator[None]:
    """Keep a called task's outputs for `with_one_verdict`. Outside that, only red ones are set."""
    _withheld.append({})
    try:
        yield
    finally:
        outputs = _withheld.pop()
        if _withheld:
            _withheld[-1] = max(outputs, _withheld[-1], key=_severity)
        elif _is_red(outputs):
            with _warning_if_unwritable():
                _set_outputs(outputs)


def _severity(outputs: Mapping[str, object]) -> int:
    return _VERDICTS.index(outputs.get("verdict"))


def _is_red(outputs: Mapping[str, object]) -> bool:
    return _severity(outputs) > _VERDICTS.index("passed")


def _annotate(*annotations: "Annotation") -> None:
    if _is_in_actions():
        # Standard output may be kept for JSON.
        with workflow_commands(allowed=True):
            print(*(annotation.command for annotation in annotations), sep="\n", file=sys.stderr)


def _set_outputs(outputs: Mapping[str, object]) -> None:
    if _withheld:
        _withheld[-1].update(outputs)
    elif outputs and (path := os.environ.get("GITHUB_OUTPUT")):
        with Path(path).open("a", encoding="utf-8", errors="replace") as file:
            file.writelines(_output_lines(name, str(value)) for name, value in outputs.items())


def _output_lines(name: str, value: str) -> str:
    if "\n" not in value:
        return f"{name}={value}\n"
    delimiter = secrets.token_hex(16)
    return f"{name}<<{delimiter}\n{value}\n{delimiter}\n"


@contextmanager
def _warning_if_unwritable() -> Iterator[None]:
    """The verdict must still reach the exit code."""
    try:
        yield
    except OSError as error:
        print(f"warning: cannot set the step's outputs: {error}.", file=sys.stderr)
