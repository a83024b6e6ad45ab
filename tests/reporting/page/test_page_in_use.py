"""A run's page as a reader uses it: the keyboard, filters, Back and a phone."""

from dataclasses import replace

import pytest

from inductor_rig.reporting.page.groups import groups_of
from inductor_rig.reporting.reports import write_reports
from inductor_rig.results.findings import Finding, Stage, write_finding
from inductor_rig.results.records import Job, Result
from inductor_rig.results.rules import Rules
from inductor_rig.results.settings import ModelSettings
from inductor_rig.workflows.gate import judge_run
from support import fuzzed, large_runs, nights
from support.browser import DESKTOP, PHONE
from support.reported import CONFIG, START, result, stored, timed

LONG = "BlenderbotSmallForConditionalGeneration"
KERNEL = "triton_per_fused" + "_add_avg_pool2d_backward" * 3 + "_cb07f63356d8"
WRONG = "a wrong value: " + "wrong in 40 of 40 launches; " * 12 + "right with num_warps=2"
REPLAYED = {"suite": "replay", "dtype": "", "mode": ""}
NAMES = ".grid tbody th"


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    """Of a matrix with every kind of job, a finding and a history."""
    folder = tmp_path_factory.mktemp("page")
    for day in range(12):
        slow = timed(LONG, 2, 10 if day < 11 else 27773.4)
        slow = replace(slow, details=replace(slow.details, latency_interval=(9.5, 10.5), gpu_memory=2**30))
        drop = timed("Drop", 8, 6000 if day < 5 else 10)
        if day == 8:
            drop = result("Drop", "crashed", scenario="performance")
        results = [slow, drop, timed("Slow", 0.1)]
        if day == 11:
            results += [
                *(result(LONG, dtype=dtype) for dtype in ("amp_fp16", "float32", "float16")),
                Result(Job(CONFIG, LONG, ModelSettings()), "fail_to_run", "KeyError: buf12"),
                result(LONG, stack="other"),
                result("Skipped", "pass_due_to_skip"),
                result("Lost", "not_run"),
                result(KERNEL, "fail_accuracy", WRONG, **REPLAYED),
                *map(large_runs.case, large_runs.names(2)),
                *fuzzed.programs("flip", "scan"),
            ]
        run = stored(
            folder / f"history/the-nightly-of-the-team-{day:02}", results, started=START + day * 86400
        )
    write_finding(run.path, Finding(CONFIG, LONG, "fail_to_run", "KeyError: buf12", Stage.KERNEL))
    write_reports(judge_run(run, Rules(history=str(folder / "history"))), run.path)
    return run.path / "report.html"


@pytest.fixture(autouse=True)
def opened(browser, page):
    browser.open(page)
    yield
    assert browser.seen("Runtime.exceptionThrown") == []


@pytest.mark.parametrize(
    "opener", [".job b", ".grid td[data-job]", ".speedups [data-job]", ".timeline [data-job]"]
)
def test_tab_reaches_a_job_and_enter_opens_it(browser, opener):
    has_focus = f"document.activeElement === document.querySelector('{opener}')"
    browser.focus(opener)
    browser.press("Tab", shift=True)
    browser.press("Tab")
    assert browser.evaluate(has_focus) and browser.faults("coveredFocus") == []
    browser.press("Enter")
    assert len(browser.texts("dialog h2")) == 1
    browser.press("Escape")
    assert browser.texts("dialog h2") == [] and browser.evaluate(has_focus)


def test_a_phone_shows_every_section_and_a_cell_beside_its_name(browser):
    sections = {
        "Causes",
        "What is new",
        "Differences",
        "Slowdowns",
        "Findings",
        "Speedups",
        "History",
        "Gates",
    }
    assert sections <= set(browser.texts("nav a"))
    browser.evaluate("document.querySelectorAll('details').forEach((each) => (each.open = true))")
    for width in (DESKTOP, PHONE):
        browser.resize(width)
        assert browser.faults("cramped") == []
    assert browser.evaluate("document.documentElement.scrollWidth") <= PHONE
    browser.focus(".grid .regressed")
    name, cell = browser.evaluate(
        "[document.activeElement.parentNode.cells[0], document.activeElement]"
        ".map((each) => each.getBoundingClientRect().toJSON())"
    )
    assert 0 <= name["left"] < name["right"] <= cell["left"] + 1 < cell["right"] <= PHONE
    browser.press("Enter")
    assert browser.faults("cramped") == []


@pytest.mark.parametrize(
    ("typed", "names"),
    [
        ("failed", [LONG, KERNEL]),
        ("fail_to_run", [LONG]),
        ("pass s", [LONG, "Drop", "Slow"]),
        ("skip", ["Skipped"]),
        ("missing", ["Lost"]),
    ],
)
def test_the_filter_takes_a_status(browser, typed, names):
    browser.type("#search", typed)
    assert [name for name in browser.texts(NAMES) if not name.startswith(("program", "test/"))] == names


def test_the_filter_and_the_theme_hold_after_back(browser, tmp_path):
    browser.type("#search", "Drop")
    browser.click("#theme")
    browser.open(nights.written(tmp_path / "log.txt", "a log"))
    browser.back()
    browser.wait_until("document.querySelector('.grid tr[hidden]')")
    assert browser.texts(NAMES) == ["Drop"]
    browser.reload()
    assert browser.evaluate("document.documentElement.dataset.theme") == "dark"


def test_figures_have_their_units_and_digits_and_a_large_drop_is_a_ratio(browser):
    assert browser.texts(".history p.passed b") == ["faster 1/600.0x"]
    assert any(gate.endswith(f"slower: {LONG} 2777.3x") for gate in browser.texts("header li"))
    browser.click(".grid .regressed")
    assert {"27,773 ms", "9.5 ms to 10.5 ms", "1.96x to 2.04x", "1,024 MiB"} <= set(
        browser.texts("dialog td")
    )


def test_a_history_has_a_gap_where_the_job_failed(browser):
    assert browser.texts(".history .panel:has(polyline + polyline) h3") == ["Drop"]
    assert browser.texts(".history .panel:has(.clipped) h3") == ["Drop"]


def test_all_text_has_enough_contrast_in_both_themes(browser):
    for _ in range(2):
        assert browser.faults("lowContrast") == []
        browser.click("#theme")


def test_causes_tests_and_kernels_are_called_so_and_say_what_is_wrong(browser):
    assert browser.texts(".cause summary p") == ["flip differs", "scan differs"]
    assert browser.texts(".grid th:first-child span + span") == [
        "3 programs",
        "5 models",
        "1 kernel",
        "2 tests",
    ]
    assert WRONG in browser.texts(".job p")
    kernels = nights.run(*(result(f"{KERNEL}{number}", **REPLAYED) for number in range(501)))
    assert groups_of(kernels)[0].title == "kernels 1 to 500, by name"
