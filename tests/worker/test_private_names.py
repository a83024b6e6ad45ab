"""No private name of torch is used outside the table in `worker/torch_names.py`."""

import ast
import re

from inductor_rig.locations import WORKER
from inductor_rig.worker import torch_names

PACKAGE = WORKER.parents[1]
CANNOT_IMPORT_THE_TABLE = (
    "worker/explain/standalone/",
    "worker/explain/kernel_script.py",
    "worker/explain/reproducer.py",
    "worker/explain/short_script.py",
    "worker/checks/verify_stack.py",
)
"""Scripts that run without the package, and the modules that hold their text."""
NOT_TORCHS = {
    "_replace",
    "_asdict",
    "_fields",
    "_field_defaults",
    "_exit",
    "_getframe",
    "_experts_implementation",
    "_num_inputs",
    "_bench",
    "_setupstate",
}
"""Those of the standard library, pytest, transformers, Tritonbench and Triton."""
PRIVATE = re.compile(r"\btorch(?:\.\w+)*?\._[a-zA-Z]\w*(?:[.:]\w+)*")
LISTED = {name.dotted for name in torch_names.TABLE}


def trees():
    for path in sorted(PACKAGE.rglob("*.py")):
        if path.name != "torch_names.py":
            yield path.relative_to(PACKAGE).as_posix(), ast.parse(path.read_text())


def spelt_out(tree):
    """The private names in the code and the strings of a module."""
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            for alias in node.names:
                yield from PRIVATE.findall(f"{node.module}.{alias.name}")
    yield from PRIVATE.findall(ast.unparse(tree).replace("\\.", "."))


def is_listed(name):
    """Whether it is a row, a module that leads to one, or a part of a row that is no config."""
    rows = (row for row in LISTED if not row.endswith(".config"))
    return any(f"{row}.".startswith(f"{name}.") for row in LISTED) or name.startswith(
        tuple(f"{row}." for row in rows)
    )


def test_code_reaches_private_names_only_through_the_table():
    strays = {
        (file, name)
        for file, tree in trees()
        for name in spelt_out(tree)
        if not (file.startswith(CANNOT_IMPORT_THE_TABLE) and is_listed(name))
    }
    assert sorted(strays) == []


def test_the_private_attributes_of_other_objects_are_in_the_table():
    known = NOT_TORCHS | {torch_names.OPEN_SIZES_MARK, torch_names.BOXED_CALL_MARK}
    for name in torch_names.TABLE:
        known.update(name.dotted.split("."), name.attributes.split())
    used = set()
    for file, tree in trees():
        if file.startswith("worker/"):
            code = ast.unparse(tree)
            own = set(re.findall(r"(?:self\.|cls\.|def )(_\w+)", code))
            names = re.findall(r"[\w)\]]\.(_[a-zA-Z]\w*)|attr\([^,]*, '(_[a-zA-Z]\w*)'", code)
            used |= {(file, "".join(name)) for name in names if "".join(name) not in own | known}
    assert sorted(used) == []
