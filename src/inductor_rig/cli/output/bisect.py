"""Showing a search: before it starts, and its answer."""

import shlex
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from inductor_rig.cli.commands import print_json
from inductor_rig.cli.output.progress import TerminalProgress
from inductor_rig.engine.resources import Resources
from inductor_rig.errors import ExitCode, first_few
from inductor_rig.reporting.repro_commands import Commands, shown_path
from inductor_rig.reporting.text import one_line
from inductor_rig.results.journal import MANIFEST, read_run
from inductor_rig.stacks.lock.swaps import swaps_between
from inductor_rig.workflows.bisect.answer import Answer, Blame, VersionStep
from inductor_rig.workflows.bisect.searching import bisect
from inductor_rig.workflows.bisect.state import Search
from inductor_rig.workflows.bisect.walk import shown

_SHOWN = 12


def show_search_plan(search: Search, as_json: bool) -> None:
    changed = list(swaps_between(search.good, search.bad, with_followers=False))
    if as_json:
        jobs = [{**asdict(job.config), "model": job.model} for job in search.jobs]
        print_json({"culprit": None, "changed": changed, "jobs": jobs})
    else:
        print(f"The ends differ in: {', '.join(changed)}. The search would run:")
        print(*(f"  {one_line(job.model)}  {job.config.label}" for job in search.jobs), sep="\n")


def run_search(search: Search, folder: Path, resources: Resources, as_json: bool) -> ExitCode:
    progress = TerminalProgress(as_json)
    progress.say(f"Searching in {folder}. If it is stopped: resume --run {shlex.quote(shown_path(folder))}")
    answer = bisect(search, folder, resources, progress)
    if as_json:
        print_json(answer.as_json())
    else:
        _show(answer)
    return ExitCode.OK if answer.conclusive else ExitCode.INCOMPLETE


def _show(answer: Answer) -> None:
    # The answer comes last, where the eye is.
    for blames in sorted(
        _grouped(answer.blames), key=lambda alike: (bool(alike[0].culprit), bool(alike[0].component))
    ):
        _show_group(_title(blames[0]), blames)
        for pinned in _grouped([blame.pinned for blame in blames if blame.pinned]):
            _show_group(_title_of_pinned(pinned[0]), pinned)
        if step := blames[0].step:
            _show_step(step, blames)


def _show_step(step: VersionStep, blames: Sequence[Blame]) -> None:
    """What came with the first bad version, and then the commit, or how to go on to it."""
    name = blames[0].component
    if step.untested:
        print(f"The fault may have begun earlier, as these cannot be tested: {first_few(step.untested)}")
    for kind, change in step.own_changes.items():
        print(f"The fault may show only with the stack's own {kind}: {one_line(change)}")
    if step.packages:
        print(f"With it came: {first_few(step.packages)}")
    if step.commits:
        print(f"Their commits: {'..'.join(step.commits)}")
    searched = _grouped([blame.commit for blame in blames if blame.commit])
    for alike in searched:
        _show_group(_title_of_commit(alike[0]), alike)
    if not searched:
        ends = f"--component {name} --good {step.last_good} --bad {blames[0].culprit}"
        print(f"To find the commit, search again with {ends} --repo URL")
    elif step.commits and not all(alike[0].culprit for alike in searched):
        ends = f"--component {name} --good {step.commits[0][:10]} --bad {step.commits[1][:10]}"
        print(f"To build those commits from source, search again with {ends} --set {name}.repo=URL")


def _title_of_commit(blame: Blame) -> str:
    if blame.culprit:
        return f"The commit is {blame.component} {blame.culprit}: {one_line(blame.subject)}"
    return f"The commit was not found: {blame.reason}."


def _grouped(blames: Sequence[Blame]) -> list[list[Blame]]:
    groups = defaultdict(list)
    for blame in blames:
        groups[blame.component, blame.culprit, blame.remaining, blame.reason].append(blame)
    return list(groups.values())


def _show_group(title: str, blames: Sequence[Blame]) -> None:
    print(f"\n{title}")
    if len(remaining := blames[0].remaining) > 1:
        print(f"  {len(remaining)} candidates remain: {remaining[0][:40]} to {remaining[-1][:40]}")
    for blame in blames[:_SHOWN]:
        _show_job(blame)
    if len(blames) > _SHOWN:
        print(f"  and {len(blames) - _SHOWN} more jobs")


def _title(blame: Blame) -> str:
    if blame.step:
        last_good = blame.step.last_good
        return f"The first bad version of {blame.component} is {blame.culprit}. The last good is {last_good}."
    if blame.culprit:
        return f"The culprit is {blame.component} {blame.culprit}: {one_line(blame.subject)}"
    if blame.component:
        return f"Inconclusive. The cause is in {blame.component}, but {blame.reason}."
    return f"No culprit: {blame.reason}."


def _title_of_pinned(blame: Blame) -> str:
    if blame.culprit:
        commit = f"{blame.component} {blame.culprit}: {one_line(blame.subject)}"
        return f"That commit moves a pin. Behind it, the culprit is {commit}"
    return f"That commit moves a pin. The cause is in {blame.component}, but {blame.reason}."


def _show_job(blame: Blame) -> None:
    job = blame.job
    print(f"  {one_line(job.model)} ({job.config.label})")
    for point, evidence in blame.evidence.items():
        print(f"    at {shown(point)}: {one_line(evidence)}")
    if blame.run and (blame.run / MANIFEST).exists():
        run = read_run(blame.run)
        [outcome] = (
            e for e in run.outcomes if (e.job.model, e.job.config.stem) == (job.model, job.config.stem)
        )
        if outcome.counted_attempts:
            print(f"    to repeat: {Commands(run).next_for(outcome)}")
