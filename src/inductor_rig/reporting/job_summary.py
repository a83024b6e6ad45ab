"""`summary.md`, and GitHub's job summary."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

from inductor_rig.analysis.gates.judge import GateReport
from inductor_rig.files import MIB
from inductor_rig.reporting.markdown import MARKS, ROWS_SHOWN, code, escaped, rendered
from inductor_rig.reporting.run_layout import run_blocks
from inductor_rig.reporting.summary_model import Summary
from inductor_rig.reporting.text import joined, one_line
from inductor_rig.stacks.description import components_of, modifications_of

STEP_SUMMARY_LIMIT = MIB
"""GitHub drops the whole of a step's summary that is any larger."""

# GitHub refuses an issue or a comment of more than 65,536 characters, and a workflow adds some of its own.
_COMMENT_LIMIT = 60_000
_CUT_SHORT = b"\n\n*Cut short here. The rest is in summary.md and report.html.*\n"


def job_summary(gate_report: GateReport) -> str:
    """The text of `summary.md`."""
    summary = Summary(gate_report)
    pieces = [f"## {MARKS[summary.tone]}{gate_report.verdict.title()}: {summary.headline}"]
    if summary.why:
        pieces.append(f"Why: {escaped(summary.why)}.")
    pieces += _stacks(gate_report)
    pieces += rendered(run_blocks(summary))
    return "\n\n".join(pieces) + "\n"


def cut_for_comment(text: str) -> str:
    """As many whole paragraphs of the Markdown `text` as fit a comment or an issue."""
    if len(text) <= _COMMENT_LIMIT:
        return text
    return text[:_COMMENT_LIMIT].rpartition("\n\n")[0] + "\n\n*Cut short.*\n"


def append_step_summary(gate_report: GateReport) -> None:
    """Add the summary to the file that `GITHUB_STEP_SUMMARY` names, if it is set, as far as there is room."""
    if not (path := os.environ.get("GITHUB_STEP_SUMMARY")):
        return
    content = f"\n{job_summary(gate_report)}".encode()
    try:
        with Path(path).open("ab") as file:
            room = STEP_SUMMARY_LIMIT - os.fstat(file.fileno()).st_size
            if len(content) > room:
                content = content[: max(room - len(_CUT_SHORT), 0)].rpartition(b"\n\n")[0] + _CUT_SHORT
            if len(content) <= room:
                file.write(content)
    except OSError as error:
        # The verdict must still reach the exit code.
        print(f"warning: cannot add to GITHUB_STEP_SUMMARY ({path}): {error.strerror}.", file=sys.stderr)


def _stacks(gate_report: GateReport) -> Iterator[str]:
    for stack in gate_report.run.stacks[:ROWS_SHOWN]:
        versions = ", ".join(f"{name} {text}" for name, text in components_of(stack).items())
        yield joined(": ", f"Stack {code(one_line(stack.name))}", escaped(versions))
        if modifications := modifications_of(stack):
            yield "\n".join(
                f"- {escaped(name)}: {code(one_line(text))}" for name, text in modifications.items()
            )
