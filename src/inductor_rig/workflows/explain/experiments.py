"""Running the experiments of many investigations through one engine."""

import time
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from inductor_rig.credentials import holds_secret
from inductor_rig.engine.compiler_variables import compiler_variables
from inductor_rig.engine.costs import Costs
from inductor_rig.engine.queue import JobRequest
from inductor_rig.errors import InfrastructureError
from inductor_rig.results.findings import FOLDER, Finding
from inductor_rig.results.records import Job, Result
from inductor_rig.results.settings import ModelSettings, ReplaySettings
from inductor_rig.scrubbing import Scrubber
from inductor_rig.suites.job_secrets import revealed, scrubber_for
from inductor_rig.worker.protocol import MACHINE_FAULT, NOT_RUN
from inductor_rig.workflows.explain.investigation import AnyInvestigation, Experiment
from inductor_rig.workflows.explain.store import draft_folder
from inductor_rig.workflows.run_session import RunSession

_SECONDS_TO_REPORT = 5


@dataclass
class _Underway:
    investigation: AnyInvestigation
    steps: Generator[list[Experiment], list[Result], Finding]
    awaited: dict[Job, Result | None] = field(default_factory=dict)
    began: float = field(default_factory=time.time)


@dataclass(frozen=True)
class ExperimentRunner:
    session: RunSession
    run_folder: Path
    deadline: float
    """In seconds since the epoch. What is known by then is reported, and no more is begun."""
    timeout: float | None = None

    def findings(self, investigations: Sequence[AnyInvestigation]) -> Iterator[Finding]:
        """Each finding as it is made, with its scripts in the job's draft folder.

        Few are begun at once, so that a time limit leaves some whole answers and not many halves.
        """
        waiting, underway = deque(investigations), list[_Underway]()
        try:
            yield from self._findings(waiting, underway)
        finally:
            if underway:
                self.session.engine.stop()

    def _findings(self, waiting: deque[AnyInvestigation], underway: list[_Underway]) -> Iterator[Finding]:
        yield from self._advance_all(waiting, underway)
        for result in self.session.results((), self.run_folder / FOLDER, self.deadline):
            if not result.void:
                if result.details.symptom == MACHINE_FAULT:
                    raise InfrastructureError(
                        f"{result.job.model} cannot be explained on this machine. {result.reason}",
                        "Then run explain again. The findings so far are kept.",
                    )
                awaited = next(case.awaited for case in underway if result.job in case.awaited)
                awaited[result.job] = result
                yield from self._advance_all(waiting, underway)
        if underway:
            self.session.engine.stop()
        while underway:
            for awaited in (case.awaited for case in underway):
                for job in awaited:
                    awaited[job] = awaited[job] or Result(job, NOT_RUN, "the time limit was reached")
            yield from self._advance_all(waiting, underway)

    def _advance_all(self, waiting: deque[AnyInvestigation], underway: list[_Underway]) -> Iterator[Finding]:
        """Begin or go on with investigations, until each one that is under way waits for a result."""
        most = self.session.resources.jobs or self.session.resources.machine.cores
        while True:
            while waiting and len(underway) < most and time.time() < self.deadline:
                investigation = waiting.popleft()
                underway.append(_Underway(investigation, investigation.steps()))
            ready = next((case for case in underway if None not in case.awaited.values()), None)
            if ready is None:
                return
            if finding := self._advance(ready):
                underway.remove(ready)
                yield finding

    def _advance(self, case: _Underway) -> Finding | None:
        """Give an investigation its results, and start its next experiments. Its finding, if it has ended."""
        results = [result for result in case.awaited.values() if result]
        job = case.investigation.failure.job
        try:
            experiments = case.steps.send(results) if case.awaited else next(case.steps)
            while not experiments:
                experiments = case.steps.send([])
        except StopIteration as end:
            self._scrubber(job).folder(draft_folder(self.run_folder, job))
            cut_short = any(result.status == NOT_RUN for result in results)
            finding: Finding = replace(end.value, cut_short=cut_short, is_scrubbed=True)
            gpu = results[0].gpu if results else job.config.device
            self.session.progress.finished(
                Result(job, f"stage {finding.stage}", started=case.began, finished=time.time(), gpu=gpu)
            )
            return finding
        draft_folder(self.run_folder, job).mkdir(parents=True, exist_ok=True)
        case.awaited = dict.fromkeys(self._job_for(job, experiment) for experiment in experiments)
        if time.time() < self.deadline:
            requests = [JobRequest(job, cache="cold") for job in case.awaited]
            self.session.dispatcher.submit(requests, self.run_folder / FOLDER)
        return None

    def _scrubber(self, job: Job) -> Scrubber:
        return scrubber_for([revealed(job)], self.session.environments[job.config.stack].variables)

    def _job_for(self, job: Job, experiment: Experiment) -> Job:
        timeout = self.timeout or job.settings.timeout
        request = replace(
            experiment.explain,
            folder=str(draft_folder(self.run_folder, job)),
            title=f"torch.compile goes wrong on {job.model} ({job.config.dtype} {job.config.mode}).",
            deadline=min(self.deadline, time.time() + 1e9) - _SECONDS_TO_REPORT,
            seconds=timeout - _SECONDS_TO_REPORT,
            variables=self._variables(job),
            secrets=self._scrubber(job).secrets,
        )
        if experiment.kernel_record:
            # It is too long for a command line. Beside the draft folder, it is not kept with the finding.
            file = Path(f"{request.folder}.record")
            file.write_text(experiment.kernel_record, encoding="utf-8")
            request = replace(request, record_file=str(file))
        # Under a variant of its own, an experiment has its own log and its own recorded cost.
        config = replace(
            job.config, variant="_".join(filter(None, (job.config.variant, "explain", experiment.name)))
        )
        settings: ModelSettings | ReplaySettings
        if experiment.options:
            settings = replace(job.settings_as(ModelSettings), options=experiment.options)
        else:
            settings = job.settings_as(ReplaySettings)
        variables = {**settings.variables, **experiment.variables}
        settings = replace(
            settings, variables=variables, timeout=timeout, demand=Costs().of(job), explain=request
        )
        return Job(config, job.model, settings)

    def _variables(self, job: Job) -> dict[str, str]:
        """The job's own, and whatever else in its environment steers the compiler."""
        environment = self.session.environments[job.config.stack].variables
        # A reproducer runs on other hosts too, so it sets no path of this one.
        steering = {
            name: value
            for name, value in compiler_variables(environment).items()
            if not name.endswith("_PATH")
        }
        own = {name: value for name, value in job.settings.variables.items() if not holds_secret(name, value)}
        return steering | own
