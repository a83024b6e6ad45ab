"""How many kernels the audit should have checked, found without the hooks by which it checks them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Callable, Collection, ContextManager

from .. import torch_names
from ..fingerprints import fingerprint
from ..wrapper_code import generated_kernels

UNNAMED = "a kernel of unknown name"
_MOST_MISSED = 0.25
"""The share of the kernels that may be recognised and yet go unchecked, as when a buffer is not at hand."""


@dataclass(frozen=True)
class UncheckedKernel:
    """A kernel that ran, and that was not judged or not wholly."""

    name: str
    reason: str
    is_exempt: bool = False


@dataclass(frozen=True)
class KernelCounts:
    """Kernels with the same code count once."""

    generated: int
    """In the graphs that ran, whether or not the audit saw them."""
    seen: int
    checked: int
    exempt: int
    """Those that the audit is known to be unable to judge, such as one that draws random numbers."""
    unrecognised: int = 0
    """Those with a launch or a node of an unknown kind, which shows that torch has changed."""

    @property
    def shortfall(self) -> str:
        """Why the audit cannot vouch for the job, if it has not recognised a kernel or has missed many."""
        due = self.generated - self.exempt
        if not self.unrecognised and due - self.checked <= _MOST_MISSED * due:
            return ""
        return f"it checked only {self.checked} of the {due} kernels that it should have"


class GraphsThatRan:
    """Collects the wrapper code of each compiled graph that is called while `is_watching()`."""

    def __init__(self, is_watching: Callable[[], bool], guarded: Callable[[], ContextManager[None]]) -> None:
        self._guarded = guarded
        self._is_watching = is_watching
        self._wrappers: set[str] = set()
        # A model that compiles a part of itself has run those graphs on the eager side too.
        self._earlier = {module.key for module in torch_names.LOADED_MODULES.get()}
        self._count_at_start = torch_names.GENERATED_KERNEL_COUNT.get()
        torch_names.COMPILED_GRAPH_CALL.patch(self._call)

    def _call(self, call: Callable[..., Any], graph: Any, *args: Any, **kwargs: Any) -> Any:
        with self._guarded():
            if self._is_watching() and getattr(graph, "cache_key", None) not in self._earlier:
                self._wrappers.add(getattr(graph, "source_code", ""))
        return call(graph, *args, **kwargs)

    def kernels_other_than(self, names: Collection[str], hooks_ran: bool) -> list[str]:
        """One name for each distinct kernel that those graphs launch, besides the named ones."""
        wrappers = list(filter(None, self._wrappers))
        others = {
            fingerprint(name, source): name
            for wrapper in wrappers
            for name, source in generated_kernels(wrapper).items()
            if name not in names
        }
        if others or names or (wrappers and hooks_ran):
            return sorted(others.values())
        # This count may have failed along with the hooks, and only Inductor's own rough one is left.
        return [UNNAMED] * (torch_names.GENERATED_KERNEL_COUNT.get() - self._count_at_start)
