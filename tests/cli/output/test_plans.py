import json
from dataclasses import replace
from pathlib import Path

import pytest

from inductor_rig.results.records import Job
from inductor_rig.suites.registry import HARNESSES
from support.packages import offer_stand_in_torch, stack_file


def test_a_shipped_suite_is_listed_without_a_stack(task):
    listed = task("accuracy", "--gpus", "none", "--suite", "huggingface", "--list-jobs")
    names = listed.out.splitlines()
    assert (listed.code, len(names), len(set(names))) == (0, 45, 45) and "BertForMaskedLM" in names
    assert not Path("reports").exists()


@pytest.mark.parametrize("command", [("accuracy",), ("pr", "--base-stack", "mine", "--set", "env.SIDE=head")])
def test_a_dry_run_asks_a_stack_that_is_built_and_a_listing_builds_it(task, monkeypatch, tmp_path, command):
    offer_stand_in_torch(monkeypatch, tmp_path)
    stack_file('[components.torch]\nversion = "2.13.0"')

    def jobs(suite, selection, target):
        configs = selection.configs(target, suite)
        return target.environment and [Job(config, name) for config, _ in configs for name in ("A", "B")]

    monkeypatch.setitem(
        HARNESSES, "builtin", replace(HARNESSES["builtin"], jobs=jobs, requirements=lambda *_: ())
    )
    options = ("--stack", "mine", "--gpus", "none", "--suite", "ours")

    assert "it is not built yet" in task(*command, *options, "--dry-run").out
    listed = task("accuracy", *options, *command[3:], "--list-jobs")
    assert listed.out == "A\nB\n", listed.err
    jobs = json.loads(task(*command, *options, "--dry-run", "--json").out)["jobs"]
    assert {job["model"] for job in jobs} == {"A", "B"}
