"""Choosing the most telling jobs of a plan that fit a time budget on this host."""

import heapq
import math
import statistics
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from inductor_rig.engine.coverage import KernelCoverage
from inductor_rig.engine.resources import Resources
from inductor_rig.errors import InputError
from inductor_rig.reporting.text import duration
from inductor_rig.results.records import Job
from inductor_rig.results.runs import Plan
from inductor_rig.results.scope import Budget, Purpose
from inductor_rig.workflows.baselines import accepted_failures
from inductor_rig.workflows.forecast import Forecaster
from inductor_rig.workflows.fuzz import budget_of


@dataclass(frozen=True)
class _Candidate:
    """A job with its twins on the other stacks, which are only worth running together."""

    jobs: Sequence[Job]
    seconds: float
    failed_at: float
    kernels: frozenset[str]
    is_accepted: bool
    """Its failure has been accepted, so it is the least likely to turn the run red."""


def within_budget(plan: Plan, seconds: float | None, resources: Resources) -> Plan:
    """The plan with only the jobs that fit `seconds`. The same figures always give the same choice."""
    if seconds is None:
        return plan
    if plan.shard:
        raise InputError(
            "--budget and --shard cannot be combined, as each host would choose by its own figures.",
            "Leave one of them out.",
        )
    if any(map(budget_of, plan.jobs)):
        # Random programs are started until the time is up, so none has to be chosen.
        return plan
    forecaster = Forecaster(plan, resources)
    candidates = _candidates(plan, forecaster)
    chosen = set(_Choice(candidates, forecaster, seconds, needs_a_pass=bool(plan.rules.min_pass)).jobs())
    if not chosen:
        telling = [candidate for candidate in candidates if not candidate.is_accepted] or candidates
        least = min(forecaster.wall_seconds(candidate.jobs) for candidate in telling)
        raise InputError(
            f"No job fits a budget of {duration(seconds)}.",
            f"The shortest run would take about {duration(least + 0.5)}.",
        )
    jobs = tuple(job for job in plan.jobs if job in chosen)
    taken = [candidate for candidate in candidates if candidate.jobs[0] in chosen]
    left_out = [candidate for candidate in candidates if candidate.jobs[0] not in chosen]
    budget = Budget(
        seconds,
        round(forecaster.wall_seconds(jobs), 1),
        kernels_covered=len({name for candidate in taken for name in candidate.kernels}),
        kernels_known=len({name for candidate in candidates for name in candidate.kernels}),
        jobs_without_kernels=sum(len(candidate.jobs) for candidate in candidates if not candidate.kernels),
        failures_left_out=sum(len(candidate.jobs) for candidate in left_out if candidate.failed_at),
    )
    return replace(
        plan,
        jobs=jobs,
        purpose=plan.purpose if plan.purpose.is_experiment else Purpose.BUDGET,
        left_out=replace(plan.left_out, jobs=tuple(job for job in plan.jobs if job not in chosen)),
        budget=budget,
    )


def _candidates(plan: Plan, forecaster: Forecaster) -> list[_Candidate]:
    coverage, accepted = KernelCoverage(), accepted_failures(plan)
    twins: defaultdict[tuple[tuple[str, ...], str], list[Job]] = defaultdict(list)
    for job in plan.jobs:
        twins[job.config.series, job.model].append(job)
    return [
        _Candidate(
            jobs,
            sum(map(forecaster.job_seconds, jobs)),
            0 if jobs[0] in accepted else coverage.failed_at(jobs[0]),
            coverage.kernels(jobs[0]),
            is_accepted=jobs[0] in accepted,
        )
        for _, jobs in sorted(twins.items())
    ]


class _Choice:
    def __init__(
        self, candidates: Sequence[_Candidate], forecaster: Forecaster, seconds: float, needs_a_pass: bool
    ) -> None:
        """With `needs_a_pass`, a job that did not fail comes first, as a floor may allow the failures."""
        self._candidates = candidates
        self._forecaster = forecaster
        self._seconds = seconds
        self._needs_a_pass = needs_a_pass
        self._chosen: list[_Candidate] = []
        self._covered: set[Hashable] = set()
        self._slack = -math.inf
        """The seconds that are sure to be left."""
        self._shortest_refused = math.inf
        counts = [len(candidate.kernels) for candidate in candidates if candidate.kernels]
        self._usual_kernels = statistics.median(counts or [1])

    def jobs(self) -> list[Job]:
        """The chosen jobs. There are none if only accepted failures fit, as those could show nothing."""
        telling = [candidate for candidate in self._candidates if not candidate.is_accepted]
        if self._needs_a_pass:
            sound = self._best_first([candidate for candidate in telling if not candidate.failed_at])
            first = next(filter(self._take, sound), None)
            telling = [candidate for candidate in telling if candidate is not first]
        for candidate in self._best_first(telling):
            self._take(candidate)
        if self._chosen or not telling:
            accepted = [candidate for candidate in self._candidates if candidate.is_accepted]
            for candidate in self._best_first(accepted):
                self._take(candidate)
        while self._chosen and self._wall_seconds() > self._seconds:
            self._chosen.pop()
        return [job for candidate in self._chosen for job in candidate.jobs]

    def _wall_seconds(self) -> float:
        return self._forecaster.wall_seconds([job for candidate in self._chosen for job in candidate.jobs])

    def _take(self, candidate: _Candidate) -> bool:
        """Add it if it fits. A job adds at most its own seconds, so the whole is seldom forecast again."""
        if candidate.seconds >= self._shortest_refused:
            return False
        self._chosen.append(candidate)
        slack = self._slack - candidate.seconds
        if slack < 0:
            slack = self._seconds - self._wall_seconds()
        if slack < 0:
            self._chosen.pop()
            self._shortest_refused = candidate.seconds
            return False
        self._slack = slack
        self._covered.update(self._features(candidate))
        return True

    def _best_first(self, candidates: Sequence[_Candidate]) -> Iterator[_Candidate]:
        """The latest failures, then whichever adds most per second to what has been chosen meanwhile."""
        features = [self._features(candidate) for candidate in candidates]

        def rank(index: int) -> tuple[float, float, float, int]:
            candidate = candidates[index]
            gain = sum(worth for name, worth in features[index].items() if name not in self._covered)
            return -candidate.failed_at, -gain / max(candidate.seconds, 1e-3), candidate.seconds, index

        # A gain can only shrink, so only the one at the top needs to be worked out again.
        heap = sorted(map(rank, range(len(candidates))))
        while heap:
            if (current := rank(heap[0][-1])) == heap[0]:
                yield candidates[heapq.heappop(heap)[-1]]
            else:
                heapq.heapreplace(heap, current)

    def _features(self, candidate: _Candidate) -> Mapping[Hashable, float]:
        """What it would cover, in kernels. Checking a kernel and timing it are two things."""
        config, model = candidate.jobs[0].config, candidate.jobs[0].model
        if candidate.kernels:
            return {(config.device, config.scenario, name): 1.0 for name in candidate.kernels}
        # A model that has not run yet is likely to bring more new kernels than another dtype of one that has.
        shares = {
            (config.suite, model): 0.4,
            (config.suite, model, config.mode, config.scenario): 0.3,
            config.series: 0.2,
            (config.series, model): 0.1,
        }
        return {name: share * self._usual_kernels for name, share in shares.items()}
