"""A plan as `run.json` holds it. Release 0.1.0 reads the first four keys, and passes over the others."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import asdict, replace
from typing import Any

from inductor_rig.results.records import Config, Job
from inductor_rig.results.rules import Rules
from inductor_rig.results.runs import Plan, Shard
from inductor_rig.results.scope import Budget, LeftOut, Purpose, values_of

# Release 0.1.0 refuses a rule that it does not know, so a later one is stored only where it is set.
_FIRST_RULES = (
    *("min_pass", "count_skips", "min_speedup", "baseline", "history", "series", "since", "alert_threshold"),
    *("max_new_graph_breaks", "min_captured", "allow_unlike", "partial", "against"),
)


def stored_plan(plan: Plan) -> dict[str, Any]:
    unset = asdict(Rules())
    rules = {
        key: rule for key, rule in asdict(plan.rules).items() if key in _FIRST_RULES or rule != unset[key]
    }
    return {
        "jobs": [asdict(job) for job in plan.jobs],
        "name": plan.name,
        "rules": rules,
        "shard": plan.shard and asdict(plan.shard),
        "purpose": plan.purpose,
        "left_out": {**asdict(replace(plan.left_out, jobs=())), "jobs": _listed(plan.left_out.jobs)},
        "budget": plan.budget and asdict(plan.budget),
        "other_shards": _listed(plan.other_shards),
        "files": dict(plan.files),
        "awaits_baseline": plan.awaits_baseline,
    }


def plan_from(stored: Mapping[str, Any]) -> Plan:
    shard = Shard(**stored["shard"]) if stored["shard"] else None
    plan = Plan(tuple(map(job_from, stored["jobs"])), stored["name"], Rules(**stored["rules"]), shard)
    if "purpose" not in stored:
        return _with_inferred_scope(plan)
    left_out = stored["left_out"]
    return replace(
        plan,
        purpose=Purpose(stored["purpose"]),
        left_out=LeftOut(
            {name: tuple(values) for name, values in left_out["only"].items()},
            tuple(left_out["models"]),
            tuple(left_out["skip"]),
            _jobs_in(left_out["jobs"]),
        ),
        budget=Budget(**stored["budget"]) if stored.get("budget") else None,
        other_shards=_jobs_in(stored["other_shards"]),
        files=stored["files"],
        awaits_baseline=stored["awaits_baseline"],
    )


def job_from(stored: Mapping[str, Any]) -> Job:
    return Job(Config(**stored["config"]), stored["model"], stored["settings"])


def _with_inferred_scope(plan: Plan) -> Plan:
    """Release 0.1.0 recorded only the plan's name, and `partial` for a run that options had narrowed."""
    usual = Purpose.NARROWED if plan.rules.partial else Purpose.NIGHT
    by_name = {"repro": Purpose.REPRO, "bisect": Purpose.SEARCH}
    purpose = Purpose.PR if plan.rules.against else by_name.get(plan.name, usual)
    # The command chose these. A shard may lack some of them by chance.
    chosen = values_of(("scenario", "device", "variant"), plan.jobs)
    return replace(plan, purpose=purpose, left_out=LeftOut(chosen), inferred=True)


def _listed(jobs: Iterable[Job]) -> list[dict[str, Any]]:
    models = defaultdict(list)
    for job in jobs:
        models[job.config].append(job.model)
    return [{"config": asdict(config), "models": names} for config, names in models.items()]


def _jobs_in(listed: Iterable[Mapping[str, Any]]) -> tuple[Job, ...]:
    return tuple(Job(Config(**each["config"]), model) for each in listed for model in each["models"])
