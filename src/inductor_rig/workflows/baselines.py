"""Finding and reading what a person has accepted: the baseline that the rules name, or a history's tables."""

import glob
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import islice
from pathlib import Path

from inductor_rig.analysis.compare import paired_configs
from inductor_rig.analysis.gates.budget import budgeted_plan
from inductor_rig.analysis.gates.earlier import ConfigPast, EarlierResults
from inductor_rig.analysis.gates.matching import models_by_config
from inductor_rig.analysis.gates.statuses import Expectation
from inductor_rig.errors import InputError
from inductor_rig.locations import EXPECTED, REPORTS
from inductor_rig.results.acceptances import LOG, Acceptance, read_acceptances
from inductor_rig.results.formats.config_names import UNSPECIFIED
from inductor_rig.results.formats.expected_tables import is_cut_short
from inductor_rig.results.journal import MANIFEST, read_manifest
from inductor_rig.results.load import is_vacant, open_run
from inductor_rig.results.merging import gaps_in, parts_of
from inductor_rig.results.records import Config, Job
from inductor_rig.results.rules import Rules
from inductor_rig.results.runs import Plan, Run
from inductor_rig.results.scope import LeftOut
from inductor_rig.worker.protocol import PASS
from inductor_rig.workflows.history import notes_on

_MOST_NEIGHBOURS = 200


@dataclass(frozen=True)
class Baseline:
    run: Run | None = None
    acceptances: Sequence[Acceptance] = ()
    notes: Sequence[str] = ()
    gaps: Sequence[str] = ()


def tables_of_history(history: Path) -> Path:
    """The folder of tables that goes with a history: its own, or else the usual one if only that exists."""
    own = (history.parent if history.suffix == ".js" else history) / EXPECTED.name
    return EXPECTED.resolve() if not _holds_tables(own) and _holds_tables(EXPECTED) else own


def _holds_tables(folder: Path) -> bool:
    return any(folder.glob("*.csv")) or (folder / LOG).exists()


def baseline_for(
    run: Run, rules: Rules, history: Sequence[Run] = (), defaults: Config = UNSPECIFIED
) -> Baseline:
    if awaits_baseline(run, rules):
        return _awaited(run, rules, history)
    if rules.baseline:
        path = Path(rules.baseline)
        baseline = open_run([path], defaults)
        _refuse_own_baseline(run, baseline)
        paired_configs(baseline, run)
        notes = notes_on(baseline, "the baseline")
    elif rules.history and _holds_tables(path := tables_of_history(Path(rules.history))):
        notes = [f"what was accepted is read from {path}"]
        if is_vacant(path):
            return Baseline(None, read_acceptances(path), notes)
        baseline = open_run([path], defaults)
    else:
        return Baseline()
    acceptances = read_acceptances(path if path.is_dir() else path.parent) if baseline.is_table else []
    tables = sorted(path.rglob("*.csv")) if acceptances else []
    cut = (table for table in tables if is_cut_short(table))
    gaps = [*_gaps(baseline, run), *(f"the last row of {table} is cut short" for table in cut)]
    return Baseline(baseline, acceptances, notes, gaps)


def accepted_failures(plan: Plan) -> set[Job]:
    """The planned jobs that are expected not to pass."""
    run = Run(Path("planned"), plan)
    earlier = EarlierResults(baseline_for(run, plan.rules).run)
    if earlier.baseline is None:
        return set()
    found = set()
    for config, models in models_by_config(run).items():
        for model, outcome in ConfigPast(config, models, earlier, is_named=False).baseline.items():
            expected = Expectation.of(outcome)
            if expected and expected.status != PASS and not expected.has_expired(date.today()):
                found.add(Job(config, model))
    return found


def _refuse_own_baseline(run: Run, baseline: Run) -> None:
    is_inside = any(part.path.is_relative_to(path) for part in parts_of(run) for path in baseline.opened_from)
    is_copy = any(
        ours.is_ours and ours.started and (ours.started, ours.results) == (theirs.started, theirs.results)
        for ours in parts_of(run)
        for theirs in parts_of(baseline)
    )
    # One of the files that make up the run, or the CSVs that were written from it.
    is_own_file = not baseline.is_table and any(
        not theirs.is_ours and theirs.path.is_relative_to(ours.path)
        for ours in parts_of(run)
        for theirs in parts_of(baseline)
    )
    if is_inside or is_copy or is_own_file:
        raise InputError(
            f"The baseline {baseline.path} is the run that is being judged, so nothing could differ.",
            "Name an earlier run, or the tables that `accept` writes.",
        )


def _gaps(baseline: Run, run: Run) -> Iterator[str]:
    """The baseline's gaps, with which a model that it lacks would pass for a new one."""
    for gap in gaps_in(baseline):
        yield f"in the baseline: {gap}"
    if baseline.is_ours and not any(outcome.counted_attempts for outcome in baseline.outcomes):
        yield "no job of the baseline has a verdict"
    left_out = LeftOut(jobs=budgeted_plan(baseline).left_out.jobs)
    if left_out.jobs and (unjudged := sum(map(left_out.has, run.plan.jobs))):
        yield f"the baseline's budget left out {unjudged} of these jobs, so name a whole run as the baseline"


def awaits_baseline(run: Run, rules: Rules) -> bool:
    """Whether the plan's own baseline is absent, and already was when the run began."""
    plans = (part.plan for part in parts_of(run))
    awaited = any(plan.awaits_baseline and plan.rules.baseline == rules.baseline for plan in plans)
    return awaited and is_vacant(Path(rules.baseline or ""))


def _awaited(run: Run, rules: Rules, history: Sequence[Run]) -> Baseline:
    """In the place of an absent baseline: a note on a plan's first run, and a gap after that."""
    jobs = set(run.plan.jobs)
    for earlier in _earlier_runs(run, history):
        if earlier.plan.rules.baseline == rules.baseline and not jobs.isdisjoint(earlier.plan.jobs):
            if earlier.plan.awaits_baseline:
                return Baseline(
                    gaps=[f"the plan's baseline {rules.baseline} still does not exist, as for {earlier.name}"]
                )
            return Baseline(gaps=[f"the baseline that earlier runs had is gone: {rules.baseline}"])
    return Baseline(
        notes=[f"the plan's baseline {rules.baseline} does not exist yet, as this is its first run"]
    )


def _earlier_runs(run: Run, history: Sequence[Run]) -> Iterator[Run]:
    """The runs of the history, and those that lie beside the run, beside its folder, or in `reports/`."""
    yield from (part for night in reversed(history) for part in parts_of(night))
    if run.started is None:
        return
    places = (
        (run.path.parent, "*"),
        (REPORTS, "*"),
        (run.path.parent.parent, f"*/{glob.escape(run.path.name)}"),
    )
    for folder, pattern in places:
        for manifest in islice(folder.glob(f"{pattern}/{MANIFEST}"), _MOST_NEIGHBOURS):
            try:
                other = read_manifest(manifest.parent)
            except InputError:
                continue
            is_built = not any(stack.failure for stack in other.stacks)
            if is_built and (other.started or 0) < run.started and not other.plan.purpose.is_experiment:
                yield other
