from pathlib import Path

import pytest

from inductor_rig.results.journal import read_run
from inductor_rig.worker.protocol import to_json

pytestmark = pytest.mark.torch
HERE = Path(__file__).parent
DEEP = ("--suite", HERE / "deep.py", "--dtypes", "bfloat16", "--modes", "training", "--out", "run")


def result():
    [outcome] = read_run(Path("run")).outcomes
    return outcome.result


def test_an_honest_deep_model_passes_with_every_kernel_checked(on_torch):
    done = on_torch("accuracy", *DEEP)
    audit = result().details.audit
    assert (done.returncode, audit.state, audit.wrong) == (0, "on", [])
    assert audit.checked == audit.kernels == len(audit.fingerprints) >= 4
    assert audit.worst.score <= 3 and audit.worst.operators


@pytest.mark.parametrize(
    ("operator", "backward"), [pytest.param("sin", False, marks=pytest.mark.heavy), ("cos", True)]
)
def test_one_percent_in_one_block_fails_and_names_the_kernel(on_torch, operator, backward):
    done = on_torch("accuracy", *DEEP, "--env", f"PLANT={operator}")
    [wrong] = result().details.audit.wrong
    assert (done.returncode, result().status) == (4, "fail_accuracy")
    assert (wrong.module, wrong.backward) == ("blocks.5.1", backward)
    assert operator in wrong.operators and wrong.kernel in result().reason
    assert wrong.source.startswith(str(HERE / "deep.py"))


def test_report_shows_a_wrong_kernel_that_the_end_to_end_check_cannot_see(on_torch):
    done = on_torch("accuracy", *DEEP, "--env", "PLANT=cos", "--audit", "report")
    [wrong] = result().details.audit.wrong
    assert (done.returncode, wrong.kernel in done.stdout) == (0, True)
    assert wrong.kernel in Path("run/report.html").read_text()


def test_where_the_audit_cannot_run_the_result_says_so(on_torch):
    done = on_torch("accuracy", *DEEP, "--backend", "aot_eager")
    assert to_json(result().details.audit) == {
        "state": "unavailable",
        "reason": "the backend is not Inductor",
    }
    assert (done.returncode, "the backend is not Inductor" in " ".join(done.stdout.split())) == (0, True)


def under_refactorings(on_torch, *models, dtype="bfloat16"):
    """The run's exit code, and each model's result."""
    done = on_torch(
        *("accuracy", "--suite", HERE / "refactored.py", "--models", ",".join(models), "--out", "run"),
        *("--dtypes", dtype, "--modes", "inference"),
    )
    return done.returncode, {outcome.job.model: outcome.result for outcome in read_run(Path("run")).outcomes}


def test_the_audit_still_finds_the_fault_under_refactorings_that_it_can_follow(on_torch):
    models = ("MethodMovedToBase", "LineSubclassed", "OperatorOfItsOwn", "SourceNotKept")
    code, results = under_refactorings(on_torch, *models)
    assert (code, len(results)) == (4, 4)
    for found in results.values():
        assert found.status == "fail_accuracy"
        assert {"sin", "sine"} & set(found.details.audit.wrong[0].operators)


def test_an_audit_that_does_not_work_leaves_the_run_incomplete(on_torch):
    reasons = {
        "MethodRenamed": "has no torch._inductor.graph.GraphLowering.codegen",
        "MethodNoLongerCalled": "checked only 0 of the 2 kernels",
        "CountAlsoBypassed": "checked only 0 of the",
        "LaunchedThroughHelper": "checked only 0 of the",
        "OperatorsWrapped": "checked only 0 of the 2 kernels",
        "AttributeRenamed": "could not follow Inductor: AttributeError",
        "LinesAreChecked": "ran only without it, and with it gave AssertionError: unknown line",
    }
    code, results = under_refactorings(on_torch, *reasons)
    for model, reason in reasons.items():
        assert (results[model].status, results[model].details.audit.state) == ("not_audited", "incomplete")
        assert reason in results[model].reason
    assert code == 5


def test_a_model_that_is_wrong_end_to_end_fails_although_the_audit_does_not_work(on_torch):
    _, results = under_refactorings(on_torch, "LinesAreChecked", dtype="float32")
    assert results["LinesAreChecked"].status == "fail_accuracy"
