from pathlib import Path

import pytest

from inductor_rig.results.journal import read_run

collect_ignore = ["benchmarks", "runners"]


@pytest.fixture(scope="session")
def stack_python(cpu_stack_with):
    """With Triton and pytest-benchmark, which `on_torch` then uses in this folder."""
    return cpu_stack_with("bench", "triton_interpreter")


@pytest.fixture
def results():
    return lambda folder: {each.job.model: each.result for each in read_run(Path(folder)).outcomes}
