import random
from dataclasses import replace

import pytest

from inductor_rig.analysis.compare import compare
from inductor_rig.analysis.stack_facts import StackChange, stack_changes
from inductor_rig.errors import InputError
from inductor_rig.results.records import Metric
from support.nights import ACCURACY, PERFORMANCE, STACK, result, run


def timing(before, after):
    return compare(run(m=before), run(m=after)).configs[0].timings[0]


def test_only_shared_models_are_in_the_geomean():
    base = run(a=10, b=10, broke=10, gone=1, config=PERFORMANCE)
    [compared] = compare(base, run(a=40, b=10, broke="OOM", new=99, config=PERFORMANCE)).configs
    assert compared.ratio == pytest.approx(2)
    assert compared.left_out == {
        "broke": "pass in base, OOM in head",
        "gone": "only in base",
        "new": "only in head",
    }


def test_a_faster_eager_is_not_a_slowdown():
    def night(eager):
        timed = result("m", 10)
        more = {"eager_latency": Metric((eager,)), "speedup": Metric((eager / 10,), "x", "higher")}
        return run(replace(timed, metrics=timed.metrics | more))

    [change] = compare(night(20), night(14)).configs[0].timings
    assert (change.direction, change.eager_ratio, change.speedup_after) == ("same", 0.7, 1.4)


def test_tight_samples_alone_do_not_cry_wolf_and_wide_ones_widen_the_interval():
    assert timing((10.0,) * 30, (10.52,) * 30).direction == "same"
    assert timing((10.0,) * 30, (10.8,) * 30).direction == "slower"
    assert timing((7.0, 10.0, 13.0), (8.0, 11.0, 14.0)).direction == "same"


def test_intervals_from_repeats_cover_the_truth_and_find_a_fifth():
    chance = random.Random(0)

    def repeats(level):
        return [level * chance.lognormvariate(0, 0.05) for _ in range(5)]

    same = [timing(repeats(10), repeats(10)) for _ in range(200)]
    assert sum(each.low < 1 < each.high for each in same) >= 184
    assert sum(each.direction == "slower" for each in same) <= 8
    assert sum(timing(repeats(10), repeats(12)).direction == "slower" for _ in range(100)) >= 95


@pytest.mark.parametrize("other", [{"batch_size": 8}, {"hardware": "older GPU"}])
def test_unlike_timings_are_refused_unless_allowed(other):
    base, head = run(m=10), run(result("m", 20, **other))
    with pytest.raises(InputError, match="--allow-unlike"):
        compare(base, head)
    assert compare(base, head, allow_unlike=True).configs[0].ratio == pytest.approx(2)


def test_the_stack_is_compared_and_not_matched_on():
    stack = replace(STACK, name="next", digest="d2", versions={"torch": "2.14.0"})
    compared = compare(run(m="pass"), run(m="pass", config=replace(ACCURACY, stack="next"), stack=stack))
    assert [(each.component, each.before, each.after) for each in compared.stack_changes] == [
        ("torch", "2.13.0", "2.14.0")
    ]


@pytest.mark.parametrize(
    "other", [{"variant": "dynamic"}, {"dtype": "amp"}, {"device": "xpu"}, {"suite": "s"}]
)
def test_other_configurations_do_not_compare(other):
    with pytest.raises(InputError, match="shares no configuration"):
        compare(run(m="pass"), run(m="pass", config=replace(ACCURACY, **other)))


def test_a_matrix_pairs_by_stack_and_is_never_guessed_at():
    one, two = (replace(ACCURACY, stack=name) for name in ("one", "two"))
    matrix = run(result("m", "pass", one), result("m", "OOM", two))
    assert compare(matrix, run(m="OOM", config=two)).configs[0].statuses[0].kind == "known failure"
    with pytest.raises(InputError, match="counterpart"):
        compare(matrix, run(m="OOM"))


def test_a_single_stack_is_compared_with_each_stack_of_a_matrix():
    single = run(m="pass")
    newer = replace(STACK, name="next", digest="d2", versions={"torch": "2.14.0"})
    matrix = replace(single, stacks=(STACK, newer))
    assert stack_changes(single, matrix) == (StackChange("next: torch", "2.13.0", "2.14.0"),)
    assert stack_changes(matrix, single) == (StackChange("next: torch", "2.14.0", "2.13.0"),)
