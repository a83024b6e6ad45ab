"""The tasks that ask which change did it."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from inductor_rig.cli import run_options as options
from inductor_rig.cli.commands import DRY_RUN, JSON, Arguments, Option, command, print_json
from inductor_rig.cli.running import chosen_in, conclude, show_forecast
from inductor_rig.errors import ExitCode, InputError
from inductor_rig.results.records import ACCURACY, PERFORMANCE

if TYPE_CHECKING:
    from inductor_rig.workflows.progress import Progress
    from inductor_rig.workflows.searches import Search

_COMPONENT = Option("component", "The component of the stack that changed, such as triton.")
_BASE_REF = Option("base_ref", "The branch or commit that the pull request is to go into.", required=True)
_HEAD_REF = Option("head_ref", "The pull request's commit, or pull/N/head.", required=True)
_BODY = Option(
    "body", "A file with the pull request's body. Default: the GitHub event's, else run ALL.", Path
)
_GOOD = Option("good", "With --component, a ref at which the jobs are good. Without, a good run.")
_BAD = Option("bad", "With --component, a later ref at which the jobs are bad. Without, a bad run.")
_BASE = Option("base", "A good run; the same as --good without --component.")
_HEAD = Option("head", "A bad run; the same as --bad without --component.")
_JOBS_FROM = Option("run", "With --component, take the jobs from this run, whatever their kind.", Path)
_SELECTING = (
    *options.STACK_OPTIONS,
    *options.JOB_OPTIONS,
    *options.HARNESS_OPTIONS,
    options.SCENARIO,
    options.DEVICE,
    *options.MACHINE_OPTIONS,
)


@command(
    replace(_COMPONENT, required=True), _BASE_REF, _HEAD_REF, _BODY, *_SELECTING, *options.VERDICT_OPTIONS
)
def pr(arguments: Arguments) -> ExitCode:
    """Compare a pull request with its merge base: accuracy, and timings in alternation."""
    from inductor_rig.cli.progress import TerminalProgress
    from inductor_rig.suites.pull_requests import EVERYTHING, Wishes, read_body, wishes_in
    from inductor_rig.workflows import ab_testing

    body = read_body(arguments.body)
    wishes = Wishes((EVERYTHING,)) if body is None else wishes_in(body)
    progress = TerminalProgress(arguments.json)
    if not (wishes.inductor or wishes.torchbench):
        progress.say(
            "The body has no line that begins with RUN_INDUCTOR: or RUN_TORCHBENCH:, so nothing is run."
        )
        if arguments.json:
            print_json({"configs": [], "verdict": "not asked"})
        return ExitCode.OK
    scenarios = (ACCURACY,) if arguments.scenario == ACCURACY else (ACCURACY, PERFORMANCE)
    request = options.request_from(arguments, *scenarios)
    refs = (arguments.base_ref, arguments.head_ref)
    proposal = ab_testing.propose(request, arguments.component, *refs, wishes, progress)
    if arguments.dry_run:
        show_forecast(replace(proposal.intent, plan=proposal.plan({})), arguments.json)
        return ExitCode.OK
    judgement = ab_testing.run(proposal, progress)
    code = conclude(judgement, arguments)
    progress.say(f"For a comment: {judgement.run.path / ab_testing.COMMENT}")
    return code


@command(
    _COMPONENT,
    _GOOD,
    _BAD,
    _BASE,
    _HEAD,
    _JOBS_FROM,
    *_SELECTING,
    options.VARIANT,
    options.OUT,
    JSON,
    DRY_RUN,
)
def bisect(arguments: Arguments) -> ExitCode:
    """Find the commit that made jobs fail or slowed them, between two refs or two runs."""
    from inductor_rig.cli.progress import TerminalProgress
    from inductor_rig.cli.search_screen import pursue, show_outline
    from inductor_rig.workflows.searches import folder_for

    progress = TerminalProgress(arguments.json)
    search = _search(arguments, progress)
    if arguments.dry_run:
        show_outline(search, arguments.json)
        return ExitCode.OK
    allotment = options.choice_from(arguments).for_devices_of(search.jobs).allotment(None)
    return pursue(search, folder_for(search, arguments.out), allotment, arguments.json)


def _search(arguments: Arguments, progress: "Progress") -> "Search":
    from inductor_rig.workflows import ends
    from inductor_rig.workflows.rerunning import stored_run

    good, bad = arguments.good or arguments.base, arguments.bad or arguments.head
    if not (good and bad):
        raise InputError(
            "A search needs two ends.", "Give --good and --bad: two runs, or refs of a --component."
        )
    if not arguments.component:
        base, head = stored_run(Path(good)), stored_run(Path(bad))
        return ends.between_runs(base, head, chosen_in(head, arguments))
    jobs = chosen_in(stored_run(arguments.run), arguments) if arguments.run else []
    request = options.request_from(arguments, arguments.scenario or ACCURACY)
    if jobs:
        request = replace(request, given={"scenarios": (ACCURACY,)})
    return ends.between_refs(request, arguments.component, good, bad, jobs, progress)
