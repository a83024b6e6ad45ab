"""Cards under suspicion. A failure that may be the card's is held back until the card has been probed."""

import re
from dataclasses import replace

from inductor_rig.devices.cards import CPU, Card
from inductor_rig.engine.processes import Ending
from inductor_rig.results.records import INFRA_ERROR, Job, Result, Standing

_PROBE_SECONDS = 120
_DEVICE_ERROR = re.compile(
    r"(CUDA|HIP) (driver )?error|AcceleratorError|DEVICE_LOST|ZE_RESULT_ERROR|UR_RESULT_ERROR|PI_ERROR"
    r"|Native API failed|CU(BLAS|DNN)_STATUS|HSA_STATUS_ERROR|ECC error|No \w+ (GPUs|devices) are available",
    re.IGNORECASE,
)


def probe_after(job: Job) -> Job:
    return Job(job.config, "card-probe", {"timeout": _PROBE_SECONDS})


class Ward:
    def __init__(self) -> None:
        self._held: dict[Card, list[Ending]] = {}
        self.retired: dict[Card, str] = {}
        """With the reason."""

    def is_open(self, card: Card) -> bool:
        return card not in self._held and card not in self.retired

    def suspects(self, ending: Ending) -> bool:
        card, result = ending.attempt.card, ending.result
        if card.device == CPU or card in self.retired or result.standing is Standing.PASSED:
            return False
        if result.status.endswith("OOM"):
            return False
        # AMD's and Intel's runtimes abort the process on a fault, and a sick card may just miscompute.
        return (
            card in self._held
            or result.status in ("timeout", "crashed")
            or bool(_DEVICE_ERROR.search(result.reason))
        )

    def hold(self, ending: Ending) -> None:
        self._held.setdefault(ending.attempt.card, []).append(ending)

    def release(self, card: Card, probe: Result) -> list[Ending]:
        """The endings that waited for this probe. One that could not be run blames neither side."""
        held = self._held.pop(card)
        if probe.standing is Standing.MISSING:
            reason = f"{card.label} could not be probed: {probe.reason}"
            return [
                replace(each, result=replace(each.result, status=INFRA_ERROR, reason=reason)) for each in held
            ]
        if probe.standing is Standing.FAILED and not probe.status.endswith("OOM"):
            self.retired[card] = f"{card.label} is sick and was retired: {probe.reason} (see {probe.log})"
        return held

    def excused(self, ending: Ending) -> Result | None:
        """What stands in for a failure on a retired card."""
        if (
            reason := self.retired.get(ending.attempt.card)
        ) and ending.result.standing is not Standing.PASSED:
            return replace(ending.result, status=INFRA_ERROR, reason=reason, void=True)
        return None
