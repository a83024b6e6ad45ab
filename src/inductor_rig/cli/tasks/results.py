"""The tasks that judge results which already exist. They need no stack and no GPU."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from inductor_rig.cli.arguments import (
    DryRunArguments,
    Group,
    JsonArguments,
    merged,
    optional,
    repeated,
    required,
    switch,
)
from inductor_rig.cli.commands import command, print_json, print_notes
from inductor_rig.cli.github_actions import tell_run, tell_verdict
from inductor_rig.cli.options.gate import GateArguments, LabelArguments, ResultsArguments, RuleArguments
from inductor_rig.cli.parsers import absolute_path, latest_run, name_list, one_of, run_path
from inductor_rig.errors import ExitCode, InfrastructureError, InputError
from inductor_rig.locations import EXPECTED, LATEST

if TYPE_CHECKING:
    from inductor_rig.results.runs import Run

_METRICS: tuple[Literal["latency", "compile_time", "memory"], ...] = ("latency", "compile_time", "memory")
NOTES_SHOWN = 5
"""How many of a dashboard's notes are printed. Its first page has them all."""


@command
def gate(arguments: GateArguments) -> ExitCode:
    """Judge a run: exit 0 if every gate holds, 4 if one fails, 5 if the run is incomplete."""
    from inductor_rig.workflows.gate import by_planned_rules, judge_run

    run = arguments.open_run()
    given, defaults = arguments.rules(), arguments.labels()
    gate_report = by_planned_rules(run, lambda stored: judge_run(run, stored.overridden_by(given), defaults))
    tell_run(gate_report)
    if arguments.json:
        print_json(gate_report.as_json())
    else:
        from inductor_rig.cli.output.verdict import show_gate_report

        show_gate_report(gate_report)
    return gate_report.exit_code


def _expiry(text: str) -> date:
    try:
        days = text.strip().removesuffix("d")
        day = date.today() + timedelta(int(days)) if text.endswith("d") else date.fromisoformat(text.strip())
        if day >= date.today():
            return day
    except (ValueError, OverflowError):
        pass
    raise ValueError("a day that is not past, as YYYY-MM-DD, or a number of days, as in 30d")


class AcceptArguments(ResultsArguments, DryRunArguments, JsonArguments):
    baseline = optional(
        f"The folder of tables to update. Default: the history's, or else {EXPECTED}.", absolute_path
    )
    history = optional(
        "The history that the run is gated by, whose lost models --prune retires.", absolute_path
    )
    models = merged(
        "Only these models: names or globs, separated by commas. One that the run lacks is retired.",
        name_list,
    )
    reason = optional("Why the failures are accepted.", str)
    link = optional("Where the accepted failures are tracked.", str)
    expires = optional("The last day on which the failures are accepted: YYYY-MM-DD, or 30d.", _expiry)
    flaky = switch("Let the models in --models pass or fail.")
    prune = switch("Retire the models and configurations that the run should have had, and lacks.")
    stack = optional("Accept only this stack of a matrix.", str)


@command
def accept(arguments: AcceptArguments) -> ExitCode:
    """Make a run's statuses and timings the expected ones, for `gate --baseline` or `--history`."""
    from inductor_rig.cli.output.changes import show_updates
    from inductor_rig.workflows.accept import AcceptOptions, default_folder, plan_updates, write_updates

    options = AcceptOptions(
        models=arguments.models,
        stack=arguments.stack,
        flaky=arguments.flaky,
        prune=arguments.prune,
        history=arguments.history,
        reason=arguments.reason or "",
        link=arguments.link or "",
        expires=arguments.expires,
    )
    run = arguments.open_run()
    folder = arguments.baseline or default_folder(run, arguments.history)
    updates = plan_updates(run, folder, options, arguments.labels())
    if not arguments.dry_run:
        write_updates(updates, folder)
    if arguments.json:
        tables = [{"path": str(u.new.path), "changed": u.changed, "undecided": u.undecided} for u in updates]
        print_json({"written": not arguments.dry_run, "tables": tables, "notes": list(run.notes)})
    else:
        print_notes(run.notes)
        show_updates(updates, written=not arguments.dry_run)
    return ExitCode.OK


class CompareArguments(LabelArguments, JsonArguments):
    base = repeated("The earlier run, folder or file.", Path)
    head = repeated(f"The later run. Default: {LATEST}.", run_path)
    run = repeated("A matrix, two of whose stacks are compared.", run_path)
    base_stack = optional("The stack of a matrix to take as the base. Default: the first of two.", str)
    head_stack = optional("The stack of a matrix to take as the head. Default: the second of two.", str)
    allow_unlike = replace(RuleArguments.allow_unlike, group=Group.GENERAL)
    all = switch("List every shared model, not only those that changed.")


@command
def compare(arguments: CompareArguments) -> ExitCode:
    """Set two runs or stacks side by side: versions, statuses, latency, compile time and memory."""
    from inductor_rig.analysis.compare import compare as compare_runs

    base, head, paths = _sides(arguments)
    failed_builds = _failed_builds([base, head])
    notes = [*failed_builds, *arguments.label_notes(paths)]
    compared = compare_runs(base, head, arguments.allow_unlike)
    if arguments.json:
        print_json({**compared.as_json(), "notes": [*compared.notes, *notes]})
    else:
        from inductor_rig.cli.output.changes import show_comparison

        show_comparison(compared, every_model=arguments.all)
        print_notes(notes)
    return ExitCode.INCOMPLETE if failed_builds else ExitCode.OK


def _failed_builds(runs: "Sequence[Run]") -> list[str]:
    return [
        f"In {run.name} the stack {stack.name} was not built: {stack.failure}"
        for run in runs
        for stack in run.stacks
        if stack.failure
    ]


def _open_side(paths: Sequence[Path], arguments: CompareArguments) -> "Run":
    """One side of a comparison. It is refused if a failed build has left one of its stacks without jobs."""
    from inductor_rig.analysis.compare import stack_names
    from inductor_rig.results.load import open_run

    run = open_run(paths, arguments.labels())
    lacks_jobs = any(stack.name not in stack_names(run) for stack in run.stacks)
    if lacks_jobs and (failed_builds := _failed_builds([run])):
        raise InfrastructureError("\n".join(failed_builds), "Compare runs whose stacks were built.")
    return run


def _sides(arguments: CompareArguments) -> "tuple[Run, Run, list[Path]]":
    """The base, the head, and what was read for them."""
    from inductor_rig.analysis.compare import only_stack, two_stacks

    stacks = (arguments.base_stack, arguments.head_stack)
    if arguments.run and (arguments.base or arguments.head):
        raise InputError("--run gives both sides, so it takes no --base or --head.", "Leave one kind out.")
    if not arguments.base:
        if arguments.head or not (arguments.run or any(stacks)):
            raise InputError("--base is required.", "Give the earlier run, or a matrix as --run.")
        paths = list(arguments.run or [latest_run()])
        return *two_stacks(_open_side(paths, arguments), *stacks), paths
    sides = (arguments.base, arguments.head or [latest_run()])
    runs = (_open_side(paths, arguments) for paths in sides)
    base, head = (only_stack(run, name) if name else run for run, name in zip(runs, stacks, strict=True))
    return base, head, [path for paths in sides for path in paths]


class HistoryArguments(LabelArguments, JsonArguments):
    history = required(RuleArguments.history.help, absolute_path)
    series = replace(RuleArguments.series, group=Group.GENERAL)
    since = replace(RuleArguments.since, group=Group.GENERAL)


class TrendArguments(HistoryArguments):
    metric = optional(
        "What to follow: latency (with the statuses), compile_time or memory. Default: latency.",
        one_of("metric", *_METRICS),
    )
    models = merged("Only these models: names or globs, separated by commas.", name_list)
    all = switch("List every event with all of its models, however long that is.")


@command
def trend(arguments: TrendArguments) -> ExitCode:
    """Find the lasting steps and status changes in a history, and the first run of each."""
    from inductor_rig.workflows.trend import find_trend

    history = arguments.history
    found, notes = find_trend(
        history,
        arguments.labels(),
        arguments.series,
        arguments.since,
        arguments.metric or "latency",
        arguments.models,
    )
    notes += arguments.label_notes([history])
    if arguments.json:
        print_json({**found.as_json(), "notes": notes})
    else:
        from inductor_rig.cli.output.trend import show_trend

        show_trend(found, notes, everything=arguments.all)
    return ExitCode.OK


class DashboardArguments(HistoryArguments):
    history = HistoryArguments.history.with_help(
        "The nights to show: a folder of runs or of CSV folders, or a data.js."
    )
    to = required("The folder for the site, which starts at index.html.", absolute_path)
    baseline = optional(
        f"The tables of accepted failures. Default: the last night's baseline, or else {EXPECTED}.",
        absolute_path,
    )
    title = optional("The site's heading. Default: the name of the history.", str)
    reproducers = switch("Also copy the reproducers of `explain`, which can hold your source and weights.")


@command
def dashboard(arguments: DashboardArguments) -> ExitCode:
    """Build a static site over many nights, which needs no server or network."""
    from inductor_rig.reporting.text import counted
    from inductor_rig.workflows.dashboard import DashboardOptions, build_dashboard

    history, baseline = arguments.history, arguments.baseline
    choices = (arguments.series, arguments.since, arguments.title, arguments.reproducers)
    built = build_dashboard(DashboardOptions(history, arguments.to, arguments.labels(), baseline, *choices))
    notes = [*built.notes, *arguments.label_notes([history])]
    tell_verdict(built.verdict, built.heading)
    if arguments.json:
        print_json({**vars(built), "index": str(built.index), "notes": notes})
    else:
        print_notes(notes[-NOTES_SHOWN:])
        extent = f"{counted(built.nights, 'night')} of {counted(built.configurations, 'configuration')}"
        print(f"{extent}, {counted(built.broken, 'job')} broken now: {built.index}")
        print(f"{built.verdict.upper()}: {built.heading}")
    return ExitCode.OK
