import pytest

from inductor_rig.analysis.replays import slower_kernels
from inductor_rig.results.records import Config, Job, Metric, Result


def timed(stack, kernel, milliseconds):
    job = Job(Config(stack, "replay", "", "", "cuda", "accuracy"), kernel)
    return Result(job, "pass", metrics={"latency": Metric((milliseconds,) * 30, "ms", "lower")})


def test_slower_kernels_are_ranked_by_what_they_cost_the_models():
    times = {"rare": (1, 3), "frequent": (1, 1.5), "same": (10, 10.2), "faster": (2, 1)}
    pairs = [(timed("old", name, old), timed("new", name, new)) for name, (old, new) in times.items()]
    launches = {"rare": {"A": 1}, "frequent": {"A": 9, "B": 8}, "same": {"A": 1}, "faster": {"B": 1}}

    frequent, rare = slower_kernels(pairs, launches)

    assert (frequent.kernel, rare.kernel) == ("frequent", "rare")
    assert (frequent.share, frequent.cost) == pytest.approx(((9 / 20 + 8 / 10) / 2, 0.3125))
    assert (rare.share, rare.cost) == pytest.approx((1 / 40, 0.05))
