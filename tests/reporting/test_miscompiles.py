"""What the reports say of the known miscompiles, on one stack and on a matrix."""

from dataclasses import replace

import pytest

from inductor_rig.analysis.gates.judge import judge
from inductor_rig.analysis.miscompiles import presence_in
from inductor_rig.cli.output.verdict import show_gate_report
from inductor_rig.reporting.reports import write_reports
from inductor_rig.results.miscompiles import KnownFailure, Miscompile
from inductor_rig.results.settings import ModelSettings
from support.reported import result, stored

ADDRESS = "https://github.com/pytorch/pytorch/issues/197895"
WRONG_OUTPUT = KnownFailure(tensor="output", score=3000)
RAISES = KnownFailure(statuses=("fail_to_run",), symptom="RuntimeError", message="pattern")
VERSIONS = {"a": "2.13.0+cpu", "b": "2.9.1", "c": "2.11.0", "d": "2.14.0.dev20260901"}


def ended(status, score=None, reason="", name="case", stack="a", **details):
    metrics = {"score": score} if score else {}
    plain = result(name, status, reason, metrics=metrics, details=details, stack=stack)
    miscompile = Miscompile(title="One too high.", addresses=(ADDRESS,), failure=WRONG_OUTPUT)
    return replace(plain, job=replace(plain.job, settings=ModelSettings(miscompile=miscompile)))


@pytest.mark.parametrize(
    ("known", "found", "presence"),
    [
        (WRONG_OUTPUT, ended("fail_accuracy", 2000, worst_tensor="output"), "present"),
        (WRONG_OUTPUT, ended("fail_accuracy", 20, worst_tensor="output"), "other_failure"),
        (WRONG_OUTPUT, ended("fail_accuracy", worst_tensor="output"), "other_failure"),
        (WRONG_OUTPUT, ended("fail_accuracy", 2000, worst_tensor="weight.grad"), "other_failure"),
        (
            WRONG_OUTPUT,
            ended("fail_accuracy", 2000, worst_tensor="output", symptom="aliasing"),
            "other_failure",
        ),
        (WRONG_OUTPUT, ended("model_fail_to_load"), "other_failure"),
        (WRONG_OUTPUT, ended("pass"), "absent"),
        (WRONG_OUTPUT, ended("pass", not_judged=["eager is too far off"]), "not_judged"),
        (WRONG_OUTPUT, ended("pass_due_to_skip"), "not_judged"),
        (WRONG_OUTPUT, ended("infra_error"), "not_judged"),
        (KnownFailure(is_unbounded=True), ended("fail_accuracy"), "present"),
        (KnownFailure(is_unbounded=True), ended("fail_accuracy", 50), "other_failure"),
        (KnownFailure(call=3), ended("fail_accuracy", worst_call=1), "other_failure"),
        (RAISES, ended("fail_to_run", reason="no pattern found", symptom="RuntimeError"), "present"),
        (RAISES, ended("fail_to_run", reason="no compiler", symptom="RuntimeError"), "other_failure"),
    ],
)
def test_only_the_known_failure_is_the_fault_and_only_a_pass_is_its_absence(known, found, presence):
    assert presence_in(found, known) == presence


def test_a_matrix_says_which_release_fixed_or_broke_each(tmp_path, capsys):
    # In the order of the releases: b, c, a, d.
    histories = {"mended": "ww..", "spoilt": "..ww", "unclear": "wx..", "hidden": "wwxx"}
    statuses = {"w": "fail_accuracy", "x": "crashed", ".": "pass"}
    results = [
        ended(statuses[letter], 3000, name=name, stack=stack, worst_tensor="output")
        for name, letters in histories.items()
        for stack, letter in sorted(zip("bcad", letters, strict=True))
    ]
    run = stored(tmp_path / "run", results)
    run = replace(run, stacks=[replace(each, versions={"torch": VERSIONS[each.name]}) for each in run.stacks])
    gate_report = judge(run, run.plan.rules)

    assert {case["name"]: case["changes"] for case in gate_report.as_json()["miscompiles"]} == {
        "mended": [{"change": "fixed", "before": "c", "after": "a", "unknown": []}],
        "spoilt": [{"change": "broken", "before": "c", "after": "a", "unknown": []}],
        "unclear": [{"change": "fixed", "before": "b", "after": "a", "unknown": ["c"]}],
        "hidden": [],
    }
    write_reports(gate_report, run.path)
    show_gate_report(gate_report)
    files = [(run.path / name).read_text().replace("\\", "") for name in ("summary.md", "report.html")]
    for text in (" ".join(capsys.readouterr().out.split()), *files):
        assert ADDRESS in text
        assert "in c (torch 2.11.0) or a (torch 2.13.0+cpu), after b (torch 2.9.1)" in text
        assert "on a (torch 2.13.0+cpu): 1 present, 2 absent, 1 failing for another reason" in text
