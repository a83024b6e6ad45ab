"""Other programs on our cards."""

import time
from collections.abc import Collection

import psutil

from inductor_rig.devices.cards import Card
from inductor_rig.devices.discovery import read_card
from inductor_rig.engine.parents import MARKER

_SECONDS_BETWEEN_READINGS = 1.0


class Neighbours:
    def __init__(self) -> None:
        self._last: dict[Card, tuple[float, int]] = {}

    def count(self, card: Card, known_jobs: int) -> int:
        """How many processes on the card belong to no command of ours."""
        due, strangers = self._last.get(card, (0.0, 0))
        if (began := time.monotonic()) >= due:
            strangers = _strangers(read_card(card).pids or (), known_jobs)
            # Some vendors' tools take a second to answer, and the engine serves nothing meanwhile.
            pause = max(_SECONDS_BETWEEN_READINGS, 20 * (time.monotonic() - began))
            self._last[card] = (time.monotonic() + pause, strangers)
        return strangers


def _strangers(pids: Collection[int], known_jobs: int) -> int:
    ours = strangers = unseen = 0
    for pid in pids:
        try:
            variables = psutil.Process(pid).environ()
        except psutil.Error:
            variables = {}
        # One that is ending, or is another user's, shows no variables.
        unseen += not variables
        ours += MARKER in variables
        strangers += bool(variables) and MARKER not in variables
    # In a container the driver gives the host's pids, and only counting is left.
    return strangers + max(0, unseen - max(0, known_jobs - ours))
