"""Making a run's statuses the expected ones."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

from inductor_rig.errors import InputError, unknown
from inductor_rig.files import write_atomically
from inductor_rig.results.formats.csv_columns import Row
from inductor_rig.results.formats.expected_tables import ExpectedTable, open_table
from inductor_rig.results.formats.harness_csv import FLAKY, as_expected
from inductor_rig.results.merging import origin_of_config, parts_of
from inductor_rig.results.model_patterns import matching
from inductor_rig.results.records import Config, Outcome, StatusClass
from inductor_rig.results.runs import Run
from inductor_rig.results.variants import legend
from inductor_rig.worker.protocol import PASS


@dataclass(frozen=True)
class Acceptance:
    """What to accept, and what to write beside each model that does not pass."""

    models: Sequence[str] = ()
    """Names or globs; empty for all. A model that is named is written anew even if its status is the same."""
    stack: str | None = None
    flaky: bool = False
    prune: bool = False
    """Remove the rows of models that the run does not have."""
    reason: str = ""
    link: str = ""
    expires: date | None = None


@dataclass(frozen=True)
class Update:
    old: ExpectedTable
    new: ExpectedTable
    undecided: tuple[str, ...]
    """The models that have no verdict, and so nothing to accept."""

    @property
    def changed(self) -> list[str]:
        old, new = (
            {model: {k: v for k, v in row.items() if v} for model, row in table.rows.items()}
            for table in (self.old, self.new)
        )
        return sorted(model for model in {**old, **new} if old.get(model) != new.get(model))


def plan_updates(run: Run, folder: Path, acceptance: Acceptance) -> list[Update]:
    if acceptance.flaky and not acceptance.models:
        raise InputError("--flaky would exempt every model.", "Name the flaky ones with --models.")
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is not a folder.", "Give --baseline the folder that holds the tables.")
    tables = {config: open_table(folder, config) for config in _configs(run, acceptance.stack)}
    known = {each.job.model for config in tables for each in run.by_config[config]}
    known.update(model for table in tables.values() for model in table.rows)
    models = sorted(matching(acceptance.models, known, str(run.path)))
    acceptance = replace(acceptance, models=models)
    if acceptance.prune and not models and any(part.plan.left_out.jobs for part in parts_of(run)):
        raise InputError(
            "--prune would retire the models that did not fit this run's budget.", "Prune by a whole run."
        )
    return [
        _update(table, run.by_config[config], acceptance, origin_of_config(run, config))
        for config, table in tables.items()
    ]


def write_updates(updates: Sequence[Update]) -> None:
    for update in updates:
        try:
            if update.changed or (update.old.rows and update.new.plan != update.old.plan):
                write_atomically(update.new.path, update.new.text())
        except OSError as error:
            cause = f"Cannot write {update.new.path}: {error.strerror}."
            raise InputError(cause, "Choose another folder with --baseline.") from error


def _configs(run: Run, stack: str | None) -> list[Config]:
    stacks = sorted({config.stack for config in run.by_config})
    if stack is not None and stack not in stacks:
        raise unknown("stack", stack, stacks)
    configs = [config for config in run.by_config if stack in (None, config.stack)]
    if len({config.series for config in configs}) < len(configs):
        raise InputError(f"The run has several stacks: {', '.join(stacks)}.", "Choose one with --stack.")
    return configs


def _update(table: ExpectedTable, outcomes: Sequence[Outcome], acceptance: Acceptance, plan: str) -> Update:
    ran = {outcome.job.model for outcome in outcomes}
    gone = set(acceptance.models or (table.rows if acceptance.prune else ())) - ran
    rows = {model: row for model, row in table.rows.items() if model not in gone}
    undecided = []
    for outcome in outcomes:
        model = outcome.job.model
        if acceptance.models and model not in acceptance.models:
            continue
        if outcome.result.status_class is StatusClass.MISSING:
            undecided.append(model)
        else:
            rows[model] = _row(outcome, rows.get(model, {}), acceptance)
    spelled = [f"# {' '.join(note.split())}" for note in legend(each.job for each in outcomes)]
    comments = {**table.comments, "": list(dict.fromkeys([*table.comments.get("", ()), *spelled]))}
    return Update(
        table, replace(table, rows=rows, comments=comments, plan=table.plan or plan), tuple(undecided)
    )


def _row(outcome: Outcome, old: Row, acceptance: Acceptance) -> Row:
    result = outcome.result
    status = FLAKY if acceptance.flaky or outcome.flaky else as_expected(result.status)
    # One night either way does not show that a flaky model has settled.
    if not acceptance.models and (old.get("status") == FLAKY or old.get("status") == status != PASS):
        return old
    row = {**old, "name": outcome.job.model, "status": status}
    for name in ("graph_breaks", "calls_captured"):
        count = result.value(name) if status == PASS else None
        row[name] = "" if count is None else f"{count:.0f}"
    given = {
        "reason": " ".join(acceptance.reason.split()),
        "link": acceptance.link.strip(),
        "expires": str(acceptance.expires or ""),
    }
    if status == PASS:
        return row if old.get("status") == PASS else row | dict.fromkeys(given, "")
    return row | {name: text or old.get(name, "") for name, text in given.items()}
