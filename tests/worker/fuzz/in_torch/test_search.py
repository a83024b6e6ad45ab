"""From a failing program to its causes. A rule says which programs fail, and nothing is compiled."""

import math
from types import SimpleNamespace

from inductor_rig.worker.fuzz import search
from inductor_rig.worker.fuzz.cutting import BackendTrials
from inductor_rig.worker.fuzz.known_causes import KnownCauses
from inductor_rig.worker.fuzz.protocol import ProgramCall, ProgramInput, ProgramStatement, RandomProgram
from inductor_rig.worker.fuzz.running import result_forms
from inductor_rig.worker.fuzz.trials import Trial

WRONG = Trial("fail_accuracy", "it differs", "values", "values")


def names(folder, operators, shape=(4,), least_elements=0):
    """The causes of a program in which every operator is wrong for tensors of so many elements."""
    statements = [
        ProgramStatement(f"v{number}", operator, f"v{number} = v0.{operator}()", ["v0"])
        for number, operator in enumerate(operators, 1)
    ]
    program = RandomProgram([ProgramInput("v0", "float32")], statements, [ProgramCall(0, {"v0": shape})])

    def trial(program, backend, seconds):
        is_wrong = backend == "mine" and math.prod(program.calls[0].shapes["v0"]) >= least_elements
        return WRONG if is_wrong else Trial("pass")

    sandbox = SimpleNamespace(
        trial=trial,
        forms=lambda program, _: result_forms(program, "cpu"),
        reproducer=lambda *_: "",
        output=str,
    )
    causes = search.CauseSearch(BackendTrials(sandbox, "mine", 60), KnownCauses(folder))
    return sorted(cause.name for cause in causes.causes_in(program, WRONG))


def test_no_number_of_known_causes_hides_another(tmp_path):
    known = names(tmp_path, ["abs", "cos", "exp", "neg"])
    assert len(known) == 4
    assert names(tmp_path, ["abs", "cos", "exp", "neg", "sin"]) == [*known, "sin-values-backend"]


def test_what_still_fails_when_the_time_is_up_is_a_cause(tmp_path, monkeypatch):
    [known] = names(tmp_path, ["abs"])
    monkeypatch.setattr(search, "SECONDS_TO_CUT", -1)
    assert names(tmp_path, ["abs", "cos", "sin"]) == [known, "cos+sin-values-backend"]


def test_a_fault_of_larger_tensors_does_not_hide_one_of_all_tensors(tmp_path):
    assert names(tmp_path, ["sin"], (4, 9000), least_elements=9000) == ["sin-long-values-backend"]
    assert names(tmp_path, ["cos"], (33, 33), least_elements=500) == ["cos-medium-values-backend"]
    assert names(tmp_path, ["cos"], (4, 9000), least_elements=500) == ["cos-medium-values-backend"]
    assert names(tmp_path, ["cos"], (4,)) == ["cos-values-backend"]
    assert names(tmp_path, ["exp"], (33, 33)) == ["exp-values-backend"]
