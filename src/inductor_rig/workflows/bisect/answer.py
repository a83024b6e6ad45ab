"""What a search has found for each of its jobs."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from inductor_rig.results.records import Job


@dataclass(frozen=True)
class VersionStep:
    """What lies between the last good version of a component and its first bad one."""

    last_good: str
    untested: tuple[str, ...]
    """The versions between them, which do not install or give no clear result."""
    packages: tuple[str, ...]
    """The other packages that change with it."""
    commits: tuple[str, str] | None
    """Those that the two wheels were built from, where that is known."""
    own_changes: Mapping[str, str]
    """The stack's patches and the like, which every version had. The fault may show only with them."""


@dataclass(frozen=True)
class Blame:
    """The component and the commit or version that one job's failure or slowdown comes from, if found."""

    job: Job
    component: str | None = None
    culprit: str | None = None
    subject: str = ""
    reason: str = ""
    """Why there is no culprit."""
    remaining: tuple[str, ...] = ()
    evidence: Mapping[str, str] = field(default_factory=dict)
    """What was measured on each side, by commit or swap, the good side first."""
    run: Path | None = None
    """The run on the first bad stack."""
    pinned: "Blame | None" = None
    """If the culprit does its harm by moving a pin: the same for the component that it pins."""
    step: VersionStep | None = None
    """If the culprit is a version."""
    commit: "Blame | None" = None
    """If the culprit is a version, and there is a repository: the same for the commits that it brought."""

    def as_json(self) -> dict[str, Any]:
        return {**asdict(self.job.config), "model": self.job.model, **self._own_json()}

    def _own_json(self) -> dict[str, Any]:
        own = {name: value for name, value in vars(self).items() if name != "job"}
        return own | {
            "run": self.run and str(self.run),
            "pinned": self.pinned and self.pinned._own_json(),
            "step": self.step and asdict(self.step),
            "commit": self.commit and self.commit._own_json(),
        }


@dataclass(frozen=True)
class Answer:
    folder: Path
    blames: tuple[Blame, ...]

    @property
    def culprits(self) -> list[Blame]:
        return [blame for blame in self.blames if blame.culprit]

    @property
    def conclusive(self) -> bool:
        """Jobs that were good at both ends need no culprit, as long as some job has one."""
        return bool(self.culprits) and not any(blame.component and not blame.culprit for blame in self.blames)

    def as_json(self) -> dict[str, Any]:
        first = next(iter(self.culprits or [blame for blame in self.blames if blame.component]), None)
        pinned, step, commit = (first.pinned, first.step, first.commit) if first else (None, None, None)
        return {
            "culprit": first and first.culprit,
            "component": first and first.component,
            "pinned": pinned and {"culprit": pinned.culprit, "component": pinned.component},
            "last_good": step and step.last_good,
            "commits": step and step.commits,
            "commit": commit and commit.culprit,
            "search": str(self.folder),
            "findings": [blame.as_json() for blame in self.blames],
        }
