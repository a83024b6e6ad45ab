"""The log beside a folder of expected tables: which run each acceptance was of, and what it retired.

The tables say what is expected. The log places that in a history, so that the nights before an acceptance are
settled by it and the nights after it are not.
"""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from inductor_rig import limits
from inductor_rig.errors import InputError
from inductor_rig.files import read_text, write_atomically
from inductor_rig.results.model_patterns import NameList
from inductor_rig.results.parsing import parse
from inductor_rig.results.records import Config
from inductor_rig.results.runs import Run
from inductor_rig.worker.protocol import to_json

LOG = ".accepted.jsonl"


@dataclass(frozen=True)
class RunMark:
    """Enough to find a run in a history."""

    name: str
    """The last two parts of its path, since it may be one file or folder of a night."""
    started: float | None = None

    @classmethod
    def of(cls, run: Run) -> "RunMark":
        return cls("/".join(run.path.parts[1:][-2:]) or run.name, run.started)

    def is_before(self, other: "RunMark") -> bool:
        return self.started is not None and other.started is not None and self.started < other.started


@dataclass(frozen=True)
class Acceptance:
    """What one `accept` did to the table of one configuration."""

    config: Config
    """It names a stack only if the table is that stack's own."""
    mark: RunMark
    rows: int
    """How many the table had afterwards."""
    models: tuple[str, ...] = ()
    """The names or globs that it was limited to. Empty for all."""
    skip: tuple[str, ...] = ()
    pruned: bool = False
    """The models that it covers and the run lacked were retired."""

    def covers(self, model: str) -> bool:
        models, skip = self._lists
        return (not self.models or model in models) and model not in skip

    @cached_property
    def _lists(self) -> tuple[NameList, NameList]:
        return NameList(self.models), NameList(self.skip)

    def retires(self, model: str) -> bool:
        return self.pruned and self.covers(model)

    @property
    def retires_all(self) -> bool:
        """Whether it retired the whole configuration."""
        return self.pruned and not self.rows and not self.models


def acceptances_for_stack(acceptances: Iterable[Acceptance], stack: str) -> list[Acceptance]:
    """Of one configuration's acceptances, the shared table's until the stack got its own, and then those."""
    found, has_own_table = [], False
    for entry in acceptances:
        is_shared = not entry.config.stack
        if is_shared and (entry.retires_all or not has_own_table):
            found.append(entry)
            has_own_table = False
        elif not is_shared and entry.config.stack == stack:
            found.append(entry)
            has_own_table = True
    return found


def read_acceptances(folder: Path) -> list[Acceptance]:
    """The folder's log, oldest first. Tables that were written by hand, or by another tool, have none."""
    path = folder / LOG
    if not path.is_file():
        return []
    found = []
    for number, line in enumerate(read_text(path, limits.CSV).splitlines(), 1):
        try:
            if line.strip():
                found.append(parse(Acceptance, json.loads(line)))
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path}, line {number} is damaged: {error!s:.200}.", "Restore it.") from error
    return found


def write_acceptances(folder: Path, acceptances: Sequence[Acceptance]) -> None:
    write_atomically(folder / LOG, "".join(json.dumps(to_json(entry)) + "\n" for entry in acceptances))
