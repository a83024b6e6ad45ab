#!/usr/bin/env python3
"""What does each command cost on runs of many unit tests?

    scripts/run python scripts/scale_benchmark.py --out DIR [--jobs 5000 50000] [--only gate summary]

The runs are synthetic, and are stored by the tool's own writers. Each command is a process of its own.
"""

import argparse
import os
import random
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from unittest import mock

from inductor_rig.results.journal import open_journal, write_manifest
from inductor_rig.results.records import Config, Interval, Job, Result
from inductor_rig.results.rules import Rules
from inductor_rig.results.runs import GpuRecord, HostRecord, Plan, Run, Shard, StackRecord
from inductor_rig.results.settings import PytestSettings
from inductor_rig.worker.details.protocol import Details, Usage

CONFIG = Config("cuda-nightly", "inductor", "", "", "cuda", "accuracy")
STACK = StackRecord(CONFIG.stack, "0123456789abcdef", "cuda", versions={"torch": "2.13.0", "triton": "3.9.0"})
GPUS = tuple(GpuRecord(f"cuda:{index}", "NVIDIA H100 80GB HBM3") for index in range(4))
HOST = HostRecord("gpu-runner-07", cores=64, gpus=GPUS)
FILES, SHARDS, DAY = 100, 8, 24 * 3600
OPERATORS = ("nn_functional_conv2d", "linalg_vector_norm", "scatter_reduce_amax", "addmm", "cumsum")
DTYPES = ("float16", "bfloat16", "float32", "int64")

RIG = "from inductor_rig.cli.program import main; main()"
END_OF_RUN = """
import sys; from pathlib import Path
from inductor_rig.cli.commands import exit_on_failure
from inductor_rig.cli.tasks.running import show_verdict
from inductor_rig.reporting.reports import write_reports
from inductor_rig.results.journal import read_run
from inductor_rig.workflows.gate import judge_run
def end():
    run = read_run(Path(sys.argv[1]))
    report = judge_run(run, run.plan.rules)
    write_reports(report, run.path)
    show_verdict(report, as_json=False)
exit_on_failure(end)
"""
START_OF_RESUME = """
import sys; from pathlib import Path
from unittest import mock
from inductor_rig.cli.program import main
with mock.patch("inductor_rig.workflows.resume.Rerun.resources", side_effect=SystemExit):
    main(["resume", "--run", sys.argv[1]])
"""
STEPS = {
    "accept": (RIG, "accept --run first --baseline expected"),
    "end of a run": (END_OF_RUN, "nights/last"),
    "gate": (RIG, "gate --run first"),
    "gate --baseline RUN": (RIG, "gate --run nights/last --baseline first"),
    "gate --baseline TABLES": (RIG, "gate --run nights/last"),
    "gate --json": (RIG, "gate --run nights/last --json"),
    "summary": (RIG, "summary --run nights/last --to summary"),
    "compare": (RIG, "compare --base first --head nights/last"),
    "resume": (START_OF_RESUME, "first"),
    "shards": (RIG, "gate --run shards"),
    "archive": (RIG, "publish --run nights/last --format archive --to archive"),
    "v3": (RIG, "publish --run nights/last --format v3 --to v3"),
    "data.js": (RIG, "publish --run nights/last --format data-js --to data-js --commit 0123abc"),
    "gate --history": (RIG, "gate --run nights/last --history nights"),
    "trend": (RIG, "trend --history nights"),
    "dashboard": (RIG, "dashboard --history nights --to site"),
    "all fail": (RIG, "summary --run failed --baseline first --to failed-summary"),
    "all vanish": (RIG, "summary --run vanished --baseline first --to vanished-summary"),
}
SIZES = (
    *("nights/last", "nights/last/report.html", "archive", "data-js", "site"),
    *(f"{run}-summary/{name}" for run in ("failed", "vanished") for name in ("report.html", "summary.md")),
)


def planned(count: int) -> Iterator[Job]:
    """Tests with names as long as those of Inductor's OpInfo tests and Triton's test_core.py."""
    for file in range(FILES):
        is_inductors = file % 2
        stem = "test/inductor/test_torchinductor_op" if is_inductors else "python/test/unit/language/test_co"
        path = f"{stem}{file:02}.py"
        settings = PytestSettings(folder="/checkout", arguments=(f"/checkout/{path}",))
        for case in range(file, count, FILES):
            operator, dtype = OPERATORS[case // FILES % 5], DTYPES[case // FILES % 4]
            if is_inductors:
                name = f"TestInductorOpInfoCUDA::test_comprehensive_{operator}_{case}_cuda_{dtype}"
            else:
                name = f"test_dot[{case}-64-64-True-none-tf32-{dtype}, x]"
            yield Job(CONFIG, f"{path}::{name}", settings)


def attempt(job: Job, started: float, failing: float, night: random.Random) -> Result:
    """A job's result. Its status is the same each night, but for a few new failures."""
    own = random.Random(job.model).random()
    status, reason = "pass", ""
    if own < failing or night.random() < 0.001:
        status = "fail_to_run"
        reason = f"AssertionError: Tensor-likes are not close in {night.choice(OPERATORS)}: {own:.6f} > 1e-05"
    elif own > 0.85:
        status, reason = "pass_due_to_skip", f"Skipped: {night.choice(DTYPES)} is not supported on this GPU"
    seconds = night.expovariate(2)
    details = Details(
        cache="shared",
        usage=Usage(round(seconds, 3), round(seconds * 0.9, 3), 0.0, night.randrange(10**9, 3 * 10**9)),
        driver="570.86.15",
        compiler="c++ (Ubuntu 11.4.0-1ubuntu1~22.04) 11.4.0",
        compiler_variables={},
    )
    gpu, finished = night.choice(GPUS), started + seconds
    place = {"host": HOST.name, "gpu": gpu.label, "hardware": gpu.name}
    held = (Interval("shared", started, finished),)
    result = Result(job, status, reason, details=details, started=started, finished=finished, intervals=held)
    return replace(result, **place)


def store(folder: Path, plan: Plan, days_ago: int, failing: float = 0.01) -> None:
    """A run in which the first 500 failures have a log of 4 KB."""
    started, night, logs = time.time() - days_ago * DAY, random.Random(days_ago), 0
    (folder / "logs").mkdir(parents=True)
    write_manifest(Run(folder, plan, stacks=(STACK,), started=started, host=HOST))
    with open_journal(folder) as journal, mock.patch("os.fsync", lambda _: None):
        for number, job in enumerate(plan.jobs):
            result = attempt(job, started + number / 100, failing, night)
            if result.status == "fail_to_run" and logs < max(500, len(plan.jobs) // 90):
                logs += 1
                result = replace(result, log=f"logs/{number}.log")
                (folder / result.log).write_text("  File 'test.py', line 1, in test_it\n" * 110)
            journal.append(result)


def store_all(folder: Path, count: int, nights: int, steps: Sequence[str]) -> None:
    """Store the runs that the steps read and that `folder` lacks."""
    jobs = tuple(planned(count))
    plan = Plan(jobs, "unit", Rules(baseline=str(folder / "expected")))
    wanted = {"first": (Plan(jobs, "unit"), nights, 0.01), "nights/last": (plan, 0, 0.01)}
    if {"gate --history", "trend", "dashboard"} & set(steps):
        wanted |= {f"nights/{day}-days-ago": (plan, day, 0.01) for day in range(1, nights)}
    if "all fail" in steps:
        wanted["failed"] = (Plan(jobs, "unit"), 0, 1)
    if "all vanish" in steps:
        wanted["vanished"] = (Plan(jobs[:10], "unit"), 0, 0)
    for index in range(SHARDS if "shards" in steps else 0):
        others = tuple(job for number, job in enumerate(jobs) if number % SHARDS != index)
        shard = Shard(index, SHARDS, {CONFIG.stem: count})
        wanted[f"shards/{index}"] = (Plan(jobs[index::SHARDS], shard=shard, other_shards=others), 0, 0.01)
    for name, arguments in wanted.items():
        if not (folder / name).exists():
            store(folder / name, *arguments)


def measure(step: str, folder: Path) -> str:
    """The step's CPU time, peak memory and lines of output."""
    program, words = STEPS[step]
    if step == "accept":
        shutil.rmtree(folder / "expected", ignore_errors=True)
    output = folder / f"{step}.txt"
    with output.open("wb") as file:
        command = [sys.executable, "-c", program, *words.split()]
        process = subprocess.Popen(command, cwd=folder, stdout=file, stderr=file)
        _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in (0, 4):
        sys.exit(f"{step} exited with {process.returncode}. See {output}.")
    lines = output.read_bytes().count(b"\n")
    return f"{usage.ru_utime + usage.ru_stime:6.1f} s {usage.ru_maxrss >> 10:6} MB {lines:7,} lines"


def megabytes(path: Path) -> float:
    return sum(file.stat().st_size for file in (path, *path.rglob("*")) if file.is_file()) / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path, required=True, help="The runs are kept here, and used again.")
    parser.add_argument("--jobs", type=int, nargs="+", default=[5000, 50_000])
    parser.add_argument("--nights", type=int, default=10)
    parser.add_argument("--only", nargs="+", choices=STEPS, default=list(STEPS), metavar="STEP")
    options = parser.parse_args()
    for count in options.jobs:
        folder = options.out.resolve() / str(count)
        print(f"{count:,} jobs", flush=True)
        store_all(folder, count, options.nights, options.only)
        for step in STEPS:
            if step in options.only or (step == "accept" and not (folder / "expected").exists()):
                print(f"  {step:28}{measure(step, folder)}", flush=True)
        for name in SIZES:
            if (folder / name).exists():
                print(f"  {name:28}{megabytes(folder / name):6.2f} MB")


if __name__ == "__main__":
    main()
