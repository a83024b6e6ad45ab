"""A plan that is not run: the names of its jobs, or each job with its estimate."""

from dataclasses import asdict

from inductor_rig.analysis.gates.budget import budget_as_json, budget_notes
from inductor_rig.cli.commands import print_json
from inductor_rig.reporting.summary_model import config_label
from inductor_rig.reporting.text import counted, duration, printable
from inductor_rig.workflows.forecast import forecast
from inductor_rig.workflows.new_run import RunSpec

_NOT_BUILT = "Only the stack can list these jobs, and it is not built yet. A dry run builds nothing."


def show_names(spec: RunSpec, as_json: bool) -> None:
    if as_json or spec.plan is None:
        show_forecast(spec, as_json)
    else:
        print(*map(printable, dict.fromkeys(job.model for job in spec.plan.jobs)), sep="\n")


def show_forecast(spec: RunSpec, as_json: bool) -> None:
    expected = forecast(spec.plan, spec.resolved.resources) if spec.plan else None
    if as_json:
        jobs = expected and [
            {**asdict(job.config), "model": job.model, "seconds": s} for job, s in expected.jobs
        ]
        budget = budget_as_json(spec.plan) if spec.plan else {}
        print_json({"jobs": jobs, "estimated_seconds": expected and expected.seconds, **budget})
    elif spec.plan is None or expected is None:
        print(_NOT_BUILT)
    else:
        is_matrix = len({job.config.stack for job in spec.plan.jobs}) > 1
        for job, seconds in expected.jobs:
            print(printable(f"{duration(seconds):>12}  {job.model}  {config_label(job.config, is_matrix)}"))
        total = f"{counted(len(expected.jobs), 'job')}, up to {expected.slots} at once"
        if expected.rounds > 1:
            total += f", the timed ones in {expected.rounds} rounds or more"
        for note in budget_notes(spec.plan):
            print(f"{note[0].upper()}{note[1:]}.")
        print(f"{total}: an estimated {duration(expected.seconds)}, apart from any build.")
