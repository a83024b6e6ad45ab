"""The main job: from a selection and a stack to a judged run."""

from collections import Counter
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from inductor_rig.analysis.gates.judge import Judgement
from inductor_rig.devices.cards import CPU
from inductor_rig.engine.costs import Costs
from inductor_rig.engine.host import Allotment
from inductor_rig.engine.queue import Order
from inductor_rig.reporting.text import counted
from inductor_rig.results.journal import open_journal
from inductor_rig.results.records import Job
from inductor_rig.results.runs import Plan
from inductor_rig.stacks.environment import Environment
from inductor_rig.suites import plans
from inductor_rig.suites.harnesses import make_plan, prepare, requirements_for
from inductor_rig.suites.selection import Selection
from inductor_rig.workflows.engines import open_engine
from inductor_rig.workflows.gate import check_rules
from inductor_rig.workflows.progress import Progress
from inductor_rig.workflows.resolve import Choice, Setting, settle, verified
from inductor_rig.workflows.run_dir import create_folder, point_latest_at, require_free
from inductor_rig.workflows.run_session import Recorder, declare


@dataclass(frozen=True)
class Request:
    choice: Choice
    given: Mapping[str, Any]
    """The fields of a Selection that options set."""
    plan: str | None = None
    out: Path | None = None


@dataclass(frozen=True)
class Intent:
    """A request that has passed every check that needs no built stack."""

    setting: Setting
    selection: Selection
    plan: Plan | None
    out: Path | None

    @property
    def headline(self) -> str:
        cards = self.setting.allotment.cards
        kinds = ", ".join(f"{count} × {name}" for name, count in Counter(card.name for card in cards).items())
        place = f"the CPU ({self.setting.allotment.machine.cores} cores)" if cards[0].device == CPU else kinds
        stacks = ", ".join(dict.fromkeys(target.stack for target in self.setting.targets))
        scenarios = " and ".join(self.selection.scenarios)
        return f"Plan {self.selection.plan} ({scenarios}) on {place}, stack {stacks}."


@dataclass(frozen=True)
class Forecast:
    jobs: tuple[tuple[Job, float], ...]
    """Longest first, with their seconds."""
    slots: int
    seconds: float


def intend(request: Request) -> Intent:
    choice = request.choice
    if request.plan and not (choice.stack or choice.python):
        choice = replace(choice, stack=plans.stack_of(request.plan))
    setting = settle(choice)
    device = setting.card.device
    selection = plans.select(request.plan or plans.default_plan(device), device, request.given)
    plan = make_plan(selection, setting.targets)
    check_rules(plan or Plan(()), selection.rules)
    require_free(request.out)
    return Intent(setting, selection, plan, request.out)


def forecast(plan: Plan, allotment: Allotment) -> Forecast:
    costs = Costs()
    slots = allotment.jobs or allotment.machine.cores
    jobs = sorted(((job, costs.of(job).seconds) for job in plan.jobs), key=lambda pair: -pair[1])
    return Forecast(tuple(jobs), slots, costs.wall_seconds(plan.jobs, slots, allotment.cards))


def plan_in(intent: Intent, environments: Mapping[str, Environment]) -> Plan:
    """The final plan, which the built stacks have had their say in."""
    targets = [replace(each, environment=environments[each.stack]) for each in intent.setting.targets]
    plan = make_plan(intent.selection, targets)
    assert plan is not None
    check_rules(plan, plan.rules)
    return plan


def run(intent: Intent, progress: Progress) -> Judgement:
    setting, selection = intent.setting, intent.selection
    with ExitStack() as keep:
        environments = setting.open(requirements_for(selection), keep, progress.say)
        host = open_engine(setting.allotment, environments, keep, progress.say)
        # The fork parents import while the stacks are verified.
        host.prepare(intent.plan.jobs if intent.plan else ())
        environments.update(verified(environments, setting.allotment))
        plan = plan_in(intent, environments)
        prepare(plan.jobs, environments, progress.say)
        folder = create_folder(intent.out, "-".join((selection.plan, *selection.scenarios)))
        recorder = Recorder(folder, keep.enter_context(open_journal(folder)), host, progress)
        declare(folder, plan, environments, setting.allotment)
        point_latest_at(folder)
        expected = forecast(plan, setting.allotment)
        progress.say(f"{counted(len(plan.jobs), 'job')}, up to {expected.slots} at once, into {folder}")
        return recorder.run_and_judge([[Order(job) for job in plan.jobs]], plan.rules)
