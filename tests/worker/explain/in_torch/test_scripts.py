"""The text of reproducers, and what a kernel's launches say about its fault."""

import ast
from collections import Counter
from pathlib import Path

import pytest

from inductor_rig.worker.corpus.diagnosis import hazard_in, kind_of
from inductor_rig.worker.explain import standalone
from inductor_rig.worker.explain.inlining import InlinedCode
from inductor_rig.worker.explain.standalone.launches import LAUNCHES, Launches


def test_wrapped_renamed_and_relative_imports_are_inlined(tmp_path):
    (tmp_path / "inner").mkdir()
    (tmp_path / "base.py").write_text("from math import floor\n\nHALF = floor(1.5) / 2\n")
    (tmp_path / "inner" / "top.py").write_text(
        '"""Words."""\nimport math\nimport os.path as paths\n'
        "from math import (\n    ceil,\n    sqrt as root,\n)\n"
        "from ..base import (\n    HALF,\n)\n\nRESULT = (ceil(HALF), root(4), math.e > 2, paths.sep)\n"
    )
    code, scope = InlinedCode(), {}
    body = code.add([tmp_path / "inner" / "top.py", tmp_path / "base.py"])
    exec("\n".join([*code.import_lines(), body]), scope)
    assert scope["RESULT"] == (1, 2, True, "/")
    assert body.count("HALF =") == 1


def test_the_inlined_modules_need_only_torch_and_define_no_name_twice():
    code = InlinedCode()
    body = code.add(sorted(Path(standalone.__file__).parent.glob("[a-z]*.py")))
    names = Counter()
    for statement in ast.parse(body).body:
        if isinstance(statement, ast.Assign):
            names.update(node.id for node in ast.walk(statement.targets[0]) if isinstance(node, ast.Name))
        elif isinstance(statement, (ast.FunctionDef, ast.ClassDef)):
            names[statement.name] += 1
    assert [name for name, count in names.items() if count > 1] == []
    assert {"compare", "named_values", "widened"} <= names.keys()
    assert not [node for node in ast.walk(ast.parse(body)) if getattr(node, "level", 0)]
    exec("\n".join(["from __future__ import annotations", *code.import_lines(), body]), {})


@pytest.mark.parametrize(
    ("lines", "pointer"),
    [
        (["tl.store(out_ptr0 + x0, a)", "b = tl.load(out_ptr0 + x1)"], "out_ptr0"),
        (["tl.store(out_ptr0 + x0, a)", "tl.debug_barrier()", "b = tl.load(out_ptr0 + x1)"], ""),
        (["a = tl.load(in_out_ptr0 + x0)", "tl.store(in_out_ptr0 + x0, a)"], ""),
        (["tl.store(out_ptr1 + x0, a)", "b = tl.load(out_ptr10 + x1)"], ""),
    ],
)
def test_a_load_after_a_store_is_a_hazard_unless_a_barrier_lies_between(lines, pointer):
    wanted = f"it loads {pointer} after storing to it, with no barrier in between" if pointer else ""
    assert hazard_in("\n".join(lines)) == wanted


@pytest.mark.parametrize(
    ("chosen", "other_is_wrong", "reads_back", "kind"),
    [
        ({}, True, False, "always"),
        ({}, False, True, "some_configs"),
        ({"varies": True}, True, False, "race"),
        ({"follows_fill": True}, True, True, "race"),
        ({"follows_fill": True}, True, False, "unwritten_memory"),
        ({"follows_fill": True, "unwritten": 3}, True, True, "unwritten_memory"),
        ({"is_out_of_bounds": True}, False, False, "out_of_bounds"),
        ({"wrong": 0}, True, False, "some_configs"),
        ({"wrong": 10}, True, False, "unwritten_memory"),
    ],
)
def test_the_kind_of_a_kernels_fault(chosen, other_is_wrong, reads_back, kind):
    always_wrong = Launches("", LAUNCHES, varies=False, follows_fill=False)
    other = always_wrong if other_is_wrong else always_wrong._replace(wrong=0)
    assert kind_of([always_wrong._replace(**chosen), other], reads_back) == kind
