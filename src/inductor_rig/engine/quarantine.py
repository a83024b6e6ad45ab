"""GPUs under suspicion. A failure that may be the GPU's is held back until the GPU has been checked."""

from dataclasses import replace

from inductor_rig.devices.gpus import CPU, Gpu
from inductor_rig.devices.leases import Lease
from inductor_rig.devices.vendors import is_device_error
from inductor_rig.engine.allocator import Admission
from inductor_rig.engine.attempt import Attempt
from inductor_rig.engine.job_lease import JobLease
from inductor_rig.engine.processes import FinishedAttempt
from inductor_rig.engine.queue import JobRequest, QueueEntry
from inductor_rig.results.records import Job, Result, StatusClass
from inductor_rig.results.settings import ResourceEstimate, Settings
from inductor_rig.suites.launch import CONTEXT_MEMORY, Launch
from inductor_rig.worker.protocol import CRASHED, INFRA_ERROR, TIMEOUT, UNEVENTFUL_STATUSES, is_oom

_GPU_CHECK_SECONDS = 120


def gpu_check_after(attempt: Attempt) -> tuple[Admission, Launch]:
    """The check of an attempt's GPU. It starts at once, whatever else is running."""
    job = Job(attempt.request.job.config, "gpu-check", Settings(timeout=_GPU_CHECK_SECONDS))
    entry = QueueEntry(JobRequest(job), ResourceEstimate(), attempt.folder)
    lease = JobLease(Lease(attempt.gpu.id, 0, CONTEXT_MEMORY), CONTEXT_MEMORY, CONTEXT_MEMORY)
    return Admission(entry, attempt.gpu, lease), Launch(attempt.launch.gpu_check, {}, attempt.launch.imports)


class GpuQuarantine:
    def __init__(self) -> None:
        self._held: dict[Gpu, list[FinishedAttempt]] = {}
        self._held_for_next_check: dict[Gpu, list[FinishedAttempt]] = {}
        """Those that failed while a check was under way, which may have looked before the GPU went wrong."""
        self.retired: dict[Gpu, str] = {}
        """The GPUs that get no more jobs, each with the reason."""

    def is_open(self, gpu: Gpu) -> bool:
        return gpu not in self._held and gpu not in self.retired

    def suspects(self, finished: FinishedAttempt) -> bool:
        gpu, result = finished.attempt.gpu, finished.result
        if gpu.device == CPU or gpu in self.retired or result.status in UNEVENTFUL_STATUSES:
            return False
        if is_oom(result.status):
            return False
        # AMD's and Intel's runtimes abort the process on a fault, and a sick GPU may just miscompute.
        return gpu in self._held or result.status in (TIMEOUT, CRASHED) or is_device_error(result.reason)

    def hold(self, finished: FinishedAttempt) -> None:
        gpu = finished.attempt.gpu
        waiting = self._held_for_next_check if gpu in self._held else self._held
        waiting.setdefault(gpu, []).append(finished)

    def first_held(self, gpu: Gpu) -> Attempt | None:
        """An attempt that waits for a check of this GPU, if any does."""
        return self._held[gpu][0].attempt if gpu in self._held else None

    def release(self, gpu: Gpu, gpu_check: Result) -> list[FinishedAttempt]:
        """The attempts that this GPU check settles. One that could not be run blames neither side."""
        held, later = self._held.pop(gpu), self._held_for_next_check.pop(gpu, [])
        finds_no_fault = gpu_check.status_class is StatusClass.PASSED or is_oom(gpu_check.status)
        if later and finds_no_fault:
            self._held[gpu] = later
        else:
            held += later
        if gpu_check.status_class is StatusClass.MISSING:
            reason = f"{gpu.label} could not be probed: {gpu_check.reason}"
            return [
                replace(finished, result=replace(finished.result, status=INFRA_ERROR, reason=reason))
                for finished in held
            ]
        if gpu_check.status_class is StatusClass.FAILED and not is_oom(gpu_check.status):
            self.retired[gpu] = (
                f"{gpu.label} is sick and was retired: {gpu_check.reason} (see {gpu_check.log})"
            )
        return held

    def excused(self, finished: FinishedAttempt) -> Result | None:
        """What stands in for a failure on a retired GPU."""
        reason = self.retired.get(finished.attempt.gpu)
        if reason and finished.result.status_class is not StatusClass.PASSED:
            return replace(finished.result, status=INFRA_ERROR, reason=reason, void=True)
        return None
