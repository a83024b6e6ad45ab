"""A pull request's head against its merge base, as one run on two stacks."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace

from inductor_rig.analysis.gates.judge import Judgement
from inductor_rig.analysis.stats.timing import SMALLEST_CHANGE, timed, timing_change
from inductor_rig.engine.queue import Order
from inductor_rig.errors import InputError
from inductor_rig.files import write_atomically
from inductor_rig.reporting.pr_comment import comment
from inductor_rig.results.journal import open_journal, read_run
from inductor_rig.results.records import PERFORMANCE, Outcome, Standing
from inductor_rig.results.rules import Rules
from inductor_rig.results.runs import Plan
from inductor_rig.stacks.environment import Environment
from inductor_rig.stacks.lock import derive
from inductor_rig.stacks.lock.locked import LockedStack
from inductor_rig.stacks.lock.locking import lock
from inductor_rig.stacks.provision import provide
from inductor_rig.stacks.source import git
from inductor_rig.suites.harnesses import make_plan, prepare, requirements_for
from inductor_rig.suites.models import torchbench
from inductor_rig.suites.selection import Selection
from inductor_rig.workflows.bisect.endpoints import only_stack, with_ref
from inductor_rig.workflows.bisect.measure import on_stack, timing_order
from inductor_rig.workflows.engines import open_engine
from inductor_rig.workflows.pr import selection as pr_selection
from inductor_rig.workflows.pr.directives import Wishes
from inductor_rig.workflows.progress import Progress
from inductor_rig.workflows.resolve import verified
from inductor_rig.workflows.run import Intent, Request, intend
from inductor_rig.workflows.run_dir import create_folder, point_latest_at
from inductor_rig.workflows.run_session import Recorder, declare

BASE, HEAD = "base", "head"
COMMENT = "comment.md"
_LEAST_ROUNDS, _ROUNDS_TO_CONDEMN, _MOST_ROUNDS = 3, 5, 10


@dataclass(frozen=True)
class Proposal:
    """Checked and locked, with nothing built."""

    intent: Intent
    selections: tuple[Selection, ...]
    stacks: Mapping[str, LockedStack]

    def plan(self, environments: Mapping[str, Environment]) -> Plan | None:
        """The head's list of jobs serves both sides, so that neither can lose one unnoticed."""
        targets = [
            replace(each, stack=HEAD, environment=environments.get(HEAD))
            for each in self.intent.setting.targets
        ]
        plans = [make_plan(selection, targets) for selection in self.selections]
        if None in plans:
            return None
        jobs = dict.fromkeys(job for plan in plans if plan for job in plan.jobs)
        rules = self.intent.selection.rules
        return Plan(tuple(on_stack(job, side) for side in (BASE, HEAD) for job in jobs), "pr", rules)


def propose(
    request: Request, component: str, base: str, head: str, wishes: Wishes, progress: Progress
) -> Proposal:
    git.check_ref(base)
    # A plan's floors count a whole suite's passes. Here each job is judged against its own base.
    rules = Rules(alert_threshold=SMALLEST_CHANGE, against=BASE).overridden_by(request.given["rules"])
    # Where only TorchBench goes through an outside harness, that harness's options are for it alone.
    outside = ("harness_dir", "harness_args") if wishes.torchbench and "harness" not in request.given else ()
    theirs_only = {name: value for name, value in request.given.items() if name in outside}
    common = {name: value for name, value in request.given.items() if name not in outside}
    request = replace(with_ref(request, component, head), given={**common, "rules": Rules()})
    intent = intend(request)
    extra = pr_selection.torchbench_overrides(wishes, torchbench.COMPONENT in only_stack(intent).components)
    intent = intend(
        replace(request, choice=replace(request.choice, overrides=(*request.choice.overrides, *extra)))
    )
    given = replace(intent.selection, rules=rules)
    listed = make_plan(replace(given, models=()), intent.setting.targets)
    ours = list(pr_selection.inductor_selections(wishes.inductor, given, listed))
    theirs = pr_selection.torchbench_selections(wishes.torchbench, replace(given, **theirs_only))
    needed = sorted({name for each in (*ours, *theirs) for name in requirements_for(each)})
    newer = lock(only_stack(intent), needed, progress.say)
    theirs = [
        one
        for each in theirs
        for one in pr_selection.sorted_out(each, newer.components[torchbench.COMPONENT])
    ]
    repo, last = newer.components[component].repo, newer.components[component].commit
    if not (first := derive.merge_base(repo, git.resolve_ref(repo, base, progress.say), last)):
        raise InputError(f"{base} and {head} share no history.", "Is the repository a shallow clone?")
    progress.say(f"{component}: {last[:10]} against its merge base, {first[:10]}")
    stacks = {BASE: derive.at_commit(newer, component, first), HEAD: newer}
    return Proposal(replace(intent, selection=given), (*ours, *theirs), stacks)


def run(proposal: Proposal, progress: Progress) -> Judgement:
    allotment = proposal.intent.setting.allotment
    with ExitStack() as keep:
        built = {
            side: keep.enter_context(provide(replace(stack, name=side), progress.say))
            for side, stack in proposal.stacks.items()
        }
        environments = verified(built, allotment)
        plan = proposal.plan(environments)
        assert plan is not None
        prepare(plan.jobs, environments, progress.say)
        host = open_engine(allotment, environments, keep, progress.say)
        folder = create_folder(proposal.intent.out, "pr")
        recorder = Recorder(folder, keep.enter_context(open_journal(folder)), host, progress)
        declare(folder, plan, environments, allotment)
        point_latest_at(folder)
        return finish(recorder, plan)


def finish(recorder: Recorder, plan: Plan) -> Judgement:
    """Go on from whatever the journal holds, which is also how a stopped comparison resumes."""
    cards = recorder.host.allotment.cards
    heads = [job for job in plan.jobs if job.config.stack == HEAD]

    def rounds() -> Iterator[list[Order]]:
        outcomes = read_run(recorder.folder).outcomes
        yield [
            Order(each.job)
            for each in outcomes
            if each.job.config.scenario != PERFORMANCE and not each.verdicts
        ]
        for number in range(_MOST_ROUNDS):
            done = {each.job: each for each in read_run(recorder.folder).outcomes}
            unsettled = [job for job in heads if _needs_more(done[on_stack(job, BASE)], done[job], plan)]
            # Base, head, head, base: a drift of the machine then weighs on both alike.
            for side in (BASE, HEAD)[:: -1 if number % 2 else 1]:
                yield [timing_order(on_stack(job, side), heads.index(job), cards) for job in unsettled]

    judgement = recorder.run_and_judge(rounds(), plan.rules)
    write_atomically(recorder.folder / COMMENT, comment(judgement))
    return judgement


def _needs_more(base: Outcome, head: Outcome, plan: Plan) -> bool:
    runs = min(len(base.verdicts), len(head.verdicts))
    if head.job.config.scenario != PERFORMANCE or runs >= _MOST_ROUNDS:
        return False
    if any(
        each.attempts and each.result.standing in (Standing.FAILED, Standing.SKIPPED) for each in (base, head)
    ):
        return False
    if runs < _LEAST_ROUNDS:
        return True
    limit = plan.rules.alert_threshold or SMALLEST_CHANGE
    change = timing_change(timed(base), timed(head), limit)
    return change is not None and change.high > limit and (change.low <= limit or runs < _ROUNDS_TO_CONDEMN)
