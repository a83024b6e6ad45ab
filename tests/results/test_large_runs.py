"""The compact form of a large run. Here a run is large from three jobs on."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from inductor_rig import limits
from inductor_rig.errors import InputError
from inductor_rig.results import runs
from inductor_rig.results.journal import open_journal, read_run
from inductor_rig.results.load import open_run
from inductor_rig.results.runs import Shard
from support.large_runs import CONFIG, case, names, stored
from support.planned import planned, suite_file

ODD = ['a.py::t[x|y;z\t"q", =1]', "a.py::t[x|y;z]", "a.py::t[é|\n;]", "a.py::t", "#b.py::t[*]", "program-7"]


@pytest.fixture(autouse=True)
def _large_from_three(monkeypatch):
    monkeypatch.setattr(runs, "LARGE", 2)


def lines(folder):
    return [json.loads(line) for line in Path(folder, "results.jsonl").read_text().splitlines()]


@pytest.mark.parametrize(("count", "version"), [(2, 1), (9, 2)])
def test_a_run_comes_back_as_it_was_stored(count, version):
    models = ["a.py::t[\udc80]", *ODD, "a.py::last", "z.py::t"][:count]
    results = [case(name, gpu=f"cuda:{index % 2}") for index, name in enumerate(models)]
    results.append(
        case(models[0], "crashed", "signal 11", compiler_variables={"TRITON_X": "1"}, exit_code=-11)
    )
    run = read_run(stored("run", results))
    assert run.results == tuple(results)
    assert [(job.model, job.settings) for job in run.plan.jobs] == [
        (each.job.model, each.job.settings) for each in results[:-1]
    ]
    assert json.loads(Path("run/run.json").read_text())["format"] == version


def test_only_the_place_and_the_toolchain_are_left_out_of_later_lines():
    first, second, _ = lines(stored("run", list(map(case, names(3)))))
    assert first.keys() - second.keys() == {"host", "card", "hardware"}
    assert (first["context"], second["context"], list(second["details"])) == (0, 0, ["usage"])


def test_a_resumed_run_keeps_the_contexts_of_both_parts():
    results = list(map(case, names(3)))
    later = [replace(each, host="other") for each in results]
    with open_journal(stored("run", results)) as journal:
        for each in later:
            journal.append(each)
    assert read_run(Path("run")).results == (*results, *later)


def test_a_line_whose_context_is_gone_is_damage():
    journal = stored("run", list(map(case, names(3)))) / "results.jsonl"
    journal.write_text(journal.read_text().partition("\n")[2])
    with pytest.raises(InputError, match="line 1 is damaged: no earlier line has the context 0"):
        read_run(Path("run"))


@pytest.mark.parametrize(
    ("key", "value"), [("started", "x"), ("intervals", [["shared", 1, None]]), ("details", {"usage": 1})]
)
def test_each_line_is_checked_though_an_earlier_one_was_like_it(key, value):
    *whole, last = lines(stored("run", list(map(case, names(3)))))
    Path("run/results.jsonl").write_text("".join(f"{json.dumps(x)}\n" for x in (*whole, last | {key: value})))
    with pytest.raises(InputError, match="line 3 is damaged"):
        read_run(Path("run"))


def shard(folder, index, models):
    others = tuple(case(name).job for name in models[1 - index :: 2])
    whole = Shard(index, 2, {CONFIG.stem: len(models)})
    return stored(folder, list(map(case, models[index::2])), day=1, shard=whole, other_shards=others)


def test_shards_name_only_their_own_jobs_and_still_notice_a_gap_or_another_plan():
    first, second = shard("a", 0, names(6)), shard("b", 1, names(6))
    assert read_run(first).plan.other_shards == ()
    assert open_run([first, second]).gaps == ()
    assert open_run([first]).gaps == ("missing shard 1/2, with 3 of the plan's jobs",)
    other = shard("c", 1, [*names(6)[:5], "other.py::t"])
    assert open_run([first, other]).gaps == ("a and c are shards of different plans",)


def test_pruning_keeps_the_rows_of_a_missing_shard(task):
    assert task("accept", "--run", stored("whole", list(map(case, names(6)))), "--baseline", "t").code == 0
    assert task("accept", "--run", shard("a", 0, names(6)), "--baseline", "t", "--prune").code == 0
    assert sorted(job.model for job in open_run([Path("t")]).plan.jobs) == names(6)


def test_any_name_can_be_accepted_and_gated(task):
    failing = [case(name, "fail_to_run") for name in ODD]
    assert task("accept", "--run", stored("one", [*failing, case("ok")]), "--baseline", "t").code == 0
    assert task("gate", "--run", stored("two", [*failing, case("ok")], 1), "--baseline", "t").code == 0
    assert task("gate", "--run", stored("three", [*failing[1:], case("ok")], 2), "--baseline", "t").code == 4


def test_the_csv_of_unit_tests_is_written_only_outside_the_runs_own_folder(task):
    stored("run", list(map(case, names(3))))
    for folder in ("run", "elsewhere"):
        assert task("summary", "--run", "run", "--to", folder).code == 0
    assert [path.parts[0] for path in Path().rglob("*.csv")] == ["elsewhere"]


def test_more_jobs_than_the_limit_are_refused(monkeypatch):
    suite_file("A", "B", "C")
    monkeypatch.setattr(limits, "JOBS", 3)
    folder = planned("run")
    monkeypatch.setattr(limits, "JOBS", 2)
    with pytest.raises(InputError, match=r"3 jobs\. The limit of a run, with its shards, is 2"):
        planned("more", shard=(0, 3))
    with pytest.raises(InputError, match="limit of 2 jobs"):
        read_run(folder)
