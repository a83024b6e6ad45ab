"""Stored findings on the screen, the page, the summary and the bug report."""

import json
from dataclasses import replace

import pytest

from inductor_rig.cli.output.verdict import show_gate_report
from inductor_rig.errors import InputError
from inductor_rig.reporting.bug_report import bug_report
from inductor_rig.reporting.findings import project_of
from inductor_rig.reporting.reports import write_reports
from inductor_rig.results.findings import (
    ExperimentOutcome,
    Finding,
    Stage,
    folder_of,
    read_finding,
    write_finding,
)
from inductor_rig.results.settings import ModelRecipe, ModelSettings
from inductor_rig.stacks.lock.locked import InputFiles, LockedComponent, LockedStack, Patches
from inductor_rig.worker.explain.protocol import Evidence
from support.reported import CONFIG, HOSTILE, TRITON, judged, result

RACE = Evidence(
    "race",
    "triton_red_fused_cat_native_layer_norm_1",
    operators=["cat", "var_mean"],
    module="blocks.0.norm1",
    description="at [3] it gives 7 for 0.25",
    has_reproducer=True,
    code="def forward(x):\n    return x",
    has_kernel_reproducer=True,
    kernel_output="XBLOCK=1: wrong in 9 of 20 launches",
)


def failed(model, status="fail_accuracy"):
    plain = result(model, status, "output is wrong")
    return replace(
        plain,
        job=replace(plain.job, settings=ModelSettings(recipe=ModelRecipe(source="file"))),
        hardware="Max 1100",
    )


def finding(model, evidence=RACE, stage=Stage.KERNEL, **fields):
    trials = (ExperimentOutcome(Stage.INDUCTOR_PASSES, "pass"),)
    return Finding(CONFIG, model, "fail_accuracy", "output is wrong", stage, evidence, trials, **fields)


@pytest.fixture
def views(tmp_path, capsys):
    """The screen, the summary and the page of a run with these findings."""

    def show(results, findings=(), damage=None):
        gate_report = judged(tmp_path / "run", results)
        for each in findings:
            write_finding(tmp_path / "run", each)
        if damage:
            (folder_of(tmp_path / "run", findings[0].job) / "finding.json").write_text(damage)
        write_reports(gate_report, tmp_path / "run")
        show_gate_report(gate_report)
        files = [(tmp_path / "run" / name).read_text() for name in ("summary.md", "report.html")]
        return [capsys.readouterr().out, *files]

    return show


def test_a_red_run_offers_the_command(views):
    for text in views([failed("DeiT"), result("Bert")]):
        assert "inductor-rig explain --run run" in text


def test_nothing_is_offered_for_what_cannot_be_explained(views):
    for text in views([failed("T5", "OOM"), result("Upstream", "fail_accuracy")]):
        assert "explain --run" not in text


def test_one_cause_is_shown_once_and_the_rest_is_still_offered(views):
    first = finding("DeiT")
    results = [failed(name) for name in ("DeiT", "ViT", "GPT", "Slow")]
    findings = [
        first,
        finding("ViT").sharing(first),
        finding("Slow", Evidence(), Stage.UNKNOWN, cut_short=True),
    ]
    for text in views(results, findings):
        assert text.count(RACE.kernel) == 1
        assert all(word in text for word in ("a race", "blocks.0.norm1", "kernel.py", "none could be made"))
        assert "explain --run run --models GPT,Slow" in text


def test_outside_text_stays_text(views, tmp_path):
    evidence = replace(RACE, kernel=HOSTILE, module=HOSTILE, description=HOSTILE, code=f"```\n{HOSTILE}")
    screen, summary, page = views([failed(HOSTILE)], [finding(HOSTILE, evidence)])
    assert "\x1b" not in screen + summary + page
    assert "<script>document" not in page
    assert "<script>" not in summary.partition("### Findings")[2].replace("\\<script\\>", "")
    assert [each.parent for each in tmp_path.glob("run/explain/*")] == [tmp_path / "run" / "explain"]


@pytest.mark.parametrize("damage", ["{", "[]", '{"format": 1}', '{"format": 2}'])
def test_a_damaged_finding_costs_no_report(views, damage):
    for text in views([failed("DeiT")], [finding("DeiT")], damage):
        assert "finding.json" in text
        assert "explain --run run" in text


def test_a_finding_is_read_back_whole_and_only_for_its_job(tmp_path):
    stored = finding("ViT").sharing(finding("DeiT"))
    write_finding(tmp_path, stored)
    assert read_finding(tmp_path, stored.job) == stored
    path = folder_of(tmp_path, stored.job) / "finding.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"model": "GPT"}))
    with pytest.raises(InputError, match="another job"):
        read_finding(tmp_path, stored.job)


def test_the_report_has_what_a_maintainer_asks_for(tmp_path):
    run, found = judged(tmp_path / "run", [failed("DeiT"), failed("ViT")]).run, finding("DeiT")
    write_finding(run.path, found)
    for name in ("reproducer.py", "reproducer.pt", "kernel.py", "kernel.ttgir"):
        (folder_of(run.path, found.job) / name).touch()
    report = bug_report(run, found, [finding("ViT")])
    assert report.startswith("# torch.compile gives a wrong result for cat, var_mean on xpu\n")
    expected = (
        RACE.description,
        RACE.code,
        RACE.kernel_output,
        "| torch | 2.13.0 |",
        TRITON,
        "Max 1100",
        "ViT",
    )
    assert [each for each in expected if each not in report] == []
    assert "Attach `reproducer.py`, `reproducer.pt`" in report
    assert "Attach `kernel.py`, `kernel.ttgir`" in report


@pytest.mark.parametrize(
    ("stage", "evidence", "project"),
    [
        (Stage.KERNEL, RACE, "pytorch/pytorch (module: inductor)"),
        (Stage.KERNEL, replace(RACE, kind="some_configs"), "intel/intel-xpu-backend-for-triton"),
        (Stage.DYNAMO, RACE, "pytorch/pytorch (module: dynamo)"),
        (Stage.KERNEL, replace(RACE, carried=["mine.py"]), "mine.py"),
        (Stage.EAGER, Evidence(), "the model"),
    ],
)
def test_the_project_that_it_belongs_to(stage, evidence, project):
    assert project_of(finding("DeiT", evidence, stage)).startswith(project)


def test_the_report_names_what_was_done_to_torch(tmp_path):
    torch = LockedComponent(
        "torch",
        commit="c" * 40,
        patches=(Patches("/fixes/fuse.patch", "a" * 64),),
        post_install=("python", "fix.py"),
        post_install_inputs=(InputFiles("/fixes/fix.py", "b" * 64),),
    )
    stack = LockedStack(CONFIG.stack, "3.11", "xpu", {"torch": torch}).record()
    run = replace(judged(tmp_path / "run", [failed("DeiT")]).run, stacks=(stack,))
    report = bug_report(run, finding("DeiT"), [])
    expected = ("c" * 40, f"fuse.patch ({'a' * 12})", "python fix.py", f"fix.py ({'b' * 12})")
    assert [text for text in expected if text not in report] == []


def test_the_report_has_the_short_script_whole_and_no_path_of_this_host(tmp_path):
    output = (
        'File "/home/ann lee/venv/lib/python3.11/site-packages/torch/fx/graph.py", line 3\n'
        "g++ /tmp/torchinductor_ann/ab/kernel.cpp -I/home/ann/include/python -o a/b, see https://pytorch.org/docs/x"
    )
    script = "import torch\nprint(1 /2/ 3)\n"
    evidence = replace(RACE, script=script, source="/home/ann lee/models/mine.py:13", output=output)
    found = replace(finding("DeiT", evidence), reason="OSError: cannot read /home/ann/data/weights.pt")
    report = bug_report(judged(tmp_path / "run", [failed("DeiT")]).run, found, [])
    assert f"```python\n{script}```" in report and "Attach `reproducer.py`" not in report
    assert [word for word in ("/home", "/tmp", "ann ", "_ann", "lee") if word in report] == []
    kept = ('"torch/fx/graph.py"', "g++ kernel.cpp", "-o a/b", "https://pytorch.org/docs/x", "| mine.py:13 |")
    assert [part for part in kept if part not in report] == []


def test_in_a_matrix_a_finding_names_its_stack_and_explain_takes_one(views, task):
    old, failure = replace(CONFIG, stack="old"), failed("DeiT")
    results = [replace(failure, job=replace(failure.job, config=old)), result("DeiT", stack="new")]
    screen, summary, _ = views(results, [replace(finding("DeiT"), config=old)])
    assert f"{CONFIG.label} on old: fail_accuracy" in screen and "on old: fail" in summary
    assert "nothing to explain" in task("explain", "--run", "run", "--stack", "new").out
    unknown = task("explain", "--run", "run", "--stack", "newer")
    assert (unknown.code, "Did you mean new?" in unknown.err) == (2, True)
