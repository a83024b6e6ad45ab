"""Fetching what the rules refer to, and judging a run against it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from pathlib import Path

from inductor_rig.analysis.gates import Judgement, judge
from inductor_rig.analysis.history_gate import WINDOW
from inductor_rig.analysis.matching import counterpart
from inductor_rig.analysis.references import References
from inductor_rig.errors import InputError, unknown
from inductor_rig.results.config_names import UNSAID
from inductor_rig.results.histories import PastRun, open_history
from inductor_rig.results.records import Config
from inductor_rig.results.rules import Rules
from inductor_rig.results.runs import Plan, Run
from inductor_rig.results.sources import open_run


def assess(run: Run, rules: Rules, defaults: Config = UNSAID) -> Judgement:
    """`defaults` says what the names of outside files in the baseline and the history do not."""
    rules.check(run.by_config)
    notes: list[str] = []
    baseline = open_run([Path(rules.baseline)], defaults) if rules.baseline else None
    history = _recent_history(run, Path(rules.history), rules, defaults, notes) if rules.history else []
    unplanned = not run.stacks and not run.host and run.path.is_dir()
    return judge(run, rules, References(baseline, history, date.today(), unplanned, tuple(notes)))


def check_rules(plan: Plan, rules: Rules) -> None:
    """Refuse, before anything runs, whatever `assess` would refuse afterwards."""
    assess(Run(Path("planned"), plan), rules)


def runs_since(history: Sequence[PastRun], name: str | None) -> Sequence[PastRun]:
    """`name` is a run's, or the start of one, such as a short commit id."""
    if name is None:
        return history
    names = [each.name for each in history]
    first = name if name in names else next((each for each in names if each.startswith(name)), None)
    if first is None:
        raise unknown("run of the history", name, names)
    return history[names.index(first) :]


def readable(history: Iterable[PastRun], notes: list[str]) -> Iterator[Run]:
    """One damaged night is noted, and does not make the rest of a history useless."""
    for past in history:
        try:
            yield past.read()
        except InputError as error:
            notes.append(f"{past.name} was left out of the history: {error.cause}")


def _recent_history(run: Run, path: Path, rules: Rules, defaults: Config, notes: list[str]) -> list[Run]:
    """The latest runs before `run`: enough of them to fill the window of each configuration."""
    history = runs_since(open_history(path, defaults, rules.series), rules.since)
    paths = [each.path for each in history]
    if run.path in paths:
        history = history[: paths.index(run.path)]
    own = _models(run)
    commits = _commits(run) if path.suffix == ".js" else set()
    seen: Counter[Config] = Counter()
    recent, read = [], 0
    for past in readable(reversed(history), notes):
        read += 1
        theirs = _models(past)
        shared = [config for config in own if counterpart(config, own[config], theirs)]
        is_copy = bool(run.stacks) and past.started == run.started
        if any(seen[config] < WINDOW for config in shared) and not is_copy and past.name not in commits:
            recent.append(past)
            seen.update(shared)
        if all(seen[config] >= WINDOW for config in own):
            break
    if history and not read:
        raise InputError(f"No run in {path} can be read. {notes[0]}", "Give a folder of runs, or a data.js.")
    return recent[::-1]


def _models(run: Run) -> dict[Config, set[str]]:
    return {config: {each.job.model for each in outcomes} for config, outcomes in run.by_config.items()}


def _commits(run: Run) -> set[str]:
    """As in github-action-benchmark, a commit is not its own history."""
    return {commit for result in run.results if (commit := result.details.get("commit"))}
