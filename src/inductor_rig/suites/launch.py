"""What the engine needs to know of a job, whatever kind it is."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from inductor_rig.devices.discovery import torch_device
from inductor_rig.results.records import Result
from inductor_rig.worker.protocol import WorkerRequest

GIB = 1 << 30
CONTEXT_MEMORY = 900 << 20
"""What a GPU's driver and libraries take for each process, outside torch's own accounting."""
EVERYTHING = 1 << 60
"""An estimate of this many bytes fits beside no other, which is how a job runs alone."""


def _as_reported(result: Result, scratch: Path, log_ending: str) -> Result:
    return result


@dataclass(frozen=True)
class Launch:
    runner: str
    """A key of `protocol.RUNNERS`, or a file that defines `run(job)`."""
    parameters: Mapping[str, Any]
    imports: tuple[str, ...] = ()
    """Imported, in this order, before the runner."""
    preload: tuple[str, ...] = ()
    """Worth importing once for all jobs: `module` or `module:name`."""
    uses_inductor: bool = True
    """Whether its one-time trial builds, which take seconds, are worth making in advance."""
    variables: Mapping[str, str] = field(default_factory=dict)
    import_variables: Mapping[str, str] = field(default_factory=dict)
    """Those of `variables` that torch reads on import, and that the fork server must therefore have too."""
    machine_check: str = "machine_check"
    """The runner that proves the machine before a job that uses Inductor."""
    gpu_check: str = "health"
    """The runner that tells whether the GPU is to blame for a failure."""
    interpret: Callable[[Result, Path, str], Result] = _as_reported
    """Makes the result from the worker's report, the files in its scratch folder and the end of its log."""
    packages: str | None = None
    """A folder of packages that come before the stack's, as TorchBench's pins do."""
    new_interpreter: bool = False
    """It must not have the fork server's imports, because it sets variables that they read."""

    def worker_request(self, device: str) -> WorkerRequest:
        """The request as it could be started by hand. The engine adds the locks and the scratch folder."""
        return WorkerRequest(self.runner, self.parameters, torch_device(device), self.imports, self.variables)
