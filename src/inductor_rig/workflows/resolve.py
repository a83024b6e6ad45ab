"""The stacks and the GPUs that a command works with."""

import os
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace

from inductor_rig.devices.discovery import select_gpus, this_machine
from inductor_rig.devices.gpus import CPU, Gpu
from inductor_rig.engine.cluster.address import Address
from inductor_rig.engine.resources import Resources
from inductor_rig.errors import InputError
from inductor_rig.results.records import Job
from inductor_rig.results.runs import StackRecord
from inductor_rig.stacks.build_log import Say, quiet
from inductor_rig.stacks.catalogue import environments_of
from inductor_rig.stacks.environment import Environment
from inductor_rig.stacks.lock.locking import LockedStack, lock_matrix
from inductor_rig.stacks.provision import adopt, in_use, is_built, provide
from inductor_rig.stacks.source.toolchain import require_compiler
from inductor_rig.stacks.spec.files import Stack, load_stacks
from inductor_rig.suites.selection import Target


@dataclass(frozen=True)
class MachineOptions:
    """The options that choose a stack and a share of the machine."""

    stack: str | None = None
    overrides: tuple[str, ...] = ()
    python: str | None = None
    gpus: str | None = None
    jobs: int | None = None
    warm_cache: bool = False
    devices: tuple[str, ...] = ()
    lock_clocks: bool = False
    cluster: Address | None = None

    @property
    def names_a_stack(self) -> bool:
        return bool(self.stack or self.overrides or self.python)

    def resources(self, stack_device: str | None) -> Resources:
        """The GPUs to run on. The processor comes last, so the first one says which stack is wanted."""
        if self.cluster:
            return self._of_cluster(self.cluster, stack_device)
        gpus: list[Gpu] = []
        for device in sorted(self.devices, key=CPU.__eq__):
            if device == CPU:
                gpus += select_gpus("none" if gpus else self.gpus, CPU)
            elif gpus or self.gpus == "none" or (stack_device not in (None, device) and device != "gpu"):
                given = ",".join(self.devices)
                raise InputError(
                    f"--device {given} does not fit the stack or --gpus.", "Name one kind of GPU."
                )
            else:
                gpus += select_gpus(self.gpus or "all", stack_device if device == "gpu" else device)
        chosen = tuple(gpus) or select_gpus(self.gpus, stack_device)
        return Resources(chosen, this_machine(), self.jobs, self.warm_cache, self.lock_clocks)

    def _of_cluster(self, address: Address, stack_device: str | None) -> Resources:
        from inductor_rig.engine.cluster.client import ClusterClient

        if self.jobs or self.lock_clocks or self.gpus not in (None, "all", "none"):
            raise InputError(
                "--gpus, --jobs and --lock-clocks are about one host.", "Give them to its worker."
            )
        device = CPU if self.gpus == "none" else stack_device
        with closing(ClusterClient(address)) as client:
            return client.resources(self.devices or ((device,) if device else ()), self.warm_cache)

    def for_devices_of(self, jobs: Sequence[Job]) -> "MachineOptions":
        return replace(self, devices=tuple({job.config.device for job in jobs}) or (CPU,))


@dataclass(frozen=True)
class ResolvedTarget:
    """A choice that has been checked. Nothing has been built yet."""

    resources: Resources
    stacks: tuple[Stack, ...] = ()
    adopted: Environment | None = None
    overrides: tuple[str, ...] = ()

    @property
    def gpu(self) -> Gpu:
        return self.resources.gpus[0]

    @property
    def targets(self) -> list[Target]:
        gpus = {gpu.device: gpu for gpu in reversed(self.resources.gpus)}.values()
        if self.adopted:
            return [Target(self.adopted.record.name, gpu) for gpu in gpus]
        return [Target(stack.name, gpu, frozenset(stack.env)) for stack in self.stacks for gpu in gpus]

    @property
    def records(self) -> dict[str, StackRecord]:
        """By name, what is known of each stack before it is locked."""
        if self.adopted:
            return {self.adopted.record.name: self.adopted.record}
        return {stack.name: StackRecord(stack.name, "", stack.device) for stack in self.stacks}

    def is_built(self, requirements: Sequence[str]) -> bool:
        """Whether `open` would build nothing. A stack that has never been built is not even locked."""
        return all(map(environments_of, self.stacks)) and all(map(is_built, self.lock(requirements, quiet)))

    def open(self, requirements: Sequence[str], keep: ExitStack, say: Say) -> dict[str, Environment]:
        """Build or reuse every stack. They count as in use until `keep` closes."""
        return self.provide(self.lock(requirements, say), keep, say)

    def lock(self, requirements: Sequence[str], say: Say) -> list[LockedStack]:
        """Every lock, so that a mistyped commit in the last stack does not wait for the first build."""
        return lock_matrix(self.stacks, requirements, say)

    def provide(self, locks: Sequence[LockedStack], keep: ExitStack, say: Say) -> dict[str, Environment]:
        if self.adopted:
            return {self.adopted.record.name: keep.enter_context(in_use(self.adopted))}
        environments: dict[str, Environment] = {}
        for locked in locks:
            first = next(iter(environments.values()), None)
            environments[locked.name] = keep.enter_context(provide(locked, say, beside=first))
        return environments


def resolve(machine_options: MachineOptions) -> ResolvedTarget:
    if machine_options.python:
        if machine_options.stack or machine_options.overrides:
            raise InputError(
                "--python is used as it is, so --stack and --set cannot apply.", "Give one or the other."
            )
        resources = machine_options.resources(None)
        adopted = adopt(machine_options.python, resources.gpus[0].device)
        require_compiler(adopted.variables)
        return ResolvedTarget(resources, adopted=adopted)
    if machine_options.stack:
        stacks = load_stacks(machine_options.stack, machine_options.overrides)
        resources = machine_options.resources(stacks[0].device)
    else:
        resources = machine_options.resources(None)
        stacks = load_stacks(resources.gpus[0].device, machine_options.overrides)
    for stack in stacks:
        require_compiler({**os.environ, **stack.env})
    return ResolvedTarget(resources, stacks, overrides=machine_options.overrides)
