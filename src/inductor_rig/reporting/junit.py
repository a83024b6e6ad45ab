"""`junit.xml`: a suite for each configuration, a case for each job, and a last suite for the gates."""

from collections import Counter, defaultdict
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from inductor_rig.analysis.gates.items import State
from inductor_rig.analysis.gates.judge import GateReport
from inductor_rig.reporting.logs import log_path
from inductor_rig.reporting.repro_commands import shown_path
from inductor_rig.reporting.summary_model import Summary
from inductor_rig.reporting.text import joined, one_line, printable
from inductor_rig.results.records import Outcome, StatusClass
from inductor_rig.results.variants import legend

_GATE_ELEMENTS = {"failed": "failure", "missing": "error"}
# An excused failure is a skip here, as pytest's are, so that it does not turn a CI page red.
_JOB_ELEMENTS = {State.HELD: "skipped", State.FAILED: "failure", State.NOT_JUDGED: "error"}
_COUNTS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def junit(gate_report: GateReport) -> str:
    summary = Summary(gate_report)
    root = Element("testsuites", name=one_line(gate_report.run.name))
    for totals_of in gate_report.totals:
        suite = SubElement(root, "testsuite", name=one_line(summary.label(totals_of.config)))
        if spelled := legend(outcome.job for outcome in totals_of.outcomes):
            variant = {"name": "variant", "value": one_line("; ".join(spelled), 2000)}
            SubElement(SubElement(suite, "properties"), "property", variant)
        for outcome in totals_of.outcomes:
            _add_job(suite, summary, outcome)
    _add_gates(SubElement(root, "testsuite", name="gates"), summary)
    for element in (root, *root):
        tags = Counter(inner.tag for inner in element.iter())
        element.attrib |= {name: str(tags[tag]) for name, tag in _COUNTS.items()}
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _add_job(suite: Element, summary: Summary, outcome: Outcome) -> None:
    result = outcome.result
    name, seconds = one_line(outcome.job.model, 1000), result.seconds
    case = SubElement(suite, "testcase", classname=suite.attrib["name"], name=name, time=f"{seconds:.3f}")
    state = summary.gate_report.state_of(outcome.job)
    if result.status_class is not StatusClass.PASSED:
        kind, message = result.status, joined(": ", summary.remark(outcome), result.status, result.reason)
    elif state is not State.HELD:
        items = summary.gate_report.open_items_of(outcome.job)
        kind, message = items[0].aspect, "; ".join(joined(" ", item.summary, item.detail) for item in items)
    else:
        return
    element = SubElement(case, _JOB_ELEMENTS[state], type=one_line(kind), message=one_line(message, 1000))
    if result.status_class is StatusClass.SKIPPED and summary.gate_report.run.plan.is_large:
        return
    log = log_path(summary.gate_report.run, result)
    element.text = printable(joined("\n", shown_path(log) if log else "", summary.commands.next_for(outcome)))


def _add_gates(suite: Element, summary: Summary) -> None:
    """One case for each configuration, whose name stays the same from night to night."""
    by_subject = defaultdict(list)
    for gate in summary.gates:
        by_subject[gate.subject].append(gate)
    for subject, gates in by_subject.items():
        case = SubElement(suite, "testcase", classname="gates", name=one_line(subject))
        if broken := [gate for gate in gates if gate.tone != "passed"]:
            message = one_line("; ".join(gate.detail for gate in broken), 2000)
            element = SubElement(case, _GATE_ELEMENTS[broken[0].tone], message=message)
            element.text = printable(summary.accept_line)
