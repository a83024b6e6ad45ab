from dataclasses import replace

import pytest

from inductor_rig.reporting.page.rendering import page
from inductor_rig.reporting.page.timeline import timeline
from inductor_rig.reporting.reports import write_reports
from inductor_rig.results.journal import read_run
from inductor_rig.results.records import Interval
from inductor_rig.results.rules import Rules
from inductor_rig.worker.details.protocol import Details
from inductor_rig.workflows.gate import judge_run
from support import large_runs
from support.browser import PHONE
from support.reported import HOSTILE, START, judged, result, stored, timed

MODELS = ".grid tbody th"


@pytest.fixture
def show(browser, tmp_path):
    def open_page(gate_report):
        path = tmp_path / "report.html"
        path.write_text(page(gate_report, tmp_path), encoding="utf-8")
        browser.open(path)

    yield open_page
    assert browser.seen("Runtime.exceptionThrown") == browser.seen("Log.entryAdded") == []
    assert len(browser.seen("Network.requestWillBeSent")) == 1


@pytest.fixture
def night(tmp_path):
    results = [
        result("Bert", metrics={"score": 0.9}),
        result("albert", "fail_to_run", "KeyError: buf12"),
        result("T5", "fail_to_run", "KeyError: buf7"),
        result("XLNet", metrics={"score": 1.5}),
        *(timed(model, speedup) for model, speedup in {"Bert": 10, "albert": 2, "XLNet": 0.8}.items()),
    ]
    return judged(tmp_path / "run", results)


def test_the_verdict_comes_first_and_failures_are_grouped(browser, show, night):
    show(night)
    assert browser.texts("h1") == ["Failed: 5 of 7 jobs passed, 2 failed"]
    assert browser.texts("nav a") == ["Failures", "Models", "Speedups", "Timeline", "Gates", "Stack"]
    assert browser.texts(".cause > summary .tag") == ["2 × fail_to_run"]
    assert browser.texts(".cause code")[1] == "inductor-rig repro --run run --models T5"
    assert browser.texts(".cause pre") == ["output of albert KeyError: buf12"]
    assert (
        browser.evaluate("document.querySelector('.job a').href") == (night.run.path / "logs/1.log").as_uri()
    )


def test_the_grid_sorts_by_value_with_absent_jobs_last(browser, show, night):
    show(night)
    assert browser.texts(MODELS) == ["albert", "Bert", "T5", "XLNet"]
    for column, order in [
        (3, ["XLNet", "albert", "Bert", "T5"]),
        (3, ["Bert", "albert", "XLNet", "T5"]),
        (2, ["albert", "T5", "XLNet", "Bert"]),
    ]:
        browser.click(f".grid thead th:nth-child({column}) button")
        assert browser.texts(MODELS) == order


def test_the_grid_filters(browser, show, night):
    show(night)
    browser.type("#search", "BERT")
    assert browser.texts(MODELS) == ["albert", "Bert"]
    browser.click("#trouble")
    assert browser.texts(MODELS) == ["albert"]
    browser.type("#search", " timeout")
    assert (browser.texts(MODELS), browser.texts("#no-match")) == ([], ["No model matches."])


def test_a_bar_opens_its_job(browser, show, tmp_path):
    loaded = timed("Bert", 2)
    compile_time = result("", metrics={"compilation_latency": 31.5}).metrics
    loaded = replace(loaded, metrics=loaded.metrics | compile_time, details=Details(compiled_under_load=True))
    show(judged(tmp_path / "run", [timed("T5", 0.5), loaded]))
    slow, fast = browser.evaluate(
        "[...document.querySelectorAll('.speedups rect')].map(bar => bar.getBoundingClientRect().toJSON())"
    )
    assert (slow["right"], slow["width"]) == pytest.approx((fast["left"], fast["width"]), abs=1)
    browser.evaluate(
        "document.querySelectorAll('.speedups rect')[1].dispatchEvent(new Event('click', {bubbles: true}))"
    )
    assert browser.texts("dialog h2") == ["Bert"]
    assert {"2x", "10 ms", "31.5 s, under load"} <= set(browser.texts("dialog td"))


def test_both_themes(browser, show, night):
    show(night)
    colours = []
    for _ in range(2):
        colours.append(browser.evaluate("getComputedStyle(document.body).backgroundColor"))
        browser.click("#theme")
    assert colours == ["rgb(246, 247, 249)", "rgb(15, 18, 23)"]


@pytest.mark.parametrize(
    "name", ["<script>", "</script><img src=x onerror=alert(1)>", "<!--<script>", HOSTILE]
)
def test_hostile_text_stays_text(browser, show, tmp_path, name):
    results = [result(name, name, name, suite=name, stack=name), timed(name, 2, variant=name)]
    show(judged(tmp_path / "run", results))
    shown = name.replace("\x1b[31m\x07", "\ufffd")
    assert browser.evaluate("[document.scripts.length, document.images.length, document.title]") == [
        2,
        0,
        "Failed: run",
    ]
    assert browser.texts(MODELS) == [shown, shown]
    browser.click(".job b")
    assert browser.texts("dialog h2") == [shown]


def test_history_marks_the_step_and_tonights_slowdown(browser, show, tmp_path):
    for day in range(16):
        wobble = 1 + day % 3 / 300
        results = [timed("Stepped", 2, wobble * (10 if day < 7 else 13)), timed("Steady", 2, wobble)]
        results.append(timed("Tonight", 2, wobble * (20 if day == 15 else 10)))
        run = stored(tmp_path / f"history/day{day:02}", results, started=START + day * 86400)
    show(judge_run(run, Rules(history=str(tmp_path / "history"))))
    assert browser.texts("#new + .panel td")[:2] == ["slower", "Tonight"]
    assert browser.texts(".grid .regressed") == ["▼ 2.00x"] * 2
    assert browser.texts(".history h3") == ["Stepped", "Tonight"]
    assert browser.texts(".history p.failed") == ["slower +30.0% in day07"]
    assert browser.evaluate("document.querySelector('.history .step').getAttribute('x1')") == "46.67%"


def test_a_run_without_results(browser, show, tmp_path):
    show(judged(tmp_path / "run", [result("Bert", "not_run")]))
    assert browser.texts("h1") == ["Incomplete: 0 of 1 job passed, 1 without a verdict"]
    assert browser.texts(".cause code") == ["inductor-rig resume --run run"]


def test_the_timeline_packs_lanes_and_cuts_out_a_pause():
    def attempt(gpu, start, end):
        alone = (
            Interval("shared", START + start, START + end),
            Interval("alone", START + end - 1, START + end),
        )
        return replace(result("m"), gpu=gpu, started=START + start, finished=START + end, intervals=alone)

    spans = [("xpu:10", 0, 10), ("xpu:9", 0, 10), ("xpu:9", 5, 20), ("xpu:9", 12, 15), ("xpu:9", 9000, 9010)]
    found = timeline([attempt(*each) for each in spans])
    assert (found.seconds, [track.gpu for track in found.tracks]) == (30, ["xpu:9", "xpu:10"])
    lanes = found.tracks[0].lanes
    assert [[(span.start, span.end) for span in lane] for lane in lanes] == [
        [(0, 10), (12, 15), (20, 30)],
        [(5, 20)],
    ]
    assert lanes[0][2].alone == ((29, 30),)


@pytest.fixture
def show_large(browser, tmp_path):
    """Opens the page of a run that is too large for a grid."""

    def open_page(results):
        run = read_run(large_runs.stored(tmp_path / "run", results))
        write_reports(judge_run(run, Rules()), run.path)
        browser.open(run.path / "report.html")

    yield open_page
    assert browser.seen("Runtime.exceptionThrown") == []


def loaded(browser):
    browser.call("Runtime.evaluate", expression="loadJobs().catch(() => {})", awaitPromise=True)


def test_a_large_run_lists_its_files_and_loads_their_jobs_on_demand(browser, show_large):
    odd = f"test/f1.py::{HOSTILE}\\"
    results = [*map(large_runs.case, large_runs.names(750)), large_runs.case(odd, "crashed", "signal 11")]
    show_large(results)
    assert browser.texts("[data-group] button") == ["test/f1.py", "test/f0.py", "test/f2.py"]
    assert browser.texts("[data-group] td")[2:6] == ["250", "", "1", ""]
    assert len(browser.seen("Network.requestWillBeSent")) == 1
    browser.click("[data-group]")
    loaded(browser)
    shown = odd.replace("\x1b[31m\x07", "\ufffd")
    assert browser.texts(".jobs button")[:2] == [shown.removeprefix("test/f1.py::"), "test_dot[1-a, x]"]
    assert browser.texts(".more-jobs") == ["51 more"]
    browser.click(".more-jobs")
    assert browser.focused() == browser.texts(".jobs button")[200]
    browser.resize(PHONE)
    assert browser.faults("cramped") == []
    assert (len(browser.texts(".jobs tr")), browser.texts(".more-jobs")) == (251, [])
    browser.click(".jobs button")
    assert (browser.texts("dialog h2"), browser.texts("dialog td")) == (
        [shown],
        ["crashed", "signal 11", "0.5 s"],
    )
    assert browser.texts("dialog code")[0].startswith("inductor-rig repro --run run --models ")
    browser.click("dialog form button")
    browser.type("#find", "PASS [749-")
    loaded(browser)
    assert browser.texts(".jobs button") == ["test/f2.py::test_dot[749-a, x]"]
    browser.type("#find", "failed", replace=True)
    loaded(browser)
    assert browser.texts(".jobs button") == [shown]
    assert (browser.evaluate("document.title"), browser.seen("Log.entryAdded")) == ("Failed: run", [])


def test_a_large_page_says_when_its_jobs_were_left_behind(browser, show_large, tmp_path):
    show_large([large_runs.case(f"program-{number:03}") for number in range(600)])
    assert browser.texts("[data-group] button") == [
        "program-000 to program-499",
        "program-500 to program-599",
    ]
    (tmp_path / "run/report-jobs.js").unlink()
    browser.click("[data-group]")
    loaded(browser)
    assert browser.texts("[colspan]") == ["report-jobs.js could not be loaded. It belongs beside this page."]
