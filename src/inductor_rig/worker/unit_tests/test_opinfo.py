"""PyTorch's own operator samples, compiled and judged by the comparer: a test for each operator and dtype."""

import importlib
from typing import Any

import pytest

# pytest imports this file outside the worker's package.
opinfo = importlib.import_module("inductor_rig_worker.unit_tests.opinfo")


def pytest_generate_tests(metafunc: Any) -> None:
    cases = opinfo.cases()
    metafunc.parametrize("case", cases.values(), ids=list(cases))


def test_operator(case: Any) -> None:
    if reason := case.check():
        pytest.skip(reason)
