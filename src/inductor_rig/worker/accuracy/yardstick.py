"""More eager runs, with other roundings, for the tensors that one eager run does not clear."""

from __future__ import annotations

from typing import Dict, Tuple

from ..compare import CLEARLY_RIGHT
from ..models.step import forward_of
from ..report import failure_of, may_be_out_of_memory
from ..tensors import comparable
from .calls import take_calls
from .other_roundings import OtherRoundings, other_bias_corrections
from .reference import EagerRuns, Reference
from .scores import Score, Tensors

MOST_RUNS = 12
MOST_RUNS_IN_A_RETRIAL = 3

Key = Tuple[int, str]
"""A call's index and a tensor's name."""
Scores = Dict[Key, Score]


def doubtful(reference: Reference, scores: Scores, most_runs: int) -> list[Key]:
    """The tensors that another run could clear."""
    return [
        (call, name)
        for (call, name), score in scores.items()
        if score.value > CLEARLY_RIGHT
        and not score.is_beyond_rounding
        and reference.calls[call].scorer.other_runs[name] < most_runs
    ]


def with_other_roundings(eager: EagerRuns, reference: Reference, scores: Scores, most_runs: int) -> Scores:
    """The scores against the largest error of up to `most_runs` more runs. The reference keeps those errors.

    Where a tensor's error is in effect one random number, as when all tokens are alike, the ratio of two such
    errors is often large. Against the largest of several it is not.
    """
    while keys := doubtful(reference, scores, most_runs):
        for call, name in keys:
            reference.calls[call].scorer.other_runs[name] += 1
        seed = max(reference.calls[call].scorer.other_runs[name] for call, name in keys)
        try:
            _run(eager, reference, keys, seed)
        except Exception as error:
            if may_be_out_of_memory(error) and not eager.alone:
                raise
            print(f"eager does not run with other roundings: {failure_of(error, '').reason}")
            break
        worst = max(keys, key=lambda key: scores[key].value)
        print(f"other roundings, run {seed}: {len(keys)} tensors, up to {scores[worst].value:.3g} {worst}")
        scores = {
            (call, name): reference.calls[call].scorer.rescored(name, score)
            for (call, name), score in scores.items()
        }
    return scores


def _run(eager: EagerRuns, reference: Reference, keys: list[Key], seed: int) -> None:
    loaded = eager.loaded.first_calls(1 + max(call for call, _ in keys)).copy()
    forward = forward_of(loaded.model, eager.precision, eager.device)
    steps = take_calls(
        loaded,
        forward,
        eager.training,
        reference.loss_scale,
        around=lambda _: OtherRoundings(seed, eager.precision.lowest),
    )
    starts: Tensors = {}
    with other_bias_corrections(seed):
        for index, seen in enumerate(steps):
            found = {**seen.quiet, **seen.tensors}
            names = [name for call, name in keys if call == index and name in found]
            tensors = {name: comparable(found[name]) for name in names}
            reference.calls[index].scorer.add_eager_run(tensors, starts)
            starts = reference.starts_after(index, seen)
