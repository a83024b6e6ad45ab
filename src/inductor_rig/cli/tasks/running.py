"""The tasks that run jobs."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from inductor_rig.cli.arguments import Group, JsonArguments, optional
from inductor_rig.cli.commands import command, print_json, print_notes
from inductor_rig.cli.github_actions import set_run_outputs, tell_run
from inductor_rig.cli.options.gate import RuleArguments
from inductor_rig.cli.options.jobs import (
    DEFAULT_EXPLAIN_LIMIT,
    ExplainingArguments,
    ModelArguments,
    NarrowingArguments,
    RunArguments,
)
from inductor_rig.cli.options.machine import MachineArguments, StackArguments
from inductor_rig.cli.parsers import latest_run, run_path, whole_number
from inductor_rig.errors import ExitCode, InputError

if TYPE_CHECKING:
    from inductor_rig.analysis.gates.judge import GateReport
    from inductor_rig.workflows.new_run import RunOptions
    from inductor_rig.workflows.resume import Rerun
    from inductor_rig.workflows.stored_command import StoredCommand


class ModelRunArguments(ModelArguments, RunArguments, ExplainingArguments):
    export = optional(
        "Also add the CSVs and logs to this inductor_log, which commands may share.", Path, group=Group.OUTPUT
    )


def _run_models(arguments: ModelRunArguments, *scenarios: str) -> ExitCode:
    run_options = arguments.run_options(*scenarios)
    return start(run_options, arguments, arguments.explain, arguments.explain_limit, arguments.export)


@command
def accuracy(arguments: ModelRunArguments) -> ExitCode:
    """Check compiled models against a higher-precision reference, on every GPU at once."""
    from inductor_rig.results.records import ACCURACY

    return _run_models(arguments, ACCURACY)


@command
def perf(arguments: ModelRunArguments) -> ExitCode:
    """Time compiled models against eager: compiled together, timed alone."""
    from inductor_rig.results.records import PERFORMANCE

    return _run_models(arguments, PERFORMANCE)


@command
def nightly(arguments: ModelRunArguments) -> ExitCode:
    """Accuracy and performance on one stack, as one run."""
    from inductor_rig.results.records import ACCURACY, PERFORMANCE

    return _run_models(arguments, ACCURACY, PERFORMANCE)


class RerunArguments(MachineArguments, RuleArguments, ExplainingArguments, JsonArguments):
    run = optional("The run's folder. Default: reports/latest.", run_path)

    def rerun(self) -> "Rerun":
        from inductor_rig.workflows.resume import Rerun

        return Rerun(self.run or latest_run(), self.machine_options(), self.rules(), self.timeout)


@command
def resume(arguments: RerunArguments) -> ExitCode:
    """Run the jobs of a stopped run that have no verdict yet, or go on with a stopped search."""
    from inductor_rig.cli.output.bisect import run_search
    from inductor_rig.cli.output.progress import TerminalProgress
    from inductor_rig.workflows import resume as resume_workflow
    from inductor_rig.workflows.bisect import state as search_state
    from inductor_rig.workflows.stored_command import stored_command

    rerun = arguments.rerun()
    if (rerun.folder / search_state.SEARCH).exists():
        search = search_state.read_search(rerun.folder)
        unused = arguments.given_among(
            *StackArguments.options(),
            MachineArguments.timeout,
            *RuleArguments.options(),
            *ExplainingArguments.options(),
        )
        print_notes([f"{option.flag} has no effect: a search goes on as it began." for option in unused])
        resources = rerun.resources(search.jobs)
        return run_search(search, rerun.folder.resolve(), resources, arguments.json)
    if stored := stored_command(rerun.folder):
        return _begin_again(stored, rerun.folder.resolve(), arguments)
    gate_report = resume_workflow.resume(rerun, TerminalProgress(arguments.json))
    return conclude(gate_report, arguments, arguments.json, arguments.explain, arguments.explain_limit)


def _begin_again(stored: "StoredCommand", folder: Path, arguments: RerunArguments) -> ExitCode:
    """Give the command whose stack was not built again, with the options of `resume` on top."""
    from inductor_rig.cli.tasks import fuzz, kernels, pr, replay, unit_tests

    tasks = (
        accuracy,
        perf,
        nightly,
        kernels.kernels,
        kernels.bench,
        replay.replay,
        unit_tests.unit_tests,
        fuzz.fuzz,
        pr.pr,
    )
    task = next((task for task in tasks if task.__name__ == stored.name), None)
    if task is None:
        raise InputError(f"{folder} was not begun by a command that runs jobs.", "Start a new run.")
    unused = arguments.given_among(*StackArguments.options())
    print_notes([f"{option.flag} has no effect: a run goes on with its own stack." for option in unused])
    left_out = {RerunArguments.run.name, *(option.name for option in unused)}
    own = {name: value for name, value in arguments.as_typed.items() if name not in left_out}
    return task.run_with({**stored.options, **own, "json": arguments.json, "out": str(folder)})


class ReproArguments(NarrowingArguments, RerunArguments):
    run = RerunArguments.run.with_help("The run's folder, or a bundle. Default: reports/latest.")
    models = NarrowingArguments.models.with_help(
        "The models to repeat, by commas. Default: those that failed, or else the slower ones."
    )
    repeat = optional("How many times to run each job. Default: 1.", whole_number(1))
    budget = ModelArguments.budget.with_help("Repeat only the most telling of these jobs that fit this time.")
    compile_modes = ModelArguments.compile_modes.with_help(
        "The run's jobs of these compile modes, else new ones."
    )
    audit = ModelArguments.audit.with_help("on, report or off, instead of the run's setting.")
    batch_size = ModelArguments.batch_size.with_help(
        "Time the shipped models at another batch size than the run's."
    )
    backend = ModelArguments.backend.with_help(
        "Another torch.compile backend than the run's, or FILE.py:FUNCTION."
    )
    env = ModelArguments.env.with_help(
        "NAME=VALUE, set for the jobs beside the run's own variables. Repeatable."
    )
    out = ModelArguments.out


@command
def repro(arguments: ReproArguments) -> ExitCode:
    """Repeat the failures of a run, or other jobs of it, exactly, alone and with a cold cache."""
    from inductor_rig.cli.output.progress import TerminalProgress
    from inductor_rig.results.records import ACCURACY
    from inductor_rig.workflows import resume as resume_workflow
    from inductor_rig.workflows.job_changes import JobChanges
    from inductor_rig.workflows.red_jobs import red_among, with_their_rules

    changes = JobChanges(
        backend=arguments.backend,
        variables=arguments.env,
        compile_modes=arguments.compile_modes or (),
        audit=arguments.audit,
        batch_size=arguments.batch_size,
    )
    rerun = replace(arguments.rerun(), changes=changes, budget=arguments.budget)
    progress = TerminalProgress(arguments.json)
    with resume_workflow.run_or_bundle(rerun.folder, progress.say) as run:
        jobs = arguments.chosen_in(run)
        if arguments.stack in [stack.name for stack in run.stacks]:
            jobs = [job for job in jobs if job.config.stack == arguments.stack]
            rerun = replace(rerun, machine_options=replace(rerun.machine_options, stack=None))
        if arguments.models and not arguments.scenario:
            jobs = [job for job in jobs if job.config.scenario == ACCURACY] or jobs
        rules = rerun.rules
        if not arguments.models:
            jobs, rules = red_among(run, jobs, rules)
        elif not (changes.backend or changes.batch_size or changes.compile_modes):
            jobs, rules = with_their_rules(run, jobs, rules, rerun.machine_options.names_a_stack)
        rerun = replace(rerun, rules=rules)
        gate_report = resume_workflow.repro(run, rerun, jobs, arguments.repeat or 1, arguments.out, progress)
        return conclude(gate_report, arguments, arguments.json, arguments.explain, arguments.explain_limit)


def start(
    run_options: "RunOptions",
    arguments: RunArguments,
    explain: bool = False,
    explain_limit: float | None = None,
    export_to: Path | None = None,
    additions: "Callable[[GateReport], Mapping[str, object]] | None" = None,
) -> ExitCode:
    """Run and judge. The plan can also ask for the failures to be explained.

    `additions` shows what else a task has to say before the verdict, and gives the JSON's fields for it.
    """
    from inductor_rig.cli.output.plans import show_forecast, show_names
    from inductor_rig.cli.output.progress import TerminalProgress
    from inductor_rig.workflows import export, new_run

    spec = new_run.validate_run(run_options)
    if arguments.list_jobs:
        say = TerminalProgress(json_on_stdout=True).say
        show_names(new_run.listed(spec, say, may_build=not arguments.dry_run), arguments.json)
        return ExitCode.OK
    progress = TerminalProgress(arguments.json)
    for line in filter(None, (spec.headline, spec.resolved.gpu.note, *spec.selection.notes)):
        progress.say(line)
    if arguments.dry_run:
        show_forecast(new_run.listed(spec, progress.say, may_build=False), arguments.json)
        return ExitCode.OK
    with showing_failed_build(arguments):
        gate_report = new_run.run(spec, progress)
    if export_to:
        export.export(gate_report, export_to)
    explain, explain_limit = explain or spec.selection.explain, explain_limit or spec.selection.explain_limit
    fields = additions(gate_report) if additions else {}
    return conclude(gate_report, arguments, arguments.json, explain, explain_limit, **fields)


@contextmanager
def showing_failed_build(arguments: JsonArguments) -> Iterator[None]:
    """Give the job summary and the JSON of the run that a failed build leaves. Its error ends the command."""
    from inductor_rig.reporting.reports import append_step_summary
    from inductor_rig.workflows.failed_build import FailedBuildError
    from inductor_rig.workflows.stored_command import StoredCommand, store_command

    try:
        yield
    except FailedBuildError as error:
        typed = StoredCommand(arguments.command, arguments.as_typed, str(Path.cwd()))
        store_command(typed, error.gate_report.run.path)
        append_step_summary(error.gate_report)
        set_run_outputs(error.gate_report)
        if arguments.json:
            print_json(error.gate_report.as_json())
        raise


def conclude(
    gate_report: "GateReport",
    machine: MachineArguments,
    as_json: bool,
    explain: bool,
    explain_limit: float | None,
    **fields: object,
) -> ExitCode:
    """Explain the new failures if that was asked for, then show the verdict and return its exit code."""
    if explain:
        fields["findings"] = _explain_new_failures(
            gate_report, machine, as_json, explain_limit or DEFAULT_EXPLAIN_LIMIT
        )
    elif explain_limit:
        print_notes(["--explain-limit has no effect without --explain."])
    show_verdict(gate_report, as_json, **fields)
    return gate_report.exit_code


def show_verdict(gate_report: "GateReport", as_json: bool, **fields: object) -> None:
    from inductor_rig.cli.output.verdict import show_gate_report
    from inductor_rig.reporting.reports import append_step_summary

    append_step_summary(gate_report)
    tell_run(gate_report)
    if not as_json:
        show_gate_report(gate_report)
    else:
        print_json({**gate_report.as_json(), **fields})


def _explain_new_failures(
    gate_report: "GateReport", machine: MachineArguments, as_json: bool, limit: float
) -> list[object]:
    from inductor_rig.cli.output.progress import TerminalProgress
    from inductor_rig.workflows.explain.explaining import explain_new_failures

    findings = explain_new_failures(gate_report, machine.machine_options(), TerminalProgress(as_json), limit)
    return [finding.as_json(gate_report.run.path) for finding in findings]
