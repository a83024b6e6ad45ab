"""Which kernels each job generates and which jobs failed last time, as this host remembers or as shipped."""

import functools
import json
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from inductor_rig.engine.costs import key_of
from inductor_rig.engine.remembered import Remembered
from inductor_rig.results.records import ACCURACY, Job, Result, StatusClass
from inductor_rig.suites.models.tables import MEASURED

SHIPPED_KERNELS = MEASURED.with_name("kernels.json")
"""Written by scripts/refresh_estimates.py."""


@dataclass(frozen=True)
class _LastRun:
    kernels: frozenset[str] = frozenset()
    failed_at: float = 0.0
    """In seconds since the epoch; 0 once the job has passed again."""

    @classmethod
    def of(cls, stored: tuple[str, float]) -> "_LastRun":
        kernels, failed_at = stored
        if not failed_at >= 0:
            raise ValueError(failed_at)
        return cls(frozenset(kernels.split()), float(failed_at))

    def stored_form(self) -> tuple[str, float]:
        return " ".join(sorted(self.kernels)), self.failed_at


class KernelCoverage:
    def __init__(self) -> None:
        self._remembered = Remembered("coverage.json", _LastRun.of, _LastRun.stored_form)

    def _last_run(self, job: Job) -> _LastRun:
        return self._remembered.known.get(key_of(job), _LastRun())

    def kernels(self, job: Job) -> frozenset[str]:
        """The fingerprints of its kernels, or none. A timed job is taken to have its accuracy job's."""
        checked = replace(job, config=replace(job.config, scenario=ACCURACY))
        return self._last_run(checked).kernels or shipped_kernels().get(shipped_key(job), frozenset())

    def failed_at(self, job: Job) -> float:
        return self._last_run(job).failed_at

    def learn(self, results: Iterable[Result]) -> None:
        """Remember the results of one run. A job has failed if it has on any stack."""
        learnt: dict[str, _LastRun] = {}
        now = time.time()
        for result in results:
            if result.status_class in (StatusClass.PASSED, StatusClass.FAILED):
                key = key_of(result.job)
                earlier = learnt.get(key) or _LastRun(self._last_run(result.job).kernels)
                failed_at = now if result.status_class is StatusClass.FAILED else earlier.failed_at
                learnt[key] = _LastRun(kernels_of(result) or earlier.kernels, failed_at)
        # Unit tests that passed would push every model's kernels out of the file.
        learnt = {
            key: run for key, run in learnt.items() if run != _LastRun() or key in self._remembered.known
        }
        # A budget must choose the failures first, so they are the last to be forgotten.
        self._remembered.save(learnt, is_precious=lambda last_run: last_run.failed_at > 0)


def kernels_of(result: Result) -> frozenset[str]:
    """A job's kernels, as the kernel audit recorded them."""
    audit = result.details.audit
    return frozenset(audit.fingerprints if audit else ())


def shipped_key(job: Job) -> str:
    """A job's key without the device: jobs that share kernels on one GPU mostly do so on another."""
    config = job.config
    return "/".join(filter(None, (config.suite, config.dtype, config.mode, config.variant, job.model)))


@functools.cache
def shipped_kernels() -> Mapping[str, frozenset[str]]:
    return {key: frozenset(text.split()) for key, text in json.loads(SHIPPED_KERNELS.read_bytes()).items()}
