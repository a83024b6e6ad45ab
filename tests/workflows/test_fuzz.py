"""`fuzz` on real torch, with planted faults."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from inductor_rig.results.journal import read_run
from support.runs import MODELS

BACKENDS = MODELS / "faulty_backends.py"
# With this weight, the second program of seed 0 has a sinc, and one of the first three has none.
OPERATORS = """
[planted]
takes = "all"
weight = 240
operators = { sinc = "{a}.float().sinc().to({a}.dtype)", i0 = "{a}.float().i0().to({a}.dtype)" }
"""


@pytest.fixture
def fuzz(on_torch):
    def run(*arguments, **variables):
        done = on_torch("fuzz", "--jobs", 1, "--json", *arguments, **variables)
        assert done.stdout, done.stderr
        return done.returncode, json.loads(done.stdout)

    return run


@pytest.fixture
def planted(fuzz):
    Path("mine.toml").write_text(OPERATORS)

    def run(faults, *arguments):
        return fuzz(
            "--backend", f"{BACKENDS}:by_variable", "--operators", "mine.toml", *arguments, PLANTED=faults
        )

    return run


def causes(answer):
    return {cause["name"]: cause["new"] for cause in answer["causes"]}


def exit_code(python, script, **variables):
    return subprocess.run([python, script], env=os.environ | variables, capture_output=True).returncode


def test_a_cause_is_found_accepted_told_from_a_new_one_and_reported_as_fixed(planted, rig, stack_python):
    wrong = "sinc-values-backend"
    code, first = planted("sinc:wrong", "--programs", 3, "--out", "first")
    assert (code, first["programs"], causes(first)) == (4, 3, {wrong: True})
    script = first["causes"][0]["reproducer"]
    assert len(Path(script).read_text().splitlines()) <= 50
    assert exit_code(stack_python, script, PLANTED="") == 0
    assert all(wrong in Path("first", name).read_text() for name in ("summary.md", "report.html"))

    assert rig("accept", "--run", "first", "--baseline", "expected").returncode == 0
    assert rig("gate", "--run", "first", "--baseline", "expected").returncode == 0
    code, second = planted("sinc:wrong i0:error", "--programs", 3, "--seed", 1, "--baseline", "expected")
    [raised] = (cause for cause in second["causes"] if cause["new"])
    assert (code, causes(second)[wrong], raised["status"]) == (4, False, "fail_to_run")
    assert raised["name"].startswith("i0-NotImplementedError-")

    code, third = planted("", "--programs", 2, "--seed", 2, "--baseline", "expected")
    assert (code, third["causes"]) == (0, [])
    assert [(change["model"], change["kind"]) for change in third["changes"]] == [(wrong, "fixed")]


@pytest.mark.heavy
def test_a_fault_of_the_plain_operator_hides_no_other(planted):
    _, answer = planted("sinc:wrong clone:wrong add:wrong", "--programs", 4)
    assert "sinc-values-backend" in causes(answer)


def test_a_crash_is_a_cause_with_a_reproducer(planted):
    code, answer = planted("sinc:crash", "--programs", 2)
    [cause] = answer["causes"]
    assert (code, cause["name"], cause["status"]) == (4, "sinc-crash-backend", "crashed")
    assert "sinc" in Path(cause["reproducer"]).read_text()


def test_an_output_that_a_later_call_overwrites_is_a_cause_with_a_reproducer(fuzz):
    code, answer = fuzz("--backend", f"{BACKENDS}:reused_outputs", "--programs", 2)
    [cause] = answer["causes"]
    assert (code, cause["name"]) == (4, "any-later_call-reused_output-backend")
    assert len(Path(cause["reproducer"]).read_text().splitlines()) <= 50


def test_a_budget_ends_a_run_whole(fuzz):
    code, answer = fuzz("--backend", "eager", "--budget", "1s", "--out", "run")
    assert (code, answer["causes"]) == (0, [])
    assert 0 < answer["programs"] == len(read_run(Path("run")).plan.jobs) < 10 * os.cpu_count()


def test_programs_that_compile_nothing_are_no_pass(fuzz):
    _, answer = fuzz("--backend", "eager", "--programs", 3, "--env", "TORCHDYNAMO_DISABLE=1")
    assert (answer["verdict"], answer["programs"]) == ("incomplete", 0)


@pytest.mark.parametrize(
    "code",
    [
        "{a}.sincc()",
        # It raises for operands that have been moved by a rounding.
        "{a}.sinc() + torch.linalg.cholesky(torch.ones(99, 1, 1).cos() - torch.ones(1).cos() + 1e-30).sum()",
    ],
)
def test_an_operator_that_cannot_be_judged_is_not_among_the_skips_allowed(fuzz, code):
    Path("mine.toml").write_text(f'[mine]\nweight = 8\noperators = {{ mine = "{code}" }}')
    backend = f"{BACKENDS}:by_variable"
    _, answer = fuzz("--backend", backend, "--operators", "mine.toml", "--programs", 8, PLANTED="sinc:wrong")
    assert (answer["verdict"], answer["causes"]) == ("incomplete", [])
    assert answer["programs"] in (6, 7)


@pytest.mark.heavy
def test_a_hang_is_a_cause_with_a_reproducer(planted):
    _, answer = planted("sinc:hang", "--programs", 2, "--timeout", 10)
    [cause] = answer["causes"]
    assert (cause["name"], cause["status"], bool(cause["reproducer"])) == (
        "sinc-hang-backend",
        "timeout",
        True,
    )


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("backend", "word"),
    [
        ("layouts", "noncontiguous"),
        ("writes_through_views", "add_one_"),
        ("long_rows", "long"),
        ("small_integers", "small_integer"),
        ("gradients", "gradient"),
        ("special_values", "special_values"),
        ("float8", "float8"),
        ("later_calls", "later_call"),
    ],
)
def test_each_kind_of_fault_is_found_within_400_programs(on_torch, backend, word):
    done = on_torch("fuzz", "--backend", f"{BACKENDS}:{backend}", "--json", timeout=3000)
    found = json.loads(done.stdout)["causes"]
    assert done.returncode == 4
    assert any(word in cause["name"] and cause["reproducer"] for cause in found)


@pytest.mark.heavy
def test_nothing_fails_with_the_eager_backend(on_torch):
    done = on_torch("fuzz", "--backend", "eager", "--programs", 2000, "--json", timeout=3000)
    answer = json.loads(done.stdout)
    assert (done.returncode, answer["causes"]) == (0, [])
    assert answer["programs"] > 1960


@pytest.mark.heavy
def test_inductor_has_causes_that_are_green_once_accepted(on_torch, rig):
    first = json.loads(on_torch("fuzz", "--json", timeout=6000).stdout)
    assert sum(bool(cause["reproducer"]) for cause in first["causes"]) >= 3
    assert rig("accept", "--baseline", "expected").returncode == 0
    assert on_torch("fuzz", "--baseline", "expected", timeout=6000).returncode == 0
