"""The A/B of a pull request, as Markdown for a comment on it."""

from inductor_rig.analysis.gates.judge import Judgement
from inductor_rig.analysis.gates.pairs import ungated_changes
from inductor_rig.analysis.stats.timing import SMALLEST_CHANGE, TimingChange
from inductor_rig.reporting.markdown import escaped, summary, table

# GitHub refuses a comment of more than 65,536 characters.
_LIMIT = 60_000


def comment(judgement: Judgement) -> str:
    run, rules = judgement.run, judgement.run.plan.rules
    limit = rules.alert_threshold or SMALLEST_CHANGE
    judged = sorted(judgement.timings, key=lambda each: -each.ratio)
    rows = [_row(each, each.model, _verdict(each, limit)) for each in judged]
    rows += [_row(each, f"{each.model}: {each.measure}", "not gated") for each in ungated_changes(run, rules)]
    headline, _, rest = summary(judgement).partition("\n\n")
    changes = [
        f"{escaped(e.component)}: {escaped(e.before or 'none')} → {escaped(e.after or 'none')}"
        for e in judgement.stack_changes
    ]
    headings = ["Job", "Base", "Head", "Change", "95% interval", "Runs", ""]
    blocks = [headline, *changes, *table(headings, rows), rest]
    # A name from the pull request must not notify anyone.
    text = "\n\n".join(blocks).replace("@", "@\u200b")
    return text if len(text) <= _LIMIT else text[:_LIMIT].rpartition("\n\n")[0] + "\n\n*Cut short.*\n"


def _verdict(change: TimingChange, limit: float) -> str:
    if change.verdict == "same":
        return "too noisy to tell" if change.high > limit else "same"
    return "❌ slower" if change.verdict == "slower" else "faster"


def _row(change: TimingChange, name: str, verdict: str) -> list[str]:
    before, after = (f"{value:.4g} {change.unit}".strip() for value in (change.before, change.after))
    interval = f"{change.low - 1:+.1%} to {change.high - 1:+.1%}"
    job = escaped(f"{name} ({change.config.label})")
    return [job, before, after, f"{change.ratio - 1:+.1%}", interval, str(change.attempts), verdict]
