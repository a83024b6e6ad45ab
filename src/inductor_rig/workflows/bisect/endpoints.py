"""The two ends of a search, and its jobs: from two refs of one component, or from two runs."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from inductor_rig.analysis.compare import compare
from inductor_rig.analysis.gates.statuses import Kind
from inductor_rig.devices.gpus import Gpu
from inductor_rig.errors import InputError
from inductor_rig.results.records import ACCURACY, Job, StatusClass, on_stack
from inductor_rig.results.runs import Run
from inductor_rig.results.settings import ModelSettings
from inductor_rig.stacks.lock.locked import LockedStack
from inductor_rig.stacks.lock.locking import lock
from inductor_rig.stacks.lock.varying import at_commit
from inductor_rig.stacks.provision import provide
from inductor_rig.stacks.source import git, history
from inductor_rig.stacks.spec.files import Stack
from inductor_rig.suites import reproducer
from inductor_rig.suites.planning import make_plan, requirements_for
from inductor_rig.suites.selection import Selection, Target
from inductor_rig.workflows.bisect.state import Search
from inductor_rig.workflows.new_run import RunOptions, RunSpec, plan_in, validate_run
from inductor_rig.workflows.progress import Progress
from inductor_rig.workflows.resolve import resolve


def with_ref(run_options: RunOptions, component: str, ref: str) -> RunOptions:
    """The request with the stack's `component` taken from git, at `ref`."""
    git.check_ref(ref)
    if run_options.machine_options.python:
        raise InputError(
            "--python is used as it is, so no commit of it can be built.", "Give --stack instead."
        )
    if not component.replace("-", "_").isidentifier():
        raise InputError(
            f"{component[:80]!r} is not a component's name.", "Give one such as torch or triton."
        )
    overrides = (*run_options.machine_options.overrides, f"{component}.commit={ref}")
    return replace(run_options, machine_options=replace(run_options.machine_options, overrides=overrides))


def only_stack(spec: RunSpec) -> Stack:
    return _only(spec.resolved.stacks)


def _only(stacks: Sequence[Stack]) -> Stack:
    if len(stacks) != 1:
        raise InputError("The stack is a matrix, and only one thing may vary here.", "Name one member of it.")
    return stacks[0]


def between_refs(
    run_options: RunOptions, component: str, good: str, bad: str, jobs: Sequence[Job], progress: Progress
) -> Search:
    """A search between two refs. Without `jobs`, it takes those that the request selects."""
    git.check_ref(good)
    spec = validate_run(replace(with_ref(run_options, component, bad), out=None))
    for note in spec.selection.notes:
        progress.say(note)
    needed = {name for job in jobs for name in job.settings.requirements}
    newer = lock(only_stack(spec), sorted(needed) or requirements_for(spec.selection), progress.say)
    older = _older(newer, component, good, bad, progress)
    if not jobs:
        with ExitStack() as keep:
            plan = spec.plan or plan_in(spec, {newer.name: keep.enter_context(provide(newer, progress.say))})
        jobs = plan.jobs
    return Search(older, newer, _unlabelled(jobs))


def _older(newer: LockedStack, component: str, good: str, bad: str, progress: Progress) -> LockedStack:
    repo, last = newer.components[component].repo, newer.components[component].commit
    first = git.resolve_ref(repo, good, progress.say)
    if history.merge_base(repo, first, last) in ("", last):
        raise InputError(
            f"{bad} has no history after {good}.", "--good is the older commit, and --bad the newer."
        )
    return at_commit(newer, component, first, progress.say)


def reproducer_between_refs(
    run_options: RunOptions, script: Path, component: str, good: str, bad: str, progress: Progress
) -> Search:
    git.check_ref(good)
    resolved = resolve(with_ref(run_options, component, bad).machine_options)
    job = _reproducer_job(run_options, script, resolved.gpu)
    newer = lock(_only(resolved.stacks), job.settings.requirements, progress.say)
    return Search(_older(newer, component, good, bad, progress), newer, (job,))


def reproducer_between_runs(run_options: RunOptions, script: Path, base: Run, head: Run) -> Search:
    """A search with a script. The runs give only their stacks, and the device unless an option names one."""
    good, bad = _stacks_of(base, head)
    machine_options = run_options.machine_options
    if not machine_options.devices:
        machine_options = machine_options.for_devices_of(head.plan.jobs)
    gpu = machine_options.resources(None).gpus[0]
    return Search(good, bad, (_reproducer_job(run_options, script, gpu),))


def _reproducer_job(run_options: RunOptions, script: Path, gpu: Gpu) -> Job:
    """The script's job. It belongs to no plan, whose suites and gates are about other jobs."""
    heeded = {name: value for name, value in run_options.given.items() if name in ("timeout", "variables")}
    selection = Selection(
        plan="bisect",
        scenarios=(ACCURACY,),
        device=gpu.device,
        harness=reproducer.NAME,
        suites=(str(script),),
        **heeded,
    )
    plan = make_plan(selection, [Target("", gpu)])
    assert plan is not None
    return plan.jobs[0]


def between_runs(base: Run, head: Run, chosen: Sequence[Job]) -> Search:
    """A search for the `chosen` jobs that newly fail in `head`, or else are slower in it."""
    good, bad = _stacks_of(base, head)
    configs = compare(base, head, allow_unlike=True).configs
    broken = {
        (change.config, change.model)
        for compared in configs
        for change in compared.statuses
        # A search needs a good end, so a failure that only became another is none of these.
        if change.kind is Kind.NEW_FAILURE
        and not (change.was and StatusClass.of(change.was) is StatusClass.FAILED)
    }
    timings = (timing for compared in configs for timing in compared.timings)
    slower = {(timing.config, timing.model) for timing in timings if timing.direction == "slower"}
    for changed in (broken, slower):
        if jobs := [job for job in chosen if (job.config, job.model) in changed]:
            return Search(good, bad, _unlabelled(jobs))
    raise InputError(
        f"No job newly fails or is slower in {head.path}.", "Are the two runs in the right order?"
    )


def _stacks_of(base: Run, head: Run) -> tuple[LockedStack, LockedStack]:
    good, bad = map(_stack_of, (base, head))
    if good.digest == bad.digest:
        raise InputError(
            "Both runs have the same stack.", "Try the job with repro --repeat: it may be flaky."
        )
    return good, bad


def _stack_of(run: Run) -> LockedStack:
    if len(run.stacks) != 1 or "components" not in run.stacks[0].source:
        raise InputError(
            f"{run.path} did not run on one stack that the tool built.", "Give --component and two refs."
        )
    return LockedStack.from_document(run.stacks[0].source)


def _unlabelled(jobs: Sequence[Job]) -> tuple[Job, ...]:
    return tuple(dict.fromkeys(on_stack(_without_recording(job), "") for job in jobs))


def _without_recording(job: Job) -> Job:
    """The job, such that the kernels of a bad commit stay out of its run's corpus."""
    if not isinstance(job.settings, ModelSettings):
        return job
    return replace(job, settings=replace(job.settings, options=replace(job.settings.options, record=None)))
