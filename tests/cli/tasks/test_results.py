import json
from dataclasses import replace
from pathlib import Path

import pytest

from inductor_rig.cli.options.gate import RuleArguments
from inductor_rig.errors import InputError
from inductor_rig.results.rules import Rules
from inductor_rig.results.runs import Shard
from support.nights import (
    ACCURACY,
    PERFORMANCE,
    STACK,
    accuracy_csv,
    compiled,
    overhead_csv,
    performance_csv,
    result,
    run,
    stored,
)

OPTIONS = {each.name: each for each in RuleArguments.options()}


def test_an_equal_pass_count_is_red_until_it_is_accepted(rig):
    accuracy_csv("monday", a="pass", b="OOM")
    accuracy_csv("tuesday", a="fail_accuracy", b="pass")
    red = rig("gate", "--run", "tuesday", "--baseline", "monday")
    assert (red.returncode, "new failure: a" in red.stdout) == (4, True)
    assert "would change" in rig("accept", "--run", "tuesday", "--dry-run").stdout
    assert not Path("reports").exists()
    assert rig("accept", "--run", "tuesday", "--reason", "known", "--expires", "30d").returncode == 0
    assert rig("gate", "--run", "tuesday", "--baseline", "reports/expected").returncode == 0
    assert "+ b,OOM" in rig("accept", "--run", "monday").stdout


def test_shards_are_judged_together_by_the_plans_gates(rig):
    for index, models in enumerate([{"a": "pass"}, {"b": "OOM"}]):
        stored(
            run(name=f"s{index}", shard=Shard(index, 2, {ACCURACY.stem: 2}), rules=Rules({"": 1}), **models)
        )
    whole = rig("gate", "--run", "s0", "--run", "s1", "--json")
    assert (whole.returncode, json.loads(whole.stdout)["configs"][0]["models"]) == (
        0,
        {"a": "pass", "b": "OOM"},
    )
    assert rig("gate", "--run", "s0", "--run", "s1", "--min-pass", "2").returncode == 4
    assert rig("gate", "--run", "s0").returncode == 5
    mistyped = rig("gate", "--run", "s0", "--min-pass", "trainig=1")
    assert (mistyped.returncode, "Did you mean training" in mistyped.stderr) == (2, True)


def test_merged_runs_each_keep_their_own_gates(rig):
    stored(run(name="base", m=10))
    stored(run(name="checked", rules=Rules({"": 2}), a="pass", b="pass", c="OOM"))
    stored(run(name="timed", rules=Rules(baseline="base"), m=20))
    for task, first, second in (("gate", "checked", "timed"), ("summary", "timed", "checked")):
        judged = json.loads(rig(task, "--run", first, "--run", second, "--json").stdout)
        assert {(c["config"]["scenario"], c["message"], c["exit_code"]) for c in judged["checks"]} == {
            ("accuracy", "2 of 3 passed; at least 2 must", 0),
            ("performance", "no new failure and no lost coverage", 0),
            ("performance", "slower: m +100.0%", 4),
        }
        assert (judged["verdict"], [each["model"] for each in judged["timings"]]) == ("failed", ["m"])
    performance_csv("slow", m=20)
    assert rig("gate", "--run", "checked", "--run", "timed", "--baseline", "slow").returncode == 0


def test_compare_reports_and_does_not_gate(rig):
    performance_csv("base", **{"[red]x\x1b[2J": 10, "same": 10, "gone": 10})
    performance_csv("head", **{"[red]x\x1b[2J": 20, "same": 10, "café": 1})
    shown = rig("compare", "--base", "base", "--head", "head")
    assert (shown.returncode, "\x1b" in shown.stdout) == (0, False)
    for expected in ("[red]x", "+100.0%", "2 shared models: latency +41.4%", "gone: pass → absent"):
        assert expected in shown.stdout
    plain = rig("compare", "--base", "base", "--head", "head", PYTHONIOENCODING="ascii")
    assert "caf?: absent ? pass" in plain.stdout
    [config] = json.loads(rig("compare", "--base", "base", "--head", "head", "--json").stdout)["configs"]
    assert [each["verdict"] for each in config["timings"]] == ["slower", "same"]


def test_compare_shows_compile_time_memory_and_fallbacks(rig):
    overhead_csv("base", slow=(30, 2, 0), large=(30, 2, 0), same=(30, 2, 1))
    overhead_csv("head", slow=(60, 2, 0), large=(30, 3, 2), same=(33, 2.05, 1))
    shown = rig("compare", "--base", "base", "--head", "head")
    rows = [" ".join(line.split()) for line in shown.stdout.splitlines()]
    assert shown.returncode == 0
    assert "slow compile time 30 s 60 s +100.0% slower" in rows
    assert "large peak memory 2 GB 3 GB +50.0% larger" in rows
    assert [row for row in rows if "fallbacks" in row] == [
        "note fallbacks_to_eager of large rose from 0 to 2"
    ]
    [config] = json.loads(rig("compare", "--base", "base", "--head", "head", "--json").stdout)["configs"]
    assert [(each["model"], each["verdict"]) for each in config["compile_time"]] == [
        ("slow", "slower"),
        ("same", "same"),
        ("large", "same"),
    ]
    assert config["geomean_memory_ratio"] == pytest.approx((1.5 * 1.025) ** (1 / 3))


def matrix(*names):
    """Every stack after the first breaks one model and makes another slower in every way."""
    results = []
    for index, name in enumerate(names):
        worse = 2 if index else 1
        results += [
            result("breaks", "fail_accuracy" if index else "pass", replace(ACCURACY, stack=name)),
            compiled("m", 30 * worse, worse, config=replace(PERFORMANCE, stack=name), latency=10 * worse),
        ]
    stacks = (replace(STACK, name=name, versions={"torch": f"2.{13 + n}"}) for n, name in enumerate(names))
    return stored(replace(run(*results, name=f"matrix{len(names)}"), stacks=tuple(stacks)))


def test_two_stacks_of_one_run_are_compared(rig):
    two, three = matrix("old", "new"), matrix("old", "new", "next")
    shown = rig("compare", "--run", two).stdout
    for expected in ("matrix2: old -> new", "torch: 2.13 → 2.14", "pass → fail_accuracy", "2 GB"):
        assert expected in shown
    back = json.loads(
        rig("compare", "--run", three, "--base-stack", "next", "--head-stack", "old", "--json").stdout
    )
    assert back["stack_changes"] == [{"component": "torch", "before": "2.15", "after": "2.13"}]
    assert [each["geomean_ratio"] for each in back["configs"]] == [None, pytest.approx(0.5)]
    for words, message in [
        (("--run", three), "has 3 stacks: old, new, next"),
        (("--run", two, "--head-stack", "nwe"), "Did you mean new?"),
        (("--run", two, "--base", two), "takes no --base"),
        ((), "--base is required"),
    ]:
        refused = rig("compare", *words)
        assert (refused.returncode, message in refused.stderr) == (2, True)


def test_a_matrix_ends_with_what_differs_between_its_stacks(rig):
    shown = rig("summary", "--run", matrix("old", "new"), "--to", "out").stdout
    for text in (shown, Path("out/summary.md").read_text(), Path("out/report.html").read_text()):
        section = text.partition("What differs from old to new")[2]
        for move in ("2.13 → 2.14", "pass → fail_accuracy", "latency 10 → 20", "time 30 → 60 s", "1 → 2 GB"):
            assert move in section


def test_trend_fits_a_screen_with_the_newest_first(rig):
    for night in range(46):
        seconds = {f"m{n}": (30 if night < 4 + n else 90 if n == 3 else 45, 1, 0) for n in range(38)}
        overhead_csv(f"history/run_{night}", **seconds)
    trend = ("trend", "--history", "history", "--metric", "compile_time")
    lines = rig(*trend, LINES="24").stdout.splitlines()
    assert (len(lines) < 24, lines[0].split()) == (True, ["run_41", "1", "slower", "+50.0%", "m37"])
    assert any(line.endswith(" m3") for line in lines)
    assert "38 events (38 slower) in compile time" in lines[-1]
    assert rig(*trend, "--all").stdout.count("1 model slower") == 38
    narrowed = json.loads(rig(*trend, "--models", "m1,m2?", "--json").stdout)
    assert list(narrowed) == ["runs", "changes", "events", "vanished", "notes"]
    assert [each["model"] for each in narrowed["changes"]] == ["m1", *(f"m{n}" for n in range(20, 30))]
    assert "Unknown model" in rig(*trend, "--models", "absent").stderr
    performance_csv("unmeasured/run_1", m=10)
    assert "records memory" in rig("trend", "--history", "unmeasured", "--metric", "memory").stderr


def test_trend_lists_each_model_under_one_event(rig):
    for index in range(12):
        performance_csv(f"history/run_{index}", **dict.fromkeys("abc", 10 if index < 7 else 12))
    changes = json.loads(rig("trend", "--history", "history", "--json").stdout)["changes"]
    assert [(c["model"], c["run"], c["kind"], c["event"]) for c in changes] == [
        (m, "run_7", "slower", 1) for m in "abc"
    ]
    assert {"stack", "suite", "dtype", "mode", "device", "scenario", "variant"} <= set(changes[0])
    assert "the whole suite moved (3 of 3)" in rig("trend", "--history", "history").stdout


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("min_pass", "45", {"": 45}),
        ("min_pass", "inference=45, amp_fp16.training=0,", {"inference": 45, "amp_fp16.training": 0}),
        ("alert_threshold", "200%", 2.0),
        ("min_captured", "95%", 0.95),
    ],
)
def test_values(name, text, value):
    assert OPTIONS[name].parsed(text) == value


@pytest.mark.parametrize(
    ("name", "text"),
    [
        *(("min_pass", text) for text in ("-1", "4.5", "training", "training=1,training=2", ",", "")),
        *(("history", text) for text in ("x" * 300, "~no-such-user/x")),
        *(("alert_threshold", text) for text in ("2", "10%", "nan%", "%")),
    ],
)
def test_bad_values(name, text):
    with pytest.raises(InputError, match=OPTIONS[name].flag):
        OPTIONS[name].parsed(text)
