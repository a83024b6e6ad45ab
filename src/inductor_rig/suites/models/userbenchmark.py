"""One of TorchBench's userbenchmarks, as one job. Its metrics say neither their unit nor their direction."""

import json
import math
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from inductor_rig.results.records import PERFORMANCE, Config, Job, Metric, Result
from inductor_rig.results.settings import ResourceEstimate, Settings
from inductor_rig.stacks.environment import Environment
from inductor_rig.suites.harness import MODEL_DEFAULTS, Harness
from inductor_rig.suites.launch import EVERYTHING, Launch
from inductor_rig.suites.models import torchbench
from inductor_rig.suites.selection import Selection, Target
from inductor_rig.worker.parameters.protocol import ScriptParameters
from inductor_rig.worker.protocol import CRASHED, FAIL_TO_RUN, PASS

SUITE = "userbenchmark"


def requirements(suite: str, selection: Selection) -> Sequence[str]:
    return ("torchbench",)


def jobs(suite: str, selection: Selection, target: Target) -> list[Job]:
    config = Config(target.stack, SUITE, "", "", target.gpu.device, PERFORMANCE)
    settings = Settings(harness=SUITE, demand=ResourceEstimate(gpu_memory=EVERYTHING))
    return [Job(config, name, settings) for name in selection.models]


def prepare(jobs: Sequence[Job], environment: Environment, say: Callable[[str], None]) -> None:
    torchbench.install(environment, "", {("--userbenchmark", job.model) for job in jobs}, say)


def launch(job: Job, environment: Environment) -> Launch:
    tree = torchbench.installed_tree(environment, "")
    script = ScriptParameters(str(tree / "run_benchmark.py"), [job.model], timed=True, folder=str(tree))
    parameters = torchbench.within_install(script, environment, "")
    interpret = partial(_interpret, tree / ".userbenchmark" / job.model)
    return Launch(
        "script",
        vars(parameters),
        preload=("torch",),
        variables=job.settings.variables,
        interpret=interpret,
        packages=parameters.packages,
    )


def _interpret(folder: Path, reported: Result, scratch: Path, log_ending: str) -> Result:
    # It always writes into its tree. The link was made when this job began.
    began = (scratch / "torchbenchmark").lstat().st_mtime
    files = sorted(path for path in folder.glob("metrics-*.json") if path.stat().st_mtime >= began)
    if reported.reason or not files:
        return Result(reported.job, CRASHED, reported.reason or "it wrote no metrics")
    try:
        values = dict(json.loads(files[-1].read_bytes())["metrics"])
    except (ValueError, KeyError, TypeError) as error:
        return Result(reported.job, CRASHED, f"its metrics cannot be read: {error!r}")
    finally:
        files[-1].unlink()
    numbers = {
        name: value for name, value in values.items() if type(value) in (int, float) and math.isfinite(value)
    }
    metrics = {name: Metric((float(value),)) for name, value in numbers.items()}
    if failed := next((f"{name} is {values[name]!r:.80}" for name in values if name not in numbers), None):
        return Result(reported.job, FAIL_TO_RUN, failed, metrics)
    if not metrics:
        return Result(reported.job, CRASHED, "it wrote no metrics")
    return Result(reported.job, PASS, "", metrics)


HARNESS = Harness(
    name=SUITE,
    options=frozenset(),
    defaults=MODEL_DEFAULTS,
    prepare=prepare,
    requirements=requirements,
    jobs=jobs,
    launch=launch,
)
