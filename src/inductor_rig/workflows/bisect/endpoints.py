"""The two ends of a search, and its jobs: from two refs or versions of a component, or from two runs."""

import re
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.version import InvalidVersion, Version

from inductor_rig.analysis.compare import compare
from inductor_rig.analysis.gates.statuses import Kind
from inductor_rig.devices.gpus import Gpu
from inductor_rig.errors import InputError
from inductor_rig.results.records import ACCURACY, Job, StatusClass, on_stack
from inductor_rig.results.runs import Run
from inductor_rig.results.settings import ModelSettings
from inductor_rig.stacks.lock.locked import LockedStack
from inductor_rig.stacks.lock.locking import lock
from inductor_rig.stacks.lock.varying import at_commit, at_version
from inductor_rig.stacks.provision import provide
from inductor_rig.stacks.source import git, history
from inductor_rig.stacks.spec.files import Stack
from inductor_rig.stacks.spec.schema import ONEAPI
from inductor_rig.suites import reproducer
from inductor_rig.suites.planning import make_plan, requirements_for
from inductor_rig.suites.selection import Selection, Target
from inductor_rig.workflows.bisect.state import Search
from inductor_rig.workflows.bisect.versions import has_later_version
from inductor_rig.workflows.new_run import RunOptions, plan_in, stacks_for, validate_run
from inductor_rig.workflows.progress import Progress
from inductor_rig.workflows.resolve import resolve


def with_ref(run_options: RunOptions, component: str, ref: str) -> RunOptions:
    """The request with the stack's `component` taken from git, at `ref`."""
    git.check_ref(ref)
    return _with(run_options, component, f"commit={ref}")


def _with(run_options: RunOptions, component: str, setting: str) -> RunOptions:
    require_built_stack(run_options, component)
    overrides = (*run_options.machine_options.overrides, f"{component}.{setting}")
    return replace(run_options, machine_options=replace(run_options.machine_options, overrides=overrides))


def require_built_stack(run_options: RunOptions, component: str) -> None:
    """Refuse options under which the stack's `component` cannot be varied."""
    if run_options.machine_options.python:
        raise InputError(
            "--python is used as it is, so nothing in it can be varied.", "Give --stack instead."
        )
    if not component.replace("-", "_").isidentifier():
        raise InputError(
            f"{component[:80]!r} is not a component's name.", "Give one such as torch or triton."
        )


def only_stack(stacks: Sequence[Stack]) -> Stack:
    if len(stacks) != 1:
        raise InputError("The stack is a matrix, and only one thing may vary here.", "Name one member of it.")
    return stacks[0]


@dataclass(frozen=True)
class Ends:
    """Two refs of a component, or two of its versions."""

    component: str
    good: str
    bad: str
    are_versions: bool

    @classmethod
    def of(cls, run_options: RunOptions, component: str, good: str, bad: str) -> "Ends":
        """They are versions if they look so, unless the stack has the component from a repository."""
        require_built_stack(run_options, component)
        if component == ONEAPI:
            raise InputError("oneapi has no index or repository to search.", "Run a matrix of its versions.")
        given = only_stack(stacks_for(run_options)).components.get(component)
        is_built = given is not None and given.from_source
        are_versions = not is_built and _is_version(good) and _is_version(bad)
        if not is_built and _is_version(good) != _is_version(bad):
            raise InputError(
                f"Of {good[:80]} and {bad[:80]}, one is a version and one is not.",
                "Give two versions, as in 2.13.0, or two git refs, as in v2.13.0.",
            )
        if not are_versions:
            git.check_ref(good)
        return cls(component, good, bad, are_versions)

    def at_bad_end(self, run_options: RunOptions) -> RunOptions:
        if self.are_versions:
            return _with(run_options, self.component, f"version={self.bad}")
        return with_ref(run_options, self.component, self.bad)

    def search(self, newer: LockedStack, progress: Progress) -> Search:
        """The search from the good end to `newer`, with no jobs yet."""
        if not self.are_versions:
            return Search(_older(newer, self.component, self.good, self.bad, progress), newer, ())
        older = at_version(newer, self.component, self.good, progress.say)
        if not has_later_version(older, newer, self.component):
            raise InputError(
                f"{self.bad} is not a later version than {self.good}.",
                "--good is the older version, and --bad the newer. What follows a + gives no order: "
                "for two builds of one version, give their commits.",
            )
        return Search(older, newer, (), self.component)


def _is_version(text: str) -> bool:
    """Whether it is a version as an index has it. With a `v` it is a tag, and seven digits a commit."""
    try:
        Version(text)
    except InvalidVersion:
        return False
    return text[0].isdigit() and not re.fullmatch(r"[0-9a-f]{7,}", text)


def between_ends(run_options: RunOptions, ends: Ends, jobs: Sequence[Job], progress: Progress) -> Search:
    """A search between two refs or versions. Without `jobs`, it takes those that the request selects."""
    spec = validate_run(replace(ends.at_bad_end(run_options), out=None))
    for note in spec.selection.notes:
        progress.say(note)
    needed = {name for job in jobs for name in job.settings.requirements}
    newer = lock(
        only_stack(spec.resolved.stacks), sorted(needed) or requirements_for(spec.selection), progress.say
    )
    search = ends.search(newer, progress)
    if not jobs:
        with ExitStack() as keep:
            plan = spec.plan or plan_in(spec, {newer.name: keep.enter_context(provide(newer, progress.say))})
        jobs = plan.jobs
    return replace(search, jobs=_unlabelled(jobs))


def going_on_in(search: Search, repo: str, progress: Progress) -> Search:
    """The search with the repository of its wheels, fetched now so that a wrong one shows at once."""
    if not any(has_later_version(search.good, search.bad, name) for name in search.bad.components):
        raise InputError("--repo goes with two versions.", "For two refs, give --set COMPONENT.repo=URL.")
    git.resolve_ref(repo, "HEAD", progress.say)
    return replace(search, repo=repo)


def _older(newer: LockedStack, component: str, good: str, bad: str, progress: Progress) -> LockedStack:
    repo, last = newer.components[component].repo, newer.components[component].commit
    first = git.resolve_ref(repo, good, progress.say)
    if history.merge_base(repo, first, last) in ("", last):
        raise InputError(
            f"{bad} has no history after {good}.", "--good is the older commit, and --bad the newer."
        )
    return at_commit(newer, component, first, progress.say)


def reproducer_between_ends(run_options: RunOptions, script: Path, ends: Ends, progress: Progress) -> Search:
    resolved = resolve(ends.at_bad_end(run_options).machine_options)
    job = _reproducer_job(run_options, script, resolved.gpu)
    newer = lock(only_stack(resolved.stacks), job.settings.requirements, progress.say)
    return replace(ends.search(newer, progress), jobs=(job,))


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
