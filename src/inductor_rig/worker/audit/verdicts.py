"""The audit's judgement of outputs that come from no running model, as when a kernel is replayed."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ..compare import LIMIT
from . import errors
from .evaluation import Computation
from .judging import YARDSTICKS, CopiedLaunch, Judge, output_to_report
from .regions import Region


class NotJudgedError(Exception):
    """The graph cannot be evaluated. The message says why."""


@dataclass(frozen=True)
class Verdict:
    score: float
    is_blind: bool
    description: str
    """Empty unless the outputs are wrong."""


def verdict_on(computation: Computation, outputs: dict[Any, Any]) -> Verdict:
    """Judge the tensors that should hold the values of these nodes."""
    judge, launch = Judge(alone=False), _launch(computation, outputs)
    judge.score([launch])
    if len(launch.errors) < len(outputs):
        raise NotJudgedError("eager cannot evaluate its graph")
    node = output_to_report(launch)
    found = launch.errors[node]
    if found.score <= LIMIT:
        return Verdict(found.score, all(error.is_blind for error in launch.errors.values()), "")
    expected = computation.run([node])[0][node]
    return Verdict(found.score, False, errors.describe(launch.outputs[node], expected, found))


def allowed_error(computation: Computation, node: Any, eager: Any) -> float:
    """The relative error that rounding explains in a node's value, by all the yardsticks."""
    judge, launch = Judge(alone=False), _launch(computation, {node: eager})
    for yardstick in YARDSTICKS:
        launch.errors[node].add(judge.figures(launch, yardstick, [node])[node].tolist())
    return launch.errors[node].allowed


def _launch(computation: Computation, outputs: dict[Any, Any]) -> CopiedLaunch:
    region = Region((), {}, {}, tuple(computation.nodes), {}, ())
    return CopiedLaunch.of(region, computation, outputs, None, [])
