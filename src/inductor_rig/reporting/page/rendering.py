"""Filling the page's template."""

import os
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2

from inductor_rig import __version__
from inductor_rig.analysis.gates.judge import GateReport
from inductor_rig.analysis.measures import percent
from inductor_rig.reporting import text
from inductor_rig.reporting.comparisons import stack_differences
from inductor_rig.reporting.findings import OFFER, StoredFindings
from inductor_rig.reporting.logs import excerpt, log_path
from inductor_rig.reporting.miscompiles import miscompile_sections
from inductor_rig.reporting.page.assets import inline_assets
from inductor_rig.reporting.page.charts import history_charts, speedup_charts
from inductor_rig.reporting.page.grids import grids
from inductor_rig.reporting.page.groups import JOBS_FILE, groups_of, is_crowded, jobs_script
from inductor_rig.reporting.page.job_facts import job_facts
from inductor_rig.reporting.page.timeline import timeline
from inductor_rig.reporting.program_causes import cause_entries
from inductor_rig.reporting.slowdowns import WHY_SLOWER, slowdown_entries
from inductor_rig.reporting.summary_model import Summary, model_names, never_ran
from inductor_rig.results.records import Job, Outcome, StatusClass
from inductor_rig.results.runs import Run
from inductor_rig.stacks.description import described

_FILES = Path(__file__).parent
_GIB = 2**30


class _Jobs:
    """The record of each job that the page refers to, made when the template first asks for it."""

    def __init__(self, summary: Summary, folder: Path) -> None:
        self._summary = summary
        self._run = summary.gate_report.run
        self._home = folder.resolve()
        self._numbers: dict[Job, int] = {}
        self.records: list[dict[str, Any]] = []

    def link(self, path: Path | None) -> str:
        return quote(os.path.relpath(path, self._home), errors="replace") if path else ""

    def log_and_command(self, outcome: Outcome) -> tuple[str, str]:
        return self.link(log_path(self._run, outcome.result)), self._summary.commands.next_for(outcome)

    def record(self, job: Job) -> dict[str, Any]:
        return self.records[self.number(job)]

    def number(self, job: Job) -> int:
        if job not in self._numbers:
            outcome = self._run.models[job.config][job.model]
            log, command = self.log_and_command(outcome)
            self._numbers[job] = len(self.records)
            self.records.append(
                {
                    "model": text.one_line(job.model, 1000),
                    "config": text.one_line(self._summary.label(job.config)),
                    "command": command,
                    "log": log,
                    "facts": [(name, text.one_line(fact, 1000)) for name, fact in job_facts(outcome) if fact],
                }
            )
        return self._numbers[job]


def page_jobs(gate_report: GateReport, folder: Path) -> str | None:
    """The script with every job, which goes beside the page. None if the page itself holds them all."""
    if not is_crowded(gate_report.run):
        return None
    summary = Summary(gate_report)
    return jobs_script(groups_of(gate_report.run), summary.label, _Jobs(summary, folder).log_and_command)


def page(gate_report: GateReport, folder: Path) -> str:
    """`folder` is where the page will be kept, which its links to logs start from."""
    run, summary = gate_report.run, Summary(gate_report)
    groups = groups_of(run) if is_crowded(run) else []
    assets = ["page.css", "page.js", "groups.js"] if groups else ["page.css", "page.js"]
    jobs = _Jobs(summary, folder)
    return _template().render(
        gate_report=gate_report,
        run=run,
        summary=summary,
        started=run.started and datetime.fromtimestamp(run.started, UTC).strftime("%Y-%m-%d %H:%M UTC"),
        described=described,
        machine=dict(_machine(run)),
        differences=stack_differences(run),
        miscompiles=miscompile_sections(run),
        slowdowns=slowdown_entries(gate_report),
        WHY_SLOWER=WHY_SLOWER,
        grids=[] if groups else grids(gate_report),
        groups=groups,
        JOBS_FILE=JOBS_FILE,
        speedups=speedup_charts(gate_report.totals),
        histories=history_charts(gate_report),
        timeline=timeline(run.results, is_crowded=bool(groups)),
        jobs=jobs,
        program_causes=cause_entries(gate_report),
        findings=StoredFindings(summary),
        OFFER=OFFER,
        link=jobs.link,
        log_excerpt=lambda result: excerpt(log, run) if (log := log_path(run, result)) else "",
        **inline_assets([_FILES / name for name in assets]),
    )


@cache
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
    figures = (text.counted, text.duration, percent, text.times)
    for function in (*figures, text.one_line, model_names, never_ran):
        environment.filters[function.__name__] = function
    environment.filters["enumerated"] = enumerate
    environment.globals |= {"StatusClass": StatusClass, "version": __version__}
    return environment.get_template("page.html")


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
