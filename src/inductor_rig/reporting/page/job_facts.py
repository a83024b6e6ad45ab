"""What the page says of one job when it is opened."""

from collections.abc import Iterator
from dataclasses import replace

from inductor_rig.files import MIB
from inductor_rig.reporting import text
from inductor_rig.reporting.slowdowns import profile_facts
from inductor_rig.results.records import COUNTERS, Outcome
from inductor_rig.worker.details.protocol import AuditSummary
from inductor_rig.worker.protocol import to_json

_MAIN_MEASURES = ("score", "speedup", "latency", "eager_latency")
_UNITS = {
    "latency_interval": "ms",
    "speedup_interval": "x",
    "celsius": "°C",
    **dict.fromkeys(("seconds", "cpu_seconds", "waited_for_memory", "mean", "stddev"), "s"),
    **dict.fromkeys(("memory", "card_memory", "kept_card_memory", "package_bytes"), "bytes"),
}
"""Of the details, by their stored names."""


def job_facts(outcome: Outcome) -> Iterator[tuple[str, str]]:
    """Whatever the job recorded, so that a new kind of job needs nothing here."""
    result = outcome.result
    yield "status", result.status
    yield "reason", result.reason
    if len(outcome.attempts) > 1:
        statuses = (
            f"{attempt.status} (not counted)" if attempt.void else attempt.status
            for attempt in outcome.attempts
        )
        yield "attempts", ", ".join(statuses)
    measures = (name for name in result.metrics if name not in COUNTERS)
    for name in sorted(measures, key=lambda name: name not in _MAIN_MEASURES):
        metric = result.metrics[name]
        remark = f", median of {len(metric.samples)}" if len(metric.samples) > 1 else ""
        if name == "compilation_latency" and result.details.compiled_under_load:
            remark += ", under load"
        yield name.replace("_", " "), text.figure(metric.value, metric.unit) + remark
    counters = {name.replace("_", " "): result.value(name) for name in COUNTERS if name in result.metrics}
    yield "counters", _plain(counters)
    yield from profile_facts(result)
    rest = replace(result.details, compiled_under_load=None, kernel_times=None, causes=())
    if rest.audit and rest.audit.has_run:
        yield from _audit_facts(rest.audit)
        rest = replace(rest, audit=None)
    for name, value in to_json(rest).items():
        yield name.replace("card_", "GPU_").replace("_", " "), _plain(value, _UNITS.get(name, ""))
    took = text.duration(result.seconds) if result.started and result.finished else ""
    yield "ran", text.joined(", ", took, result.host, result.gpu, result.hardware)


def _audit_facts(audit: AuditSummary) -> Iterator[tuple[str, str]]:
    yield "audit", f"{audit.checked} of {text.counted(audit.kernels, 'kernel')} checked"
    if worst := audit.worst:
        score = "" if worst.score is None else f"score {worst.score:g}"
        yield (
            "worst kernel",
            text.joined(", ", worst.kernel, score, worst.module or "", worst.source or ""),
        )
        yield "its operators", ", ".join(worst.operators)


def _plain(value: object, unit: str = "") -> str:
    match value:
        case int() | float() if unit == "bytes":
            return text.figure(value / MIB, "MiB")
        case int() | float() if unit:
            return text.figure(value, unit)
        case float():
            return text.figure(value)
        case [low, high] if unit:
            return f"{_plain(low, unit)} to {_plain(high, unit)}"
        case list() | tuple():
            return ", ".join(map(_plain, value))
        case dict():
            return ", ".join(
                f"{name.replace('_', ' ') if name in _UNITS else name} {_plain(inner, _UNITS.get(name, ''))}"
                for name, inner in value.items()
            )
    return "" if value is None else str(value)
