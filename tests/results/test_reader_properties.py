import contextlib
import csv
import io
import json

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from inductor_rig.errors import InputError
from inductor_rig.results.formats.config_names import UNSPECIFIED
from inductor_rig.results.formats.harness_csv import read_harness_csv
from inductor_rig.results.histories import open_history
from inductor_rig.results.load import open_run
from inductor_rig.workflows.gate import judge_run
from inductor_rig.workflows.trend import find_trend
from support.nights import data_js, pytest_json, written

seeded = settings(
    derandomize=True, database=None, deadline=None, max_examples=150, suppress_health_check=list(HealthCheck)
)
HEADER = ["dev", "name", "batch_size", "speedup", "abs_latency"]
timings = st.integers(1, 10**8).map(lambda number: number / 10_000)
models = st.dictionaries(
    st.sampled_from(["a", "B_2", "org/m-0.5", "é", "x,y", "<b>"]), st.tuples(timings, timings), min_size=1
)


@seeded
@given(models=models, data=st.data())
def test_a_spreadsheet_changes_nothing(models, data):
    def pick(*choices):
        return data.draw(st.sampled_from(choices))

    delimiter, mark = pick(",.", ";,", ";.", "\t.", "\t,", ",,")
    order, pad, case = (
        data.draw(st.permutations(range(5))),
        pick("", " "),
        pick(str.lower, str.upper, str.title),
    )
    rows = [
        ["cuda", name, "8", *(f"{x:.4f}".replace(".", mark) for x in pair)] for name, pair in models.items()
    ]
    text = io.StringIO()
    quoting, ending = pick(csv.QUOTE_MINIMAL, csv.QUOTE_ALL), pick("\n", "\r\n", "\r")
    writer = csv.writer(text, delimiter=delimiter, quoting=quoting, lineterminator=ending)
    writer.writerows(pick([], [["Nightly results, week 3"], []]))
    for row in [list(map(case, HEADER)), *rows]:
        writer.writerow([pad + row[index] + pad for index in order] + pick([], ["", ""]))
        writer.writerows(pick([], [[]], [[""] * 5]))
    path = written("in.csv", text.getvalue(), pick("utf-8", "utf-8-sig", "utf-16", "cp1252"))
    found = {
        r.job.model: (r.value("speedup"), r.value("latency")) for r in read_harness_csv(path, UNSPECIFIED)
    }
    assert found == models


@seeded
@given(
    st.lists(st.sampled_from(["pass", "fail_accuracy", "pass_due_to_skip", "0.0", "", "timeout"]), min_size=1)
)
def test_only_unanimous_rows_pass(cells):
    text = "dev,name,batch_size,accuracy\n" + "".join(f"cuda,m,4,{cell}\n" for cell in cells)
    [result] = read_harness_csv(written("in.csv", text), UNSPECIFIED)
    assert (result.status == "pass") == (set(cells) == {"pass"})


cells = st.sampled_from(
    [*HEADER, "accuracy", "tag", "float32", "cuda", "pass", "0", "1,5", "1e999", "nan", '"', "", "²"]
)


@seeded
@given(
    st.lists(st.lists(cells, max_size=8).map(",".join), max_size=5), st.sampled_from(["", ",".join(HEADER)])
)
def test_any_table_is_judged_or_refused(lines, header):
    with contextlib.suppress(InputError):
        run = open_run([written("in.csv", "\n".join([header, *lines]))])
        assert json.dumps(judge_run(run, run.plan.rules).as_json(), allow_nan=False)


def damaged(document, data):
    """`document` with one value, at any depth, replaced."""
    if isinstance(document, dict | list) and document and data.draw(st.integers(0, 5)):
        key = data.draw(
            st.sampled_from(list(document) if isinstance(document, dict) else range(len(document)))
        )
        document[key] = damaged(document[key], data)
        return document
    return data.draw(
        st.sampled_from([None, True, -1, 0, 1e308, 1e-320, float("nan"), "", "x/y", [], [1], {}])
    )


@seeded
@given(st.data())
def test_any_pytest_json_is_judged_or_refused(data):
    document = damaged(json.loads(pytest_json("in.json", test_a=0.1).read_text()), data)
    with contextlib.suppress(InputError):
        run = open_run([written("in.json", json.dumps(document))])
        assert all(
            0 < metric.value < float("inf") for each in run.results for metric in each.metrics.values()
        )


@seeded
@given(st.data())
def test_any_data_js_is_read_or_refused(data):
    prefix, _, text = data_js("data.js", cpu=[1, 1, 1, 2, 2, 2]).read_text().partition("=")
    path = written("data.js", f"{prefix}= {json.dumps(damaged(json.loads(text), data))}")
    with contextlib.suppress(InputError):
        found, notes = find_trend(path, UNSPECIFIED, None, None)
        assert len(found.runs) + len(notes) == len(open_history(path))
        assert json.dumps(found.as_json(), allow_nan=False)
