import shlex
from dataclasses import replace

import pytest

from inductor_rig.analysis.gates.judge import judge
from inductor_rig.cli.output.verdict import show_gate_report
from inductor_rig.results.load import open_run
from inductor_rig.results.rules import Rules
from inductor_rig.results.settings import ModelRecipe, ModelSettings, ReplaySettings
from inductor_rig.worker.corpus.protocol import ReplayParameters
from inductor_rig.worker.details.protocol import AuditSummary
from inductor_rig.workflows.gate import judge_run
from support.reported import HOSTILE, judged, result, stored, timed


@pytest.fixture
def screen(capsys, monkeypatch):
    monkeypatch.delenv("FORCE_COLOR", raising=False)

    def show(gate_report):
        show_gate_report(gate_report)
        return [" ".join(line.split()) for line in capsys.readouterr().out.splitlines() if line]

    return show


def commands(lines):
    return [line.removeprefix("run: ") for line in lines if line.startswith("run: ")]


def test_failures_first_and_the_verdict_last(screen, tmp_path):
    results = [result("Bert"), result("T5", "crashed", "signal 11"), result("GPT", "crashed", "signal 6")]
    label = "huggingface amp_bf16 inference xpu accuracy"
    assert screen(judged(tmp_path / "run", [*results, result("XLNet", "not_run")])) == [
        "2 jobs: crashed: signal …",
        *(f"- T5 {label}", "why: signal 11", "log: run/logs/1.log"),
        "run: inductor-rig repro --run run --models T5",
        *(f"- GPT {label}", "why: signal 6", "log: run/logs/2.log"),
        "run: inductor-rig repro --run run --models GPT",
        "1 job: not_run: the job was planned but has no result",
        *("- XLNet", "run: inductor-rig resume --run run"),
        "Configuration Passed Failed Missing Gates",
        f"{label} 1/4 2 1 incomplete",
        "Stack nightly: torch 2.13.0.",
        "Next: To get a verdict for the jobs that have none:",
        "inductor-rig resume --run run",
        "INCOMPLETE: 1 of 4 jobs passed, 2 failed, 1 without a verdict. Why: 1 of 4 jobs have no verdict.",
    ]


@pytest.mark.parametrize(
    ("others", "options"),
    [
        ([{"mode": "training"}], "--modes inference"),
        ([{"dtype": "amp_fp16"}, {"mode": "training"}], "--dtypes amp_bf16 --modes inference"),
        ([{"scenario": "performance"}], "--scenario accuracy"),
        ([{"stack": "old"}, {"variant": "dynamic"}], "--stack nightly --variant default"),
    ],
)
def test_the_command_names_exactly_one_job(screen, tmp_path, others, options):
    (tmp_path / "tasks.py").write_text("from inductor_rig.cli.program import namespace")
    results = [result("T5", "timeout"), *(result("T5", **each) for each in others), result("Bert", suite="x")]
    assert commands(screen(judged(tmp_path / "run", results))) == [
        f"invoke repro --run run --models T5 {options}"
    ]


def test_a_merged_shards_job_is_repeated_from_its_own_folder(screen, tmp_path):
    stored(tmp_path / "a", [result("Bert")])
    stored(tmp_path / "b", [result("T5", "timeout"), result("GPT", "not_run")])
    lines = screen(judge(open_run([tmp_path / "a", tmp_path / "b"]), Rules()))
    assert commands(lines) == ["inductor-rig repro --run b --models T5"]
    assert "log: b/logs/0.log" in lines


def test_stacks_stand_side_by_side(screen, tmp_path):
    results = [
        timed("Bert", 2, stack="new"),
        timed("Bert", 1.5, stack="old"),
        result("T5", "crashed", stack="old"),
    ]
    lines = screen(judged(tmp_path / "run", results))
    assert lines[lines.index("Configuration new old") + 1 :][:2] == [
        "huggingface amp_bf16 inference xpu accuracy 0/1: failed",
        "huggingface amp_bf16 inference xpu performance 1/1, 2.00x over 1: ok 1/1, 1.50x over 1: ok",
    ]


def test_what_is_new_outranks_what_is_known(screen, tmp_path):
    known = [result(model, "timeout") for model in ("a", "b")]
    stored(tmp_path / "base", [*known, result("broke"), result("mended", "crashed"), timed("slow", 2, 10)])
    run = stored(
        tmp_path / "run", [*known, result("broke", "crashed"), result("mended"), timed("slow", 1, 20)]
    )
    run = replace(run, stacks=(replace(run.stacks[0], versions={"torch": "2.14.0"}),))
    lines = screen(judge_run(run, Rules(baseline=str(tmp_path / "base"))))
    assert lines[0] == "1 job: crashed" and lines[1].endswith("(new failure)")
    label = "huggingface amp_bf16 inference xpu"
    assert lines[lines.index("What is new") + 1 :][:4] == [
        "stack torch: 2.13.0 → 2.14.0",
        f"new failure broke ({label} accuracy): pass → crashed",
        f"slower slow ({label} performance): +100.0%: latency 10 → 20 ms",
        f"fixed mended ({label} accuracy): crashed → pass",
    ]


def test_a_flood_of_failures_still_fits_a_screen(screen, tmp_path):
    lines = screen(judged(tmp_path / "run", [result(f"m{n}", "crashed", "no driver") for n in range(100)]))
    assert len(lines) < 95
    assert any(line.startswith("- 76 more: m24, m25") for line in lines)


def test_outside_text_is_neither_markup_nor_shell(screen, tmp_path):
    name = "[red]$(touch x); 'a'"
    lines = screen(judged(tmp_path / "a run", [result(name, "crashed", HOSTILE + "\nPASSED")]))
    assert shlex.split(commands(lines)[0]) == ["inductor-rig", "repro", "--run", "a run", "--models", name]
    assert lines[1].startswith(f"- {name}")
    assert not any("\x1b" in line or "\x07" in line or line.startswith("PASSED") for line in lines)


LONG_REASON = "RuntimeError: the launch went wrong" + ", and then more went wrong" * 20
KERNEL = "triton_poi_fused_" + "as_strided_" * 5 + "003cac2e075e"
MODEL = ModelSettings(recipe=ModelRecipe(source="huggingface"))
REPLAY = ReplaySettings(replay=ReplayParameters("corpus", "key", ()))


def with_settings(failure, settings):
    return replace(failure, job=replace(failure.job, settings=settings))


def after_many_notes(task, folder, results):
    """The last 24 lines of `gate`, in a report that is longer than that."""
    notes = [result(f"m{n}", details={"notes": [f"Note {n}."]}) for n in range(30)]
    stored(folder, [*results, *notes])
    lines = task("gate", "--run", folder).out.splitlines()[-24:]
    assert [line for line in lines if len(line) > 100 and "inductor-rig" not in line] == []
    return lines


@pytest.mark.parametrize(
    ("failure", "command"),
    [
        (with_settings(result("T5", "fail_to_run", LONG_REASON), MODEL), "explain --run run"),
        (
            with_settings(result(KERNEL, "fail_accuracy", LONG_REASON, suite="replay"), REPLAY),
            "explain --run run",
        ),
        (
            result("softmax", "fail_accuracy", LONG_REASON, suite="kernels"),
            "repro --run run --models softmax",
        ),
        (result("a.py::one", "test_failed", LONG_REASON, suite="t"), "repro --run run --models a.py::one"),
        (result("T5", "infra_error", LONG_REASON), "resume --run run"),
    ],
    ids=["model", "replay", "kernel", "unit test", "incomplete"],
)
def test_the_last_screen_says_what_failed_why_and_what_to_run(task, tmp_path, failure, command):
    lines = after_many_notes(task, tmp_path / "run", [failure])
    text = " ".join(" ".join(lines).split())
    assert f"- {failure.job.model} {failure.status} in " in text and f"why: {LONG_REASON[:100]}" in text
    assert text.count("Next: ") == 1 and lines[-3] == f"  inductor-rig {command}"
    assert lines[-1].startswith(("FAILED: 30 of 31", "INCOMPLETE: 30 of 31"))


def test_a_slowdown_is_repeated_and_a_lost_model_is_accepted(task, tmp_path):
    stored(tmp_path / "base", [timed("slow", 2, 10), timed("lost", 2, 10)])
    stored(tmp_path / "slower", [timed("slow", 1, 20), timed("lost", 2, 10)])
    stored(tmp_path / "fewer", [timed("slow", 2, 10)])
    slower, fewer = (task("gate", "--run", run, "--baseline", "base").out for run in ("slower", "fewer"))
    assert slower.splitlines()[-3] == "  inductor-rig repro --run slower --models slow --baseline base"
    assert fewer.splitlines()[-3].startswith("  inductor-rig accept --run fewer")
    assert fewer.count("inductor-rig accept") == 1


def test_the_last_line_gives_no_count_of_one_configuration_as_the_runs(screen, tmp_path):
    results = [result("Bert"), result("T5", "timeout", mode="training")]
    assert screen(judged(tmp_path / "run", results))[-1] == "FAILED: 1 of 2 jobs passed, 1 failed."


def test_a_wide_table_is_wrapped(task, tmp_path):
    variant = "dynamic_no_cudagraphs_freezing_max_autotune"
    results = [timed("Bert", 2, variant=variant), result("T5", "timeout"), result("GPT", "not_run")]
    stored(tmp_path / "run", results)
    out = task("gate", "--run", "run").out
    assert max(map(len, out.splitlines())) <= 100 and variant in out and "2.00x over 1" in out


def test_a_green_run_names_its_torch_and_its_audit(screen, tmp_path):
    audited = [result(name, details={"audit": AuditSummary("on", checked=7)}) for name in ("Bert", "T5")]
    assert screen(judged(tmp_path / "run", audited))[-2:] == [
        "Stack nightly: torch 2.13.0. The audit checked 14 kernels of 2 jobs, and found none wrong.",
        "PASSED: 2 of 2 jobs passed.",
    ]


@pytest.mark.parametrize("name", [" T5", "T5[a] ", "\u00a0=T5\u3000"])
def test_a_name_keeps_its_outer_spaces(task, tmp_path, name):
    stored(tmp_path / "run", [result("Bert"), result(name, "crashed"), result(name.strip())])
    *_, option, pattern = shlex.split(task("gate", "--run", "run").out.splitlines()[-3])
    assert task("accept", "--run", "run", "--baseline", "kept", "--models", "Bert", option, pattern).code == 0
    assert task("gate", "--run", "run", "--baseline", "kept").code == 0
