"""What the options mean once they are parsed."""

import shlex
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import pytest

from inductor_rig.cli.options.jobs import NarrowingArguments
from inductor_rig.cli.tasks.running import ModelRunArguments
from inductor_rig.reporting.repro_commands import Commands
from inductor_rig.results.journal import read_run
from inductor_rig.workflows.run_dir import note_new_run, point_latest_at
from support import nights


def chosen(run, **given):
    return NarrowingArguments(given).chosen_in(run)


def test_an_option_that_is_off_or_zero_is_still_given():
    options = ModelRunArguments({"cudagraphs": "off", "max_new_graph_breaks": "0"}).run_options("accuracy")
    assert options.given["cudagraphs"] is False and options.given["rules"].max_new_graph_breaks == 0
    assert options.given.keys() == {"scenarios", "rules", "cudagraphs"}


@pytest.mark.parametrize(("given", "variant"), [("default", ""), ("backend_default_ops",) * 2])
def test_only_the_whole_word_default_stands_for_no_variant(given, variant):
    configs = [replace(nights.ACCURACY, variant=name) for name in ("", "backend_default_ops", "backend__ops")]
    run = nights.run(*(nights.result("m", "pass", config) for config in configs))
    assert [job.config.variant for job in chosen(run, variant=given)] == [variant]


def test_a_suite_is_named_by_its_file_or_by_a_name_with_a_dot():
    run = nights.run(*(nights.result("m", "pass", replace(nights.ACCURACY, suite=s)) for s in ("v1", "v1.2")))
    for given in ("v1.2", "suites/v1.2.py"):
        assert [job.config.suite for job in chosen(run, suite=given)] == ["v1.2"]


NAMES = ["a", "b", "a,b", "c, d", "t[1,2]", "open[", "x]", "back\\slash"]


@pytest.mark.parametrize("name", NAMES)
def test_the_offered_commands_name_exactly_their_models(name):
    results = (nights.result(model, "fail_accuracy") for model in NAMES)
    run = read_run(nights.stored(nights.run(*results)))
    [outcome] = [outcome for outcome in run.outcomes if outcome.job.model == name]

    def models_of(line):
        words = shlex.split(line)
        values = [value for flag, value in pairwise(words) if flag == "--models"]
        return {job.model for job in chosen(run, models=values)}

    assert models_of(Commands(run).next_for(outcome)) == {name}
    assert models_of(Commands(run).explain(run.path, [outcome.job, run.plan.jobs[0]])) == {name, "a"}


def test_a_name_can_be_typed_with_its_comma():
    run = nights.run(*(nights.result(model, "pass") for model in NAMES))
    assert {job.model for job in chosen(run, models=["b,c, d"])} == {"b", "c, d"}


@pytest.mark.parametrize(
    "label",
    ["--device xpu", "--dtype float32", "--mode inference", "--suite timm_models", "--variant dynamic"],
)
@pytest.mark.parametrize("name", ["gate", "accept", "summary"])
def test_a_label_that_the_results_contradict_is_refused(task, name, label):
    config = replace(nights.ACCURACY, variant="no_cudagraphs")
    nights.accuracy_csv("csvs", config.stem, m="pass")
    for results in ("csvs", nights.stored(nights.run(m="pass", config=config))):
        done = task(name, "--run", results, *label.split())
        assert done.code == 2 and f"{label.replace(' ', ' is ')}, but" in done.err


@pytest.mark.parametrize(("device", "code"), [("xpu", 2), ("cuda", 0), ("rocm", 0)])
def test_a_device_is_held_against_the_rows_of_a_file_whose_name_has_none(task, device, code):
    results = nights.accuracy_csv("csvs", "results", m="pass")
    assert task("gate", "--run", results, "--device", device).code == code


def test_a_label_that_the_results_agree_with_is_taken(task):
    nights.accuracy_csv("csvs", m="pass")
    assert task("gate", "--run", "csvs", "--device", "cuda", "--dtype", "amp").code == 0


@pytest.mark.parametrize(
    "line",
    [
        *("gate", "accept", "summary", "resume", "explain", "repro --models m"),
        "gate --run reports/latest/run.json",
        *("compare --base before", "compare --base before --head reports/latest"),
        *("publish --format archive --to out", "bisect --good before --bad reports/latest"),
    ],
)
def test_no_task_takes_the_run_before_for_the_latest(task, line):
    point_latest_at(nights.stored(nights.run(name="before", m="pass")).resolve())
    note_new_run()
    done = task(*line.split())
    assert done.code == 5 and "is the run before it" in done.err
    assert not Path("out").exists()
