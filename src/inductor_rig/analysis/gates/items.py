"""What a run owes, one item at a time, and how each item ends."""

from dataclasses import asdict, dataclass
from enum import StrEnum
from typing import Any

from inductor_rig.errors import ExitCode
from inductor_rig.results.records import Config, Job


class State(StrEnum):
    HELD = "held"
    FAILED = "failed"
    NOT_JUDGED = "not judged"

    @property
    def exit_code(self) -> ExitCode:
        return _EXIT_CODES[self]


_EXIT_CODES = {
    State.HELD: ExitCode.OK,
    State.FAILED: ExitCode.GATE_FAILED,
    State.NOT_JUDGED: ExitCode.INCOMPLETE,
}


class Aspect(StrEnum):
    """What an item is about."""

    STATUS = "status"
    COMPILED = "compiled"
    AUDITED = "audited"
    LATENCY = "latency"
    COMPILE_TIME = "compile_time"
    MEMORY = "memory"
    PRESENCE = "presence"
    """That the run still has a model or a configuration that earlier ones had."""
    RULE = "rule"
    """A rule for a whole configuration or run, such as a floor."""
    EVIDENCE = "evidence"
    """That the run, its baseline and its history are whole."""


@dataclass(frozen=True, slots=True)
class Item:
    """One thing that is owed by a job, by a configuration (with no model), or by the whole run."""

    aspect: Aspect
    state: State
    summary: str = ""
    """What the gates say, once for all the models that share it. Empty where another item says it."""
    config: Config | None = None
    model: str = ""
    detail: str = ""
    """What the gates add after the model's name."""
    can_accept: bool = False
    """Whether `accept` would make it hold."""
    is_count: bool = False
    """Whether its summary only counts a configuration's jobs, as a report's table of totals does."""
    is_noisy: bool = False
    """Whether it is not judged because its timings scatter too much."""

    @property
    def job(self) -> Job | None:
        return Job(self.config, self.model) if self.config and self.model else None

    def as_json(self) -> dict[str, Any]:
        return asdict(self)


def job_item(
    job: Job, aspect: Aspect, state: State, summary: str = "", detail: str = "", can_accept: bool = True
) -> Item:
    return Item(aspect, state, summary, job.config, job.model, detail, can_accept and state is not State.HELD)
