"""Backends that are honest until the third decoded token of a shrunken model, whose prompt has 20."""

import functools

import torch
from transformers.models.llama import modeling_llama

THIRD_TOKEN = 22


def from_the_third_token(fault):
    def backend(graph, example_inputs):
        def run(*inputs):
            outputs = graph(*inputs)
            start = next(each for each in inputs if each.dim() == 0 and each.dtype == torch.int64)
            if start >= THIRD_TOKEN:
                fault(inputs, outputs, int(start))
            return outputs

        return run

    return backend


def wrong_logits(graph, example_inputs):
    return from_the_third_token(lambda inputs, outputs, start: outputs[0].mul_(1.05))(graph, example_inputs)


def wrong_cache(graph, example_inputs):
    def fault(inputs, outputs, start):
        # No later token reads this place, so the logits stay right.
        next(each for each in inputs if each.dim() == 4)[:, :, -1] = 1

    return from_the_third_token(fault)(graph, example_inputs)


def recompiles(graph, example_inputs):
    def fault(inputs, outputs, start):
        if start == THIRD_TOKEN:
            modeling_llama.rotate_half = functools.partial(modeling_llama.rotate_half)

    return from_the_third_token(fault)(graph, example_inputs)
