"""From a failing program to its causes. A rule says which programs fail, and nothing is compiled."""

import math
from dataclasses import replace
from types import SimpleNamespace

import pytest

from inductor_rig.worker.fuzz import search
from inductor_rig.worker.fuzz.cutting import BackendTrials
from inductor_rig.worker.fuzz.known_causes import KnownCauses
from inductor_rig.worker.fuzz.protocol import ProgramCall, ProgramInput, ProgramStatement, RandomProgram
from inductor_rig.worker.fuzz.running import result_forms
from inductor_rig.worker.fuzz.trials import Trial

WRONG = Trial("fail_accuracy", "it differs", "values", "values")
FAMILIES = {"sinh": "hyperbolic", "cosh": "hyperbolic", "relu": ""}


def names(folder, operators, shape=(4,), is_wrong=lambda call: True, layouts=None, failure=WRONG):
    """The causes of a program in which every operator is wrong in the calls that `is_wrong` chooses."""
    statements = [
        ProgramStatement(f"v{number}", operator, f"v{number} = v0.{operator}()", ["v0"])
        for number, operator in enumerate(operators, 1)
    ]
    call = ProgramCall(0, {"v0": shape}, layouts or {})
    program = RandomProgram([ProgramInput("v0", "float32")], statements, [call])

    return names_of(folder, program, lambda program, call: is_wrong(call), failure)


def names_of(folder, program, is_wrong, failure=WRONG):
    def trial(program, backend, seconds):
        wrong = [place for place, call in enumerate(program.calls) if is_wrong(program, call)]
        return replace(failure, call=wrong[0]) if wrong and backend == "mine" else Trial("pass")

    sandbox = SimpleNamespace(
        trial=trial,
        forms=lambda program, _: result_forms(program, "cpu"),
        reproducer=lambda *_: "",
        output=str,
    )
    causes = search.CauseSearch(BackendTrials(sandbox, "mine", 60), KnownCauses(folder), FAMILIES)
    return sorted({cause.name for cause in causes.causes_in(program, trial(program, "mine", 60))})


def chain(operators, *kinds):
    """A program in which each operator reads the one before, with a call for each kind of values."""
    statements = [
        ProgramStatement(f"v{last + 1}", operator, f"v{last + 1} = v{last}.{operator}()", [f"v{last}"])
        for last, operator in enumerate(operators)
    ]
    calls = [ProgramCall(number, {"v0": (4,)}, values=kind) for number, kind in enumerate(kinds)]
    return RandomProgram([ProgramInput("v0", "float32")], statements, calls)


def at_least(elements):
    return lambda call: math.prod(call.shapes["v0"]) >= elements


def test_no_number_of_known_causes_hides_another(tmp_path):
    known = names(tmp_path, ["abs", "cos", "exp", "neg"])
    assert len(known) == 4
    assert names(tmp_path, ["abs", "cos", "exp", "neg", "sin"]) == [*known, "sin-values-backend"]


def test_what_still_fails_when_the_time_is_up_is_a_cause(tmp_path, monkeypatch):
    [known] = names(tmp_path, ["abs"])
    monkeypatch.setattr(search, "SECONDS_TO_CUT", -1)
    assert names(tmp_path, ["abs", "cos", "sin"]) == [known, "cos+sin-values-backend"]


def test_a_fault_of_larger_tensors_does_not_hide_one_of_all_tensors(tmp_path):
    assert names(tmp_path, ["sin"], (4, 9000), at_least(9000)) == ["sin-long-values-backend"]
    assert names(tmp_path, ["cos"], (33, 33), at_least(500)) == ["cos-medium-values-backend"]
    assert names(tmp_path, ["cos"], (4, 9000), at_least(500)) == ["cos-medium-values-backend"]
    assert names(tmp_path, ["cos"], (4,)) == ["cos-values-backend"]
    assert names(tmp_path, ["exp"], (33, 33)) == ["exp-values-backend"]


def test_a_trait_is_not_needed_if_other_numbers_show_the_fault_without_it(tmp_path):
    def by_luck(call):
        return bool(call.layouts) or call.number > 4

    assert names(tmp_path, ["sin"], (4,), by_luck, {"v0": "offset"}) == ["sin-values-backend"]
    [name] = names(tmp_path, ["cos"], (4,), lambda call: call.layouts, {"v0": "strided"})
    assert name == "cos-noncontiguous-values-backend"


def test_only_an_exception_is_named_after_a_family(tmp_path):
    def raised(operator, message):
        [name] = names(tmp_path, [operator], failure=Trial("fail_to_run", "", "KeyError", message))
        return name

    assert raised("sinh", "one") == raised("cosh", "one") != raised("cosh", "another")
    assert raised("sinh", "one").startswith("hyperbolic-KeyError-")
    assert raised("relu", "one").startswith("relu-KeyError-")
    assert raised("sinh", "device error") != raised("cosh", "device error")
    assert names(tmp_path, ["sinh", "cosh"]) == ["cosh-values-backend", "sinh-values-backend"]


def test_an_operator_that_only_supplies_fractions_is_not_named(tmp_path):
    def amax_of_fractions(program, call):
        operators = [statement.operator for statement in program.statements]
        return "amax" in operators and ("sin" in operators or call.values == "fractions")

    found = names_of(tmp_path, chain(["sin", "amax"], "whole"), amax_of_fractions)
    assert found == ["amax-fractions_values-values-backend"]


def test_a_fault_of_large_values_has_one_name(tmp_path):
    for kind in ("huge", "wide"):
        found = names_of(tmp_path, chain(["abs"], kind), lambda _, call: call.values in ("huge", "wide"))
        assert found == ["abs-wide_values-values-backend"]


@pytest.mark.parametrize("kinds", [("fractions", "special"), ("special", "wide")])
def test_a_fault_of_one_kind_of_values_hides_none_of_another(tmp_path, kinds):
    found = names_of(tmp_path, chain(["abs"], "whole", *kinds), lambda _, call: call.values in kinds)
    assert found == [f"abs-{kind}_values-values-backend" for kind in kinds]


def test_an_operator_that_only_computes_an_operand_is_not_named(tmp_path):
    def abs_of_a_result(program, call):
        return "abs" in [statement.operator for statement in program.statements[1:]]

    assert names_of(tmp_path, chain(["argsort", "abs"], "whole"), abs_of_a_result) == ["abs-values-backend"]


def test_a_known_cause_does_not_explain_a_call_with_other_values(tmp_path):
    program = chain(["abs"], "special", "wide")
    for kind in ("special", "wide"):
        found = names_of(tmp_path, program, lambda _, call, kind=kind: call.values == kind)
        assert found == [f"abs-{kind}_values-values-backend"]


def test_a_fault_of_every_operator_is_cut_down_once_and_hides_no_other(tmp_path):
    tried = set()

    def is_wrong(program, call):
        tried.add(program.to_text())
        is_later = len(program.calls) == 2 and call == program.calls[1]
        return is_later or (call.values == "special" and "cos" in program.to_text())

    plain = chain(["clone"], "whole", "whole")
    [known] = names_of(tmp_path, plain, is_wrong)
    assert known == "any-later_call-values-backend"
    tried.clear()
    assert names_of(tmp_path, chain(["abs", "sin", "exp", "neg"], "whole", "special"), is_wrong) == [known]
    assert len(tried) == 4, "the program, a plain one, and each call alone"
    found = names_of(tmp_path, chain(["abs", "cos"], "whole", "special"), is_wrong)
    assert found == [known, "cos-special_values-values-backend"]


def test_a_constant_that_only_supplies_one_sign_is_not_named(tmp_path):
    def argmin_of_positive(program, call):
        operators = [statement.operator for statement in program.statements]
        return "argmin" in operators and ("abs" in operators or call.values == "positive")

    program = replace(chain(["abs", "argmin"], "whole"), inputs=[ProgramInput("v0", "int8")])
    assert names_of(tmp_path, program, argmin_of_positive) == ["argmin-positive_values-values-backend"]
