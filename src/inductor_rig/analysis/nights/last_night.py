"""The verdict on where a history stands, made of the judge's reports on its latest runs."""

import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import pairwise

from inductor_rig.analysis.gates.checks import Check
from inductor_rig.analysis.gates.judge import GateReport, verdict_of
from inductor_rig.analysis.trends import RunFacts
from inductor_rig.errors import ExitCode
from inductor_rig.results.records import StatusClass
from inductor_rig.results.runs import Run

_DAY = 24 * 3600
_LEAST_PAUSE = 4 * _DAY
"""Longer than a long weekend."""
_USUAL_GAPS = 3


@dataclass(frozen=True)
class LastNight:
    reports: Sequence[GateReport]
    """Of each configuration's latest whole run, and of the runs of some of its jobs since."""
    gaps: Sequence[str]
    """What is not judged beside those, such as a later run that cannot be read."""
    tables: Run | None
    """What a person has accepted."""
    stops_at: float | None
    """From this time on, the nights have stopped. None if the runs record no time."""
    now: float

    @property
    def has_stopped(self) -> bool:
        return self.stops_at is not None and self.now > self.stops_at

    @property
    def exit_code(self) -> ExitCode:
        """The worst of the reports. Nights that have stopped turn a pass into incomplete."""
        codes = [report.exit_code for report in self.reports]
        worst = ExitCode.INCOMPLETE if self.gaps or not codes else max(codes)
        return ExitCode.INCOMPLETE if worst is ExitCode.OK and self.has_stopped else worst

    @property
    def verdict(self) -> str:
        return verdict_of(self.exit_code)

    @property
    def open_checks(self) -> list[Check]:
        """Every line of the gates that does not hold, the worst first."""
        checks = [Check(None, gap, ExitCode.INCOMPLETE) for gap in self.gaps]
        checks += [
            check for report in self.reports for check in report.checks if check.exit_code is not ExitCode.OK
        ]
        return sorted(dict.fromkeys(checks), key=lambda check: -check.exit_code)

    @property
    def valid_until(self) -> date | None:
        """The last day of the first acceptance to expire, among those that the verdict rests on."""
        changes = (change for report in self.reports for change in report.changes if not change.red)
        return min((change.expires for change in changes if change.expires), default=None)

    def excused(self) -> set[tuple[tuple[str, ...], str]]:
        """The jobs that did not pass and fail nothing, each as its `Config.series` and its model."""
        return {
            (outcome.job.config.series, outcome.job.model)
            for report in self.reports
            for outcome in report.run.outcomes
            if outcome.result.status_class is not StatusClass.PASSED and not report.open_items_of(outcome.job)
        }


def stops_at(nights: Iterable[RunFacts], latest: float | None) -> float | None:
    """The time from which `nights` have stopped: a few of their usual pauses after the `latest` began."""
    if latest is None:
        return None
    days = sorted({night.started // _DAY for night in nights if night.started})[-10:]
    usual = statistics.median([later - earlier for earlier, later in pairwise(days)] or [1])
    return latest + max(_LEAST_PAUSE, _USUAL_GAPS * usual * _DAY)
