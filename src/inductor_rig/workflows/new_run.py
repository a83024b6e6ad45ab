"""The main job: from a selection and a stack to a judged run."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from inductor_rig.analysis.gates.judge import GateReport
from inductor_rig.analysis.stack_facts import main_versions
from inductor_rig.devices.gpus import CPU
from inductor_rig.devices.vendors import DEVICES
from inductor_rig.engine.queue import JobRequest
from inductor_rig.locations import REPORTS
from inductor_rig.reporting.text import counted, printable
from inductor_rig.results.records import Job
from inductor_rig.results.runs import Plan
from inductor_rig.results.scope import Purpose
from inductor_rig.results.variants import legend
from inductor_rig.stacks.build_log import Say
from inductor_rig.stacks.environment import Environment
from inductor_rig.stacks.spec.schema import TRITON, Stack
from inductor_rig.suites import plans
from inductor_rig.suites.fuzz import harness as fuzz
from inductor_rig.suites.models import builtin, upstream
from inductor_rig.suites.plan_files import stack_of
from inductor_rig.suites.planning import make_plan, requirements_for, typical_jobs
from inductor_rig.suites.selection import Selection
from inductor_rig.workflows.budget import within_budget
from inductor_rig.workflows.failed_build import recording_failed_build
from inductor_rig.workflows.forecast import forecast, recording_command_start
from inductor_rig.workflows.fuzz import with_accepted_causes
from inductor_rig.workflows.gate import check_rules
from inductor_rig.workflows.progress import Progress
from inductor_rig.workflows.resolve import MachineOptions, ResolvedTarget, resolve
from inductor_rig.workflows.run_dir import note_new_run, point_latest_at, require_free
from inductor_rig.workflows.run_session import RunSession


@dataclass(frozen=True)
class RunOptions:
    machine_options: MachineOptions
    given: Mapping[str, Any]
    """The fields of a Selection that options set."""
    plan: str | None = None
    out: Path | None = None


@dataclass(frozen=True)
class RunSpec:
    """Options that have passed every check that needs no built stack."""

    resolved: ResolvedTarget
    selection: Selection
    plan: Plan | None
    out: Path | None

    @property
    def chosen_suites(self) -> list[str]:
        """The suites that `--suite` put in the place of the plan's, without their folders."""
        suites = self.selection.suites if "suite" in self.selection.left_out.only else ()
        return [Path(suite).name or suite for suite in suites]

    @property
    def label(self) -> str:
        """What follows the time in the name of the run's folder."""
        subjects = [Path(suite).stem for suite in self.chosen_suites] or [self.selection.plan]
        return "-".join((*subjects, *self.selection.scenarios))

    @property
    def headline(self) -> str:
        gpus = self.resolved.resources.gpus
        kinds = ", ".join(f"{count} × {name}" for name, count in Counter(gpu.name for gpu in gpus).items())
        cores = counted(self.resolved.resources.machine.cores, "core")
        place = f"the CPU ({cores})" if gpus[0].device == CPU else kinds
        stacks = ", ".join(dict.fromkeys(target.stack for target in self.resolved.targets))
        if self.resolved.overrides:
            stacks += f" with {', '.join(map(_announced, self.resolved.overrides))}"
        selection = self.selection
        subject = f"Suite {', '.join(self.chosen_suites)}" if self.chosen_suites else f"Plan {selection.plan}"
        return printable(f"{subject} ({' and '.join(selection.scenarios)}) on {place}, stack {stacks}.")


def _announced(override: str) -> str:
    """A `--set`, without a value that may be long or secret."""
    key = override.partition("=")[0].strip()
    is_a_version = key.endswith((".version", ".commit", ".branch")) and not key.startswith("env.")
    return override if is_a_version else f"{key} set"


def _plan_and_target(run_options: RunOptions) -> tuple[str, ResolvedTarget]:
    """The plan's name and where it runs. The devices choose the default plan, which may name a stack."""
    machine_options = run_options.machine_options
    if not (machine_options.stack or machine_options.python):
        name = run_options.plan
        if not name and any(stack_of(plans.default_plan(device)) for device in DEVICES):
            name = plans.default_plan(machine_options.resources(None).gpus[0].device)
        if name:
            return name, resolve(replace(machine_options, stack=stack_of(name)))
    resolved = resolve(machine_options)
    return run_options.plan or plans.default_plan(resolved.gpu.device), resolved


def stacks_for(run_options: RunOptions) -> tuple[Stack, ...]:
    """The stacks that the options choose, by themselves or through their plan."""
    return _plan_and_target(run_options)[1].stacks


def validate_run(run_options: RunOptions) -> RunSpec:
    name, resolved = _plan_and_target(run_options)
    selection = with_accepted_causes(plans.select(name, resolved.gpu.device, run_options.given))
    plan = make_plan(selection, resolved.targets)
    unlisted = Plan((), rules=selection.rules, awaits_baseline=selection.awaits_baseline)
    check_rules(plan or unlisted, selection.rules, run_options.out or REPORTS)
    require_free(run_options.out)
    notes = (*selection.notes, *legend(plan.jobs if plan else ()), *_unused_tritons(selection, resolved))
    selection = replace(selection, notes=notes)
    plan = plan and within_budget(plan, selection.budget, resolved.resources)
    return RunSpec(resolved, selection, plan, run_options.out)


def _unused_tritons(selection: Selection, resolved: ResolvedTarget) -> Iterator[str]:
    """A note if the stacks differ in a Triton that these jobs do not call."""
    tritons = [stack.components.get(TRITON) for stack in resolved.stacks]
    has_only_inductor = selection.harness in (builtin.HARNESS.name, upstream.HARNESS.name, fuzz.HARNESS.name)
    if resolved.gpu.device == CPU and has_only_inductor and any(triton != tritons[0] for triton in tritons):
        yield "On the CPU, Inductor generates C++, so these jobs do not compare the Tritons. `kernels` does."


def plan_in(spec: RunSpec, environments: Mapping[str, Environment]) -> Plan:
    """The final plan, which the built stacks have had their say in."""
    targets = [replace(target, environment=environments[target.stack]) for target in spec.resolved.targets]
    plan = make_plan(spec.selection, targets)
    assert plan is not None
    check_rules(plan, plan.rules, spec.out or REPORTS)
    return within_budget(plan, spec.selection.budget, spec.resolved.resources)


def listed(spec: RunSpec, say: Say, may_build: bool) -> RunSpec:
    """`spec` with its plan. Where only the stacks can list it, they must be built, or it stays None."""
    requirements = requirements_for(spec.selection)
    if spec.plan or not (may_build or spec.resolved.is_built(requirements)):
        return spec
    with ExitStack() as keep:
        return replace(spec, plan=plan_in(spec, spec.resolved.open(requirements, keep, say)))


def _typical_jobs(spec: RunSpec) -> list[Job]:
    """One for each GPU, since each has its own fork server."""
    return typical_jobs(spec.selection, spec.resolved.targets) * len(spec.resolved.resources.gpus)


def run(spec: RunSpec, progress: Progress) -> GateReport:
    resolved, selection = spec.resolved, spec.selection
    label, records = spec.label, resolved.records
    purpose = Purpose.NARROWED if selection.models or selection.left_out.options else Purpose.NIGHT
    unlisted = Plan((), selection.plan, selection.rules, purpose=purpose)
    note_new_run()
    with recording_command_start(), RunSession(resolved.resources, progress) as session:
        with recording_failed_build(spec.plan or unlisted, records, spec.out, label, resolved.resources):
            locks = resolved.lock(requirements_for(selection), progress.say)
            records.update({locked.name: locked.record() for locked in locks})
            built = resolved.provide(locks, session, progress.say)
            session.add_stacks(built, spec.plan.jobs if spec.plan else _typical_jobs(spec))
            plan = plan_in(spec, session.environments)
            recorder = session.new_run(plan, spec.out, label)
        folder = recorder.folder
        point_latest_at(folder)
        for environment in session.environments.values():
            progress.say(printable(f"{main_versions(environment.record)}."))
        expected = forecast(plan, resolved.resources)
        progress.say(f"{counted(len(plan.jobs), 'job')}, up to {expected.slots} at once, into {folder}")
        return recorder.run_and_judge([[JobRequest(job) for job in plan.jobs]], plan.rules)
