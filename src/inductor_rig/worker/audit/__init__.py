"""The kernel audit: each generated kernel is judged alone, on the inputs that it got.

`buffers` and `launches` watch Inductor compile a graph, and `regions` finds the part of that graph which a
launch computes. `audit` copies each launch's tensors, and `judging` scores them with `evaluation` and
`errors`. `counts` tells, without the help of those, whether kernels have been missed.
"""

from .audit import Audit
from .counts import KernelCounts
from .kernel_scores import KernelScore, WrongLaunch

__all__ = ["Audit", "KernelCounts", "KernelScore", "WrongLaunch"]
