"""A run of random programs as its causes, which is how it is judged, accepted and followed over nights.

`causes.py` groups the failures of other jobs by the wording of their reasons. Here each job names its own.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from inductor_rig.results.records import Config, Job, Outcome, Result, StatusClass
from inductor_rig.results.runs import Run
from inductor_rig.results.settings import FuzzSettings
from inductor_rig.worker.details.protocol import Details
from inductor_rig.worker.fuzz.protocol import SUITE, ProgramCause
from inductor_rig.worker.protocol import NOT_RUN, PASS

FOLDER = "causes"
"""In a run's folder, for the reproducers."""
PROGRAMS = "programs"
"""Among the causes it stands for all the programs, so that a night without a cause has a row too."""


def is_fuzzed(config: Config) -> bool:
    return config.suite == SUITE and not config.dtype


def is_accepted_cause(job: Job) -> bool:
    return isinstance(job.settings, FuzzSettings) and job.settings.accepted is not None


def is_judged(outcome: Outcome) -> bool:
    """Whether the job has passed, or has failed by a cause."""
    return outcome.result.status == PASS or bool(causes_of(outcome))


def causes_of(outcome: Outcome) -> Sequence[ProgramCause]:
    result = outcome.result
    if result.details.fails_after:
        # Programs share nothing but the compiler, so it is at fault even if this one passes alone.
        return next((attempt.details.causes for attempt in outcome.attempts if attempt.details.causes), ())
    return result.details.causes if result.status_class is StatusClass.FAILED else ()


@dataclass(frozen=True)
class FoundCause:
    cause: ProgramCause
    """As the job with the shortest reproducer has it."""
    outcomes: tuple[Outcome, ...]
    """Those that failed by it, beginning with that job's."""

    @property
    def programs(self) -> int:
        return len({outcome.job.model for outcome in self.outcomes})

    def reproducer_in(self, folder: Path) -> Path | None:
        """Its reproducer in a run's folder. In a merged run, that is the folder of the job's own shard."""
        own = Path(self.outcomes[0].result.details.run or folder)
        return own / FOLDER / self.file_name if self.cause.reproducer else None

    @property
    def file_name(self) -> str:
        return re.sub(r"[^\w+-]", "_", self.cause.name)[:200] + ".py"


def found_causes(outcomes: Iterable[Outcome]) -> list[FoundCause]:
    """The commonest first."""
    by_name: defaultdict[str, list[tuple[ProgramCause, Outcome]]] = defaultdict(list)
    for outcome in outcomes:
        for cause in causes_of(outcome):
            by_name[cause.name].append((cause, outcome))
    found = []
    for pairs in by_name.values():
        pairs.sort(key=lambda pair: (not pair[0].reproducer, len(pair[0].code), pair[0].code))
        found.append(FoundCause(pairs[0][0], tuple(outcome for _, outcome in pairs)))
    return sorted(found, key=lambda each: (-each.programs, each.cause.name))


def by_cause(run: Run) -> Run:
    """The run with a job for each cause in the place of its random programs. Its other jobs stay."""
    fuzzed = {config: outcomes for config, outcomes in run.by_config.items() if is_fuzzed(config)}
    if not fuzzed or run.is_table:
        return run
    results = [result for config, outcomes in fuzzed.items() for result in cause_results(config, outcomes)]
    jobs = (*(job for job in run.plan.jobs if job.config not in fuzzed), *(result.job for result in results))
    others = (result for result in run.results if result.job.config not in fuzzed)
    return replace(run, plan=replace(run.plan, jobs=jobs), results=(*others, *results))


def cause_results(config: Config, outcomes: Sequence[Outcome]) -> Iterator[Result]:
    """A result for each cause that was found, for each accepted one that was not, and for `PROGRAMS`."""
    found = {each.cause.name: each for each in found_causes(outcomes)}
    for name, each in found.items():
        result = each.outcomes[0].result
        details = replace(result.details, causes=[each.cause])
        yield replace(
            result,
            job=Job(config, name, result.job.settings),
            status=each.cause.status,
            details=details,
            reason=each.cause.description,
        )
    for outcome in outcomes:
        if is_accepted_cause(outcome.job) and outcome.job.model not in found:
            # If its program fails by another cause now, that has a result of its own.
            status = outcome.result.status if outcome.result.status == PASS else NOT_RUN
            yield replace(outcome.result, status=status)
    if programs := [outcome for outcome in outcomes if not is_accepted_cause(outcome.job)]:
        judged = next(filter(is_judged, programs), None)
        details = replace(judged.result.details, causes=()) if judged else Details()
        job = Job(config, PROGRAMS, programs[0].job.settings)
        yield Result(job, PASS if judged else NOT_RUN, details=details)
