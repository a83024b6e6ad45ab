"""A stand-in for Tritonbench's runner, with its flags, its CSV and its habit of exiting with code 0."""

import argparse
import contextlib
import csv
import sys
from pathlib import Path

from tritonbench.utils.triton_op import BenchmarkOperator


def run(arguments):
    parser = argparse.ArgumentParser()
    for flag in ("--op", "--mode", "--device", "--metrics", "--precision", "--output-dir"):
        parser.add_argument(flag)
    parser.add_argument("--skip", default="")
    parser.add_argument("--num-inputs", type=int, default=2)
    for flag in ("--keep-going", "--test-only", "--csv"):
        parser.add_argument(flag, action="store_true")
    options = parser.parse_args(arguments)
    operator = BenchmarkOperator(options)
    with contextlib.suppress(Exception):
        operator.run()
    if options.op != "silent":
        with Path(options.output_dir, f"{options.op}.csv").open("w", newline="") as file:
            csv.writer(file, delimiter=";").writerows([*operator.table, ["average"]])


if __name__ == "__main__":
    run(sys.argv[1:])
