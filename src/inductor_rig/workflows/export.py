"""Adding a run's tables to an `inductor_log` that several commands share, as Intel's scripts do."""

import fcntl
import os
from collections import Counter
from dataclasses import replace
from pathlib import Path

from inductor_rig.analysis.gates.judge import GateReport
from inductor_rig.errors import InfrastructureError
from inductor_rig.reporting.intel.inductor_log import write_tables


def export(gate_report: GateReport, folder: Path) -> None:
    # Those scripts, and the steps that read their files, know no variants. Several of one run keep theirs,
    # or the last one's rows would replace the others'.
    plain = [replace(each, config=replace(each.config, variant="")) for each in gate_report.totals]
    sharing = Counter(each.config for each in plain)
    totals = [
        new if sharing[new.config] == 1 else old for old, new in zip(gate_report.totals, plain, strict=True)
    ]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        # The folder itself is the lock, so that nothing of ours ends up in the workflow's artifact.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            write_tables(gate_report.run, totals, folder, add=True)
        finally:
            os.close(descriptor)
    except OSError as error:
        remedy = f"The results are safe in {gate_report.run.path}."
        raise InfrastructureError(f"Cannot export to {folder}: {error.strerror}.", remedy) from error
