"""Leaving out the earlier timings that another version of the timing protocol took."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from inductor_rig.analysis.series import Series
from inductor_rig.results.records import Outcome
from inductor_rig.results.rules import Rules
from inductor_rig.results.timing_protocol import protocol_change, protocol_of


@dataclass(frozen=True)
class SameProtocol:
    """What a configuration's measurements may be set against, by model."""

    base: Mapping[str, Outcome]
    history: Mapping[str, Series]
    restarted: Sequence[str] = ()
    """The models that had earlier timings, and are left with none."""


def same_protocol(
    outcomes: Sequence[Outcome], base: Mapping[str, Outcome], history: Mapping[str, Series], rules: Rules
) -> SameProtocol:
    kept_base, kept_history, restarted = dict(base), dict(history), []
    for outcome in () if rules.allow_unlike else outcomes:
        model, protocol = outcome.job.model, protocol_of(outcome.result)
        if not (protocol and outcome.result.value("latency")):
            continue
        lost = model in base and bool(protocol_change(base[model].result, outcome.result))
        if lost:
            del kept_base[model]
        points = history[model].points if model in history else ()
        kept = [each for each in points if each.protocol in (None, protocol)]
        if len(kept) < len(points):
            kept_history[model] = replace(history[model], points=kept)
        timed_before = (lost and base[model].result.value("latency")) or any(each.value for each in points)
        timed_still = model in kept_base and kept_base[model].result.value("latency")
        if timed_before and not (timed_still or any(each.value for each in kept)):
            restarted.append(model)
    return SameProtocol(kept_base, kept_history, restarted)
