"""Making one run of several: shards, or runs of different configurations."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from inductor_rig.errors import InputError
from inductor_rig.results.records import Config, Job, Result
from inductor_rig.results.rules import Rules
from inductor_rig.results.runs import Plan, Run, StackRecord
from inductor_rig.results.scope import Purpose


@dataclass(frozen=True)
class MergedRun(Run):
    """A run put together from files or shards."""

    gaps: tuple[str, ...] = ()
    """What is known to be absent though no job stands for it: a shard, or the rows of an empty file."""
    parts: tuple[Run, ...] = ()
    """The runs that were merged."""


def gaps_in(run: Run) -> tuple[str, ...]:
    return run.gaps if isinstance(run, MergedRun) else ()


def parts_of(run: Run) -> tuple[Run, ...]:
    return run.parts if isinstance(run, MergedRun) and run.parts else (run,)


def planned_rules(run: Run) -> list[tuple[Rules, set[Config]]]:
    """Each set of rules that the run's parts were planned with, and the configurations that it is for."""
    found: list[tuple[Rules, set[Config]]] = []
    for part in filter(lambda part: part.plan.jobs, parts_of(run)):
        if all(rules != part.plan.rules for rules, _ in found):
            found.append((part.plan.rules, set()))
        configs = next(configs for rules, configs in found if rules == part.plan.rules)
        configs.update(job.config for job in part.plan.jobs)
    return found or [(run.plan.rules, set())]


def merge(runs: Sequence[Run]) -> Run:
    """The runs as one whole, in which a shard that was not given is a gap."""
    first = runs[0]
    if len(runs) == 1 and first.plan.shard is None:
        return first
    if len({run.plan.rules.against for run in runs if run.plan.jobs}) > 1:
        pair = next(run for run in runs if run.plan.rules.against)
        raise InputError(f"{pair.path} is an A/B, and merges only with its own shards.", "Give it alone.")
    gaps = (*_missing_shards(runs), *(gap for run in runs for gap in gaps_in(run)))
    rules = next((run.plan.rules for run in runs if run.stacks), first.plan.rules)
    return MergedRun(
        first.path,
        Plan(_jobs(runs), first.plan.name, rules, purpose=_purpose(runs)),
        tuple(_moved(result, run.path, first.path) for run in runs for result in run.results),
        _stacks(runs),
        min((run.started for run in runs if run.started is not None), default=None),
        first.host,
        tuple(note for run in runs for note in run.notes),
        gaps,
        tuple(runs),
    )


def _purpose(runs: Sequence[Run]) -> Purpose:
    return max((run.plan.purpose for run in runs), key=list(Purpose).index)


def _missing_shards(runs: Sequence[Run]) -> list[str]:
    shards = [(run, run.plan.shard) for run in runs if run.plan.shard]
    gaps = []
    # A night's accuracy and performance may each be sharded, so shards are grouped by what they split.
    for stems in dict.fromkeys(frozenset(shard.whole) for _, shard in shards):
        group = [(run, shard) for run, shard in shards if frozenset(shard.whole) == stems]
        first, model = group[0]
        seen: dict[int, Run] = {}
        for run, shard in group:
            if (shard.count, shard.whole) != (model.count, model.whole):
                raise InputError(f"{first.path} and {run.path} are shards of different plans.", _ONE_RUN)
            _check_same_stacks(first, run)
            if (other := seen.setdefault(shard.index, run)) is not run:
                raise InputError(f"{other.path} and {run.path} are both shard {shard.index}.", _ONE_RUN)

        present = Counter(job.config.stem for run, _ in group for job in run.plan.jobs)
        lacking = (Counter(model.whole) - present).total()
        if absent := [f"{index}/{model.count}" for index in range(model.count) if index not in seen]:
            shown = ", ".join(absent[:8]) + (", ..." if len(absent) > 8 else "")
            gaps.append(f"missing shard {shown}, with {lacking} of the plan's jobs")
    return gaps


_ONE_RUN = "Give each shard of one run once."


def _check_same_stacks(first: Run, other: Run) -> None:
    ours, theirs = ({(stack.name, stack.digest) for stack in run.stacks} for run in (first, other))
    # An empty shard need not have built a stack.
    if ours and theirs and ours != theirs:
        names = (", ".join(f"{name} {digest[:12]}" for name, digest in sorted(x)) for x in (ours, theirs))
        raise InputError(
            f"{first.path} and {other.path} ran on different stacks: {' against '.join(names)}.",
            "Pin the stack's commits, so that every shard builds the same one.",
        )


def _stacks(runs: Sequence[Run]) -> tuple[StackRecord, ...]:
    by_name: dict[str, tuple[StackRecord, Run]] = {}
    for run in runs:
        for stack in run.stacks:
            known, owner = by_name.setdefault(stack.name, (stack, run))
            if known.digest != stack.digest:
                _check_same_stacks(owner, run)
    return tuple(stack for stack, _ in by_name.values())


def _jobs(runs: Sequence[Run]) -> tuple[Job, ...]:
    owners: dict[Job, Run] = {}
    for run in runs:
        for job in run.plan.jobs:
            if (other := owners.setdefault(job, run)) is not run:
                raise InputError(
                    f"{other.path} and {run.path} both hold {job.model} ({job.config.label}).",
                    "Runs merge only if they share no job. To set one against the other, use `compare`.",
                )
    return tuple(owners)


def _moved(result: Result, home: Path, new_home: Path) -> Result:
    """`details["run"]` keeps the folder that can repeat the job."""
    if home == new_home:
        return result
    log = result.log and os.path.relpath(home / result.log, new_home)
    return replace(result, log=log, details={**result.details, "run": str(home)})
