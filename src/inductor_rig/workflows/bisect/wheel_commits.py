"""Searching the commits between two wheels with no build, by giving a wheel the Python of each commit."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from packaging.version import Version

from inductor_rig.analysis.bisect.next_commit import CommitRange, Conclusion
from inductor_rig.errors import InputError
from inductor_rig.files import write_atomically
from inductor_rig.results.records import Job
from inductor_rig.results.runs import StackRecord
from inductor_rig.stacks.description import versions_of
from inductor_rig.stacks.install.wheel_layout import WheelLayout, is_compiled
from inductor_rig.stacks.lock.locked import LockedStack
from inductor_rig.stacks.lock.varying import with_patches
from inductor_rig.stacks.source import git, history
from inductor_rig.workflows.bisect.answer import Blame
from inductor_rig.workflows.bisect.measure import Measurements
from inductor_rig.workflows.bisect.walk import Walk

_GOOD_WHEEL, _BAD_WHEEL = "the last good wheel", "the first bad wheel"
_MOST_GAPS = 3
_NIGHTLY_RELEASE = re.compile(r".* nightly release \(([0-9a-f]{40})\)")
"""The subject of a commit on PyTorch's branch `nightly`, which names the commit of `main` that it copies."""
_COMMIT_IN_VERSION = re.compile(r"(?:^|\.)g(?:it)?([0-9a-f]{7,40})\b")


def stated_commit(record: StackRecord, name: str) -> str:
    """The commit that a component's wheel says it was built from, if it does."""
    local = Version(versions_of(record)[name]).local or ""
    return record.commits.get(name) or "".join(_COMMIT_IN_VERSION.findall(local)[:1])


def commit_of_wheel(record: StackRecord, name: str, repo: str) -> str:
    """The commit of `repo` that the wheel was built from: by its own word, or by a tag. Empty if unknown."""
    stated, version = stated_commit(record, name), Version(versions_of(record)[name])
    for ref in filter(None, (stated, f"refs/tags/v{version.public}", f"refs/tags/{version.public}")):
        with suppress(InputError):
            commit = git.resolve_ref(repo, ref)
            copied = _NIGHTLY_RELEASE.fullmatch(history.subject(repo, commit))
            return git.resolve_ref(repo, copied[1]) if copied else commit
    return ""


@dataclass
class WheelCommits:
    """The commits from the last good wheel of the component `name` to its first bad one."""

    name: str
    good_wheel: LockedStack
    bad_wheel: LockedStack
    repo: str
    good: str
    bad: str
    measurements: Measurements

    def blames(self, jobs: Sequence[Job]) -> Iterator[Blame]:
        if self._fork in ("", self.bad):
            reason = "the bad wheel has no later commit" if self._fork else "the clone is too shallow"
            yield from (Blame(job, self.name, reason=reason) for job in jobs)
            return
        self.measurements.say(f"Going on among the commits, by patching {self.name}'s last good wheel.")
        blames = list(self._searched(jobs, self.good_wheel, self.good))
        # Python that needs newer compiled code breaks the good wheel, and so hides every commit after it.
        if hidden := {blame.job: blame.remaining for blame in blames if blame.remaining}:
            self.measurements.say("That wheel leaves some commits open. Patching the first bad one instead.")
            again = self._searched(list(hidden), self.bad_wheel, self.bad)
            found = {blame.job: blame for blame in again if blame.culprit in hidden[blame.job]}
            blames = [found.get(blame.job, blame) for blame in blames]
        yield from blames

    def _searched(self, jobs: Sequence[Job], wheel: LockedStack, built_from: str) -> Iterator[Blame]:
        """The blames that come of giving one of the two wheels the Python of each commit."""
        ends = {_GOOD_WHEEL: self.good_wheel, _BAD_WHEEL: self.bad_wheel}
        walk = Walk(
            self._history,
            lambda point: ends.get(point) or self._with_python_of(point, wheel, built_from),
            self.measurements,
        )
        by_conclusion = defaultdict(list)
        for job, conclusion in walk.conclusions(jobs).items():
            by_conclusion[conclusion].append(job)
        for conclusion, alike in by_conclusion.items():
            for job, checked in self._checked(conclusion, alike).items():
                blame = walk.blame(job, checked, self.name, bad=conclusion.culprit or "")
                subject = history.subject(self.repo, checked.culprit) if checked.culprit else ""
                commits = tuple(point for point in checked.remaining if point != _BAD_WHEEL)
                yield replace(blame, subject=subject, remaining=commits)

    @cached_property
    def _fork(self) -> str:
        """The last commit that both wheels have. Releases are made on branches of their own."""
        return history.merge_base(self.repo, self.good, self.bad)

    @cached_property
    def _history(self) -> CommitRange:
        """It ends with the bad wheel itself, which has the compiled code that the commits' Python lacks."""
        fork = {} if self._fork == self.good else {self._fork: (_GOOD_WHEEL,)}
        commits = history.commits_between(self.repo, self._fork, self.bad)
        return CommitRange(_GOOD_WHEEL, {**fork, **commits, _BAD_WHEEL: (self.bad,)}, most_gaps=_MOST_GAPS)

    def _with_python_of(self, commit: str, wheel: LockedStack, built_from: str) -> LockedStack:
        """The stack whose wheel was `built_from` one commit, with the installed files of another."""
        distribution = wheel.components[self.name].distribution
        layout = WheelLayout.of(self.name, distribution, self.measurements.site_packages_of(wheel))
        paths = []
        for path, is_new in history.changed_files(self.repo, built_from, commit).items():
            place = layout.installed(path, is_new)
            # A file that the wheel's own commit has and the wheel lacks is one that is never shipped.
            if place and (is_new or place.is_file()) and not is_compiled(self.name, path):
                paths.append(path)
        if not paths:
            return wheel
        file = self.measurements.search_folder / "patches" / f"{built_from[:10]}-to-{commit[:10]}.patch"
        write_atomically(file, history.diff(self.repo, built_from, commit, paths))
        return with_patches(wheel, self.name, [file], come_first=True)

    def _checked(self, found: Conclusion, jobs: Sequence[Job]) -> dict[Job, Conclusion]:
        """Each job's conclusion. It has no culprit if that is no commit of the range, or is in doubt."""
        if found.culprit == _BAD_WHEEL:
            reason = "no change of its Python shows the fault, which leaves compiled code and other packages"
            return dict.fromkeys(jobs, Conclusion(None, reason, before=found.before))
        if found.culprit == self._fork:
            reason = "the fault is there where the two wheels' branches part, so only the good one has a fix"
            return dict.fromkeys(jobs, Conclusion(None, reason, before=found.before))
        if found.culprit is None:
            return dict.fromkeys(jobs, found)
        return self._confirmed_on_bad_wheel(found, found.culprit, jobs)

    def _confirmed_on_bad_wheel(
        self, found: Conclusion, culprit: str, jobs: Sequence[Job]
    ) -> dict[Job, Conclusion]:
        """Try the culprit on the bad wheel: on the good one it may just lack newer compiled code."""
        self.measurements.say(f"Trying {culprit[:10]} and its parent on the first bad wheel too.")
        parent = self.good if found.before[0] == _GOOD_WHEEL else found.before[0]
        walk = Walk(
            CommitRange.in_a_row([parent, culprit]),
            lambda commit: self._with_python_of(commit, self.bad_wheel, self.bad),
            self.measurements,
            must_build_ends=False,
        )
        points = list(self._history.parents)
        later = tuple(points[points.index(culprit) :])
        checked = {}
        for job, again in walk.conclusions(jobs).items():
            reason = (
                f"{culprit[:10]} shows the fault only on the last good wheel: on the other, {again.reason}"
            )
            checked[job] = found if again.culprit else Conclusion(None, reason, later, found.before)
        return checked
