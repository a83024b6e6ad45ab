"""The nights of a history, and each configuration's models over them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

from inductor_rig.analysis.measures import QUANTITIES, Quantity
from inductor_rig.analysis.points import Point
from inductor_rig.analysis.series import Series
from inductor_rig.analysis.trends import RunFacts, Stretch, Trend, trend
from inductor_rig.results.records import Config
from inductor_rig.results.scope import Purpose

_BETWEEN_NIGHTS = 12 * 3600
"""Runs that begin within this many seconds of each other are tries at one night."""


@dataclass(frozen=True)
class History:
    nights: Sequence[RunFacts]
    """Oldest first."""
    night_of: Mapping[int, int]
    """By a point's position, the index of its night."""
    trends: Mapping[Quantity, Trend]
    runs: Mapping[int, RunFacts]
    """By a point's position. A night of a data.js has one for each series."""

    @cached_property
    def series(self) -> Mapping[Config, Sequence[Series]]:
        found: defaultdict[Config, list[Series]] = defaultdict(list)
        for series in self.trends["latency"].series:
            found[series.config].append(series)
        return dict(found)

    @cached_property
    def nights_with(self) -> Mapping[Config, Sequence[int]]:
        """The indices of the nights that ran each configuration."""
        return {
            config: sorted({self.night_of[point.position] for series in models for point in series.points})
            for config, models in self.series.items()
        }

    @cached_property
    def whole_nights_with(self) -> Mapping[Config, Set[int]]:
        """The same without the runs of some chosen models, unless there are no others."""
        return {
            config: {at for at in nights if not self.nights[at].left_out.chooses_models} or set(nights)
            for config, nights in self.nights_with.items()
        }

    @cached_property
    def last_whole_run(self) -> Mapping[Config, int]:
        """The position of each configuration's latest night, or of its latest run if all were narrowed."""
        found = {}
        for config, models in self.series.items():
            positions = sorted({point.position for series in models for point in series.points})
            found[config] = (self._whole_among(positions) or positions)[-1]
        return found

    def latest_results(self, series: Series) -> list[Point]:
        """The points that say where a model stands, oldest first.

        They are that of its last whole run, and each stack's latest from runs of only some jobs. Such a run
        may show a fault, but does not mend what the whole run found, nor what an audit found that it lacks.
        """
        whole = self.last_whole_run[series.config]
        later = [point for point in series.points if point.position > whole]
        latest = {point.stack: point.position for point in later}
        latest_audited = {point.stack: point.position for point in later if point.audit == "on"}
        positions = {whole, *latest.values(), *latest_audited.values()}
        if self.runs[whole].left_out.chooses_models:
            positions.add(series.points[-1].position)
        return [point for point in series.points if point.position in positions]

    def is_regular(self, config: Config) -> bool:
        """Whether it has had several nights, and was not only tried once or on some chosen models."""
        return sum(not self.nights[at].left_out.chooses_models for at in self.nights_with[config]) > 1

    def _whole_among(self, positions: Sequence[int]) -> list[int]:
        """The runs that stand for a night. One with `--skip` does if the night before had the same."""
        candidates = [position for position in positions if not self.runs[position].left_out.chooses_models]
        whole = []
        for _, group in groupby(candidates, key=lambda position: self.runs[position].left_out.skip):
            same_skips = list(group)
            first = same_skips[0]
            for position in same_skips:
                run = self.runs[position]
                is_later_night = (run.started or 0) - (self.runs[first].started or 0) >= _BETWEEN_NIGHTS
                skips_as_usual = bool(run.left_out.skip) and (first == candidates[0] or is_later_night)
                if run.purpose is Purpose.NIGHT or skips_as_usual:
                    whole.append(position)
        return whole


def history_of(stretches: Sequence[Stretch]) -> History:
    """The surveyed runs as nights. In a data.js, the entries of all series for one commit are one night."""
    nights: list[RunFacts] = []
    night_of: dict[int, int] = {}
    latest: dict[tuple[str, ...], int] = {}
    by_place: dict[object, int] = {}
    runs = {position: run for stretch in stretches for position, run in stretch.runs.items()}
    for position, run in runs.items():
        night = by_place.get(run.path)
        if night is None or any(latest.get(config, -1) >= night for config in run.sizes):
            night = by_place[run.path] = len(nights)
            nights.append(run)
        night_of[position] = night
        latest |= dict.fromkeys(run.sizes, night)
    return History(nights, night_of, {metric: trend(stretches, metric) for metric in QUANTITIES}, runs)
