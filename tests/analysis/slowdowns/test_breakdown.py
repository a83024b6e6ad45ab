from pathlib import Path

import pytest

from inductor_rig.analysis.compare import compare
from inductor_rig.analysis.gates.earlier import EarlierResults
from inductor_rig.analysis.gates.judge import judge
from inductor_rig.cli.output.changes import show_comparison
from inductor_rig.reporting.job_summary import job_summary
from inductor_rig.reporting.page.rendering import page
from inductor_rig.reporting.slowdowns import slowdown_report
from inductor_rig.results.parsing import parse
from inductor_rig.results.records import Config, Job, Metric, Result
from inductor_rig.results.rules import Rules
from inductor_rig.results.runs import Plan, Run
from inductor_rig.worker.details.protocol import Details

JOB = Job(Config("cuda", "huggingface", "amp_bf16", "inference", "cuda", "performance"), "Bert")


def run(latency, times):
    details = parse(Details, {"kernel_times": times})
    result = Result(JOB, "pass", metrics={"latency": Metric((latency,), "ms", "lower")}, details=details)
    return Run(Path(f"run-{latency}"), Plan((JOB,)), (result,))


def times(gelu=2, product=6, host=2):
    rows = [["nvjet<b>", "", "", 4, product], ["triton_poi_fused_add+gelu_1", "64", "a", 2, gelu]]
    return {"kernels": rows, "host": host}


BASE = run(10, times())


@pytest.mark.parametrize(
    ("head", "cause", "listed"),
    [
        (times(gelu=8, product=5), "kernels", ["triton_poi_fused_add_gelu_1", "nvjet<b>"]),
        (times(gelu=7, product=6.1), "kernels", ["triton_poi_fused_add_gelu_1"]),
        (times(gelu=2.5, host=6.5), "host", []),
        (times(product=8, host=5), "both", ["nvjet<b>"]),
        (times(gelu=3), "unclear", []),
    ],
)
def test_the_cause_of_5_more_milliseconds(head, cause, listed):
    [found] = compare(BASE, run(15, head)).as_json()["breakdowns"]
    assert (found["cause"], [each["kernel"] for each in found["kernels"]]) == (cause, listed)


@pytest.mark.parametrize(
    ("stored", "why"),
    [
        (None, "none were recorded"),
        ({"missing": "the profiler saw no kernel"}, "the profiler saw no kernel"),
        *((each, "they are damaged") for each in ({}, {"kernels": [[1]]})),
    ],
)
def test_a_run_without_kernel_times_is_said_to_have_none(stored, why, capsys):
    show_comparison(compare(run(10, stored), run(15, times(gelu=7))))
    assert f"the base has no kernel times: {why}" in capsys.readouterr().out


@pytest.mark.parametrize(
    "earlier", [EarlierResults(BASE), EarlierResults(history=[BASE] * 6 + [run(10.01, None)])]
)
def test_every_report_names_the_kernel(earlier, capsys):
    head = run(20, times(gelu=9, product=9))
    gate_report = judge(head, Rules(), earlier)
    show_comparison(compare(BASE, head))
    html = page(gate_report, Path()).partition('id="slowdowns"')[2].partition("<h2")[0]

    for text in (html, job_summary(gate_report), capsys.readouterr().out):
        assert text.index("triton_poi_fused_add_gelu_1") < text.index("nvjet")
    assert "nvjet&lt;b&gt;" in html


def test_a_slowdowns_report_gives_a_large_change_as_a_ratio():
    compared = compare(BASE, run(6000, times(gelu=5992)))
    report = slowdown_report(compared.breakdowns[0], compared)
    assert report.startswith("# Bert is 600.0x slower") and "%" not in report.replace("95%", "")
