"""Progress: a live table of the GPUs on a terminal, plain lines anywhere else.

Unit tests, and any jobs that come in great numbers, are counted. Only the first few to fail get a line.
"""

import os
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import fields

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from inductor_rig.devices.gpus import CPU
from inductor_rig.engine.resources import Activity
from inductor_rig.reporting.text import duration, joined, one_line
from inductor_rig.results.records import Config, Job, Result, StatusClass

# CI services end a job that has been silent for too long.
_SECONDS_OF_SILENCE = 60
_SECONDS_BETWEEN_COUNTS = 15
_MOST_LINES = 500
_MOST_FAILURES = 20
_STYLES = {
    StatusClass.PASSED: "green",
    StatusClass.SKIPPED: "yellow",
    StatusClass.FAILED: "red",
    StatusClass.MISSING: "red",
}
_HOLDS = {"alone": ("timing", "cyan"), "waiting": ("waiting", "dim")}
_COUNTED = {
    StatusClass.PASSED: "passed",
    StatusClass.FAILED: "failed",
    StatusClass.SKIPPED: "skipped",
    StatusClass.MISSING: "without a verdict",
}


def _running(activity: Activity) -> Text:
    doing, style = _HOLDS.get(activity.hold, (duration(activity.seconds), "dim"))
    name = f"{one_line(activity.job.model)} {activity.job.config.mode[:5]}".rstrip()
    return Text.assemble(name, " ", (doing, style))


class TerminalProgress:
    def __init__(self, json_on_stdout: bool) -> None:
        self._stream = sys.stderr if json_on_stdout else sys.stdout
        self._console = Console(file=self._stream, highlight=False, soft_wrap=True)
        self._live: Live | None = None
        self._counts = Counter[StatusClass]()
        self._total = self._failures = 0
        self._only_counts = False
        self._varying: list[str] = []
        """The fields of a configuration in which the jobs differ."""
        self._told_waits: set[str] = set()
        self._began = self._last_line = self._last_drawn = time.monotonic()

    def say(self, message: str) -> None:
        self._print(Text(message))

    def begin(self, jobs: Sequence[Job]) -> None:
        self._counts.clear()
        self._total, self._began = len(jobs), time.monotonic()
        self._failures, self._only_counts = 0, len(jobs) > _MOST_LINES
        configs = {job.config for job in jobs}
        names = (field.name for field in fields(Config))
        self._varying = [name for name in names if len({getattr(each, name) for each in configs}) > 1]
        if self._stream.isatty() and not os.environ.get("CI") and not self._console.is_dumb_terminal:
            self._live = Live(console=self._console, transient=True, auto_refresh=False)
            self._live.start()

    def finished(self, result: Result) -> None:
        if not result.void:
            self._counts[result.status_class] += 1
        if result.job.file and not result.job.config.is_timed:
            self._only_counts = True
        if not self._only_counts:
            self._print_result(result)
        elif not result.void and result.status_class in (StatusClass.FAILED, StatusClass.MISSING):
            self._failures += 1
            if self._failures <= _MOST_FAILURES:
                self._print_result(result)
            elif self._failures == _MOST_FAILURES + 1:
                self.say("Further failures are only counted here. The reports will list them.")

    def _print_result(self, result: Result) -> None:
        status = f"{result.status}, to be tried again" if result.void else result.status
        speedup = f"  {value:.2f}x" if (value := result.value("speedup")) else ""
        count = f"[{self._counts.total():>{len(str(self._total))}}/{self._total}] "
        about = f"  {one_line(result.job.model)}{speedup}"
        config = " ".join(filter(None, (getattr(result.job.config, name) for name in self._varying)))
        gpu = f"on {result.gpu}" if result.gpu not in ("", CPU) else ""
        place = f"  {one_line(joined(', ', config, gpu, duration(result.seconds)))}"
        self._print(Text.assemble(count, (status, _STYLES[result.status_class]), about, (place, "dim")))

    def update(self, activities: Sequence[Activity], waiting_for: str) -> None:
        if waiting_for and waiting_for not in self._told_waits:
            self._told_waits.add(waiting_for)
            self.say(f"Waiting for {one_line(waiting_for)}.")
        now = time.monotonic()
        pause = _SECONDS_BETWEEN_COUNTS if self._only_counts else _SECONDS_OF_SILENCE
        if self._live and now - self._last_drawn > 0.25:
            self._last_drawn = now
            with suppress(OSError):
                self._live.update(self._board(activities), refresh=True)
        elif not self._live and now - self._last_line > pause:
            names = ", ".join(one_line(activity.job.model) for activity in self._named(activities)[:8])
            waiting = f"waiting for {one_line(waiting_for)}" if waiting_for else ""
            self.say(joined("; ", self._progress_line(), f"running {names}" if names else waiting))

    def end(self) -> None:
        if self._live:
            with suppress(OSError):
                self._live.stop()
            self._live = None
        if self._only_counts:
            self.say(self._progress_line())

    def _named(self, activities: Sequence[Activity]) -> Sequence[Activity]:
        """The running jobs to name. Where jobs are only counted, it is the one that has run longest."""
        if self._only_counts:
            return sorted(activities, key=lambda activity: -activity.seconds)[:1]
        return activities

    def _progress_line(self) -> str:
        counts = f"{self._counts.total() - self._counts[StatusClass.PASSED]} not passed"
        if self._only_counts:
            counts = ", ".join(f"{self._counts[kind]:,} {word}" for kind, word in _COUNTED.items())
        elapsed = duration(time.monotonic() - self._began)
        return f"{self._counts.total():,} of {self._total:,} done, {counts}, after {elapsed}"

    def _board(self, activities: Sequence[Activity]) -> Group:
        by_gpu = defaultdict(list)
        for activity in activities:
            by_gpu[activity.gpu].append(activity)
        gpus = Table.grid(padding=(0, 2))
        for gpu in sorted(by_gpu):
            jobs = Text(" · ").join(map(_running, self._named(by_gpu[gpu])))
            gpus.add_row(Text(gpu, "bold"), f"{len(by_gpu[gpu])} running", jobs)
        bar = Table.grid(padding=(0, 2))
        bar.add_row(ProgressBar(self._total, self._counts.total(), width=30), self._progress_line())
        return Group(Text(), gpus, bar)

    def _print(self, line: Text) -> None:
        self._last_line = time.monotonic()
        # A closed terminal or pipe must not cost a night's results.
        with suppress(OSError):
            if self._console.is_terminal:
                self._console.print(line)
            else:
                print(line.plain, file=self._stream, flush=True)
