"""Pairing the kernels of two profiles by what they compute. Their numbers and their code may both differ."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from inductor_rig.analysis.slowdowns.operators import is_generated, loosely, operators_of
from inductor_rig.results.kernel_times import KernelTime

Kernels = Sequence[KernelTime]


@dataclass(frozen=True)
class KernelChange:
    """The kernels that do one piece of work on each side. Either side may have none."""

    base: tuple[KernelTime, ...]
    head: tuple[KernelTime, ...]

    @property
    def before(self) -> float:
        return sum(kernel.milliseconds for kernel in self.base)

    @property
    def after(self) -> float:
        return sum(kernel.milliseconds for kernel in self.head)

    @property
    def change(self) -> float:
        return self.after - self.before

    @property
    def main(self) -> KernelTime:
        """The one whose code has gained the most time, or in a change for the better, has moved the most."""
        gains: defaultdict[str, float] = defaultdict(float)
        for sign, side in ((-1, self.base), (1, self.head)):
            for kernel in side:
                gains[_identity(kernel)] += sign * kernel.milliseconds
        moved = {code: gain if self.change > 0 else abs(gain) for code, gain in gains.items()}
        return max(self.head or self.base, key=lambda kernel: (moved[_identity(kernel)], kernel.milliseconds))

    @property
    def difference(self) -> str:
        if not (self.base and self.head):
            return "only in head" if self.head else "only in base"
        sides = (self.base, self.head)
        old, new = (_calls_by_identity(side) for side in sides)
        if old.keys() == new.keys() and old != new:
            return "other number of calls"
        if not any(map(is_generated, (*self.base, *self.head))):
            return "same library call" if old == new else "other library call"
        if len({frozenset(map(operators_of, side)) for side in sides}) > 1:
            return "other operators"
        if not all(kernel.code for kernel in (*self.base, *self.head)):
            return "same operators"
        return "same code" if old == new else "other code"

    def as_json(self) -> dict[str, Any]:
        return {
            "kernel": self.main.name,
            "operators": list(operators_of(self.main)),
            "size": self.main.size,
            "before": round(self.before, 4),
            "after": round(self.after, 4),
            "difference": self.difference,
            "base_kernels": [kernel.name for kernel in self.base],
            "head_kernels": [kernel.name for kernel in self.head],
        }


def _identity(kernel: KernelTime) -> str:
    return kernel.code or "+".join(operators_of(kernel)) if is_generated(kernel) else kernel.name


def _calls_by_identity(kernels: Kernels) -> Counter[str]:
    calls: Counter[str] = Counter()
    for kernel in kernels:
        calls[_identity(kernel)] += kernel.calls
    return calls


class _Work(NamedTuple):
    operators: tuple[str, ...]
    size: str
    library_name: str
    """A GPU library's kernel has no size, so only its name tells it from others of its kind."""


def matched(base: Kernels, head: Kernels) -> list[KernelChange]:
    """The kernels of both sides, paired by their work. Each is in one change, so the changes add up."""
    old, new = _by_work(base), _by_work(head)
    same = [work for work in old if work in new and _calls(old[work]) == _calls(new[work])]
    changes = [KernelChange(tuple(old.pop(work)), tuple(new.pop(work))) for work in same]
    for before, after in _most_alike(list(old), list(new)):
        changes.append(
            KernelChange(
                tuple(kernel for work in old if work in before for kernel in old[work]),
                tuple(kernel for work in new if work in after for kernel in new[work]),
            )
        )
    return changes


def _by_work(kernels: Kernels) -> dict[_Work, list[KernelTime]]:
    found = defaultdict(list)
    for kernel in kernels:
        found[_Work(operators_of(kernel), kernel.size, "" if is_generated(kernel) else kernel.name)].append(
            kernel
        )
    return dict(found)


def _calls(kernels: Iterable[KernelTime]) -> int:
    return sum(kernel.calls for kernel in kernels)


def _most_alike(old: Sequence[_Work], new: Sequence[_Work]) -> Iterator[tuple[set[_Work], set[_Work]]]:
    """Groups in which each is beside those of the other side that it resembles most.

    That joins a kernel to the two that it was split into, and a library's kernel to its replacement.
    """
    groups = {(side, work): {(side, work)} for side, works in enumerate((old, new)) for work in works}
    for side, work in list(groups):
        likeness = {(1 - side, other): _likeness(work, other) for other in (new, old)[side]}
        best = max(likeness.values(), default=0)
        for partner in (other for other, value in likeness.items() if value == best > 0):
            union = groups[side, work] | groups[partner]
            groups.update(dict.fromkeys(union, union))
    for group in dict.fromkeys(map(frozenset, groups.values())):
        yield {work for side, work in group if not side}, {work for side, work in group if side}


def _likeness(one: _Work, other: _Work) -> float:
    first, second = loosely(one.operators), loosely(other.operators)
    shared = len(first & second)
    if 2 * shared < min(len(first), len(second)):
        return 0.0
    return shared / len(first | second) + 0.25 * (one.size == other.size)
