"""The task that finds the commit which broke or slowed a job."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from inductor_rig.cli.arguments import DryRunArguments, JsonArguments, Option, optional
from inductor_rig.cli.commands import command
from inductor_rig.cli.options.jobs import ModelArguments, NarrowingArguments
from inductor_rig.cli.options.machine import StackArguments
from inductor_rig.cli.parsers import absolute_path, run_path
from inductor_rig.cli.tasks.replay import CorpusArguments
from inductor_rig.errors import ExitCode, InputError

if TYPE_CHECKING:
    from inductor_rig.workflows.bisect.state import Search
    from inductor_rig.workflows.progress import Progress


def _repository(text: str) -> str:
    from inductor_rig.stacks.source.addresses import is_path

    return str(absolute_path(text)) if is_path(text) else text


class BisectArguments(ModelArguments, CorpusArguments, NarrowingArguments, JsonArguments, DryRunArguments):
    component = optional("The component of the stack that changed, such as triton.", str)
    good = optional("With --component, a ref or version at which jobs are good. Without, a good run.", str)
    bad = optional("With --component, a later one at which they are bad. Without, a bad run.", str)
    repo = optional(
        "A repository or clone, in which to go on from the first bad version to its commit.", _repository
    )
    run = optional("With --component, take the jobs from this run, whatever their kind.", run_path)
    reproducer = optional(
        "Judge each commit by this script: exit code 0 is good, 1 is bad, and others skip it.", Path
    )


@command
def bisect(arguments: BisectArguments) -> ExitCode:
    """Find the commit or version that made jobs fail or slowed them, between two refs, versions or runs."""
    from inductor_rig.cli.output.bisect import run_search, show_search_plan
    from inductor_rig.cli.output.progress import TerminalProgress
    from inductor_rig.workflows.bisect import endpoints
    from inductor_rig.workflows.bisect.state import begun

    progress = TerminalProgress(arguments.json)
    search = _search(arguments, progress)
    if arguments.repo:
        search = endpoints.going_on_in(search, arguments.repo, progress)
    if arguments.dry_run:
        show_search_plan(search, arguments.json)
        return ExitCode.OK
    resources = arguments.machine_options().for_devices_of(search.jobs).resources(None)
    return run_search(*begun(search, arguments.out), resources, arguments.json)


def _search(arguments: BisectArguments, progress: "Progress") -> "Search":
    from inductor_rig.results.records import ACCURACY
    from inductor_rig.workflows.bisect import endpoints
    from inductor_rig.workflows.resume import stored_run

    good, bad = arguments.good, arguments.bad
    if not (good and bad):
        raise InputError(
            "A search needs two ends.",
            "Give --good and --bad: two runs, or refs or versions of a --component.",
        )
    if arguments.reproducer:
        return _search_by_reproducer(arguments, arguments.reproducer, good, bad, progress)
    for note in _unused(arguments):
        progress.say(note)
    if not arguments.component:
        base, head = stored_run(Path(good)), stored_run(_run_named(bad))
        return endpoints.between_runs(base, head, arguments.chosen_in(head))
    jobs = arguments.chosen_in(stored_run(arguments.run)) if arguments.run else []
    run_options = arguments.run_options(arguments.scenario or ACCURACY)
    if jobs:
        run_options = replace(run_options, given={"scenarios": (ACCURACY,)})
    elif arguments.corpus:
        run_options = arguments.for_replay(run_options)
    ends = endpoints.Ends.of(run_options, arguments.component, good, bad)
    return endpoints.between_ends(run_options, ends, jobs, progress)


def _search_by_reproducer(
    arguments: BisectArguments, script: Path, good: str, bad: str, progress: "Progress"
) -> "Search":
    from inductor_rig.results.records import ACCURACY
    from inductor_rig.workflows.bisect import endpoints
    from inductor_rig.workflows.resume import stored_run

    own = BisectArguments
    kept = (own.env.name, own.timeout.name)
    unused: list[Option[Any]] = [own.run, own.plan, own.scenario, own.variant]
    unused += [option for option in arguments.selecting_options() if option.name not in kept]
    if not arguments.component:
        unused += StackArguments.options()
    for option in arguments.given_among(*unused):
        progress.say(f"{option.flag} has no effect: the reproducer is the only job.")
    run_options = arguments.run_options(ACCURACY)
    if arguments.component:
        ends = endpoints.Ends.of(run_options, arguments.component, good, bad)
        return endpoints.reproducer_between_ends(run_options, script, ends, progress)
    return endpoints.reproducer_between_runs(
        run_options, script, stored_run(Path(good)), stored_run(_run_named(bad))
    )


def _unused(arguments: BisectArguments) -> Iterator[str]:
    """A note for each option that has no effect on this kind of search."""
    if arguments.component and not arguments.run:
        if arguments.variant:
            yield "--variant has no effect without a stored run. --shapes and the like make a variant."
        return
    if arguments.run and not arguments.component:
        yield "--run has no effect without --component: the jobs are the bad run's."
    narrowing = {option.name for option in NarrowingArguments.options()}
    unused = [BisectArguments.plan]
    unused += [option for option in arguments.selecting_options() if option.name not in narrowing]
    if not arguments.component:
        unused += StackArguments.options()
    for option in arguments.given_among(*unused):
        yield f"{option.flag} has no effect: the jobs are repeated as the stored run has them."


def _run_named(bad: str) -> Path:
    try:
        return run_path(bad)
    except ValueError as error:
        raise InputError(f"--bad cannot be {bad[:80]!r}.", f"Give {error}.") from None
