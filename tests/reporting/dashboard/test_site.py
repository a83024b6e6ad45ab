import json
import shutil
import time
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import pytest

from inductor_rig.errors import InputError
from inductor_rig.reporting.dashboard import writing
from inductor_rig.results.findings import Finding, Stage, write_finding
from inductor_rig.results.formats.config_names import UNSPECIFIED
from inductor_rig.workflows.dashboard import DashboardOptions, build_dashboard
from support import large_runs
from support.nights import ACCURACY, STACK, accuracy_csv, compiled, data_js, result, run, stored, written

HOSTILE = "</script><img src=x onerror=alert(1)>&#"
NIGHTS = 20
DAY = 86400
START = (time.time() // DAY - NIGHTS) * DAY
"""The last night was yesterday's."""


def build(history, site, **options):
    return build_dashboard(DashboardOptions(Path(history), Path(site).resolve(), UNSPECIFIED, **options))


def day(number):
    return f"{datetime.fromtimestamp(START + number * DAY, UTC):%Y-%m-%d}"


def night(number):
    """Compile time doubles with a new torch on the 10th, and the 5th has a spike in latency."""
    new, last = number >= 10, number == NIGHTS - 1
    failure = replace(result("breaks", "fail_accuracy"), reason=HOSTILE, log="logs/breaks.log")
    results = [
        failure if number >= 17 else result("breaks", "pass"),
        result(HOSTILE, "OOM" if last else "pass"),
        result("known", "crashed"),
        compiled("bert", 60 if new else 30, 3 if last else 2, latency=1000 if number == 5 else 10),
    ]
    stack = replace(STACK, versions={"torch": "2.14.1" if new else "2.13.0"})
    return run(*results, name=f"night{number}", stack=stack, started=START + number * DAY)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    for made in map(night, range(NIGHTS)):
        path = stored(replace(made, path=folder / "nights" / made.name))
    written(path / "report.html", "the report")
    written(path / "logs/breaks.log", "the log")
    finding = Finding(ACCURACY, "breaks", "fail_accuracy", "", Stage.KERNEL)
    write_finding(path, finding)
    written(finding.files(path)["report"], "the finding")
    soon = date.today() + timedelta(3)
    table = f"name,status,reason,link,expires\nknown,crashed,driver bug,javascript:alert(1),{soon}\n"
    written(folder / f"nights/expected/{ACCURACY.stem}.csv", table)
    build(folder / "nights", folder / "site", title=HOSTILE)
    # The site must not need the history.
    shutil.rmtree(folder / "nights")
    return folder / "site"


def test_the_first_screen_says_what_is_broken_what_changed_and_what_expires(browser, show, site):
    show(site)
    assert browser.evaluate("document.title") == HOSTILE
    assert browser.texts("h1") == ["2 jobs broken, 1 of them since last night, 1 accepted failure"]
    assert browser.texts("#broken .model") == [HOSTILE, "breaks", "known"]
    assert browser.texts("#broken li p")[1] == f"accuracy · since {day(17)} (3 runs) · finding · {HOSTILE}"
    assert browser.texts("#changed .tag") == ["broke", "larger +50%"]
    assert browser.texts("#changed li p")[1] == "performance · peak memory 2 GB → 3 GB"
    assert browser.texts("#expiring li div") == ["known3 days left"]
    assert browser.evaluate("document.querySelectorAll('[href^=javascript]').length") == 0
    finding = browser.evaluate("document.querySelector('#broken [href$=md]').getAttribute('href')")
    assert (site / finding).read_text() == "the finding"
    report = site / browser.evaluate("document.querySelector('header [href$=html]').getAttribute('href')")
    assert (report.read_text(), (report.parent / "logs/breaks.log").read_text()) == ("the report", "the log")


def test_charts_have_axes_steps_and_stack_changes_and_clip_a_spike(browser, show, site):
    def count(title, selector):
        return browser.evaluate(
            f"document.querySelectorAll('svg[aria-label^=\"{title}\"] {selector}').length"
        )

    def highest():
        return max(map(float, browser.texts('svg[aria-label^="Latency"] .value')))

    show(site)
    assert day(19) in browser.texts('svg[aria-label^="Latency"] text')
    assert (count("Compile time", ".step.failed"), count("Compile time", ".stack-change")) == (1, 1)
    assert (count("Latency", ".step"), count("Latency", ".spike"), highest() < 12) == (0, 1, True)
    show(range="full")
    assert (count("Latency", ".spike"), highest() >= 800) == (0, True)


def test_filters_live_in_the_address_and_follow_to_other_views(browser, show, site):
    show(site)
    browser.type("[name=models]", "break")
    show()
    assert (browser.evaluate("location.hash"), browser.texts("#broken .model")) == (
        "#models=break",
        ["breaks"],
    )
    browser.click("#views a:nth-child(2)")
    show()
    assert browser.texts(".map .model") == ["breaks"]
    assert browser.evaluate("document.querySelector('.strip .failed').getAttribute('d')") == "M17,0H20V1H17z"
    show(view="map", colour="compile time", nights=14)
    assert browser.evaluate("document.querySelector('.strip .better2').getAttribute('d')") == "M0,0H4V1H0z"
    show(view="constructor", suite="other")
    assert browser.texts("#view") == ["No configuration fits the filters."]


def test_a_model_has_a_view_and_any_two_nights_stand_side_by_side(browser, show, site):
    show(site)
    browser.click("#broken .model")
    show()
    assert (browser.texts("h1"), browser.texts("#events .tag")) == ([HOSTILE], ["OOM"])
    show(view="model", model="bert")
    assert browser.texts("#events li > *") == [
        day(10),
        "+100%",
        "performance",
        "lasting step in compile time, from a median of 30 s to 60 s",
    ]
    show(view="nights", base="night2", head="night18")
    assert browser.texts("#stack p") == ["torch: 2.13.0 → 2.14.1"]
    assert browser.texts("tbody tr:not(.total) > *") == [
        *("breaks", "pass → fail_accuracy"),
        *("bert", "pass", "10 → 10 ms 0.0%", "30 → 60 s +100%", "2 → 2 GB 0.0%"),
    ]


def test_acceptances_findings_and_stack_changes_fit_a_phone(browser, show, site):
    browser.resize(360)
    show(site)
    for view in ("", "map", "model", "nights"):
        show(view=view, only="all", base="night2")
        assert browser.evaluate("document.documentElement.scrollWidth") <= 360
        assert browser.faults("cramped") == browser.faults("lowContrast") == []


def test_the_series_of_a_data_js_share_their_nights(browser, show):
    built = build(data_js("data.js", cpu=[1, 1, 1, 3], gpu=[1, 1, 1, 1]), "site")
    assert (built.nights, built.configurations) == (4, 2)
    show("site")
    assert browser.texts("#changed li p") == ["cpu · latency 1,000 ms → 3,000 ms"]


def test_a_last_night_that_cannot_be_read_is_not_green(browser, show):
    accuracy_csv("nights/day_1", m="pass")
    build("nights", "site")
    show("site")
    assert browser.texts("h1") == ["Nothing is broken"]
    written(f"nights/day_2/{ACCURACY.stem}.csv", "what,is\nthis,")
    build("nights", "site")
    show("site")
    assert browser.texts("h1") == ["Not everything ran"]
    assert "day_2 came later, and cannot be read" in browser.texts(".gap")[0]


def heading(browser):
    return browser.evaluate("document.querySelector('header').dataset.verdict"), browser.texts("h1")[0]


def store_night(number, *results, **given):
    made = run(*results, started=START + number * DAY, **given)
    return stored(replace(made, path=Path(f"nights/{number}")))


def test_the_heading_tells_a_failure_from_no_verdict_and_counts_the_gates_that_it_leaves_out(monkeypatch):
    monkeypatch.setattr("inductor_rig.reporting.dashboard.heading._MOST_REASONS", 1)
    store_night(18, a="pass", b="pass", c="pass")
    store_night(19, a="crashed", b="infra_error", c="infra_error")
    built = build("nights", "site")
    assert built.heading.startswith("1 job broken and 2 jobs without a verdict") and built.broken == 1
    assert "more gate" in built.index.read_text()


def test_a_night_of_one_stack_is_compared_with_each_stack_of_a_matrix(browser, show):
    store_night(18, a="pass")
    stacks = (STACK, replace(STACK, name="next", digest="d2", versions={"torch": "2.14.0"}))
    results = (result("a", "pass", replace(ACCURACY, stack=stack.name)) for stack in stacks)
    stored(replace(run(*results, name="nights/19", started=START + 19 * DAY), stacks=stacks))
    build("nights", "site")
    show("site")
    assert browser.evaluate("stackChanges(0, 1)") == [["next: torch", "2.13.0", "2.14.0"]]


def test_the_heading_is_the_judges_whatever_the_filters_and_however_long_the_list(
    task, browser, show, monkeypatch
):
    monkeypatch.setattr(writing, "MOST_INLINE", 0)
    store_night(17, old="pass", a="pass", b="pass", fine="pass")
    store_night(18, old="fail_accuracy", a="pass", b="pass", fine="pass")
    last = store_night(19, old="fail_accuracy", a="crashed", b="crashed", fine="pass")
    for models, verdict, title in (
        ("a,b", "failed", "1 job broken, 2 accepted failures"),
        ("old", "passed", "Nothing new is broken, 3 accepted failures"),
    ):
        assert task("accept", "--run", last, "--baseline", "nights/expected", "--models", models).code == 0
        answer = json.loads(task("dashboard", "--history", "nights", "--to", "site", "--json").out)
        gate = json.loads(task("gate", "--run", last, "--baseline", "nights/expected", "--json").out)
        show("site", models="no-such-model")
        assert heading(browser) == (answer["verdict"], answer["heading"]) == (gate["verdict"], title)
        assert gate["verdict"] == verdict
        show(models="old")
        assert browser.texts("#broken .model") == ["old"]
    assert len(list(Path("site").glob("*/lists-*.js"))) == 1


def test_a_night_whose_stack_did_not_build_is_a_night(browser, show):
    unbuilt = replace(STACK, failure="torch 0.0.99 does not exist")
    store_night(19, stack=unbuilt)
    for nights in (1, 2):
        assert build("nights", "site").nights == nights
        show("site")
        assert heading(browser) == ("incomplete", "A stack did not build")
        assert "0.0.99" in "".join(browser.texts(".gap"))
        if nights == 1:
            store_night(18, m="pass")


def test_nights_that_have_stopped_are_not_green(browser, show):
    store_night(1, m="pass")
    assert build("nights", "site").verdict == "incomplete"
    show("site")
    assert heading(browser) == ("incomplete", "The nights have stopped. On the last one: nothing is broken")


@pytest.mark.parametrize(
    ("days_later", "shown"),
    [(0, "Nothing new"), (2, "An acceptance has expired"), (30, "The nights have stopped")],
)
def test_a_site_that_is_not_built_again_does_not_stay_green(browser, show, days_later, shown):
    store_night(20, m="pass", known="crashed")
    written(f"nights/expected/{ACCURACY.stem}.csv", f"name,status,expires\nknown,crashed,{date.today()}\n")
    assert build("nights", "site").verdict == "passed"
    show("site")
    browser.evaluate(f"Date.now = () => {(time.time() + days_later * DAY) * 1000}")
    show(models="m")
    verdict, title = heading(browser)
    assert title.startswith(shown) and verdict == ("incomplete" if days_later else "passed")


def test_only_a_dashboards_own_files_are_replaced_and_none_from_outside_a_run_is_published(rig):
    path = stored(replace(night(19), path=Path("nights/night")))
    written(path / "report.html", "the report")
    (path / "logs").symlink_to(written("private/breaks.log", "secret").parent.resolve())
    kept = written("site/CNAME", "example.com")
    for _ in range(2):
        done = rig("dashboard", "--history", "nights", "--to", "site")
        assert done.stdout.startswith("1 night of 2 configurations, 3 jobs broken now: ")
    assert sorted(each.name for each in Path("site").iterdir()) == ["CNAME", "dashboard-data", "index.html"]
    assert (kept.read_text(), list(Path("site").rglob("*.log"))) == ("example.com", [])
    for name in ("index.html", "dashboard-data/mine.txt"):
        mine = written(f"other-{name[0]}/{name}", "mine")
        with pytest.raises(InputError, match="is not a dashboard's"):
            build("nights", f"other-{name[0]}")
        assert mine.read_text() == "mine"


def test_a_large_night_has_short_views_and_a_report_that_loads_its_jobs(browser, show, task):
    *models, last = large_runs.names(600)
    for number, status in enumerate(["pass", "pass_due_to_skip"]):
        odd = large_runs.case(last, status, 'see http://host"@ or ?key=a"]});')
        others = [large_runs.case(name, reason='?key=a"]});') for name in models]
        folder = large_runs.stored(f"nights/{number}", [*others, odd], number)
        task("summary", "--run", folder, "--to", folder)
    build("nights", "site")
    show("site", view="map")
    assert len(browser.texts(".map .model")) == 500
    assert "And 100 more tests. The filter finds them." in browser.texts("p.faint")
    show(view="map", models=last.partition("::")[2])
    assert browser.texts(".map .model") == [last]
    for page in Path("site").resolve().glob("*/night-*/report.html"):
        browser.open(page)
        counted = "loadJobs().then((groups) => (document.title = groups.flat().length))"
        browser.call("Runtime.evaluate", expression=counted, awaitPromise=True)
    assert browser.evaluate("document.title") == "600"
