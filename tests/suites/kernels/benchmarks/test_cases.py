import os
import time

import pytest


@pytest.mark.parametrize("case", ["a,b"])
def test_sleep(benchmark, request, case):
    assert (request.config.getoption("rank"), os.environ["FLAVOUR"]) == (7, "plain")
    benchmark(time.sleep, 0.002)


def test_raises(benchmark):
    benchmark(lambda: 1 / 0)


def test_wrong_afterwards(benchmark):
    assert benchmark(int) == 1


def test_never_timed(benchmark):
    pass


def test_exits(benchmark):
    os._exit(0)


@pytest.mark.parametrize("process", [os.getpid()])
def test_vanishes(benchmark, process):
    benchmark(int)


@pytest.mark.skip("needs a GPU")
def test_skipped(benchmark):
    pass


def test_no_benchmark():
    pass
