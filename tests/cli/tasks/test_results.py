import json
from pathlib import Path

import pytest

from inductor_rig.cli.options.gate import GATE_OPTIONS
from inductor_rig.errors import InputError
from inductor_rig.results.rules import Rules
from inductor_rig.results.runs import Shard
from support.nights import ACCURACY, accuracy_csv, performance_csv, run, stored

OPTIONS = {each.name: each for each in GATE_OPTIONS}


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
    for expected in ("[red]x", "+100.0%", "2 shared models: latency +41.4%", "(only in base): gone"):
        assert expected in shown.stdout
    plain = rig("compare", "--base", "base", "--head", "head", PYTHONIOENCODING="ascii")
    assert "(only in head): caf?" in plain.stdout
    [config] = json.loads(rig("compare", "--base", "base", "--head", "head", "--json").stdout)["configs"]
    assert [each["verdict"] for each in config["timings"]] == ["slower", "same"]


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
    assert OPTIONS[name].value(text) == value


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
        OPTIONS[name].value(text)
