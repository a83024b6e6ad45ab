"""A change against its base, such as a pull request against its merge base, as one run on two stacks."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from inductor_rig.analysis.gates.judge import GateReport
from inductor_rig.analysis.stats.timing import SMALLEST_CHANGE, timed, timing_change
from inductor_rig.engine.queue import JobRequest
from inductor_rig.files import write_atomically
from inductor_rig.reporting.pr_comment import comment
from inductor_rig.results.journal import read_run
from inductor_rig.results.records import PERFORMANCE, Job, Outcome, StatusClass, on_stack
from inductor_rig.results.rules import Rules
from inductor_rig.results.runs import Plan
from inductor_rig.results.scope import Purpose
from inductor_rig.results.settings import ModelSettings
from inductor_rig.stacks.build_log import Say
from inductor_rig.stacks.environment import Environment
from inductor_rig.stacks.lock.locked import LockedStack
from inductor_rig.stacks.provision import is_built, provide
from inductor_rig.suites.models import torchbench
from inductor_rig.suites.planning import make_plan, requirements_for
from inductor_rig.suites.selection import Selection
from inductor_rig.workflows.bisect.measure import timing_request
from inductor_rig.workflows.budget import within_budget
from inductor_rig.workflows.failed_build import FailedBuildError, recording_failed_build
from inductor_rig.workflows.forecast import LEAST_ROUNDS
from inductor_rig.workflows.new_run import RunOptions, RunSpec, validate_run
from inductor_rig.workflows.pr import selection as pr_selection
from inductor_rig.workflows.pr.directives import PrDirectives
from inductor_rig.workflows.pr.sides import Head, Sides
from inductor_rig.workflows.progress import Progress
from inductor_rig.workflows.recorder import Recorder
from inductor_rig.workflows.run_dir import note_new_run, point_latest_at
from inductor_rig.workflows.run_session import RunSession

BASE, HEAD = "base", "head"
COMMENT = "comment.md"
_ROUNDS_TO_CONDEMN, _MOST_ROUNDS_OF_LONG_JOB, _MOST_ROUNDS = 5, 10, 30
_LONG_JOB_SECONDS = 60
"""A job is long once its rounds have taken this much on both sides together."""


@dataclass(frozen=True)
class PrSpec:
    """A pull request's comparison, checked and locked, with nothing built."""

    spec: RunSpec
    selections: tuple[Selection, ...]
    stacks: Mapping[str, LockedStack]

    def listed(self, say: Say) -> RunSpec:
        """`spec` with its plan, if that can be told without building anything."""
        plan = self.plan({})
        if plan is None and is_built(self.stacks[HEAD]):
            with provide(self.stacks[HEAD], say) as head:
                plan = self.plan({HEAD: head})
        return replace(self.spec, plan=plan)

    def plan(self, environments: Mapping[str, Environment]) -> Plan | None:
        """The plan, in which the head's jobs serve both sides, so that neither can lose one unnoticed."""
        targets = [
            replace(target, stack=HEAD, environment=environments.get(HEAD))
            for target in self.spec.resolved.targets
        ]
        plans = [make_plan(selection, targets) for selection in self.selections]
        if None in plans:
            return None
        jobs = dict.fromkeys(_repeating_short_steps(job) for plan in plans if plan for job in plan.jobs)
        rules = self.spec.selection.rules
        both = tuple(on_stack(job, side) for side in (BASE, HEAD) for job in jobs)
        plan = Plan(both, "pr", rules, purpose=Purpose.PR)
        return within_budget(plan, self.spec.selection.budget, self.spec.resolved.resources)


def _repeating_short_steps(job: Job) -> Job:
    """The job as `pr` runs it. Only its two sides are compared, so they may leave upstream's protocol."""
    if job.config.scenario == PERFORMANCE and isinstance(job.settings, ModelSettings):
        return replace(job, settings=replace(job.settings, repeats_short_steps=True))
    return job


def validate_pr(
    run_options: RunOptions, sides: Sides, directives: PrDirectives, progress: Progress
) -> PrSpec:
    # A plan's floors count a whole suite's passes. Here each job is judged against its own base.
    rules = Rules(alert_threshold=SMALLEST_CHANGE, against=BASE).overridden_by(run_options.given["rules"])
    rules = replace(rules, base_stack=None)
    # Where only TorchBench goes through an outside harness, that harness's options are for it alone.
    outside = (
        ("harness_dir", "harness_args")
        if directives.torchbench and "harness" not in run_options.given
        else ()
    )
    theirs_only = {name: value for name, value in run_options.given.items() if name in outside}
    common = {name: value for name, value in run_options.given.items() if name not in outside}
    run_options = replace(sides.applied_to(run_options), given={**common, "rules": Rules()})
    spec = validate_run(run_options)
    extra = pr_selection.torchbench_overrides(
        directives, torchbench.COMPONENT in spec.resolved.stacks[0].components
    )
    spec = validate_run(
        replace(
            run_options,
            machine_options=replace(
                run_options.machine_options, overrides=(*run_options.machine_options.overrides, *extra)
            ),
        )
    )
    for note in (*spec.selection.notes, *pr_selection.unused(directives, spec.selection, common)):
        progress.say(note)
    given = replace(spec.selection, rules=rules)
    listed = make_plan(replace(given, models=()), spec.resolved.targets)
    ours = list(pr_selection.inductor_selections(directives.inductor, given, listed))
    theirs = pr_selection.torchbench_selections(directives.torchbench, replace(given, **theirs_only))
    needed = sorted({name for selection in (*ours, *theirs) for name in requirements_for(selection)})
    older, newer = sides.locks(Head(spec.resolved.stacks, needed, extra), progress.say)
    theirs = [
        part
        for selection in theirs
        for part in pr_selection.sorted_out(selection, newer.components[torchbench.COMPONENT])
    ]
    resolved = replace(spec.resolved, stacks=tuple(s for s in spec.resolved.stacks if s.name == newer.name))
    spec = replace(spec, resolved=resolved, selection=given)
    return PrSpec(spec, (*ours, *theirs), {BASE: older, HEAD: newer})


def run(pr_spec: PrSpec, progress: Progress) -> GateReport:
    note_new_run()
    try:
        return _compared(pr_spec, progress)
    except FailedBuildError as error:
        write_atomically(error.gate_report.run.path / COMMENT, comment(error.gate_report))
        raise


def _compared(pr_spec: PrSpec, progress: Progress) -> GateReport:
    spec, locks = pr_spec.spec, [replace(stack, name=side) for side, stack in pr_spec.stacks.items()]
    records = {locked.name: locked.record() for locked in locks}
    planned = pr_spec.plan({}) or Plan((), "pr", spec.selection.rules, purpose=Purpose.PR)
    with RunSession(spec.resolved.resources, progress) as session:
        with recording_failed_build(planned, records, spec.out, "pr", session.resources):
            session.add_stacks(spec.resolved.provide(locks, session, progress.say))
            plan = pr_spec.plan(session.environments)
            assert plan is not None
            recorder = session.new_run(plan, spec.out, "pr")
        point_latest_at(recorder.folder)
        return finish(recorder, plan)


def finish(recorder: Recorder, plan: Plan) -> GateReport:
    """Go on from whatever the journal holds, which is also how a stopped comparison resumes."""
    gpus = recorder.engine.resources.gpus
    heads = [job for job in plan.jobs if job.config.stack == HEAD]

    def rounds() -> Iterator[list[JobRequest]]:
        outcomes = read_run(recorder.folder).outcomes
        yield [
            JobRequest(outcome.job)
            for outcome in outcomes
            if outcome.job.config.scenario != PERFORMANCE and not outcome.counted_attempts
        ]
        for number in range(_MOST_ROUNDS):
            done = {outcome.job: outcome for outcome in read_run(recorder.folder).outcomes}
            pairs = {job: (done[on_stack(job, BASE)], done[job]) for job in heads}
            is_red = any(_newly_fails(*pair) for pair in pairs.values())
            unsettled = [job for job, pair in pairs.items() if _needs_more(*pair, plan, is_red)]
            # Base, head, head, base: a drift of the machine then weighs on both alike.
            sides = (HEAD, BASE) if number % 2 else (BASE, HEAD)
            for side in sides:
                yield [timing_request(on_stack(job, side), heads.index(job), gpus) for job in unsettled]

    gate_report = recorder.run_and_judge(rounds(), plan.rules)
    write_atomically(recorder.folder / COMMENT, comment(gate_report))
    return gate_report


def _newly_fails(base: Outcome, head: Outcome) -> bool:
    return (base.result.status_class, head.result.status_class) == (StatusClass.PASSED, StatusClass.FAILED)


def _most_rounds(base: Outcome, head: Outcome) -> int:
    """How many rounds a noisy job may have. One stall of the host takes more than ten to outweigh."""
    seconds = sum(attempt.seconds for side in (base, head) for attempt in side.attempts)
    if seconds >= _LONG_JOB_SECONDS:
        return _MOST_ROUNDS_OF_LONG_JOB
    return _MOST_ROUNDS


def _needs_more(base: Outcome, head: Outcome, plan: Plan, is_red: bool) -> bool:
    """Whether a job must be timed on both sides once more. A red verdict does not wait for a noisy timing."""
    runs = min(len(base.counted_attempts), len(head.counted_attempts))
    if head.job.config.scenario != PERFORMANCE or runs >= _most_rounds(base, head):
        return False
    if any(
        side.attempts and side.result.status_class in (StatusClass.FAILED, StatusClass.SKIPPED)
        for side in (base, head)
    ):
        return False
    if runs < LEAST_ROUNDS:
        return True
    limit = plan.rules.alert_threshold or SMALLEST_CHANGE
    change = timing_change(timed(base), timed(head), limit)
    if change is None or change.high <= limit:
        return False
    looks_slower = change.low > limit
    return runs < _ROUNDS_TO_CONDEMN if looks_slower else not is_red
