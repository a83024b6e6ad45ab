"""The jobs of the `llm` suite. In inference, a model's prefill and its decoding step are timed as two jobs.

Each then has its own `latency`, which gates, trends and searches treat as they do any other.
"""

from collections.abc import Iterator
from dataclasses import replace

from inductor_rig.devices.gpus import CPU
from inductor_rig.results.records import PERFORMANCE, Config, Job
from inductor_rig.results.settings import ImpossibleSettings, ModelSettings
from inductor_rig.suites.models.tables import accuracy_batch, estimate_resources, recipe_of, table
from inductor_rig.suites.selection import Selection, Target
from inductor_rig.worker.parameters.protocol import CompileOptions
from inductor_rig.worker.protocol import DECODE, PREFILL

SUITE = "llm"


def jobs(selection: Selection, target: Target) -> list[Job]:
    return [
        job
        for config, options in selection.configs(target, SUITE)
        for model in sorted(table(SUITE)["models"])
        for job in _jobs_of(model, config, options, selection.batch_size)
    ]


def impossible(selection: Selection) -> Iterator[str]:
    for combination in selection.possible():
        for model in table(SUITE)["models"]:
            reason = _why_impossible(model, combination.mode, selection.device, combination.options)
            if reason and selection.wants(model):
                yield reason


def _why_impossible(model: str, mode: str, device: str, options: CompileOptions) -> str:
    if mode == "inference" and options.shapes == "dynamic":
        return "llm is left out in inference with dynamic shapes: a static KV cache fixes the batch size."
    if table(SUITE)["models"][model].get("attention") == "flex" and mode == "training" and device == CPU:
        return f"{model} is left out in training: FlexAttention has no backward pass on the CPU."
    return ""


def _jobs_of(model: str, config: Config, options: CompileOptions, timed_batch: int | None) -> Iterator[Job]:
    if _why_impossible(model, config.mode, config.device, options):
        yield Job(config, model, ImpossibleSettings())
        return
    timed, training = config.scenario == PERFORMANCE, config.mode == "training"
    usual = table(SUITE)["models"][model]["batch"] if timed and training else 1
    batch = (timed_batch or usual) if timed else accuracy_batch(SUITE, options)
    demand = estimate_resources(model, config, None if batch == usual else batch)
    phases = (PREFILL, DECODE) if timed and not training else ("",)
    for phase in phases:
        variant = "_".join(filter(None, (config.variant, phase)))
        recipe = replace(recipe_of(SUITE, model, batch), phase=phase)
        yield Job(
            replace(config, variant=variant),
            model,
            ModelSettings(options=options, recipe=recipe, demand=demand),
        )
