import random
from dataclasses import replace
from pathlib import Path

import pytest

from inductor_rig.analysis.alike import AlikeOutcomes
from inductor_rig.analysis.gates.jobs import ConfigJudge
from inductor_rig.results.journal import read_run
from inductor_rig.results.records import Metric
from inductor_rig.results.rules import Rules
from inductor_rig.worker.details.protocol import AuditSummary
from inductor_rig.workflows.gate import judge_run
from support.large_runs import case, names, stored


def attempts(name, chance):
    """Mostly a plain pass, and else anything that the judge tells from one."""
    others = [
        [],
        [case(name, "pass_due_to_skip", "no float64")],
        [case(name, "fail_accuracy")],
        [case(name, "infra_error")],
        [case(name, "crashed"), case(name)],
        [replace(case(name), void=True)],
        [case(name, not_judged=["nothing was compared"])],
        [case(name, compiler_variables={"TRITON_INTERPRET": "1"})],
        [case(name, audit=AuditSummary("on", checked=9))],
        [replace(case(name), metrics={"calls_captured": Metric((9.0,))})],
    ]
    return chance.choice(others) if chance.random() < 0.25 else [case(name)]


@pytest.mark.parametrize(
    "rules",
    [
        {},
        {"baseline": "nights/0"},
        {"baseline": "t"},
        {"history": "nights"},
        {"history": "nights", "baseline": "t"},
    ],
    ids=str,
)
def test_judging_alike_jobs_once_changes_nothing(task, monkeypatch, rules):
    chance = random.Random(0)
    for day in range(3):
        stored(f"nights/{day}", [each for name in names(240) for each in attempts(name, chance)], day)
    assert task("accept", "--run", "nights/1", "--baseline", "t").code == 0
    run, judged, judge_job = read_run(Path("nights/2")), [], ConfigJudge._judge_job
    given = Rules(**{name: str(Path(path).resolve()) for name, path in rules.items()})
    monkeypatch.setattr(ConfigJudge, "_judge_job", lambda *a: judged.append(judge_job(*a)))
    quick = judge_run(run, given)
    assert len(judged) < 0.8 * len(run.outcomes)
    monkeypatch.setattr(AlikeOutcomes, "found_for", lambda *_: None)
    assert quick == judge_run(run, given)
