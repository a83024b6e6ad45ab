"""`junit.xml`: a suite for each configuration, a case for each job, and a last suite for the gates."""

from collections import defaultdict
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from inductor_rig.analysis.gates.judge import Judgement
from inductor_rig.reporting.logs import log_path
from inductor_rig.reporting.repro_commands import shown_path
from inductor_rig.reporting.summary_model import Briefing
from inductor_rig.reporting.text import joined, one_line, printable
from inductor_rig.results.records import Outcome, Standing

_ELEMENTS = {"failed": "failure", "missing": "error", "skipped": "skipped"}
_COUNTS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def junit(judgement: Judgement) -> str:
    briefing = Briefing(judgement)
    root = Element("testsuites", name=one_line(judgement.run.name))
    for tally in judgement.tallies:
        suite = SubElement(root, "testsuite", name=one_line(briefing.label(tally.config)))
        for outcome in tally.outcomes:
            _add_job(suite, briefing, outcome)
    _add_gates(SubElement(root, "testsuite", name="gates"), briefing)
    for element in (root, *root):
        element.attrib |= {name: str(len(element.findall(f".//{tag}"))) for name, tag in _COUNTS.items()}
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _add_job(suite: Element, briefing: Briefing, outcome: Outcome) -> None:
    result = outcome.result
    seconds = result.finished - result.started if result.started and result.finished else 0
    name = one_line(outcome.job.model)
    case = SubElement(suite, "testcase", classname=suite.attrib["name"], name=name, time=f"{seconds:.3f}")
    if result.standing is Standing.PASSED:
        return
    # An expected failure is a skip here, as pytest's are, so that it does not turn a CI page red.
    tag = "skipped" if briefing.is_known(outcome) else _ELEMENTS[result.standing]
    message = joined(": ", briefing.remark(outcome), result.status, result.reason)
    element = SubElement(case, tag, type=one_line(result.status), message=one_line(message, 1000))
    log = log_path(briefing.judgement.run, result)
    element.text = printable(
        joined("\n", shown_path(log) if log else "", briefing.commands.next_for(outcome))
    )


def _add_gates(suite: Element, briefing: Briefing) -> None:
    """One case for each configuration, whose name stays the same from night to night."""
    by_subject = defaultdict(list)
    for gate in briefing.gates:
        by_subject[gate.subject].append(gate)
    for subject, gates in by_subject.items():
        case = SubElement(suite, "testcase", classname="gates", name=one_line(subject))
        if broken := [gate for gate in gates if gate.tone != "passed"]:
            message = one_line("; ".join(gate.detail for gate in broken), 2000)
            SubElement(case, _ELEMENTS[broken[0].tone], message=message)
