"""Checking that the compiled model raises in the calls in which eager does."""

from __future__ import annotations

import dis
from typing import Any, Callable

import torch

from ..explain.protocol import LOST_EXCEPTION
from ..models.load import LoadedModel, RefusedCall
from ..models.step import ModelStep, begin_step, projection, seed_call
from ..models.users_code import is_users_file
from ..protocol import EAGER_FAIL_TO_RUN, FAIL_ACCURACY
from ..report import Failure, JobReport, failure_of, may_be_out_of_memory


def require_refusals(
    loaded: LoadedModel, eager: Callable[..., Any], compiled: Callable[..., Any], report: JobReport
) -> list[str]:
    """A note for each call in which both functions raise, or else a Failure. Both call `loaded.model`."""
    notes = []
    for refused in loaded.refused_calls:
        wanted = _error_in(loaded, refused, eager)
        if wanted is None:
            raise Failure(EAGER_FAIL_TO_RUN, f"only a copy of the model raises {refused.reason}")
        found = _error_in(loaded, refused, compiled)
        if found is None or not _may_stand_for(found, wanted):
            does = "returns a result" if found is None else f"raises {type(found).__name__}"
            is_alone = not loaded.calls and len(loaded.refused_calls) == 1
            place = "" if is_alone else f"in call {refused.number}, "
            reason = f"{place}the compiled model {does}, and eager raises {refused.reason}"
            report.details.worst_call = refused.number
            raise Failure(FAIL_ACCURACY, reason, LOST_EXCEPTION)
        notes.append(f"Call {refused.number} raises, as it does in eager: {refused.reason}")
    return notes


def _error_in(loaded: LoadedModel, refused: RefusedCall, forward: Callable[..., Any]) -> Exception | None:
    """What the call raises, from the state that the calls before it leave."""
    snapshot = loaded.snapshot()
    step = ModelStep(loaded, forward, loaded.needs_backward, projection)
    try:
        for index, inputs in enumerate(loaded.calls[: refused.after]):
            seed_call(index)
            begin_step()
            step(inputs)
            snapshot.copy_new_tensors()
        seed_call(refused.after)
        begin_step()
        try:
            with torch.set_grad_enabled(loaded.keeps_autograd):
                forward(*refused.inputs[0], **refused.inputs[1])
        except Exception as error:
            if may_be_out_of_memory(error):
                raise
            print(f"call {refused.number} raises {failure_of(error, '').reason}")
            return error
        return None
    finally:
        snapshot.restore()


def _may_stand_for(found: Exception, wanted: Exception) -> bool:
    """Whether one error may stand for the other. The user's own keep their type, to be caught by it.

    Torch reports a bad index in other ways once it is compiled, and turns `assert` into a RuntimeError. Where
    it has to make one whole graph, it refuses the `raise` statement itself.
    """
    is_compilers = type(found).__module__.startswith("torch.")
    if is_compilers or isinstance(wanted, AssertionError) or not _is_raised_by_user(wanted):
        return True
    return isinstance(found, type(wanted))


def _is_raised_by_user(error: Exception) -> bool:
    last = error.__traceback__
    assert last is not None
    while last.tb_next:
        last = last.tb_next
    code = last.tb_frame.f_code
    return is_users_file(code.co_filename) and dis.opname[code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
