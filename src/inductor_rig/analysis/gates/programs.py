"""What a configuration of random programs owes: enough programs judged, and no cause that is new."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from inductor_rig.analysis.gates.earlier import EarlierResults
from inductor_rig.analysis.gates.floors import floor_of, passes_in, rule_item
from inductor_rig.analysis.gates.items import Aspect, Item, State, job_item
from inductor_rig.analysis.gates.jobs import ConfigJudge
from inductor_rig.analysis.gates.statuses import Expectation, Kind, StatusChange, status_change
from inductor_rig.analysis.program_causes import (
    PROGRAMS,
    FoundCause,
    by_cause,
    cause_results,
    causes_of,
    found_causes,
    is_accepted_cause,
    is_fuzzed,
    is_judged,
)
from inductor_rig.results.records import Outcome, StatusClass
from inductor_rig.results.runs import Run

_MOST_SKIPPED = 0.1
"""The share of programs that eager may refuse, or of which nothing may be compiled."""
_FEW_SKIPPED = 2


@dataclass
class ProgramJudge(ConfigJudge):
    """Judges by cause. A program is never missed, as each night may have another seed."""

    @staticmethod
    def view_of(earlier: EarlierResults) -> EarlierResults:
        return replace(earlier, baseline=earlier.baseline and by_cause(earlier.baseline), history=())

    def judge(self) -> None:
        config, outcomes = self.totals.config, self.totals.outcomes
        new = set()
        for result in cause_results(config, outcomes):
            name = result.job.model
            if name == PROGRAMS or result.status_class is StatusClass.MISSING:
                continue
            accepted = self.past.baseline.get(name)
            expected = Expectation.of(accepted) if accepted else None
            if change := status_change(Outcome(result.job, (result,)), expected, today=self.today):
                self.statuses.append(change)
                if change.red:
                    new.add(name)
                    self.items.append(job_item(result.job, Aspect.STATUS, State.FAILED, "new cause"))
        for outcome in outcomes:
            self._judge_program(outcome, new)
        self.items += self._coverage_items()
        if (floor := floor_of(self.expected_jobs.run, self.totals, self.rules)) is not None:
            passed = passes_in(self.totals, self.rules)
            summary = f"{passed} of {self.totals.total} passed; at least {floor} must"
            self.items.append(rule_item(config, passed >= floor, summary))
        if not new:
            self.items.append(rule_item(config, True, "no new cause"))

    def beyond_floor(self) -> Iterator[str]:
        return iter(())

    def _judge_program(self, outcome: Outcome, new: set[str]) -> None:
        job, result = outcome.job, outcome.result
        names = [cause.name for cause in causes_of(outcome)]
        if result.details.fails_after:
            self.items.append(Item(Aspect.EVIDENCE, State.HELD, f"{job.model}: {result.reason}", job.config))
        if new.intersection(names):
            self.items.append(job_item(job, Aspect.STATUS, State.FAILED))
        elif result.status_class is StatusClass.MISSING:
            self.items.append(job_item(job, Aspect.STATUS, State.NOT_JUDGED, "no verdict", can_accept=False))
        elif not is_judged(outcome) and (result.status_class is StatusClass.FAILED or is_accepted_cause(job)):
            summary = f"{result.status}, with no cause"
            self.items.append(job_item(job, Aspect.STATUS, State.NOT_JUDGED, summary, can_accept=False))
        else:
            self.items.append(job_item(job, Aspect.STATUS, State.HELD))
            if names and job.model not in names:
                known = StatusChange(
                    job.config, job.model, Kind.KNOWN_FAILURE, None, result.status, red=False
                )
                self.statuses.append(replace(known, note=", ".join(names)))

    def _coverage_items(self) -> Iterator[Item]:
        programs = [outcome for outcome in self.totals.outcomes if not is_accepted_cause(outcome.job)]
        judged = sum(map(is_judged, programs))
        skipped = sum(outcome.result.status_class is StatusClass.SKIPPED for outcome in programs)
        if skipped > max(_MOST_SKIPPED * len(programs), _FEW_SKIPPED) or (programs and not judged):
            summary = f"only {judged:,} of {len(programs):,} programs were judged"
            yield Item(Aspect.EVIDENCE, State.NOT_JUDGED, summary, self.totals.config)
        elif not programs and not self.expected_jobs.run.plan.left_out.chooses_models and self._is_whole_run:
            yield Item(Aspect.EVIDENCE, State.NOT_JUDGED, "no program was run", self.totals.config)
        else:
            summary = f"{judged:,} of {len(programs):,} programs were judged"
            yield Item(Aspect.EVIDENCE, State.HELD, summary, self.totals.config)

    @property
    def _is_whole_run(self) -> bool:
        return not (self.rules.partial or self.expected_jobs.run.is_lone_shard)


def judged_causes(run: Run, changes: Sequence[StatusChange]) -> list[tuple[FoundCause, bool]]:
    """Each cause of the run, with whether it is new. The new ones come first."""
    new = {change.model for change in changes if change.red and is_fuzzed(change.config)}
    outcomes = (each for config, own in run.by_config.items() if is_fuzzed(config) for each in own)
    causes = ((found, found.cause.name in new) for found in found_causes(outcomes))
    return sorted(causes, key=lambda pair: not pair[1])


def programs_as_json(run: Run, changes: Sequence[StatusChange]) -> dict[str, Any]:
    """What the JSON of a run of random programs has beside the usual."""
    outcomes = [each for config, own in run.by_config.items() if is_fuzzed(config) for each in own]
    if not outcomes:
        return {}
    judged = {each.job.model for each in outcomes if is_judged(each) and not is_accepted_cause(each.job)}
    causes = [_as_json(found, is_new, run.path) for found, is_new in judged_causes(run, changes)]
    return {"programs": len(judged), "causes": causes}


def _as_json(found: FoundCause, is_new: bool, folder: Path) -> dict[str, Any]:
    cause, reproducer = found.cause, found.reproducer_in(folder)
    return {
        "name": cause.name,
        "status": cause.status,
        "programs": found.programs,
        "new": is_new,
        "reproducer": reproducer and str(reproducer),
        "description": cause.description,
        "stage": cause.stage,
        "kernels": list(cause.kernels),
        "code": cause.code,
        "stacks": sorted({outcome.job.config.stack for outcome in found.outcomes}),
    }
