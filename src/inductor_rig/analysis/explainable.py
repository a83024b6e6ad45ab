"""Which failures `explain` can look into, and which of them are already known to share a cause."""

from collections import defaultdict
from collections.abc import Iterable

from inductor_rig.analysis.causes import signature
from inductor_rig.results.records import ACCURACY, Result, StatusClass
from inductor_rig.results.settings import FuzzSettings, ModelSettings, ReplaySettings
from inductor_rig.worker.explain.protocol import Evidence
from inductor_rig.worker.protocol import (
    CRASHED,
    EAGER_FAIL_TO_RUN,
    FAIL_ACCURACY,
    FAIL_TO_RUN,
    MODEL_FAIL_TO_LOAD,
)

WITHOUT_THE_COMPILER = (EAGER_FAIL_TO_RUN, MODEL_FAIL_TO_LOAD)
OF_THE_COMPILER = (FAIL_ACCURACY, FAIL_TO_RUN, CRASHED)

_EAGER_MOVED_BY = 1.3
_OURS_MOVED_BY = 1.25


def why_not_explainable(result: Result) -> str:
    """Why `explain` cannot look into the result. Empty if it can."""
    if result.status_class is not StatusClass.FAILED:
        return "it did not fail"
    if isinstance(result.job.settings, ReplaySettings):
        return (
            "" if result.status == FAIL_ACCURACY else "of a corpus's kernels, only a wrong one gets a script"
        )
    if isinstance(result.job.settings, FuzzSettings):
        return "a random program is already cut down, in summary.md and in a script in the run's causes/"
    if not isinstance(result.job.settings, ModelSettings):
        return "only the built-in harness's models can be taken apart"
    if result.status not in (*WITHOUT_THE_COMPILER, *OF_THE_COMPILER):
        return f"{result.status} is neither a wrong result nor a crash"
    return ""


def by_known_cause(results: Iterable[Result]) -> list[list[Result]]:
    """Groups that need one explanation each, led by the job that is quickest to explain.

    Every wrong result has much the same message, and so has every signal. Those start out apart, unless the
    audit has found a wrong kernel with the same operators in each.
    """
    groups: defaultdict[object, list[Result]] = defaultdict(list)
    for result in results:
        config = result.job.config
        why = (
            tuple(audited_kernel(result).operators)
            if result.status in (FAIL_ACCURACY, CRASHED)
            else signature(result)
        )
        cause = (config.stack, config.device, config.variant, result.status, why)
        groups[cause if why else result.job].append(result)
    return [sorted(group, key=_effort) for group in groups.values()]


def audited_kernel(result: Result) -> Evidence:
    """The first kernel that the job's own audit found wrong, if any."""
    audit = result.details.audit
    if not (audit and audit.wrong):
        return Evidence()
    first = audit.wrong[0]
    return Evidence(
        kernel=first.kernel,
        backward=first.backward,
        operators=first.operators,
        module=first.module,
        source=first.source,
        description=first.description,
    )


def _effort(result: Result) -> tuple[bool, float]:
    return result.job.config.scenario != ACCURACY, (result.finished or 0) - (result.started or 0)


def eager_moved(now: Result, earlier: Result) -> str:
    """A sentence if the score rose only because eager, which sets the scale, is more accurate now."""
    figures = [result.value(name) or 0.0 for result in (now, earlier) for name in ("score", "eager_error")]
    score, eager, score_before, eager_before = figures
    if not all(figures) or eager * _EAGER_MOVED_BY > eager_before:
        return ""
    if score * eager > _OURS_MOVED_BY * score_before * eager_before:
        return ""
    return (
        f"Eager's own relative error fell from {eager_before:.2g} to {eager:.2g}, while the compiled model's "
        f"went from about {score_before * eager_before:.2g} to {score * eager:.2g}."
    )
