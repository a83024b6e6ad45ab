"""Proving the machine first: no job starts on a GPU until a known-good kernel has been tried in its place.

The check is a job of the same fork server, so it has the jobs' own interpreter, variables and folders. Only a
fault of the machine keeps the jobs from running. If the stack cannot compile, they run and show that.
"""

import os
import resource
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from inductor_rig import __version__
from inductor_rig.devices.faults import MachineFault, memory_limit_fault
from inductor_rig.devices.gpus import Gpu, Machine
from inductor_rig.engine.command_lines import words_of
from inductor_rig.engine.compiler_variables import compiler_variables
from inductor_rig.engine.processes import FinishedAttempt, ForkServerKey
from inductor_rig.engine.queue import JobRequest, QueueEntry
from inductor_rig.engine.retries import blaming_the_machine, was_killed
from inductor_rig.engine.workspace import Workspace
from inductor_rig.results.records import Job, Result
from inductor_rig.results.settings import ResourceEstimate
from inductor_rig.stacks.environment import Environment
from inductor_rig.stacks.store import digest_of
from inductor_rig.suites.launch import GIB, Launch
from inductor_rig.worker.protocol import CRASHED, MACHINE_FAULT, PASS, is_oom

_TIMEOUT = 600.0
_ESTIMATE = ResourceEstimate(seconds=5.0, memory=GIB, gpu_memory=GIB)
_TOOLCHAIN_VARIABLES = (
    *("PATH", "CC", "CXX", "CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH", "COMPILER_PATH"),
    *("GCC_EXEC_PREFIX", "LD_LIBRARY_PATH", "LD_PRELOAD", "CUDA_HOME", "ROCM_PATH", "ZE_PATH"),
)
_LIMITS = ("AS", "DATA", "FSIZE", "NOFILE", "NPROC", "STACK", "CPU")
_NO_MEMORY = MachineFault(
    "There is no memory for even one small kernel.", "End the programs that hold the host's or the GPU's."
)


def check_of(job: Job, gpu: Gpu) -> JobRequest:
    """The request for the machine check in the place of `job`, on one GPU."""
    stand_in = replace(job, settings=replace(job.settings, timeout=_TIMEOUT))
    return JobRequest(stand_in, cache="cold", gpu=gpu.label, checks_machine=True)


def launch_of_check(launch: Launch) -> Launch:
    """The machine check's launch, from that of the job that it stands in for."""
    return Launch(
        launch.machine_check,
        {},
        launch.imports,
        variables=launch.variables,
        import_variables=launch.import_variables,
        packages=launch.packages,
    )


def judged_as_check(result: Result) -> Result:
    """The result as a machine check's: its tiny kernel cannot be to blame for a lack of memory."""
    if is_oom(result.status) or was_killed(result):
        return blaming_the_machine(result, memory_limit_fault() or _NO_MEMORY)
    if result.status == CRASHED and (fault := memory_limit_fault()):
        return blaming_the_machine(result, fault)
    return result


@dataclass(frozen=True)
class FailedCheck:
    """Why jobs are not started, and what the check printed."""

    reason: str
    output: str


class MachineChecks:
    def __init__(
        self, environments: Mapping[str, Environment], machine: Machine, workspace: Workspace
    ) -> None:
        self._environments = environments
        self._machine = machine
        self._workspace = workspace
        self._proofs: dict[ForkServerKey, Path] = {}
        """The file that says that the check has passed. Its name is a digest of all that could matter."""
        self._tried: set[Path] = set()
        self._pending = Counter[tuple[str, Gpu]]()
        """How many checks are queued or running, by stack and GPU."""
        self._failed: dict[Path, FailedCheck] = {}

    def needed_for(self, job: Job, launch: Launch, gpus: Iterable[Gpu]) -> list[QueueEntry]:
        """The checks to queue before this job. It is the caller's task to run them and to `conclude` each."""
        if not (launch.uses_inductor and "torch" in (*launch.imports, *launch.preload)):
            return []
        entries = []
        for gpu in gpus:
            proof = self._proof_for(job, launch, gpu)
            if proof not in self._tried and not proof.exists():
                self._pending[job.config.stack, gpu] += 1
                entries.append(QueueEntry(check_of(job, gpu), _ESTIMATE, self._workspace.root))
            self._tried.add(proof)
        return entries

    def is_pending(self, stack: str, gpu: Gpu) -> bool:
        return self._pending[stack, gpu] > 0

    def is_ours(self, finished: FinishedAttempt) -> bool:
        """Whether it is one of `needed_for`'s checks, and not one that a command asked for."""
        return finished.attempt.request.checks_machine and self.is_pending(
            finished.attempt.request.job.config.stack, finished.attempt.gpu
        )

    def conclude(self, finished: FinishedAttempt) -> list[QueueEntry]:
        """Take in a check's result. Gives the check to queue again, if it deserves another try."""
        attempt, result = finished.attempt, finished.result
        request = attempt.request
        proof = self._proof_for(request.job, attempt.launch, attempt.gpu)
        if result.details.symptom == MACHINE_FAULT:
            if not request.whole_host:
                # Its neighbours may have taken the memory or the processes.
                return [QueueEntry(replace(request, alone=True, whole_host=True), _ESTIMATE, attempt.folder)]
            self._failed[proof] = FailedCheck(result.reason, attempt.output_ending)
        elif result.status == PASS:
            # On a full disk it is simply run again by the next command.
            with suppress(OSError):
                proof.parent.mkdir(exist_ok=True)
                proof.touch()
        self._pending[request.job.config.stack, attempt.gpu] -= 1
        return []

    def doubt(self, finished: FinishedAttempt) -> None:
        """The machine has failed a job, so it has to be proved again, and its kept builds are not kept."""
        attempt = finished.attempt
        job = attempt.request.job
        self._workspace.toolchain(self._environments[job.config.stack].record).distrust()
        proof = self._proof_for(job, attempt.launch, attempt.gpu)
        if proof.exists():
            self._tried.discard(proof)
            with suppress(OSError):
                proof.unlink()

    @property
    def any_failed(self) -> bool:
        return bool(self._failed)

    def failure_for(self, job: Job, launch: Launch, gpu: Gpu) -> FailedCheck | None:
        return self._failed.get(self._proof_for(job, launch, gpu))

    def _proof_for(self, job: Job, launch: Launch, gpu: Gpu) -> Path:
        key = ForkServerKey.of(job, launch, gpu)
        if key not in self._proofs:
            environment = self._environments[key.stack]
            variables = {**environment.variables, **dict(key.variables)}
            circumstances = [
                (__version__, key.stack, str(environment.python), key.packages),
                (self._machine.name, self._machine.processor, gpu.id, gpu.driver),
                (os.getuid(), tempfile.gettempdir()),
                [resource.getrlimit(getattr(resource, f"RLIMIT_{name}")) for name in _LIMITS],
                [variables.get(name) for name in _TOOLCHAIN_VARIABLES],
                compiler_variables(variables),
                _compiler_files(variables),
            ]
            folder = self._workspace.toolchain(environment.record).folder
            self._proofs[key] = folder / "passed-checks" / digest_of(circumstances)
        return self._proofs[key]


def _compiler_files(variables: Mapping[str, str]) -> list[tuple[str, int, float]]:
    """The path, size and time of each program in `CC` and `CXX`, which an upgrade in place changes."""
    words = [*words_of(variables.get("CC") or "gcc"), *words_of(variables.get("CXX") or "g++")]
    programs = filter(None, (shutil.which(word, path=variables.get("PATH")) for word in words))
    return [(path, Path(path).stat().st_size, Path(path).stat().st_mtime) for path in programs]
