import json
from dataclasses import replace

import pytest

from inductor_rig.results.records import Job
from inductor_rig.results.rules import Rules
from inductor_rig.results.runs import Plan, Shard
from inductor_rig.results.scope import LeftOut, Purpose
from inductor_rig.results.stored_plans import plan_from, stored_plan
from support.nights import ACCURACY, PERFORMANCE

LEFT_OUT = LeftOut({"mode": ("training",)}, ("Bert*", "t[1]"), ("BertQ",), (Job(ACCURACY, "BertZ"),))


def test_a_plan_comes_back_as_it_was_stored():
    jobs, others = (Job(ACCURACY, "BertA"),), (Job(ACCURACY, "BertB"), Job(PERFORMANCE, "BertA"))
    plan = Plan(jobs, "n", Rules(), Shard(0, 2), Purpose.BUDGET, LEFT_OUT, None, others, {"/m.py": "d"}, True)
    assert plan_from(json.loads(json.dumps(stored_plan(plan)))) == plan


def test_exactly_what_was_given_is_left_out():
    left_out = [m for m in ("BertA", "t[1]", "BertQ", "BertZ", "Other") if LEFT_OUT.has(Job(ACCURACY, m))]
    assert left_out == ["BertQ", "BertZ", "Other"]
    assert not LEFT_OUT.has(Job(PERFORMANCE, "BertZ"))
    assert LEFT_OUT.has(Job(replace(ACCURACY, mode="inference"), "BertA"))


@pytest.mark.parametrize(
    ("name", "rules", "purpose"),
    [
        ("nightly", Rules(), "night"),
        ("nightly", Rules(partial=True), "narrowed"),
        ("repro", Rules(partial=True), "repro"),
        ("bisect", Rules(), "search"),
        ("pr", Rules(against="base"), "pr"),
    ],
)
def test_a_plan_of_the_first_release_shows_its_purpose(name, rules, purpose):
    stored = stored_plan(Plan((Job(ACCURACY, "a"),), name, rules))
    plan = plan_from({key: stored[key] for key in ("jobs", "name", "rules", "shard")})
    assert plan.purpose == purpose
    assert (plan.left_out.has_config(ACCURACY), plan.left_out.has_config(PERFORMANCE)) == (False, True)
