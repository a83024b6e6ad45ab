"""One queue for all GPUs of one host."""

import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Self

from inductor_rig.devices.gpus import Gpu
from inductor_rig.devices.leases import LeaseTable
from inductor_rig.engine.allocator import Admission, Allocation, Allocator
from inductor_rig.engine.attempt import Attempt
from inductor_rig.engine.batches import Batches
from inductor_rig.engine.confirmation import Confirmation
from inductor_rig.engine.costs import Costs
from inductor_rig.engine.gpu_monitor import GpuMonitor
from inductor_rig.engine.launcher import Launcher
from inductor_rig.engine.logs import JobLog
from inductor_rig.engine.machine_checks import MachineChecks, judged_as_check, launch_of_check
from inductor_rig.engine.processes import FinishedAttempt, ForkServerKey, Processes
from inductor_rig.engine.quarantine import GpuQuarantine, gpu_check_after
from inductor_rig.engine.queue import JobRequest, Queue, QueueEntry
from inductor_rig.engine.resources import Activity, Resources
from inductor_rig.engine.retries import retry_for, rightly_blamed
from inductor_rig.engine.workspace import Workspace
from inductor_rig.results.records import Job, Result, StatusClass
from inductor_rig.stacks.environment import Environment
from inductor_rig.suites.job_secrets import scrubber_for
from inductor_rig.suites.launch import Launch
from inductor_rig.suites.registry import launch_for
from inductor_rig.worker.details.protocol import Details
from inductor_rig.worker.protocol import CRASHED, INFRA_ERROR, MACHINE_FAULT, TEARDOWN_ERROR, TIMEOUT

_TICK_SECONDS = 0.2


class Host:
    """Submit requests, then poll until it is no longer busy. Leaving the block ends every process."""

    def __init__(self, resources: Resources, environments: Mapping[str, Environment]) -> None:
        self.resources = resources
        self._environments = environments
        self._queue = Queue()
        self._batches = Batches(self._queue, resources.jobs or resources.machine.cores, self._launch)
        self._confirmations: dict[Job, Confirmation] = {}
        self._costs = Costs()
        self._quarantine = GpuQuarantine()
        self._monitor = GpuMonitor()
        self._gpu_checks: set[Attempt] = set()
        self._next_tick = 0.0

    def __enter__(self) -> Self:
        machine = self.resources.machine
        with ExitStack() as stack:
            stack.callback(self._costs.save)
            lease_table = stack.enter_context(closing(LeaseTable()))
            self._workspace = stack.enter_context(closing(Workspace(self.resources.warm_cache)))
            self._processes = Processes(self._environments, machine, self._workspace)
            stack.callback(self._processes.close)
            self._allocator = Allocator(self.resources, lease_table)
            self._launcher = Launcher(self._environments, machine, self._workspace, lease_table)
            self._machine_checks = MachineChecks(self._environments, machine, self._workspace)
            self._exit = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> None:
        self._exit.close()

    @property
    def busy(self) -> bool:
        return bool(self._queue) or self._processes.busy

    @property
    def waiting_for(self) -> str:
        return self._allocator.waiting_for

    @property
    def scratch(self) -> Path:
        """A folder that goes when the engine stops."""
        return self._workspace.root

    def activities(self) -> list[Activity]:
        activities = []
        for attempt in self._processes.attempts.values():
            job = attempt.request.job
            shown = replace(job, model="machine check") if attempt.request.checks_machine else job
            activities.append(Activity(shown, attempt.gpu.label, attempt.seconds, attempt.hold))
        return activities

    def prepare(self, jobs: Sequence[Job]) -> None:
        """Start the imports for these jobs, while the caller does something else."""
        for job in jobs:
            self._processes.expect(job, self._launch(job))
        for job, gpu in zip(jobs, self.resources.gpus[: self.resources.machine.cores], strict=False):
            launch = self._launch(job)
            # A harness's own packages may not be installed yet.
            if gpu.device == job.config.device and not launch.packages:
                self._processes.server_for(ForkServerKey.of(job, launch, gpu))

    def submit(self, requests: Iterable[JobRequest], folder: Path) -> None:
        """Queue jobs, and the machine checks that they need. Their logs go to the run in `folder`."""
        prepared_batches = set()
        for request in requests:
            entry = QueueEntry(request, self._costs.of(request.job), folder)
            if entry.batch is None or entry.batch not in prepared_batches:
                prepared_batches.add(entry.batch)
                self._prepare_for(request)
            self._queue.add([entry])
        self._next_tick = 0.0

    def _prepare_for(self, request: JobRequest) -> None:
        launch = self._launch(request.job)
        self._processes.expect(request.job, launch)
        if not request.checks_machine:
            self._queue.add(self._machine_checks.needed_for(request.job, launch, self._gpus_for(request)))

    def poll(self) -> list[Result]:
        """Start what fits, wait a moment, and give every attempt that has ended."""
        leases_changed = any(attempt.lease_changed for attempt in self._processes.attempts.values())
        if time.monotonic() >= self._next_tick or leases_changed:
            self._next_tick = time.monotonic() + _TICK_SECONDS
            self._tick()
        finished_attempts = self._processes.wait(self._next_tick - time.monotonic())
        finished_attempts += self._batches.serve(self._processes.attempts.values())
        results = [result for finished in finished_attempts for result in self._conclude(finished)]
        if self._quarantine.retired or self._machine_checks.any_failed:
            stranded = self._queue.remove(lambda entry: not self._gpus_for(entry.request))
            for entry in stranded:
                if not entry.request.checks_machine:
                    results += self._confirmed(entry.request, self._refusal(entry), entry.folder)
        if results and not self.busy:
            # Other commands must not wait for leases that are over while this one does something else.
            self._tick()
        return results

    def _launch(self, job: Job) -> Launch:
        return launch_for(job, self._environments[job.config.stack])

    def _healthy_gpus(self, request: JobRequest) -> list[Gpu]:
        return [
            gpu
            for gpu in self.resources.gpus
            if gpu.device == request.job.config.device
            and request.gpu in (None, gpu.label)
            and gpu not in self._quarantine.retired
        ]

    def _gpus_for(self, request: JobRequest) -> list[Gpu]:
        """The GPUs that can run it, now or later."""
        gpus = self._healthy_gpus(request)
        if request.checks_machine or not self._machine_checks.any_failed:
            return gpus
        launch = self._launch(request.job)
        return [gpu for gpu in gpus if not self._machine_checks.failure_for(request.job, launch, gpu)]

    def _open_gpus(self, request: JobRequest) -> list[Gpu]:
        """The GPUs that can run it now."""
        gpus = list(filter(self._quarantine.is_open, self._gpus_for(request)))
        if request.checks_machine:
            return gpus
        return [gpu for gpu in gpus if not self._machine_checks.is_pending(request.job.config.stack, gpu)]

    def _refusal(self, entry: QueueEntry) -> Result:
        """The result of a job that has no GPU left to run on."""
        job = entry.request.job
        details = Details(symptom=MACHINE_FAULT)
        result = Result(job, INFRA_ERROR, "no healthy GPU is left", details=details)
        for gpu in self._healthy_gpus(entry.request):
            if failure := self._machine_checks.failure_for(job, self._launch(job), gpu):
                log = JobLog(entry.folder, job, scrubber_for([job]))
                log.close(f"[inductor-rig] The machine check on {gpu.label} failed:\n{failure.output}")
                result = replace(result, reason=failure.reason, log=log.relative_path, gpu=gpu.label)
                break
        return replace(result, host=self.resources.machine.name)

    def _tick(self) -> None:
        running = list(self._processes.attempts.values())
        allocation = self._allocator.allocate(self._queue, running, self._open_gpus)
        self._processes.confine(allocation.compile_cpus)
        for admission in allocation.admissions:
            request = admission.entry.request
            launch = self._launch(request.job)
            self._start(admission, launch_of_check(launch) if request.checks_machine else launch)
        for attempt in self._processes.attempts.values():
            self._watch(attempt, allocation)
        if self._queue:
            self._processes.stop_idle(self._queue.has_jobs_for)

    def _start(self, admission: Admission, launch: Launch) -> Attempt:
        attempt = self._launcher.attempt(admission, launch)
        self._processes.start(attempt)
        return attempt

    def _watch(self, attempt: Attempt, allocation: Allocation) -> None:
        """Note what could disturb its timing."""
        attempt.serve_cooling(self._monitor.reading)
        attempt.under_load |= len(allocation.leases) > 1
        if attempt.timed and attempt.started:
            known_jobs = sum(lease.gpu == attempt.gpu.id for lease in allocation.leases)
            foreign_processes = self._monitor.count(attempt.gpu, known_jobs)
            attempt.foreign_processes = max(attempt.foreign_processes, foreign_processes)

    def _conclude(self, finished: FinishedAttempt) -> list[Result]:
        attempt = finished.attempt
        result = rightly_blamed(finished.result, attempt)
        if attempt.request.checks_machine:
            result = judged_as_check(result)
        finished = replace(finished, result=result)
        self._batches.take_back(finished)
        if not finished.process_goes_on:
            self._workspace.release(attempt.scratch, result.status not in (CRASHED, TIMEOUT, INFRA_ERROR))
            self._next_tick = 0.0
        if result.details.symptom == MACHINE_FAULT:
            self._machine_checks.doubt(finished)
        if self._machine_checks.is_ours(finished):
            self._queue.add(self._machine_checks.conclude(finished))
            return []
        if attempt.request.checks_machine:
            return [self._launcher.with_circumstances(result, finished)]
        if attempt in self._gpu_checks:
            return self._conclude_gpu_check(finished)
        if self._quarantine.suspects(finished):
            if self._quarantine.is_open(attempt.gpu):
                self._gpu_checks.add(self._start(*gpu_check_after(attempt)))
            self._quarantine.hold(finished)
            return []
        return self._settle(finished)

    def _conclude_gpu_check(self, finished: FinishedAttempt) -> list[Result]:
        """The results of the attempts that were held back for it."""
        gpu = finished.attempt.gpu
        self._gpu_checks.remove(finished.attempt)
        held = self._quarantine.release(gpu, finished.result)
        if reason := self._quarantine.retired.get(gpu):
            self._processes.abort(lambda server_key: server_key.gpu == gpu, reason)
        if still_held := self._quarantine.first_held(gpu):
            self._gpu_checks.add(self._start(*gpu_check_after(still_held)))
        return [result for waiting in held for result in self._settle(waiting)]

    def _settle(self, finished: FinishedAttempt) -> list[Result]:
        """The results that are final now. That of an attempt is void if its job is queued again."""
        attempt, request = finished.attempt, finished.attempt.request
        excused = self._quarantine.excused(finished)
        result = self._launcher.with_circumstances(excused or finished.result, finished)
        if self._processes.start_up_seconds is not None:
            self._costs.learn_start_up(self._processes.start_up_seconds)
        if retry := request if excused else retry_for(request, result):
            self.submit([retry], attempt.folder)
            return [replace(result, void=True)]
        self._learn_cost(finished)
        # A shared fixture's failure belongs to the neighbours too, so it need not show alone.
        is_own_failure = result.status_class is StatusClass.FAILED and result.status != TEARDOWN_ERROR
        if is_own_failure and (neighbours := attempt.neighbours):
            self._confirmations[request.job] = Confirmation(result, neighbours)
            return self._go_on_confirming(request.job, attempt.folder)
        return self._confirmed(request, result, attempt.folder)

    def _learn_cost(self, finished: FinishedAttempt) -> None:
        attempt, status_class = finished.attempt, finished.result.status_class
        if attempt.worker_request.in_batch:
            self._costs.learn_in_batch(attempt.request.job, finished.seconds)
        elif status_class is StatusClass.PASSED:
            self._costs.learn(attempt.request.job, finished.estimate)
        elif status_class is StatusClass.FAILED:
            # It may have stopped before it took all its memory.
            self._costs.learn(
                attempt.request.job, replace(attempt.estimate, seconds=finished.seconds_in_slot)
            )

    def _confirmed(self, request: JobRequest, result: Result, folder: Path) -> list[Result]:
        """The result itself, or for a step of a confirmation all of its results once it has ended."""
        if not request.confirms:
            return [result]
        self._confirmations[request.job].take(result)
        return self._go_on_confirming(request.job, folder)

    def _go_on_confirming(self, job: Job, folder: Path) -> list[Result]:
        if request := self._confirmations[job].request:
            self.submit([request], folder)
            return []
        return self._confirmations.pop(job).results
