"""Turning an admitted job into an attempt, and recording in its result what it was given."""

import itertools
import json
from collections.abc import Mapping
from dataclasses import replace

from inductor_rig.devices.gpus import Machine
from inductor_rig.devices.leases import LeaseTable
from inductor_rig.engine.allocator import Admission
from inductor_rig.engine.attempt import Attempt
from inductor_rig.engine.compiler_variables import compiler_variables
from inductor_rig.engine.processes import FinishedAttempt
from inductor_rig.engine.workspace import Workspace
from inductor_rig.results.records import Result
from inductor_rig.stacks.environment import Environment
from inductor_rig.stacks.source.toolchain import compiler_version
from inductor_rig.suites.job_secrets import scrubber_for
from inductor_rig.suites.launch import CONTEXT_MEMORY, Launch
from inductor_rig.suites.registry import batch_of, launch_for
from inductor_rig.worker.protocol import NEIGHBOURS_FILE

_Compiler = tuple[str, Mapping[str, str]]


class Launcher:
    def __init__(
        self,
        environments: Mapping[str, Environment],
        machine: Machine,
        workspace: Workspace,
        lease_table: LeaseTable,
    ) -> None:
        self._environments = environments
        self._machine = machine
        self._workspace = workspace
        self._lease_table = lease_table
        self._numbers = itertools.count()
        self._compilers: dict[tuple[object, ...], _Compiler] = {}

    def attempt(self, admission: Admission, launch: Launch) -> Attempt:
        """An attempt that is ready to start, with its folders, variables and locks."""
        request, gpu = admission.entry.request, admission.gpu
        environment = self._environments[request.job.config.stack]
        number = next(self._numbers)
        scratch = self._workspace.scratch(number)
        variables = {
            **self._workspace.job_variables(environment.record, scratch, request),
            **launch.variables,
            **self._workspace.compiler_scripts(environment.record, launch.variables),
        }
        worker_request = replace(
            launch.worker_request(gpu.device),
            variables=variables,
            scratch=str(scratch),
            alone=request.alone,
            compile_threads=admission.compile_threads,
            gpu_memory=max(0, admission.lease.computing - CONTEXT_MEMORY),
            machine_lock=self._lease_table.lock_files("machine"),
            gpu_lock=self._lease_table.lock_files(f"card-{gpu.id}"),
            timing_cpus=self._lease_table.own.timing_cpus.get(gpu.id, []),
            in_batch=batch_of(request.job) is not None and not request.checks_machine,
            new_interpreter=launch.new_interpreter,
        )
        if request.neighbours:
            neighbours = [launch_for(job, environment).parameters for job in request.neighbours]
            (scratch / NEIGHBOURS_FILE).write_text(json.dumps(neighbours))
        scrubber = scrubber_for([request.job], environment.variables)
        return Attempt(number, admission.entry, launch, gpu, admission.lease, worker_request, scrubber)

    def with_circumstances(self, result: Result, finished: FinishedAttempt) -> Result:
        """`result` with the host, compiler, driver, variables and cache that the attempt had."""
        request = finished.attempt.request
        environment = self._environments[request.job.config.stack]
        compiler, variables = self._compiler_for(environment, request.job.settings.variables)
        details = replace(
            result.details,
            cache=self._workspace.cache_state(request),
            usage=finished.usage,
            compiler=compiler,
            driver=environment.record.versions.get("driver") or finished.attempt.gpu.driver,
            compiler_variables=variables,
        )
        return replace(result, host=self._machine.name, details=details)

    def _compiler_for(self, environment: Environment, own: Mapping[str, str]) -> _Compiler:
        """The version of a job's C++ compiler, and those of its variables that steer the compilers."""
        choice = (environment.record.name, *own.items())
        if choice not in self._compilers or not self._compilers[choice][0]:
            variables = {**environment.variables, **own}
            self._compilers[choice] = compiler_version(variables), compiler_variables(variables)
        return self._compilers[choice]
