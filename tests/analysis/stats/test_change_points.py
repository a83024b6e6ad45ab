import math
import random
from itertools import accumulate

import pytest

from inductor_rig.analysis.stats.change_points import find_steps

RUNS = 90
SHAPES = {
    "quiet": lambda chance: [chance.gauss(0, 0.003) for _ in range(RUNS)],
    "noisy": lambda chance: [chance.gauss(0, 0.025) for _ in range(RUNS)],
    "spiky": lambda chance: [chance.gauss(0, 0.01) + 0.3 * (chance.random() < 0.04) for _ in range(RUNS)],
    "drifting": lambda chance: [chance.gauss(0.002 * index, 0.005) for index in range(RUNS)],
    "wandering": lambda chance: list(accumulate([0] * RUNS, lambda last, _: chance.gauss(0.6 * last, 0.012))),
    "two modes": lambda chance: [
        chance.gauss(0, 0.005) + 0.15 * (chance.random() < 0.3) for _ in range(RUNS)
    ],
    "wild": lambda chance: [chance.gauss(0, 0.1) for _ in range(RUNS)],
}


def slowdowns(values):
    return {step.start for step in find_steps(values) if step.size > 0}


def histories(shape, count=150):
    chance = random.Random(shape)
    return [(SHAPES[shape](chance), chance.randrange(6, RUNS - 6)) for _ in range(count)]


@pytest.mark.parametrize("shape", ["quiet", "noisy", "spiky", "drifting", "wandering"])
def test_a_lasting_tenth_is_found_to_within_a_run(shape):
    found = [
        bool({at - 1, at, at + 1} & slowdowns([x + math.log(1.1) * (i >= at) for i, x in enumerate(values)]))
        for values, at in histories(shape)
    ]
    assert sum(found) >= 0.95 * len(found)


@pytest.mark.parametrize("shape", SHAPES)
def test_noise_and_one_bad_night_are_not_steps(shape):
    alarms = dips = 0
    for values, at in histories(shape):
        alarms += len(slowdowns(values))
        values[at] += math.log(1.25)
        dips += bool({at - 1, at, at + 1} & slowdowns(values))
    assert alarms <= 15  # in 13,500 runs
    assert dips <= 3


@pytest.mark.parametrize(
    ("tenths", "expected"),
    [
        ("", []),
        ("0000000", []),
        ("000111", [(3, 1)]),
        ("000000011", []),
        ("0000110000", []),
        ("00001110000", [(4, 1), (7, -1)]),
        ("00001133333", [(4, 1), (6, 2)]),
        ("000000999911111", [(6, 9), (10, -8), (10, 1)]),
        ("00000044445555111111", [(6, 4), (10, 1), (14, -4)]),
    ],
)
def test_shapes_without_noise(tenths, expected):
    # Long flat ends, as a few jumps in a very short series are its noise.
    ends = 8 if len(tenths) > 9 else 0
    values = [int(each) / 10 for each in tenths[:1] * ends + tenths + tenths[-1:] * ends]
    assert [(step.start - ends, round(step.size * 10)) for step in find_steps(values)] == expected


def busy_host(chance):
    """Compiled and eager timings of a small model, on a host that is slow on a third of the nights."""
    load = [chance.uniform(0.05, 0.3) * (chance.random() < 0.3) for _ in range(RUNS)]
    return ([share * each + chance.gauss(0, 0.008) for each in load] for share in (1, 0.7))


@pytest.mark.parametrize("eager_share", [0, 1], ids=["compiled alone", "eager too"])
def test_eager_tells_a_busy_host_from_a_step(eager_share):
    chance = random.Random(0)
    alarms = found = found_blind = 0
    for _ in range(60):
        values, eager = busy_host(chance)
        alarms += len(find_steps(values, eager))
        at = chance.randrange(8, RUNS - 8)
        step = [math.log(1.1) * (index >= at) for index in range(RUNS)]
        values = [value + rise for value, rise in zip(values, step, strict=True)]
        eager = [value + eager_share * rise for value, rise in zip(eager, step, strict=True)]
        found += any(abs(each.start - at) <= 1 and each.size > 0 for each in find_steps(values, eager))
        found_blind += bool({at - 1, at, at + 1} & slowdowns(values))
    assert (alarms <= 6, found >= 51, found_blind < 30) == (True, True, True), (alarms, found, found_blind)


def test_a_step_has_its_measured_size_though_eager_slowed_too():
    values = [0] * 12 + [math.log(600)] * 4 + [0] * 12
    eager = [0] * 12 + [math.log(1.6)] * 4 + [0] * 12
    steps = [(step.start, math.exp(step.size), step.is_adjusted) for step in find_steps(values, eager)]
    assert steps == [(12, pytest.approx(600), False), (16, pytest.approx(1 / 600), False)]


def test_a_step_that_a_busy_host_hides_says_that_it_is_adjusted():
    load = [0.2, 0.2, 0] * 4 + [0] * 12
    values = [busy + 0.1 * (index >= 12) for index, busy in enumerate(load)]
    [step] = find_steps(values, load)
    assert (step.start, step.size, step.is_adjusted) == (12, pytest.approx(0.1), True)
