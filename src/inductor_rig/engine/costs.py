"""What jobs took before on this host, which orders the queue and sizes their leases."""

import math
from collections.abc import Sequence
from dataclasses import replace

from inductor_rig.engine.remembered import Remembered
from inductor_rig.results.records import Job
from inductor_rig.results.settings import ResourceEstimate

_REPEAT = "#repeat"
_START_UP = "#start-up"
_COMMAND = "#command"
_USUAL_START_UP = 8.0
_NOISE = 0.1
_NOTABLE_SECONDS = 0.5


class Costs:
    def __init__(self) -> None:
        self._remembered = Remembered("costs.json", _estimate_from, _stored_form)
        self._known = self._remembered.known
        self._learnt: dict[str, ResourceEstimate] = {}
        self._seen: set[Job] = set()

    def of(self, job: Job) -> ResourceEstimate:
        return self._known.get(key_of(job)) or job.settings.estimate

    def of_repeat(self, job: Job) -> ResourceEstimate:
        """The estimate for running it again in the same command, which finds its kernels in the cache."""
        return self._known.get(key_of(job) + _REPEAT) or self.of(job)

    def learn(self, job: Job, estimate: ResourceEstimate) -> None:
        self._learn(key_of(job) + (_REPEAT if job in self._seen else ""), estimate)
        self._seen.add(job)

    def learn_in_batch(self, job: Job, seconds: float) -> None:
        """Remember only what is much longer than the harness's guess, as such jobs come by the 100,000."""
        guess = job.settings.estimate
        is_notable = seconds > 2 * guess.seconds + _NOTABLE_SECONDS
        if is_notable or key_of(job) in self._known:
            self._learn(key_of(job), replace(guess, seconds=max(seconds, guess.seconds)))

    @property
    def start_up_seconds(self) -> float:
        """The time from the start of a fork server to its first job."""
        return self._known[_START_UP].seconds if _START_UP in self._known else _USUAL_START_UP

    def learn_start_up(self, seconds: float) -> None:
        # A host's first start also compiles bytecode and makes trial builds, unlike the next.
        usual = seconds if _START_UP in self._known else min(seconds, _USUAL_START_UP)
        self._learn(_START_UP, ResourceEstimate(usual, 0, 0))

    @property
    def command_seconds(self) -> float:
        """The time from the start of a command to where it opens its stacks."""
        return self._known[_COMMAND].seconds if _COMMAND in self._known else 1.0

    def learn_command(self, seconds: float) -> None:
        self._learn(_COMMAND, ResourceEstimate(seconds, 0, 0))

    def _learn(self, key: str, estimate: ResourceEstimate) -> None:
        # Otherwise the noise of each run would reorder the next, and change what fits a budget.
        if (old := self._known.get(key)) and abs(estimate.seconds - old.seconds) <= _NOISE * old.seconds:
            estimate = replace(estimate, seconds=old.seconds)
        self._learnt[key] = estimate

    def save(self) -> None:
        self._remembered.save(self._learnt)


def _estimate_from(stored: Sequence[float]) -> ResourceEstimate:
    seconds, *sizes = stored
    if not 0 <= seconds < math.inf:
        raise ValueError(seconds)
    return ResourceEstimate(float(seconds), *map(int, sizes))


def _stored_form(estimate: ResourceEstimate) -> list[float]:
    return [round(estimate.seconds, 2), estimate.memory, estimate.gpu_memory, estimate.kept_gpu_memory]


def key_of(job: Job) -> str:
    return f"{job.settings.harness}/{job.config.stem}/{job.model}"
