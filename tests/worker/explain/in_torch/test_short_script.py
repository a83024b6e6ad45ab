"""Short reproducers, for faults that a backend or the function itself plants."""

import os
import subprocess
import sys
import time
from dataclasses import replace

import pytest
import torch

from inductor_rig.worker.explain import short_script
from inductor_rig.worker.explain.protocol import LOST_EXCEPTION
from inductor_rig.worker.explain.short_script import MOST_LINES, ShortCase, backward, write_short_script

CALL = "x = torch.randn(8, 16)\noutput = function(x)"


def planted(wrong, right="x.sin()", calls=(CALL,), **fields):
    source = f"def forward(x):\n    return {wrong} if torch.compiler.is_compiling() else {right}"
    return ShortCase("Planted.", source, calls, compiler="torch.compile({}, backend='eager')", **fields)


def exit_code(text, **variables):
    return subprocess.run([sys.executable, "-c", text], env={**os.environ, **variables}, cwd="/").returncode


@pytest.mark.parametrize(
    ("wrong", "right", "expression"),
    [
        ("x.sin() * 1.001", "x.sin()", "output"),
        ("x.sin().half()", "x.sin()", "output.dtype"),
        ("x.sin()[1:]", "x.sin()", "output.shape"),
        ("(x, x.cos())", "(x, x.sin())", "output[1]"),
        ("{'sum': x.argmin()}", "{'sum': x.argmax()}", "output['sum']"),
        ("x.mul_(2) * 0", "x * 0", "x"),
        ("x", "x.clone()", "output.untyped_storage().data_ptr() == x.untyped_storage().data_ptr()"),
        ("x.log().nan_to_num()", "x.log()", "output"),
        ("(x * 2).to(torch.float8_e4m3fn)", "x.to(torch.float8_e4m3fn)", "output.float()"),
        ("x.sum().item() + 1", "x.sum().item()", "output"),
        ("x.sin() * (1 + 1e-6)", "x.sin()", None),
        ("x.bfloat16().float().sin().exp().bfloat16()", "x.bfloat16().sin().exp()", None),
    ],
)
def test_what_is_wrong_is_what_the_script_compares(wrong, right, expression):
    check = short_script._wrong_result(planted(wrong, right))
    assert (check and check.expression) == expression


def test_a_small_element_without_its_digits_is_compared_alone():
    call = "x = torch.logspace(-9, 0, 64)\noutput = function(x)"
    check = short_script._wrong_result(planted("x.exp() - 1", "x.expm1()", [call]))
    assert check.expression.startswith("output.flatten()[") and "atol=0," in check.statements


def test_without_rounding_any_difference_counts():
    case = planted("x + 1", "x + 0", ["x = torch.full((4,), 4e6)\noutput = function(x)"])
    assert short_script._wrong_result(case) is None
    assert "rtol=0, atol=0" in short_script._wrong_result(replace(case, is_exact=True)).statements


def test_gradients_globals_and_later_calls_are_seen():
    call = f"x = torch.randn(8, requires_grad=True)\noutput = function(x)\n{backward('output')}"
    assert short_script._wrong_result(planted("x * 2 - x.detach()", "x * 1", [call])).expression == "x.grad"
    logging = planted("x + 1", "LOG.append(1) or x + 1", setup="LOG = []")
    assert short_script._wrong_result(logging).expression == "len(LOG)"
    calls = [f"x = torch.randn({size})\noutput = function(x)" for size in (4, 5, 6)]
    assert short_script._wrong_result(planted("x * (len(x) - 3)", "x * 1", calls)).calls == 2


def test_a_script_runs_as_pasted_and_tells_the_fault_from_other_trouble(tmp_path):
    case = planted("x.sin() * float(os.environ.get('FACTOR', 1.01))")
    case = replace(case, source=f"import os\n{case.source}")
    script = write_short_script(case, tmp_path / "reproducer.py", time.time() + 300)
    assert script.text == (tmp_path / "reproducer.py").read_text()
    assert len(script.text.splitlines()) <= MOST_LINES and "Mismatched elements" in script.output
    assert exit_code(script.text, FACTOR=str(1 + 4 * torch.finfo().eps)) == 0
    (tmp_path / "torch.py").write_text("raise AssertionError")
    assert exit_code(script.text, PYTHONPATH=str(tmp_path)) == 2


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("action", "symptom", "printed"),
    [
        ("{}['key']", "KeyError", "key"),
        ("os.abort()", "crash", "Aborted"),
        ("__import__('time').sleep(600)", "hang", "Alarm"),
        ("os.abort()", "KeyError", None),
        ("{}['key']", "TypeError", None),
        ("{}['key']", "crash", None),
    ],
)
def test_an_exception_a_crash_and_a_hang(tmp_path, action, symptom, printed):
    source = f"def forward(x):\n    return x + 1\n\ndef backend(graph, inputs):\n    {action}"
    compiler = "torch.compile({}, backend=backend)"
    case = ShortCase("Planted.", source, [CALL], symptom, compiler=compiler, hang_seconds=15)
    script = write_short_script(case, tmp_path / "reproducer.py", time.time() + 300)
    assert printed in script.output if printed else script is None
    assert (tmp_path / "reproducer.py").exists() == bool(printed)


@pytest.mark.heavy
def test_an_exception_that_only_eager_raises(tmp_path):
    case = planted("x + 1", "x.view(3)", symptom=LOST_EXCEPTION)
    script = write_short_script(case, tmp_path / "reproducer.py", time.time() + 300)
    assert script.output == "the last call in eager: an error and compiled: no error"


def test_a_script_that_would_be_too_long_is_not_written(tmp_path):
    case = planted("x.cos()", setup="\n".join(f"a{number} = 0" for number in range(MOST_LINES)))
    assert write_short_script(case, tmp_path / "reproducer.py", time.time() + 300) is None
    assert not list(tmp_path.iterdir())
