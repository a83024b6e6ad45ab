"""Fetching what the rules refer to, and judging a run against it."""

import gc
import os
import signal
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import date
from itertools import starmap, takewhile
from pathlib import Path

from inductor_rig.analysis.gates import Judgement, combined, judge
from inductor_rig.analysis.history_gate import WINDOW
from inductor_rig.analysis.matching import fits, models_by_config
from inductor_rig.analysis.pairs import judge_pair
from inductor_rig.analysis.references import References
from inductor_rig.analysis.trends import Stretch, Trend, survey, trend
from inductor_rig.errors import InputError, unknown
from inductor_rig.results.config_names import UNSAID, config_in_name
from inductor_rig.results.histories import PastRun, open_history
from inductor_rig.results.merging import gaps_in, parts_of, planned_rules
from inductor_rig.results.records import Config
from inductor_rig.results.rules import Rules
from inductor_rig.results.runs import Plan, Run
from inductor_rig.results.sources import open_run

STRETCH = 50
READERS = 4
"""Processes for a long history, most of whose time goes into parsing samples."""

_A_HISTORY = "Give a folder with one folder or file for each run, or a data.js."


def assess(run: Run, rules: Rules, defaults: Config = UNSAID) -> Judgement:
    """`defaults` says what the names of outside files in the baseline and the history do not."""
    other_shards = map(config_in_name, run.plan.shard.whole if run.plan.shard else ())
    rules.check([*run.by_config, *other_shards])
    if rules.against:
        return judge_pair(run, rules)
    baseline = open_run([Path(rules.baseline)], defaults) if rules.baseline else None
    notes = _remarks(baseline, "the baseline") if baseline else []
    if baseline and baseline.path == run.path:
        notes.append("the baseline is this run itself, so no failure can be new")
    history = []
    if rules.history:
        past = _since(open_history(Path(rules.history), defaults, rules.series), rules.since)
        history = _recent(run, _before(run, past), notes)
    unplanned = not run.stacks and not run.host and run.path.is_dir()
    return judge(run, rules, References(baseline, history, date.today(), unplanned, tuple(notes)))


def by_planned_rules(run: Run, judge_by: Callable[[Rules], Judgement]) -> Judgement:
    """Runs that were merged each keep their own gates, as a night's accuracy and its timings must."""
    parts = [(judge_by(rules), configs) for rules, configs in planned_rules(run)]
    return combined(parts) if len(parts) > 1 else parts[0][0]


def check_rules(plan: Plan, rules: Rules) -> None:
    """Refuse, before anything runs, whatever `assess` would refuse afterwards."""
    assess(Run(Path("planned"), plan), rules)


def find_trend(
    path: Path, defaults: Config, series: str | None, since: str | None
) -> tuple[Trend, list[str]]:
    """The trend, and notes on the runs that could not be read whole."""
    if not (history := _since(open_history(path, defaults, series), since)):
        raise InputError(f"{path} holds no runs.", _A_HISTORY)
    pieces = [(history[first : first + STRETCH], first) for first in range(0, len(history), STRETCH)]
    readers = min(len(os.sched_getaffinity(0)) if sys.platform == "linux" else 1, len(pieces) // 2, READERS)
    if readers > 1:
        import multiprocessing

        with multiprocessing.Pool(readers, _prepare_reader) as pool:
            surveyed = pool.starmap(_survey, pieces, chunksize=1)
    else:
        surveyed = list(starmap(_survey, pieces))
    notes = [note for _, own in surveyed for note in own]
    if not (found := trend([stretch for stretch, _ in surveyed])).runs:
        raise _unreadable(notes[0]) if notes else InputError(f"{path} holds only experiments.", _A_HISTORY)
    return found, notes


def _survey(history: Sequence[PastRun], first_position: int) -> tuple[Stretch, list[str]]:
    notes: list[str] = []
    return survey(_readable(history, notes), first_position), notes


def _prepare_reader() -> None:
    """Signals are the parent's to handle, and records have no cycles for the collector to find."""
    gc.disable()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


def _unreadable(note: str) -> InputError:
    return InputError(f"No run of the history can be read. {note}", _A_HISTORY)


def _since(history: Sequence[PastRun], name: str | None) -> Sequence[PastRun]:
    """`name` is a run's, or the start of one, such as a short commit id."""
    if name is None:
        return history
    names = [each.name for each in history]
    first = name if name in names else next((each for each in names if each.startswith(name)), None)
    if first is None:
        raise unknown("run of the history", name, names)
    return history[names.index(first) :]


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
        for past in _readable((each for each in reversed(history) if each.series == series), notes):
            read += 1
            theirs = models_by_config(past).items()
            if wanted := [c for c in own if seen[c] < WINDOW and any(fits(c, own[c], *t) for t in theirs)]:
                recent.append(past)
                seen.update(wanted)
            if all(seen[config] == WINDOW for config in own):
                break
    if not read and len(notes) > noted:
        raise _unreadable(notes[-1])
    return recent[::-1]


def _readable(history: Iterable[PastRun], notes: list[str]) -> Iterator[Run]:
    """One damaged night is noted, and does not make the rest of a history useless."""
    for past in history:
        try:
            run = past.read()
        except InputError as error:
            notes.append(f"{past.name} is left out of the history: {error.cause}")
        else:
            if not _is_experiment(run):
                notes += _remarks(run, past.name)
                yield run


def _is_experiment(run: Run) -> bool:
    """These share `reports/` with the nights, and looking into a failure must not make it a known one."""
    return run.plan.name in ("repro", "bisect") or bool(run.plan.rules.against)


def _remarks(run: Run, name: str) -> list[str]:
    remarks = [*gaps_in(run), *run.notes]
    more = f" ({len(remarks) - 1} more; `summary` lists them)" if len(remarks) > 1 else ""
    return [f"in {name}: {remark}{more}" for remark in remarks[:1]]
