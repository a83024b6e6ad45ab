"""The harness of `fuzz`: a job for each random program, and one for each cause that has been accepted."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

from inductor_rig import limits
from inductor_rig.credentials import holds_secret
from inductor_rig.devices.gpus import CPU
from inductor_rig.devices.machine import this_machine
from inductor_rig.errors import InputError
from inductor_rig.results.records import ACCURACY, Config, Job
from inductor_rig.results.settings import FuzzSettings, ResourceEstimate
from inductor_rig.results.variants import without_file
from inductor_rig.settings_files import read_toml
from inductor_rig.stacks.environment import Environment
from inductor_rig.stacks.store import digest_of
from inductor_rig.suites.compile_modes import COMPILE_MODES
from inductor_rig.suites.fuzz.generator import generate
from inductor_rig.suites.fuzz.table import OperatorGroup, names_for_exceptions, shipped_groups, users_groups
from inductor_rig.suites.harness import Harness
from inductor_rig.suites.launch import CONTEXT_MEMORY, GIB, Launch
from inductor_rig.suites.models.builtin import checked_backend
from inductor_rig.suites.selection import PlanOptions, Selection, Target
from inductor_rig.worker.fuzz.protocol import SUITE, FuzzParameters
from inductor_rig.worker.protocol import to_json

_DEFAULT_PROGRAMS = 400
_PROGRAMS_TO_TRY, _USES_TO_TRY = 500, 400
_TIMEOUT = 180.0
# A program's tensors take a few megabytes, and cuBLAS and cuDNN the rest.
_ESTIMATE = ResourceEstimate(seconds=2.0, memory=2 * GIB, gpu_memory=CONTEXT_MEMORY + GIB // 2)
# Accepted causes go first, so that the programs which meet them are not cut down.
_CAUSE_ESTIMATE = replace(_ESTIMATE, seconds=30.0)
_LEAST_SECONDS, _LEAST_SECONDS_WITHOUT_INDUCTOR = 0.8, 0.1
# On a GPU, C++ only converts a Python number now and then. Before that, each process would spend half a
# minute on trial builds for the processor's vector instructions.
_NO_VECTOR_INSTRUCTIONS = {"TORCHINDUCTOR_VEC_ISA_OK": "0"}


def jobs(suite: str, selection: Selection, target: Target) -> list[Job]:
    if suite != SUITE or ACCURACY not in selection.scenarios:
        raise InputError("Random programs are not timed, and have no other suite.", "Run them with fuzz.")
    selection = replace(selection, backend=checked_backend(selection.backend, target), scenarios=(ACCURACY,))
    operators = str(Path(selection.operators).resolve()) if selection.operators else None
    count = _program_count(selection)
    try_users_operators(operators)
    listed: list[Job] = []
    for config, options in selection.configs(target, SUITE):
        if COMPILE_MODES[options.compile_mode].exports:
            continue
        config = replace(config, dtype="", mode="")
        common = FuzzSettings(options=options, budget=selection.budget)
        listed += _accepted_jobs(selection, config, common)
        common = replace(common, seed=selection.seed, operators=operators, demand=_ESTIMATE)
        listed += [
            Job(config, f"program-{selection.seed}-{index:05}", replace(common, index=index))
            for index in range(count)
        ]
    return list(dict.fromkeys(listed))


def _program_count(selection: Selection) -> int:
    """With only a budget, it is more than this host can get through."""
    if selection.programs and selection.programs > limits.PROGRAMS:
        raise InputError(
            f"A run has at most {limits.PROGRAMS:,} programs.", "Make several, with other seeds."
        )
    if selection.programs or not selection.budget:
        return selection.programs or _DEFAULT_PROGRAMS
    seconds = _LEAST_SECONDS if selection.backend == "inductor" else _LEAST_SECONDS_WITHOUT_INDUCTOR
    return min(math.ceil(selection.budget / seconds * this_machine().cores), limits.PROGRAMS)


def _accepted_jobs(selection: Selection, config: Config, common: FuzzSettings) -> Iterator[Job]:
    for theirs, cause in selection.accepted_causes:
        if theirs.device == config.device and theirs.variant in (
            config.variant,
            without_file(config.variant),
        ):
            accepted = replace(cause, code="", reproducer="")
            yield Job(config, cause.name, replace(common, accepted=accepted, demand=_CAUSE_ESTIMATE))


@cache
def _groups(path: str | None) -> tuple[OperatorGroup, ...]:
    return (*shipped_groups(), *(users_groups(read_toml(Path(path)), Path(path)) if path else ()))


def try_users_operators(path: str | None) -> None:
    """Meet their faults before the run does, as far as programs that favour each group in turn show them."""
    groups, shipped = _groups(path), shipped_groups()
    for tried in groups[len(shipped) :]:
        favoured = replace(tried, weight=sum(group.weight for group in shipped))
        table = [
            favoured if group is tried else replace(group, weight=min(group.weight, 1)) for group in groups
        ]
        uses = 0
        for index in range(_PROGRAMS_TO_TRY):
            uses += sum(each.operator in tried.operators for each in generate(0, index, table).statements)
            if uses >= _USES_TO_TRY:
                break
        if not uses:
            raise InputError(
                f"{path}: no program can use {', '.join(tried.operators)}.",
                "Check the group's `where`, `takes` and `shape`.",
            )


def _program_of(settings: FuzzSettings) -> str:
    if settings.accepted:
        return settings.accepted.program
    return generate(settings.seed, settings.index, _groups(settings.operators)).to_text()


def launch(job: Job, environment: Environment) -> Launch:
    settings = job.settings_as(FuzzSettings)
    own = {} if job.config.device == CPU else _NO_VECTOR_INSTRUCTIONS
    variables = {**own, **settings.variables}
    parameters = FuzzParameters(
        _program_of(settings),
        settings.timeout,
        digest_of([job.config.stack, job.config.series]),
        to_json(settings.accepted),
        {name: value for name, value in variables.items() if not holds_secret(name, value)},
        [name for group in _groups(settings.operators)[len(shipped_groups()) :] for name in group.operators],
        names_for_exceptions(_groups(settings.operators)),
    )
    return Launch(
        SUITE,
        vars(parameters) | vars(settings.options),
        imports=("torch", *environment.imports),
        uses_inductor=settings.options.backend == "inductor",
        variables=variables,
        import_variables=own,
    )


def _impossible(selection: Selection) -> Iterator[str]:
    yield from selection.impossible()
    for name in selection.compile_modes:
        if COMPILE_MODES[name].exports:
            yield f"{name} is left out: an exported program has no gradients, graph breaks or Python state."


HARNESS = Harness(
    name=SUITE,
    options=frozenset({"programs", "seed", "operators", "backend", "compile_modes", "shapes", "cudagraphs"}),
    # Each program has its own dtypes, and its own choice of gradients.
    defaults=PlanOptions(suites=(SUITE,), dtypes=("float32",), modes=("inference",), timeout=_TIMEOUT),
    requirements=lambda suite, selection: ("huggingface",),
    jobs=jobs,
    launch=launch,
    impossible=_impossible,
    batch=lambda job: SUITE,
)
