"""Kernel suites: the built-in operators and users' files. Tritonbench and Helion are handed on."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from inductor_rig.errors import InputError, unknown
from inductor_rig.results.records import PERFORMANCE, Config, Job
from inductor_rig.results.settings import ImpossibleSettings, KernelSettings, ResourceEstimate
from inductor_rig.stacks.environment import Environment
from inductor_rig.suites.harness import Harness
from inductor_rig.suites.kernels import helion, tritonbench
from inductor_rig.suites.kernels.configs import (
    OPTIONS,
    configs,
    cool_down,
    interpreter_variables,
    requirements,
    unused,
)
from inductor_rig.suites.kernels.operator_files import SHIPPED, Operator, operators_in
from inductor_rig.suites.launch import GIB, Launch
from inductor_rig.suites.selection import PlanOptions, Selection, Target, file_safe
from inductor_rig.worker.parameters.protocol import CompileOptions, KernelParameters

BUILTIN = "kernels"

_OUTSIDE = {"tritonbench": tritonbench.jobs, "helion": helion.jobs}
_SECONDS_TO_COOL = 10.0
_TIMED_ESTIMATE = ResourceEstimate(gpu_memory=8 * GIB)


def jobs(suite: str, selection: Selection, target: Target) -> list[Job] | None:
    if suite in _OUTSIDE:
        return _OUTSIDE[suite](suite, selection, target)
    if suite != BUILTIN and not suite.endswith(".py"):
        raise unknown("kernel suite", suite, [BUILTIN, *_OUTSIDE, "FILE.py"])
    if not _OUTSIDE.keys() & set(selection.suites):
        _refuse_what_needs_a_runner(selection)
    name = BUILTIN if suite == BUILTIN else file_safe(Path(suite).resolve().stem)
    found = []
    for operator in _operators_of(suite):
        settings = KernelSettings(
            cool_down=cool_down(selection, _SECONDS_TO_COOL),
            path=None if suite == BUILTIN else str(operator.path),
            file=operator.path.name if suite == BUILTIN else None,
            class_name=operator.class_name,
        )
        for config in configs(selection, target, name, default_dtype=operator.dtypes[0]):
            if config.mode != "inference":
                continue
            if config.dtype in operator.dtypes:
                found.append(Job(config, operator.name, replace(settings, demand=_estimate(config))))
            else:
                found.append(Job(config, operator.name, ImpossibleSettings()))
    return found


def _operators_of(suite: str) -> list[Operator]:
    paths = SHIPPED if suite == BUILTIN else (Path(suite).resolve(),)
    return [operator for path in paths for operator in operators_in(path)]


def _impossible(selection: Selection) -> Iterator[str]:
    for suite in selection.suites:
        if suite != BUILTIN and not suite.endswith(".py"):
            continue
        for operator in _operators_of(suite):
            if selection.wants(operator.name) and not set(selection.dtypes) <= set(operator.dtypes):
                dtypes = " and ".join(operator.dtypes)
                yield f"{operator.name} runs only in {dtypes}, and is left out in other dtypes."


def _refuse_what_needs_a_runner(selection: Selection) -> None:
    given = {
        "--harness-dir": selection.harness_dir,
        "--harness-args": selection.harness_args,
        "--skip-list": selection.skip_list,
        "--modes training": "training" in selection.modes,
    }
    if flag := next((flag for flag, value in given.items() if value), None):
        raise InputError(f"{flag} needs an outside runner.", "Add --suite tritonbench or --suite helion.")


def _estimate(config: Config) -> ResourceEstimate:
    return _TIMED_ESTIMATE if config.scenario == PERFORMANCE else ResourceEstimate()


def launch(job: Job, environment: Environment) -> Launch:
    settings, config = job.settings_as(KernelSettings), job.config
    path = settings.path or str(SHIPPED[0].with_name(settings.file or SHIPPED[0].name))
    operator = KernelParameters(path, settings.class_name, config.dtype, config.scenario == PERFORMANCE)
    parameters = {
        **vars(operator),
        **vars(CompileOptions(cudagraphs=False)),
        **vars(settings.cool_down),
    }
    variables = {**interpreter_variables(config.device), **settings.variables}
    return Launch(
        "kernels",
        parameters,
        imports=environment.imports and ("torch", *environment.imports),
        preload=("torch",),
        variables=variables,
    )


HARNESS = Harness(
    name=BUILTIN,
    options=OPTIONS,
    defaults=PlanOptions(suites=(BUILTIN,)),
    times_on_cpu=False,
    unused=unused,
    impossible=_impossible,
    requirements=requirements,
    jobs=jobs,
    launch=launch,
)
