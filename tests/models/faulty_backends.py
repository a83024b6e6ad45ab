"""Backends with planted faults, for random programs. Each runs Dynamo's graph eagerly, but for its fault."""

import os
import signal
import time

import torch
from torch.utils._python_dispatch import TorchDispatchMode

aten = torch.ops.aten


class Faulty(TorchDispatchMode):
    def __init__(self, fault):
        super().__init__()
        self.fault = fault

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = self.fault(operator, args, kwargs or {})
        return operator(*args, **(kwargs or {})) if result is None else result


def with_fault(fault):
    """A backend in which `fault` gives an operator's result, or None to leave it right."""

    def backend(graph, inputs):
        def run(*args):
            with Faulty(fault):
                return graph(*args)

        return run

    return backend


@with_fault
def layouts(operator, args, kwargs):
    """A transposed operand of a product is read as if it were contiguous."""
    first = args[0] if args else None
    if operator is aten.mul.Tensor and first.dim() > 1 and first.mT.is_contiguous():
        return operator(first.mT.reshape(first.shape), *args[1:])
    return None


@with_fault
def writes_through_views(operator, args, kwargs):
    """A write to a part of a tensor is lost."""
    is_write = operator._schema.is_mutable and torch.is_tensor(args[0])
    if is_write and args[0].numel() * args[0].element_size() < args[0].untyped_storage().nbytes():
        return args[0]
    return None


@with_fault
def long_rows(operator, args, kwargs):
    """A sum loses the last element of a row of more than 1,024."""
    if operator is aten.sum.dim_IntList and args[0].dim() and args[0].shape[args[1][0]] > 1024:
        return operator(args[0].narrow(args[1][0], 0, args[0].shape[args[1][0]] - 1), *args[1:], **kwargs)
    return None


@with_fault
def small_integers(operator, args, kwargs):
    """Bytes saturate where they should wrap round."""
    if operator in (aten.add.Tensor, aten.mul.Tensor, aten.sub.Tensor):
        right = operator(*args, **kwargs)
        if right.dtype in (torch.int8, torch.uint8) and args[0].dtype == right.dtype:
            limits = torch.iinfo(right.dtype)
            return operator(args[0].long(), *args[1:], **kwargs).clamp(limits.min, limits.max).to(right.dtype)
    return None


@with_fault
def special_values(operator, args, kwargs):
    """A maximum or a clamp passes over NaN."""
    choices = (aten.maximum, aten.minimum, aten.amax, aten.amin, aten.relu, aten.clamp)
    if operator.overloadpacket in choices and args[0].is_floating_point():
        return operator(args[0].masked_fill(args[0].isnan(), 0), *args[1:], **kwargs)
    return None


@with_fault
def float8(operator, args, kwargs):
    """A cast to float8 cuts digits off, and does not round."""
    if operator is aten._to_copy.default and "float8" in str(kwargs.get("dtype")):
        kept = 3 if kwargs["dtype"] == torch.float8_e4m3fn else 2
        bits = args[0].float().contiguous().view(torch.int32) & -(1 << (23 - kept))
        return operator(bits.view(torch.float32), **kwargs)
    return None


def gradients(graph, inputs):
    """The gradient of each input is 1% too large."""

    class Scaled(torch.autograd.Function):
        @staticmethod
        def forward(ctx, tensor):
            return tensor.view_as(tensor)

        @staticmethod
        def backward(ctx, gradient):
            return gradient * 1.01

    def scaled(value):
        return Scaled.apply(value) if torch.is_tensor(value) and value.requires_grad else value

    return lambda *args: graph(*map(scaled, args))


def later_calls(graph, inputs):
    """The first output of a graph's first call is returned for ever."""
    first = []

    def run(*args):
        outputs = list(graph(*args))
        if outputs and torch.is_tensor(outputs[0]) and not outputs[0].requires_grad:
            if not first:
                first.append(outputs[0].clone())
            elif first[0].shape == outputs[0].shape and not outputs[0]._is_view():
                outputs[0] = first[0].clone()
        return outputs

    return run


def _chosen(operator, args, kwargs):
    kind = dict(pair.split(":") for pair in os.environ["PLANTED"].split()).get(
        operator.overloadpacket.__name__
    )
    if kind == "crash":
        os.kill(os.getpid(), signal.SIGSEGV)
    if kind == "hang":
        time.sleep(3600)
    if kind == "error":
        raise NotImplementedError("no kernel for this operator")
    return operator(*args, **kwargs) + 1 if kind == "wrong" else None


by_variable = with_fault(_chosen)
"""`PLANTED="sin:wrong cos:error"` says which operators are wrong, raise, crash or hang."""


def reused_outputs(graph, inputs):
    """Each call of a graph writes its first output into the same buffer."""
    buffers = {}

    def run(*args):
        outputs = list(graph(*args))
        if (
            outputs
            and torch.is_tensor(outputs[0])
            and not (outputs[0].requires_grad or outputs[0]._is_view())
        ):
            outputs[0] = buffers.setdefault(outputs[0].shape, outputs[0]).copy_(outputs[0])
        return outputs

    return run
