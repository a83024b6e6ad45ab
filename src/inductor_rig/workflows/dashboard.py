"""From a history to a static site."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from inductor_rig.analysis.nights.history import history_of
from inductor_rig.reporting.dashboard.site_folder import INDEX, check_site
from inductor_rig.reporting.dashboard.writing import write_site
from inductor_rig.results.histories import open_history
from inductor_rig.results.load import open_run
from inductor_rig.results.records import Config, StatusClass
from inductor_rig.results.rules import Rules
from inductor_rig.workflows.history import runs_since
from inductor_rig.workflows.last_night import judge_last_night
from inductor_rig.workflows.trend import survey_history


@dataclass(frozen=True)
class DashboardOptions:
    history: Path
    site: Path
    defaults: Config
    baseline: Path | None = None
    series: str | None = None
    since: str | None = None
    title: str | None = None
    with_reproducers: bool = False


@dataclass(frozen=True)
class Dashboard:
    index: Path
    verdict: str
    """The judge's, on the last night."""
    heading: str
    nights: int
    configurations: int
    broken: int
    notes: Sequence[str]


def build_dashboard(options: DashboardOptions) -> Dashboard:
    check_site(options.site)
    if options.baseline:
        open_run([options.baseline], options.defaults)
    runs = runs_since(open_history(options.history, options.defaults, options.series), options.since)
    stretches, notes = survey_history(options.history, runs)
    history = history_of(stretches)
    baseline = str(options.baseline) if options.baseline else None
    given = Rules(baseline=baseline, history=str(options.history), series=options.series, since=options.since)
    last_night = judge_last_night(history, runs, given, options.defaults)
    title = options.title or options.history.name
    shown = write_site(options.site, title, history, last_night, notes, options.with_reproducers)
    return Dashboard(
        index=options.site / INDEX,
        verdict=last_night.verdict,
        heading=shown["headings"][0]["title"],
        nights=len(history.nights),
        configurations=len(history.series),
        broken=sum(row["tone"] is not StatusClass.MISSING for row in shown["broken"]),
        notes=notes,
    )
