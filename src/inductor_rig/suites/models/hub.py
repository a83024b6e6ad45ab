"""The jobs of the `hub` suite: pretrained Hugging Face models, by name or from a folder."""

from dataclasses import replace
from pathlib import Path

from inductor_rig.devices.gpus import CPU
from inductor_rig.errors import InputError
from inductor_rig.results.records import PERFORMANCE, Config, Job
from inductor_rig.results.settings import ModelRecipe, ModelSettings, ResourceEstimate
from inductor_rig.suites.launch import GIB
from inductor_rig.suites.query_stack import ask_stack
from inductor_rig.suites.selection import Selection, Target
from inductor_rig.worker.parameters.protocol import CompileOptions, HubModel

SUITE = "hub"

# Batch norms need more than one sample, and dynamic shapes a smaller batch that is still above 1.
_ACCURACY_BATCHES = {"static": 2, "dynamic": 3}
_TIMED_BATCH = 8
_SECONDS_TO_DOWNLOAD = 6 * 3600
_UNKNOWN_SIZE = 200_000_000


def jobs(selection: Selection, target: Target) -> list[Job]:
    found = []
    for name in _names(selection):
        model, parameters = _located(name, selection.trust_remote_code), _UNKNOWN_SIZE
        if target.environment:
            # After a failure of the hub the revision stays open. The job tries again, and can be resumed.
            answer = ask_stack(target, "hub", vars(model), f"use {name}", seconds=_SECONDS_TO_DOWNLOAD)
            model = replace(model, revision=answer.revision)
            parameters = answer.parameters or parameters
        found += [
            Job(config, name, _settings(model, parameters, config, options, selection.batch_size))
            for config, options in selection.configs(target, SUITE)
        ]
    return found


def _names(selection: Selection) -> list[str]:
    """The names in --models that are the hub's. Beside another suite, a plain word is that suite's."""
    alone = selection.suites == (SUITE,)
    names = [name for name in selection.models if alone or "/" in name or Path(name).is_dir()]
    if not names:
        raise InputError(
            "The hub suite has no models of its own.",
            "Name them, as in --models distilbert/distilgpt2, or give the folder of a saved model.",
        )
    return [name for name in dict.fromkeys(names) if selection.wants(name)]


def _located(name: str, trust_remote_code: bool) -> HubModel:
    path = Path(name).expanduser()
    if not (path.exists() or name.startswith((".", "/", "~"))):
        return HubModel(name, trust_remote_code=trust_remote_code)
    if not (path / "config.json").is_file():
        raise InputError(f"{name} is no folder with a config.json.", "Give one that save_pretrained() wrote.")
    return HubModel(name, folder=str(path.resolve()), trust_remote_code=trust_remote_code)


def _settings(
    model: HubModel, parameters: int, config: Config, options: CompileOptions, timed_batch: int | None
) -> ModelSettings:
    timed, training = config.scenario == PERFORMANCE, config.mode == "training"
    batch = (timed_batch or _TIMED_BATCH) if timed else _ACCURACY_BATCHES[options.shapes]
    # The weights and their gradients are held in float32 and in float64, as for the shipped models.
    peak = parameters * (24 if training else 13) + batch * GIB // (1 if training else 3)
    on_gpu = 0 if config.device == CPU else GIB + peak
    estimate = ResourceEstimate(
        50 if training else 25, 3 * GIB + (4 * parameters if on_gpu else peak), on_gpu
    )
    return ModelSettings(
        options=options, recipe=ModelRecipe(source=SUITE, batch=batch, row=vars(model)), demand=estimate
    )
