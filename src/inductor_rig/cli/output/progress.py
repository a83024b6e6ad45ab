"""Progress: a live table of the GPUs on a terminal, plain lines anywhere else."""

import os
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from inductor_rig.engine.resources import Activity
from inductor_rig.reporting.text import duration, one_line
from inductor_rig.results.records import Result, StatusClass

# CI services end a job that has been silent for too long.
_SECONDS_OF_SILENCE = 60
_STYLES = {
    StatusClass.PASSED: "green",
    StatusClass.SKIPPED: "yellow",
    StatusClass.FAILED: "red",
    StatusClass.MISSING: "red",
}
_HOLDS = {"alone": ("timing", "cyan"), "waiting": ("waiting", "dim")}


class TerminalProgress:
    def __init__(self, json_on_stdout: bool) -> None:
        self._stream = sys.stderr if json_on_stdout else sys.stdout
        self._console = Console(file=self._stream, highlight=False, soft_wrap=True)
        self._live: Live | None = None
        self._counts = Counter[StatusClass]()
        self._total = 0
        self._began = self._last_line = self._last_drawn = time.monotonic()

    def say(self, message: str) -> None:
        self._print(Text(message))

    def begin(self, jobs: int) -> None:
        self._counts.clear()
        self._total, self._began = jobs, time.monotonic()
        if self._stream.isatty() and not os.environ.get("CI") and not self._console.is_dumb_terminal:
            self._live = Live(console=self._console, transient=True, auto_refresh=False)
            self._live.start()

    def finished(self, result: Result) -> None:
        if not result.void:
            self._counts[result.status_class] += 1
        status = f"{result.status}, to be tried again" if result.void else result.status
        seconds = (result.finished or 0) - (result.started or result.finished or 0)
        speedup = f"  {value:.2f}x" if (value := result.value("speedup")) else ""
        count = f"[{self._counts.total():>{len(str(self._total))}}/{self._total}] "
        about = f"  {one_line(result.job.model)}{speedup}"
        place = f"  {result.job.config.stack}: {result.job.config.label}, {result.gpu}, {duration(seconds)}"
        self._print(Text.assemble(count, (status, _STYLES[result.status_class]), about, (place, "dim")))

    def update(self, activities: Sequence[Activity]) -> None:
        now = time.monotonic()
        if self._live and now - self._last_drawn > 0.25:
            self._last_drawn = now
            with suppress(OSError):
                self._live.update(self._board(activities), refresh=True)
        elif not self._live and now - self._last_line > _SECONDS_OF_SILENCE:
            names = ", ".join(one_line(activity.job.model) for activity in activities[:8])
            self.say(
                f"{self._progress_line()}; {f'running {names}' if names else 'waiting for other commands'}"
            )

    def end(self) -> None:
        if self._live:
            with suppress(OSError):
                self._live.stop()
            self._live = None

    def _progress_line(self) -> str:
        failed = self._counts.total() - self._counts[StatusClass.PASSED]
        elapsed = duration(time.monotonic() - self._began)
        return f"{self._counts.total()} of {self._total} done, {failed} not passed, after {elapsed}"

    def _board(self, activities: Sequence[Activity]) -> Group:
        by_gpu = defaultdict(list)
        for activity in activities:
            doing, style = _HOLDS.get(activity.hold, (duration(activity.seconds), "dim"))
            name = f"{one_line(activity.job.model)} {activity.job.config.mode[:5]}".rstrip()
            by_gpu[activity.gpu].append(Text.assemble(name, " ", (doing, style)))
        gpus = Table.grid(padding=(0, 2))
        for gpu in sorted(by_gpu):
            jobs = by_gpu[gpu]
            gpus.add_row(Text(gpu, "bold"), f"{len(jobs)} running", Text(" · ").join(jobs))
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
