"""The suite of the stored shards: enough tests for a run of format 2."""

import os
import time

import pytest


@pytest.mark.parametrize("number", range(10_010))
def test_square(number):
    time.sleep(float(os.environ.get("PAUSE", 0)))
    assert number * number >= number
