from dataclasses import replace

import pytest

from inductor_rig.errors import InputError
from inductor_rig.results.merging import gaps_in, merge
from inductor_rig.results.rules import Rules
from inductor_rig.results.runs import Shard
from support.nights import ACCURACY, STACK, result, run, statuses


def shard(index, *results, count=2, **given):
    return run(*results, name=f"shard{index}", shard=Shard(index, count, {ACCURACY.stem: 3}), **given)


def test_shards_make_a_whole_whose_logs_can_be_found():
    whole = merge([shard(0, a="pass", b="pass"), shard(1, replace(result("c", "OOM"), log="logs/c.log"))])
    assert statuses(whole) == {"a": "pass", "b": "pass", "c": "OOM"}
    assert (whole.plan.shard, gaps_in(whole), whole.stacks) == (None, (), (STACK,))
    assert whole.results[-1].log == "../shard1/logs/c.log"


def test_a_missing_shard_is_a_gap():
    assert gaps_in(merge([shard(1, c="pass")])) == ("missing shard 0/2, with 2 of the plan's jobs",)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (shard(0, a="pass"), "both shard 0"),
        (shard(1, b="pass", count=3), "different plans"),
        (shard(1, b="pass", stack=replace(STACK, digest="d2")), "different stacks"),
        (shard(1, b="pass", stack=replace(STACK, name="other")), "different stacks"),
        (run(b=1.0, stack=replace(STACK, digest="d2")), "different stacks"),
        (run(a="OOM"), "both hold a"),
        (run(b="pass", rules=Rules(against="base")), "is an A/B"),
    ],
)
def test_what_does_not_belong_together_is_refused(other, message):
    with pytest.raises(InputError, match=message):
        merge([shard(0, a="pass"), other])
