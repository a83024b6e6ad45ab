"""Finding a stored run's files when its project has been moved, or checked out at another path."""

import glob
import os
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from inductor_rig.locations import shipped
from inductor_rig.results.moved_paths import moved_settings, with_settings
from inductor_rig.results.runs import Run
from inductor_rig.results.settings import ModelSettings, Settings
from inductor_rig.results.user_files import digest_of_file, named_paths
from inductor_rig.stacks.lock.relocating import relocated
from inductor_rig.suites import miscompiles

_exists = os.path.exists
"""Unlike Path.exists, it never raises."""


@dataclass(frozen=True)
class _Move:
    """The project's folder when the run was made, and now."""

    old: Path
    new: Path

    def applied_to(self, path: str) -> str:
        if not Path(path).is_relative_to(self.old):
            return _in_this_installation(path)
        return str(self.new / Path(path).relative_to(self.old))

    def if_found(self, path: str) -> str:
        moved = self.applied_to(path)
        return moved if _exists(moved) else _in_this_installation(path)


_NO_MOVE = _Move(Path("/"), Path("/"))


def in_this_project(run: Run) -> Run:
    """The run with the paths that its files have on this host."""
    named = {path for settings in run.plan.settings for path in named_paths(settings)}
    # Of the moves that find the most files, the first is taken.
    moves = _possible_moves(run, named)
    move = max(moves, key=lambda move: sum(_exists(move.applied_to(path)) for path in named))

    def place_of_input(path: str) -> str:
        # A stack's files are known by their hashes, so any copy is as good as another.
        places = (path, *(each.applied_to(path) for each in moves))
        return next((place for place in places if glob.glob(place) or _exists(place)), path)  # noqa: PTH207

    plan = replace(run.plan, project=run.plan.project and move.applied_to(run.plan.project))
    run = replace(run, plan=plan, stacks=tuple(relocated(stack, place_of_input) for stack in run.stacks))
    if move == _NO_MOVE and all(map(_exists, named)):
        return run
    place = cache(move.if_found)

    def moved(settings: Settings) -> Settings:
        new = moved_settings(settings, place)
        if isinstance(settings, ModelSettings) and isinstance(new, ModelSettings) and settings.options.record:
            # The corpus to record into need not exist yet.
            return replace(new, options=replace(new.options, record=move.applied_to(settings.options.record)))
        return new

    run = with_settings(run, moved)
    files = {
        place(path) if path in named else move.applied_to(path): digest
        for path, digest in run.plan.files.items()
    }
    return replace(run, plan=replace(run.plan, files=files))


def _possible_moves(run: Run, named: Collection[str]) -> list[_Move]:
    """The places where the project may be, the likeliest first.

    The current folder comes before the stored one if the run was copied into it, or if it has the same files.
    One that merely has files of the same names comes last.
    """
    here = Path.cwd()
    if run.plan.project:
        projects = [Path(run.plan.project)]
    else:
        # Releases up to 0.2.0 did not record the project, so it may be any folder above a file that is gone.
        gone = sorted(path for path in named if not _exists(path))
        projects = list(reversed(Path(gone[0]).parents)) if gone else []
    to_here = [_Move(project, here) for project in projects if project != here]
    around_run = [_Move(project, folder) for folder in run.path.parents for project in projects]
    if run.plan.project and to_here:
        was_copied_here = run.path.is_relative_to(here) and not run.path.is_relative_to(run.plan.project)
        if was_copied_here or _finds_same(to_here[0], run, named):
            return [*to_here, _NO_MOVE, *(move for move in around_run if _finds_same(move, run, named))]
    return [_NO_MOVE, *(move for move in (*to_here, *around_run) if _finds_same(move, run, named)), *to_here]


def _finds_same(move: _Move, run: Run, named: Collection[str]) -> bool:
    """Whether the named files of the project are there as the run recorded them, and there are any."""
    own = [path for path in named if path in run.plan.files and Path(path).is_relative_to(move.old)]
    return bool(own) and all(
        digest_of_file(Path(move.applied_to(path))) == run.plan.files[path] for path in own
    )


def _in_this_installation(path: str) -> str:
    """The path of a shipped case whose installation of the tool is gone. Any other path stays."""
    own = shipped(miscompiles.SUITE) / Path(path).name
    is_shipped = Path(path).parent.name == miscompiles.SUITE and _exists(own)
    return str(own) if is_shipped and not _exists(path) else path
