"""Answers to the planner's questions about a stack. No model is built."""

from __future__ import annotations

import torch

from .. import torch_names
from ..job import RunningJob, load_file
from ..models.files.snippets import compiled_subjects
from ..models.users_code import compile_replaced
from ..parameters.protocol import InventoryParameters
from ..protocol import PASS


def run(job: RunningJob) -> None:
    wanted = InventoryParameters.of(job.parameters)
    if wanted.compiled_in:
        job.report.details.names = list(compiled_subjects(wanted.compiled_in))
    elif wanted.models_in:
        with compile_replaced():
            module = load_file(wanted.models_in)
        job.report.details.names = [
            name
            for name, value in vars(module).items()
            if isinstance(value, type)
            and issubclass(value, torch.nn.Module)
            and hasattr(value, "get_example_inputs")
            # A class made by calling `type` says that it belongs to its metaclass's module.
            and value.__module__ in (module.__name__, "abc")
            and vars(module).get(value.__name__, value) is value
        ]
    else:
        job.report.details.names = torch_names.LIST_BACKENDS.call(exclude_tags=())
    job.report.status = PASS
