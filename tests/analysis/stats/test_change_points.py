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
    ],
)
def test_shapes_without_noise(tenths, expected):
    # Long flat ends, as a few jumps in a very short series are its noise.
    ends = 8 if len(tenths) > 9 else 0
    values = [int(each) / 10 for each in tenths[:1] * ends + tenths + tenths[-1:] * ends]
    assert [(step.start - ends, round(step.size * 10)) for step in find_steps(values)] == expected
