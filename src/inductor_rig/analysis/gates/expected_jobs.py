"""Which jobs a run was expected to have, beyond those of its own plan.

Expected are the jobs of the baseline and of the history, less those that the user left out or has retired.
One that the run lacks fails it.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from inductor_rig.analysis.gates.earlier import ConfigPast, EarlierResults
from inductor_rig.analysis.gates.items import Aspect, Item, State
from inductor_rig.analysis.gates.matching import fits, models_by_config
from inductor_rig.results.acceptances import RunMark
from inductor_rig.results.merging import absent_from, parts_of
from inductor_rig.results.records import Config, Job, Outcome
from inductor_rig.results.rules import Rules
from inductor_rig.results.runs import Run


@dataclass(frozen=True)
class ExpectedJobs:
    run: Run
    rules: Rules
    earlier: EarlierResults

    def lost_models(self, past: ConfigPast) -> dict[str, str | None]:
        """The expected models that a configuration of the run lacks, each with the status that it had."""
        if self._is_partial or past.config not in self._models:
            return {}
        own = self._models[past.config]
        had: dict[str, str | None] = dict.fromkeys(past.unsettled_losses())
        for model, series in past.history.items():
            if model not in own and not past.is_retired(model, series.points[-1].position):
                had[model] = series.points[-1].status
        had |= {model: outcome.result.status for model, outcome in past.baseline.items()}
        return {
            model: was
            for model, was in had.items()
            if model not in own and self._wants_model(past.config, model)
        }

    def config_items(self) -> Iterator[Item]:
        """One for each configuration that the baseline or the history has and the run lacks."""
        if not self._owes_configs:
            return
        for config, (source, state) in self.absent_configs.items():
            summary = f"{config.label} is in the {source} but {self._wording(state)}"
            yield Item(Aspect.PRESENCE, state, summary, can_accept=state is not State.HELD)

    def lost_configs(self) -> tuple[Config, ...]:
        """Those that fail the run, and that only the history knows of."""
        if not self._owes_configs:
            return ()
        return tuple(
            config for config, found in self.absent_configs.items() if found == ("history", State.FAILED)
        )

    @property
    def _owes_configs(self) -> bool:
        return bool(self.run.plan.jobs) and not (self.run.plan.shard or self.rules.base)

    @cached_property
    def absent_configs(self) -> dict[Config, tuple[str, State]]:
        """Each configuration that the run lacks, with where it is known from and what its absence means."""
        found = {}
        if baseline := self.earlier.baseline:
            found = {config: ("baseline", state) for config, state in self._absent_from(baseline)}
        for position, past in enumerate(self.earlier.history):
            for config, state in self._absent_from(past):
                is_known = config in found and found[config][1] is not State.HELD
                if state is not State.HELD and not is_known and not self._is_retired(config, position):
                    found[config] = "history", state
        for config in self._unsettled_losses():
            if config not in found or found[config][1] is State.HELD:
                found[config] = "history", State.FAILED
        return found

    def _unsettled_losses(self) -> Iterator[Config]:
        """The configurations that a stored verdict on the same command missed, and nobody has retired."""
        commands = [(part.plan.name, part.plan.left_out.only) for part in parts_of(self.run)]
        for unsettled in self.earlier.unsettled:
            if self._is_partial or (unsettled.plan.name, unsettled.plan.left_out.only) not in commands:
                continue
            retired = {
                entry.config
                for entry in self.earlier.acceptances
                if entry.retires_all and not entry.mark.is_before(unsettled.mark)
            }
            is_narrowed = any(part.plan.left_out.chooses_models for part in parts_of(self.run))
            for config in unsettled.kept.lost_configs:
                if not (is_narrowed or config in retired or self._has(config, ())):
                    yield config

    def _wording(self, state: State) -> str:
        if state is State.HELD:
            return "was not asked for"
        if state is State.NOT_JUDGED:
            return "not in this run, and nothing says which plan it belongs to"
        options_are_unknown = any(part.plan.inferred for part in parts_of(self.run))
        return "missing from this run" + (
            " (add --partial if its options left that out)" if options_are_unknown else ""
        )

    def _is_retired(self, config: Config, position: int) -> bool:
        """Whether `accept --prune`, or a later run named as the baseline, has retired it since `position`."""
        marks = [
            entry.mark for entry in self.earlier.acceptances if entry.config == config and entry.retires_all
        ]
        if self.earlier.baseline and not self.earlier.has_tables:
            marks.append(RunMark.of(self.earlier.baseline))
        positions = map(self.earlier.position_of, marks)
        return any(accepted is None or accepted >= position for accepted in positions)

    @cached_property
    def _models(self) -> Mapping[Config, set[str]]:
        return models_by_config(self.run)

    @property
    def _is_partial(self) -> bool:
        """Whether the run may lack jobs, as a shard that has not been merged does."""
        return self.rules.partial or self.run.is_lone_shard

    def _wants_model(self, config: Config, model: str) -> bool:
        plans = [part.plan for part in parts_of(self.run) if config in part.by_config]
        is_left_out = all(plan.left_out.has_model(config, model) for plan in plans)
        return not is_left_out or (config.series, model) in self._jobs_of_absent_runs

    def _absent_from(self, earlier: Run) -> Iterator[tuple[Config, State]]:
        for origin in parts_of(earlier):
            for config, outcomes in origin.by_config.items():
                models = {outcome.job.model for outcome in outcomes}
                if config not in earlier.by_config or self._has(config, models):
                    continue
                state = State.HELD if self._is_partial else self._state_of_absent(origin, outcomes)
                details = outcomes[0].result.details
                # An outside table, or another plan's, covers more than this run does by design.
                if state is not State.HELD or not details.expected or details.is_from_unnamed_plan:
                    yield replace(config, stack=""), state

    def _has(self, config: Config, models: Collection[str]) -> bool:
        """Whether the run has the configuration, if only in a shard that was not given."""
        planned = {**absent_from(self.run), **self._models}
        return any(fits(own, names, config, models) for own, names in planned.items())

    def _state_of_absent(self, origin: Run, outcomes: Sequence[Outcome]) -> State:
        """Failed if this run should have had these jobs of `origin`; not judged if nothing tells."""
        details = outcomes[0].result.details
        if details.expected and not details.from_our_run:
            return State.HELD
        ours = [part for part in parts_of(self.run) if part.is_ours]
        if any(_plans_for(part, origin, outcomes) for part in ours):
            return State.FAILED
        if self.run.collected and self._folder_should_hold(outcomes):
            return State.FAILED
        if not details.is_from_unnamed_plan:
            return State.HELD
        sharing = [part for part in ours if self._may_share_plan(part, origin, outcomes)]
        if any(part.plan.inferred for part in sharing):
            return State.FAILED
        return State.NOT_JUDGED if sharing and details.expected else State.HELD

    def _folder_should_hold(self, outcomes: Sequence[Outcome]) -> bool:
        """Whether a folder should hold these jobs. It has no plan, so the earlier folders decide."""
        job = outcomes[0].job
        has_files = not all(part.is_ours for part in parts_of(self.run))
        if not outcomes[0].result.details.from_our_run:
            return has_files or (job.config.series, job.model) in self._jobs_of_absent_runs
        # Several plans and machines may write into one folder of tables, or into one data.js.
        if has_files:
            return any(own.device == job.config.device for own in self._models)
        unsharded = (own for part in parts_of(self.run) if not part.plan.shard for own in part.by_config)
        return any(
            replace(own, scenario=job.config.scenario).series == job.config.series for own in unsharded
        )

    def _may_share_plan(self, part: Run, origin: Run, outcomes: Sequence[Outcome]) -> bool:
        """Whether a table or a data.js that names no plan may be of this run's plan.

        One plan is taken to have made a suite's configurations, and those that were published together.
        """
        together = [
            past for past in self.earlier.history if origin.started and past.started == origin.started
        ]
        was_with_ours = any(
            self._has(config, models)
            for past in together
            for config, models in models_by_config(past).items()
        )
        is_same_suite = outcomes[0].job.config.suite in {own.suite for own in part.by_config}
        is_left_out = all(part.plan.left_out.has(outcome.job) for outcome in outcomes)
        return (was_with_ours or is_same_suite) and not is_left_out

    @cached_property
    def _jobs_of_absent_runs(self) -> set[tuple[tuple[str, ...], str]]:
        """Where a night is a folder of runs, the jobs of earlier runs that it lacks altogether."""
        if not self.run.collected:
            return set()
        own = {(job.config.series, job.model) for job in self.run.plan.jobs}
        stems = {config.stem for config in self._models}
        found = set()
        for night in filter(None, [self.earlier.baseline, *self.earlier.history]):
            if len(parts_of(night)) == 1:
                continue
            for part in parts_of(night):
                jobs = {(job.config.series, job.model) for job in part.plan.jobs}
                is_absent = (
                    stems.isdisjoint(part.plan.shard.whole) if part.plan.shard else own.isdisjoint(jobs)
                )
                if is_absent:
                    found |= jobs
        return found


def _plans_for(part: Run, origin: Run, outcomes: Sequence[Outcome]) -> bool:
    """Whether the command behind `part` would have run these jobs of `origin`, were its plan unchanged."""
    config, chosen = outcomes[0].job.config, part.plan.left_out.only
    name = origin.plan.name if origin.is_ours else outcomes[0].result.details.plan or None
    if name != part.plan.name:
        return False
    # What only an option brought into `origin` is not missed where that option is not given.
    for field in origin.plan.left_out.only.keys() - chosen.keys():
        if getattr(config, field) not in {getattr(own, field) for own in part.by_config}:
            return False
    # An option such as --freezing replaces the variant of some configurations, and keeps that of others.
    with_that_variant = (replace(own, variant=config.variant).series for own in part.by_config)
    if "variant" in chosen and config.series in with_that_variant:
        return False
    return not all(part.plan.left_out.has(Job(config, outcome.job.model)) for outcome in outcomes)
