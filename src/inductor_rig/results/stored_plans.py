"""A plan as `run.json` holds it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import asdict, replace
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
    return {
        "jobs": to_json(plan.jobs),
        "name": plan.name,
        "rules": asdict(plan.rules),
        "shard": plan.shard and asdict(plan.shard),
        "purpose": plan.purpose,
        "left_out": {
            **asdict(replace(plan.left_out, jobs=(), skip_listed=())),
            "jobs": _listed(plan.left_out.jobs),
            "skip_listed": _listed(plan.left_out.skip_listed),
        },
        "budget": plan.budget and asdict(plan.budget),
        "other_shards": _listed(plan.other_shards),
        "files": dict(plan.files),
        "awaits_baseline": plan.awaits_baseline,
    }


def plan_from(stored: Mapping[str, Any]) -> Plan:
    shard = Shard(**stored["shard"]) if stored["shard"] else None
    plan = Plan(tuple(map(job_from, stored["jobs"])), stored["name"], Rules(**stored["rules"]), shard)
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
        ),
        budget=Budget(**stored["budget"]) if stored.get("budget") else None,
        other_shards=_jobs_in(stored["other_shards"]),
        files=stored["files"],
        awaits_baseline=stored["awaits_baseline"],
    )


def job_from(stored: Mapping[str, Any]) -> Job:
    return Job(Config(**stored["config"]), stored["model"], hidden(settings_from(stored["settings"])))


def settings_from(stored: Any) -> Settings:
    """A job's typed settings. Raises ValueError for one that its harness lacks, or of the wrong type."""
    harness = stored.get("harness", "") if isinstance(stored, dict) else ""
    return parse(BY_HARNESS.get(harness, UnknownSettings), stored)


def _listed(jobs: Iterable[Job]) -> list[dict[str, Any]]:
    models = defaultdict(list)
    for job in jobs:
        models[job.config].append(job.model)
    return [{"config": asdict(config), "models": names} for config, names in models.items()]


def _jobs_in(listed: Iterable[Mapping[str, Any]]) -> tuple[Job, ...]:
    return tuple(Job(Config(**group["config"]), model) for group in listed for model in group["models"])
