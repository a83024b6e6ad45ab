import subprocess
from dataclasses import replace

import pytest

from inductor_rig.analysis.totals import totals_of
from inductor_rig.errors import InputError
from inductor_rig.reporting.intel.inductor_log import write_all, write_tables
from inductor_rig.results.load import open_run
from inductor_rig.results.records import COUNTERS
from inductor_rig.results.rules import Rules
from support.reported import HOSTILE, TRITON, result, stored, timed

STEM = "huggingface/amp_bf16/inductor_huggingface_amp_bf16_inference_xpu"
MEASURED = dict.fromkeys(COUNTERS, 1) | {"compilation_latency": 12.5}


def export(folder, results, rules=None):
    run = stored(folder / "run", results, rules)
    write_all(run, totals_of(run), folder / "inductor_log")
    return folder / "inductor_log"


def test_every_planned_job_has_an_accuracy_row(tmp_path):
    results = [
        result("Bert", metrics=MEASURED | {"score": 1}, details={"batch_size": 1}),
        result("T5", "fail_accuracy", "the second pass differs"),
        result("XLNet", "not_run"),
    ]
    assert (export(tmp_path, results) / f"{STEM}_accuracy.csv").read_text().splitlines() == [
        f"dev,name,batch_size,accuracy,{','.join(COUNTERS)},compilation_latency",
        "xpu,Bert,1,pass,1,1,1,1,1,1,1,12.500000",
        "xpu,T5,0,fail_accuracy,0,0,0,0,0,0,0,0",
        "xpu,XLNet,0,not_run,0,0,0,0,0,0,0,0",
    ]


def test_a_wrong_result_has_no_timing(tmp_path):
    memory = {"compression_ratio": 2, "eager_peak_mem": 4, "dynamo_peak_mem": 2}
    good = timed("Bert", 1.5)
    good = replace(good, metrics=good.metrics | result("", metrics=MEASURED | memory).metrics)
    folder = export(tmp_path, [good, replace(timed("T5", 9), status="fail_accuracy")])
    heading, first, second = (folder / f"{STEM}_performance.csv").read_text().splitlines()
    assert heading == (
        "dev,name,batch_size,speedup,abs_latency,compilation_latency,compression_ratio,"
        f"eager_peak_mem,dynamo_peak_mem,{','.join(COUNTERS)}"
    )
    assert first.startswith("xpu,Bert,16,1.500000,10.000000,12.500000,2.000000,4.000000,2.000000,1,")
    assert second.startswith("xpu,T5,16,0.000000,0.000000,0,")


def test_the_csvs_read_back_with_the_same_verdicts(tmp_path):
    statuses = {"Counted": "pass", "Uncounted": "pass", 'a,"b"': "timeout", "Big": "pass_due_to_skip"}
    results = [
        result(name, status, metrics=MEASURED if name == "Counted" else {})
        for name, status in statuses.items()
    ]
    folder = export(tmp_path, [*results, timed("Bert", 1.5, variant="dynamic")])
    accuracy, performance = totals_of(open_run([folder]))
    assert accuracy.as_json()["models"] == statuses
    assert (performance.config.variant, performance.speedups) == ("dynamic", [1.5])


def test_pass_counts_have_each_modes_own_total(tmp_path):
    inference = [result("bypass", "fail_to_run"), result("Big", "pass_due_to_skip"), result("Bert")]
    training = [result("Bert", mode="training"), result("T5", "not_run", mode="training")]
    folder = export(tmp_path, inference + training)
    assert (folder / "huggingface/amp_bf16/e2e_summary.log").read_text().splitlines() == [
        "============ Acc Check for HF amp_bf16 ============",
        "num_total_amp_bf16: 3",
        "num_passed_amp_bf16_inf: 1",
        "num_failed_amp_bf16_inf: 2",
        "amp_bf16_inf_acc_pass_rate: 33.33%",
        "num_passed_amp_bf16_tra: 1",
        "num_failed_amp_bf16_tra: 1",
        "amp_bf16_tra_acc_pass_rate: 50.00%",
    ]
    assert (folder / "sw_info.log").read_text().startswith(f"triton_commit: {TRITON}\n")


def test_a_shell_gate_finds_each_key_exactly_once(tmp_path):
    results = [result("Big", "pass_due_to_skip"), result("Bert"), result("Bert", variant="dynamic")]
    folder = export(tmp_path, results, Rules(count_skips=True)) / "huggingface/amp_bf16"
    script = "for m in inf tra; do grep num_passed_amp_bf16_$m: e2e_summary.log | cut -d' ' -f2; done"
    assert subprocess.check_output(["sh", "-c", script], cwd=folder, text=True) == "2\n0\n"
    assert "num_passed_amp_bf16_inf: 1\n" in (folder / "e2e_summary_dynamic_xpu.log").read_text()


def test_the_log_holds_every_attempt_and_no_file_from_outside_the_run(tmp_path):
    (tmp_path / "private.txt").write_text("private")
    stray = replace(result("T5"), log="../private.txt")
    folder = export(tmp_path, [result("Bert", "crashed", "signal 11"), result("Bert"), stray])
    assert list(filter(None, (folder / f"{STEM}_accuracy.log").read_text().splitlines())) == [
        *("==== Bert: crashed (signal 11)", "output of Bert", "signal 11"),
        *("==== Bert: pass", "output of Bert"),
        "==== T5: pass",
    ]


def test_runs_can_add_to_one_folder(tmp_path):
    for name, results in {
        "a": [result("Bert"), result("T5")],
        "b": [result("T5", "timeout"), result("GPT")],
    }.items():
        run = stored(tmp_path / name, results)
        write_tables(run, totals_of(run), tmp_path / "shared", add=True)
    rows = (tmp_path / f"shared/{STEM}_accuracy.csv").read_text().splitlines()
    assert rows == ["dev,name,batch_size,accuracy", "xpu,Bert,0,pass", "xpu,T5,0,timeout", "xpu,GPT,0,pass"]
    assert (tmp_path / f"shared/{STEM}_accuracy.log").read_text().count("output of") == 4


def test_adding_to_another_tools_table_loses_nothing(tmp_path):
    run, table = stored(tmp_path / "run", [result("T5")]), tmp_path / f"{STEM}_accuracy.csv"
    table.parent.mkdir(parents=True)
    table.write_text("dev,name,batch_size,tag,accuracy\nxpu,Bert,1,old,pass\n")
    write_tables(run, totals_of(run), tmp_path, add=True)
    assert table.read_text() == "dev,name,batch_size,accuracy,tag\nxpu,Bert,1,pass,old\nxpu,T5,0,pass,\n"
    table.write_text(edited := "name,status\nBert,pass\n")
    with pytest.raises(InputError, match="line 2: this is not a row"):
        write_tables(run, totals_of(run), tmp_path, add=True)
    assert table.read_text() == edited


def test_hostile_names_stay_in_their_cell_and_folder(tmp_path):
    folder = export(tmp_path, [result(HOSTILE + "\nxpu,Forged,1,pass", "crashed", suite="../..", dtype="..")])
    (table,) = tmp_path.rglob("*.csv")
    assert table.parents[2] == folder
    _, row = table.read_text().splitlines()
    assert row.startswith("xpu,\"'=<script>")


@pytest.mark.parametrize(
    "earlier",
    [
        "dev,name,batch_size,accuracy,compilation_latency\nxpu,A,1,OOM,\n  \nxpu,A,1,pass,1.5\n,,,,\n",
        "Dev; Name; Batch size; Accuracy; Compilation latency\r\nxpu;A;1;OOM;\r\nxpu;A;1;pass;1,5\r\n",
    ],
)
def test_adding_keeps_what_each_row_of_a_resaved_table_said(tmp_path, earlier):
    table = tmp_path / f"{STEM}_accuracy.csv"
    table.parent.mkdir(parents=True)
    table.write_text(earlier)
    run = stored(tmp_path / "run", [result("B", metrics={"calls_captured": 5, "unique_graphs": 1})])
    write_tables(run, totals_of(run), tmp_path, add=True)
    assert table.read_text().splitlines() == [
        "dev,name,batch_size,accuracy,calls_captured,unique_graphs,compilation_latency",
        "xpu,A,1,OOM,,,",
        "xpu,A,1,pass,,,1.500000",
        "xpu,B,0,pass,5,1,",
    ]
