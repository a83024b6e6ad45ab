"""The fixed list of jobs that a selection stands for."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from inductor_rig import limits
from inductor_rig.errors import InputError
from inductor_rig.results.model_patterns import files_reached, matching, rejoined
from inductor_rig.results.records import Job
from inductor_rig.results.run_secrets import hidden
from inductor_rig.results.runs import Plan, Shard
from inductor_rig.results.scope import Purpose, values_of
from inductor_rig.results.settings import ImpossibleSettings, SkipListedSettings, is_uncollected
from inductor_rig.suites import replay
from inductor_rig.suites.registry import harness
from inductor_rig.suites.selection import Selection, Target


def requirements_for(selection: Selection) -> tuple[str, ...]:
    chosen = harness(selection.harness)
    names = {name for suite in selection.suites for name in chosen.requirements(suite, selection)}
    if replay.is_added_to(selection):
        names.update(replay.requirements(replay.NAME, selection))
    return tuple(sorted(names))


def typical_jobs(selection: Selection, targets: Sequence[Target]) -> list[Job]:
    """Jobs whose imports are those of a plan that has yet to be listed."""
    return [job for target in targets if (job := harness(selection.harness).typical_job(selection, target))]


def make_plan(selection: Selection, targets: Sequence[Target]) -> Plan | None:
    """The fixed list of jobs, or None if some of it can only be known once the stacks are built."""
    chosen = harness(selection.harness)
    listings = [chosen.jobs(suite, selection, target) for target in targets for suite in selection.suites]
    if None in listings:
        return None
    if replay.is_added_to(selection):
        listings += [replay.jobs(replay.NAME, selection, target) for target in targets]
        # The plan's own list is of models.
        selection = replace(selection, models=selection.models and (*selection.models, "triton_*"))
    requirements, variables = requirements_for(selection), dict(selection.variables)
    listed: list[Job] = []
    for own, alike in groupby((job for jobs in listings for job in jobs or ()), lambda job: job.settings):
        settings = hidden(
            replace(own, requirements=requirements, timeout=selection.timeout, variables=variables)
        )
        listed += [Job(job.config, job.model, settings) for job in alike]
    for job, count in Counter(listed).items():
        if count > 1:
            raise InputError(f"Two suites are both called {job.config.suite}.", "Rename one of them.")
    reasons = dict.fromkeys(chosen.impossible(selection))
    all_are_impossible = reasons and not listed
    wanted = () if all_are_impossible else _possible(_narrowed(listed, selection))
    if not wanted and selection.keyword:
        raise InputError(f"No test matches -k {selection.keyword!r}.", "Check the expression.")
    if not wanted and any(isinstance(job.settings, SkipListedSettings) for job in listed):
        raise InputError("The skip list leaves nothing to run.", "Name an operator in full with --models.")
    if not wanted:
        raise InputError("None of these jobs can exist.", " ".join(reasons))
    if len(wanted) > limits.JOBS:
        raise InputError(
            f"The plan has {len(wanted):,} jobs. The limit of a run, with its shards, is {limits.JOBS:,}.",
            "Split its suites or its stacks over several runs.",
        )
    names = {job.model for job in listed}
    left_out = replace(
        selection.left_out,
        only=values_of(selection.left_out.only, _possible(listed)),
        models=rejoined(selection.left_out.models, names),
        skip=rejoined(selection.left_out.skip, names),
        skip_listed=tuple(job for job in listed if isinstance(job.settings, SkipListedSettings)),
    )
    plan = Plan(
        wanted,
        selection.plan,
        selection.rules,
        purpose=Purpose.NARROWED if left_out.chooses_models or left_out.skip else Purpose.NIGHT,
        left_out=left_out,
        awaits_baseline=selection.awaits_baseline,
        unused_skips=tuple(chosen.unused_skips(selection, listed)),
    )
    return plan if selection.shard is None else _shard(plan, *selection.shard)


def _possible(jobs: Sequence[Job]) -> tuple[Job, ...]:
    return tuple(job for job in jobs if not isinstance(job.settings, ImpossibleSettings))


def _narrowed(jobs: Sequence[Job], selection: Selection) -> tuple[Job, ...]:
    names = {job.model for job in jobs}
    place = ", ".join(selection.suites)
    # The tests that a pattern asks for may be in a file that could not be collected.
    uncollected = {job.model for job in jobs if is_uncollected(job.settings)}
    chosen = matching(selection.models, names, place) | files_reached(selection.models, uncollected)
    wanted = (chosen or names) - matching(selection.skip, names, place)
    if not wanted:
        raise InputError(f"There is nothing to run in {place}.", "Check what is skipped.")
    return tuple(job for job in jobs if job.model in wanted)


def _shard(plan: Plan, index: int, count: int) -> Plan:
    """Part `index` of the plan.

    Jobs are dealt out longest first, by the shipped guesses: what a host has learnt differs between hosts.
    """

    def rank(job: Job) -> tuple[float, str, str]:
        return (-job.settings.estimate.seconds, job.config.stem, job.model)

    # A job stays with its twins on the other stacks of a matrix, so that they share their hardware.
    ranks = sorted(set(map(rank, plan.jobs)))
    mine = set(ranks[index::count])
    whole = Counter(stem for _, stem, _ in ranks)
    return replace(
        plan,
        jobs=tuple(job for job in plan.jobs if rank(job) in mine),
        shard=Shard(index, count, dict(whole)),
        other_shards=tuple(job for job in plan.jobs if rank(job) not in mine),
    )
