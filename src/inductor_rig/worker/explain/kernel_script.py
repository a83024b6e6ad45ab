"""The script that launches one wrong Triton kernel alone, and what its launches say about the fault."""

from __future__ import annotations

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from ..audit.errors import tolerance_of
from ..audit.verdicts import allowed_error
from ..corpus.diagnosis import hazard_in, kind_of, overlap_in
from ..corpus.protocol import Corpus, ReplayParameters
from ..corpus.records import KernelRecord
from ..corpus.reference import GraphReference
from .protocol import KERNEL_FILE, RACE, Evidence, ExplainParameters
from .scripts import Script
from .standalone.launches import Launches
from .standalone.triton_calls import GuardedMemory


def kernel_evidence(record: KernelRecord, device: str, wanted: ExplainParameters) -> Evidence:
    """Write the script for a record with one output, and its IR. They stay only if it shows a fault.

    This process launches nothing, since an illegal address would end its work.
    """
    if not record.outputs:
        return Evidence()
    saved = _saved(record, device)
    # Of kernels that are judged together, the audit names the last.
    for varied in reversed(range(len(record.calls))):
        evidence = _evidence(record, {**saved, "varied": varied}, wanted)
        if evidence.has_kernel_reproducer:
            return evidence
    return Evidence()


def corpus_evidence(kernel: ReplayParameters, device: str, wanted: ExplainParameters) -> Evidence:
    """The same for a kernel of a corpus, with the first of its outputs that shows a fault."""
    corpus = Corpus(Path(kernel.corpus))
    for digest in kernel.records:
        record = KernelRecord.read(digest, corpus.read)
        varied = record.keys.index(kernel.kernel)
        for name, place in record.outputs.items():
            narrowed = replace(record, outputs={name: place})
            evidence = _evidence(narrowed, {**_saved(narrowed, device), "varied": varied}, wanted)
            if evidence.has_kernel_reproducer:
                operators = tuple(corpus.index().kernels[kernel.kernel].operators)
                return replace(evidence, kernel=record.calls[varied].name, operators=operators)
    return Evidence()


def _saved(record: KernelRecord, device: str) -> dict[str, Any]:
    """What `check_kernel` takes."""
    [(node_name, place)] = record.outputs.items()
    with torch.no_grad():
        reference = GraphReference(record, GuardedMemory(record.blocks, device), device)
        node = reference.nodes[node_name]
        exact, eager = (values[node] for values in reference.computation.run([node], eager=True))
        allowed = allowed_error(reference.computation, node, eager.to(getattr(torch, place.dtype)))
    names = (name for name, held in record.calls[-1].tensors.items() if held.block == place.block)
    return {
        "calls": [call.plain() for call in record.calls],
        "blocks": [tuple(block) for block in record.blocks],
        "name": next(names, "the output"),
        "result": list(place),
        "eager": eager.to(device, getattr(torch, place.dtype)).clone(),
        "exact": exact.clone(),
        "tolerance": tolerance_of(allowed)._asdict(),
    }


def _evidence(record: KernelRecord, saved: dict[str, Any], wanted: ExplainParameters) -> Evidence:
    folder, call = Path(wanted.folder), record.calls[saved["varied"]]
    sources = "\n\n".join(dict.fromkeys(each.source for each in record.calls))
    configs = "".join(f"    {config._asdict()!r},\n" for config in call.configs)
    script = Script(
        folder / KERNEL_FILE,
        "A Triton kernel that Inductor generated gives a wrong result.",
        wanted.variables,
        f"{sources}\n\n# For {call.name}. Inductor chose the first.\nCONFIGS = [\n{configs}]",
        ["launches"],
        f"check_kernel([{', '.join(each.name for each in record.calls)}], saved, CONFIGS)",
        secrets=wanted.secrets,
    )
    script.write(saved)
    run = script.run(wanted.deadline, "--dump", str(folder))
    table = folder / "launches.json"
    rows = json.loads(table.read_text(encoding="utf-8")) if run.code == 1 else []
    table.unlink(missing_ok=True)
    if not rows:
        for file in folder.glob(f"{script.path.stem}.*"):
            file.unlink()
        return Evidence()
    hazard = hazard_in(call.source)
    kind = kind_of([Launches(*row) for row in rows], bool(hazard))
    return Evidence(
        kind,
        has_kernel_reproducer=True,
        kernel_output=run.output[-8000:],
        hazard=(hazard or overlap_in(call)) if kind == RACE else "",
    )
