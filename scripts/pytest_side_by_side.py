#!/usr/bin/env python3
"""Does `unit-tests` give each test the outcome that `pytest -n` gives it, and in what time?

    scripts/run python scripts/pytest_side_by_side.py --python PYTHON SUITE [-- PYTEST ARGUMENTS]

The interpreter needs torch, pytest and pytest-xdist. The two run in turn on the same cores, each time with
empty compile caches, and the shortest time of each counts. Exits 1 if any outcome differs.
"""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Sequence

_OUTCOME_LINE = re.compile(r"(?m)^\[gw\d+\] \[ *\d+%\] (?P<word>[A-Z]+) (?P<node>.*?) *$")
_WORDS = {"pass": "PASSED", "test_skipped": "SKIPPED", "xfail": "XFAIL", "xpass": "XPASS"}
"""pytest's word for a status. Every other one is a failure."""
_RIG = [sys.executable, "-c", "from inductor_rig.cli.program import main; main()"]


def timed(command: Sequence[str], **variables: str) -> tuple[float, str]:
    began = time.monotonic()
    done = subprocess.run(command, env=os.environ | variables, stdout=subprocess.PIPE, text=True, check=False)
    return time.monotonic() - began, done.stdout


def with_xdist(options: argparse.Namespace, folder: str) -> tuple[float, dict[str, str]]:
    parallel = ["-n", str(options.jobs), "--dist", "worksteal", "--max-worker-restart", "1000"]
    command = [options.python, "-m", "pytest", "-v", "-p", "no:cacheprovider", *parallel]
    seconds, output = timed(
        [*command, *options.arguments, options.suite],
        TRITON_CACHE_DIR=f"{folder}/triton",
        TORCHINDUCTOR_CACHE_DIR=f"{folder}/inductor",
        PYTHONHASHSEED="0",
    )
    found = _OUTCOME_LINE.finditer(output)
    return seconds, {line["node"]: line["word"].replace("ERROR", "FAILED") for line in found}


def with_unit_tests(options: argparse.Namespace, folder: str) -> tuple[float, dict[str, str]]:
    own = ["--python", options.python, "--gpus", options.gpus, "--jobs", str(options.jobs), "--json"]
    more = ["--harness-args", shlex.join(options.arguments)] if options.arguments else []
    seconds, output = timed(
        [*_RIG, "unit-tests", "--suite", options.suite, "--out", f"{folder}/run", *own, *more]
    )
    [config] = json.loads(output)["configs"]
    return seconds, {node: _WORDS.get(status, "FAILED") for node, status in config["models"].items()}


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--python", required=True)
    parser.add_argument("--gpus", default="all")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("suite")
    parser.add_argument("arguments", nargs="*")
    options = parser.parse_args()
    theirs, ours, differing = [], [], set()
    for _ in range(options.rounds):
        with tempfile.TemporaryDirectory() as folder:
            seconds, expected = with_xdist(options, folder)
            theirs.append(seconds)
            seconds, found = with_unit_tests(options, folder)
            ours.append(seconds)
        differing |= {node for node in {*expected, *found} if expected.get(node) != found.get(node)}
        print(
            f"pytest -n {options.jobs}: {theirs[-1]:.1f} s; ours: {seconds:.1f} s; {Counter(found.values())}"
        )
    print(f"Ours takes {min(ours) / min(theirs):.2f} times as long. {len(differing)} outcomes differ.")
    for node in sorted(differing)[:20]:
        print(f"  {node}")
    return int(bool(differing))


if __name__ == "__main__":
    sys.exit(main())
