"""A running job's lease, whose GPU memory follows the job's phases."""

from dataclasses import dataclass, replace

from inductor_rig.devices.leases import Lease
from inductor_rig.results.settings import ResourceEstimate
from inductor_rig.suites.launch import EVERYTHING


@dataclass(eq=False)
class JobLease:
    """A job's lease. It shrinks when the job says so, and grows only when the scheduler grants that."""

    held: Lease
    computing: int
    """The bytes of GPU memory that the job takes while it computes."""
    compiling: int
    """Those that it keeps while it only compiles: an estimate, until it has said."""
    seconds_left: float = 0.0
    waiting_since: float | None = None
    """When it asked for `computing`, if it has had no answer."""

    @property
    def shortfall(self) -> int:
        return max(0, self.computing - self.held.gpu_memory)

    def keep(self, size: int) -> None:
        """Shrink to `size`, as the job has given the rest back."""
        if self.held.gpu_memory < EVERYTHING:
            self.compiling, self.computing = size, max(size, self.computing)
            self.held = replace(self.held, gpu_memory=size)

    def need(self, size: int, waiting_since: float | None) -> None:
        """Note what the job needs. One that does not wait has taken it already, or needs less than before."""
        if self.held.gpu_memory < EVERYTHING:
            self.compiling, self.computing = min(size, self.compiling), size
        self.waiting_since = waiting_since
        if waiting_since is None:
            self.grant()

    def change_job(self, estimate: ResourceEstimate, waiting_since: float | None) -> None:
        """Note what the next job of a batch needs."""
        self.held = replace(self.held, memory=estimate.memory)
        self.need(estimate.gpu_memory, waiting_since)

    def grant(self) -> None:
        self.held, self.waiting_since = replace(self.held, gpu_memory=self.computing), None
