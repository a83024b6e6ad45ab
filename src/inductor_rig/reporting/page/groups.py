"""A run that is too large for a grid: its jobs by file, and the script from which the page loads them."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from inductor_rig.reporting.nouns import noun_for
from inductor_rig.reporting.text import one_line
from inductor_rig.results.records import Config, Outcome, StatusClass
from inductor_rig.results.runs import Run

JOBS_FILE = "report-jobs.js"

_MOST_CELLS = 3000
_MOST_ROWS = 500
_LONGEST_TITLE = 80
_GROUP = 500
"""How many jobs make a group, where they have no file."""


def is_crowded(run: Run) -> bool:
    """Whether the run has too many jobs for the page to hold each."""
    return len(run.outcomes) > _MOST_CELLS or len({job.model for job in run.plan.jobs}) > _MOST_ROWS


@dataclass(frozen=True)
class JobGroup:
    config: Config
    title: str
    outcomes: Sequence[Outcome]
    prefix: str = ""
    """What all its jobs' names begin with."""

    @cached_property
    def counts(self) -> Counter[StatusClass]:
        return Counter(outcome.result.status_class for outcome in self.outcomes)

    @property
    def trouble(self) -> int:
        return self.counts[StatusClass.FAILED] + self.counts[StatusClass.MISSING]

    @property
    def seconds(self) -> float:
        return sum(outcome.result.seconds for outcome in self.outcomes)


def groups_of(run: Run) -> list[JobGroup]:
    """A group for each file of each configuration. Other jobs are grouped in the order of their names."""
    return [group for config, outcomes in run.by_config.items() for group in _groups(config, outcomes)]


def _groups(config: Config, outcomes: Sequence[Outcome]) -> Iterator[JobGroup]:
    by_file = defaultdict(list)
    for outcome in outcomes:
        by_file[outcome.job.file].append(outcome)
    others = sorted(by_file.pop("", ()), key=lambda outcome: outcome.job.model)
    for file in sorted(by_file):
        yield JobGroup(config, file, by_file[file], f"{file}::")
    for start in range(0, len(others), _GROUP):
        own = others[start : start + _GROUP]
        title = f"{own[0].job.model} to {own[-1].job.model}"
        if len(title) > _LONGEST_TITLE:
            title = f"{noun_for(config, ())}s {start + 1:,} to {start + len(own):,}, by name"
        yield JobGroup(config, title, own)


def jobs_script(
    groups: Sequence[JobGroup], label: Callable[[Config], str], links: Callable[[Outcome], Sequence[str]]
) -> str:
    """The text of `JOBS_FILE`. It is a script, since a page that is opened from a folder may not fetch JSON.

    A job is its name, the index of its ending, its seconds and, if it failed, its `links`.
    """
    endings: dict[tuple[str, StatusClass, str], int] = {}

    def row(outcome: Outcome, prefix: str) -> list[object]:
        result = outcome.result
        ending = endings.setdefault((result.status, result.status_class, result.reason), len(endings))
        name = one_line(outcome.job.model.removeprefix(prefix), 1000)
        more = links(outcome) if result.status_class is StatusClass.FAILED else ()
        return [name, ending, round(result.seconds, 2), *more]

    listed = [
        {
            "config": one_line(label(group.config)),
            "prefix": one_line(group.prefix, 1000),
            "jobs": [row(outcome, group.prefix) for outcome in group.outcomes],
        }
        for group in groups
    ]
    shown = [(one_line(status), tone, one_line(reason, 1000)) for status, tone, reason in endings]
    # Secrets are masked in a published copy as in any text. No mask may take the backslash from a quote.
    text = (
        json.dumps({"groups": listed, "endings": shown}).replace("\\\\", r"\u005c").replace(r"\"", r"\u0022")
    )
    return f"receive({text});\n"
