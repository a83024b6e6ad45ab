"""Kernel suites: the built-in operators and users' files. Tritonbench and Helion are handed on."""

import ast
import re
from dataclasses import asdict
from pathlib import Path
from typing import Any

from inductor_rig.errors import InputError, unknown
from inductor_rig.locations import WORKER
from inductor_rig.results.records import PERFORMANCE, Config, Job
from inductor_rig.stacks.environment import Environment
from inductor_rig.suites import static_scan
from inductor_rig.suites.harness import Harness
from inductor_rig.suites.kernels import helion, tritonbench
from inductor_rig.suites.kernels.configs import (
    OPTIONS,
    configs,
    cool_down,
    interpreter_variables,
    requirements,
)
from inductor_rig.suites.launch import GIB, Launch, ResourceEstimate
from inductor_rig.suites.selection import PlanOptions, Selection, Target, file_safe
from inductor_rig.worker.protocol import CompileOptions, KernelParameters

BUILTIN = "kernels"
OPERATORS = WORKER.parent / "kernels" / "operators.py"

_OUTSIDE = {"tritonbench": tritonbench.jobs, "helion": helion.jobs}
_SECONDS_TO_COOL = 10.0
_TIMED_ESTIMATE = ResourceEstimate(card_memory=8 * GIB)


def jobs(suite: str, selection: Selection, target: Target) -> list[Job] | None:
    if suite in _OUTSIDE:
        return _OUTSIDE[suite](suite, selection, target)
    if suite != BUILTIN and not suite.endswith(".py"):
        raise unknown("kernel suite", suite, [BUILTIN, *_OUTSIDE, "FILE.py"])
    if not _OUTSIDE.keys() & set(selection.suites):
        _refuse_what_needs_a_runner(selection)
    path = OPERATORS if suite == BUILTIN else Path(suite).resolve()
    name = BUILTIN if suite == BUILTIN else file_safe(path.stem)
    shared = {
        "path": None if suite == BUILTIN else str(path),
        "cool_down": cool_down(selection, _SECONDS_TO_COOL),
    }
    return [
        Job(config, operator, {**shared, "class": class_name, "demand": _estimate(config)})
        for config in configs(selection, target, name, default_dtype="float32")
        if config.mode == "inference"
        for operator, class_name in _operators_in(path).items()
    ]


def _refuse_what_needs_a_runner(selection: Selection) -> None:
    given = {
        "--harness-dir": selection.harness_dir,
        "--harness-args": selection.harness_args,
        "--skip-list": selection.skip_list,
        "--modes training": "training" in selection.modes,
    }
    if flag := next((flag for flag, value in given.items() if value), None):
        raise InputError(f"{flag} needs an outside runner.", "Add --suite tritonbench or --suite helion.")


def _estimate(config: Config) -> dict[str, Any]:
    return asdict(_TIMED_ESTIMATE if config.scenario == PERFORMANCE else ResourceEstimate())


def _operators_in(path: Path) -> dict[str, str]:
    """The classes that define or inherit `kernel`, by their names in snake case."""
    classes: list[str] = []
    for node in static_scan.parse(path).body:
        if isinstance(node, ast.ClassDef) and (
            any(isinstance(each, ast.FunctionDef) and each.name == "kernel" for each in node.body)
            or any(ast.unparse(base) in classes for base in node.bases)
        ):
            classes.append(node.name)
    if not classes:
        raise InputError(
            f"{path} has no operator.", "An operator is a class with inputs(), eager() and kernel()."
        )
    return {re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower(): name for name in classes}


def launch(job: Job, environment: Environment) -> Launch:
    settings, config = job.settings, job.config
    operator = KernelParameters(
        settings["path"] or str(OPERATORS), settings["class"], config.dtype, config.scenario == PERFORMANCE
    )
    parameters = {
        **vars(operator),
        **vars(CompileOptions(cudagraphs=False)),
        "cool_down": settings["cool_down"],
    }
    variables = {**interpreter_variables(config.device), **settings["variables"]}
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
    requirements=requirements,
    jobs=jobs,
    launch=launch,
)
