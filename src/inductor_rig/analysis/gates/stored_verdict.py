"""`verdict.json`: what the judge said of a run when its reports were written.

It keeps those reports from changing when the baseline does, and keeps an item open once the runs that it was
judged by have been deleted.
"""

import json
from dataclasses import dataclass, field, replace

from inductor_rig import limits
from inductor_rig.analysis.gates.items import Aspect, Item, State
from inductor_rig.analysis.gates.judge import AcceptCommand, GateReport
from inductor_rig.analysis.gates.statuses import StatusChange
from inductor_rig.analysis.gates.unsettled import KeptHistory, Unsettled
from inductor_rig.analysis.measures import Change
from inductor_rig.analysis.stack_facts import StackChange
from inductor_rig.errors import InputError
from inductor_rig.files import read_bytes, write_atomically
from inductor_rig.results.acceptances import RunMark
from inductor_rig.results.parsing import parse
from inductor_rig.results.rules import Rules
from inductor_rig.results.runs import Run
from inductor_rig.worker.protocol import to_json

NAME = "verdict.json"
FORMAT = 1


@dataclass(frozen=True)
class StoredVerdict:
    format: int
    verdict: str
    results: int
    """How many the journal had."""
    rules: Rules
    items: tuple[Item, ...]
    """Without those that held and have nothing to say."""
    changes: tuple[StatusChange, ...]
    measured: tuple[Change, ...]
    stack_changes: tuple[StackChange, ...]
    accept: AcceptCommand | None
    kept: KeptHistory = field(default_factory=KeptHistory)

    def report_of(self, run: Run) -> GateReport:
        return GateReport(
            run,
            self.rules,
            self.items,
            self.changes,
            self.measured,
            stack_changes=self.stack_changes,
            accept=self.accept,
            kept=self.kept,
        )

    def unsettled(self, run: Run, rules: Rules) -> Unsettled | None:
        """What it held against the run. None if `rules` name another baseline or history."""
        if self.rules.baseline != rules.baseline or not had_same_history(run, self.rules, rules):
            return None
        lost = (
            item.job for item in self.items if item.aspect is Aspect.PRESENCE and item.job and rules.history
        )
        # Under other limits, the earlier results still count, and what was made of them does not.
        has_same_limits = replace(self.rules, history=rules.history, min_pass=rules.min_pass) == rules
        worse = [change for change in self.measured if change.is_worse and has_same_limits]
        return Unsettled(RunMark.of(run), run.plan, worse, list(lost), self.kept)


def had_same_history(run: Run, then: Rules, now: Rules) -> bool:
    """Whether the rules that `run` was judged by chose the same earlier runs as those of `now`."""
    # The history may have moved with its runs, as to another runner's workspace.
    has_moved = bool(then.history and now.history and run.path.is_relative_to(now.history))
    return (has_moved or then.history == now.history) and (then.series, then.since) == (now.series, now.since)


def write_verdict(report: GateReport) -> None:
    stored = StoredVerdict(
        FORMAT,
        report.verdict,
        len(report.run.results),
        report.rules,
        tuple(item for item in report.items if item.summary or item.state is not State.HELD),
        report.changes,
        report.measured,
        report.stack_changes,
        report.accept,
    )
    content = to_json(stored) | {"kept": report.kept.as_json()}
    write_atomically(report.run.path / NAME, json.dumps(content) + "\n")


def read_verdict(run: Run) -> StoredVerdict | None:
    """The run's stored verdict. None if it is absent or damaged, which `has_damaged_verdict` tells apart."""
    try:
        stored = parse(StoredVerdict, json.loads(read_bytes(run.path / NAME, limits.JSON)))
    except (InputError, ValueError, RecursionError):
        return None
    figures = [figure for change in stored.measured for figure in (change.before, change.after, change.limit)]
    figures += [value for kept in stored.kept.points for value in kept.point.measurements()]
    return stored if stored.format == FORMAT and all(figure > 0 for figure in figures) else None


def has_damaged_verdict(run: Run) -> bool:
    return (run.path / NAME).exists() and read_verdict(run) is None
