"""Measuring a search's jobs on one stack after another, and remembering every attempt."""

import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from inductor_rig.devices.gpus import Gpu
from inductor_rig.engine.queue import JobRequest
from inductor_rig.errors import InfrastructureError, InputError, RigError, StackError
from inductor_rig.files import write_atomically
from inductor_rig.results.journal import MANIFEST, open_journal, read_run
from inductor_rig.results.records import PERFORMANCE, Job, Outcome, Result, StatusClass, on_stack
from inductor_rig.results.runs import Plan, StackRecord
from inductor_rig.results.scope import Purpose
from inductor_rig.stacks.build_log import UnavailableError
from inductor_rig.stacks.environment import Environment
from inductor_rig.stacks.install.bytecode import site_packages
from inductor_rig.stacks.lock.locked import LockedStack
from inductor_rig.stacks.provision import provide
from inductor_rig.stacks.store import RESOLUTIONS, Entry, MissingInputError
from inductor_rig.stacks.temporary import OpenEnvironments
from inductor_rig.suites.registry import batch_of
from inductor_rig.worker.protocol import NOT_AUDITED
from inductor_rig.workflows.bisect.answer import Answer
from inductor_rig.workflows.run_session import RunSession

_UNBUILDABLE = "unbuildable.txt"
# Long enough for the next search of the day, and no longer, as the host's tools may be mended meanwhile.
_SECONDS_TO_REMEMBER_A_FAILED_BUILD = 12 * 3600


def timing_request(job: Job, position: int, gpus: Sequence[Gpu]) -> JobRequest:
    """All timings of the job at `position` get one GPU, since two GPUs of one model differ too."""
    fitting = [gpu for gpu in gpus if gpu.device == job.config.device]
    fitting = [gpu for gpu in fitting if gpu.name == fitting[0].name]
    return JobRequest(job, cache="shared", gpu=fitting[position % len(fitting)].label)


def is_fault_of_commit(error: RigError) -> bool:
    """Whether a stack failed over what its commits hold. Any other failure stops a search, to be resumed."""
    is_of_host = isinstance(error, UnavailableError | MissingInputError)
    return isinstance(error, StackError | InputError) and not is_of_host


def _telling(outcome: Outcome) -> list[Result]:
    """The attempts that count. One that could not be audited would end so again, and skips its commit."""
    return [
        *outcome.counted_attempts,
        *(result for result in outcome.attempts if result.status == NOT_AUDITED),
    ]


def _require_usable(result: Result, is_end: bool) -> None:
    """Stop the search at an attempt with no verdict, unless its commit can be skipped."""
    cause = f"{result.job.model}: {result.reason}."
    if result.status == NOT_AUDITED:
        if is_end:
            raise InfrastructureError(cause, "To search without the audit, give --audit off.")
    elif not result.void and result.status_class is StatusClass.MISSING:
        raise InfrastructureError(cause, "Run the same command to go on.")


def _name_of(stack: LockedStack) -> str:
    return f"step-{stack.digest[:8]}"


def _is_recent(memo: Path) -> bool:
    return memo.exists() and time.time() - memo.stat().st_mtime < _SECONDS_TO_REMEMBER_A_FAILED_BUILD


class Measurements:
    def __init__(self, folder: Path, jobs: Sequence[Job], session: RunSession) -> None:
        self.search_folder = folder
        self._jobs = jobs
        self._session = session
        self.say = session.progress.say
        self._environments = OpenEnvironments(session)

    def folder_of(self, stack: LockedStack) -> Path:
        return self.search_folder / "steps" / stack.digest

    def stored(self, stack: LockedStack) -> Mapping[Job, Sequence[Result]] | None:
        """Each job's attempts so far. None if the stack does not build."""
        folder = self.folder_of(stack)
        if (folder / _UNBUILDABLE).exists():
            return None
        outcomes = read_run(folder).outcomes if (folder / MANIFEST).exists() else ()
        return {job: _telling(outcome) for job, outcome in zip(self._jobs, outcomes, strict=False)}

    def record_of(self, stack: LockedStack) -> StackRecord:
        """What was seen inside a stack that has been measured."""
        return read_run(self.folder_of(stack)).stacks[0]

    def site_packages_of(self, stack: LockedStack) -> Path:
        """Where the packages are installed, in a stack that is known to build."""
        environment = self._environment(stack, is_end=True)
        assert environment is not None
        return site_packages(environment.python.parents[1])

    def keep(self, stacks: Iterable[LockedStack]) -> None:
        """Let the environments of these stacks be the last to make room for others."""
        for stack in stacks:
            self._environments.reuse(_name_of(stack))

    def measure(self, stack: LockedStack, jobs: Sequence[Job], is_end: bool) -> None:
        """Add an attempt at each of `jobs`, or record that the stack does not build."""
        folder = self.folder_of(stack)
        folder.mkdir(parents=True, exist_ok=True)
        with open_journal(folder) as journal:
            if (environment := self._environment(stack, is_end)) is None:
                return
            name = environment.record.name
            plan = Plan(tuple(on_stack(job, name) for job in self._jobs), "bisect", purpose=Purpose.SEARCH)
            requests = [self._request(on_stack(job, name)) for job in jobs]
            results = self._session.recorder(folder, journal, plan).run(requests)
        for result in results:
            _require_usable(result, is_end)

    def remove_environments(self, kept_for: Answer) -> None:
        """Free the gigabytes of the steps between the ends, but for those that the answer says to repeat."""
        blames = [part for blame in kept_for.blames for part in (blame, blame.pinned, blame.commit) if part]
        runs = [read_run(blame.run) for blame in blames if blame.run and (blame.run / MANIFEST).exists()]
        self._environments.remove_temporary(but={stack.digest for run in runs for stack in run.stacks})

    def _request(self, job: Job) -> JobRequest:
        if batch_of(job) is not None:
            # Each step's stack has its own cache. Asking for a cold one would cost a process for each job.
            return JobRequest(job)
        if job.config.scenario != PERFORMANCE:
            return JobRequest(job, cache="cold")
        return timing_request(job, self._jobs.index(on_stack(job, "")), self._session.resources.gpus)

    def _environment(self, stack: LockedStack, is_end: bool) -> Environment | None:
        """The stack's environment, opened if need be. None if its commit does not build."""
        name = _name_of(stack)
        if not self._environments.reuse(name):
            memo = Entry(RESOLUTIONS, f"unbuildable-{stack.digest}").path / _UNBUILDABLE
            if not is_end and _is_recent(memo):
                return self._skip(stack, memo.read_text())
            first = next(iter(self._session.environments.values()), None)
            opening = provide(replace(stack, name=name), self.say, beside=first)
            try:
                built = self._environments.open(name, opening, is_temporary=not is_end)
            except RigError as error:
                if is_end or not is_fault_of_commit(error):
                    raise
                write_atomically(memo, str(error))
                return self._skip(stack, str(error))
            # A GPU that cannot be used is no fault of the commit, so that stops the search.
            self._session.add_stacks({name: replace(built, is_temporary=not is_end)})
            self._session.prepare([on_stack(job, name) for job in self._jobs])
        return self._session.environments[name]

    def _skip(self, stack: LockedStack, reason: str) -> Environment | None:
        self.say(f"Skipped, as it does not build: {reason.splitlines()[0]}")
        write_atomically(self.folder_of(stack) / _UNBUILDABLE, reason)
        return None
