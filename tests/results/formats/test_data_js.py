from pathlib import Path

import pytest

from inductor_rig.errors import InputError
from inductor_rig.results.formats.data_js import PREFIX, entry_run, parse_document, series_configs

PATH = Path("data.js")


@pytest.mark.parametrize("ending", ["", ";", "\n", ";\r\n"])
def test_the_document_keeps_its_order_whatever_follows_it(ending):
    document = parse_document(PREFIX + '{"lastUpdate": 1, "entries": {}, "repoUrl": "x"}' + ending, PATH)
    assert list(document) == ["lastUpdate", "entries", "repoUrl"]


@pytest.mark.parametrize(
    ("text", "message"),
    [("{}", "does not begin"), (f"\n{PREFIX}{{\n<<<<<<<", "line 3"), (PREFIX + "{}", "no field 'entries'")],
)
def test_a_damaged_history_is_never_taken_for_an_empty_one(text, message):
    with pytest.raises(InputError, match=message):
        parse_document(text, PATH)


@pytest.mark.parametrize(
    ("tool", "unit", "expected"),
    [
        ("pytest", "iter/sec", ("latency", 250, "lower")),
        ("go", "ns/op\t 4.000 widgets", ("latency", 4e-6, "lower")),
        ("customSmallerIsBetter", "s", ("latency", 4000, "lower")),
        ("customSmallerIsBetter", "MB", ("value", 4, "lower")),
        ("customBiggerIsBetter", "req/s", ("value", 4, "higher")),
    ],
)
def test_units_and_directions(tool, unit, expected):
    entry = {
        "commit": {"id": "abc"},
        "date": 5000,
        "tool": tool,
        "benches": [{"name": "b", "value": 4, "unit": unit}],
    }
    run = entry_run(entry, "Suite", series_configs({"Suite": [entry]}, PATH)["Suite"], PATH)
    assert [(name, m.value, m.better) for name, m in run.results[0].metrics.items()] == [expected]
    assert (run.name, run.started) == ("abc", 5)
