"""Models, and a backend that is as wrong and as slow as the stack's `widget` and `gadget` say."""

import random
import time

import gadget
import torch
import widget

current = None
# Noise that all of one process's samples share, which is the kind that fools a comparison.
NOISE = random.SystemRandom().gauss(1, 0.03)


def backend(graph, example_inputs):
    scale = 1.05 if current in (*widget.BREAKS, *gadget.BREAKS) else 1.0

    def compiled(*inputs):
        time.sleep(widget.SECONDS * NOISE)
        return [each * scale for each in graph(*inputs)]

    return compiled


class First(torch.nn.Linear):
    def __init__(self):
        super().__init__(32, 32)
        global current
        current = type(self).__name__

    def forward(self, values):
        return super().forward(values).tanh()

    def get_example_inputs(self):
        return (torch.randn(8, 32),)


class Second(First):
    pass
