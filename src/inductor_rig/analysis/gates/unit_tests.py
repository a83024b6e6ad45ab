"""What a run of unit tests owes beyond its statuses, and what it has to say about its skip lists."""

from collections.abc import Iterator, Sequence
from typing import Any

from inductor_rig.analysis.gates.items import Aspect, Item, State, job_item
from inductor_rig.results.merging import parts_of
from inductor_rig.results.records import Outcome, StatusClass
from inductor_rig.results.runs import Run
from inductor_rig.results.settings import UnitTestSettings, is_uncollected
from inductor_rig.worker.protocol import COLLECTION_ERROR, PASS

_MOST_NAMED = 30


def unit_test_items(run: Run) -> Iterator[Item]:
    for outcome in filter(_hides_tests, run.outcomes):
        summary = "could not be collected, which nothing but a skip list excuses"
        yield job_item(outcome.job, Aspect.PRESENCE, State.FAILED, summary, can_accept=False)
    if unused := _unused_skips(run):
        yield Item(
            Aspect.EVIDENCE, State.HELD, f"entries of the skip list that match no test: {_named(unused)}"
        )
    if passing := _now_passing(run):
        yield Item(Aspect.EVIDENCE, State.HELD, f"tests on the skip list that now pass: {_named(passing)}")


def skip_list_as_json(run: Run) -> dict[str, Any]:
    lists = {"unused": _unused_skips(run), "now_passing": _now_passing(run)}
    return {"skip_list": lists} if any(lists.values()) else {}


def _hides_tests(outcome: Outcome) -> bool:
    """Whether it is a failure that stands for any number of tests, none of which has run."""
    has_failed = outcome.result.status_class is StatusClass.FAILED
    return has_failed and (outcome.result.status == COLLECTION_ERROR or is_uncollected(outcome.job.settings))


def _unused_skips(run: Run) -> list[str]:
    return list(dict.fromkeys(entry for part in parts_of(run) for entry in part.plan.unused_skips))


def _now_passing(run: Run) -> list[str]:
    """The tests on a skip list that passed under every configuration."""
    passed: dict[str, bool] = {}
    for outcome in run.outcomes:
        job = outcome.job
        if isinstance(job.settings, UnitTestSettings) and job.settings.unskip:
            passed[job.model] = passed.get(job.model, True) and outcome.result.status == PASS
    return [name for name, has_passed in passed.items() if has_passed]


def _named(names: Sequence[str]) -> str:
    rest = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f", and {rest:,} more, which --json lists" if rest > 0 else "")
