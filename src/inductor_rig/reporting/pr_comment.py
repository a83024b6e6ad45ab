"""The A/B of a pull request, as Markdown for a comment on it."""

from inductor_rig.analysis.gates.base_stack import ungated_changes
from inductor_rig.analysis.gates.judge import GateReport
from inductor_rig.analysis.measures import Change, percent
from inductor_rig.analysis.stats.timing import SMALLEST_CHANGE
from inductor_rig.reporting.job_summary import cut_for_comment, job_summary
from inductor_rig.reporting.markdown import escaped, table
from inductor_rig.reporting.text import figure


def comment(gate_report: GateReport) -> str:
    run, rules = gate_report.run, gate_report.run.plan.rules
    limit = rules.alert_threshold or SMALLEST_CHANGE
    judged = sorted(gate_report.timings, key=lambda change: -change.ratio)
    rows = [_row(change, change.model, _direction(change, limit)) for change in judged]
    rows += [
        _row(change, f"{change.model}: {change.measure.title}", "not gated")
        for change in ungated_changes(run, rules)
    ]
    headline, _, rest = job_summary(gate_report).partition("\n\n")
    changes = [
        f"{escaped(change.component)}: {escaped(change.before or 'none')} → {escaped(change.after or 'none')}"
        for change in gate_report.stack_changes
    ]
    headings = ["Job", "Base", "Head", "Change", "95% interval", "Runs", ""]
    blocks = [headline, *changes, *table(headings, rows), rest]
    return cut_for_comment("\n\n".join(blocks))


def _direction(change: Change, limit: float) -> str:
    if change.direction == "same":
        return "too noisy to tell" if change.high > limit else "same"
    return "❌ slower" if change.direction == "slower" else "faster"


def _row(change: Change, name: str, direction: str) -> list[str]:
    before, after = (figure(value, change.measure.unit) for value in (change.before, change.after))
    job = f"{name} ({change.config.label})"
    return [job, before, after, percent(change.ratio), change.interval, str(change.attempts), direction]
