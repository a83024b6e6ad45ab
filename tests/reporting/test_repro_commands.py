"""The command that a report offers is one that can help."""

from pathlib import Path

import pytest

from inductor_rig.reporting.repro_commands import Commands
from inductor_rig.results.load import open_run
from inductor_rig.results.rules import Rules
from support import nights
from support.reported import result, stored


@pytest.mark.parametrize(
    ("status", "command"), [("OOM", "repro"), ("not_audited", "repro"), ("infra_error", "resume")]
)
def test_resume_is_offered_only_for_a_job_that_did_not_run_to_its_end(status, command):
    run = open_run([nights.stored(nights.run(m=status))])
    assert Commands(run).next_for(run.outcomes[0]).split()[1] == command


@pytest.mark.parametrize(("stacks", "choice"), [("a", ""), ("ab", " --stack a")])
def test_a_script_is_run_with_the_python_of_its_stack(stacks, choice):
    run = stored(Path("my run").resolve(), [result("m", stack=stack) for stack in stacks])
    command = Commands(run).script(run.path / "cause.py", "a")
    assert command == f"""\"$(inductor-rig env --run 'my run'{choice})" 'my run/cause.py'"""


def test_a_job_that_passed_is_repeated_beside_its_base_and_by_the_same_limits():
    run = stored(Path("run").resolve(), [result("m", stack=stack) for stack in ("base", "head")])
    rules = Rules(against="base", alert_threshold=1.05, max_new_graph_breaks=0)
    options = "--base-stack base --max-new-graph-breaks 0 --alert-threshold 105%"
    assert (
        Commands(run).next_for(run.outcomes[1], rules) == f"inductor-rig repro --run run --models m {options}"
    )
