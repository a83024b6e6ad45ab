"""A verdict as the annotations that GitHub Actions shows on a workflow's page."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from inductor_rig.analysis.causes import Cause
from inductor_rig.analysis.gates.judge import GateReport, verdict_of
from inductor_rig.errors import ExitCode
from inductor_rig.reporting.program_causes import cause_entries
from inductor_rig.reporting.summary_model import Summary, model_names
from inductor_rig.reporting.text import counted, joined, one_line, printable

Level = Literal["error", "warning", "notice"]

# The runner keeps ten of each level for a step, and adds an error of its own when the step fails.
_MOST_ANNOTATIONS = 9
# It cuts a message at 4,096 units of UTF-16.
_MESSAGE_BYTES = 2 * 4096
_GATES_SHOWN = 10


@dataclass(frozen=True)
class Annotation:
    level: Level
    title: str
    message: str

    @property
    def command(self) -> str:
        """The line that asks the runner for it."""
        title = _escaped(one_line(self.title, 200)).replace(":", "%3A").replace(",", "%2C")
        message = printable(self.message).encode("utf-16-le")[:_MESSAGE_BYTES].decode("utf-16-le", "ignore")
        return f"::{self.level} title={title}::{_escaped(message)}"


def _escaped(text: str) -> str:
    """`text`, in which `printable` has left no carriage return, as the runner unescapes it."""
    return text.replace("%", "%25").replace("\n", "%0A")


def verdict_annotation(verdict: str, message: str) -> Annotation:
    needs_attention = verdict in map(verdict_of, (ExitCode.GATE_FAILED, ExitCode.INCOMPLETE))
    return Annotation("error" if needs_attention else "notice", f"inductor-rig: {verdict}", message)


def run_annotations(gate_report: GateReport) -> list[Annotation]:
    """The verdict with the gates that do not hold, then one for each cause that nobody has accepted."""
    summary = Summary(gate_report)
    gates = [one_line(f"{gate.subject}: {gate.detail}") for gate in summary.gates if gate.tone != "passed"]
    if len(gates) > _GATES_SHOWN:
        gates[_GATES_SHOWN:] = [f"And {counted(len(gates) - _GATES_SHOWN, 'more gate')}."]
    # A floor lets a run pass with failures, which still deserve a look.
    level: Level = "warning" if gate_report.exit_code is ExitCode.OK else "error"
    found = [
        verdict_annotation(gate_report.verdict, "\n".join([f"{summary.headline}.", *gates])),
        *_of_programs(gate_report, level),
        *(annotation for cause in summary.causes for annotation in _of_cause(summary, cause, level)),
    ]
    if len(found) > _MOST_ANNOTATIONS:
        rest = found[_MOST_ANNOTATIONS - 1 :]
        title = counted(len(rest), "more cause")
        found[_MOST_ANNOTATIONS - 1 :] = [Annotation(level, title, "The run's report.html lists them all.")]
    return found


def _of_programs(gate_report: GateReport, level: Level) -> Iterator[Annotation]:
    for entry in cause_entries(gate_report):
        if entry.is_new:
            facts = (f"{fact.name}: {one_line(fact.text)}" for fact in entry.facts)
            yield Annotation(level, f"{entry.name} ({entry.place})", joined("\n", *facts, entry.code))


def _of_cause(summary: Summary, cause: Cause, level: Level) -> Iterator[Annotation]:
    outcomes = [outcome for outcome in cause.outcomes if not summary.gate_report.is_excused(outcome)]
    if outcomes:
        command = summary.commands.next_for(outcomes[0])
        lines = (one_line(cause.reason, 1000), one_line(model_names(outcomes), 1000), command)
        yield Annotation(level, f"{counted(len(outcomes), 'job')}: {cause.status}", joined("\n", *lines))
