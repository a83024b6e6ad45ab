"""The commands that a report offers: to repeat one job, and to finish a run."""

import shlex
from collections.abc import Sequence
from functools import cache
from itertools import chain
from pathlib import Path

from inductor_rig.locations import current_folder
from inductor_rig.reporting.logs import run_folder
from inductor_rig.reporting.text import printable
from inductor_rig.results.journal import MANIFEST
from inductor_rig.results.merging import MergedRun
from inductor_rig.results.model_patterns import models_options
from inductor_rig.results.records import Job, Outcome, StatusClass
from inductor_rig.results.rules import Rules
from inductor_rig.results.runs import Run
from inductor_rig.worker.protocol import NOT_AUDITED

_MOST_NAMED = 50
_NARROWING = {
    "stack": "--stack",
    "suite": "--suite",
    "dtype": "--dtypes",
    "mode": "--modes",
    "device": "--device",
    "scenario": "--scenario",
    "variant": "--variant",
}


class Commands:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._program = _program()
        self._shown_path = cache(shown_path)

    def next_for(self, outcome: Outcome, rules: Rules | None = None) -> str:
        """`repro` for a job that ran to its end, else `resume`. Empty where there is no run to give them.

        A job that passed, and is red only beside other results, needs its `rules` to be red again.
        """
        folder = run_folder(self._run, outcome.result)
        # Only a result says which of several merged runs a job came from.
        if folder is None or (isinstance(self._run, MergedRun) and not outcome.attempts):
            return ""
        words = ["resume", "--run", self._shown_path(folder)]
        # Resuming would give the same audit the same torch again.
        if outcome.result.status_class is not StatusClass.MISSING or outcome.result.status == NOT_AUDITED:
            comparing = rules if rules and outcome.result.status_class is StatusClass.PASSED else Rules()
            naming = self._naming(outcome.job, on_every_stack=bool(comparing.base))
            words = ["repro", *words[1:], *naming, *_comparing_options(comparing)]
        return self.line(words)

    def resume(self, folder: Path) -> str:
        return self.line(["resume", "--run", self._shown_path(folder)])

    def explain(self, folder: Path, jobs: Sequence[Job]) -> str:
        """The command that explains a few `jobs`, or else every failure of the run in `folder`."""
        models = dict.fromkeys(job.model for job in jobs)
        chosen = models_options(models) if len(models) <= _MOST_NAMED else []
        return self.line(["explain", "--run", self._shown_path(folder), *chosen])

    def script(self, path: Path, stack: str) -> str:
        """The command that runs a script with the Python of the run's `stack`."""
        python = "python"
        if (self._run.path / MANIFEST).is_file() and not isinstance(self._run, MergedRun):
            choice = ["--stack", stack] if len(self._run.stacks) > 1 else []
            python = f'"$({self.line(["env", "--run", self._shown_path(self._run.path), *choice])})"'
        return f"{python} {printable(shlex.quote(self._shown_path(path)))}"

    def line(self, words: Sequence[str]) -> str:
        """The command with these words after the program's name."""
        return printable(shlex.join([self._program, *words])).replace("\n", "\ufffd")

    def _naming(self, job: Job, on_every_stack: bool) -> list[str]:
        """Only the options that it takes to tell `job` from the model's other jobs."""
        words = models_options([job.model])
        rivals = [config for config, models in self._run.models.items() if job.model in models]
        for field, flag in _NARROWING.items():
            value = getattr(job.config, field)
            alike = [other for other in rivals if getattr(other, field) == value]
            if len(alike) < len(rivals) and not (field == "stack" and on_every_stack):
                words += [flag, value or "default"]
            rivals = alike
        return words


def _comparing_options(rules: Rules) -> list[str]:
    """The options that compare one job with the same results, and by the same limits, as `rules` do."""
    paths = {"baseline": rules.baseline, "history": rules.history}
    ratios = ("alert_threshold", "min_captured", "max_compile_time", "max_memory")
    values = {
        **{name: shown_path(Path(path)) for name, path in paths.items() if path},
        "base_stack": rules.base,
        **{name: getattr(rules, name) for name in ("series", "since", "max_new_graph_breaks")},
        **{name: f"{100 * ratio:g}%" for name in ratios if (ratio := getattr(rules, name))},
    }
    options = [
        (f"--{name.replace('_', '-')}", str(value)) for name, value in values.items() if value is not None
    ]
    return [*chain.from_iterable(options), *(["--allow-unlike"] if rules.allow_unlike else [])]


def shown_path(path: Path) -> str:
    """The path, relative to the current folder if it lies below that."""
    here = current_folder()
    return str(path.relative_to(here) if here and path.is_relative_to(here) else path)


def _program() -> str:
    try:
        ours = b"inductor_rig" in Path("tasks.py").read_bytes()
    except OSError:
        ours = False
    return "invoke" if ours else "inductor-rig"
