"""Capturing the launches that the audit sees, and adding the new kernels among them to a corpus."""

from __future__ import annotations

import contextlib
import time
import traceback
from collections import Counter
from dataclasses import dataclass
from typing import Any, Callable, Iterator, Mapping, Sequence

from ..audit.evaluation import name_of
from ..audit.kernel_scores import WrongLaunch
from ..audit.launches import CompiledLaunch, LoweredGraph, is_compiling
from ..audit.regions import Region
from ..report import is_out_of_memory
from .additions import Additions
from .capture import Capture, CapturedLaunch, TensorLookup
from .convolutions import after_convolutions

_SAMPLED_BYTES_IN_TEXT = 64 << 10
_LONGEST_TEXT = 1 << 20


@dataclass(frozen=True, eq=False)
class _Group:
    """The launches that make one record."""

    launches: Sequence[CompiledLaunch]
    region: Region | None
    exempt: str = ""

    @property
    def kernels(self) -> tuple[Any, ...]:
        """The same for the groups of a graph's repeated layers."""
        return (self.launches[0].graph, *(name for launch in self.launches for name in launch.kernels))


def _is_triton(launch: CompiledLaunch) -> bool:
    return any(name.startswith("triton_") for name in launch.kernels)


def _groups(graph: LoweredGraph, regions: Mapping[CompiledLaunch, Region]) -> Iterator[_Group]:
    """Groups that have every launch of a Triton kernel. One that the audit cannot judge stands alone."""
    judged: set[CompiledLaunch] = set()
    exempt = {}
    for whole in regions.values():
        kernels = list(filter(_is_triton, whole.launches))
        reason = f"eager cannot repeat its {name_of(whole.obstacles[0])}" if whole.obstacles else ""
        region = after_convolutions(whole) if any(each.is_library_call for each in whole.launches) else whole
        if not region or any(each.kernels and not _is_triton(each) for each in region.launches):
            reason = "it can only be judged together with a library call"
        elif any(map(_is_triton, region.launches)) and region.outputs:
            judged.update(region.launches)
            yield _Group(region.launches, region, reason)
            continue
        if reason:
            exempt.update(dict.fromkeys(kernels, reason))
    for launch in filter(_is_triton, graph.launches):
        if launch in exempt or launch not in judged:
            yield _Group(
                [launch], None, exempt.get(launch, "no node of the graph was found for what it stores")
            )


def _as_short_text(wrong: WrongLaunch) -> str:
    """The launch's record for a result's details. Empty if it has none that belongs there."""
    if not wrong.capture:
        return ""
    record = wrong.capture.record_of(wrong.scored.node).sampled(_SAMPLED_BYTES_IN_TEXT)
    # Bytes may be text, and nothing could find a secret in them once they are packed.
    may_hold_text = any(place.dtype in ("uint8", "int8") for place in record.inputs.values())
    text = record.as_text() if record.outputs and not may_hold_text else ""
    return text if len(text) <= _LONGEST_TEXT else ""


class KernelRecorder:
    """The audit tells it of each launch. With no corpus it still captures those that are to be judged."""

    def __init__(self, alone: bool, additions: Additions | None = None) -> None:
        self.additions = additions
        self.seconds = 0.0
        self.problem = ""
        """What first kept a kernel from being recorded."""
        self.first_wrong = ""
        """The record of the first kernel that the audit has failed, as a text."""
        self._has_met_wrong = False
        self._alone = alone
        self._groups_with: dict[CompiledLaunch, list[_Group]] = {}
        self._captured: dict[CompiledLaunch, CapturedLaunch] = {}
        self._open: CapturedLaunch | None = None
        self._seen: set[tuple[Any, ...]] = set()
        self._launches: Counter[Any] = Counter()

    @contextlib.contextmanager
    def at_work(self) -> Iterator[None]:
        """Count the time of the block. An error in it is ours, and never fails the model."""
        began = time.perf_counter()
        try:
            yield
        except Exception as error:
            if is_out_of_memory(error) and not self._alone:
                raise
            traceback.print_exc()
            self.problem = self.problem or f"{type(error).__name__}: {error!s:.200}"
        finally:
            self.seconds += time.perf_counter() - began

    def plan(self, graph: LoweredGraph, regions: Mapping[CompiledLaunch, Region]) -> None:
        for group in _groups(graph, regions):
            for launch in group.launches:
                self._groups_with.setdefault(launch, []).append(group)

    def before(self, launch: CompiledLaunch, is_audited: bool, tensor_of: TensorLookup) -> bool:
        """Copy what the launch reads, if it may be needed. Returns whether it was copied."""
        self._open = None
        groups = self._groups_with.get(launch, ())
        may_be_wrong = any(
            group.region and (is_audited or group.launches[-1] is not launch) for group in groups
        )
        is_new = self.additions and any(group.kernels not in self._seen for group in groups)
        if not (may_be_wrong or is_new):
            return False
        with self.at_work():
            captured = CapturedLaunch()
            unread = (name for group in groups if group.region for name in group.region.unread.values())
            for name in sorted({*launch.reads, *unread}):
                if (tensor := tensor_of(name)) is not None:
                    captured.buffers[name] = captured.place_of(tensor, is_read=True)
            self._open = captured
        return True

    def launch(self, run: Callable[..., Any], autotuner: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Stands in front of each launch of a Triton kernel."""
        if (self._open or self.additions) and not is_compiling():
            self._launches[autotuner] += 1
            # It stays closed after an error, so that half a capture is never used.
            captured, self._open = self._open, None
            if captured:
                with self.at_work():
                    captured.add_call(autotuner, args, kwargs)
                    self._open = captured
        return run(autotuner, *args, **kwargs)

    def after(
        self, launch: CompiledLaunch, tensor_of: TensorLookup, symbols: Mapping[str, Any]
    ) -> list[Capture]:
        """The captures that this launch completes."""
        captured, self._open = self._open, None
        if captured:
            with self.at_work():
                if _is_triton(launch) and not captured.calls:
                    raise LookupError(f"the launch of {next(iter(launch.kernels))} was not seen")
                for name in launch.stores:
                    if (tensor := tensor_of(name)) is not None:
                        captured.buffers[name] = captured.place_of(tensor, is_read=False)
                self._captured[launch] = captured
        complete = []
        for group in self._groups_with.get(launch, ()):
            if group.launches[-1] is launch and all(part in self._captured for part in group.launches):
                launches = {part: self._captured[part] for part in group.launches}
                ranks = [
                    self._groups_with[part].index(group) for part in launches for _ in launches[part].calls
                ]
                complete.append(Capture(launches, group.region, dict(symbols), group.exempt, ranks))
                self._seen.add(group.kernels)
        self._captured = {
            part: kept for part, kept in self._captured.items() if self._is_awaited(part, launch)
        }
        return complete

    def _is_awaited(self, part: CompiledLaunch, latest: CompiledLaunch) -> bool:
        """Whether a launch after `latest` completes a group that has `part`."""
        ends = (group.launches[-1] for group in self._groups_with[part])
        return part.graph is not latest.graph or any(end.number > latest.number for end in ends)

    def end_step(self) -> None:
        self._captured, self._open = {}, None

    def add(
        self, captures: Sequence[Capture], wrong: Sequence[Capture], newly_wrong: Sequence[WrongLaunch]
    ) -> None:
        """Record the captures that the corpus lacks, of which the audit has failed the `wrong` ones."""
        if newly_wrong and not self._has_met_wrong:
            self._has_met_wrong = True
            with self.at_work():
                self.first_wrong = _as_short_text(newly_wrong[0])
        if not self.additions:
            return
        counted = self._launches.copy()
        for capture in captures:
            with self.at_work():
                self.additions.add(capture, is_wrong=capture in wrong)
        # The trial launches are not the model's.
        self._launches = counted

    def finish(self) -> None:
        if self.additions:
            with self.at_work():
                self.additions.store(self._launches)
