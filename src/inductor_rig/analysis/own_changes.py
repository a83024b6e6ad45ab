"""Whether a failure may come from what a team has done to its stack, such as a patch."""

from inductor_rig.analysis.causes import signature
from inductor_rig.analysis.explainable import audited_kernel
from inductor_rig.results.findings import SuspectedChanges
from inductor_rig.results.records import Result, StatusClass, on_stack
from inductor_rig.results.runs import Run
from inductor_rig.stacks.description import components_of, own_changes_of


def suspected_changes(run: Run, failure: Result) -> SuspectedChanges | None:
    """The changes of the failure's stack that the run does not clear. None if the fault is upstream's."""
    records = {stack.name: stack for stack in run.stacks}
    record = records.get(failure.job.config.stack)
    if record is None or not (changes := own_changes_of(record)):
        return None
    job = on_stack(failure.job, "")
    twins = [outcome.result for outcome in run.outcomes if on_stack(outcome.job, "") == job]
    for twin in twins:
        other = records[twin.job.config.stack]
        theirs = own_changes_of(other)
        if not theirs and _symptoms(twin) == _symptoms(failure):
            return None
        ours_alone = {name: text for name, text in changes.items() if theirs.get(name) != text}
        is_otherwise_alike = components_of(other) == components_of(record)
        if ours_alone and is_otherwise_alike and twin.status_class is StatusClass.PASSED:
            return SuspectedChanges(_listed(ours_alone), passes_without=True)
    return SuspectedChanges(_listed(changes), passes_without=False)


def _symptoms(result: Result) -> tuple[object, ...]:
    return result.status, signature(result), tuple(audited_kernel(result).operators)


def _listed(changes: dict[str, str]) -> str:
    return "; ".join(f"{name} {text}" for name, text in changes.items())
