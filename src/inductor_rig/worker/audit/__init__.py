"""The kernel audit: each generated kernel is judged alone, on the inputs that it got.

`buffers` and `launches` watch Inductor compile a graph, `regions` finds the part of that graph which a launch
computes, `evaluation` runs that part eagerly, `errors` scores the kernel against it, and `audit` drives them.
"""

from .audit import Audit
from .findings import KernelFinding, WrongLaunch

__all__ = ["Audit", "KernelFinding", "WrongLaunch"]
