"""The engine that a command's jobs run on: this host's, or a cluster's."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Protocol

from inductor_rig.devices.clocks import locked_clocks, restore_leftovers
from inductor_rig.engine.host import Host
from inductor_rig.engine.queue import JobRequest
from inductor_rig.engine.resources import Activity, Resources
from inductor_rig.results.records import Job, Result
from inductor_rig.stacks.environment import Environment


class Engine(Protocol):
    resources: Resources

    @property
    def busy(self) -> bool: ...

    @property
    def waiting_for(self) -> str:
        """While no job runs, what the queued ones lack, and who has it."""

    def prepare(self, jobs: Sequence[Job]) -> None: ...

    def submit(self, requests: Iterable[JobRequest], folder: Path) -> None: ...

    def poll(self) -> list[Result]: ...

    def activities(self) -> list[Activity]: ...

    def stop(self) -> None: ...


def take_gpus(resources: Resources, keep: ExitStack, say: Callable[[str], None]) -> None:
    restore_leftovers(say)
    if resources.lock_clocks:
        keep.enter_context(locked_clocks(resources.gpus, say))


def open_engine(
    resources: Resources, environments: Mapping[str, Environment], keep: ExitStack, say: Callable[[str], None]
) -> Engine:
    if resources.cluster:
        from inductor_rig.engine.cluster.engine import Cluster

        return keep.enter_context(Cluster(resources, environments))
    take_gpus(resources, keep, say)
    return keep.enter_context(Host(resources, environments))
