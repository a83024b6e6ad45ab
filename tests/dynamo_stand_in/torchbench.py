import importlib
import os
import sys

from common import main, parse

os.chdir("torchbenchmark")
sys.path.append(os.getcwd())  # noqa: PTH109
importlib.import_module(f"torchbenchmark.models.{parse().only}")
main()
