"""How a user's operators are tried, and how the job of a random program is launched."""

from types import SimpleNamespace

import pytest

from inductor_rig.errors import InputError
from inductor_rig.results.records import Config, Job
from inductor_rig.results.settings import FuzzSettings
from inductor_rig.suites.fuzz.harness import launch, try_users_operators


def launched(device, **settings):
    job = Job(Config("stack", "fuzz", "", "", device, "accuracy"), "program", FuzzSettings(**settings))
    return launch(job, SimpleNamespace(imports=()))


def test_only_a_gpu_goes_without_the_processors_vector_instructions():
    name, on_gpu = "TORCHINDUCTOR_VEC_ISA_OK", launched("cuda")
    assert (
        on_gpu.import_variables[name] == on_gpu.variables[name] == on_gpu.parameters["variables"][name] == "0"
    )
    assert name not in launched("cpu").variables
    assert launched("cuda", variables={name: "1"}).variables[name] == "1"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('shape = "3"', "gives 3 for"),
        ('shape = "(-1,)"', r"gives \(-1,\) for"),
        ('operands = { b = "(n / 2,)" }', "n / 2"),
        ('where = "r > 9"', "no program can use f"),
    ],
)
def test_an_operator_that_no_program_can_take_is_refused_before_the_run(tmp_path, line, message):
    path = tmp_path / "mine.toml"
    operand = "{b}" if "operands" in line else "1"
    path.write_text(f'[mine]\n{line}\noperators = {{ f = "{{a}} + {operand}" }}')
    with pytest.raises(InputError, match=message):
        try_users_operators(str(path))


def test_an_operator_that_seldom_applies_is_taken(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text('[mine]\ntakes = "float8"\nwhere = "r == 4"\nweight = 0.01\noperators = { f = "{a}.mT" }')
    assert try_users_operators(str(path)) is None
