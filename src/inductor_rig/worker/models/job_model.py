"""The model that a job names, ready to run."""

from __future__ import annotations

from dataclasses import replace

from ..accelerator import Accelerator
from ..job import RunningJob
from ..parameters.protocol import ModelParameters, WorkerRecipe
from ..protocol import EAGER_FAIL_TO_RUN, INFRA_ERROR, MODEL_FAIL_TO_LOAD
from ..report import Failure, blamed_as
from .load import LoadedModel, build
from .rehearsal import Rehearsal
from .step import PRECISIONS


def load(job: RunningJob, accelerator: Accelerator, timed: bool = False) -> LoadedModel:
    """The job's model, on its device and at its precision. A timed job has only the first call."""
    with blamed_as(INFRA_ERROR):
        job.report.details.device = accelerator.identity()
    job.gpu_lock.settle = accelerator.synchronize
    wanted = ModelParameters.of(job.parameters)
    precision = PRECISIONS[wanted.dtype]
    with blamed_as(MODEL_FAIL_TO_LOAD):
        loaded = build(WorkerRecipe.of(wanted.recipe), job.device, wanted.training)
        loaded = (loaded.first_calls(1) if timed else loaded).converted(precision.weights)
    job.report.details.revision = loaded.revision
    job.report.details.batch_size = loaded.batch_size
    if loaded.policy.is_rehearsed:
        with blamed_as(EAGER_FAIL_TO_RUN):
            loaded = Rehearsal(precision, job.device, wanted.training).settled(loaded)
    if timed and loaded.refused_calls:
        raise Failure(EAGER_FAIL_TO_RUN, loaded.refused_calls[0].reason)
    return replace(loaded, needs_backward=wanted.training and loaded.needs_backward)
