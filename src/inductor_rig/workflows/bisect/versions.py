"""Searching the versions of a component that comes from an index."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from packaging.version import Version

from inductor_rig.analysis.bisect.next_commit import CommitRange, Conclusion
from inductor_rig.reporting.text import counted
from inductor_rig.results.records import Job
from inductor_rig.stacks.description import own_changes_of
from inductor_rig.stacks.lock.index_versions import versions_between
from inductor_rig.stacks.lock.locked import LockedStack
from inductor_rig.stacks.lock.varying import at_version
from inductor_rig.workflows.bisect.answer import Blame, VersionStep
from inductor_rig.workflows.bisect.measure import Measurements
from inductor_rig.workflows.bisect.walk import Walk
from inductor_rig.workflows.bisect.wheel_commits import WheelCommits, commit_of_wheel, stated_commit


def has_later_version(before: LockedStack, after: LockedStack, name: str) -> bool:
    """Whether both stacks take the component from an index, and `after` a later version."""
    old, new = before.components.get(name), after.components.get(name)
    if not (old and new and old.version and new.version):
        return False
    return Version(Version(old.version).public) < Version(Version(new.version).public)


def blames_among_versions(
    good: LockedStack, bad: LockedStack, name: str, jobs: Sequence[Job], measurements: Measurements, repo: str
) -> Iterator[Blame]:
    """Find each job's first bad version, and with a `repo` the commit that it has from there."""
    first, last = good.components[name].version, bad.components[name].version
    between = versions_between(good, bad, name)
    measurements.say(f"{name} has {counted(len(between), 'version')} between {first} and {last}.")
    ends = {first: good, last: bad}
    walk = Walk(
        CommitRange.in_a_row([first, *between, last], steps_over_gaps=True),
        lambda version: ends.get(version) or at_version(bad, name, version),
        measurements,
    )
    by_conclusion = defaultdict(list)
    for job, conclusion in walk.conclusions(jobs).items():
        if walk.has_fault(job):
            by_conclusion[conclusion].append(job)
        else:
            yield Blame(job, reason=conclusion.reason)
    for conclusion, alike in by_conclusion.items():
        blames = [walk.blame(job, conclusion, name) for job in alike]
        if conclusion.culprit:
            blames = _with_commits(blames, conclusion, name, walk, measurements, repo)
        yield from blames


def _with_commits(
    blames: list[Blame], found: Conclusion, name: str, walk: Walk, measurements: Measurements, repo: str
) -> list[Blame]:
    """The blames of one version, with what else came with it, its commits, and the culprit among those."""
    last_good, first_bad = walk.stack_at(found.before[0]), walk.stack_at(found.culprit or "")
    records = [measurements.record_of(stack) for stack in (last_good, first_bad)]
    stated = [stated_commit(record, name) for record in records]
    in_repo = [commit_of_wheel(record, name, repo) if repo else "" for record in records]
    commits = in_repo if all(in_repo) else stated
    step = VersionStep(
        last_good=found.before[0],
        untested=found.remaining[:-1],
        packages=_other_changes(last_good, first_bad, name),
        commits=(commits[0], commits[1]) if all(commits) else None,
        own_changes=own_changes_of(records[1]),
    )
    behind = {}
    if all(in_repo):
        search = WheelCommits(name, last_good, first_bad, repo, in_repo[0], in_repo[1], measurements)
        behind = {blame.job: blame for blame in search.blames([blame.job for blame in blames])}
    elif repo:
        if all(stated):
            reason = "the repository lacks the wheels' commits, so run `git fetch` in it"
        else:
            reason = "neither the wheels nor the repository's tags tell which commits they are"
        behind = {blame.job: Blame(blame.job, name, reason=reason) for blame in blames}
    return [replace(blame, remaining=(), step=step, commit=behind.get(blame.job)) for blame in blames]


def _other_changes(before: LockedStack, after: LockedStack, name: str) -> tuple[str, ...]:
    """The other packages that differ, such as the Triton that each torch requires."""
    old, new = before.packages, after.packages
    others = sorted((old.keys() | new.keys()) - {after.components[name].distribution})
    return tuple(
        f"{package} {old.get(package, 'none')} → {new.get(package, 'none')}"
        for package in others
        if old.get(package) != new.get(package)
    )
