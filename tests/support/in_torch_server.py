"""The stack's side of `in_torch.py`: it reads node ids, runs each with pytest, and replies."""

import contextlib
import gc
import importlib
import json
import os
import sys
from pathlib import Path

from inductor_rig.worker import torch_names


class PassCounter:
    passed = 0

    def pytest_runtest_logreport(self, report):
        if report.when == "call" and report.passed:
            self.passed += 1


def preload():
    sys.path.append(os.environ["BORROWED_PACKAGES"])
    importlib.import_module("pytest")
    importlib.import_module("torch").set_num_threads(1)
    for name in torch_names.PRELOADED:
        # Some belong to other releases of torch.
        with contextlib.suppress(ImportError):
            importlib.import_module(name)
    # These hash torch's files and make trial builds, once for the life of a process.
    torch_names.TORCH_KEY.call()
    torch_names.PICK_VECTOR_ISA.call()


def main():
    pytest, folder = sys.modules["pytest"], Path.cwd()
    # As in a worker, whose compiler would otherwise spend a good part of its time on collections.
    gc.set_threshold(200_000, 20, 100)
    # Standard input is a socket for requests and replies, which no program that a test starts may hold.
    requests, replies = os.fdopen(os.dup(0)), os.fdopen(os.dup(0), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for line in requests:
        node_id = line.rstrip("\n")
        options = [
            "-c",
            os.devnull,
            "--rootdir",
            str(Path(node_id.partition("::")[0]).parent),
            "--noconftest",
        ]
        options += ["-qs", "-rs", "-p", "no:cacheprovider", "--disable-warnings", "--tb=short"]
        options += ["--basetemp", str(folder / "tmp")]
        counter = PassCounter()
        code = pytest.main([node_id, *options], plugins=[counter])
        sys.stdout.flush()
        print(json.dumps([int(code), counter.passed]), file=replies, flush=True)


if __name__ == "__main__":
    main()
