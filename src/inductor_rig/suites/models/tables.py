"""The shipped model tables, and a first guess at what each model's jobs take."""

import functools
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from inductor_rig.devices.cards import CPU
from inductor_rig.results.records import PERFORMANCE, Config
from inductor_rig.suites.launch import GIB, ResourceEstimate

SUITES = ("huggingface", "timm_models")

_STEPS_OF_A_TIMED_JOB = 70
_CPU_OPERATIONS_A_SECOND = 1e11
# An image model uses each weight about as often as a language model does on this many tokens.
_TOKENS_OF_AN_IMAGE = 200


@functools.cache
def table(suite: str) -> Mapping[str, Any]:
    return tomllib.loads((Path(__file__).parent / f"{suite}.toml").read_text())


def estimate_resources(
    row: Mapping[str, Any], config: Config, timed_batch: int | None = None
) -> ResourceEstimate:
    training, timed = config.mode == "training", config.scenario == PERFORMANCE
    # At the peak of an accuracy job the weights, and in training their gradients, are held in float32
    # and in float64. A performance job holds Adam's moments and a larger batch instead.
    weights = int(row["millions"] * 1e6) * (24 if training else 13)
    batch = timed_batch or row["batch"]
    if timed:
        activations = (20 if training else 6) * GIB * batch // row["batch"]
    else:
        activations = int(row.get("length", 1024) / 512 * (2.5 if training else 0.7) * GIB)
    seconds = row["seconds"] * (2.5 if training else 1) * (1.4 if timed else 1)
    if config.device == CPU:
        # A GPU job is nearly all compilation. Here the timed steps outweigh it.
        step = (6e6 if training else 2e6) * row["millions"] * row.get("length", _TOKENS_OF_AN_IMAGE) * batch
        timing = _STEPS_OF_A_TIMED_JOB * step / _CPU_OPERATIONS_A_SECOND if timed else 0
        return ResourceEstimate(1.5 * seconds + timing, 2 * GIB + weights + activations, 0)
    return ResourceEstimate(seconds, 3 * GIB, GIB + weights + activations)
