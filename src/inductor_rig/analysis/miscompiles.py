"""Which known miscompiles each stack of a run has, and which stack of a matrix fixed or broke each."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from enum import StrEnum
from fnmatch import fnmatchcase
from itertools import pairwise
from typing import Any

from packaging.version import InvalidVersion, Version

from inductor_rig.results.miscompiles import KnownFailure, Miscompile
from inductor_rig.results.records import Result, StatusClass
from inductor_rig.results.runs import Run
from inductor_rig.results.settings import ModelSettings

_SCORE_FACTOR = 3
"""A fault's score may differ this much from the known one, as inputs and hardware differ."""


class Presence(StrEnum):
    PRESENT = "present"
    ABSENT = "absent"
    OTHER_FAILURE = "other_failure"
    """The job fails, but not as this fault makes it fail. The fault may or may not be there too."""
    NOT_JUDGED = "not_judged"


@dataclass(frozen=True)
class Sighting:
    """What one stack shows of one miscompile."""

    stack: str
    torch: str
    """Its version, or empty if that is not known."""
    presence: Presence
    status: str
    reason: str


@dataclass(frozen=True)
class PresenceChange:
    """A miscompile that one stack has and the next one that could tell does not, or the other way round."""

    before: Sighting
    after: Sighting
    unknown: tuple[Sighting, ...]
    """The stacks in between, any of which may be the first."""

    @property
    def is_fix(self) -> bool:
        return self.after.presence is Presence.ABSENT

    def as_json(self) -> dict[str, Any]:
        return {
            "change": "fixed" if self.is_fix else "broken",
            "before": self.before.stack,
            "after": self.after.stack,
            "unknown": [sighting.stack for sighting in self.unknown],
        }


@dataclass(frozen=True)
class MiscompileCase:
    name: str
    device: str
    variant: str
    miscompile: Miscompile
    sightings: Sequence[Sighting]
    """One for each stack, the oldest torch first."""

    @property
    def changes(self) -> list[PresenceChange]:
        sightings = self.sightings
        judged = (Presence.PRESENT, Presence.ABSENT)
        places = [place for place, sighting in enumerate(sightings) if sighting.presence in judged]
        return [
            PresenceChange(sightings[before], sightings[after], tuple(sightings[before + 1 : after]))
            for before, after in pairwise(places)
            if sightings[before].presence is not sightings[after].presence
        ]

    def as_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "device": self.device,
            "variant": self.variant,
            "title": self.miscompile.title,
            "addresses": list(self.miscompile.addresses),
            "stacks": [asdict(sighting) for sighting in self.sightings],
            "changes": [change.as_json() for change in self.changes],
        }


def miscompile_cases(run: Run) -> list[MiscompileCase]:
    """Each of the run's known miscompiles, by name."""
    versions = {stack.name: stack.versions.get("torch", "") for stack in run.stacks}
    miscompiles, sightings = {}, defaultdict(list)
    for outcome in run.outcomes:
        settings, config, result = outcome.job.settings, outcome.job.config, outcome.result
        if isinstance(settings, ModelSettings) and settings.miscompile:
            key = (outcome.job.model, config.device, config.variant)
            miscompiles[key] = settings.miscompile
            presence = presence_in(result, settings.miscompile.failure)
            torch = versions.get(config.stack, "")
            sightings[key].append(Sighting(config.stack, torch, presence, result.status, result.reason))
    return [
        MiscompileCase(*key, miscompiles[key], _oldest_first(sightings[key])) for key in sorted(sightings)
    ]


def presence_in(result: Result, known: KnownFailure) -> Presence:
    if result.status_class is StatusClass.FAILED:
        return Presence.PRESENT if _fails_as(result, known) else Presence.OTHER_FAILURE
    is_proven = result.status_class is StatusClass.PASSED and not result.details.not_judged
    return Presence.ABSENT if is_proven else Presence.NOT_JUDGED


def _fails_as(result: Result, known: KnownFailure) -> bool:
    details, score = result.details, result.value("score")
    if result.status not in known.statuses or details.symptom != known.symptom:
        return False
    if known.message not in result.reason or not fnmatchcase(details.worst_tensor, known.tensor):
        return False
    if known.call is not None and details.worst_call != known.call:
        return False
    if known.is_unbounded:
        return score is None
    if known.score is None:
        return True
    return score is not None and known.score / _SCORE_FACTOR <= score <= known.score * _SCORE_FACTOR


def _oldest_first(sightings: list[Sighting]) -> list[Sighting]:
    """By torch's version. Stacks with the same one, or with any that is unknown, stay in the plan's order."""
    try:
        return sorted(sightings, key=lambda sighting: Version(Version(sighting.torch).public))
    except InvalidVersion:
        return sightings
