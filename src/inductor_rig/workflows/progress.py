"""How a workflow tells whoever started it what is going on."""

from collections.abc import Sequence
from typing import Protocol

from inductor_rig.engine.resources import Activity
from inductor_rig.results.records import Job, Result


class Progress(Protocol):
    def say(self, message: str) -> None: ...

    def begin(self, jobs: Sequence[Job]) -> None:
        """These jobs have been queued."""

    def update(self, activities: Sequence[Activity], waiting_for: str) -> None:
        """What is running, or else what keeps every job from starting."""

    def finished(self, result: Result) -> None: ...

    def end(self) -> None: ...
