from dataclasses import replace
from pathlib import Path

import pytest

from inductor_rig.errors import InputError
from inductor_rig.results.histories import open_history
from inductor_rig.results.runs import Shard
from support.nights import ACCURACY, STACK, accuracy_csv, data_js, pytest_json, run, statuses, stored


def names(path, **given):
    return [each.name for each in open_history(Path(path), **given)]


def test_runs_go_by_recorded_time_and_else_by_name():
    stored(run(name="reports/a", started=200.0, a="pass"))
    stored(run(name="reports/b", started=100.0, a="pass"))
    for name in ("run_10", "run_9", "expected"):
        accuracy_csv(f"reports/{name}", a="pass")
    Path("reports/latest").symlink_to("a")
    Path("reports/empty").mkdir()
    assert names("reports") == ["run_9", "run_10", "b", "a"]


def test_each_saved_pytest_file_is_a_run():
    pytest_json("saved/Linux/1.json", when="2026-02-01T00:00:00", test_a=1)
    pytest_json("saved/Linux/2.json", when="2026-01-01T00:00:00+00:00", test_a=1)
    assert names("saved") == ["2.json", "1.json"]


def test_a_data_js_is_found_in_a_checkout_of_its_branch():
    data_js("pages/dev/bench/data.js", cpu=[1, 2], gpu=[1])
    assert names("pages", series="cpu") == ["c0", "c1"]
    with pytest.raises(InputError, match="Did you mean"):
        names("pages", series="cpus")


def test_one_run_is_not_a_history():
    with pytest.raises(InputError, match="one run"):
        names(stored(run(a="pass")))


def shards(night, started, **models):
    for index, (model, value) in enumerate(models.items()):
        shard = Shard(index, len(models), {ACCURACY.stem: len(models)})
        stored(run(name=f"{night}/shard{index}", started=started - index, shard=shard, **{model: value}))


def test_the_shards_in_a_folder_are_one_run_with_its_name():
    shards("nights/may/monday", 100, a="pass", b="pass")
    shards("nights/may/tuesday", 200, a="pass", b="OOM")
    stored(run(name="nights/wednesday/artifact/run", started=300, a="pass"))
    Path("nights/latest").symlink_to("may/tuesday/shard1")
    read = [each.read() for each in open_history(Path("nights"))]
    assert [(each.name, each.started, statuses(each)) for each in read] == [
        ("monday", 99, {"a": "pass", "b": "pass"}),
        ("tuesday", 199, {"a": "pass", "b": "OOM"}),
        ("wednesday", 300, {"a": "pass"}),
    ]


def test_runs_that_make_no_whole_stay_apart():
    stored(run(name="nights/monday/one", started=1, a="pass"))
    stored(run(name="nights/monday/two", started=2, stack=replace(STACK, name="other"), b="pass"))
    assert names("nights") == ["one", "two"]
