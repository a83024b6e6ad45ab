"""Running one operator through Tritonbench's runner, or through Helion's, which calls Tritonbench's."""

from __future__ import annotations

import contextlib
import importlib
import os
import shutil
import sys
import traceback
from pathlib import Path
from typing import Any, Callable, Sequence

from ..external import script
from ..job import RunningJob
from ..parameters.protocol import TritonbenchParameters
from ..patches import wrapped
from ..protocol import FAIL_TO_RUN, PASS, TABLES_FOLDER
from ..report import Failure, blamed_as, failure_of
from . import tuning

_OPERATOR_RUN = "tritonbench.utils.triton_op:BenchmarkOperator.run"
_BACKEND_RUN = "tritonbench.utils.triton_op:do_bench_wrapper"


def run(job: RunningJob) -> None:
    wanted = TritonbenchParameters.of(job.parameters)
    os.chdir(job.scratch)
    script.forbid_installs()
    script.share_out_compile_threads(job)
    _import_from_checkouts(wanted.checkouts)
    if wanted.arguments is None:
        _check_install(job, wanted)
        return
    helion = wanted.helion
    # The job's lease keeps others off the GPU. Being `alone` as well would leave the tuner two cores.
    with tuning.tuning(job, helion):
        _one_pass(job, wanted)
        if wanted.timed and not job.report.reason:
            with tuning.recording(job, helion):
                _one_pass(job, wanted)


def _import_from_checkouts(checkouts: Sequence[str]) -> None:
    """Import Tritonbench first. If that failed in Helion's runner, it would replace its checkout."""
    script.leave_no_bytecode()
    sys.path[:0] = checkouts
    with blamed_as(FAIL_TO_RUN):
        package = importlib.import_module("tritonbench")
    if not package.__file__:
        raise Failure(FAIL_TO_RUN, f"{package.__path__[0]} is not Tritonbench's package")
    # Until late 2025, Helion imported the run.py beside the package as if it were inside.
    package.__path__.append(str(Path(package.__file__).parents[1]))


def _check_install(job: RunningJob, wanted: TritonbenchParameters) -> None:
    with blamed_as(FAIL_TO_RUN):
        importlib.import_module(_OPERATOR_RUN.partition(":")[0])
    script.execute(job, wanted.script, ["--help"])
    job.report.status = FAIL_TO_RUN if job.report.reason else PASS


def _with_traceback(run: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Call `run`, and print the traceback of its error, of which the runner keeps only the message."""
    try:
        return run(*args, **kwargs)
    except Exception:
        traceback.print_exc()
        raise


def _one_pass(job: RunningJob, wanted: TritonbenchParameters) -> None:
    def watched(run: Callable[..., Any], operator: Any, *args: Any, **kwargs: Any) -> Any:
        # The runner swallows what is raised here, and writes the rows that it has.
        job.report.details.inputs = getattr(operator, "_num_inputs", None)
        try:
            return run(operator, *args, **kwargs)
        except Exception as error:
            job.report.reason = failure_of(error, "").reason
            raise

    tables = Path.cwd() / TABLES_FOLDER
    with contextlib.suppress(FileNotFoundError):
        shutil.rmtree(tables)
    tables.mkdir()
    arguments = [*(wanted.arguments or ()), "--csv", "--output-dir", str(tables)]
    with wrapped(_OPERATOR_RUN, watched), wrapped(_BACKEND_RUN, _with_traceback):
        script.execute(job, wanted.script, arguments)
