"""Compiling the samples of one OpInfo in one graph, and judging each result."""

from __future__ import annotations

import copy
import os
import random
from dataclasses import dataclass
from typing import Any, Callable, Sequence

import torch

from .. import torch_names
from ..accelerator import reseed
from ..caches import always_generate_code
from ..compare import LIMIT, Errors, Expected, Tolerance, compare, error_floors, has_rounding, score
from ..float64 import widened
from ..protocol import FAIL_ACCURACY, FAIL_TO_RUN
from ..report import Failure, blamed_as, may_be_out_of_memory
from ..tensors import comparable, named_values
from .protocol import DEVICE_VARIABLE

_DTYPES = ("float32", "float16", "bfloat16", "int64", "bool")
_SAMPLES = 4
_NUDGED_RUNS = 4
_WITHOUT_ONE_ANSWER = (
    # These read memory that nothing has written.
    *("empty", "resize", "as_strided"),
    # These draw random numbers.
    *("rand", "dropout", "bernoulli", "normal", "uniform", "multinomial", "exponential", "geometric"),
    *("cauchy", "rrelu", "fractional", "lowrank"),
    # These leave parts of their other results unwritten, or the winner among equal indices open.
    *("_attention_forward", "max_unpool"),
    # Dynamo does not compile these.
    *("jiterator", "sparse"),
)
"""Parts of the names of the operators that have no test."""
_ORDER_OF_TIES_IS_OPEN = ("sort", "argsort", "topk", "kthvalue", "mode", "median", "nanmedian")

Samples = Sequence[Any]


def cases() -> dict[str, OperatorTest]:
    """By name, each operator in each dtype that the device has it for."""
    device = os.environ[DEVICE_VARIABLE]
    always_generate_code()
    return {
        f"{operator.full_name}-{name}": OperatorTest(operator, device, getattr(torch, name))
        for operator in torch_names.OPERATOR_SAMPLES.get()
        if not _has_no_one_answer(operator.full_name)
        for name in _DTYPES
        if getattr(torch, name) in operator.supported_dtypes(device)
    }


def _has_no_one_answer(name: str) -> bool:
    return any(part in name.replace("normalize", "") for part in _WITHOUT_ONE_ANSWER)


@dataclass(frozen=True)
class OperatorTest:
    operator: Any
    device: str
    dtype: Any

    def check(self) -> str:
        """Why nothing could be checked, or else nothing. Raises if the compiled operator is wrong."""
        samples = self._samples()
        if not samples:
            return "eager runs none of its samples"
        eager = self._results(self._calls, samples)
        graphs_before = _prepare_compiler()
        with blamed_as(FAIL_TO_RUN):
            compiled = self._results(torch.compile(self._calls), samples)
        if _graph_count() == graphs_before:
            return "Dynamo compiled nothing of it"
        if compiled.keys() != eager.keys():
            raise Failure(FAIL_ACCURACY, f"it gives {sorted(compiled)}; eager gives {sorted(eager)}"[:400])
        exact = self._exact(samples, eager)
        for name, values in compiled.items():
            if self.operator.name in _ORDER_OF_TIES_IS_OPEN and self._is_index(name, values):
                continue
            # Whatever the result's dtype, it was computed from inputs of the case's.
            tolerance = Tolerance(error_floors(values.dtype, self.dtype).kernel, digits=False)
            judgement = compare(values, eager[name], exact[name], tolerance)
            if judgement.is_wrong and not self._is_rounding(name, values, samples, exact[name], tolerance):
                raise Failure(FAIL_ACCURACY, f"{name} {judgement.description}")
        return ""

    def _samples(self) -> Samples:
        """A few of the samples that eager runs, the same ones each time."""
        reseed()
        found = [(s.input, s.args, s.kwargs) for s in self.operator.sample_inputs(self.device, self.dtype)]
        chosen = random.Random(0).sample(found, min(_SAMPLES, len(found)))
        return [sample for sample in chosen if self._try([sample]) is not None]

    def _calls(self, samples: Samples) -> list[Any]:
        return [self.operator.op(first, *args, **kwargs) for first, args, kwargs in samples]

    def _results(self, function: Callable[[Samples], Any], samples: Samples) -> dict[str, Any]:
        # Some operators write to their inputs. Unlike a clone, a deep copy keeps every stride.
        copies = torch_names.PYTREE.get().tree_map_only(torch.Tensor, copy.deepcopy, samples)
        reseed()
        found = named_values(function(copies), "sample")
        return {name: comparable(value) for name, value in found.items()}

    def _try(self, samples: Samples) -> dict[str, Any] | None:
        """Eager's results, or None if it refuses the samples."""
        try:
            return self._results(self._calls, samples)
        except Exception as error:
            if may_be_out_of_memory(error):
                raise
            return None

    def _exact(self, samples: Samples, eager: dict[str, Any]) -> dict[str, Any]:
        """The results in float64 where there are such, and else eager's."""
        wide = self._try(torch_names.PYTREE.get().tree_map(widened, samples)) or {}
        is_alike = {name: name in wide and wide[name].shape == value.shape for name, value in eager.items()}
        return {name: wide[name] if is_alike[name] else value for name, value in eager.items()}

    def _is_index(self, name: str, values: Any) -> bool:
        return self.operator.name == "argsort" or (values.dtype == torch.int64 and name.endswith("][1]"))

    def _is_rounding(
        self, name: str, values: Any, samples: Samples, exact: Any, tolerance: Tolerance
    ) -> bool:
        """Whether eager is as far off once its inputs are a rounding off.

        A sample has few elements, so in a sum that cancels one eager run may be nearly exact by luck.
        """
        if not has_rounding(values.dtype) or values.shape != exact.shape:
            return False
        expected = Expected(exact, values.dtype, tolerance)
        yardstick = Errors()
        for seed in range(_NUDGED_RUNS):
            torch.manual_seed(seed)
            nudged = self._try(torch_names.PYTREE.get().tree_map_only(torch.Tensor, _nudged, samples)) or {}
            if name in nudged and (nudged[name].shape, nudged[name].dtype) == (values.shape, values.dtype):
                yardstick = yardstick.widened(Errors.of(expected.measure(nudged[name]).tolist()))
        found = score(Errors.of(expected.measure(values).tolist()), yardstick, tolerance)
        return not yardstick.is_blind and found.value <= LIMIT


def _nudged(tensor: Any) -> Any:
    """The tensor, with each element moved by up to about one rounding."""
    if not tensor.is_floating_point() or tensor.layout != torch.strided:
        return tensor
    return tensor * (1 + torch.randint_like(tensor, -1, 2) * torch.finfo(tensor.dtype).eps)


def _prepare_compiler() -> int:
    """Forget earlier tests' code. Returns how many graphs have been compiled so far."""
    torch_names.DYNAMO_RESET.call()
    torch_names.SUPPRESS_ERRORS.set(False)
    # The other cores have tests of their own.
    torch_names.COMPILE_THREADS.set(1)
    return _graph_count()


def _graph_count() -> int:
    return int(torch_names.DYNAMO_COUNTERS.get()["stats"]["unique_graphs"])
