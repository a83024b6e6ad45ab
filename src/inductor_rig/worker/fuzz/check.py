"""The job of one random program: judge it, and if it fails find its causes."""

from __future__ import annotations

from ..batch import Batch
from ..job import RunningJob
from ..parameters.protocol import CompileOptions
from ..protocol import EAGER_FAIL_TO_RUN, FAIL_TO_RUN
from . import source
from .cutting import BackendTrials
from .known_causes import KnownCauses
from .protocol import FuzzParameters, ProgramCause, RandomProgram
from .sandbox import Sandbox
from .search import CauseSearch, uncut_cause
from .trials import Trial


def run_batch(batch: Batch) -> None:
    sandbox = Sandbox(batch.job)
    try:
        sandbox.start()
        for job in batch:
            with batch.catching_failure():
                _check(job, sandbox)
    finally:
        sandbox.stop()


def _check(job: RunningJob, sandbox: Sandbox) -> None:
    parameters = FuzzParameters.of(job.parameters)
    program = RandomProgram.from_text(parameters.program)
    trials = BackendTrials(sandbox, CompileOptions.of(job.parameters).backend, parameters.seconds)
    trial, report = trials.of(program), job.report
    report.details.device, report.details.vector_isa = trial.device, trial.vector_isa
    # A few skips are allowed, and these must not be among them.
    if trial.is_undecided or trial.unknown_to_eager in parameters.users_operators:
        print(source.readable(program), sandbox.output(), sep="\n")
        report.status, report.reason = EAGER_FAIL_TO_RUN, trial.description
        return
    if not trial.has_failed:
        report.status, report.reason = trial.status, trial.description
        return
    print(source.readable(program), trial.description, sandbox.output(), sep="\n")
    causes = _causes(job, parameters, program, trial, trials)
    report.details.causes, report.details.symptom = causes, trial.symptom
    report.status, report.reason = trial.status, ", ".join(cause.name for cause in causes)
    if trial.status != FAIL_TO_RUN:
        # The fault may have overwritten memory that the next program would use.
        sandbox.stop()


def _causes(
    job: RunningJob, parameters: FuzzParameters, program: RandomProgram, trial: Trial, trials: BackendTrials
) -> list[ProgramCause]:
    accepted = ProgramCause.of(parameters.accepted) if parameters.accepted else None
    if accepted and accepted.signature != trial.signature:
        accepted = None
    if job.has_neighbours:
        # This counts only if the failure never comes back in a new process.
        return [accepted or uncut_cause(program, trial)]
    known = KnownCauses(job.command_folder / f"causes-{parameters.configuration}")
    search = CauseSearch(trials, known, parameters.names_for_exceptions)
    if accepted:
        return [search.accepted_cause(accepted, program, trial)]
    return list({cause.name: cause for cause in search.causes_in(program, trial)}.values())
