"""The command that a report offers is one that can help."""

from pathlib import Path

import pytest

from inductor_rig.reporting.repro_commands import Commands
from inductor_rig.results.load import open_run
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
