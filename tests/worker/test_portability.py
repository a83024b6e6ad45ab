import ast
import subprocess
import sys

import pytest

from inductor_rig.errors import StackError
from inductor_rig.locations import WORKER
from inductor_rig.stacks.build_log import BuildLog
from inductor_rig.stacks.install.uv import find_python

FILES = sorted(WORKER.parent.rglob("*.py"))
IMPORT_ALL = """
import importlib, importlib.util, pathlib, sys
from unittest import mock

# No torch for Python 3.8 is at hand, and what is tested here is our own code.
for name in sys.argv[2:]:
    sys.modules[name] = mock.MagicMock()
sys.modules["torch"].nn.Module = sys.modules["transformers"].Cache = type("Base", (), {})
spec = importlib.util.spec_from_file_location("inductor_rig_worker", pathlib.Path(sys.argv[1], "__init__.py"))
sys.modules[spec.name] = importlib.util.module_from_spec(spec)
for file in pathlib.Path(sys.argv[1]).rglob("*.py"):
    importlib.import_module(".".join([spec.name, *file.relative_to(sys.argv[1]).with_suffix("").parts]))
"""
THE_STACKS_OWN = {"torch", "triton", "transformers", "huggingface_hub", "timm", "torchao", "pytest", "numpy"}


def imported_modules():
    for node in (
        node for file in FILES for node in ast.walk(ast.parse(file.read_text(), feature_version=(3, 8)))
    ):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module


def test_the_worker_has_python_3_8_syntax_and_needs_only_the_stack():
    assert {name.partition(".")[0] for name in imported_modules()} <= sys.stdlib_module_names | THE_STACKS_OWN


def test_the_worker_imports_on_python_3_8(monkeypatch):
    monkeypatch.setenv("UV_PYTHON_DOWNLOADS", "never")
    try:
        python = find_python("3.8", BuildLog.begin("test"))
    except StackError:
        pytest.skip("Python 3.8 is not installed")
    stand_ins = {name for name in imported_modules() if name.partition(".")[0] in THE_STACKS_OWN}
    done = subprocess.run(
        [python, "-B", "-c", IMPORT_ALL, WORKER.parent, *stand_ins], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
