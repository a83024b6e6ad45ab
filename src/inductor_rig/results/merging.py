"""Making one run of several: shards, or runs of different configurations."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path

from inductor_rig import limits
from inductor_rig.errors import InputError
from inductor_rig.results.formats.config_names import config_in_name
from inductor_rig.results.records import Config, Job, Result, copy_with
from inductor_rig.results.rules import Rules
from inductor_rig.results.runs import Plan, Run, Shard, StackRecord
from inductor_rig.results.scope import Purpose
from inductor_rig.results.user_files import changed_files

_ONE_RUN = "Give each shard of one run once."

_Shards = Sequence[tuple[Run, Shard]]


@dataclass(frozen=True)
class MergedRun(Run):
    """A run put together from files or shards."""

    gaps: tuple[str, ...] = ()
    """What is known to be absent though no job stands for it: a shard, or the rows of an empty file."""
    parts: tuple[Run, ...] = ()
    """The runs that were merged."""
    absent: Mapping[Config, Sequence[str]] = field(default_factory=dict)
    """The models that the shards' plan has and no shard holds. A name is empty where none was stored."""


def gaps_in(run: Run) -> tuple[str, ...]:
    return run.gaps if isinstance(run, MergedRun) else ()


def absent_from(run: Run) -> Mapping[Config, Sequence[str]]:
    return run.absent if isinstance(run, MergedRun) else {}


def origin_of_config(run: Run, config: Config) -> str:
    return next(part.plan.origin for part in parts_of(run) if config in part.by_config)


def files_of(run: Run) -> dict[str, str]:
    return {path: digest for part in parts_of(run) for path, digest in part.plan.files.items()}


def parts_of(run: Run) -> tuple[Run, ...]:
    return run.parts if isinstance(run, MergedRun) and run.parts else (run,)


def separated(run: Run) -> list[Run]:
    """Each of our runs that were merged, with the gaps of the whole. Outside files stay together."""
    parts = [part for part in parts_of(run) if part.is_ours]
    if not parts:
        return [run]
    if outside := [part for part in parts_of(run) if not part.is_ours]:
        parts.append(merge(outside))
    return [
        MergedRun(part.path, part.plan, part.results, part.stacks, part.started, part.host, gaps=gaps_in(run))
        for part in parts
    ]


def planned_rules(run: Run) -> list[tuple[Rules, set[Config]]]:
    """Each set of rules that the run's parts were planned with, and the configurations that it is for."""
    found: list[tuple[Rules, set[Config]]] = []
    for part in parts_of(run):
        configs = {job.config for job in part.plan.jobs}
        known = next((known for rules, known in found if rules == part.plan.rules), None)
        if known is not None:
            known.update(configs)
        elif configs:
            found.append((part.plan.rules, configs))
    return found or [(run.plan.rules, set())]


def merge(runs: Sequence[Run]) -> Run:
    """The runs as one whole, in which a shard that was not given is a gap."""
    first = runs[0]
    if len(runs) == 1 and first.plan.shard is None:
        return first
    if len({run.plan.rules.against for run in runs if run.plan.jobs}) > 1:
        pair = next(run for run in runs if run.plan.rules.against)
        raise InputError(f"{pair.path} is an A/B, and merges only with its own shards.", "Give it alone.")
    gaps: list[str] = []
    absent = defaultdict(list)
    for group in _groups_of_shards(runs):
        lacking = _lacking(group)
        gaps += _gaps(group, len(lacking))
        for job in lacking:
            absent[job.config].append(job.model)
    rules = next((run.plan.rules for run in runs if run.stacks), first.plan.rules)
    return MergedRun(
        first.path,
        Plan(_jobs(runs), first.plan.name, rules, purpose=_purpose(runs)),
        tuple(_moved(result, run.path, first.path) for run in runs for result in run.results),
        _stacks(runs),
        min((run.started for run in runs if run.started is not None), default=None),
        first.host,
        tuple(note for run in runs for note in run.notes),
        gaps=(*gaps, *(gap for run in runs for gap in gaps_in(run))),
        parts=tuple(runs),
        absent=dict(absent),
    )


def _purpose(runs: Sequence[Run]) -> Purpose:
    """The narrowest of the runs' purposes: the whole is a night only if every part is one."""
    return max((run.plan.purpose for run in runs), key=list(Purpose).index)


def _groups_of_shards(runs: Sequence[Run]) -> Iterator[_Shards]:
    """The shards, grouped by the plan that they split. Accuracy and performance may be two plans."""
    shards = [(run, run.plan.shard) for run in runs if run.plan.shard]
    for stems in dict.fromkeys(frozenset(shard.whole) for _, shard in shards):
        group = [(run, shard) for run, shard in shards if frozenset(shard.whole) == stems]
        first, first_shard = group[0]
        seen: dict[int, Run] = {}
        for run, shard in group:
            if (shard.count, shard.whole) != (first_shard.count, first_shard.whole):
                raise InputError(f"{first.path} and {run.path} are shards of different plans.", _ONE_RUN)
            _check_same_stacks(first, run)
            if (other := seen.setdefault(shard.index, run)) is not run:
                raise InputError(f"{other.path} and {run.path} are both shard {shard.index}.", _ONE_RUN)
        yield group


def _lacking(group: _Shards) -> list[Job]:
    """The jobs of the whole plan that none of these shards holds."""
    held = [job for run, _ in group for job in run.plan.jobs]
    planned = dict.fromkeys(job for run, _ in group for job in run.plan.other_shards)
    named = sorted(planned.keys() - set(held), key=lambda job: job.id)
    # A shard that does not list the others' jobs still says how many there are. Those get no name.
    counts = Counter((job.config.stack, job.config.stem) for job in (*held, *named))
    configs = {job.config.stem: job.config for job in (*held, *named)}
    unnamed = (
        Job(replace(configs.get(stem) or config_in_name(stem), stack=stack), "")
        for stack in sorted({stack for stack, _ in counts})
        for stem, whole in group[0][1].whole.items()
        for _ in range(min(whole, limits.JOBS) - counts[stack, stem])
    )
    return [*named, *unnamed]


def _gaps(group: _Shards, lacking: int) -> Iterator[str]:
    """A sentence for each way in which the shards do not make a whole."""
    count, seen = group[0][1].count, {shard.index for _, shard in group}
    if absent := [f"{index}/{count}" for index in range(count) if index not in seen]:
        shown = ", ".join(absent[:8]) + (", ..." if len(absent) > 8 else "")
        yield f"missing shard {shown}, with {lacking} of the plan's jobs"
    elif lacking:
        yield f"no shard holds {lacking} of the plan's jobs"
    wholes = ((run, _whole_plan(run, shard)) for run, shard in group if run.plan.other_shards or shard.digest)
    for (one, ones_plan), (other, others_plan) in pairwise(wholes):
        if ones_plan != others_plan:
            yield f"{one.name} and {other.name} are shards of different plans"
        elif changed := changed_files(one.plan.files, other.plan.files):
            yield f"{one.name} and {other.name} ran different versions of {', '.join(changed)}"


def _whole_plan(run: Run, shard: Shard) -> str | set[Job]:
    """What is equal for all the shards of one plan."""
    return shard.digest or {*run.plan.jobs, *run.plan.other_shards}


def _check_same_stacks(first: Run, other: Run) -> None:
    ours, theirs = ({(stack.name, stack.digest) for stack in run.stacks} for run in (first, other))
    # An empty shard need not have built a stack.
    if ours and theirs and ours != theirs:
        names = [
            ", ".join(f"{name} {digest[:12]}" for name, digest in sorted(side)) for side in (ours, theirs)
        ]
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
    """The result as the run in `new_home` holds it. `details.run` keeps the folder that can repeat it."""
    if home == new_home:
        return result
    log = result.log and os.path.relpath(home / result.log, new_home)
    return copy_with(result, log=log, details=copy_with(result.details, run=str(home)))
