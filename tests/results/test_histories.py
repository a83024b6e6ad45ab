from pathlib import Path

import pytest

from inductor_rig.errors import InputError
from inductor_rig.results.histories import open_history
from support.nights import accuracy_csv, data_js, pytest_json, run, stored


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
