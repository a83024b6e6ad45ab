"""Fetching what the rules refer to, and judging a run against it."""

from collections import Counter
from collections.abc import Callable, Sequence
from datetime import date
from itertools import takewhile
from pathlib import Path

from inductor_rig.analysis.gates.history import WINDOW
from inductor_rig.analysis.gates.judge import GateReport, combined, judge
from inductor_rig.analysis.gates.matching import fits, models_by_config
from inductor_rig.analysis.gates.pairs import judge_pair
from inductor_rig.analysis.gates.regressions import EarlierResults
from inductor_rig.results.formats.config_names import UNSPECIFIED, config_in_name
from inductor_rig.results.histories import PastRun, open_history
from inductor_rig.results.load import open_run
from inductor_rig.results.merging import parts_of, planned_rules
from inductor_rig.results.records import Config
from inductor_rig.results.rules import Rules
from inductor_rig.results.runs import Plan, Run
from inductor_rig.workflows.history import readable, remarks_on, runs_since, unreadable


def judge_run(run: Run, rules: Rules, defaults: Config = UNSPECIFIED) -> GateReport:
    """`defaults` says what the names of outside files in the baseline and the history do not."""
    other_shards = map(config_in_name, run.plan.shard.whole if run.plan.shard else ())
    rules.check([*run.by_config, *other_shards])
    if rules.against:
        return judge_pair(run, rules)
    baseline = open_run([Path(rules.baseline)], defaults) if rules.baseline else None
    notes = remarks_on(baseline, "the baseline") if baseline else []
    if baseline and baseline.path == run.path:
        notes.append("the baseline is this run itself, so no failure can be new")
    history = []
    if rules.history:
        past = runs_since(open_history(Path(rules.history), defaults, rules.series), rules.since)
        history = _recent(run, _before(run, past), notes)
    unplanned = not run.stacks and not run.host and run.path.is_dir()
    return judge(run, rules, EarlierResults(baseline, history, date.today(), unplanned, tuple(notes)))


def by_planned_rules(run: Run, judge_by: Callable[[Rules], GateReport]) -> GateReport:
    """Runs that were merged each keep their own gates, as a night's accuracy and its timings must."""
    parts = [(judge_by(rules), configs) for rules, configs in planned_rules(run)]
    return combined(parts) if len(parts) > 1 else parts[0][0]


def check_rules(plan: Plan, rules: Rules) -> None:
    """Refuse, before anything runs, whatever `judge_run` would refuse afterwards."""
    judge_run(Run(Path("planned"), plan), rules)


def _before(run: Run, history: Sequence[PastRun]) -> list[PastRun]:
    """A run inside its history is judged by what came before it."""
    places = {place for part in parts_of(run) for place in (part.path, *part.path.parents)}
    starts = [part.started for part in parts_of(run) if part.stacks and part.started]

    def is_another(past: PastRun) -> bool:
        # A copy or a published entry is known by its time, which a data.js keeps to the millisecond.
        return past.path not in places and all(abs((past.started or 0) - each) > 0.001 for each in starts)

    # As in github-action-benchmark, a commit is not its own history.
    commits = {result.details.get("commit") for result in run.results}
    return [each for each in takewhile(is_another, history) if each.name not in commits]


def _recent(run: Run, history: Sequence[PastRun], notes: list[str]) -> list[Run]:
    """Enough of the latest runs of each series to fill the window of each configuration."""
    own = models_by_config(run)
    recent, read, noted = [], 0, len(notes)
    for series in dict.fromkeys(each.series for each in history):
        seen: Counter[Config] = Counter()
        for past in readable((each for each in reversed(history) if each.series == series), notes):
            read += 1
            theirs = models_by_config(past).items()
            if wanted := [c for c in own if seen[c] < WINDOW and any(fits(c, own[c], *t) for t in theirs)]:
                recent.append(past)
                seen.update(wanted)
            if all(seen[config] == WINDOW for config in own):
                break
    if not read and len(notes) > noted:
        raise unreadable(notes[-1])
    return recent[::-1]
