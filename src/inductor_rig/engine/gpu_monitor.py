"""The state of our cards, and the other programs on them."""

import time
from collections.abc import Collection

import psutil

from inductor_rig.devices.cards import Card, Reading
from inductor_rig.devices.discovery import read_card
from inductor_rig.engine.forkserver import MARKER

_SECONDS_BETWEEN_READINGS = 1.0


class GpuMonitor:
    def __init__(self) -> None:
        self._last: dict[Card, tuple[float, Reading]] = {}
        self._counted: dict[Card, tuple[Reading, int]] = {}

    def reading(self, card: Card) -> Reading:
        """A recent one: some vendors' tools take a second, and the engine serves nothing meanwhile."""
        if card not in self._last or time.monotonic() >= self._last[card][0]:
            began, reading = time.monotonic(), read_card(card)
            pause = max(_SECONDS_BETWEEN_READINGS, 20 * (time.monotonic() - began))
            self._last[card] = (time.monotonic() + pause, reading)
        return self._last[card][1]

    def count(self, card: Card, known_jobs: int) -> int:
        """How many processes on the card belong to no command of ours."""
        reading = self.reading(card)
        # Counted when it is read: later, a job that has ended would pass for another program.
        if card not in self._counted or self._counted[card][0] is not reading:
            self._counted[card] = (reading, _foreign_processes(reading.pids or (), known_jobs))
        return self._counted[card][1]


def _foreign_processes(pids: Collection[int], known_jobs: int) -> int:
    ours = foreign_processes = unseen = 0
    for pid in pids:
        try:
            variables = psutil.Process(pid).environ()
        except psutil.Error:
            variables = {}
        # One that is ending, or is another user's, shows no variables.
        unseen += not variables
        ours += MARKER in variables
        foreign_processes += bool(variables) and MARKER not in variables
    # In a container the driver gives the host's pids, and only counting is left.
    return foreign_processes + max(0, unseen - max(0, known_jobs - ours))
