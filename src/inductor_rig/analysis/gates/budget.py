"""What the verdict of a run with a time budget says about the jobs that it left out."""

from collections.abc import Iterator
from dataclasses import asdict, astuple, replace
from typing import Any

from inductor_rig.errors import first_few
from inductor_rig.results.merging import parts_of
from inductor_rig.results.runs import Plan, Run
from inductor_rig.results.scope import Budget, LeftOut

_NAMES_SHOWN = 8


def budgeted_plan(run: Run) -> Plan:
    """The plan of merged runs: their budgets added up, and the jobs that all of them left out."""
    plans = [part.plan for part in parts_of(run)]
    if not (budgets := [astuple(plan.budget) for plan in plans if plan.budget]):
        return run.plan
    held = set(run.plan.jobs)
    left_out = dict.fromkeys(job for plan in plans for job in plan.left_out.jobs if job not in held)
    budget = Budget(*map(sum, zip(*budgets, strict=True)))
    return replace(run.plan, budget=budget, left_out=LeftOut(jobs=tuple(left_out)))


def budget_notes(plan: Plan) -> Iterator[str]:
    if not (budget := plan.budget):
        return
    left_out = plan.left_out.jobs
    total = len(plan.jobs) + len(left_out)
    if left_out:
        run = {job.model for job in plan.jobs}
        # The models that are missing altogether come first.
        models = sorted({job.model for job in left_out}, key=lambda model: (model in run, model))
        yield f"the budget left out {len(left_out)} of {total} jobs, of {first_few(models, _NAMES_SHOWN)}"
    else:
        yield "every job fits the budget"
    if budget.failures_left_out:
        yield f"{budget.failures_left_out} of the jobs left out failed when they last ran on this host"
    if budget.kernels_known:
        # Rounded down, so that 100% means all.
        share = 100 * budget.kernels_covered // budget.kernels_known
        yield f"the chosen jobs cover {share}% of the {budget.kernels_known:,} known kernels"
    if budget.jobs_without_kernels:
        yield (
            f"{budget.jobs_without_kernels} of {total} jobs have no kernels on record, "
            "so they were chosen for a spread of models and configurations"
        )


def budget_as_json(plan: Plan) -> dict[str, Any]:
    """The `budget` key of the report's JSON. Empty for a run with no budget."""
    left_out = [{**asdict(job.config), "model": job.model} for job in plan.left_out.jobs]
    return {"budget": {**asdict(plan.budget), "left_out": left_out}} if plan.budget else {}
