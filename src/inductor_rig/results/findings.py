"""What `explain` has found out about a run's failures, and its stored form: a folder for each job."""

import hashlib
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from enum import StrEnum
from pathlib import Path
from typing import Any

from inductor_rig import limits
from inductor_rig.errors import InputError
from inductor_rig.files import read_text, write_atomically
from inductor_rig.results.records import Config, Job
from inductor_rig.results.run_secrets import had_secrets
from inductor_rig.results.runs import Run
from inductor_rig.worker.explain.protocol import KERNEL_FILE, REPRODUCER_FILE, Evidence

FORMAT = 1
FOLDER = "explain"
REPORT_FILE = "report.md"
_FINDING_FILE = "finding.json"


class Stage(StrEnum):
    """The compiler's stages, in the order in which a model passes through them."""

    EAGER = "eager"
    DYNAMO = "dynamo"
    AOT_AUTOGRAD = "aot_autograd"
    INDUCTOR_PASSES = "inductor_passes"
    KERNEL = "kernel"
    CUDAGRAPHS = "cudagraphs"
    BACKEND = "backend"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class ExperimentOutcome:
    """How the job ended when it was compiled up to and including one stage."""

    stage: Stage
    status: str
    reason: str = ""


@dataclass(frozen=True)
class SuspectedChanges:
    """What was done to a failed job's stack, such as a patch, and may be the cause."""

    description: str
    passes_without: bool
    """The same run has the job passing on the same stack without them."""


@dataclass(frozen=True)
class Finding:
    config: Config
    model: str
    status: str
    reason: str
    stage: Stage
    evidence: Evidence = field(default_factory=Evidence)
    experiments: tuple[ExperimentOutcome, ...] = ()
    notes: tuple[str, ...] = ()
    cut_short: bool = False
    """By the time limit."""
    same_cause_as: tuple[Config, str] | None = None
    """The job whose folder holds the reproducer and the report for this one too."""
    is_scrubbed: bool = False
    """The tensors that are saved in its own folder hold no secret. Those of release 0.2.0 may."""
    suspected: SuspectedChanges | None = None

    @property
    def job(self) -> Job:
        return Job(self.config, self.model)

    @property
    def explained_job(self) -> Job:
        return Job(*self.same_cause_as) if self.same_cause_as else self.job

    def files(self, run_folder: Path) -> Mapping[str, Path | None]:
        folder, evidence = folder_of(run_folder, self.explained_job), self.evidence
        return {
            "reproducer": folder / REPRODUCER_FILE if evidence.has_reproducer else None,
            "kernel_reproducer": folder / KERNEL_FILE if evidence.has_kernel_reproducer else None,
            "report": folder / REPORT_FILE,
        }

    def as_json(self, run_folder: Path) -> dict[str, Any]:
        evidence = self.evidence
        return {
            **asdict(self.config),
            "model": self.model,
            "status": self.status,
            "stage": self.stage,
            "kind": evidence.kind or None,
            "kernel": evidence.kernel,
            "operators": list(evidence.operators),
            "module": evidence.module,
            "source": evidence.source,
            "description": evidence.description or self.reason,
            **{name: path and str(path) for name, path in self.files(run_folder.resolve()).items()},
            "same_cause_as": self.same_cause_as and self.explained_job.id,
            "trials": [asdict(experiment) for experiment in self.experiments],
            "notes": list(self.notes),
            "suspected": self.suspected and asdict(self.suspected),
        }

    def sharing(self, other: "Finding") -> "Finding":
        """This finding with the files of `other`. It keeps its own place in its own model."""
        own = {name: getattr(self.evidence, name) for name in ("kernel", "module", "source", "description")}
        evidence = replace(other.evidence, **own)
        return replace(self, evidence=evidence, same_cause_as=(other.config, other.model), is_scrubbed=False)


def folder_of(run_folder: Path, job: Job) -> Path:
    name = re.sub(r"[^A-Za-z0-9_-]", "_", "-".join((job.model[:80], job.config.dtype, job.config.mode)))
    return run_folder / FOLDER / f"{name}-{hashlib.sha256(job.id.encode(errors='replace')).hexdigest()[:6]}"


def write_finding(run_folder: Path, finding: Finding) -> None:
    stored = json.dumps({"format": FORMAT, **asdict(finding)}, indent=1)
    write_atomically(folder_of(run_folder, finding.job) / _FINDING_FILE, stored + "\n")


def read_finding(run_folder: Path, job: Job) -> Finding | None:
    """None where the job has not been explained."""
    path = folder_of(run_folder, job) / _FINDING_FILE
    if not path.exists():
        return None
    from pydantic import TypeAdapter

    remedy = "Run explain again, which replaces it."
    try:
        stored = json.loads(read_text(path, limits.FINDING))
        if stored["format"] > FORMAT:
            raise InputError(f"{path} has format {stored['format']}.", "Upgrade inductor-rig to read it.")
        finding = TypeAdapter(Finding).validate_python(stored)
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(f"{path} is damaged.", remedy) from error
    if finding.job != job:
        raise InputError(f"{path} is about another job.", remedy)
    return finding


def scripts_in(folder: Path) -> list[Path]:
    """A finding's reproducers, with the tensors and the IR that go with them."""
    stems = {Path(REPRODUCER_FILE).stem, Path(KERNEL_FILE).stem}
    return [path for path in folder.glob("*") if path.stem in stems]


def unscrubbed_scripts(run: Run) -> set[Path]:
    """The run's reproducers whose packed tensors may hold a secret, and which must therefore not be sent."""
    if not had_secrets(run):
        return set()
    folders = set((run.path / FOLDER).glob("*"))
    for job in run.plan.jobs:
        with suppress(InputError):
            if (finding := read_finding(run.path, job)) and finding.is_scrubbed:
                folders.discard(folder_of(run.path, job))
    return {script for folder in folders for script in scripts_in(folder)}
