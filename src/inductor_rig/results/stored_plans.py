"""A plan as `run.json` holds it."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, replace
from itertools import groupby
from typing import Any

from inductor_rig.results.parsing import parse
from inductor_rig.results.records import Config, Job
from inductor_rig.results.rules import Rules
from inductor_rig.results.run_secrets import hidden
from inductor_rig.results.runs import Plan, Shard
from inductor_rig.results.scope import Budget, LeftOut, Purpose
from inductor_rig.results.settings import BY_HARNESS, Settings, UnknownSettings
from inductor_rig.results.upgrades import upgraded_plan
from inductor_rig.worker.protocol import to_json


def stored_plan(plan: Plan) -> dict[str, Any]:
    jobs = {"job_groups": list(_groups(plan.jobs))} if plan.is_large else {"jobs": to_json(plan.jobs)}
    return jobs | {
        "name": plan.name,
        "rules": asdict(plan.rules),
        "shard": _stored_shard(plan),
        "purpose": plan.purpose,
        "left_out": {
            **asdict(replace(plan.left_out, jobs=(), skip_listed=())),
            "jobs": _listed(plan.left_out.jobs),
            "skip_listed": _listed(plan.left_out.skip_listed),
        },
        "budget": plan.budget and asdict(plan.budget),
        "other_shards": [] if plan.is_large else _listed(plan.other_shards),
        "files": dict(plan.files),
        "awaits_baseline": plan.awaits_baseline,
        "unused_skips": plan.unused_skips,
        "project": plan.project,
    }


def plan_from(stored: Mapping[str, Any]) -> Plan:
    shard = Shard(**stored["shard"]) if stored["shard"] else None
    jobs = _grouped_jobs(stored["job_groups"]) if "job_groups" in stored else _single_jobs(stored["jobs"])
    plan = Plan(tuple(jobs), stored["name"], Rules(**stored["rules"]), shard)
    if "purpose" not in stored:
        return upgraded_plan(plan)
    left_out = stored["left_out"]
    return replace(
        plan,
        purpose=Purpose(stored["purpose"]),
        left_out=LeftOut(
            {name: tuple(values) for name, values in left_out["only"].items()},
            tuple(left_out["models"]),
            tuple(left_out["skip"]),
            _jobs_in(left_out["jobs"]),
            _jobs_in(left_out.get("skip_listed", ())),
            tuple(left_out.get("options", ())),
        ),
        budget=Budget(**stored["budget"]) if stored.get("budget") else None,
        other_shards=_jobs_in(stored["other_shards"]),
        files=stored["files"],
        awaits_baseline=stored["awaits_baseline"],
        unused_skips=tuple(map(str, stored.get("unused_skips", ()))),
        project=str(stored.get("project", "")),
    )


def job_from(stored: Mapping[str, Any]) -> Job:
    return Job(Config(**stored["config"]), stored["model"], hidden(settings_from(stored["settings"])))


def settings_from(stored: Any) -> Settings:
    """A job's typed settings. Raises ValueError for one that its harness lacks, or of the wrong type."""
    harness = stored.get("harness", "") if isinstance(stored, dict) else ""
    return parse(BY_HARNESS.get(harness, UnknownSettings), stored)


def _single_jobs(stored: Iterable[Mapping[str, Any]]) -> Iterator[Job]:
    """The jobs. Neighbours share their configuration and settings where those are equal."""
    for _, alike in groupby(stored, lambda job: (job["config"], job["settings"])):
        first = job_from(next(alike))
        yield first
        yield from (Job(first.config, job["model"], first.settings) for job in alike)  # noqa: B031


def _groups(jobs: Iterable[Job]) -> Iterator[dict[str, Any]]:
    """Each stretch of jobs that differ only in their names, and are of one file if they are tests."""
    for (config, settings, _), alike in groupby(jobs, lambda job: (job.config, job.settings, job.file)):
        models = [job.model for job in alike]
        prefix = os.path.commonprefix(models)  # noqa: RUF071 (these are no paths)
        names = [model.removeprefix(prefix) for model in models]
        yield {"config": to_json(config), "settings": to_json(settings), "prefix": prefix, "names": names}


def _grouped_jobs(groups: Iterable[Mapping[str, Any]]) -> Iterator[Job]:
    for group in groups:
        common = job_from({**group, "model": group["prefix"]})
        if not isinstance(group["names"], list):
            raise TypeError("the names of a group of jobs are no list")
        yield from (Job(common.config, common.model + name, common.settings) for name in group["names"])


def _stored_shard(plan: Plan) -> dict[str, Any] | None:
    if not plan.shard:
        return None
    stored = asdict(plan.shard)
    if not plan.is_large:
        del stored["digest"]
    elif not plan.shard.digest:
        whole = sorted(job.id for job in (*plan.jobs, *plan.other_shards))
        stored["digest"] = hashlib.sha256(ascii(whole).encode()).hexdigest()[:16]
    return stored


def _listed(jobs: Iterable[Job]) -> list[dict[str, Any]]:
    models = defaultdict(list)
    for job in jobs:
        models[job.config].append(job.model)
    return [{"config": asdict(config), "models": names} for config, names in models.items()]


def _jobs_in(listed: Iterable[Mapping[str, Any]]) -> tuple[Job, ...]:
    groups = ((Config(**group["config"]), group["models"]) for group in listed)
    return tuple(Job(config, model) for config, models in groups for model in models)
