"""Telling a job's own failure from one that its circumstances caused."""

import shutil
import signal
from dataclasses import replace
from pathlib import Path

from inductor_rig.devices.faults import CONTAINER_MEMORY, FULL_DISK, MachineFault, machine_fault
from inductor_rig.devices.gpus import CPU
from inductor_rig.engine.attempt import Attempt
from inductor_rig.engine.failure_output import failure_output, shows_killed_child
from inductor_rig.engine.queue import JobRequest
from inductor_rig.files import MIB
from inductor_rig.locations import current_folder
from inductor_rig.results.records import Result, StatusClass
from inductor_rig.worker.protocol import (
    FAIL_ACCURACY,
    INFRA_ERROR,
    MACHINE_FAULT,
    TIMEOUT,
    is_device_lost,
    is_oom,
)

_MOST_INFRA_RETRIES = 2
_MOST_RETIMINGS = 2
_SCRATCH_REMOVED = MachineFault(
    "Another program removed the job's temporary folder.", "Set TMPDIR to a folder that nothing cleans."
)
_CURRENT_FOLDER_REMOVED = MachineFault(
    "The folder in which the command was started has been removed.", "Resume the run from one that exists."
)


def blaming_the_machine(result: Result, fault: MachineFault) -> Result:
    details = replace(result.details, symptom=MACHINE_FAULT)
    return replace(result, status=INFRA_ERROR, reason=str(fault), details=details)


def rightly_blamed(result: Result, attempt: Attempt) -> Result:
    """`result`, or an `infra_error` if its output, folder or control group shows the machine's fault."""
    if result.status_class in (StatusClass.PASSED, StatusClass.SKIPPED) or result.status == FAIL_ACCURACY:
        return result
    output = failure_output(result, attempt.output_ending)
    # The control group counts the neighbours' kills too, which explain no other kind of failure.
    may_have_lost_a_process = (
        was_killed(result) or result.status == TIMEOUT or shows_killed_child(f"{output}\n{result.reason}")
    )
    if may_have_lost_a_process and attempt.met_memory_limit():
        return blaming_the_machine(result, CONTAINER_MEMORY)
    fault = _fault_of_folders(attempt.scratch) or machine_fault(f"{output}\n{result.reason}")
    return blaming_the_machine(result, fault) if fault else result


def _fault_of_folders(scratch: Path) -> MachineFault | None:
    # Jobs inherit the current folder, and torch asks for it whenever it compiles.
    if current_folder() is None:
        return _CURRENT_FOLDER_REMOVED
    try:
        return FULL_DISK if shutil.disk_usage(scratch).free < MIB else None
    except OSError:
        return _SCRATCH_REMOVED


def was_killed(result: Result) -> bool:
    """Whether SIGKILL ended it, most likely from the OOM killer: the engine's own gives a timeout."""
    return result.details.exit_code == -signal.SIGKILL


def retry_for(request: JobRequest, result: Result) -> JobRequest | None:
    """The request that replaces an attempt which says nothing about its job."""
    if result.status == INFRA_ERROR and request.infra_retries < _MOST_INFRA_RETRIES:
        retry = replace(request, infra_retries=request.infra_retries + 1)
        if result.details.symptom == MACHINE_FAULT:
            # The neighbours may have taken the memory or the processes, or damaged a cache.
            return replace(retry, alone=True, whole_host=request.infra_retries > 0, cache="cold")
        # The last try is alone, in case it is this job that keeps taking its neighbours down.
        return replace(retry, alone=request.alone or request.infra_retries > 0)
    if was_killed(result) and not request.whole_host:
        return replace(request, alone=True, whole_host=True)
    if (is_oom(result.status) or is_device_lost(result.reason)) and not request.alone:
        return replace(request, alone=True, whole_host=result.job.config.device == CPU)
    was_disturbed = result.status_class is StatusClass.PASSED and result.details.other_programs
    if was_disturbed and request.retimings < _MOST_RETIMINGS:
        return replace(request, retimings=request.retimings + 1)
    return None
