"""Filling the page's template."""

import base64
import hashlib
import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2
from markupsafe import Markup

from inductor_rig import __version__
from inductor_rig.analysis.gates.judge import GateReport
from inductor_rig.reporting import text
from inductor_rig.reporting.comparisons import stack_differences
from inductor_rig.reporting.findings import OFFER, StoredFindings
from inductor_rig.reporting.logs import excerpt, log_path
from inductor_rig.reporting.page.charts import history_charts, speedup_charts
from inductor_rig.reporting.page.grids import grids
from inductor_rig.reporting.page.timeline import timeline
from inductor_rig.reporting.slowdowns import WHY_SLOWER, profile_facts, slowdown_entries
from inductor_rig.reporting.summary_model import Summary, model_names, never_ran
from inductor_rig.results.records import COUNTERS, Outcome, StatusClass
from inductor_rig.results.runs import Run
from inductor_rig.stacks.description import described
from inductor_rig.worker.details.protocol import AuditSummary
from inductor_rig.worker.protocol import to_json

_FILES = Path(__file__).parent
_GIB = 2**30
_MAIN_MEASURES = ("score", "speedup", "latency", "eager_latency")


def page(gate_report: GateReport, folder: Path) -> str:
    """`folder` is where the page will be kept, which its links to logs start from."""
    run, summary = gate_report.run, Summary(gate_report)
    script = (_FILES / "page.js").read_text(encoding="utf-8")
    home = folder.resolve()

    def link(path: Path | None) -> str:
        return quote(os.path.relpath(path, home), errors="replace") if path else ""

    def job(outcome: Outcome) -> dict[str, Any]:
        return {
            "model": text.one_line(outcome.job.model),
            "config": text.one_line(summary.label(outcome.job.config)),
            "command": summary.commands.next_for(outcome),
            "log": link(log_path(run, outcome.result)),
            "facts": [(name, text.one_line(fact, 1000)) for name, fact in _facts(outcome) if fact],
        }

    return _template().render(
        gate_report=gate_report,
        run=run,
        summary=summary,
        started=run.started and datetime.fromtimestamp(run.started, UTC).strftime("%Y-%m-%d %H:%M UTC"),
        described=described,
        machine=dict(_machine(run)),
        differences=stack_differences(run),
        slowdowns=slowdown_entries(gate_report),
        WHY_SLOWER=WHY_SLOWER,
        grids=grids(gate_report),
        speedups=speedup_charts(gate_report.totals),
        histories=history_charts(gate_report),
        timeline=timeline(run.results),
        numbers={outcome.job: number for number, outcome in enumerate(run.outcomes)},
        jobs=[job(outcome) for outcome in run.outcomes],
        findings=StoredFindings(summary),
        OFFER=OFFER,
        link=link,
        log_excerpt=lambda result: excerpt(log, run) if (log := log_path(run, result)) else "",
        style=Markup((_FILES / "page.css").read_text(encoding="utf-8")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_FILES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: text.printable(value) if type(value) is str else value,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    for function in (text.counted, text.duration, text.one_line, text.times, model_names, never_ran):
        environment.filters[function.__name__] = function
    environment.globals |= {"StatusClass": StatusClass, "version": __version__}
    return environment.get_template("page.html")


def _facts(outcome: Outcome) -> Iterator[tuple[str, str]]:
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
    rest = replace(result.details, compiled_under_load=None, kernel_times=None)
    if rest.audit and rest.audit.has_run:
        yield from _audit_facts(rest.audit)
        rest = replace(rest, audit=None)
    for name, value in to_json(rest).items():
        yield name.replace("card_", "GPU_").replace("_", " "), _plain(value)
    took = text.duration(result.finished - result.started) if result.started and result.finished else ""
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


def _plain(value: object) -> str:
    match value:
        case float():
            return text.figure(value)
        case list() | tuple():
            return ", ".join(map(_plain, value))
        case dict():
            return ", ".join(f"{name} {_plain(inner)}" for name, inner in value.items())
    return "" if value is None else str(value)


def _machine(run: Run) -> Iterator[tuple[str, str]]:
    host = run.host
    if host is None:
        return
    gpus = Counter(gpu.name for gpu in host.gpus if gpu.label != "cpu")
    facts = {
        "host": host.name,
        "GPUs": ", ".join(f"{count} × {name}" for name, count in gpus.items()),
        "processor": host.processor,
        "cores": host.cores,
        "memory": f"{host.memory / _GIB:.0f} GiB" if host.memory else "",
    }
    yield from ((name, str(fact)) for name, fact in facts.items() if fact)
