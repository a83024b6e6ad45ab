"""The runs of a history that one run is judged against: those before it, and never itself."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from inductor_rig.analysis.gates.levels import WINDOW
from inductor_rig.analysis.gates.matching import fits, models_by_config
from inductor_rig.errors import InputError
from inductor_rig.results.copies import repeats, source_of
from inductor_rig.results.histories import PastRun, names_tell_order, natural_key
from inductor_rig.results.journal import MANIFEST, RESULTS
from inductor_rig.results.merging import gaps_in, parts_of
from inductor_rig.results.records import Config
from inductor_rig.results.runs import Run
from inductor_rig.results.scope import Purpose
from inductor_rig.workflows.history import (
    counts_in_history,
    left_out,
    notes_on,
    readable,
    runs_since,
    unreadable,
)

_DEEPEST = 3 * WINDOW
"""How many narrowed runs are passed over in search of a night."""
_STRETCH = 5
_MOST_STRETCHES = 16
_MOST_OLD_RESULTS = 100_000
"""The limits of `_sample`. It reaches back to the first run, so that no slowdown is outlived."""


@dataclass(frozen=True)
class Past:
    runs: Sequence[Run] = ()
    """Oldest first."""
    notes: Sequence[str] = ()
    gaps: Sequence[str] = ()
    """Why these may not be the runs that count."""


_Read = list[tuple[PastRun, Run]]


def past_of(run: Run, history: Sequence[PastRun], since: str | None) -> Past:
    """The runs that `run` is judged against. They begin at `since`, unless `run` is older than that one."""
    itself = _places_of(run, history)
    own = itself[0] if itself else None
    counted = runs_since(history, since)
    others = set(history if own and own not in counted else counted) - set(itself)
    # As in github-action-benchmark, a commit is not its own history. Our own entries go by their time.
    commits = {result.details.commit for result in run.results}
    others = {past for past in others if past.measured or past.name not in commits}
    earlier = [past for past in _before(run, own, history) if past in others]
    # A run that is older than its whole history can still be compared with it.
    later = [] if own or earlier else [past for past in history if past in others]
    reader = _Reader(run)
    found = reader.read(earlier or later)
    if not run.is_ours and (own is None or own.series):
        found = _without_lone_copy(run, found)
    gaps = reader.gaps
    if unordered := _unordered(own, [place for place, _ in found]):
        gaps.append(
            f"the order of the history cannot be told: {' and '.join(unordered)} record no time, "
            "so name the runs by date or number, as in 2026-01-31"
        )
    return Past(_with_other_series(found, earlier), reader.notes, gaps)


def _places_of(run: Run, history: Sequence[PastRun]) -> list[PastRun]:
    """Where the history has the run itself: as a folder, as a copy, or as the entries that `publish` made."""
    folders = {place for part in parts_of(run) for place in (part.path, *part.path.parents)}
    starts = [part.started for part in parts_of(run) if part.is_ours and part.started]
    source = source_of(run)

    def is_itself(past: PastRun) -> bool:
        # The entries of a data.js for one commit share their path.
        if past.path in folders and (not past.series or past.started == run.started):
            return True
        # A data.js keeps the time to the millisecond.
        is_same_time = any(abs((past.measured or past.started or 0) - start) <= 0.001 for start in starts)
        return is_same_time or (bool(source) and past.source == source)

    return list(filter(is_itself, history))


def _before(run: Run, own: PastRun | None, history: Sequence[PastRun]) -> Sequence[PastRun]:
    """The runs that came before `run`, and those whose order against it cannot be told."""
    if own is None:
        started = run.started if run.is_ours else None
        return [past for past in history if started is None or (past.started or 0) < started]
    if own.started is not None:
        return history[: history.index(own)]
    place = natural_key(own.name)
    return [
        past
        for past in history
        if not names_tell_order(past.name, own.name) or natural_key(past.name) < place
    ]


def _unordered(own: PastRun | None, used: Sequence[PastRun]) -> tuple[str, str] | None:
    pairs = list(pairwise(past.name for past in used if past.started is None))
    if own and own.started is None:
        pairs = [*((past.name, own.name) for past in used), *pairs]
    return next((pair for pair in pairs if not names_tell_order(*pair)), None)


class _Reader:
    """Reads the latest runs of each series until every configuration has its window, and then a sample."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._unreadable: list[tuple[PastRun, InputError, bool]] = []
        """Each with whether it is among the latest."""
        self._read = 0
        self.notes: list[str] = []
        self.gaps: list[str] = []

    def read(self, history: Sequence[PastRun]) -> _Read:
        """The runs that count, oldest first."""
        found: _Read = []
        for series in dict.fromkeys(past.series for past in history):
            waiting = [past for past in history if past.series == series]
            latest = set(waiting[-WINDOW:])
            window = _Window(self._run)
            while waiting and not window.is_full:
                self._offer(window, waiting.pop(), latest)
            for place in reversed(_sample(waiting, len(self._run.plan.jobs))):
                self._offer(window, place, latest)
            found += window.chosen()
        if self._unreadable and not self._read:
            raise unreadable(left_out(*self._unreadable[-1][:2]))
        self._report_unreadable(are_dated=any(place.started for place, _ in found))
        return sorted(found, key=lambda pair: pair[0].started or 0)

    def _offer(self, window: "_Window", place: PastRun, latest: set[PastRun]) -> None:
        try:
            past = place.read()
        except InputError as error:
            self._unreadable.append((place, error, place in latest))
            return
        self._read += 1
        if counts_in_history(past):
            if place in latest:
                self.notes += notes_on(past, place.name)
            window.offer(place, replace(past, started=place.measured) if place.measured else past)

    def _report_unreadable(self, are_dated: bool) -> None:
        for place, error, is_recent in self._unreadable:
            if are_dated and place.started is None:
                # Its place among dated runs is unknown. It is either one of them, or no run at all.
                is_recent = any(any(place.path.rglob(name)) for name in (MANIFEST, RESULTS))
            if is_recent:
                self.gaps.append(
                    f"{place.name} of the history cannot be read (restore or remove it): {error.cause}"
                )
            else:
                self.notes.append(left_out(place, error))


def _sample(older: Sequence[PastRun], jobs: int) -> list[PastRun]:
    """The older runs to read: all of a few, or else evenly spread stretches, the same each night."""
    most = min(max(_MOST_OLD_RESULTS // (_STRETCH * max(jobs, 1)), 1), _MOST_STRETCHES)
    stride = _STRETCH
    while len(older) > most * stride:
        stride *= 2
    return [past for index, past in enumerate(older) if index % stride < _STRETCH]


class _Window:
    """For each configuration, its nights. A narrowed run counts only where no night precedes it."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._own = models_by_config(run)
        self._offered: list[tuple[PastRun, Run, dict[Config, list[Config]]]] = []
        self._nights: dict[Config, list[PastRun]] = {config: [] for config in self._own}
        self._unless_preceded: dict[Config, list[PastRun]] = {config: [] for config in self._own}

    @property
    def is_full(self) -> bool:
        return all(
            len(self._nights[config]) >= WINDOW or len(self._unless_preceded[config]) >= _DEEPEST
            for config in self._own
        )

    def offer(self, place: PastRun, past: Run) -> None:
        """Consider one more run. They are offered newest first."""
        fitting = {
            other: [config for config, models in self._own.items() if fits(config, models, other, theirs)]
            for other, theirs in models_by_config(past).items()
        }
        # What a night lacks, such as a shard, may be any of these configurations.
        shared = set(self._own) if gaps_in(past) else {config for own in fitting.values() for config in own}
        if not shared:
            return
        self._offered.append((place, past, fitting))
        is_night = self._is_night(past)
        for config in shared:
            (self._nights if is_night else self._unless_preceded)[config].append(place)
            if is_night:
                self._unless_preceded[config].clear()

    def _is_night(self, past: Run) -> bool:
        """Whether it left out nothing that this run has. So a night that always skips one model counts."""
        theirs = [part.plan.left_out for part in parts_of(past)]
        skips = {part.plan.left_out.skip for part in parts_of(self._run)} - {()}
        same_skips = all(chosen.skip in skips and not chosen.chooses_models for chosen in theirs)
        alike = {(config.scenario, config.device) for config in past.by_config}
        wanted = (config for config in self._own if (config.scenario, config.device) in alike)
        is_narrower = any(all(chosen.has_config(config) for chosen in theirs) for config in wanted)
        return not is_narrower and (past.plan.purpose is Purpose.NIGHT or same_skips)

    def chosen(self) -> Iterator[tuple[PastRun, Run]]:
        """The runs that count, oldest first, each without the configurations for which it does not."""
        counts = {config: {*self._nights[config], *self._unless_preceded[config]} for config in self._own}
        for place, past, fitting in reversed(self._offered):
            if not any(place in places for places in counts.values()):
                continue
            unused = {
                other
                for other, own in fitting.items()
                if own and not any(place in counts[config] for config in own)
            }
            if unused:
                jobs = tuple(job for job in past.plan.jobs if job.config not in unused)
                past = replace(past, plan=replace(past.plan, jobs=jobs))
            yield place, past


def _without_lone_copy(run: Run, found: _Read) -> _Read:
    """`found` without the copy of `run`: the only one with equal results. Several are a steady state."""
    equal = [place for place, past in found if repeats(past, run)]
    counts = Counter(place.series for place in equal)
    return [(place, past) for place, past in found if place not in equal or counts[place.series] > 1]


def _with_other_series(found: _Read, earlier: Sequence[PastRun]) -> list[Run]:
    """The runs found, and the same nights' entries in the series of a data.js that the run lacks."""
    nights = {place.path for place, _ in found if place.series}
    used = {place.series for place, _ in found}
    # The last entry of such a series says all that the others would.
    last = {
        past.series: past
        for past in earlier
        if past.measured and past.path in nights and past.series not in used
    }
    more = [
        (place, replace(run, started=place.measured))
        for place in last.values()
        for run in readable([place], [])
    ]
    return [run for _, run in sorted([*found, *more], key=lambda pair: pair[0].started or 0)]
