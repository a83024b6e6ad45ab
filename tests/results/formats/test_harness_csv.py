"""Every file here is made up, in the shapes that the harness has written over the years."""

import pytest

from inductor_rig import limits
from inductor_rig.errors import InputError
from inductor_rig.results.formats.config_names import UNSPECIFIED
from inductor_rig.results.formats.harness_csv import read_harness_csv
from inductor_rig.results.formats.tolerant_csv import guarded
from inductor_rig.results.records import Config
from support.nights import written

ACCURACY = "dev,name,batch_size,accuracy\n"
TIMED = "dev,name,batch_size,speedup,abs_latency\n"


def read(text, config=UNSPECIFIED):
    return {each.job.model: each for each in read_harness_csv(written("in.csv", text), config)}


@pytest.mark.parametrize(
    ("text", "status"),
    [
        (ACCURACY + "cuda,m,4,PASS", "pass"),
        (ACCURACY + "cuda,m,4,pass_due_to_skip", "pass_due_to_skip"),
        (ACCURACY + "cuda,m,4,eager_variation", "eager_two_runs_differ"),
        (ACCURACY + "cuda,m,4,Eager_1st_Run_Oom", "eager_1st_run_OOM"),
        (ACCURACY + "cuda,m,4,not_bitwise_equivalent", "not_bitwise_equivalent"),
        (ACCURACY + "cuda,m,0,0.0000", "fail_to_run"),
        (ACCURACY + "cuda,m,4,1.5", "fail_to_run"),
        (ACCURACY + "cuda,m,4,#REF!", "fail_to_run"),
        (ACCURACY + "cuda,m,4", "not_run"),
        ("CUDA, Tuesday\ncuda,m\ncuda,n,4,pass", "not_run"),
        (ACCURACY + "cuda,m,4,pass,0,0,0,0", "not_compiled"),
        ("dev,name,batch_size,tag,accuracy\ncuda,m,0,timeout,0", "timeout"),
        (TIMED + "cuda,m,0,0.000000,0.000000", "fail_to_run"),
        (TIMED + "cuda,m,4,nan,1.0", "fail_to_run"),
        (TIMED + "cuda,m,4,1.2,inf", "fail_to_run"),
        (TIMED + "cuda,m,4,1.2,1e-320", "fail_to_run"),
        (TIMED + "cuda,m,4,1.2,0", "fail_to_run"),
        (TIMED + "cuda,m,4,-1.2,3", "fail_to_run"),
        (TIMED + "cuda,m,0,infra_error", "infra_error"),
    ],
)
def test_statuses(text, status):
    assert read(text)["m"].status == status


def test_backends_without_dynamo_may_capture_nothing():
    config = Config("", "s", "float32", "inference", "cuda", "accuracy", "aot_inductor")
    assert read(ACCURACY + "cuda,m,4,pass,0,0,0,0", config)["m"].status == "pass"


def test_columns_are_read_by_name_and_zero_is_no_measurement():
    header = "name,abs_latency,dev,speedup,unique_graphs,fallbacks_to_eager,graph_breaks,eager_peak_mem\n"
    result = read(header + "m,20,xpu,1.5,1,7,0,0")["m"]
    values = {name: metric.value for name, metric in result.metrics.items()}
    assert values == {
        "speedup": 1.5,
        "latency": 20,
        "eager_latency": 30,
        "unique_graphs": 1,
        "fallbacks_to_eager": 7,
        "graph_breaks": 0,
    }
    assert result.job.config.series == ("", "", "", "xpu", "performance", "")


def test_without_a_header_the_width_of_a_row_tells_its_columns():
    found = read("\ncuda,a,0,0.0000\ncuda,b,4,1.25,306.5,47.1,0.7\ncuda,c,4,1.1,31.5,0.9\n")
    assert found["a"].status == "fail_to_run"
    assert (found["b"].value("latency"), found["b"].value("compilation_latency")) == (306.5, 47.1)
    assert (found["c"].value("latency"), found["c"].value("compilation_latency")) == (None, 31.5)


def test_each_header_holds_until_the_next():
    second = "\ufeffdev,name,batch_size,speedup,compilation_latency\n"
    found = read(TIMED + "cuda,a,4,2.0,10.0\nSecond shard\n" + second + "cuda,b,4,2.0,55.0\n")
    assert [each.value("latency") for each in found.values()] == [10, None]
    assert found["a"].job.config == found["b"].job.config


def test_the_given_device_wins_unless_the_rows_have_several():
    rocm = Config("", "s", "amp", "training", "rocm", "accuracy")
    assert read(ACCURACY + "cuda:0,a,4,pass\ncuda:1,b,4,pass", rocm)["b"].job.config == rocm
    both = read_harness_csv(written("in.csv", ACCURACY + "cpu,m,4,pass\ncuda,m,4,OOM"), UNSPECIFIED)
    assert [(each.job.config.device, each.status) for each in both] == [("cpu", "pass"), ("cuda", "OOM")]


@pytest.mark.parametrize("other", ["timeout", "pass_due_to_skip", "infra_error"])
@pytest.mark.parametrize("order", [1, -1])
def test_conflicting_duplicates_are_never_a_pass(other, order):
    result = read(ACCURACY + "".join(f"cuda,m,4,{each}\n" for each in ["pass", other][::order]))["m"]
    assert result.status == other
    assert "conflict" in result.reason


def test_repeated_timings_are_samples_of_one_batch_size():
    result = read(TIMED + "cuda,m,2,1.0,5.0\ncuda,m,4,1.0,10.0\ncuda,m,4,1.0,10.2\n")["m"]
    assert result.metrics["latency"].samples == (10, 10.2)


@pytest.mark.parametrize(
    ("rows", "counted"),
    [((10, 10, 100), 100), ((10, 100, 10), 100), ((10, 10.3, 10.6), 10.6), ((90, 10, 10), 10)],
)
def test_a_later_slower_row_is_never_hidden(rows, counted):
    result = read(TIMED + "".join(f"cuda,m,4,{100 / latency},{latency}\n" for latency in rows))["m"]
    assert (result.value("latency"), result.value("speedup")) == pytest.approx((counted, 100 / counted))


@pytest.mark.parametrize("name", [" =1+1", "\t@SUM(A1)", "-2", "a\x1b[31mb", "two\nlines", "'=x"])
def test_a_guarded_cell_is_plain_text_and_reads_back(name):
    cell = guarded(name)
    assert cell.isprintable() and not cell.lstrip().startswith(("=", "+", "-", "@"))
    assert list(read(f"{ACCURACY}cuda,{cell},4,pass\n")) == [name]


@pytest.mark.parametrize(
    "row", ["cuda;m;1.024;1,25;1.234,5", "cuda;m;1 024;1,250;1 234,50", 'cuda,m,"1,024",1.25,"1,234.5"']
)
def test_numbers_as_spreadsheets_spell_them(row):
    result = read(TIMED.replace(",", row[4]) + row)["m"]
    assert (result.details.batch_size, result.value("speedup"), result.value("latency")) == (
        1024,
        1.25,
        1234.5,
    )


def test_intels_table_has_a_configuration_for_each_dtype():
    text = 'name,float32,amp_bf16\n# see "the tracker\nm,pass,fail_accuracy\n'
    found = read_harness_csv(written("in.csv", text), UNSPECIFIED)
    assert {each.job.config.dtype: each.status for each in found} == {
        "float32": "pass",
        "amp_bf16": "fail_accuracy",
    }


def test_pytorchs_table_may_have_blank_lines_and_cells():
    found = read("name,accuracy,graph_breaks,calls_captured\n\n\n\na/b,pass,6,,\n\n\n\nname,pass,0,3\n")
    assert (found["a/b"].value("graph_breaks"), found["a/b"].value("calls_captured")) == (6, None)
    assert found["name"].status == "pass"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TIMED + "cuda,m,4,1,25,30,5", "line 2: 7 cells"),
        (TIMED + "cuda,m,4,1.2.3,4.0", "line 2: the speedup"),
        (TIMED + "cuda,m,4,pass,4.0", "line 2: the speedup"),
        (TIMED + "\ncuda,m,4,1.2,slow", "line 3: the abs_latency"),
        (TIMED + 'cuda,m,4,"1,250",3', "line 2: '1,250' may be"),
        (ACCURACY + 'cuda,"a,4,OOM\ncuda,b",4,pass\n', "line 2: a quote"),
        (ACCURACY + "cuda,,4,pass", "line 2: the row names no model"),
        ("dev,name,accuracy,accuracy\ncuda,m,OOM,pass", "line 1: two columns"),
        ("name,accuracy\nm,passed", "line 2: 'passed' is no status"),
        ("name,status,expires\nm,OOM,01/02/2027", "line 2: '01/02/2027' is not a date"),
        ("dev,batch_size,accuracy\ncuda,4,pass", "line 1: the header has no `name`"),
        ("a,b\n1,2", "line 1: these are not harness results"),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_line(text, message):
    with pytest.raises(InputError, match=f"in.csv, {message}"):
        read(text)


def test_limits():
    with pytest.raises(InputError, match="1,000,000 lines"):
        read("\n" * (limits.CSV_LINES + 1))
    with pytest.raises(InputError, match="128 MiB"):
        read("x" * (limits.CSV + 1))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Tuesday\ngpu,a,4,OOM\ncuda,b,4,pass\n", "line 2: 'gpu' is not a known device"),
        ("dev,name,batch_size,speedup\ncuda,a,4,1.2\n,Gesamt,,1.2\n", "line 3: 'Gesamt' has neither"),
    ],
)
def test_a_result_is_not_taken_for_a_title_nor_a_total_for_a_result(text, message):
    with pytest.raises(InputError, match=message):
        read_harness_csv(written("results.csv", text), UNSPECIFIED)


@pytest.mark.parametrize("value", ["#N/A", "#REF!", "#DIV/0!", "#NAME?"])
def test_a_row_that_starts_with_a_spreadsheets_error_is_no_comment(value):
    found = read(f"# NOTE: by hand\n{ACCURACY}cuda,a,4,pass\n{value},b,4,fail_accuracy\n")
    assert {name: each.status for name, each in found.items()} == {"a": "pass", "b": "fail_accuracy"}


def test_the_credentials_in_a_table_are_not_read():
    link = "https://bob:PW99@bugs.example/1?token=TOK99"
    result = read(f"name,status,reason,link\nm,crashed,see {link},{link}\n")["m"]
    assert result.details.link == "https://bugs.example/1" and "99" not in result.reason


TWO_ROWS = "dev,name,batch_size,speedup\ncuda,a,4,1.2\ncuda,b,4,1.4\n"


@pytest.mark.parametrize(
    ("clean", "totals"),
    [
        *((TWO_ROWS, row) for row in (",geomean,,1.3", "Total,,8,2.6", "TOTAL:,2,,2.6", ",,,1.3")),
        *((TWO_ROWS, row) for row in ("cuda,Average,,1.3", ",Geometric mean (2 models),,1.3", "Total,,,2,6")),
        (TWO_ROWS, ",mean,4,1.3"),
        (TWO_ROWS.partition("\n")[2], "Grand Total,,,2.6"),
        ("dev,name,batch_size,accuracy\ncuda,a,4,pass\ncuda,b,4,OOM\n", "Total,2,,1 of 2"),
        ("name,accuracy,graph_breaks\na,pass,3\n", "Total,,3"),
        *(
            ("name,speedup\na,1.2\n", f"{label},1.2")
            for label in ("Avg.", "Mean", "Grand total", "Sum (1 job)")
        ),
        (TIMED, "Total failed,,,0"),
    ],
)
def test_a_row_of_totals_is_passed_over(clean, totals):
    def read(text):
        return read_harness_csv(written("results.csv", text), UNSPECIFIED)

    assert read(f"{clean}{totals}\n") == read(clean)


@pytest.mark.parametrize(
    "text",
    [
        "name,speedup\nmean,1.2\n",
        "name,speedup\nmax pool 2d,1.2\n",
        'name,speedup\n"sum (4096, 4096)",1.2\n',
        "name,speedup\nMean,1.2\nSoftmax,1.1\n",
        "name,speedup\nAverage,0.000\n",
        "dev,name,batch_size,speedup\ncuda,Max,,0\n",
        "group,name,speedup\noverall,bert,1.2\n",
        "name,status\nTotal,fail_accuracy\n",
        "dev,name,batch_size,speedup\ncuda,Average,4,1.2\n",
        "dev,name,batch_size,speedup\ncuda,total_variation,,1.2\n",
    ],
)
def test_a_job_may_be_named_like_a_total(text):
    assert len(read_harness_csv(written("results.csv", text), UNSPECIFIED)) == text.count("\n") - 1
