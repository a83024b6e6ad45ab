"""What one job adds to a corpus: the records of the kernels that it lacks, as small as they can be."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any, Mapping, Sequence

from ..audit.kernel_scores import operators_among
from ..audit.verdicts import NotJudgedError, Verdict
from ..compare import CLEARLY_RIGHT
from ..explain.standalone.triton_calls import GuardedMemory
from .autotuners import key_of
from .capture import Capture
from .protocol import Corpus, Index, IndexedKernel
from .records import KernelRecord
from .reference import GraphReference

_SAMPLED_BYTES = 1 << 20


@dataclass(frozen=True)
class _Addition:
    digest: str
    objects: Mapping[str, bytes]
    kernels: Sequence[tuple[str, IndexedKernel]]
    """By key, each kernel with this record as its only one."""


class Additions:
    """Kept in memory until `store`, so that jobs which meet the same kernel leave only one record of it."""

    def __init__(self, corpus: Corpus, model: str, device: str) -> None:
        self.added = 0
        """How many kernels were new to the corpus."""
        self.kernels = 0
        """How many of the corpus's kernels the job has launched."""
        self._corpus, self._model, self._device = corpus, model, device
        self._index: Index | None = None
        self._waiting: list[_Addition] = []

    def add(self, capture: Capture, is_wrong: bool) -> None:
        index = self._index = self._index or self._corpus.index()
        wanted = zip((key_of(call.autotuner) for call in capture.calls), map(str, capture.ranks))
        if not any(_lacks(index, key, rank, is_wrong) for key, rank in wanted):
            return
        # A fault may need the very values on which it showed.
        record = capture.record() if is_wrong else self._smallest(capture)
        digest, objects = record.packed()
        operators = list(operators_among(capture.region.nodes)) if capture.region else []
        kept = sum(map(len, objects.values()))
        print(f"recorded in {kept:,} bytes: {', '.join(call.name for call in record.calls)}")
        kernels = []
        for key, call, rank in zip(record.keys, record.calls, capture.ranks):
            # The number at the end only counts the kernels of its graph.
            name, records = re.sub(r"_\d+$", "", call.name), {str(rank): digest}
            kernel = IndexedKernel(name, operators, len(call.configs), record.memory, records, is_wrong)
            kernels.append((key, kernel))
        self._waiting.append(_Addition(digest, objects, kernels))
        _enter(self._waiting[-1], index)
        if is_wrong:
            # Its next launch may end the process.
            self.store({})

    def store(self, launches: Mapping[Any, int]) -> None:
        """Write the additions, and how often the model launched each of these autotuners."""
        by_key: Counter[str] = Counter()
        for autotuner, count in launches.items():
            if not autotuner.custom_kernel:
                by_key[key_of(autotuner)] += count
        with self._corpus.changing() as index:
            known = len(index.kernels)
            for addition in self._waiting:
                if _enter(addition, index):
                    self._corpus.add(addition.objects, index)
            self.added += len(index.kernels) - known
            for key in by_key.keys() & index.kernels.keys():
                index.kernels[key].launches[self._model] = by_key[key]
        self.kernels = len(by_key.keys() & index.kernels.keys())
        self._index, self._waiting = index, []

    def _smallest(self, capture: Capture) -> KernelRecord:
        """The record with samples of its inputs, if the kernel is clearly right on those. Else the whole one.

        A kernel may count on two inputs being related, as when it recomputes one from the other.
        """
        whole = capture.record()
        sampled = whole.sampled(_SAMPLED_BYTES)
        if not whole.outputs:
            return sampled.without_graph(whole.exempt or "it stores only empty tensors")
        try:
            on_samples = self._verdict_on(sampled, capture)
            if on_samples.score > CLEARLY_RIGHT:
                print(f"{whole.calls[-1].name} scores {on_samples.score:.3g} on samples of its inputs")
            if sampled is whole or on_samples.score > CLEARLY_RIGHT:
                return whole
            loses_sight = on_samples.is_blind and not self._verdict_on(whole, capture).is_blind
        except NotJudgedError as error:
            return sampled.without_graph(str(error))
        return whole if loses_sight else sampled

    def _verdict_on(self, record: KernelRecord, capture: Capture) -> Verdict:
        memory = GuardedMemory(record.blocks, self._device)
        reference = GraphReference(record, memory, self._device)
        capture.relaunch(record, memory)
        reference.fault_in({name: memory.tensor(place) for name, place in record.outputs.items()})
        return reference.verdicts[0]


def _lacks(index: Index, key: str, rank: str, is_wrong: bool) -> bool:
    known = index.kernels.get(key)
    return known is None or rank not in known.records or (is_wrong and not known.was_wrong)


def _enter(addition: _Addition, index: Index) -> bool:
    """Give the record to each of its kernels that lacks one. Returns whether any did."""
    lacking = [
        (key, kernel)
        for key, kernel in addition.kernels
        if any(_lacks(index, key, rank, kernel.was_wrong) for rank in kernel.records)
    ]
    for key, kernel in lacking:
        known = index.kernels.setdefault(key, IndexedKernel(kernel.name, kernel.operators))
        known.records.update(kernel.records)
        known.configs, known.memory = max(known.configs, kernel.configs), max(known.memory, kernel.memory)
        known.was_wrong |= kernel.was_wrong
    return bool(lacking)
