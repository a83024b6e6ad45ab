#!/usr/bin/env python3
"""Takes the place of Intel's script of this name: makes the workbook from the CSVs in ./inductor_log."""

import argparse
import os
import shutil
from pathlib import Path

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("-s", "--suite", default="huggingface")
parser.add_argument("-p", "--precision", nargs="+", default=["amp_bf16", "amp_fp16"])
arguments = parser.parse_args()

runs = [f"--run=inductor_log/{arguments.suite}/{dtype}" for dtype in arguments.precision]
bootstrap = [] if shutil.which("inductor-rig") else [str(Path(__file__).resolve().with_name("run"))]
command = [*bootstrap, "inductor-rig", "workbook", *runs, "--to=inductor_log"]
os.execvp(command[0], command)
