"""The shipped model tables, and what each model's jobs are expected to take on a host that is new to them."""

import functools
import tomllib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from inductor_rig.devices.gpus import CPU
from inductor_rig.files import MIB
from inductor_rig.results.records import ACCURACY, PERFORMANCE, Config
from inductor_rig.results.settings import ModelRecipe, ModelSettings, ResourceEstimate
from inductor_rig.suites.launch import CONTEXT_MEMORY, GIB
from inductor_rig.worker.parameters.protocol import CompileOptions

SUITES = ("huggingface", "timm_models")
MEASURED = Path(__file__).with_name("measured.toml")
"""Written by scripts/refresh_estimates.py."""

# The least batch that leaves a smaller one above 1, which torch always specialises.
_DYNAMIC_BATCH = 3
_STEPS_OF_A_TIMED_JOB = 70
_CPU_OPERATIONS_A_SECOND = 1e11
# An image model uses each weight about as often as a language model does on this many tokens.
_TOKENS_OF_AN_IMAGE = 200


@functools.cache
def table(suite: str) -> Mapping[str, Any]:
    return tomllib.loads((Path(__file__).parent / f"{suite}.toml").read_text())


def accuracy_batch(suite: str, options: CompileOptions) -> int:
    usual: int = table(suite)["accuracy_batch"]
    return max(usual, _DYNAMIC_BATCH) if options.shapes == "dynamic" else usual


def recipe_of(suite: str, model: str, batch: int) -> ModelRecipe:
    """What the worker builds the model from."""
    row = {
        key: value
        for key, value in table(suite)["models"][model].items()
        if key not in ("millions", "seconds", "batch")
    }
    source, class_name = row.pop("source", table(suite)["source"]), row.pop("class", model)
    return ModelRecipe(source=source, class_name=class_name, batch=batch, row=row)


def table_settings(
    model: str, config: Config, options: CompileOptions, timed_batch: int | None
) -> ModelSettings:
    """The settings of a shipped model's job. `timed_batch` replaces the table's batch size in a timed job."""
    suite = table(config.suite)
    if config.scenario == PERFORMANCE:
        usual = suite["models"][model]["batch"]
        batch = timed_batch or usual
    else:
        usual, batch = suite["accuracy_batch"], accuracy_batch(config.suite, options)
    estimate = estimate_resources(model, config, None if batch == usual else batch)
    return ModelSettings(options=options, recipe=recipe_of(config.suite, model, batch), demand=estimate)


@functools.cache
def measurements() -> Mapping[str, Mapping[str, Mapping[str, float]]]:
    """The measured figures, by `measured_under` and then by model."""
    return tomllib.loads(MEASURED.read_text())


def measured_under(config: Config) -> str:
    return f"{config.suite}-{config.mode}-{config.scenario}"


def estimate_resources(model: str, config: Config, batch: int | None = None) -> ResourceEstimate:
    """What a built-in job needs. `batch` is given only where it is not the table's."""
    row = table(config.suite)["models"][model]
    guess = guess_resources(row, config, batch)
    if config.device == CPU:
        return guess
    training, timed = config.mode == "training", config.scenario == PERFORMANCE
    parameters = int(row["millions"] * 1e6)
    seconds, peak = guess.seconds, guess.gpu_memory - CONTEXT_MEMORY
    # While the backward graph compiles, the forward's activations are kept too.
    kept = 4 * parameters
    kept += (12 if timed else 1) * parameters + _activations(row, config, batch) // 6 if training else 0
    if not batch and (measured := _measured(model, config)):
        seconds, peak = measured["seconds"], int(measured["peak_mib"] * MIB)
        kept = int(measured["kept_mib"] * MIB) if "kept_mib" in measured else min(kept, peak)
    elif checked := _measured(model, replace(config, scenario=ACCURACY)):
        # A GPU job is nearly all compilation, whatever its batch size.
        seconds = checked["seconds"] * _timing_factor(row, config)
    # The host holds an accuracy job's reference gradients while the job compiles.
    memory = guess.memory + (4 * parameters if training and not timed else 0)
    return ResourceEstimate(seconds, memory, CONTEXT_MEMORY + peak, CONTEXT_MEMORY + kept)


def _measured(model: str, config: Config) -> Mapping[str, float] | None:
    return measurements().get(measured_under(config), {}).get(model)


def guess_resources(row: Mapping[str, Any], config: Config, batch: int | None = None) -> ResourceEstimate:
    """An estimate from the model's size alone."""
    training = config.mode == "training"
    # At the peak of an accuracy job the weights, and in training their gradients, are held in float32
    # and in float64. A performance job holds Adam's moments and a larger batch instead.
    without_moments = config.scenario == PERFORMANCE and row.get("optimizer") in ("sgd", "none")
    per_weight = (16 if without_moments else 24) if training else 13
    peak = int(row["millions"] * 1e6) * per_weight + _activations(row, config, batch)
    if config.device == CPU:
        return ResourceEstimate(_cpu_seconds(row, config, batch), 2 * GIB + peak, 0)
    seconds = row["seconds"] * (2 if training else 1) * _timing_factor(row, config)
    return ResourceEstimate(seconds, 3 * GIB, GIB + peak)


def _activations(row: Mapping[str, Any], config: Config, batch: int | None) -> int:
    training = config.mode == "training"
    if config.scenario == PERFORMANCE:
        return int((20 if training else 6) * GIB * (batch or row["batch"]) / row["batch"])
    return int(row.get("length", 1024) / 512 * (2.5 if training else 0.7) * GIB)


def _timing_factor(row: Mapping[str, Any], config: Config) -> float:
    """How much longer than the accuracy job a job takes on a GPU. Adam's step is compiled too."""
    if config.scenario != PERFORMANCE:
        return 1.0
    if config.mode != "training":
        return 1.15
    return 2.2 if row.get("optimizer", "adam") == "adam" else 1.4


def _cpu_seconds(row: Mapping[str, Any], config: Config, batch: int | None) -> float:
    training = config.mode == "training"
    compiling: float = 1.5 * row["seconds"] * (2.5 if training else 1)
    if config.scenario != PERFORMANCE:
        return compiling
    tokens: int = row.get("length", _TOKENS_OF_AN_IMAGE) * (batch or row["batch"])
    step: float = (6e6 if training else 2e6) * row["millions"] * tokens
    return 1.4 * compiling + _STEPS_OF_A_TIMED_JOB * step / _CPU_OPERATIONS_A_SECOND
