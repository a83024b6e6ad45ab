"""Going back to a stored run: finishing it, or repeating some of its jobs."""

import json
import shlex
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from inductor_rig.analysis.gates.judge import GateReport
from inductor_rig.engine.host import Resources
from inductor_rig.engine.queue import JobRequest
from inductor_rig.errors import InputError, unknown
from inductor_rig.locations import WORKER
from inductor_rig.results.journal import MANIFEST, open_journal, read_run
from inductor_rig.results.records import Job
from inductor_rig.results.rules import Rules
from inductor_rig.results.runs import Plan, Run
from inductor_rig.stacks.environment import Environment
from inductor_rig.stacks.provision import reopen
from inductor_rig.stacks.source.toolchain import require_compiler
from inductor_rig.suites.launch import torch_device
from inductor_rig.suites.registry import launch_for, prepare
from inductor_rig.workflows.bisect.measure import on_stack
from inductor_rig.workflows.engines import Engine, open_engine
from inductor_rig.workflows.gate import check_rules
from inductor_rig.workflows.pr import run as pr_run
from inductor_rig.workflows.progress import Progress
from inductor_rig.workflows.resolve import MachineOptions, resolve, verified
from inductor_rig.workflows.run_dir import create_folder, require_free
from inductor_rig.workflows.run_session import Recorder, declare


@dataclass(frozen=True)
class Rerun:
    folder: Path
    machine_options: MachineOptions
    rules: Rules
    timeout: float | None = None

    def request(self, job: Job, exact: bool = False) -> JobRequest:
        if self.timeout is not None:
            job = replace(job, settings={**job.settings, "timeout": self.timeout})
        return JobRequest(job, alone=True, cache="cold") if exact else JobRequest(job)


def stored_run(folder: Path) -> Run:
    if not (folder / MANIFEST).is_file():
        raise InputError(f"{folder} is not a run of inductor-rig: it has no {MANIFEST}.", "Check --run.")
    return read_run(folder)


def resume(rerun: Rerun, progress: Progress) -> GateReport:
    folder = stored_run(rerun.folder).path
    with ExitStack() as keep:
        journal = keep.enter_context(open_journal(folder))
        run = read_run(folder)
        rules = run.plan.rules.overridden_by(rerun.rules)
        check_rules(run.plan, rules)
        left = [outcome.job for outcome in run.outcomes if not outcome.counted_attempts]
        progress.say(f"{len(left)} of {len(run.plan.jobs)} jobs are left in {folder}")
        resources, environments = _open(run, run.plan.jobs, rerun.machine_options, keep, progress)
        if {each.record.digest for each in environments.values()} - {each.digest for each in run.stacks}:
            raise InputError(
                f"That is not the stack which {folder} began with.",
                "Leave --stack, --set and --python out to go on with the same one, or start a new run.",
            )
        going_on = run.plan.jobs if rules.against else left
        recorder = Recorder(
            folder, journal, _host(resources, environments, going_on, keep, progress), progress
        )
        if rules.against:
            return pr_run.finish(recorder, replace(run.plan, rules=rules))
        return recorder.run_and_judge([list(map(rerun.request, left))], rules)


def chosen_jobs(run: Run, models: Sequence[str], narrowing: Mapping[str, Sequence[str]]) -> list[Job]:
    """`narrowing` gives the values allowed for fields of the configuration."""
    jobs = list(run.plan.jobs)
    for field, allowed in {"model": models, **narrowing}.items():
        values = [job.model if field == "model" else getattr(job.config, field) for job in jobs]
        for value in allowed:
            if value not in values:
                error = unknown(field, value, values)
                raise InputError(f"{error.cause[:-1]} in {run.path}.", error.remedy)
        jobs = [job for job, value in zip(jobs, values, strict=True) if value in allowed or not allowed]
    return jobs


def repro(rerun: Rerun, jobs: Sequence[Job], repeat: int, out: Path | None, progress: Progress) -> GateReport:
    """Repeat `jobs` in a run of their own: on their stack, or on the one that the options choose."""
    require_free(out)
    run = stored_run(rerun.folder)
    with ExitStack() as keep:
        resources, environments = _open(run, jobs, rerun.machine_options, keep, progress)
        if rerun.machine_options.names_a_stack:
            jobs = list(dict.fromkeys(on_stack(job, name) for name in environments for job in jobs))
        requests = [rerun.request(job, exact=True) for job in jobs]
        plan = Plan(tuple(request.job for request in requests), "repro", replace(rerun.rules, partial=True))
        check_rules(plan, plan.rules)
        host = _host(resources, environments, jobs, keep, progress)
        for job in jobs:
            command = _standalone(job, environments[job.config.stack])
            progress.say(
                f"For a bug report, this runs {job.model} ({job.config.label}) without the tool:\n{command}"
            )
        folder = create_folder(out, "repro")
        recorder = Recorder(folder, keep.enter_context(open_journal(folder)), host, progress)
        declare(folder, plan, environments, resources)
        return recorder.run_and_judge([requests * repeat], plan.rules)


def _open(
    run: Run, jobs: Sequence[Job], machine_options: MachineOptions, keep: ExitStack, progress: Progress
) -> tuple[Resources, dict[str, Environment]]:
    machine_options = machine_options.for_devices_of(jobs)
    resources = machine_options.resources(None)
    if machine_options.names_a_stack:
        resolved = resolve(machine_options)
        requirements = sorted({name for job in run.plan.jobs for name in job.settings["requirements"]})
        return resources, resolved.open(requirements, keep, progress.say)
    needed = {job.config.stack for job in jobs}
    environments = {
        each.name: keep.enter_context(reopen(each, progress.say))
        for each in run.stacks
        if each.name in needed
    }
    for environment in environments.values():
        require_compiler(environment.variables)
    return resources, environments


def _host(
    resources: Resources,
    environments: dict[str, Environment],
    jobs: Sequence[Job],
    keep: ExitStack,
    progress: Progress,
) -> Engine:
    host = open_engine(resources, environments, keep, progress.say)
    if jobs:
        environments.update(verified(environments, resources))
        prepare(jobs, environments, progress.say)
    return host


def _standalone(job: Job, environment: Environment) -> str:
    launch = launch_for(job, environment)
    request = {
        "runner": launch.runner,
        "device": torch_device(job.config.device),
        "imports": launch.imports,
        "variables": launch.variables,
        "parameters": launch.parameters,
    }
    return "  " + shlex.join([str(environment.python), str(WORKER), "job", json.dumps(request)])
