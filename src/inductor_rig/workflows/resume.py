"""Going back to a stored run: finishing it, or repeating some of its jobs."""

import json
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from inductor_rig.analysis.gates.judge import GateReport
from inductor_rig.credentials import HIDDEN
from inductor_rig.engine.queue import JobRequest
from inductor_rig.engine.resources import Resources
from inductor_rig.errors import InfrastructureError, InputError, unknown
from inductor_rig.locations import WORKER
from inductor_rig.publishing.bundles.unpacking import is_bundle, open_bundle
from inductor_rig.results.journal import MANIFEST, open_journal, read_run
from inductor_rig.results.model_patterns import matching
from inductor_rig.results.records import Job, on_stack
from inductor_rig.results.rules import Rules
from inductor_rig.results.runs import Plan, Run
from inductor_rig.results.scope import Purpose
from inductor_rig.results.user_files import changed_since, require_files
from inductor_rig.stacks.build_log import Say
from inductor_rig.stacks.environment import Environment
from inductor_rig.stacks.lock.locked import LockedStack
from inductor_rig.stacks.lock.varying import vary
from inductor_rig.stacks.provision import is_built, provide, reopen
from inductor_rig.stacks.source.toolchain import require_compiler
from inductor_rig.stacks.store import BUNDLES, Entry
from inductor_rig.suites.models.builtin import checked_backend
from inductor_rig.suites.registry import launch_for
from inductor_rig.suites.selection import Target
from inductor_rig.workflows.budget import within_budget
from inductor_rig.workflows.gate import check_rules
from inductor_rig.workflows.job_changes import JobChanges
from inductor_rig.workflows.pr import comparing
from inductor_rig.workflows.progress import Progress
from inductor_rig.workflows.project import in_this_project
from inductor_rig.workflows.resolve import MachineOptions, resolve
from inductor_rig.workflows.run_dir import require_free
from inductor_rig.workflows.run_session import RunSession

_MOST_COMMANDS_SHOWN = 10


@dataclass(frozen=True)
class Rerun:
    folder: Path
    machine_options: MachineOptions
    rules: Rules
    timeout: float | None = None
    changes: JobChanges = field(default_factory=JobChanges)
    budget: float | None = None

    def resources(self, jobs: Sequence[Job]) -> Resources:
        return self.machine_options.for_devices_of(jobs).resources(None)

    def request(self, job: Job, exact: bool = False) -> JobRequest:
        if self.timeout is not None:
            job = replace(job, settings=replace(job.settings, timeout=self.timeout))
        return JobRequest(job, alone=True, cache="cold") if exact else JobRequest(job)


def stored_run(folder: Path) -> Run:
    if is_bundle(folder):
        raise InputError(
            f"{folder} is a bundle.", "Repeat it with `repro`, and give the run that this leaves."
        )
    if not (folder / MANIFEST).is_file():
        raise InputError(f"{folder} is not a run of inductor-rig: it has no {MANIFEST}.", "Check --run.")
    run = read_run(folder)
    if failed := next((stack for stack in run.stacks if stack.failure), None):
        raise InfrastructureError(
            f"{run.path} ran no job, because the stack {failed.name} was not built: {failed.failure}",
            "Give the command that made it again, or name another run with --run.",
        )
    run = in_this_project(run)
    _require_its_bundle(run)
    return run


def _require_its_bundle(run: Run) -> None:
    """Refuse a run that was repeated from a bundle, once `clean` has removed what it needs of that."""
    locks = [LockedStack.from_document(each.source) for each in run.stacks if "relocation" in each.source]
    for locked in (locked for locked in locks if locked.relocation.bundle):
        unpacked = Entry(BUNDLES, locked.relocation.bundle)
        has_files_there = any(Path(path).is_relative_to(unpacked.path) for path in run.plan.files)
        if unpacked.facts() is None and (has_files_there or not is_built(locked)):
            raise InputError(
                f"{run.path} was repeated from a bundle that is not unpacked here.",
                "Unpack it with `env --run BUNDLE`, then give this command again.",
            )


@contextmanager
def run_or_bundle(path: Path, say: Say) -> Iterator[Run]:
    """The run in a folder, or in a bundle."""
    if path.is_file():
        with open_bundle(path, say) as run:
            yield run
    else:
        yield stored_run(path)


def resume(rerun: Rerun, progress: Progress) -> GateReport:
    folder = stored_run(rerun.folder).path
    with open_journal(folder) as journal:
        run = in_this_project(read_run(folder))
        plan = replace(run.plan, rules=run.plan.rules.overridden_by(rerun.rules))
        check_rules(plan, plan.rules)
        left = [outcome.job for outcome in run.outcomes if not outcome.counted_attempts]
        progress.say(f"{len(left)} of {len(plan.jobs)} jobs are left in {folder}")
        require_files(left)
        if left and (changed := changed_since(run.plan.files, plan.jobs)):
            raise InputError(
                f"{', '.join(changed)} has changed since {folder} began, and one run tests one version.",
                "Restore it, or start a new run. `repro` runs single jobs with the file as it is now.",
            )
        with RunSession(rerun.resources(plan.jobs), progress) as session:
            environments = _own_stacks(run, rerun.machine_options, session)
            if going_on := plan.jobs if plan.rules.against else left:
                session.add_stacks(environments)
                session.prepare(going_on)
            recorder = session.recorder(folder, journal, plan)
            if plan.rules.against:
                if rerun.timeout:
                    progress.say("--timeout has no effect: both sides of a pull request keep the same one.")
                return comparing.finish(recorder, plan)
            return recorder.run_and_judge([list(map(rerun.request, left))], plan.rules)


def _own_stacks(run: Run, options: MachineOptions, session: RunSession) -> dict[str, Environment]:
    """The stacks that the run began with. Options that name a stack must name one of them."""
    if options.names_a_stack:
        named, say = resolve(options.for_devices_of(run.plan.jobs)), session.progress.say
        locks, digests = named.lock(_requirements_of(run), say), {record.digest for record in run.stacks}
        given = [named.adopted.record.digest] if named.adopted else [locked.digest for locked in locks]
        if digests.issuperset(given):
            return named.provide(locks, session, say)
        # The run goes on with its own lock, which its builds have completed or an earlier release has hashed.
        documents = [record.source for record in run.stacks if "components" in record.source]
        digests |= {LockedStack.from_document(document).digest_before_builds for document in documents}
        if named.adopted or not all(any(map(locked.has_digest, digests)) for locked in locks):
            raise InputError(
                f"That is not the stack which {run.path} began with.",
                "Leave --stack, --set and --python out to go on with the same one, or start a new run.",
            )
    return open_stacks(run, run.plan.jobs, MachineOptions(), session)


def _requirements_of(run: Run) -> list[str]:
    return sorted({name for job in run.plan.jobs for name in job.settings.requirements})


def chosen_jobs(run: Run, models: Sequence[str], narrowing: Mapping[str, Sequence[str]]) -> list[Job]:
    """`narrowing` gives the values allowed for fields of the configuration."""
    named = matching(models, {job.model for job in run.plan.jobs}, str(run.path))
    jobs = [job for job in run.plan.jobs if job.model in named or not models]
    for name, allowed in narrowing.items():
        values = [getattr(job.config, name) for job in jobs]
        for value in allowed:
            if value not in values:
                error = unknown(name, value, values)
                raise InputError(f"{error.cause[:-1]} in {run.path}.", error.remedy)
        jobs = [job for job, value in zip(jobs, values, strict=True) if value in allowed or not allowed]
    return jobs


def repro(
    run: Run, rerun: Rerun, jobs: Sequence[Job], repeat: int, out: Path | None, progress: Progress
) -> GateReport:
    """Repeat `jobs` in a run of their own: on their stack, or on the one that the options choose."""
    require_free(out)
    jobs, notes = rerun.changes.applied_to(jobs)
    require_files(jobs, run.plan.files)
    for note in notes:
        progress.say(note)
    for path in changed_since(run.plan.files, jobs):
        progress.say(f"{path} has changed since the run, so these are not quite the same jobs.")
    options = rerun.machine_options
    with RunSession(rerun.resources(jobs), progress) as session:
        if options.overrides and not (options.stack or options.python):
            environments, jobs = _varied_stacks(run, jobs, options.overrides, session)
        else:
            environments = open_stacks(run, jobs, options, session)
            if options.names_a_stack:
                jobs = list(dict.fromkeys(on_stack(job, name) for name in environments for job in jobs))
        if rerun.changes.backend:
            _check_backend(rerun.changes.backend, environments, session)
        requests = [rerun.request(job, exact=True) for job in jobs]
        rules = replace(rerun.rules, partial=True)
        plan = Plan(tuple(request.job for request in requests), "repro", rules, purpose=Purpose.REPRO)
        # Each job runs alone.
        plan = within_budget(plan, rerun.budget and rerun.budget / repeat, replace(session.resources, jobs=1))
        requests = [request for request in requests if request.job in plan.jobs]
        check_rules(plan, plan.rules)
        session.add_stacks(environments)
        recorder = session.new_run(plan, out, "repro")
        for job in plan.jobs[:_MOST_COMMANDS_SHOWN]:
            command = _standalone(job, session.environments[job.config.stack])
            progress.say(
                f"For a bug report, this runs {job.model} ({job.config.label}) without the tool:\n{command}"
            )
        return recorder.run_and_judge([requests * repeat], plan.rules)


def _check_backend(backend: str, environments: Mapping[str, Environment], session: RunSession) -> None:
    for name, environment in environments.items():
        checked_backend(backend, Target(name, session.resources.gpus[0], environment=environment))


def _varied_stacks(
    run: Run, jobs: Sequence[Job], overrides: Sequence[str], session: RunSession
) -> tuple[dict[str, Environment], list[Job]]:
    """The stacks that `jobs` ran on with `--set` applied, and the jobs on those."""
    say, environments, moved = session.progress.say, {}, []
    for record in run.stacks:
        if not (own := [job for job in jobs if job.config.stack == record.name]):
            continue
        if "components" not in record.source:
            raise InputError(
                f"{run.path} ran in an interpreter that --python named, so --set has no stack to change.",
                "Use --env for a variable, or name a stack with --stack.",
            )
        for locked in vary(
            replace(LockedStack.from_document(record.source), name=record.name), overrides, say
        ):
            environments[locked.name] = session.enter_context(provide(locked, say))
            moved += [on_stack(job, locked.name) for job in own]
    return environments, moved


def open_stacks(
    run: Run, jobs: Sequence[Job], machine_options: MachineOptions, session: RunSession
) -> dict[str, Environment]:
    """The stacks that `jobs` ran on, unless the options name another."""
    say = session.progress.say
    if machine_options.names_a_stack:
        return resolve(machine_options.for_devices_of(jobs)).open(_requirements_of(run), session, say)
    needed = {job.config.stack for job in jobs}
    environments = {
        record.name: session.enter_context(reopen(record, say))
        for record in run.stacks
        if record.name in needed
    }
    for environment in environments.values():
        require_compiler(environment.variables)
    return environments


def _standalone(job: Job, environment: Environment) -> str:
    request = launch_for(job, environment).worker_request(job.config.device)
    # A secret is left to the shell that runs the command.
    request = replace(request, variables={name: v for name, v in request.variables.items() if v != HIDDEN})
    return "  " + shlex.join([str(environment.python), str(WORKER), "job", json.dumps(vars(request))])
