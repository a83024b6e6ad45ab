"""When each job ran on each GPU, laid out in lanes so that jobs which shared a GPU do not overlap."""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from inductor_rig.reporting.text import duration
from inductor_rig.results.records import Result

PAUSE = 600
"""Seconds. A longer stretch without any job, as before a resume, is cut out."""

_TICK_STEPS = (1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 3 * 3600, 6 * 3600, 24 * 3600)
_MOST_TICKS = 9
_MOST_STRETCHES = 100


@dataclass(frozen=True)
class Span:
    """One attempt. Times are seconds since the first one began."""

    result: Result
    start: float
    end: float
    alone: tuple[tuple[float, float], ...]
    """The stretches for which it had the GPU to itself."""


@dataclass(frozen=True)
class Track:
    gpu: str
    hardware: str
    lanes: Sequence[Sequence[Span]]


@dataclass(frozen=True)
class Timeline:
    seconds: float
    tracks: Sequence[Track]

    @property
    def ticks(self) -> list[tuple[int, str]]:
        fitting = (step for step in _TICK_STEPS if self.seconds / step <= _MOST_TICKS)
        step = next(fitting, int(self.seconds / _MOST_TICKS))
        marks = range(0, int(self.seconds) + 1, step)
        return [(at, duration(at).removesuffix(" 00 s").removesuffix(" 00 min")) for at in marks]


def timeline(results: Sequence[Result], is_crowded: bool = False) -> Timeline:
    """If it `is_crowded`, each GPU has one lane, of the stretches in which it had any job."""
    spans = list(_spans(results))
    seconds = max((span.end for span in spans), default=0)
    by_gpu = defaultdict(list)
    for span in spans:
        if span.result.gpu:
            by_gpu[span.result.host, span.result.gpu].append(span)
    several_hosts = len({host for host, _ in by_gpu}) > 1
    tracks = [
        Track(
            f"{host} {gpu}" if several_hosts else gpu,
            own[0].result.hardware,
            [_busy_stretches(own, seconds / _MOST_STRETCHES)] if is_crowded else _lanes(own),
        )
        # By length first, so that cuda:10 follows cuda:9.
        for (host, gpu), own in sorted(
            by_gpu.items(), key=lambda item: (item[0][0], len(item[0][1]), item[0])
        )
    ]
    return Timeline(seconds, tracks)


def _spans(results: Sequence[Result]) -> Iterator[Span]:
    timed = [
        (result.started, result.finished, result) for result in results if result.started and result.finished
    ]
    origin = latest = 0.0
    for started, finished, result in sorted(timed, key=lambda attempt: attempt[0]):
        if started - latest > PAUSE or not latest:
            origin += started - latest
        latest = max(latest, started, finished)
        alone = tuple(
            (interval.start - origin, interval.end - origin)
            for interval in result.intervals
            if interval.hold == "alone"
        )
        yield Span(result, started - origin, max(started, finished) - origin, alone)


def _busy_stretches(spans: Sequence[Span], shortest_pause: float) -> list[Span]:
    firsts, ends = [spans[0]], [spans[0].end]
    for span in spans:
        if span.start - ends[-1] > shortest_pause:
            firsts.append(span)
            ends.append(span.end)
        ends[-1] = max(ends[-1], span.end)
    return [replace(first, end=end, alone=()) for first, end in zip(firsts, ends, strict=True)]


def _lanes(spans: Sequence[Span]) -> list[list[Span]]:
    lanes: list[list[Span]] = []
    ends: list[tuple[float, int]] = []
    for span in spans:
        if ends and ends[0][0] <= span.start:
            _, lane = heapq.heappop(ends)
        else:
            lane = len(lanes)
            lanes.append([])
        lanes[lane].append(span)
        heapq.heappush(ends, (span.end, lane))
    return lanes
