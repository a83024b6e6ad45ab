"""Making a run's statuses, counts and measurements the expected ones."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from pathlib import Path

from inductor_rig.analysis.compare import stack_names
from inductor_rig.analysis.gates.earlier import ConfigPast, EarlierResults
from inductor_rig.analysis.gates.expected_jobs import ExpectedJobs
from inductor_rig.analysis.gates.items import State
from inductor_rig.analysis.gates.matching import models_by_config
from inductor_rig.analysis.program_causes import by_cause
from inductor_rig.errors import InfrastructureError, InputError, unknown
from inductor_rig.files import write_atomically
from inductor_rig.locations import EXPECTED
from inductor_rig.results.acceptances import Acceptance, RunMark, read_acceptances, write_acceptances
from inductor_rig.results.formats.config_names import UNSPECIFIED
from inductor_rig.results.formats.expected_tables import ExpectedTable, open_table
from inductor_rig.results.histories import open_history
from inductor_rig.results.journal import MANIFEST
from inductor_rig.results.load import is_vacant, open_run
from inductor_rig.results.merging import absent_from, gaps_in, origin_of_config, parts_of
from inductor_rig.results.model_patterns import matching
from inductor_rig.results.records import Config, Outcome, StatusClass
from inductor_rig.results.rules import Rules
from inductor_rig.results.runs import Run
from inductor_rig.results.scope import Purpose
from inductor_rig.results.variants import legend
from inductor_rig.workflows.accepted_rows import Remarks, accepted_row, is_disturbed
from inductor_rig.workflows.baselines import tables_of_history
from inductor_rig.workflows.earlier_runs import past_of
from inductor_rig.workflows.gate import from_stored_verdicts

_NO_PLAN = "-"
"""In the place of a plan, for a configuration that options chose."""


@dataclass(frozen=True)
class AcceptOptions:
    """What to accept, and what to write beside each model that does not pass."""

    models: Sequence[str] = ()
    """Names or globs; empty for all. A model that is named is written anew even if its status is the same."""
    stack: str | None = None
    flaky: bool = False
    prune: bool = False
    """Retire the models and the configurations that the run was expected to have, and lacks."""
    history: Path | None = None
    """Where else to look for those."""
    reason: str = ""
    link: str = ""
    expires: date | None = None


@dataclass(frozen=True)
class Update:
    old: ExpectedTable
    new: ExpectedTable
    acceptance: Acceptance | None
    """For the log. None if there is nothing to log."""
    undecided: tuple[str, ...] = ()
    """The models that have no verdict, or only a disturbed timing, and so nothing to accept."""

    @cached_property
    def changed(self) -> list[str]:
        old, new = (
            {model: {name: cell for name, cell in row.items() if cell} for model, row in table.rows.items()}
            for table in (self.old, self.new)
        )
        return sorted(model for model in {**old, **new} if old.get(model) != new.get(model))


def default_folder(run: Run, history: Path | None) -> Path:
    """The usual folder, unless the gate would read a history's own tables in its place."""
    if history:
        return tables_of_history(history)
    rules = run.plan.rules
    if rules.history and not rules.baseline and (own := tables_of_history(Path(rules.history))).is_dir():
        return own
    return EXPECTED


def plan_updates(
    run: Run, folder: Path, options: AcceptOptions, defaults: Config = UNSPECIFIED
) -> list[Update]:
    if options.flaky and not options.models:
        raise InputError("--flaky would exempt every model.", "Name the flaky ones with --models.")
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is not a folder.", "Give --baseline the folder that holds the tables.")
    if (folder / MANIFEST).exists():
        raise InputError(f"{folder} is a run.", "Give --baseline a folder for the tables.")
    run = by_cause(run)
    configs = _configs(run, options.stack)
    if not any(outcome.counted_attempts for config in configs for outcome in run.by_config[config]):
        place = f"{options.stack} in {run.path}" if options.stack else run.path
        raise InfrastructureError(
            f"No job of {place} has a verdict, so there is nothing to accept.",
            "Resume it, or name another run with --run.",
        )
    tables = _tables(run, folder, configs)
    expected_jobs = ExpectedJobs(run, Rules(), _earlier(run, folder, options, defaults))
    models = models_by_config(run)
    lost = {
        config: expected_jobs.lost_models(
            ConfigPast(config, models[config], expected_jobs.earlier, is_named=False)
        )
        for config in tables
    }
    known = {model for config in tables for model in (*models[config], *tables[config].rows, *lost[config])}
    options = replace(options, models=sorted(matching(options.models, known, str(run.path))))
    updates = [_update(run, table, config, options, lost[config]) for config, table in tables.items()]
    updates = [_as_first_of_its_stack(update, run) if _is_copy(update.old) else update for update in updates]
    if options.prune and not options.models:
        updates += _retired_configs(expected_jobs, folder)
    return updates


def write_updates(updates: Sequence[Update], folder: Path) -> None:
    """Write the tables, and then the log, which must never vouch for figures that were not written."""
    logged = read_acceptances(folder)
    latest = {entry.config: entry for entry in logged}
    acceptances = [update.acceptance for update in updates if update.acceptance]
    new = [entry for entry in acceptances if latest.get(entry.config) != entry]
    # A stack that gets its own table now takes no part in what the shared one accepts now.
    new.sort(key=lambda entry: not entry.config.stack)
    try:
        for update in updates:
            is_renamed = update.old.path != update.new.path
            is_relabelled = update.old.rows and (update.new.plan != update.old.plan or is_renamed)
            if update.new.rows and (update.changed or is_relabelled):
                write_atomically(update.new.path, update.new.text())
        for update in updates:
            if update.old.rows and (not update.new.rows or update.old.path != update.new.path):
                update.old.path.unlink(missing_ok=True)
        if new:
            write_acceptances(folder, [*logged, *new])
    except OSError as error:
        raise InputError(
            f"Cannot write to {folder}: {error.strerror}.", "Choose another folder with --baseline."
        ) from error


def _configs(run: Run, stack: str | None) -> list[Config]:
    stacks = sorted({config.stack for config in run.by_config})
    if stack is not None and stack not in stacks:
        raise unknown("stack", stack, stacks)
    order = ["", *stack_names(run)]
    chosen = (config for config in run.by_config if stack in (None, config.stack))
    return sorted(chosen, key=lambda config: order.index(config.stack))


def _tables(run: Run, folder: Path, configs: Sequence[Config]) -> dict[Config, ExpectedTable]:
    """The table to update for each configuration.

    A stack that has its own keeps it. Of the others, the first that has a verdict takes the shared table,
    and each of the rest begins its own as a copy of that.
    """
    log, models = EarlierResults(acceptances=read_acceptances(folder)), models_by_config(run)
    without_verdict = [
        config for config in configs if not any(outcome.counted_attempts for outcome in run.by_config[config])
    ]
    tables, taken = {}, set()
    for config in sorted(configs, key=lambda config: config in without_verdict):
        own = open_table(folder, config, config.stack)
        if own.path.exists() or log.has_logged_own_table(config, models[config]):
            tables[config] = own
        elif config.series in taken:
            tables[config] = replace(open_table(folder, config), path=own.path, stack=config.stack)
        else:
            tables[config] = open_table(folder, config)
            taken.add(config.series)
    return tables


def _is_copy(table: ExpectedTable) -> bool:
    return bool(table.stack) and not table.path.exists()


def _as_first_of_its_stack(update: Update, run: Run) -> Update:
    """The update that makes a stack's own table. It is always logged, as the stack leaves the shared one."""
    covers_nothing = Acceptance(update.new.config, RunMark.of(run), len(update.new.rows), skip=("*",))
    acceptance = (update.acceptance or covers_nothing) if update.new.rows else None
    return replace(update, old=replace(update.old, rows={}), acceptance=acceptance)


def _earlier(run: Run, folder: Path, options: AcceptOptions, defaults: Config) -> EarlierResults:
    """The tables and the history that show which jobs the run lacks. Empty unless some are to be retired."""
    acceptances = read_acceptances(folder)
    if not options.prune and not (options.models and options.history):
        return EarlierResults()
    history: Sequence[Run] = ()
    stored = Path(run.plan.rules.history) if run.plan.rules.history else None
    if path := options.history or (stored if stored and stored.exists() else None):
        history = past_of(run, open_history(path, defaults), None).runs
    tables = None if is_vacant(folder) else open_run([folder], defaults)
    unsettled, _ = from_stored_verdicts(run, history, None)
    return EarlierResults(tables, history, acceptances=acceptances, unsettled=unsettled)


def _update(
    run: Run, table: ExpectedTable, config: Config, options: AcceptOptions, lost: Collection[str]
) -> Update:
    outcomes = run.by_config[config]
    ran = {outcome.job.model for outcome in outcomes}
    if options.models:
        retired = {*table.rows, *lost}.intersection(options.models) - ran
    else:
        # A shard that was not given still has its models. Where their names are unknown, any may be one.
        absent = set(absent_from(run).get(config, ()))
        retired = set(lost) - absent if options.prune and "" not in absent else set()
    rows = {model: row for model, row in table.rows.items() if model not in retired}
    remarks = Remarks(
        options.reason, options.link, options.expires, options.flaky, is_named=bool(options.models)
    )
    named = set(options.models)
    chosen = [outcome for outcome in outcomes if not named or outcome.job.model in named]
    undecided = []
    for outcome in chosen:
        model, has_verdict = outcome.job.model, outcome.result.status_class is not StatusClass.MISSING
        if has_verdict:
            rows[model] = accepted_row(outcome, rows.get(model, {}), remarks)
        if not has_verdict or is_disturbed(outcome):
            undecided.append(model)
    spelled = [f"# {' '.join(note.split())}" for note in legend(outcome.job for outcome in outcomes)]
    comments = {**table.comments, "": list(dict.fromkeys([*table.comments.get("", ()), *spelled]))}
    new = replace(table, rows=rows, comments=comments, plan=_plan_of(run, config, table.plan))
    covered = {outcome.job.model for outcome in chosen}.difference(undecided)
    acceptance = None
    pruned = options.prune or bool(retired)
    if (covered or retired) and (pruned or any(map(_has_figures, chosen))):
        acceptance = Acceptance(replace(config, stack=table.stack), RunMark.of(run), len(rows), pruned=pruned)
        if (
            options.models
            or gaps_in(run)
            or any(part.plan.purpose is not Purpose.NIGHT for part in parts_of(run))
        ):
            acceptance = replace(acceptance, models=tuple(sorted([*covered, *retired])))
        else:
            acceptance = replace(acceptance, skip=tuple(undecided))
    return Update(table, new.under_own_name(), acceptance, tuple(undecided))


def _has_figures(outcome: Outcome) -> bool:
    """Whether it has figures. Only those are set against a history, so bare statuses need no log."""
    return bool(outcome.result.metrics or outcome.result.details.audit)


def _plan_of(run: Run, config: Config, stated: str) -> str:
    """The plan whose runs owe the configuration. Empty where the run cannot say."""
    if stated not in ("", _NO_PLAN):
        return stated
    is_chosen = any(
        part.plan.name and not part.plan.inferred for part in parts_of(run) if config in part.by_config
    )
    return origin_of_config(run, config) or (_NO_PLAN if is_chosen else stated)


def _retired_configs(expected_jobs: ExpectedJobs, folder: Path) -> Iterator[Update]:
    baseline = expected_jobs.earlier.baseline
    with_own_table = [config for config in baseline.by_config if config.stack] if baseline else []
    for config, (_, state) in expected_jobs.absent_configs.items():
        if state is not State.HELD:
            table = open_table(folder, config)
            acceptance = Acceptance(config, RunMark.of(expected_jobs.run), rows=0, pruned=True)
            yield Update(table, replace(table, rows={}), acceptance)
            for other in with_own_table:
                if other.series == config.series:
                    own = open_table(folder, config, other.stack)
                    yield Update(own, replace(own, rows={}), acceptance=None)
