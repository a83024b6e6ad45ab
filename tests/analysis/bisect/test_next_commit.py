import itertools
import random

import pytest

from inductor_rig.analysis.bisect.next_commit import CommitRange, NextMeasurement, next_step
from inductor_rig.results.records import Config, Job, Metric, Result

JOB = Job(Config("", "suite", "float32", "inference", "cpu", "accuracy"), "model")
LINE = CommitRange("0", {str(number): (str(number - 1),) for number in range(1, 64)})


def search(attempt, history=LINE):
    """`attempt` gives a status, a latency, or None for a commit that does not build."""
    results = {}
    for clock in range(2000):
        if not isinstance(step := next_step(history, results), NextMeasurement):
            return step, results
        found = attempt(int(step.point))
        if isinstance(found, float):
            results.setdefault(step.point, []).append(
                Result(JOB, "pass", started=clock, metrics={"latency": Metric((found,), "ms", "lower")})
            )
        elif found:
            results.setdefault(step.point, []).append(Result(JOB, found))
        else:
            results[step.point] = None
    raise AssertionError("the search never ends")


@pytest.mark.parametrize("broken", [(), (31, 32), (16, 48)])
def test_every_culprit_is_found_in_few_builds(broken):
    for culprit in range(1, 64):
        found, results = search(lambda n, c=culprit: None if n in broken else "pass" if n < c else "crashed")
        if culprit in broken or culprit - 1 in broken:
            assert (found.culprit, str(culprit) in found.remaining, len(found.remaining) <= 3) == (
                None,
                True,
                True,
            )
        else:
            assert (found.culprit, found.before) == (str(culprit), (str(culprit - 1),))
            assert len(results) <= 8 + len(broken)


def test_a_commit_that_fails_in_another_way_is_passed_over():
    found, _ = search(lambda n: "crashed" if 28 <= n <= 36 else "pass" if n < 50 else "fail_accuracy")
    assert found.culprit == "50"


def test_a_flaky_fault_is_measured_until_it_is_clear():
    draw = random.Random(1)
    found = [
        search(lambda n: "crashed" if n >= 41 and draw.random() < 0.6 else "pass")[0] for _ in range(100)
    ]
    assert sum(each.culprit == "41" for each in found) >= 75
    assert sum(each.culprit not in ("41", None) for each in found) <= 3


def test_a_job_that_is_flaky_everywhere_blames_nobody():
    draw = random.Random(2)
    assert {
        search(lambda n: "crashed" if draw.random() < 0.3 else "pass")[0].culprit for _ in range(100)
    } == {None}


@pytest.mark.parametrize("noise", [0.01, 0.05])
def test_a_slowdown_is_found_under_noise_and_never_pinned_on_another(noise):
    draw = random.Random(3)
    found = [search(lambda n: (12 if n >= 23 else 10) * draw.gauss(1, noise))[0].culprit for _ in range(100)]
    assert found.count("23") >= 95
    assert set(found) <= {"23", None}


@pytest.mark.parametrize("load", [1.4, 1 / 1.4])
def test_a_change_in_the_machines_load_blames_no_sound_commit(load):
    draw, found = random.Random(5), set()
    for changes_at in range(6, 24):
        clock = itertools.count()

        def attempt(n, changes_at=changes_at, clock=clock):
            return (12 if n >= 23 else 10) * (load if next(clock) >= changes_at else 1) * draw.gauss(1, 0.01)

        found.add(search(attempt)[0].culprit)
    assert "23" in found and found <= {"23", None}


@pytest.mark.parametrize("slope", [0, 0.004])
@pytest.mark.slow
def test_noise_and_gradual_drift_have_no_culprit(slope):
    draw = random.Random(4)
    assert {search(lambda n: (1 + slope * n) * draw.gauss(1, 0.02))[0].culprit for _ in range(50)} == {None}


@pytest.mark.parametrize("trouble", ["timeout", "raised_OSError"])
def test_a_reproducers_occasional_trouble_makes_no_commit_bad(trouble):
    at_the_bad_end = iter([trouble])

    def attempt(n):
        if n == 63:
            return next(at_the_bad_end, "reproduced")
        return trouble if 28 <= n <= 36 else "pass" if n < 50 else "reproduced"

    assert search(attempt)[0].culprit == "50"
