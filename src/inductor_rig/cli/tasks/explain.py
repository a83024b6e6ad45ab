"""The task that finds where a run's failures come from."""

from dataclasses import asdict
from pathlib import Path

from inductor_rig.cli.arguments import Group, JsonArguments, optional
from inductor_rig.cli.commands import command, print_json, print_notes
from inductor_rig.cli.options.jobs import NarrowingArguments
from inductor_rig.cli.options.machine import MachineArguments
from inductor_rig.cli.parsers import latest_run, positive_number, run_path
from inductor_rig.errors import ExitCode, unknown


class ExplainArguments(NarrowingArguments, JsonArguments):
    run = optional("The run's folder. Default: reports/latest.", run_path)
    base = optional("An earlier run, against which slowdowns and a rise in the error are explained.", Path)
    limit = optional("Seconds for all of it, after which it reports what it knows.", positive_number)
    models = NarrowingArguments.models.with_help(
        "Only these models or globs, by commas. Default: all that failed."
    )
    scenario = NarrowingArguments.scenario.with_help("Only accuracy or performance jobs.")
    stack = optional("Only this stack of a matrix.", str, group=Group.JOBS)
    gpus = MachineArguments.gpus
    jobs = MachineArguments.jobs
    timeout = MachineArguments.timeout


@command
def explain(arguments: ExplainArguments) -> ExitCode:
    """Find the stage and the kernel behind each failure of a run, and write a reproducer and a bug report."""
    from inductor_rig.cli.output.progress import TerminalProgress
    from inductor_rig.cli.output.screen import show_blocks
    from inductor_rig.cli.output.slowdowns import show_slowdowns
    from inductor_rig.reporting.findings import by_cause
    from inductor_rig.reporting.run_layout import finding_item
    from inductor_rig.reporting.text import one_line
    from inductor_rig.results.load import open_run
    from inductor_rig.results.rules import Rules
    from inductor_rig.workflows.explain import explaining as explain_workflow
    from inductor_rig.workflows.resolve import MachineOptions
    from inductor_rig.workflows.resume import Rerun, stored_run
    from inductor_rig.workflows.slowdowns import Slowdowns, explain_slowdowns

    run = stored_run(arguments.run or latest_run())
    base = open_run([arguments.base]) if arguments.base else None
    machine_options = MachineOptions(gpus=arguments.gpus, jobs=arguments.jobs)
    rerun = Rerun(run.path, machine_options, Rules(), arguments.timeout)
    progress = TerminalProgress(arguments.json)
    stacks = [stack.name for stack in run.stacks]
    if arguments.stack and arguments.stack not in stacks:
        raise unknown("stack of the run", arguments.stack, stacks)
    jobs = [job for job in arguments.chosen_in(run) if arguments.stack in (None, job.config.stack)]
    slowdowns = explain_slowdowns(base, run, set(jobs)) if base else Slowdowns()
    found = explain_workflow.explain(run, jobs, rerun, progress, arguments.limit, base)
    left_out = [*((result.job, why) for result, why in found.left_out), *slowdowns.left_out]
    print_notes(
        [one_line(f"{job.model} ({job.config.label}) is not explained: {why}.") for job, why in left_out]
    )
    if arguments.json:
        print_json(
            {
                "run": str(run.path),
                "findings": [
                    *(finding.as_json(run.path) for finding in found.findings),
                    *(slowdown.as_json() for slowdown in slowdowns.found),
                ],
                "not_explained": [
                    {**asdict(job.config), "model": job.model, "why": why} for job, why in left_out
                ],
            }
        )
    elif found.findings or slowdowns.found:
        causes = by_cause((finding, run.path) for finding in found.findings)
        show_blocks(finding_item(cause, is_matrix=len(stacks) > 1) for cause in causes)
        show_slowdowns(slowdowns.found)
    elif not left_out:
        print(f"None of these jobs failed{' or is slower' if base else ''}, so there is nothing to explain.")
    return ExitCode.OK
