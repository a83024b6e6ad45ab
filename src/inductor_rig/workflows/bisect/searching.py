"""Finding the change that broke or slowed jobs: the component, its commit, and what that commit pins."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from inductor_rig.analysis.bisect.next_commit import CommitRange, Conclusion
from inductor_rig.engine.resources import Resources
from inductor_rig.files import write_atomically
from inductor_rig.results.records import Job
from inductor_rig.stacks.lock.locked import LockedStack
from inductor_rig.stacks.lock.swaps import swaps_between
from inductor_rig.stacks.lock.varying import at_commit, moved_pins
from inductor_rig.stacks.source import git, history
from inductor_rig.workflows.bisect.answer import Answer, Blame
from inductor_rig.workflows.bisect.measure import Measurements
from inductor_rig.workflows.bisect.state import ANSWER, Search
from inductor_rig.workflows.bisect.versions import blames_among_versions, has_later_version
from inductor_rig.workflows.bisect.walk import GOOD_STACK, Walk
from inductor_rig.workflows.progress import Progress
from inductor_rig.workflows.run_session import RunSession


def bisect(search: Search, folder: Path, resources: Resources, progress: Progress) -> Answer:
    with RunSession(resources, progress) as session:
        measurements = Measurements(folder, search.jobs, session)
        good, bad, jobs = search.good, search.bad, search.jobs
        if search.versions_of:
            found = blames_among_versions(good, bad, search.versions_of, jobs, measurements, search.repo)
        else:
            found = _blames(good, bad, jobs, measurements, repo=search.repo)
        blames = {blame.job: blame for blame in found}
    answer = Answer(folder, tuple(blames[job] for job in search.jobs))
    write_atomically(folder / ANSWER, json.dumps(answer.as_json(), indent=1) + "\n")
    measurements.remove_environments(kept_for=answer)
    return answer


def _blames(
    good: LockedStack,
    bad: LockedStack,
    jobs: Sequence[Job],
    measurements: Measurements,
    with_followers: bool = True,
    repo: str = "",
) -> Iterator[Blame]:
    """Swap the components one at a time to find the guilty one, and then search its commits or versions."""
    stacks = {GOOD_STACK: good, **swaps_between(good, bad, with_followers)}
    # The swaps make a history too, a short and straight one, so the same search serves for both.
    previous = dict(zip(list(stacks)[1:], stacks, strict=False))
    swaps = Walk(CommitRange.in_a_row(list(stacks)), stacks.__getitem__, measurements)
    guilty = defaultdict(list)
    for job, conclusion in swaps.conclusions(jobs).items():
        if conclusion.culprit:
            guilty[conclusion.culprit].append(job)
        elif swaps.has_fault(job):
            yield swaps.blame(job, conclusion)
        else:
            yield Blame(job, reason=conclusion.reason)
    for name, affected in guilty.items():
        models = ", ".join(sorted({job.model for job in affected}))
        measurements.say(f"The change in {name} is what affects {models}.")
        before, after = stacks[previous[name]], stacks[name]
        if has_later_version(before, after, name) and not _has_other_modifications(before, after, name):
            yield from blames_among_versions(before, after, name, affected, measurements, repo)
        elif isinstance(commits := _commits(before, after, name), CommitRange):
            yield from _blames_among(commits, after, name, affected, measurements)
        else:
            unsearched = Conclusion(None, commits, before=(previous[name],))
            yield from (swaps.blame(job, unsearched, name, bad=name) for job in affected)


def _has_other_modifications(before: LockedStack, after: LockedStack, name: str) -> bool:
    """Whether the two stacks do different things to the component's wheel, once it is installed."""
    old, new = (stack.components[name] for stack in (before, after))
    return replace(new, version=old.version, distribution=old.distribution).content() != old.content()


def _commits(before: LockedStack, after: LockedStack, name: str) -> CommitRange | str:
    """The commits of a guilty component, or why they cannot be searched."""
    old, new = before.components.get(name), after.components.get(name)
    if old and new and old.version and new.version:
        if _has_other_modifications(before, after, name):
            return f"the two stacks have other patches or another post_install for {name}"
        return f"the bad stack has no later version of {name}, so there are none to search"
    if not (old and new and old.repo and new.repo):
        return f"{name} does not come from git in both stacks; give --component, --good and --bad to build it"
    bad = git.resolve_ref(new.repo, new.commit)
    good = history.merge_base(new.repo, git.resolve_ref(new.repo, old.commit), bad)
    if not good or good == bad:
        return f"the bad {name} has no commit that the good one lacks"
    return CommitRange(good, history.commits_between(new.repo, good, bad))


def _blames_among(
    commits: CommitRange, bad: LockedStack, name: str, jobs: Sequence[Job], measurements: Measurements
) -> Iterator[Blame]:
    """Search the commits of the component `name`, which is at the last of them in `bad`."""
    walk = Walk(commits, lambda commit: at_commit(bad, name, commit), measurements)
    by_conclusion = defaultdict(list)
    for job, conclusion in walk.conclusions(jobs).items():
        by_conclusion[conclusion].append(job)
    for conclusion, alike in by_conclusion.items():
        subject, pinned = "", {}
        if conclusion.culprit:
            subject = history.subject(bad.components[name].repo, conclusion.culprit)
            parent, culprit = walk.stack_at(conclusion.before[0]), walk.stack_at(conclusion.culprit)
            pinned = _blames_behind_pins(parent, culprit, name, alike, measurements)
        for job in alike:
            yield replace(walk.blame(job, conclusion, name), subject=subject, pinned=pinned.get(job))


def _blames_behind_pins(
    parent: LockedStack, culprit: LockedStack, name: str, jobs: Sequence[Job], measurements: Measurements
) -> dict[Job, Blame]:
    """The blame for the jobs that a commit of `name` harms by moving a pin, and not by its own code."""
    if not (moved := moved_pins(parent, culprit)):
        return {}
    commit = culprit.components[name].commit
    measurements.say(
        f"The culprit, {name} {commit[:10]}, moves the pin of {' and '.join(moved)}. Going on there."
    )
    blames = _blames(parent, culprit, jobs, measurements, with_followers=False)
    return {blame.job: blame for blame in blames if blame.component not in (None, name)}
