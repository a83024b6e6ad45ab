"""A green night stops being green when any one thing in it is removed, broken or slowed."""

import itertools
import random
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from inductor_rig.errors import InputError
from inductor_rig.results.load import open_run
from inductor_rig.results.rules import Rules
from inductor_rig.results.runs import HostRecord, Plan, Run, Shard
from inductor_rig.workflows.accept import AcceptOptions, plan_updates, write_updates
from inductor_rig.workflows.gate import judge_run
from support import nights
from support.planned import as_first_release

# Tracing its many generated nights would cost much, and find few lines that other tests miss.
pytestmark = pytest.mark.no_cover

LAYOUTS = (
    "one run",
    "first release",
    "a run for each scenario",
    "shards",
    "old shards",
    "csvs",
    "mixed",
    "pytest",
)
REFERENCES = ("baseline run", "baseline tables", "history folder", "history data.js", "both")
CONFIGS = [
    replace(nights.ACCURACY, mode=mode, scenario=scenario)
    for mode in ("inference", "training")
    for scenario in ("accuracy", "performance")
]
NIGHTS = 3


def results_of(chance, layout):
    """C has always failed in training, and the timings wander by a percent."""
    configs = CONFIGS[1:2] if layout == "pytest" else CONFIGS
    results = []
    for config, model in itertools.product(configs, "ABC"):
        value = "pass" if config.scenario == "accuracy" else round(10 * chance.uniform(1, 1.01), 4)
        results.append(
            nights.result(model, "OOM" if (model, config.mode) == ("C", "training") else value, config)
        )
    return results


def write_run(folder, results, started, **plan):
    jobs = Plan(tuple(each.job for each in results), "nightly", **plan)
    return nights.stored(Run(folder, jobs, tuple(results), (nights.STACK,), started, HostRecord("host")))


def write_csvs(folder, results):
    for config in {each.job.config for each in results}:
        own = [each for each in results if each.job.config == config]
        if config.scenario == "accuracy":
            nights.accuracy_csv(folder, config.stem, **{each.job.model: each.status for each in own})
        else:
            times = {each.job.model: each.value("latency") or 0 for each in own}
            rows = "".join(f"cuda,{model},4,{ms and 20 / ms},{ms}\n" for model, ms in times.items())
            nights.written(folder / f"{config.stem}.csv", "dev,name,batch_size,speedup,abs_latency\n" + rows)


def write_night(folder, layout, results, day):
    started = 1_790_000_000.0 + 86400 * day
    accuracy = [each for each in results if each.job.config.scenario == "accuracy"]
    timed = [each for each in results if each not in accuracy]
    if layout in ("one run", "first release"):
        write_run(folder, results, started)
    elif layout == "a run for each scenario":
        for index, own in enumerate(filter(None, (accuracy, timed))):
            write_run(folder / str(index), own, started + index)
    elif layout.endswith("shards"):
        whole = {config.stem: sum(each.job.config == config for each in results) for config in CONFIGS}
        for index in range(2):
            others = tuple(each.job for each in results[1 - index :: 2])
            shard = Shard(index, 2, {stem: count for stem, count in whole.items() if count})
            write_run(
                folder / str(index), results[index::2], started + index, shard=shard, other_shards=others
            )
    elif layout == "pytest":
        means = {each.job.model: (each.value("latency") or 0) / 1000 for each in results}
        nights.pytest_json(folder / "out.json", f"commit{day}", f"2026-01-0{day + 1}T00:00:00", **means)
    else:
        write_csvs(folder, results if layout == "csvs" else timed)
        if layout == "mixed":
            write_run(folder / "own", accuracy, started)
    for manifest in folder.rglob("run.json") if layout in ("first release", "old shards") else ():
        as_first_release(manifest.parent)


def changed_results(chance, results):
    """Each way in which one job or configuration can go wrong before it is written."""
    passed = [each for each in results if each.status == "pass"]
    lost, broken = chance.choice(results), chance.choice(passed)
    status = chance.choice(["fail_accuracy", "crashed", "never_heard_of", "pass_due_to_skip", "infra_error"])
    yield "job removed", [each for each in results if each is not lost]
    yield status, [nights.result(e.job.model, status, e.job.config) if e is broken else e for e in results]
    if others := [each for each in results if each.job.config != lost.job.config]:
        yield "configuration removed", others
    slow = chance.choice([each for each in passed if each.metrics])
    slower = nights.result(slow.job.model, chance.uniform(14, 40), slow.job.config)
    yield "slowed", [slower if each is slow else each for each in results]
    yield "timing lost", [replace(each, metrics={}) if each is slow else each for each in results]


def damage(chance, folder):
    """Each way in which one file or shard can go wrong afterwards."""

    def file():
        return chance.choice(sorted(each for each in folder.rglob("*") if each.is_file()))

    def lose_line(path):
        lines = path.read_text().splitlines(keepends=True)
        del lines[-1 if path.suffix == ".json" else chance.randrange(path.suffix == ".csv", len(lines))]
        path.write_text("".join(lines))

    def cut(path, filler):
        data = path.read_bytes()
        path.write_bytes(data[: len(data) // 2].ljust(len(data) * bool(filler), filler or b" "))

    yield "file removed", lambda: file().unlink()
    yield "file emptied", lambda: file().write_text("")
    yield "file cut", lambda: cut(file(), b"")
    yield "file zero-filled", lambda: cut(file(), b"\0")
    yield "line removed", lambda: lose_line(file())
    yield "part removed", lambda: shutil.rmtree(file().parent)


def check(task, seed, layout, reference):
    chance = random.Random(f"{seed} {layout} {reference}")

    def publish(folder, day):
        done = task(
            "publish", "--run", folder, "--format", "data-js", "--to", "site", "--commit", f"{day}" * 8
        )
        return done.code

    def verdict(folder):
        try:
            return judge_run(open_run([folder]), rules).exit_code
        except InputError as error:
            return error.exit_code

    for day in range(NIGHTS):
        write_night(last := Path(f"h/n{day}"), layout, results_of(chance, layout), day)
        assert reference != "history data.js" or publish(last, day) == 0
    tables = Path(
        {"history folder": "h/expected", "history data.js": "site/expected"}.get(reference, "expected")
    )
    write_updates(plan_updates(open_run([last]), tables, AcceptOptions()), tables)
    baseline = {"baseline run": str(last), "baseline tables": "expected", "both": "expected"}.get(reference)
    history = {"history folder": "h", "history data.js": "site", "both": "h"}.get(reference)
    rules = Rules(baseline=baseline, history=history)
    results, tonight = results_of(chance, layout), Path("tonight")

    def verdicts():
        """As it is, copied, inside its history, and published."""
        found = [verdict(tonight)]
        if tonight.exists():
            found.append(verdict(shutil.copytree(tonight, Path("copy"), copy_function=shutil.copy)))
            found += [verdict(Path("copy").rename("h/n9")), verdict(tonight)]
            if reference == "history data.js":
                before = Path("site/data.js").read_bytes()
                publish(tonight, 9)
                found += [verdict(tonight), verdict(Path("h/n9"))]
                Path("site/data.js").write_bytes(before)
            for folder in (tonight, "h/n9"):
                shutil.rmtree(folder)
        return set(found)

    write_night(tonight, layout, results, NIGHTS)
    assert verdicts() == {0}
    for name, changed in changed_results(
        chance,
        results,
    ):
        write_night(tonight, layout, changed, NIGHTS)
        assert len(found := verdicts()) == 1 and found != {0}, (name, found)
    for name, harm in damage(chance, tonight):
        write_night(tonight, layout, results, NIGHTS)
        harm()
        assert len(found := verdicts()) == 1 and found != {0}, (name, found)


@pytest.mark.parametrize("reference", REFERENCES)
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("seed", [0, *(pytest.param(each, marks=pytest.mark.heavy) for each in range(1, 20))])
def test_no_single_fault_is_green_and_no_copy_changes_the_verdict(task, seed, layout, reference):
    check(task, seed, layout, reference)
