import html

import pytest
from markdown_it import MarkdownIt

from inductor_rig.reporting.job_summary import STEP_SUMMARY_LIMIT, append_step_summary, job_summary
from support.reported import HOSTILE, judged, result, timed


def rendered(gate_report):
    return MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(job_summary(gate_report))


def test_the_verdict_the_totals_and_each_failures_command(tmp_path):
    results = [
        result("Bert"),
        result("T5", "timeout", "no result in 60 s"),
        timed("Bert", 0.5),
        timed("GPT", 2),
    ]
    text = job_summary(judged(tmp_path / "run", results))
    assert text.startswith("## ❌ Failed: 3 of 4 jobs passed, 1 failed\n")
    assert "| huggingface amp_bf16 inference xpu accuracy | 1/2 | 1 |  | ❌ failed |\n" in text
    assert "| huggingface amp_bf16 inference xpu performance | 2/2 |  | 1.00x over 2 | ✅ ok |\n" in text
    assert "**1 job: timeout:** no result in 60 s" in text
    assert "`inductor-rig repro --run run --models T5`" in text


@pytest.mark.parametrize(
    "name", [HOSTILE.replace("\x1b[31m\x07", ""), "a | b", "1. x", "# x", "__x__ ~~y~~ ![](z) \\"]
)
def test_outside_text_is_never_markup(tmp_path, name):
    def tags(text):
        return [part.partition(">")[0] for part in text.split("<")]

    hostile = rendered(judged(tmp_path / "a", [result(name, "crashed", name, suite=name)]))
    assert tags(hostile) == tags(rendered(judged(tmp_path / "b", [result("x", "crashed", "x")])))
    assert f"<li>{name} ({name} amp_bf16" in html.unescape(hostile)


def test_the_step_summary_is_appended_to_within_its_limit(tmp_path, monkeypatch):
    gate_report = judged(tmp_path / "run", [result("T5", "timeout")])
    append_step_summary(gate_report)
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(path := tmp_path / "step.md"))
    path.write_text("earlier")
    append_step_summary(gate_report)
    assert path.read_text() == f"earlier\n{job_summary(gate_report)}"
    for room, ending in [(300, "report.html.*\n"), (10, "xx")]:
        path.write_text("x" * (STEP_SUMMARY_LIMIT - room))
        append_step_summary(gate_report)
        assert path.stat().st_size <= STEP_SUMMARY_LIMIT
        assert path.read_text().endswith(ending)
        assert ("Failed: 0 of 1" in path.read_text()) == (room == 300)


def test_a_step_summary_that_cannot_be_written_is_only_a_warning(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / "absent/step.md"))
    append_step_summary(judged(tmp_path / "run", [result("Bert")]))
    assert "warning: cannot add to GITHUB_STEP_SUMMARY" in capsys.readouterr().err


@pytest.mark.parametrize("word", ["@name", "(@org/team)", "GH-1", "gh-22", "#12", "org/repo#3", ":tada:"])
def test_what_github_would_act_on_is_code_and_commands_stay_whole(tmp_path, word):
    gate_report = judged(tmp_path / "run", [result("a@b", "crashed", f"see {word} now")])
    assert f"see <code>{word}</code> now" in rendered(gate_report)
    assert "`inductor-rig repro --run run --models a@b`" in job_summary(gate_report)
