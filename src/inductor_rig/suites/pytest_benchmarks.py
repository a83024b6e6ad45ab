"""A pytest-benchmark folder, with one job for each benchmark that it has before the run."""

from collections.abc import Sequence
from pathlib import Path

from inductor_rig.errors import InputError
from inductor_rig.results.records import PERFORMANCE, Config, Job
from inductor_rig.results.settings import PytestSettings, ResourceEstimate
from inductor_rig.stacks.environment import Environment
from inductor_rig.suites.harness import Harness
from inductor_rig.suites.launch import EVERYTHING, Launch
from inductor_rig.suites.query_stack import ask_stack
from inductor_rig.suites.selection import PlanOptions, Selection, Target, file_safe
from inductor_rig.worker.parameters.protocol import PytestParameters

_RUNNER = "pytest_benchmarks"
# Memory that a neighbour holds could fail a benchmark, whose needs nobody has stated.
_ESTIMATE = ResourceEstimate(seconds=3.0, gpu_memory=EVERYTHING)


def requirements(suite: str, selection: Selection) -> Sequence[str]:
    return ("bench",)


def jobs(suite: str, selection: Selection, target: Target) -> list[Job] | None:
    path = Path(suite).resolve()
    if not path.exists():
        raise InputError(f"{suite} does not exist.", "Give --suite a folder or a file of pytest benchmarks.")
    if target.environment is None:
        return None
    folder, only = (path, []) if path.is_dir() else (path.parent, [path.name])
    question = PytestParameters(str(folder), ["--collect-only", "-qq", *only, *selection.harness_args])
    listing = ask_stack(
        target, _RUNNER, vars(question), f"collect the benchmarks of {suite}", dict(selection.variables)
    )
    if not listing.paths:
        raise InputError(
            f"pytest collects no benchmark in {suite}.", "A benchmark is a test with the `benchmark` fixture."
        )
    # With no dtype and no mode, as in a file that pytest-benchmark wrote, so that the two compare.
    config = Config(target.stack, file_safe(path.stem), "", "", target.gpu.device, PERFORMANCE)
    shared = [f"--rootdir={listing.root}", *selection.harness_args]
    return [
        Job(config, node, PytestSettings(folder=str(folder), arguments=(file, *shared), demand=_ESTIMATE))
        for node, file in listing.paths.items()
    ]


def launch(job: Job, environment: Environment) -> Launch:
    settings = job.settings_as(PytestSettings)
    return Launch(
        _RUNNER,
        vars(PytestParameters(settings.folder, settings.arguments, job.model)),
        imports=environment.imports and ("torch", *environment.imports),
        preload=("pytest", "torch"),
        uses_inductor=False,
        variables=settings.variables,
    )


HARNESS = Harness(
    name=_RUNNER,
    options=frozenset({"harness_args"}),
    defaults=PlanOptions(),
    requirements=requirements,
    jobs=jobs,
    launch=launch,
    is_path=lambda suite: True,
)
