"""Tritonbench's runner, with one job and one CSV for each operator. Helion's runner builds on all of this."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from inductor_rig.devices.discovery import torch_device
from inductor_rig.errors import InputError, StackError
from inductor_rig.results.records import PERFORMANCE, Config, Job
from inductor_rig.results.settings import ResourceEstimate, SkipListedSettings, TritonbenchSettings
from inductor_rig.stacks.environment import Environment
from inductor_rig.suites import checkouts
from inductor_rig.suites.harness import Harness
from inductor_rig.suites.kernels.configs import (
    OPTIONS,
    PRECISIONS,
    configs,
    cool_down,
    interpreter_variables,
    require_own_suite,
    requirements,
    unused,
)
from inductor_rig.suites.kernels.operator_csv import judge_table
from inductor_rig.suites.kernels.skip_lists import read_skip_list
from inductor_rig.suites.launch import EVERYTHING, GIB, Launch
from inductor_rig.suites.query_stack import ask_stack
from inductor_rig.suites.selection import PlanOptions, Selection, Target
from inductor_rig.worker.parameters.protocol import TritonbenchParameters

NAME = "tritonbench"
RUNNER = "run.py"

# Tritonbench's tests of itself use it, and it computes nothing.
_DUMMY = "test_op"
_SECONDS_TO_COOL = 300.0


def checkout(
    name: str, runner: str, harness_dir: Path | str | None, environment: Environment | None
) -> Path | None:
    """The runner's checkout, or None until the stack that holds it is built."""
    if harness_dir:
        folder = Path(harness_dir)
    elif environment:
        folder = checkouts.component(environment, name, f"Use --stack {name}, or give --harness-dir.")
    else:
        return None
    if not (folder / runner).is_file():
        raise InputError(f"{folder} has no {runner}.", f"Give --harness-dir the top of a checkout of {name}.")
    return folder


def jobs(suite: str, selection: Selection, target: Target) -> list[Job] | None:
    require_own_suite(suite, NAME)
    if (folder := checkout(NAME, RUNNER, selection.harness_dir, target.environment)) is None:
        return None
    packages = sorted(path.parent for path in folder.glob("tritonbench/operators/*/__init__.py"))
    if not packages:
        raise InputError(f"{folder} has no tritonbench/operators.", "Is it a checkout of Tritonbench?")
    skips = read_skip_list(selection.skip_list, folder)
    check_install(NAME, folder / RUNNER, [folder], selection, target)
    found = []
    for package in packages:
        name, source = package.name, b"".join(path.read_bytes() for path in package.glob("*.py"))
        for config in configs(selection, target, NAME):
            backward = config.mode == "training"
            is_named = name in selection.models
            if (name == _DUMMY and not is_named) or (backward and b"get_bwd_fn" not in source):
                continue
            if skips.leaves_out(name, backward) and not is_named:
                found.append(Job(config, name, SkipListedSettings()))
                continue
            own = ["--op", name, "--mode", "bwd" if backward else "fwd", *skips.arguments(name, backward)]
            # Without a baseline, asking for a speedup or an accuracy is an error.
            found.append(Job(config, name, settings(NAME, config, selection, own, b"baseline=" in source)))
    return found


def check_install(
    name: str, script: Path, folders: Sequence[Path], selection: Selection, target: Target
) -> None:
    """Raise if the runner cannot even start, instead of letting each operator fail."""
    if target.environment:
        variables = {**interpreter_variables(target.gpu.device), **dict(selection.variables)}
        question = TritonbenchParameters(str(script), list(map(str, folders)))
        try:
            ask_stack(target, NAME, vars(question), f"start {name}'s runner", variables)
        except InputError as error:
            raise StackError(error.cause, "Add what is missing to the stack's `packages`.") from error


def settings(
    harness: str, config: Config, selection: Selection, own: Sequence[str], has_baseline: bool = True
) -> TritonbenchSettings:
    timed = config.scenario == PERFORMANCE
    arguments = [
        *own,
        *("--device", torch_device(config.device)),
        *("--metrics", "latency,speedup,accuracy" if has_baseline else "latency"),
        # Otherwise one backend's exception would hide what the others do.
        "--keep-going",
    ]
    if config.dtype:
        arguments += ["--precision", PRECISIONS[config.dtype]]
    if not timed:
        arguments += ["--num-inputs", "1", "--test-only"]
    arguments += selection.harness_args
    return TritonbenchSettings(
        harness=harness,
        harness_dir=str(selection.harness_dir) if selection.harness_dir else None,
        arguments=tuple(arguments),
        cool_down=cool_down(selection, _SECONDS_TO_COOL),
        # It says nothing of when it tunes or times, so it holds the GPU throughout.
        demand=ResourceEstimate(gpu_memory=EVERYTHING if timed else 8 * GIB),
    )


def launch(job: Job, environment: Environment) -> Launch:
    folder = checkout(NAME, RUNNER, job.settings_as(TritonbenchSettings).harness_dir, environment)
    assert folder is not None
    return launch_runner(job, environment, folder / RUNNER, [folder], {})


def launch_runner(
    job: Job, environment: Environment, script: Path, folders: Sequence[Path], own: Mapping[str, str]
) -> Launch:
    job_settings = job.settings_as(TritonbenchSettings)
    helion = job_settings.harness != NAME
    timed = job.config.scenario == PERFORMANCE
    runner = TritonbenchParameters(
        str(script), list(map(str, folders)), job_settings.arguments, timed, helion
    )
    parameters = {**vars(runner), **vars(job_settings.cool_down)}
    variables = {**interpreter_variables(job.config.device), **own, **job.settings.variables}
    return Launch(
        NAME,
        parameters,
        imports=environment.imports and ("torch", *environment.imports),
        preload=("torch",),
        variables=variables,
        interpret=partial(judge_table, "helion" if helion else "", job_settings.providers),
    )


HARNESS = Harness(
    name=NAME,
    options=OPTIONS,
    defaults=PlanOptions(suites=(NAME,)),
    times_on_cpu=False,
    unused=unused,
    requirements=requirements,
    jobs=jobs,
    launch=launch,
)
