"""A job as its runner sees it."""

from __future__ import annotations

import importlib.util
import json
import os
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any, Callable, Mapping

from .details.protocol import Cooling
from .gpu_lock import GpuLock
from .protocol import COOLED_FILE, CoolDown, JobEvent, NextJob, NextJobWanted, encode
from .report import JobReport


@dataclass(frozen=True)
class RunningJob:
    """What a runner gets. It fills in `report` as it goes, so that a failure keeps what was learnt."""

    parameters: Mapping[str, Any]
    device: str
    """As torch calls it, so `cuda` on AMD too."""
    scratch: Path
    compile_threads: int
    alone: bool
    """No neighbour can be the cause if the memory runs out."""
    gpu_lock: GpuLock
    report: JobReport
    channel: Channel
    on_wrong_kernel: Callable[[Any], None] | None = None
    """The audit calls it with each wrong launch. `explain` sets it."""
    has_neighbours: bool = False
    """Other jobs of its batch have run in this process. If it fails, it is run again in a new one."""

    @property
    def command_folder(self) -> Path:
        """The folder that a command's jobs on this host share, and that goes when the command ends."""
        return self.scratch.parent if self.channel.is_connected else self.scratch

    def need_gpu_memory(self, size: int) -> None:
        """Lease this much from now on. For more than before, it may have to wait."""
        self.gpu_lock.need_memory(size)

    def cool_down(self, celsius: float, seconds: float) -> None:
        """Wait until the GPU is no warmer than `celsius`, or `seconds` have passed."""
        answer = self.scratch / COOLED_FILE
        if self.channel.is_connected and self.device != "cpu":
            # Only the engine can read every vendor's sensors.
            self.channel.send(CoolDown(celsius, seconds))
            while not answer.exists():
                time.sleep(0.05)
            self.report.details.cool_down = Cooling.of(json.loads(answer.read_text()))
            answer.unlink()


class Channel:
    """Events for the engine, one JSON object a line. A job started by hand has none."""

    def __init__(self, descriptor: int | None) -> None:
        self.is_connected = descriptor is not None
        self._file = None
        if descriptor is not None:
            os.set_inheritable(descriptor, False)
            self._file = os.fdopen(descriptor, "w")

    def send(self, event: JobEvent) -> None:
        if self._file:
            self._file.write(encode(event) + "\n")
            self._file.flush()

    def wait_for_answer(self) -> None:
        if self._file:
            os.read(self._file.fileno(), 1)

    def next_job(self) -> Mapping[str, Any] | None:
        """The parameters of the batch's next job, if the engine has one for this process."""
        assert self._file is not None
        self.send(NextJobWanted())
        line = b""
        while not line.endswith(b"\n"):
            if not (piece := os.read(self._file.fileno(), 1 << 16)):
                return None
            line += piece
        return NextJob.of(json.loads(line)).parameters


def load_file(path: str) -> ModuleType:
    """Import a user's file, which may import its neighbours, under a name that hides no package."""
    name = "inductor_rig_file_" + "".join(letter if letter.isalnum() else "_" for letter in path)
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec is not None and spec.loader is not None
        sys.path.append(str(Path(path).parent))
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]
