"""PyTorch's own operator samples, compiled and judged by the comparer: a test for each operator and dtype."""

import importlib
from typing import Any

import pytest

# pytest imports this file outside the worker's package.
opinfo = importlib.import_module("inductor_rig_worker.unit_tests.opinfo")
CASES = opinfo.cases()


@pytest.mark.parametrize("case", CASES.values(), ids=list(CASES))
def test_operator(case: Any) -> None:
    if reason := case.check():
        pytest.skip(reason)
