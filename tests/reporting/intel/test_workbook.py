from dataclasses import replace

import openpyxl
import pytest

from inductor_rig.analysis.totals import totals_of
from inductor_rig.reporting.intel.workbook import write_workbooks
from support.reported import HOSTILE, result, stored, timed


def workbooks(folder, results):
    paths = write_workbooks(totals_of(stored(folder / "run", results)), folder)
    return {str(path.relative_to(folder)): openpyxl.load_workbook(path) for path in paths}


def values(sheet, block):
    return [[cell.value for cell in row] for row in sheet[block]]


def test_intels_sheets_columns_and_units(tmp_path):
    wrong = replace(timed("T5", 9), status="fail_accuracy")
    found = workbooks(tmp_path, [timed("Bert", 2, 50), timed("albert", 0.5, 4), wrong, result("Bert")])
    book = found["huggingface/Inductor_huggingface_E2E_Test_Report.xlsx"]
    assert book.sheetnames == ["amp_bf16_inference", "amp_bf16_inference_acc", "Summary"]
    assert values(book["amp_bf16_inference"], "A1:F5") == [
        ["Model suite", "xpu", "target", None, None, None],
        [None, "name", "batch_size", "speedup", "inductor", "eager"],
        [None, "albert", 16, 0.5, 0.004, 0.002],
        [None, "Bert", 16, 2, 0.05, 0.1],
        [None, "T5", 16, None, None, None],
    ]
    summary = book["Summary"]
    assert values(summary, "A1:G1") == [
        ["Test Secnario", "Comp Item", "Date", "Compiler", "torchbench", "huggingface", "timm_models "]
    ]
    assert (summary.max_row, summary["A20"].value, summary["B21"].value) == (
        21,
        "FP32 Training",
        "Geomean Speedup",
    )
    assert values(summary, "F1:J4") == [
        ["huggingface", "timm_models ", "Models in geomean", "Geomean clipped at 1x", "Accuracy pass rate"],
        ["67%, 2/3", None, None, None, "100%, 1/1"],
        ["1.00x", None, "2 of 3", "1.41x", None],
        [None] * 5,
    ]


def test_each_suite_fills_its_own_column_for_any_subset(tmp_path):
    results = [
        timed("vit", 1.25, suite="timm_models", dtype="float16", mode="training", device="cuda"),
        result("add", metrics={"latency": 0.1}, suite="kernels", dtype="", mode="", scenario="performance"),
        result("only_accuracy", suite="torchbench"),
    ]
    kernels, timm = workbooks(tmp_path, results).values()
    assert values(timm["Summary"], "E16:G17") == [[None, None, "100%, 1/1"], [None, None, "1.25x"]]
    assert values(kernels["results"], "B3:F3") == [["add", None, None, pytest.approx(0.0001), None]]
    assert (kernels["Summary"]["H1"].value, kernels["Summary"]["H22"].value) == ("kernels suite", "100%, 1/1")


def test_devices_and_variants_never_share_a_sheet_or_a_row(tmp_path):
    long = "no_cudagraphs_dynamic_"
    results = [
        timed("m", 1, device="cpu"),
        timed("m", 2),
        timed("m", 3, variant=long + "a"),
        timed("m", 4, variant=long + "b"),
    ]
    (book,) = workbooks(tmp_path, results).values()
    assert {name: book[name]["D3"].value for name in book.sheetnames[:-1]} == {
        "amp_bf16_inference_cpu": 1,
        "amp_bf16_inference": 2,
        "amp_bf16_inference_no_cudagraph": 3,
        "amp_bf16_inference_no_cudagra~2": 4,
    }
    summary = book["Summary"]
    assert [summary[cell].value for cell in ("F3", "A22", "F23")] == [
        "2.00x",
        "AMP_BF16 Inference cpu",
        "1.00x",
    ]


def test_one_failure_in_many_is_not_100_percent(tmp_path):
    results = [
        *(timed(f"m{number}", 1) for number in range(200)),
        result("x", "not_run", scenario="performance"),
    ]
    (book,) = workbooks(tmp_path, results).values()
    assert book["Summary"]["F2"].value == "99%, 200/201"


def test_text_never_becomes_a_formula(tmp_path):
    hostile = {"suite": "=1+1", "dtype": "=A1", "variant": "[:*]"}
    results = [
        result(HOSTILE, "=1", '=HYPERLINK("x")', scenario="performance", **hostile),
        timed("#N/A", 1, **hostile),
    ]
    (book,) = workbooks(tmp_path, results).values()
    cells = [cell for sheet in book for row in sheet.iter_rows() for cell in row]
    assert {cell.data_type for cell in cells if isinstance(cell.value, str)} == {"s"}
    assert {"=1", '=HYPERLINK("x")', "#N/A", "=1+1 suite"} <= {cell.value for cell in cells}


def test_each_stack_of_a_matrix_has_its_own_workbook(tmp_path):
    def on(stack, made):
        return replace(made, job=replace(made.job, config=replace(made.job.config, stack=stack)))

    found = workbooks(tmp_path, [on("old", timed("Bert", 2)), on("new", timed("Bert", 0.5))])
    assert {path.split("/")[1]: book["Summary"]["F3"].value for path, book in found.items()} == {
        "old": "2.00x",
        "new": "0.50x",
    }
