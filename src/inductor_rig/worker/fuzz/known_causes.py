"""The causes that a command's jobs on one host have found so far, so that each is cut down only once."""

from __future__ import annotations

import json
import os
from pathlib import Path

from ..protocol import UNFINISHED_SUFFIX, to_json
from .protocol import ProgramCause


class KnownCauses:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        folder.mkdir(exist_ok=True)

    def named(self, name: str) -> ProgramCause | None:
        path = self._folder / f"{name}.json"
        return _read(path) if path.exists() else None

    def failing_as(self, signature: str) -> list[ProgramCause]:
        """The most general first."""
        causes = (cause for cause in map(_read, self._folder.glob("*.json")) if cause.signature == signature)
        return sorted(causes, key=lambda cause: (len(cause.operators), len(cause.traits), cause.name))

    def add(self, cause: ProgramCause) -> None:
        draft = self._folder / f"{os.getpid()}{UNFINISHED_SUFFIX}"
        draft.write_text(json.dumps(to_json(cause)))
        draft.replace(self._folder / f"{cause.name}.json")


def _read(path: Path) -> ProgramCause:
    return ProgramCause.of(json.loads(path.read_text()))
