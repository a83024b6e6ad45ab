"""Fetching what the rules refer to, and judging a run against it."""

import shlex
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path

from inductor_rig.analysis.gates.budget import budgeted_plan
from inductor_rig.analysis.gates.judge import GateReport, combined, judge
from inductor_rig.analysis.gates.pairs import judge_pair
from inductor_rig.analysis.gates.regressions import EarlierResults
from inductor_rig.results.formats.config_names import UNSPECIFIED, config_in_name
from inductor_rig.results.histories import open_history
from inductor_rig.results.load import is_vacant, open_run
from inductor_rig.results.merging import parts_of, planned_rules
from inductor_rig.results.records import Config
from inductor_rig.results.rules import Rules
from inductor_rig.results.runs import Plan, Run
from inductor_rig.results.scope import LeftOut
from inductor_rig.workflows.earlier_runs import Past, past_of
from inductor_rig.workflows.history import remarks_on


def judge_run(run: Run, rules: Rules, defaults: Config = UNSPECIFIED) -> GateReport:
    """`defaults` says what the names of outside files in the baseline and the history do not."""
    other_shards = map(config_in_name, run.plan.shard.whole if run.plan.shard else ())
    rules.check([*run.by_config, *other_shards])
    if rules.against:
        return judge_pair(run, rules)
    notes: list[str] = []
    past = Past()
    if rules.history:
        past = past_of(run, open_history(Path(rules.history), defaults, rules.series), rules.since)
    gaps = []
    if past.unordered:
        gaps.append(
            "the order of the history cannot be told: {} and {} record no time, "
            "so name the runs by date or number, as in 2026-01-31".format(*past.unordered)
        )
    baseline = None
    if awaits_baseline(run, rules):
        accept = shlex.join(["accept", "--run", str(run.path), "--baseline", rules.baseline or ""])
        if any(part.plan.rules.baseline == rules.baseline for part in _with_baseline(past.runs)):
            gaps.append(
                f"the baseline that earlier runs had is gone; restore it, or start anew with: {accept}"
            )
        else:
            notes.append(f"the plan's baseline does not exist yet; make this run the baseline with: {accept}")
    elif rules.baseline:
        baseline = open_run([Path(rules.baseline)], defaults)
        notes += remarks_on(baseline, "the baseline")
        gaps += _gaps_in_baseline(baseline, run)
        if baseline.path == run.path:
            notes.append("the baseline is this run itself, so no failure can be new")
    references = EarlierResults(baseline, past.runs, date.today(), (*notes, *past.notes), tuple(gaps))
    return judge(run, rules, references)


def _gaps_in_baseline(baseline: Run, run: Run) -> Iterator[str]:
    """Such a baseline would pass any timing, as if the model were new."""
    if baseline.is_ours and baseline.plan.jobs and not baseline.results:
        yield "no job of the baseline has a verdict"
    if unjudged := sum(map(LeftOut(jobs=budgeted_plan(baseline).left_out.jobs).has, run.plan.jobs)):
        yield f"the baseline's budget left out {unjudged} of these jobs, so name a whole run as the baseline"


def awaits_baseline(run: Run, rules: Rules) -> bool:
    """Only a plan's own baseline may be absent, and only if it already was when the run began."""
    plans = (part.plan for part in parts_of(run))
    awaited = any(plan.awaits_baseline and plan.rules.baseline == rules.baseline for plan in plans)
    return awaited and is_vacant(Path(rules.baseline or ""))


def _with_baseline(runs: Sequence[Run]) -> list[Run]:
    return [part for run in runs[-1:] for part in parts_of(run) if not part.plan.awaits_baseline]


def by_planned_rules(run: Run, judge_by: Callable[[Rules], GateReport]) -> GateReport:
    """Runs that were merged each keep their own gates, as a night's accuracy and its timings must."""
    parts = [(judge_by(rules), configs) for rules, configs in planned_rules(run)]
    return combined(parts) if len(parts) > 1 else parts[0][0]


def check_rules(plan: Plan, rules: Rules, folder: Path | None = None) -> None:
    """Refuse, before anything runs, whatever `judge_run` would refuse afterwards.

    `folder` is where the run will go. A history that it will be the first run of need not exist yet.
    """
    history = Path(rules.history) if rules.history else None
    if history and folder and not history.exists() and folder.resolve().is_relative_to(history):
        with tempfile.TemporaryDirectory() as empty:
            judge_run(Run(Path("planned"), plan), replace(rules, history=empty))
    else:
        judge_run(Run(Path("planned"), plan), rules)
