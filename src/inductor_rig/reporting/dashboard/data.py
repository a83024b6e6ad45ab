"""What the site's scripts read. A night is its index, and so are a configuration and a status."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from datetime import UTC, date, datetime
from itertools import groupby
from typing import Any

from inductor_rig.analysis.gates.statuses import Expectation
from inductor_rig.analysis.measures import LATENCY, QUANTITIES, Change, Measure
from inductor_rig.analysis.nights.curves import Curve, cause_count, geomean, pass_rate
from inductor_rig.analysis.nights.history import History
from inductor_rig.analysis.nights.last_night import LastNight
from inductor_rig.analysis.nights.latest import (
    Broken,
    acceptances,
    broken_now,
    class_of,
    last_counter_rises,
    last_night,
    last_steps,
)
from inductor_rig.analysis.program_causes import PROGRAMS, is_fuzzed
from inductor_rig.analysis.series import Series, Step
from inductor_rig.analysis.trends import RunFacts
from inductor_rig.credentials import redact
from inductor_rig.reporting.dashboard.heading import excused_among, headings, reasons
from inductor_rig.reporting.dashboard.night_files import NightLinks
from inductor_rig.reporting.nouns import noun_for
from inductor_rig.reporting.text import one_line
from inductor_rig.results.records import Config, Job

Json = dict[str, Any]

_MOST_FINDINGS = 12
"""That a night links to. Its report has them all."""
_LONGEST_LABEL = 28
_KINDS_OF_CAUSES = {"new": "new cause", "vanished": "not found"}
"""Each night may have other programs, so a cause that it lacks is neither lost nor fixed."""


def overview(
    history: History, judged: LastNight, links: Mapping[int, NightLinks], notes: Sequence[str]
) -> tuple[Json, Json]:
    """What every view needs, and the first page's lists. Those are whole, so that a filter misses nothing.

    `notes` are on reading the history, oldest first.
    """
    numbers = {config: number for number, config in enumerate(history.series)}
    accepted = acceptances(history, judged.tables)
    failing = broken_now(history)
    excused = excused_among(failing, judged)
    # Accepted failures must not crowd the others out of the first rows.
    failing.sort(key=lambda broken: broken.job in excused)

    def about(job: Job) -> Json:
        return {"config": numbers[job.config], "model": _name(job.model)}

    def broken_row(broken: Broken) -> Json:
        job = broken.job
        findings = links[broken.latest].findings if broken.latest in links else {}
        row = _broken(broken, accepted.get(job), findings.get((job.config.series, job.model)))
        return about(job) | row | {"isExcused": job in excused}

    stacks = {tuple(night.stack.items()): None for night in history.nights}
    stack_numbers = {facts: number for number, facts in enumerate(stacks)}
    expiring = sorted((row.expires, job.id, job) for job, row in accepted.items() if row.expires)
    common = {
        "built": date.today().isoformat(),
        "headings": list(map(asdict, headings(history, judged, failing, excused))),
        "reasons": list(map(asdict, reasons(judged))),
        "nights": [
            _night(run, label, links.get(at)) | {"stack": stack_numbers[tuple(run.stack.items())]}
            for at, (run, label) in enumerate(zip(history.nights, _labels(history.nights), strict=True))
        ],
        "stacks": [{one_line(name): one_line(value) for name, value in facts} for facts in stacks],
        "lastNight": list(last_night(history)),
        "configs": [_config(history, config) for config in history.series],
    }
    return common, {
        "broken": list(map(broken_row, failing)),
        "moves": [about(job) | move for job, move in _moves(history)],
        "expiring": [about(job) | _acceptance(accepted[job]) for _, _, job in expiring],
        "events": sorted(_events(history), key=lambda event: -event["night"]),
        "notes": [one_line(note, 600) for note in reversed(notes)],
    }


def _name(model: str) -> str:
    """The tests of one function may differ only at the end of a long name."""
    return one_line(model, 1000)


def _labels(nights: Sequence[RunFacts]) -> list[str]:
    """Short enough for an axis: the day, or else as few of the name's words as tell the nights apart."""
    if all(night.started for night in nights):
        starts = [datetime.fromtimestamp(night.started or 0, UTC) for night in nights]
        on_day = Counter(start.date() for start in starts)
        return [
            f"{start:%Y-%m-%d %H:%M}" if on_day[start.date()] > 1 else f"{start:%Y-%m-%d}" for start in starts
        ]
    names = [re.findall(r"[\W_]*[^\W_]+", night.name) or [night.name] for night in nights]
    distinct = len(set(map(tuple, names)))
    count = next(n for n in range(1, 300) if len({tuple(words[:n]) for words in names}) == distinct)
    labels = [one_line("".join(words[:count])) for words in names]
    # The last of those words is what tells them apart.
    return [label if len(label) <= _LONGEST_LABEL else "…" + label[1 - _LONGEST_LABEL :] for label in labels]


def _night(run: RunFacts, label: str, links: NightLinks | None) -> Json:
    night: Json = {"name": one_line(run.name), "label": label}
    if links and (links.reports or links.findings):
        findings = [[one_line(model), link] for (_, model), link in links.findings.items()]
        night |= {"reports": links.reports, "findings": findings[:_MOST_FINDINGS]}
    return night


def _measures(series: Series) -> list[Measure]:
    return [measure for quantity in QUANTITIES for measure in series.measures(quantity)]


def _config(history: History, config: Config) -> Json:
    models = history.series[config]
    names = [series.model for series in models]
    if is_fuzzed(config):
        curves = {"causes": _curve(cause_count(history, config), len(history.nights)) | {"isCount": True}}
    else:
        curves = {"pass rate": _curve(pass_rate(history, config), len(history.nights)) | {"unit": "%"}}
    timed = [series for series in models if series.measure == LATENCY and series.is_measured]
    if timed:
        for measure in _measures(timed[0]):
            if curve := geomean(history, config, measure):
                curves[measure.title] = _curve(curve, len(history.nights)) | {"unit": measure.unit}
    return {
        "fields": {name: one_line(value) for name, value in asdict(config).items()},
        "noun": "cause" if is_fuzzed(config) else noun_for(config, names),
        "models": list(map(_name, names)),
        "nights": _spans(history.nights_with[config]),
        "wholeNights": _spans(sorted(history.whole_nights_with[config])),
        "curves": curves,
    }


def _spans(nights: Sequence[int]) -> list[tuple[int, int]]:
    runs = (list(pairs) for _, pairs in groupby(enumerate(nights), lambda pair: pair[1] - pair[0]))
    return [(pairs[0][1], pairs[-1][1]) for pairs in runs]


def _curve(curve: Curve, length: int) -> Json:
    return {
        "values": [_short(curve.values.get(at)) for at in range(length)],
        "models": _changes({at: curve.models[at] for at in curve.values if at in curve.models}),
        "steps": [(at, _short(ratio)) for at, ratio in curve.steps.items()],
        "breaks": curve.breaks,
    }


def _short(value: float | None) -> float | None:
    """Four significant digits, and all those before the point."""
    if value is None:
        return None
    return round(value) if abs(value) >= 1000 else float(f"{value:.4g}")


def _changes(by_night: Mapping[int, object]) -> list[tuple[int, object]]:
    """The nights on which the value changed, each with the new value."""
    return [next(same) for _, same in groupby(by_night.items(), lambda pair: pair[1])]


def _broken(broken: Broken, accepted: Expectation | None, finding: str | None) -> Json:
    return {
        "status": one_line(broken.status),
        "tone": broken.status_class,
        "reason": one_line(broken.reason, 200),
        "since": broken.since,
        "latest": broken.latest,
        "runs": broken.runs,
        "hasPassed": broken.has_passed,
        "recoveries": broken.recoveries,
        "accepted": _acceptance(accepted) if accepted and accepted.covers(broken.status) else None,
        "finding": finding,
    }


def _acceptance(accepted: Expectation) -> Json:
    return {
        "reason": one_line(accepted.reason),
        "link": redact(accepted.link) if re.fullmatch(r"https?://[!-~]+", accepted.link) else "",
        "expires": accepted.expires and accepted.expires.isoformat(),
    }


def _moves(history: History) -> Iterator[tuple[Job, Json]]:
    for found in last_steps(history):
        step, change = found.step, found.step.change
        kind = _KINDS_OF_CAUSES.get(step.kind, step.kind) if is_fuzzed(found.series.config) else step.kind
        move: Json = {"kind": kind, "ratio": _short(step.ratio)}
        if change:
            move |= {"before": _short(change.before), "after": _short(change.after)}
            move |= {"measure": change.measure.title, "unit": one_line(change.measure.unit)}
        else:
            move |= {"before": one_line(step.previous.status), "after": one_line(step.point.status)}
        yield Job(found.series.config, found.series.model), move
    for job, note in last_counter_rises(history):
        yield job, {"kind": "note", "ratio": None, "before": "", "after": one_line(note)}


def _events(history: History) -> Iterator[Json]:
    """A change is the indices of its configuration and model, its ratio, and whether that is adjusted."""
    places = {
        (config, series.model): (number, index)
        for number, (config, models) in enumerate(history.series.items())
        for index, series in enumerate(models)
    }
    for metric, trend in history.trends.items():
        for event in trend.events:
            yield {
                "night": history.night_of[event.position],
                "kind": event.kind,
                "metric": metric if event.ratio else "status",
                "changes": [
                    (
                        *places[found.series.config, found.series.model],
                        _short(found.step.ratio),
                        found.step.is_adjusted,
                    )
                    for found in event.changes
                ],
            }


def models_of(history: History, config: Config) -> list[Json]:
    """Every night of every model of a configuration, which the site fetches when a view needs it."""
    steps: defaultdict[str, list[Step]] = defaultdict(list)
    for event in (event for trend in history.trends.values() for event in trend.events):
        for found in event.changes:
            if found.series.config == config:
                steps[found.series.model].append(found.step)
    return [_model(history, series, steps[series.model]) for series in history.series[config]]


def _model(history: History, series: Series, steps: Sequence[Step]) -> Json:
    points = {history.night_of[point.position]: point for point in series.points}
    statuses: dict[int, object] = {
        at: (points[at].status, points[at].reason) if at in points else None
        for at in range(len(history.nights))
    }
    curves = {}
    for measure in _measures(series) if series.is_measured else ():
        if values := {at: value for at, point in points.items() if (value := point.read(measure))}:
            alike: dict[object, int] = {}
            conditions = {
                at: alike.setdefault(points[at].conditions.relevant_to(measure), len(alike)) for at in values
            }
            curves[measure.title] = {
                "unit": one_line(measure.unit),
                "higher": measure.higher_is_better,
                "values": [_short(values.get(at)) for at in range(len(history.nights))],
                "conditions": _changes(conditions),
                "steps": [
                    (history.night_of[step.point.position], *_levels(step.change), step.is_adjusted)
                    for step in steps
                    if step.change and step.change.measure == measure
                ],
            }
    spells = [
        (at, one_line(points[at].status), class_of(points[at].status), one_line(points[at].reason))
        if known
        else (at,)
        for at, known in _changes(statuses)
    ]
    model = {"name": _name(series.model), "spells": spells, "curves": curves}
    is_total = is_fuzzed(series.config) and series.model == PROGRAMS
    return model | {"isTotal": True} if is_total else model


def _levels(change: Change) -> list[float | None]:
    """The new level over the old, the old, and the new."""
    return [_short(value) for value in (change.after / change.before, change.before, change.after)]
