"""Telling a job's own failure from one that its circumstances caused."""

import signal
from dataclasses import replace

from inductor_rig.devices.cards import CPU
from inductor_rig.engine.queue import Order
from inductor_rig.results.records import INFRA_ERROR, Result

_MOST_MISHAPS = 2


def second_chance(order: Order, result: Result) -> Order | None:
    """The order that replaces an attempt which says nothing about its job."""
    if result.status == INFRA_ERROR and order.mishaps < _MOST_MISHAPS:
        # The last try is alone, in case it is this job that keeps taking its neighbours down.
        return replace(order, mishaps=order.mishaps + 1, alone=order.alone or order.mishaps > 0)
    # The engine's own SIGKILL gives a timeout, so this one is most likely the kernel's OOM killer.
    if result.details.get("exit_code") == -signal.SIGKILL and not order.whole_host:
        return replace(order, alone=True, whole_host=True)
    if result.status.endswith("OOM") and not order.alone:
        return replace(order, alone=True, whole_host=result.job.config.device == CPU)
    return None
