"""From what a pull request's body asks for to selections of jobs."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from inductor_rig.errors import InputError, unknown
from inductor_rig.results.rules import Rules
from inductor_rig.results.runs import Plan
from inductor_rig.stacks.lock.locked import LockedComponent
from inductor_rig.stacks.source import git
from inductor_rig.stacks.source.source_trees import reader
from inductor_rig.suites.models import tables, torchbench, upstream, userbenchmark
from inductor_rig.suites.selection import Selection
from inductor_rig.workflows.pr.directives import EVERYTHING, PrDirectives


def torchbench_overrides(directives: PrDirectives, stack_has_it: bool) -> list[str]:
    """The overrides that add TorchBench to the stack, so that both sides get the same commit of it."""
    name = torchbench.COMPONENT
    overrides = [] if stack_has_it else [f"{name}.repo={torchbench.REPOSITORY}"]
    if directives.torchbench_branch:
        # Only a branch: a commit or a pull-request ref could be anyone's code.
        overrides.append(f"{name}.branch=refs/heads/{directives.torchbench_branch}")
    return [*overrides, f"{name}.install=false"] if directives.torchbench else []


def unused(directives: PrDirectives, selection: Selection, given: Collection[str]) -> Iterator[str]:
    """A note for each option or gate that the body leaves without effect."""
    if selection.rules != Rules():
        yield "The plan's gates have no effect: each job is judged against its own base."
    if "models" in given and EVERYTHING not in directives.inductor:
        yield f"--models has no effect: it says what RUN_INDUCTOR: {EVERYTHING} stands for."
    if directives.torchbench:
        heeded = {*upstream.HARNESS.options, "variables", "timeout", "budget", "models", "rules"}
        for name in sorted(set(given) - heeded):
            flag = "--" + name.replace("_", "-").replace("suites", "suite")
            yield f"{flag} has no effect on the jobs of RUN_TORCHBENCH:."


def inductor_selections(names: Sequence[str], given: Selection, listed: Plan | None) -> Iterator[Selection]:
    """The selections for RUN_INDUCTOR. ALL is what the options select; any other name is a suite or model."""
    if EVERYTHING in names:
        yield given
    names = [name for name in names if name != EVERYTHING]
    for suite in (name for name in names if name in tables.SUITES):
        yield replace(given, suites=(suite,), models=())
    left = [name for name in names if name not in tables.SUITES]
    own = {job.model for job in listed.jobs} if listed else set(left)
    groups: dict[tuple[str, ...], set[str]] = {given.suites: own}
    for suite in tables.SUITES:
        groups.setdefault((suite,), set(tables.table(suite)["models"]))
    for suites, known in groups.items():
        if models := tuple(name for name in left if name in known):
            yield replace(given, suites=suites, models=models)
        left = [name for name in left if name not in known]
    if left:
        raise unknown(
            "name after RUN_INDUCTOR:", left[0], {*tables.SUITES, EVERYTHING}.union(*groups.values())
        )


def torchbench_selections(names: Sequence[str], given: Selection) -> list[Selection]:
    """A first selection, which tells what the stack needs. `sorted_out` refines it once that is locked."""
    chosen = replace(given, harness="upstream", suites=("torchbench",), models=tuple(names), skip=())
    return [chosen] if names else []


def sorted_out(selection: Selection, source: LockedComponent) -> Iterator[Selection]:
    """A selection for the names that are models in TorchBench's tree, and one for a userbenchmark."""
    read = reader(source)
    names = [name for name in selection.models if name != EVERYTHING]
    models = tuple(name for name in names if read(f"torchbenchmark/models/{name}/__init__.py") is not None)
    others = tuple(name for name in names if name not in models)
    for name in others:
        if read(f"userbenchmark/{name}/__init__.py") is None:
            paths = git.list_files(source.repo, source.commit) if source.repo else []
            folders = ("torchbenchmark/models/", "userbenchmark/")
            known = {
                path.split("/")[-2]
                for path in paths
                if path.startswith(folders) and path.endswith("/__init__.py")
            }
            raise unknown("name after RUN_TORCHBENCH:", name, known)
    if len(others) > 1:
        raise InputError(f"RUN_TORCHBENCH: names {len(others)} userbenchmarks.", "Name at most one.")
    if models or EVERYTHING in selection.models:
        yield replace(selection, models=() if EVERYTHING in selection.models else models)
    if others:
        yield replace(selection, harness=userbenchmark.SUITE, suites=(userbenchmark.SUITE,), models=others)
