"""Judging what a recorded kernel gives, as the audit does: against its graph on the same inputs."""

from __future__ import annotations

from typing import Any

from ..audit.verdicts import Verdict, verdict_on
from ..explain.standalone.launches import FILLS
from ..explain.standalone.triton_calls import GuardedMemory
from .graphs import restored
from .records import KernelRecord


class GraphReference:
    def __init__(self, record: KernelRecord, memory: GuardedMemory, device: Any) -> None:
        memory.reset(FILLS[0])
        inputs = {name: memory.tensor(place).clone() for name, place in record.inputs.items()}
        self.computation, self.nodes = restored(record.nodes, inputs, device)
        self.verdicts: list[Verdict] = []
        """On each result that it has been given."""

    def fault_in(self, outputs: dict[str, Any]) -> str:
        """What is wrong with the outputs, if anything."""
        if not outputs:
            return ""
        verdict = verdict_on(self.computation, {self.nodes[name]: value for name, value in outputs.items()})
        self.verdicts.append(verdict)
        return verdict.description
