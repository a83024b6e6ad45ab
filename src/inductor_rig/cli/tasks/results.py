"""The tasks that judge results which already exist. They need no stack and no GPU."""

from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from inductor_rig.cli.commands import (
    DRY_RUN,
    JSON,
    Arguments,
    Option,
    command,
    name_list,
    one_of,
    print_json,
    print_notes,
)
from inductor_rig.cli.options.gate import (
    ALLOW_UNLIKE,
    CONFIG_OPTIONS,
    GATE_OPTIONS,
    HISTORY,
    RUN,
    SERIES,
    SINCE,
    absolute_path,
    defaults_from,
    label_notes,
    rules_from,
    run_from,
)
from inductor_rig.errors import ExitCode, InputError
from inductor_rig.locations import LATEST

if TYPE_CHECKING:
    from inductor_rig.results.runs import Run

EXPECTED = Path("reports/expected")
NOTES_SHOWN = 5
"""Of a dashboard, whose first page has them all."""


@command(RUN, *GATE_OPTIONS, *CONFIG_OPTIONS, JSON)
def gate(arguments: Arguments) -> ExitCode:
    """Judge a run: exit 0 if every gate holds, 4 if one fails, 5 if the run is incomplete."""
    from inductor_rig.workflows.gate import by_planned_rules, judge_run

    run = run_from(arguments, judged=True)
    given, defaults = rules_from(arguments), defaults_from(arguments)
    gate_report = by_planned_rules(run, lambda stored: judge_run(run, stored.overridden_by(given), defaults))
    if arguments.json:
        print_json(gate_report.as_json())
    else:
        from inductor_rig.cli.output.run import show_gate_report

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


@command(
    RUN,
    Option("baseline", f"The folder of tables to update. Default: {EXPECTED}.", absolute_path),
    Option(
        "models",
        "Only these models: names or globs, separated by commas. One that the run lacks loses its row.",
        name_list,
        merges=True,
    ),
    Option("reason", "Why the failures are accepted."),
    Option("link", "Where the accepted failures are tracked."),
    Option("expires", "The last day on which the failures are accepted: YYYY-MM-DD, or 30d.", _expiry),
    Option("flaky", "Let the models in --models pass or fail.", switch=True),
    Option("prune", "Remove the rows of all models that the run lacks.", switch=True),
    Option("stack", "Which stack of a matrix to accept."),
    *CONFIG_OPTIONS,
    DRY_RUN,
    JSON,
)
def accept(arguments: Arguments) -> ExitCode:
    """Make a run's statuses the expected ones, for `gate --baseline reports/expected`."""
    from inductor_rig.cli.output.changes import show_updates
    from inductor_rig.workflows.accept import Acceptance, plan_updates, write_updates

    given = {name: value for name in vars(Acceptance()) if (value := getattr(arguments, name))}
    run = run_from(arguments)
    updates = plan_updates(run, Path(arguments.baseline or EXPECTED), Acceptance(**given))
    if not arguments.dry_run:
        write_updates(updates)
    if arguments.json:
        tables = [{"path": str(u.new.path), "changed": u.changed, "undecided": u.undecided} for u in updates]
        print_json({"written": not arguments.dry_run, "tables": tables, "notes": list(run.notes)})
    else:
        print_notes(run.notes)
        show_updates(updates, written=not arguments.dry_run)
    return ExitCode.OK


@command(
    Option("base", "The earlier run, folder or file.", Path, repeatable=True),
    Option("head", f"The later run. Default: {LATEST}.", Path, repeatable=True),
    Option("run", "A matrix, two of whose stacks are compared.", Path, repeatable=True),
    Option("base_stack", "The stack of a matrix to take as the base. Default: the first of two."),
    Option("head_stack", "The stack of a matrix to take as the head. Default: the second of two."),
    ALLOW_UNLIKE,
    Option("all", "List every shared model, not only those that changed.", switch=True),
    *CONFIG_OPTIONS,
    JSON,
)
def compare(arguments: Arguments) -> ExitCode:
    """Set two runs or stacks side by side: versions, statuses, latency, compile time and memory."""
    from inductor_rig.analysis.compare import compare as compare_runs

    base, head, paths = _sides(arguments)
    notes = label_notes(arguments, paths)
    compared = compare_runs(base, head, arguments.allow_unlike)
    if arguments.json:
        print_json({**compared.as_json(), "notes": [*compared.notes, *notes]})
    else:
        from inductor_rig.cli.output.changes import show_comparison

        show_comparison(compared, every_model=arguments.all)
        print_notes(notes)
    return ExitCode.OK


def _sides(arguments: Arguments) -> "tuple[Run, Run, list[Path]]":
    """The base, the head, and what was read for them."""
    from inductor_rig.analysis.compare import only_stack, two_stacks
    from inductor_rig.results.load import open_run

    defaults, stacks = defaults_from(arguments), (arguments.base_stack, arguments.head_stack)
    if arguments.run and (arguments.base or arguments.head):
        raise InputError("--run gives both sides, so it takes no --base or --head.", "Leave one kind out.")
    if not arguments.base:
        if arguments.head or not (arguments.run or any(stacks)):
            raise InputError("--base is required.", "Give the earlier run, or a matrix as --run.")
        paths = list(arguments.run or [LATEST])
        return *two_stacks(open_run(paths, defaults), *stacks), paths
    sides = (arguments.base, arguments.head or [LATEST])
    runs = (open_run(paths, defaults) for paths in sides)
    base, head = (only_stack(run, name) if name else run for run, name in zip(runs, stacks, strict=True))
    return base, head, [path for paths in sides for path in paths]


@command(
    replace(HISTORY, required=True),
    SERIES,
    SINCE,
    Option(
        "metric",
        "What to follow: latency (with the statuses), compile_time or memory. Default: latency.",
        one_of("metric", "latency", "compile_time", "memory"),
    ),
    Option("models", "Only these models: names or globs, separated by commas.", name_list, merges=True),
    Option("all", "List every event with all of its models, however long that is.", switch=True),
    *CONFIG_OPTIONS,
    JSON,
)
def trend(arguments: Arguments) -> ExitCode:
    """Find the lasting steps and status changes in a history, and the first run of each."""
    from inductor_rig.workflows.trend import find_trend

    history = Path(arguments.history)
    found, notes = find_trend(
        history,
        defaults_from(arguments),
        arguments.series,
        arguments.since,
        arguments.metric or "latency",
        arguments.models or (),
    )
    notes += label_notes(arguments, [history])
    if arguments.json:
        print_json({**found.as_json(), "notes": notes})
    else:
        from inductor_rig.cli.output.trend import show_trend

        show_trend(found, notes, everything=arguments.all)
    return ExitCode.OK


@command(
    replace(
        HISTORY, help="The nights to show: a folder of runs or of CSV folders, or a data.js.", required=True
    ),
    Option("to", "The folder for the site, which starts at index.html.", absolute_path, required=True),
    Option(
        "baseline",
        f"The tables of accepted failures. Default: the last night's baseline, or else {EXPECTED}.",
        absolute_path,
    ),
    Option("title", "The site's heading. Default: the name of the history."),
    SERIES,
    SINCE,
    *CONFIG_OPTIONS,
    JSON,
)
def dashboard(arguments: Arguments) -> ExitCode:
    """Build a static site over many nights, which needs no server or network."""
    from inductor_rig.reporting.text import counted
    from inductor_rig.workflows.dashboard import DashboardOptions, build_dashboard

    history, baseline = Path(arguments.history), arguments.baseline and Path(arguments.baseline)
    choices = (arguments.series, arguments.since, arguments.title)
    built = build_dashboard(
        DashboardOptions(history, Path(arguments.to), defaults_from(arguments), EXPECTED, baseline, *choices)
    )
    notes = [*built.notes, *label_notes(arguments, [history])]
    if arguments.json:
        print_json({**vars(built), "index": str(built.index), "notes": notes})
    else:
        print_notes(notes[-NOTES_SHOWN:])
        extent = f"{counted(built.nights, 'night')} of {counted(built.configurations, 'configuration')}"
        print(f"{extent}, {counted(built.broken, 'job')} broken now: {built.index}")
    return ExitCode.OK
