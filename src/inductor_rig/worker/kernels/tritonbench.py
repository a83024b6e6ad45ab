"""Running one operator through Tritonbench's runner, or through Helion's, which calls Tritonbench's."""

from __future__ import annotations

import contextlib
import importlib
import os
import shutil
import sys
import traceback
from pathlib import Path
from typing import Any, Callable

from ..external import script
from ..job import RunningJob
from ..patches import wrapped
from ..report import Failure, blamed_as, failure_of
from . import tuning

TABLES = "tables"
_OPERATOR_RUN = "tritonbench.utils.triton_op:BenchmarkOperator.run"
_BACKEND_RUN = "tritonbench.utils.triton_op:do_bench_wrapper"


def run(job: RunningJob) -> None:
    wanted = job.parameters
    os.environ.update(wanted.get("variables", {}))
    os.chdir(job.scratch)
    script.forbid_installs()
    script.share_out_compile_threads(job)
    _import_from_checkouts(wanted["checkouts"])
    if "arguments" not in wanted:
        _check_install(job)
        return
    helion = wanted["helion"]
    # The job's claim keeps others off the card. Being `alone` as well would leave the tuner two cores.
    with tuning.tuning(job, helion):
        _one_pass(job)
        if wanted["timed"] and not job.report.reason:
            with tuning.recording(job, helion):
                _one_pass(job)


def _import_from_checkouts(checkouts: list[str]) -> None:
    """Helion's runner deletes its own copy of Tritonbench and clones another if this import fails."""
    script.leave_no_bytecode()
    sys.path[:0] = checkouts
    with blamed_as("fail_to_run"):
        package = importlib.import_module("tritonbench")
    if not package.__file__:
        raise Failure("fail_to_run", f"{package.__path__[0]} is not Tritonbench's package")
    # Until late 2025, Helion imported the run.py beside the package as if it were inside.
    package.__path__.append(str(Path(package.__file__).parents[1]))


def _check_install(job: RunningJob) -> None:
    with blamed_as("fail_to_run"):
        importlib.import_module(_OPERATOR_RUN.partition(":")[0])
    script.execute(job, job.parameters["script"], ["--help"])
    job.report.status = "fail_to_run" if job.report.reason else "pass"


def _with_traceback(run: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Of a backend's error, the runner keeps only the message."""
    try:
        return run(*args, **kwargs)
    except Exception:
        traceback.print_exc()
        raise


def _one_pass(job: RunningJob) -> None:
    def watched(run: Callable[..., Any], operator: Any, *args: Any, **kwargs: Any) -> Any:
        # The runner swallows what is raised here, and writes the rows that it has.
        job.report.details["inputs"] = getattr(operator, "_num_inputs", None)
        try:
            return run(operator, *args, **kwargs)
        except Exception as error:
            job.report.reason = failure_of(error, "").reason
            raise

    tables = Path.cwd() / TABLES
    with contextlib.suppress(FileNotFoundError):
        shutil.rmtree(tables)
    tables.mkdir()
    arguments = [*job.parameters["arguments"], "--csv", "--output-dir", str(tables)]
    with wrapped(_OPERATOR_RUN, watched), wrapped(_BACKEND_RUN, _with_traceback):
        script.execute(job, job.parameters["script"], arguments)
