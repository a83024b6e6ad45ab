"""The generator and its table, which need no torch."""

import ast
import hashlib
import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from inductor_rig.errors import InputError
from inductor_rig.settings_files import parse_toml
from inductor_rig.suites.fuzz.generator import generate
from inductor_rig.suites.fuzz.table import shipped_groups, users_groups
from inductor_rig.worker.fuzz import source
from inductor_rig.worker.fuzz.protocol import VIEW, WRITE, RandomProgram
from inductor_rig.worker.fuzz.traits import traits_of

ROOT = Path(__file__).parents[3]
DIGEST = """
import hashlib
from inductor_rig.suites.fuzz.generator import generate
from inductor_rig.suites.fuzz.table import shipped_groups
text = "".join(generate(7, index, shipped_groups()).to_text() for index in range(50))
print(hashlib.sha256(text.encode()).hexdigest())
"""


@pytest.fixture(scope="module")
def programs():
    return [generate(7, index, shipped_groups()) for index in range(400)]


def test_a_seed_gives_the_same_programs_in_another_process(programs):
    variables = os.environ | {"PYTHONHASHSEED": "1", "PYTHONPATH": str(ROOT / "src")}
    theirs = subprocess.check_output([sys.executable, "-c", DIGEST], env=variables, text=True)
    ours = hashlib.sha256("".join(program.to_text() for program in programs[:50]).encode())
    assert theirs.strip() == ours.hexdigest()
    assert generate(8, 0, shipped_groups()) != programs[0]


def test_each_program_is_python_of_3_to_15_statements_and_can_be_stored(programs):
    for program in programs:
        assert 3 <= len(program.statements) <= 15
        ast.parse(source.definitions(program, "cpu"))
        assert source.readable(RandomProgram.from_text(program.to_text())) == source.readable(program)


def test_what_real_faults_need_is_frequent(programs):
    counts = Counter(trait for program in programs for trait in traits_of(program))
    for program in programs:
        views = {statement.name for statement in program.statements if statement.effect == VIEW}
        writes = (statement for statement in program.statements if statement.effect == WRITE)
        counts["write through a view"] += any(statement.operands[0] in views for statement in writes)
        counts["cast to float8"] += any(statement.operator == "to_float8" for statement in program.statements)
    common = ("noncontiguous", "write through a view", "long", "small_integer", "gradient", "special_values")
    assert [name for name in (*common, "cast to float8", "later_call", "dynamic") if counts[name] < 25] == []
    assert [name for name in ("empty", "scalar", "shared_memory", "expanded") if counts[name] < 5] == []


def test_each_program_begins_with_small_integers_and_meets_special_values(programs):
    for program in programs:
        kinds = [call.values for call in program.calls]
        assert kinds[0] == "whole" and "special" in kinds


def test_every_shipped_operator_is_used():
    used = {
        each.operator for index in range(3000) for each in generate(0, index, shipped_groups()).statements
    }
    assert {name for group in shipped_groups() for name in group.operators} - used == set()


def test_the_manuals_operators_are_used():
    [text] = re.findall(r"```toml\n(.*?)```", (ROOT / "docs/files.md").read_text(), re.DOTALL)
    groups = (*shipped_groups(), *users_groups(parse_toml(text, "mine.toml"), Path("mine.toml")))
    used = {statement.operator for index in range(400) for statement in generate(0, index, groups).statements}
    assert used >= {"i0", "sinc", "median"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "has no operator"),
        ("mine = 1", r"\[mine\]"),
        ('[mine]\noperators = { sin = "{a}.sin()" }', "is taken"),
        ('[mine]\noperators = { f = "{a} + {b}" }', "placeholder"),
        ('[mine]\noperators = { f = "{a} +" }', "syntax"),
        ('[mine]\nshap = "s"\noperators = { f = "-{a}" }', "is it shape"),
        ('[mine]\nfamily = "../a"\noperators = { f = "-{a}" }', "plain name"),
        ('[mine]\ntakes = "real"\noperators = { f = "-{a}" }', "real"),
        ('[mine]\nshape = "open(s)"\noperators = { f = "-{a}" }', "open"),
        ('[mine]\nshape = "s.__class__"\noperators = { f = "-{a}" }', "attribute"),
    ],
)
def test_a_faulty_table_is_refused_with_its_cause(text, message):
    with pytest.raises(InputError, match=message):
        users_groups(parse_toml(text, "mine.toml"), Path("mine.toml"))
