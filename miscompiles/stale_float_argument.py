"""From the third call on, an eps worked out from a float argument keeps an earlier call's value.

https://github.com/pytorch/pytorch/issues/197889
"""

import torch
import torch.nn.functional as F
from torch import nn


class ScheduledNorm(nn.Module):
    """Wrong only once it has been called with three values of `gain`, such as 0.5, 1.5 and 4.0."""

    def forward(self, x, gain):
        return F.rms_norm(x * gain, (16,), eps=gain + 0.01)

    def get_example_inputs(self):
        return torch.randn(4, 16), 0.5

    def get_example_calls(self):
        return [(torch.randn(4, 16), gain) for gain in (0.5, 1.5, 4.0)]
