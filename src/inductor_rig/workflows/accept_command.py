"""The one `accept` command that settles what is red in a run."""

from dataclasses import asdict
from pathlib import Path

from inductor_rig.analysis.gates.earlier import EarlierResults
from inductor_rig.analysis.gates.items import Aspect, State
from inductor_rig.analysis.gates.judge import AcceptCommand, GateReport
from inductor_rig.locations import EXPECTED
from inductor_rig.reporting.repro_commands import shown_path
from inductor_rig.results.formats.expected_tables import stack_folder, table_path
from inductor_rig.results.records import Config
from inductor_rig.results.runs import Run
from inductor_rig.workflows.baselines import awaits_baseline, tables_of_history

_RENEWAL = "30d"


def accept_command(report: GateReport, earlier: EarlierResults, labels: Config) -> AcceptCommand | None:
    """The command, or None if accepting the run would settle nothing, as with a missed floor."""
    run, rules = report.run, report.rules
    acceptable = [item for item in report.items if item.can_accept]
    is_awaited = awaits_baseline(run, rules) and any(outcome.counted_attempts for outcome in run.outcomes)
    if run.plan.purpose.is_experiment or not (acceptable or is_awaited):
        return None
    words = ["accept"]
    for path in run.opened_from or (run.path,):
        words += ["--run", shown_path(path)]
    tables, then = _tables(report, earlier)
    words += ["--baseline", shown_path(tables)]
    if any(item.aspect is Aspect.PRESENCE for item in acceptable):
        words.append("--prune")
        if rules.history:
            words += ["--history", shown_path(Path(rules.history))]
    if any(change.red and change.expires and change.expires < earlier.today for change in report.changes):
        words += ["--expires", _RENEWAL]
    for name, value in asdict(labels).items():
        if value:
            words += [f"--{name}", value]
    rules_missed = (item for item in report.items if item.aspect is Aspect.RULE and not item.can_accept)
    if lasting := next((item for item in rules_missed if item.state is not State.HELD), None):
        then = f"{then} That does not settle this: {lasting.summary}.".lstrip()
    return AcceptCommand(tuple(words), then)


def _tables(report: GateReport, earlier: EarlierResults) -> tuple[Path, str]:
    """The folder to write into, and what to do afterwards if the run's rules would not read it."""
    rules, baseline = report.rules, earlier.baseline
    if rules.baseline:
        is_ours = baseline is None or (
            baseline.is_table and all(row.details.from_our_run for row in baseline.results)
        )
        if is_ours or (baseline and baseline.is_table and _is_named_as_ours(baseline)):
            path = Path(rules.baseline)
            return path.parent if path.is_file() else path, ""
    elif rules.history:
        return tables_of_history(Path(rules.history)), ""
    instead = " in place of --base-stack" if rules.base_stack else ""
    return EXPECTED, f"Then give later runs --baseline {EXPECTED}{instead}."


def _is_named_as_ours(tables: Run) -> bool:
    """Whether tables that were written by hand have the names under which `accept` would look for them."""
    paths = (table_path(stack_folder(tables.path, config.stack), config) for config in tables.by_config)
    return all(path.exists() for path in paths)
