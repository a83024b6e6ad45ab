import csv
import statistics
from dataclasses import replace
from pathlib import Path

import pytest

from inductor_rig.suites import plans
from inductor_rig.suites.planning import make_plan
from inductor_rig.suites.registry import launch_for
from support.kernels import ENVIRONMENT, GPU
from support.runs import MODELS, results_by

pytestmark = pytest.mark.torch


def test_only_a_right_and_steady_compiled_model_has_a_speedup(on_torch):
    suite = ("--suite", MODELS / "timed.py", "--backend", f"{MODELS / 'timed.py'}:backend")
    done = on_torch("perf", *suite, "--dtypes", "amp_bf16", "--out", "run")

    assert done.returncode == 4, done.stdout + done.stderr
    for (model, _), result in results_by("run", "mode").items():
        assert (result.status, result.reason.rpartition("plainly ")[2].partition(": ")[0]) == {
            "Steady": ("pass", ""),
            "Attends": ("pass", ""),
            "Stateful": ("pass", ""),
            "PlainlyWrong": ("fail_accuracy", "different from eager's"),
            "Recompiles": ("fail_to_run", "the model was compiled again while it was being timed"),
            "NeverCompiled": ("not_compiled", "no operation of the model reached the compiler"),
        }[model]
        assert ("speedup" in result.metrics) == (result.status == "pass")
        protocol = (result.details.timing_protocol, result.details.timing_unchanged_since)
        assert protocol == (2, 2 if model == "Attends" else 1)
        if model == "Steady":
            # The backend times something with Inductor's benchmarker, and then the steps are timed.
            assert [each.hold for each in result.intervals].count("alone") == 2


def test_real_inductor_is_timed_by_upstreams_protocol_after_accuracy_has_failed(on_torch):
    suite = ("--suite", MODELS / "timed.py", "--models", "Steady", "--modes", "inference", "--freezing")
    options = ("--dtypes", "amp_bf16", "--min-pass", "accuracy=2", "--jobs", "1")
    done = on_torch("nightly", *suite, *options, "--out", "run")

    assert done.returncode == 4, done.stdout + done.stderr
    result = results_by("run", "scenario")["Steady", "performance"]
    eager, compiled = (result.metrics[name].samples for name in ("eager_latency", "latency"))
    assert len(eager) == len(compiled) == 30
    assert result.value("speedup") == statistics.median(eager) / statistics.median(compiled)
    low, high = result.details.speedup_interval
    assert low <= result.value("speedup") <= high
    assert (result.details.batch_size, result.details.compiled_under_load) == (32, False)
    # The C++ compiler is a child process, and most of the work.
    assert result.value("compile_cpu_time") > 1
    assert result.details.compile_threads >= 1
    [timed] = [each for each in result.intervals if each.hold == "alone"]
    assert timed.end - timed.start > (sum(eager) + sum(compiled)) / 1e3
    [table] = Path("run/inductor_log").rglob("inductor_freezing_*_performance.csv")
    [row] = csv.DictReader(table.read_text().splitlines())
    assert float(row["abs_latency"]) == pytest.approx(statistics.median(compiled), abs=1e-6)
    assert min(float(row[name]) for name in ("compilation_latency", "eager_peak_mem", "dynamo_peak_mem")) > 0
    assert Path("run/inductor_log/timed/Inductor_timed_E2E_Test_Report.xlsx").exists()


COUNTING_BACKEND = """
def backend(graph, example_inputs):
    def run(*inputs):
        print("A compiled step", flush=True)
        return graph(*inputs)
    return run
"""


@pytest.mark.parametrize(
    ("model", "is_asked", "is_repeated"),
    [("Steady", True, True), ("Stateful", True, False), ("Steady", False, False)],
)
def test_short_steps_are_repeated_on_request_unless_they_write_state(
    stack_python, as_on_a_gpu, model, is_asked, is_repeated
):
    Path("counting.py").write_text(COUNTING_BACKEND)
    given = {
        "scenarios": ("performance",),
        "suites": (str(MODELS / "timed.py"),),
        "models": (model,),
        "modes": ("inference",),
        "dtypes": ("float32",),
        "backend": f"{Path.cwd()}/counting.py:backend",
    }
    [job] = make_plan(plans.select("nightly", "cuda", given), [GPU]).jobs
    job = replace(job, settings=replace(job.settings, repeats_short_steps=is_asked))

    result, log = as_on_a_gpu(stack_python, job, launch_for(job, ENVIRONMENT), OMP_NUM_THREADS="1")

    assert (result.status, len(result.metrics["latency"].samples)) == ("pass", 30), log
    # Without repeats there are 5 steps to warm up, 30 to time, and a few to check and to profile.
    assert (log.count("A compiled step") > 60) == is_repeated
