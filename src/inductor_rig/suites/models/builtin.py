"""The built-in harness: the shipped model tables and users' files, run by our own worker."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from inductor_rig.errors import InputError, unknown
from inductor_rig.results.records import PERFORMANCE, Config, Job
from inductor_rig.stacks.environment import Environment
from inductor_rig.suites import static_scan
from inductor_rig.suites.harness import MODEL_DEFAULTS, Harness
from inductor_rig.suites.launch import Launch
from inductor_rig.suites.matrix import ROW_KEYS
from inductor_rig.suites.models.tables import SUITES, estimate_resources, table
from inductor_rig.suites.query_stack import ask
from inductor_rig.suites.selection import Selection, Target, file_safe
from inductor_rig.worker.protocol import CompileOptions, ModelParameters

_BACKENDS_OF_EVERY_TORCH = ("inductor", "eager", "aot_eager", "aot_eager_decomp_partition", "cudagraphs")
_PRELOAD = {"huggingface": "transformers:{}", "timm": "timm.data"}
# The least batch that leaves a smaller one above 1, which torch always specialises.
_DYNAMIC_BATCH = 3


def requirements(suite: str, selection: Selection) -> Sequence[str]:
    # A user's file gets the main job's packages, so that both share one environment.
    return (suite if suite in SUITES else "huggingface",)


def jobs(suite: str, selection: Selection, target: Target) -> list[Job] | None:
    selection = replace(selection, backend=_checked_backend(selection.backend, target))
    if suite in SUITES:
        return [
            Job(
                config,
                model,
                {**vars(options), **_table_settings(model, config, options, selection.batch_size)},
            )
            for config, options in selection.configs(target, suite)
            for model in sorted(table(suite)["models"])
        ]
    if suite == "torchbench":
        raise InputError("torchbench has no built-in models.", "Add --harness upstream.")
    if not suite.endswith(".py"):
        raise unknown("suite", suite, [*SUITES, "FILE.py"])
    path = Path(suite).resolve()
    if (models := _models_in(path, target)) is None:
        return None
    return [
        Job(config, model, {**vars(options), "recipe": {"source": "file", "path": str(path), "class": model}})
        for config, options in selection.configs(target, file_safe(path.stem))
        for model in models
    ]


def _table_settings(
    model: str, config: Config, options: CompileOptions, timed_batch: int | None
) -> dict[str, Any]:
    suite = table(config.suite)
    row = suite["models"][model]
    if config.scenario == PERFORMANCE:
        batch = timed_batch or row["batch"]
    else:
        batch = max(suite["accuracy_batch"], _DYNAMIC_BATCH if options.shapes == "dynamic" else 1)
    recipe = {"source": suite["source"], "class": model, **row, "batch": batch}
    del recipe["millions"], recipe["seconds"]
    usual = row["batch"] if config.scenario == PERFORMANCE else suite["accuracy_batch"]
    estimate = estimate_resources(model, config, None if batch == usual else batch)
    return {"recipe": recipe, "demand": asdict(estimate)}


def _unused(selection: Selection) -> Mapping[str, str]:
    if PERFORMANCE not in selection.scenarios:
        return {"batch_size": "it is the batch size of timed jobs"}
    return (
        {}
        if set(selection.suites) & set(SUITES)
        else {"batch_size": "a model in a file makes its own inputs"}
    )


def _models_in(path: Path, target: Target) -> list[str] | None:
    models = static_scan.model_classes(path)
    if models is None and target.environment:
        models = ask(target, "inventory", {"models_in": str(path)}, f"import {path}")["names"]
    if models == []:
        raise InputError(f"{path} has no model.", "A model is an nn.Module class with get_example_inputs().")
    return models


def _checked_backend(backend: str, target: Target) -> str:
    file, _, function = backend.rpartition(":")
    if backend.endswith(".py"):
        raise InputError(f"--backend {backend} names no function.", f"Write {backend}:FUNCTION.")
    if file:
        if not static_scan.defines(path := Path(file).resolve(), function):
            raise InputError(f"{path} does not define {function!r}.", "Write --backend FILE.py:FUNCTION.")
        return f"{path}:{function}"
    if backend not in _BACKENDS_OF_EVERY_TORCH and target.environment:
        known = ask(target, "inventory", {}, "list the backends")["names"]
        if backend not in known:
            raise unknown("backend", backend, known)
    return backend


def launch(job: Job, environment: Environment) -> Launch:
    options, recipe = CompileOptions.of(job.settings), job.settings["recipe"]
    preload = [_PRELOAD[recipe["source"]].format(recipe["class"])] if recipe["source"] in _PRELOAD else []
    return Launch(
        job.config.scenario,
        vars(ModelParameters(recipe, job.config.dtype, job.config.mode)) | vars(options),
        imports=("torch", *environment.imports),
        preload=tuple(preload),
        uses_inductor=options.backend == "inductor",
        variables=job.settings["variables"],
    )


HARNESS = Harness(
    name="builtin",
    options=frozenset({*ROW_KEYS, "matrix", "batch_size", *vars(CompileOptions())}),
    defaults=MODEL_DEFAULTS,
    unused=_unused,
    impossible=Selection.impossible,
    requirements=requirements,
    jobs=jobs,
    launch=launch,
)
