import os
import signal
import subprocess
from pathlib import Path

import pytest

from inductor_rig.locations import home
from inductor_rig.results.journal import read_run
from inductor_rig.worker.corpus.protocol import Corpus, IndexedKernel
from support.packages import project
from support.simulated import wait_for


def history_with_merges(widget):
    """63 more commits. The culprit is on a side branch. Two in the middle, one a merge, do not build."""
    state, culprit = {}, None
    for block in range(7):
        widget.git("checkout", "-q", "-B", "side")
        for step in range(3):
            if (block, step) == (4, 1):
                state = {"breaks": ["First", "Second"]}
                culprit = widget.change("Fuse the wrong way", **state)
            else:
                widget.change(f"Side {block}.{step}", **state, builds=(block, step) != (3, 2))
        widget.git("checkout", "-q", "main")
        for step in range(2):
            widget.commit({"notes": f"{block}.{step}"})
        widget.git("merge", "-q", "--no-ff", "side", "-m", f"Merge {block}")
        for step in range(3):
            widget.change(f"Main {block}.{step}", **state)
    return culprit


def between(world, bad="main"):
    return ("bisect", "--component", "widget", "--good", world.first, "--bad", bad, *world.options)


def test_a_miscompile_among_64_commits_takes_10_builds_and_a_second_search_none(world):
    culprit = history_with_merges(world.widget)
    assert world.widget.git("rev-list", "--count", "main") == "64"

    code, answer = world.answer(*between(world))

    assert (code, answer["culprit"]) == (0, culprit)
    assert [each["culprit"] for each in answer["findings"]] == [culprit] * 2
    assert world.builds().count("widget") <= 10
    assert list(Path(answer["search"]).glob("steps/*/unbuildable.txt"))

    again = world.run(*between(world))

    assert (again.returncode, world.builds()) == (0, [])
    assert f"The culprit is widget {culprit}: Fuse the wrong way" in again.stdout
    for expected in ("more steps", "pass in 3 of 3 runs", "fail_accuracy in 3 of 3 runs", "repro --run"):
        assert expected in again.stdout


@pytest.mark.alone
def test_a_slowdown_of_20_percent_is_found_under_noise(world):
    commits = [world.widget.change(seconds=0.024 if number >= 2 else 0.02) for number in range(7)]
    code, answer = world.answer(*between(world), "--scenario", "performance", "--models", "First")
    assert (code, answer["culprit"]) == (0, commits[2])


def test_between_two_runs_the_guilty_component_is_named(world):
    assert world.run("accuracy", *world.options, "--out", "before").returncode == 0
    world.widget.change()
    commits = [world.gadget.change(breaks=["Second"] * (number >= 1)) for number in range(3)]
    assert world.run("accuracy", *world.options, "--out", "after").returncode == 4

    code, answer = world.answer("bisect", "--good", "before", "--bad", "after")

    assert (code, answer["component"], answer["culprit"]) == (0, "gadget", commits[1])
    assert [each["model"] for each in answer["findings"]] == ["Second"]


def test_two_good_ends_give_no_culprit(world):
    world.widget.change()
    code, answer = world.answer(*between(world), "--models", "First")
    assert (code, answer["culprit"], answer["findings"][0]["reason"]) == (5, None, "both ends are good")


def test_a_search_that_is_killed_halfway_resumes(world):
    commits = [world.widget.change(breaks=["First"] * (number >= 5)) for number in range(7)]
    arguments = (*between(world), "--models", "First")

    def journals():
        return [path for path in Path("reports").glob("*/steps/*/results.jsonl") if path.stat().st_size]

    with subprocess.Popen(world.command(*arguments), start_new_session=True) as process:
        done = wait_for(lambda: len(found := journals()) >= 3 and found, 900)
        os.killpg(process.pid, signal.SIGKILL)
    before = {path: path.read_text() for path in done}

    code, answer = world.answer(*arguments)

    assert (code, answer["culprit"], len(list(Path("reports").iterdir()))) == (0, commits[5], 1)
    assert all(path.read_text().startswith(text) for path, text in before.items())
    assert max(len(read_run(path.parent).results) for path in journals()) == 3
    assert world.answer("resume", "--run", answer["search"]) == (code, answer)


def test_a_culprit_that_does_not_build_is_not_blamed(quick_world):
    world = quick_world
    hidden = [world.widget.change(breaks=["First"], builds=builds) for builds in (False, True)]
    code, answer = world.answer(*between(world), "--models", "First")
    assert (code, answer["culprit"], answer["findings"][0]["remaining"]) == (5, None, hidden)


def test_ends_in_the_wrong_order_are_refused(quick_world):
    world = quick_world
    world.first, older = world.widget.change(), world.first
    done = world.run(*between(world, older))
    assert (done.returncode, "older commit" in done.stderr, world.builds()) == (2, True, [])


def test_a_commit_that_cannot_be_audited_is_skipped_and_never_good(quick_world):
    world = quick_world
    unaudited = project("widget", "1.0", {"widget.py": "BREAKS = []\nSTATUS = 'not_audited'"})
    hidden = [world.widget.commit(unaudited), world.widget.change(breaks=["First"])]
    code, answer = world.answer(*between(world), "--models", "First")
    assert (code, answer["culprit"], answer["findings"][0]["remaining"]) == (5, None, hidden)
    at_end = world.run(*between(world, hidden[0]), "--models", "First")
    assert (at_end.returncode, "--audit off" in at_end.stderr) == (5, True)


def test_a_search_keeps_only_its_last_environments(quick_world):
    world, commits = quick_world, []
    environments, noted = str(home() / "envs/*"), str(Path.cwd() / "counts")
    count = f"import glob; print(len(glob.glob({environments!r})), file=open({noted!r}, 'a'))"
    for number in range(1, 33):
        files = {"widget.py": f"BREAKS = {['First'] * (number > 16)}\n# {number}"}
        commits.append(world.widget.commit(project("widget", "1.0", files, on_build=count)))

    code, answer = world.answer(*between(world), "--models", "First")

    assert (code, answer["culprit"]) == (0, commits[16])
    counts = list(map(int, Path("counts").read_text().split()))
    # The two ends and two steps, while the wheel of a third is built.
    assert (len(counts) > 5, max(counts)) == (True, 4)


def test_a_corpus_gives_a_search_its_kernels_as_jobs(quick_world):
    corpus = Corpus(Path("corpus"))
    corpus.create()
    with corpus.changing() as index:
        index.kernels["key"] = IndexedKernel("triton_poi")
    Path("requirements").mkdir(exist_ok=True)
    Path("requirements/triton_interpreter.txt").write_text("# This stack has no torch.\n")
    quick_world.widget.change(breaks=[])
    ends = ("--component", "widget", "--good", quick_world.first, "--bad", "main")

    code, answer = quick_world.answer("bisect", *ends, "--stack", "mine", "--corpus", "corpus", "--dry-run")

    assert (code, [(job["suite"], job["model"]) for job in answer["jobs"]]) == (
        0,
        [("replay", "triton_poi_key")],
    )
