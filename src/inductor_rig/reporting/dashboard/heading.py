"""The top of the first page: the judge's verdict on the last night, in words."""

from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, replace
from datetime import datetime, time, timedelta

from inductor_rig.analysis.gates.judge import verdict_of
from inductor_rig.analysis.nights.history import History
from inductor_rig.analysis.nights.last_night import LastNight
from inductor_rig.analysis.nights.latest import Broken, last_night
from inductor_rig.analysis.program_causes import is_fuzzed
from inductor_rig.analysis.series import ABSENT
from inductor_rig.errors import ExitCode
from inductor_rig.reporting.text import counted, joined, one_line
from inductor_rig.results.records import Job, StatusClass

_MOST_REASONS = 100


@dataclass(frozen=True)
class SiteHeading:
    verdict: str
    title: str
    after: float | None = None
    """The time from which it is shown, in seconds since the epoch. None for the one that holds now."""


@dataclass(frozen=True)
class OpenCheck:
    """A line of the gates that does not hold."""

    verdict: str
    text: str


def excused_among(broken: Sequence[Broken], judged: LastNight) -> set[Job]:
    """The broken jobs that the judge holds nothing against."""
    excused = judged.excused()
    faulted = {
        (item.job.config.series, item.job.model)
        for report in judged.reports
        for item in report.items
        if item.job and item.state.exit_code is not ExitCode.OK
    }

    def is_excused(entry: Broken) -> bool:
        key = (entry.job.config.series, entry.job.model)
        was_retired = entry.status == ABSENT and judged.exit_code is ExitCode.OK
        return key not in faulted and (key in excused or was_retired)

    return {entry.job for entry in broken if is_excused(entry)}


def headings(
    history: History, judged: LastNight, broken: Sequence[Broken], excused: Set[Job]
) -> list[SiteHeading]:
    """The heading for now, and then those for when the site is read later without having been built again."""
    summary = _summary(history, judged, broken, excused)
    found = [_heading(judged, summary)]
    for moment in sorted(_turning_points(judged)):
        found.append(replace(_heading(replace(judged, now=moment + 1), summary), after=moment))
    return found


def _turning_points(judged: LastNight) -> Iterator[float]:
    for moment in (judged.stops_at, _expiry(judged)):
        if moment is not None and moment >= judged.now:
            yield moment


def _expiry(judged: LastNight) -> float | None:
    """When the first acceptance that the verdict rests on runs out."""
    if judged.valid_until is None or judged.valid_until.year == datetime.max.year:
        return None
    return datetime.combine(judged.valid_until + timedelta(days=1), time()).timestamp()


def _heading(judged: LastNight, summary: str) -> SiteHeading:
    expiry = _expiry(judged)
    if judged.has_stopped:
        return SiteHeading(judged.verdict, f"The nights have stopped. On the last one: {summary.lower()}")
    if judged.exit_code is ExitCode.OK and expiry is not None and judged.now > expiry:
        return SiteHeading(
            verdict_of(ExitCode.INCOMPLETE), "An acceptance has expired since this site was built"
        )
    return SiteHeading(judged.verdict, summary)


def _summary(history: History, judged: LastNight, broken: Sequence[Broken], excused: Set[Job]) -> str:
    """What the last night was like, however long ago it ran."""
    unexcused = [entry for entry in broken if entry.job not in excused]
    latest = last_night(history)
    fresh = sum(
        entry.since in latest and entry.since > history.nights_with[entry.job.config][0]
        for entry in unexcused
    )
    changes = (change for report in judged.reports for change in report.measured if change.is_worse)
    worse = len({(change.config, change.model, change.measure.quantity) for change in changes})
    codes = {check.exit_code for check in judged.open_checks}
    if not codes:
        title = "Nothing new is broken" if broken else "Nothing is broken"
    elif any(stack.failure for report in judged.reports for stack in report.run.stacks):
        title = "A stack did not build"
    elif unexcused:
        causes = sum(map(_is_cause, unexcused))
        unjudged = sum(entry.status_class is StatusClass.MISSING for entry in unexcused)
        jobs = len(unexcused) - causes - unjudged
        title = joined(
            " and ",
            f"{counted(jobs, 'job')} broken" if jobs else "",
            f"{counted(causes, 'cause')} found" if causes else "",
            f"{counted(unjudged, 'job')} without a verdict" if unjudged else "",
        )
        title += f", {fresh:,} of them since last night" if fresh else ""
    elif ExitCode.INCOMPLETE in codes:
        title = "Not everything ran" if judged.gaps else "Not everything could be judged"
    else:
        title = "The gates failed"
    return joined(
        ", ",
        title,
        counted(len(excused), "accepted failure") if excused else "",
        f"{counted(worse, 'measurement')} worse" if worse else "",
    )


def _is_cause(entry: Broken) -> bool:
    return is_fuzzed(entry.job.config) and entry.status_class is StatusClass.FAILED


def reasons(judged: LastNight) -> list[OpenCheck]:
    """Why the verdict is not `passed`, the worst first."""
    checks = judged.open_checks
    found = [
        OpenCheck(
            verdict_of(check.exit_code),
            one_line(joined(": ", check.config.label if check.config else "", check.message), 600),
        )
        for check in checks[:_MOST_REASONS]
    ]
    if rest := checks[_MOST_REASONS:]:
        text = f"And {counted(len(rest), 'more gate')}, which `gate --run` lists for that night."
        found.append(OpenCheck(verdict_of(rest[0].exit_code), text))
    return found
