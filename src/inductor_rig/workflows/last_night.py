"""Having the judge say where a history stands, by judging its latest runs as `gate --history` would."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from inductor_rig.analysis.gates.items import Aspect, Item, State
from inductor_rig.analysis.gates.judge import (
    NO_PROGRAM_PASSED,
    NOTHING_PASSED,
    GateReport,
    only_configs,
    verdict_of,
)
from inductor_rig.analysis.gates.stored_verdict import read_verdict
from inductor_rig.analysis.nights.history import History
from inductor_rig.analysis.nights.last_night import LastNight, stops_at
from inductor_rig.analysis.nights.latest import is_retired, overdue
from inductor_rig.analysis.trends import RunFacts
from inductor_rig.errors import ExitCode, InputError
from inductor_rig.results.acceptances import read_acceptances
from inductor_rig.results.histories import PastRun
from inductor_rig.results.journal import MANIFEST
from inductor_rig.results.load import is_vacant, open_run
from inductor_rig.results.records import Config
from inductor_rig.results.rules import Rules
from inductor_rig.results.runs import Run
from inductor_rig.results.scope import Purpose
from inductor_rig.workflows.baselines import tables_of_history
from inductor_rig.workflows.gate import by_planned_rules, judge_run


def judge_last_night(history: History, runs: Sequence[PastRun], given: Rules, defaults: Config) -> LastNight:
    """Where the history of `runs` stands. Each is judged by its own rules, with `given` laid over them."""
    folder = _tables_folder(history.nights[-1].baseline, given)
    retired = {entry.config.series for entry in read_acceptances(folder) if entry.retires_all}
    late = [config for config in overdue(history) if config.series not in retired]
    gaps = [
        f"{config.label} has not run since {history.nights[history.nights_with[config][-1]].name}"
        for config in late
    ]
    gaps += _unreadable_since(history, runs)
    whole_runs = _whole_runs(history, retired)
    partial_runs = _partial_runs(history, [config for own in whole_runs.values() for config in own])
    reports = []
    for position in sorted({*whole_runs, *partial_runs}):
        facts = history.runs[position]
        configs = [*whole_runs.get(position, ()), *partial_runs.get(position, ())]
        try:
            report = _report(facts, configs, runs, given, defaults)
        except InputError as error:
            gaps.append(f"{facts.name} cannot be judged: {error.cause}")
            continue
        if position in whole_runs:
            reports.append(report)
        elif not _is_superseded(report, position, history):
            # It adds to a whole run, so it may well hold nothing but accepted failures.
            items = tuple(item for item in report.items if item not in (NOTHING_PASSED, NO_PROGRAM_PASSED))
            reports.append(replace(report, items=items))
    stop = stops_at(history.nights, _latest_start(history, whole_runs))
    return LastNight(reports, gaps, _tables(folder, defaults), stop, time.time())


def _latest_start(history: History, whole_runs: Mapping[int, Sequence[Config]]) -> float | None:
    """When the last night began. Beside regular nights, a run of some chosen models is no night."""
    runs = [history.runs[position] for position in whole_runs]
    if any(history.is_regular(config) for configs in whole_runs.values() for config in configs):
        runs = [run for run in runs if not run.left_out.chooses_models]
    return max(filter(None, (run.started for run in runs)), default=None)


def _whole_runs(history: History, retired: Collection[tuple[str, ...]]) -> dict[int, list[Config]]:
    """By position, the runs that are the last whole one of some configurations, with those."""
    found = defaultdict(list)
    last = max(history.last_whole_run.values(), default=-1)
    for config, position in history.last_whole_run.items():
        if position == last or not (config.series in retired or is_retired(history, config)):
            found[position].append(config)
    # A night whose stack was not built may have no jobs. It stands until its plan has run again.
    for position, run in history.runs.items():
        if not run.sizes and run.purpose is Purpose.NIGHT and not run.is_empty_shard:
            later = (other for at, other in history.runs.items() if at > position)
            if not any(other.plan == run.plan and other.purpose is Purpose.NIGHT for other in later):
                found[position] = []
    return found


def _partial_runs(history: History, configs: Collection[Config]) -> dict[int, set[Config]]:
    """By position, the other runs that have a job's latest result, with the configurations of those jobs."""
    found = defaultdict(set)
    for config in configs:
        for series in history.series[config]:
            for point in history.latest_results(series):
                if point.position != history.last_whole_run[config]:
                    found[point.position].add(config)
    # A run whose stack was not built may have no jobs.
    last = max(history.runs)
    if not history.runs[last].sizes:
        found[last] = set()
    return found


def _is_superseded(report: GateReport, position: int, history: History) -> bool:
    """Whether some jobs of the run did not hold, and each of them has run again since."""
    open_jobs = {
        (item.job.config.series, item.job.model)
        for item in report.items
        if item.job and item.state is not State.HELD
    }
    run_again = set()
    for config, models in history.series.items():
        for series in models:
            if (config.series, series.model) in open_jobs:
                latest = [point.position for point in history.latest_results(series)]
                if position not in latest and max(latest, default=-1) > position:
                    run_again.add((config.series, series.model))
    return bool(open_jobs) and open_jobs == run_again


def _report(
    facts: RunFacts, configs: Collection[Config], runs: Sequence[PastRun], given: Rules, defaults: Config
) -> GateReport:
    place = next(past for past in runs if _is_place_of(past, facts))
    run = _read_whole(place, defaults)
    # The entries of a data.js may share their commit, so only their order tells which came before.
    history = runs[: runs.index(place) + 1] if place.series else runs
    report = by_planned_rules(run, lambda stored: _judged(run, stored, given, defaults, history))
    wanted = {config.series for config in configs}
    own = [config for config in run.by_config if config.series in wanted]
    return report if len(own) in (0, len(run.by_config)) else only_configs(report, own)


def _judged(
    run: Run, stored: Rules, given: Rules, defaults: Config, history: Sequence[PastRun]
) -> GateReport:
    """The report by the history. It keeps the run's own floor, and passes nothing that its rules fail."""
    rules = _rules(stored, given)
    floor_decides = not (stored.baseline or stored.history or given.baseline)
    report = judge_run(run, rules, defaults, history, floor_decides)
    if report.exit_code is ExitCode.OK and _is_judged_elsewhere(run, stored):
        own_rules = replace(rules, history=stored.history, series=stored.series, since=stored.since)
        own = judge_run(run, own_rules, defaults)
        if own.exit_code is not ExitCode.OK:
            return own
    if report.exit_code is not ExitCode.OK and not (stored.history or stored.base) and _was_passed(run):
        summary = f"the reports of {run.name} say passed, as it was run without --history"
        return replace(report, items=(*report.items, Item(Aspect.EVIDENCE, _worst_state(report), summary)))
    return report


def _was_passed(run: Run) -> bool:
    verdict = read_verdict(run) if run.is_ours else None
    return verdict is not None and verdict.verdict == verdict_of(ExitCode.OK)


def _worst_state(report: GateReport) -> State:
    return next(state for state in State if state.exit_code is report.exit_code)


def _is_judged_elsewhere(run: Run, stored: Rules) -> bool:
    """Whether its own rules name a baseline alone, or a history that the run is not in, such as a data.js."""
    if not stored.history:
        return bool(stored.baseline)
    history = Path(stored.history)
    return history.exists() and not (run.path.is_relative_to(history) or (history / run.name).exists())


def _is_place_of(past: PastRun, facts: RunFacts) -> bool:
    if not past.series:
        return past.path == facts.path or past.path in facts.path.parents
    return (past.path, past.started) == (facts.path, facts.started) and all(
        config.series in facts.sizes for config in past.read().by_config
    )


def _read_whole(place: PastRun, defaults: Config) -> Run:
    """The run with all its metrics, of which a history reads only some."""
    return place.read() if place.series else open_run([place.path], defaults)


def _rules(stored: Rules, given: Rules) -> Rules:
    if stored.base_stack and not given.baseline:
        return stored
    rules = stored.overridden_by(given)
    # The run may have been made in another checkout, whose tables are those of this one.
    usual = tables_of_history(Path(given.history or ""))
    if not given.baseline and stored.baseline and not Path(stored.baseline).exists() and not is_vacant(usual):
        return replace(rules, baseline=str(usual))
    return rules


def _tables_folder(stored_baseline: str | None, given: Rules) -> Path:
    named = _rules(Rules(baseline=stored_baseline), given).baseline
    return Path(named) if named else tables_of_history(Path(given.history or ""))


def _tables(folder: Path, defaults: Config) -> Run | None:
    """The tables in `folder`. None if there are none that can be read, which the reports then say."""
    if (folder / MANIFEST).exists() or is_vacant(folder):
        return None
    try:
        return open_run([folder], defaults)
    except InputError:
        return None


def _unreadable_since(history: History, runs: Sequence[PastRun]) -> Iterator[str]:
    """Name later runs that cannot be read, so that an earlier night does not pass for the last."""
    whole = {history.runs[position].path for position in history.last_whole_run.values()}
    for later in takewhile(lambda run: run.path not in whole, reversed(runs)):
        try:
            later.read()
        except InputError as error:
            yield f"{later.name} came later, and cannot be read: {error.cause}"
