"""A stored run whose files now lie elsewhere: in another checkout of its project, or in a bundle."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from inductor_rig.results.records import copy_with
from inductor_rig.results.runs import Run
from inductor_rig.results.settings import Settings
from inductor_rig.results.stored_plans import settings_from
from inductor_rig.worker.protocol import to_json

Place = Callable[[str], str]
"""Gives where an absolute path is now, or the same path if it has not moved."""

_START = r"""(?<![^\s=:,(<'"])/"""
_PATH_WITH_SPACES = re.compile(_START + r"""[^:'"\n]+""")
_PLAIN_PATH = re.compile(_START + r"""[^\s,;:|&()<>'"]+""")


def with_texts(value: Any, change: Callable[[str], str]) -> Any:
    """Plain JSON with each of its strings changed. Its keys stay."""
    if isinstance(value, Mapping):
        return {key: with_texts(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [with_texts(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def moved_text(text: str, place: Place) -> str:
    """`text` with its paths moved, as in `FILE.py:FUNCTION`, `--rootdir=FOLDER` or a line of a script."""

    def moved_stretch(stretch: re.Match[str]) -> str:
        if (whole := place(stretch[0])) != stretch[0]:
            return whole
        return _PLAIN_PATH.sub(lambda path: place(path[0]), stretch[0])

    if text.startswith("/") and (whole := place(text)) != text:
        return whole
    return _PATH_WITH_SPACES.sub(moved_stretch, text)


def paths_named_in(text: str) -> list[str]:
    """Whatever `moved_text` would try to move. Only some of it may be a path."""
    stretches = _PATH_WITH_SPACES.findall(text)
    return [*([text] if text.startswith("/") else []), *stretches, *_PLAIN_PATH.findall(text)]


def moved_settings(settings: Settings, place: Place) -> Settings:
    return settings_from(with_texts(to_json(settings), lambda text: moved_text(text, place)))


def with_settings(run: Run, change: Callable[[Settings], Settings]) -> Run:
    """The run with the settings of its jobs changed, in its plan and in its results."""
    changed = {id(settings): change(settings) for settings in run.plan.settings}
    jobs = {job: replace(job, settings=changed[id(job.settings)]) for job in run.plan.jobs}
    results = tuple(copy_with(result, job=jobs[result.job]) for result in run.results)
    return replace(run, plan=replace(run.plan, jobs=tuple(jobs.values())), results=results)
