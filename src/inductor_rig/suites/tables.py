"""The shipped model tables, and a first guess at what each model's jobs take."""

import functools
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from inductor_rig.devices.cards import CPU
from inductor_rig.results.records import PERFORMANCE, Config
from inductor_rig.suites.launches import GIB, Demand

SUITES = ("huggingface", "timm_models")


@functools.cache
def table(suite: str) -> Mapping[str, Any]:
    return tomllib.loads((Path(__file__).parent / "models" / f"{suite}.toml").read_text())


def guess_demand(row: Mapping[str, Any], config: Config) -> Demand:
    training, timed = config.mode == "training", config.scenario == PERFORMANCE
    # At the peak of an accuracy job the weights, and in training their gradients, are held in float32
    # and in float64. A performance job holds Adam's moments and a larger batch instead.
    weights = int(row["millions"] * 1e6) * (24 if training else 13)
    if timed:
        activations = (20 if training else 6) * GIB
    else:
        activations = int(row.get("length", 1024) / 512 * (2.5 if training else 0.7) * GIB)
    seconds = row["seconds"] * (2.5 if training else 1) * (1.4 if timed else 1)
    if config.device == CPU:
        return Demand(1.5 * seconds, 2 * GIB + weights + activations, 0)
    return Demand(seconds, 3 * GIB, GIB + weights + activations)
