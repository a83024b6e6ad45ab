"""The built-in harness: the shipped model tables and users' files, run by our own worker."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from inductor_rig.errors import InputError, unknown
from inductor_rig.results.records import ACCURACY, PERFORMANCE, Config, Job
from inductor_rig.results.settings import ImpossibleSettings, ModelSettings, Settings
from inductor_rig.stacks.environment import Environment
from inductor_rig.suites import miscompiles, replay, static_scan
from inductor_rig.suites.compile_modes import COMPILE_MODES
from inductor_rig.suites.harness import MODEL_DEFAULTS, Harness
from inductor_rig.suites.launch import Launch
from inductor_rig.suites.matrix import ROW_KEYS
from inductor_rig.suites.models import files, hub, llm, lowbit
from inductor_rig.suites.models.tables import SUITES, table, table_settings
from inductor_rig.suites.query_stack import ask_stack
from inductor_rig.suites.selection import Selection, Target, file_safe
from inductor_rig.worker.parameters.protocol import CompileOptions, ModelParameters
from inductor_rig.worker.protocol import to_json

_BACKENDS_OF_EVERY_TORCH = ("inductor", "eager", "aot_eager", "aot_eager_decomp_partition", "cudagraphs")
_PRELOAD = {
    "huggingface": "transformers:{}",
    "timm": "timm.data",
    "llm": "transformers:{}",
    "hub": "transformers:PreTrainedModel",
}
_OWN_LISTS: Mapping[str, Callable[[Selection, Target], list[Job] | None]] = {
    llm.SUITE: llm.jobs,
    hub.SUITE: hub.jobs,
    lowbit.SUITE: lowbit.jobs,
    miscompiles.SUITE: miscompiles.jobs,
}


def requirements(suite: str, selection: Selection) -> Sequence[str]:
    # A user's file gets the main job's packages, so that both share one environment.
    return (suite if suite in SUITES else "huggingface",)


def jobs(suite: str, selection: Selection, target: Target) -> list[Job] | None:
    if selection.record and selection.audit == "off":
        raise InputError(
            "--record needs the audit, which finds what each kernel computes.", "Leave --audit off out."
        )
    selection = replace(selection, backend=checked_backend(selection.backend, target))
    listed = _listed(suite, selection, target)
    return listed and [_for_its_compile_mode(job) for job in listed]


def _for_its_compile_mode(job: Job) -> Job:
    settings = job.settings
    if not (isinstance(settings, ModelSettings) and settings.demand):
        return job
    seconds = settings.demand.seconds * COMPILE_MODES[settings.options.compile_mode].time_factor
    return replace(job, settings=replace(settings, demand=replace(settings.demand, seconds=seconds)))


def _listed(suite: str, selection: Selection, target: Target) -> list[Job] | None:
    if suite in _OWN_LISTS:
        return _OWN_LISTS[suite](selection, target)
    if suite in SUITES:
        return [
            Job(config, model, _table_settings(model, config, options, selection.batch_size))
            for config, options in selection.configs(target, suite)
            for model in sorted(table(suite)["models"])
        ]
    if suite == "torchbench":
        raise InputError("torchbench has no built-in models.", "Add --harness upstream.")
    if not suite.endswith(".py"):
        raise unknown("suite", suite, [*SUITES, *_OWN_LISTS, "FILE.py"])
    path = Path(suite).resolve()
    if (recipes := files.recipes_in(path, target, selection.backend)) is None:
        return None
    return [
        Job(config, str(recipe.class_name), ModelSettings(options=options, recipe=recipe))
        for config, options in selection.configs(target, file_safe(path.stem))
        for recipe in recipes
    ]


def _table_settings(model: str, config: Config, options: CompileOptions, timed_batch: int | None) -> Settings:
    if why_not_exported(config.suite, model, options):
        return ImpossibleSettings()
    return table_settings(model, config, options, timed_batch)


def why_not_exported(suite: str, model: str, options: CompileOptions) -> str:
    exported = COMPILE_MODES[options.compile_mode].exports and suite in SUITES
    reason = exported and table(suite)["models"].get(model, {}).get("no_export")
    return f"{model} is left out of aot-inductor and export: {reason}." if reason else ""


def _impossible(selection: Selection) -> Iterator[str]:
    yield from selection.impossible()
    all_options = {combination.options for combination in selection.possible()}
    for suite in selection.suites:
        if suite in SUITES:
            pairs = itertools.product(filter(selection.wants, table(suite)["models"]), all_options)
            yield from filter(None, (why_not_exported(suite, model, options) for model, options in pairs))
    if llm.SUITE in selection.suites:
        yield from llm.impossible(selection)
    if lowbit.SUITE in selection.suites:
        yield from lowbit.impossible(selection)
    if miscompiles.SUITE in selection.suites:
        yield from miscompiles.impossible(selection)


def _unused(selection: Selection) -> Mapping[str, str]:
    reasons = selection.idle_switches()
    scenarios = {combination.scenario for combination in selection.possible()}
    if hub.SUITE not in selection.suites:
        reasons["trust_remote_code"] = "it is for the hub suite"
    if ACCURACY not in scenarios:
        reasons["audit"] = reasons["deterministic"] = reasons["record"] = "it is for accuracy jobs"
    if PERFORMANCE not in scenarios:
        reasons["batch_size"] = "it is the batch size of timed jobs"
    elif all(suite.endswith(".py") for suite in selection.suites):
        reasons["batch_size"] = "a model in a file makes its own inputs"
    return reasons | miscompiles.unused(selection)


def checked_backend(backend: str, target: Target) -> str:
    file, _, function = backend.rpartition(":")
    if backend.endswith(".py"):
        raise InputError(f"--backend {backend} names no function.", f"Write {backend}:FUNCTION.")
    if file:
        if not static_scan.defines(path := Path(file).resolve(), function):
            raise InputError(f"{path} does not define {function!r}.", "Write --backend FILE.py:FUNCTION.")
        return f"{path}:{function}"
    if backend not in _BACKENDS_OF_EVERY_TORCH and target.environment:
        known = ask_stack(target, "inventory", {}, "list the backends").names
        if backend not in known:
            raise unknown("backend", backend, known)
    return backend


def prepare(chosen: Sequence[Job], environment: Environment, say: Callable[[str], None]) -> None:
    for folder in filter(None, {job.settings_as(ModelSettings).options.record for job in chosen}):
        replay.begin_corpus(folder)


def launch(job: Job, environment: Environment) -> Launch:
    settings = job.settings_as(ModelSettings)
    options, recipe = settings.options, settings.recipe
    preload = [_PRELOAD[recipe.source].format(recipe.class_name)] if recipe.source in _PRELOAD else []
    model = ModelParameters(to_json(recipe), job.config.dtype, job.config.mode, settings.repeats_short_steps)
    return Launch(
        job.config.scenario,
        vars(model) | vars(options),
        imports=("torch", *environment.imports),
        preload=tuple(preload),
        uses_inductor=options.backend == "inductor",
        variables=job.settings.variables,
    )


HARNESS = Harness(
    name="builtin",
    options=frozenset(
        {*ROW_KEYS, "matrix", "corpus", "batch_size", "trust_remote_code", *vars(CompileOptions())}
    )
    - {"compile_mode"},
    defaults=MODEL_DEFAULTS,
    unused=_unused,
    impossible=_impossible,
    requirements=requirements,
    jobs=jobs,
    launch=launch,
    prepare=prepare,
)
