"""The task that finds the commit which broke or slowed a job."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from inductor_rig.cli.commands import DRY_RUN, JSON, Arguments, Option, command
from inductor_rig.cli.options import run as options
from inductor_rig.cli.tasks.run import chosen_in
from inductor_rig.errors import ExitCode, InputError
from inductor_rig.results.records import ACCURACY

if TYPE_CHECKING:
    from inductor_rig.workflows.bisect.state import Search
    from inductor_rig.workflows.progress import Progress

_GOOD = Option("good", "With --component, a ref at which the jobs are good. Without, a good run.")
_BAD = Option("bad", "With --component, a later ref at which the jobs are bad. Without, a bad run.")
_BASE = Option("base", "A good run; the same as --good without --component.")
_HEAD = Option("head", "A bad run; the same as --bad without --component.")
_JOBS_FROM = Option("run", "With --component, take the jobs from this run, whatever their kind.", Path)
_REPRODUCER = Option(
    "reproducer", "Judge each commit by this script: exit code 0 is good, 1 is bad, and others skip it.", Path
)


@command(
    options.COMPONENT,
    _GOOD,
    _BAD,
    _BASE,
    _HEAD,
    _JOBS_FROM,
    _REPRODUCER,
    *options.COMPARING_OPTIONS,
    options.VARIANT,
    options.OUT,
    JSON,
    DRY_RUN,
)
def bisect(arguments: Arguments) -> ExitCode:
    """Find the commit that made jobs fail or slowed them, between two refs or two runs."""
    from inductor_rig.cli.output.bisect import run_search, show_search_plan
    from inductor_rig.cli.output.progress import TerminalProgress
    from inductor_rig.workflows.bisect.state import folder_for

    progress = TerminalProgress(arguments.json)
    search = _search(arguments, progress)
    if arguments.dry_run:
        show_search_plan(search, arguments.json)
        return ExitCode.OK
    resources = options.machine_options_from(arguments).for_devices_of(search.jobs).resources(None)
    return run_search(search, folder_for(search, arguments.out), resources, arguments.json)


def _search(arguments: Arguments, progress: "Progress") -> "Search":
    from inductor_rig.workflows.bisect import endpoints
    from inductor_rig.workflows.resume import stored_run

    good, bad = arguments.good or arguments.base, arguments.bad or arguments.head
    if not (good and bad):
        raise InputError(
            "A search needs two ends.", "Give --good and --bad: two runs, or refs of a --component."
        )
    if arguments.reproducer:
        return _search_by_reproducer(arguments, good, bad, progress)
    for note in _unused(arguments):
        progress.say(note)
    if not arguments.component:
        base, head = stored_run(Path(good)), stored_run(Path(bad))
        return endpoints.between_runs(base, head, chosen_in(head, arguments))
    jobs = chosen_in(stored_run(arguments.run), arguments) if arguments.run else []
    run_options = options.run_options_from(arguments, arguments.scenario or ACCURACY)
    if jobs:
        run_options = replace(run_options, given={"scenarios": (ACCURACY,)})
    return endpoints.between_refs(run_options, arguments.component, good, bad, jobs, progress)


def _search_by_reproducer(arguments: Arguments, good: str, bad: str, progress: "Progress") -> "Search":
    from inductor_rig.workflows.bisect import endpoints
    from inductor_rig.workflows.resume import stored_run

    of_jobs = (_JOBS_FROM, *options.JOB_OPTIONS, *options.HARNESS_OPTIONS, options.SCENARIO, options.VARIANT)
    for option in (*of_jobs, *(() if arguments.component else options.STACK_OPTIONS)):
        if option is not options.ENV and options.is_given(option, arguments):
            progress.say(f"{option.flag} has no effect: the reproducer is the only job.")
    run_options, script = options.run_options_from(arguments, ACCURACY), arguments.reproducer
    if arguments.component:
        return endpoints.reproducer_between_refs(
            run_options, script, arguments.component, good, bad, progress
        )
    return endpoints.reproducer_between_runs(
        run_options, script, stored_run(Path(good)), stored_run(Path(bad))
    )


def _unused(arguments: Arguments) -> Iterator[str]:
    for preferred, other in ((_GOOD, _BASE), (_BAD, _HEAD)):
        if options.is_given(preferred, arguments) and options.is_given(other, arguments):
            yield f"{other.flag} has no effect beside {preferred.flag}."
    if arguments.component and not arguments.run:
        if arguments.variant:
            yield "--variant has no effect without a stored run. --shapes and the like make a variant."
        return
    if arguments.run and not arguments.component:
        yield "--run has no effect without --component: the jobs are the bad run's."
    narrowing = (options.SUITE, options.MODELS, options.DTYPES_OPTION, options.MODES_OPTION)
    of_stack = () if arguments.component else options.STACK_OPTIONS
    for option in (*options.JOB_OPTIONS, *options.HARNESS_OPTIONS, options.TIMEOUT, *of_stack):
        if option not in narrowing and options.is_given(option, arguments):
            yield f"{option.flag} has no effect: the jobs are repeated as the stored run has them."
