"""The site as a reader uses it: filters, Back, the keyboard and a phone."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from inductor_rig.results.formats.config_names import UNSPECIFIED
from inductor_rig.workflows.dashboard import DashboardOptions, build_dashboard
from support import fuzzed
from support.browser import DESKTOP, PHONE
from support.nights import PERFORMANCE, run, stored, written

MANY = [f"BlenderbotSmallForConditionalGeneration{number:02}" for number in range(20)]
NIGHTS = 24
EVENT = "#events > ul > li"
FILTER = "[name=models]"


def measured(night):
    """By suite and model, the latency and eager's. Most are slower from night 8 on, and `t5` from 16."""
    slow = night >= 8
    load = 1.22 if night < 12 and night % 3 < 2 else 1
    return {
        "huggingface": {
            **dict.fromkeys(MANY, (100 if slow else 2, 10)),
            "t5": (12 if night >= 16 else 10, 20),
            "busy": (load * (11 if night >= 12 else 10), load * 20),
            "gappy": None if 5 <= night < 15 or night == NIGHTS - 1 else (27773.4, 30000),
        },
        "torchbench": {
            "resnet50": (380 if slow else 10, 20),
            "resnet50_quantized": (10, 20),
            "drq": (1200, 16) if 8 <= night < 12 else (2, 10),
            **dict.fromkeys(f"broken{number}" for number in range(9)),
        },
    }


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    for night in range(NIGHTS):
        for suite, models in measured(night).items():
            rows = (
                f"cuda,{model},4,{times[1] / times[0]:.6f},{times[0]}\n" if times else f"cuda,{model},4,0,0\n"
                for model, times in models.items()
            )
            name = f"the_nightly_of_the_compiler_team_{night:02}/{replace(PERFORMANCE, suite=suite).stem}.csv"
            written(folder / "nights" / name, "dev,name,batch_size,speedup,abs_latency\n" + "".join(rows))
    build_dashboard(DashboardOptions(folder / "nights", folder / "site", UNSPECIFIED))
    return folder / "site"


def events(browser):
    return browser.texts(f"{EVENT} .tag")


def test_the_filter_finds_every_job_of_a_change_and_leaves_no_other(browser, show, site):
    show(site, models="resnet50")
    assert browser.texts(f"{EVENT} > span") == ["slower 38×", "latency, 1 job", "resnet50"]


def test_a_step_has_its_measured_size_and_levels(browser, show, site):
    show(site, view="model", model="drq")
    assert events(browser) == ["1/600×", "600×"]
    assert browser.texts(f"{EVENT} .faint")[1] == "lasting step in latency, from a median of 2 ms to 1,200 ms"


def test_a_step_that_a_busy_host_hides_is_marked_as_adjusted(browser, show, site):
    show(site, models="busy")
    assert browser.texts(".names") == ["busy (adjusted for a busy host)"]
    show(view="model", model="busy")
    assert browser.texts(f"{EVENT} .faint")[0].endswith("10 ms to 11 ms, adjusted for a busy host")


def test_a_line_has_a_gap_where_the_model_failed(browser, show, site):
    def pieces():
        line = "document.querySelector('[aria-label^=Latency] .line')"
        return browser.evaluate(f"{line}.getAttribute('d')").count("M")

    show(site, view="model", model="gappy")
    assert pieces() == 2
    show(view="model", model="t5")
    assert pieces() == 1


def test_every_view_says_when_no_model_fits(browser, show, site):
    show(site)
    for view in ("", "map", "model", "nights"):
        show(view=view, models="resnet50", suite="huggingface")
        assert browser.texts("#view > *")[0] == "No model fits the filters."
        assert browser.texts("#view section") == []


def test_changes_sort_by_size_and_keep_theirs_when_a_suite_is_chosen(browser, show, site):
    show(site, order="size")
    assert events(browser)[:4] == ["slower 50×", "slower +20%", "slower +10%", "faster 1/600×"]
    assert browser.texts(".names li")[:2] == ["drq 600×", f"{MANY[0]} 50×"]
    show(order="size", suite="torchbench")
    assert events(browser) == ["slower 319×", "faster 1/600×"]


def test_back_and_a_reload_return_to_the_same_place_and_theme(browser, show, site):
    def place():
        show()
        theme = "getComputedStyle(document.body).backgroundColor"
        return browser.texts(".model"), browser.evaluate(f"[scrollY, {theme}]")

    show(site)
    browser.click("#theme")
    browser.click(".names + .more:not([hidden])")
    browser.focus(".names li:nth-child(20) a")
    left, link = place(), browser.focused()
    assert (link in MANY, left[1][0] > 0, left[1][1]) == (True, True, "rgb(15, 18, 23)")
    browser.press("Enter")
    show()
    assert (browser.texts("h1"), browser.evaluate("scrollY")) == ([link], 0)
    browser.back()
    assert (place(), browser.focused()) == (left, link)
    browser.reload()
    assert place() == left


def test_a_name_typed_in_a_models_view_leads_to_that_model(browser, show, site):
    show(site, view="model", model="resnet50_quantized")
    for name in ("resnet50", "gappy"):
        browser.type(FILTER, name, replace=True)
        show()
        assert browser.texts("h1") == [name]
    assert browser.texts("#broken .model") == ["gappy"]
    browser.focus("[name=model]")
    for letter in "broken7":
        browser.press(letter)
        show()
    assert browser.texts("h1") == browser.texts("#broken .model") == ["broken7"]


def test_the_focus_stays_after_more_and_after_a_tab(browser, show, site):
    show(site)
    browser.focus("#broken .more")
    browser.press("Enter")
    browser.press("Tab")
    assert browser.focused() == browser.texts("#broken .model")[6]
    browser.focus("#views a:nth-child(2)")
    browser.press("Enter")
    show()
    assert (browser.focused(), browser.texts("[aria-current=true]")) == ("Map", ["Map"])


def test_the_focus_is_never_under_the_bar(browser, show, site):
    browser.resize(DESKTOP, 300)
    show(site, view="map")
    browser.focus("section:last-child .model")
    for _ in range(30):
        browser.press("Tab", shift=True)
        assert browser.faults("coveredFocus") == []


@pytest.mark.parametrize("drawing", [".chart[aria-label^=Latency]", ".strip"])
def test_the_keyboard_reaches_a_nights_figures(browser, show, site, drawing):
    show(site, view="model", model="gappy")
    browser.focus(drawing)
    browser.press("Home")
    browser.press("ArrowRight")
    [tip] = browser.texts("#tip")
    assert "team_01" in tip and "27,773 ms" in tip
    browser.press("Enter")
    show()
    assert browser.texts("#head small") == ["…tly_of_the_compiler_team_01"]


def test_a_phone_shows_whole_lists_and_whole_names(browser, show, site):
    browser.resize(PHONE, 500)
    show(site)
    browser.click("#broken .more")
    rows = "document.querySelector('#broken .rows')"
    assert browser.evaluate(f"{rows}.scrollHeight - {rows}.clientHeight") == 0
    for view in ("", "map", "model", "nights"):
        show(view=view, only="all")
        assert browser.faults("cramped") == []
    browser.click("#theme")
    assert browser.faults("lowContrast") == []


def test_random_programs_are_followed_by_their_causes(browser, show, task):
    for night, causes in enumerate([("flip", "scan"), ("flip", "add+unfold", "sort")]):
        made = run(*fuzzed.programs(*causes), started=86400 * (night + 1))
        folder = stored(replace(made, path=Path(f"nights/{night}")))
    task("summary", "--run", folder, "--to", folder)
    built = task("dashboard", "--history", "nights", "--to", "site", "--reproducers", "--json")
    assert json.loads(built.out)["heading"].endswith("3 causes found, 2 of them since last night")
    show("site", view="map")
    assert sorted(browser.texts(".model")) == ["add+unfold", "flip", "scan", "sort"]
    show(view="")
    assert browser.texts("#changed .tag") == ["new cause", "new cause", "not found"]
    assert browser.texts(".charts h3") == ["Causes found by random programslower is better"]
    assert browser.texts(".chart .value") == ["0", "1", "2", "3"]
    assert browser.texts("#broken li p")[0].endswith(
        "found on 1970-01-03 (1 run) · code · add+unfold differs"
    )
    browser.click("#broken [href*='report.html']")
    browser.wait_until("document.querySelector(':target')")
    assert browser.texts(":target pre") == [" ".join(fuzzed.CODE.split())]
    assert len(list(Path("site").glob("*/night-*/causes/*.py"))) == 3
