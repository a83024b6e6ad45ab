"""What there is to say about a finding, worded once for the screen, the Markdown and the page."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from inductor_rig.analysis.explainable import why_not_explainable
from inductor_rig.errors import InputError
from inductor_rig.reporting.logs import run_folder
from inductor_rig.reporting.summary_model import Summary
from inductor_rig.reporting.text import joined
from inductor_rig.results.findings import Finding, Stage, read_finding
from inductor_rig.results.records import Job, Outcome
from inductor_rig.worker.explain import protocol as kinds

OFFER = "To find the stage and the kernel at fault, and get a reproducer and a bug report:"
STAGE_NAMES = {
    Stage.EAGER: "eager",
    Stage.DYNAMO: "Dynamo",
    Stage.AOT_AUTOGRAD: "AOTAutograd, with Inductor's decompositions and partitioner",
    Stage.INDUCTOR_PASSES: "Inductor's graph passes",
    Stage.KERNEL: "the code that Inductor generates",
    Stage.CUDAGRAPHS: "CUDA graphs",
    Stage.BACKEND: "the backend",
    Stage.UNKNOWN: "unknown",
}
_KINDS = {
    kinds.ALWAYS: "it is wrong every time",
    kinds.SOMETIMES: "the result differs from run to run, as with a race or a read of unwritten memory",
    kinds.RACE: "a race between the kernel's threads",
    kinds.UNWRITTEN_MEMORY: "the result depends on memory that the kernel never wrote",
    kinds.OUT_OF_BOUNDS: "the kernel reaches outside its buffers",
    kinds.SOME_CONFIGS: "it is wrong under some autotuning configs, and right under others",
    kinds.EAGER_MOVED: "no miscompile: eager's error moved, and the compiled model's did not",
    kinds.NOT_REPRODUCED: "it did not happen again",
}
_PYTORCH_LABELS = {
    Stage.DYNAMO: "module: dynamo",
    Stage.AOT_AUTOGRAD: "module: aotdispatch",
    Stage.CUDAGRAPHS: "module: cuda graphs",
}
_TRITONS = {"xpu": "intel/intel-xpu-backend-for-triton"}
_FROM_TRITONS_COMPILER = re.compile(r"PassManager|ptxas|LLVM|\bIGC\b|ZE_RESULT_ERROR_MODULE", re.IGNORECASE)


@dataclass(frozen=True)
class Explained:
    """One cause, with every job that it accounts for. Its text comes from outside, so escape it."""

    finding: Finding
    others: tuple[Finding, ...]
    run_folder: Path

    @property
    def facts(self) -> list[tuple[str, str]]:
        also = ", ".join(f"{other.model} ({other.config.label})" for other in self.others)
        return [*facts_of(self.finding), *([("same cause", also)] if also else [])]

    @property
    def values(self) -> str:
        """The first wrong elements, or else the job's own reason."""
        return self.finding.evidence.description or self.finding.reason

    @property
    def files(self) -> list[tuple[str, Path]]:
        found = self.finding.files(self.run_folder).items()
        return [(name.replace("_", " "), path) for name, path in found if path]


def facts_of(finding: Finding) -> Iterator[tuple[str, str]]:
    evidence = finding.evidence
    kernel = evidence.kernel
    if kernel and evidence.backward:
        kernel += ", in the backward pass"
    facts = {
        "stage": joined(": ", *dict.fromkeys((finding.stage, STAGE_NAMES[finding.stage]))),
        "kernel": kernel,
        "operators": ", ".join(dict.fromkeys(evidence.operators)),
        "module": "the model itself" if evidence.module == "" else evidence.module,
        "source": evidence.source,
        "kind": joined("; ", _KINDS.get(evidence.kind, evidence.kind), evidence.hazard),
        "belongs to": project_of(finding),
    }
    yield from ((name, fact) for name, fact in facts.items() if fact)
    yield from (("note", note) for note in finding.notes)
    if not (evidence.has_reproducer or evidence.has_kernel_reproducer) and finding.stage is not Stage.EAGER:
        yield "reproducer", "none could be made"


def project_of(finding: Finding) -> str:
    """A guess, from the stage and the kind. A fault of a stack with a patch is not known to be upstream's."""
    evidence, stage = finding.evidence, finding.stage
    if suspected := finding.suspected:
        if suspected.passes_without:
            return f"your {suspected.description}: the job passes without that"
        return f"your {suspected.description}, unless the job also fails without that"
    if stage is Stage.EAGER:
        return "" if evidence.kind else "the model, or a package that it uses: it fails without the compiler"
    if stage is Stage.BACKEND:
        return "whoever maintains that backend"
    if evidence.carried and evidence.code:
        return f"{', '.join(evidence.carried)}: the fault is not there until that is loaded"
    # Inductor's source is the same under every config, and Triton's machine code is not.
    by_config = evidence.kind == kinds.SOME_CONFIGS
    if stage is Stage.KERNEL and (by_config or _FROM_TRITONS_COMPILER.search(finding.reason)):
        return _TRITONS.get(finding.config.device, "triton-lang/triton")
    if stage is Stage.UNKNOWN and not evidence.has_reproducer:
        return ""
    return f"pytorch/pytorch ({_PYTORCH_LABELS.get(stage, 'module: inductor')})"


def by_cause(findings: Iterable[tuple[Finding, Path]]) -> list[Explained]:
    groups: defaultdict[tuple[Job, Path], list[Finding]] = defaultdict(list)
    for finding, folder in findings:
        groups[finding.explained_job, folder].append(finding)
    ordered = ((sorted(group, key=lambda f: bool(f.same_cause_as)), key[1]) for key, group in groups.items())
    return [Explained(first, tuple(others), folder) for (first, *others), folder in ordered]


def _is_open(finding: Finding | None) -> bool:
    """Whether it is not explained yet, or was cut short by the time limit."""
    return finding is None or finding.cut_short


class StoredFindings:
    """What `explain` has left in a run's folder, and the commands that would explain the rest."""

    def __init__(self, summary: Summary) -> None:
        self.notes: list[str] = []
        """About findings that cannot be read, which must not cost the run its reports."""
        run, found = summary.gate_report.run, []
        failures: defaultdict[Path, list[Outcome]] = defaultdict(list)
        for outcome in run.outcomes:
            if why_not_explainable(outcome.result):
                continue
            if folder := run_folder(run, outcome.result):
                failures[folder].append(outcome)
        self.offers: list[str] = []
        for folder, outcomes in failures.items():
            findings = {outcome.job: self._read(folder, outcome.job) for outcome in outcomes}
            found += [(finding, folder) for finding in findings.values() if finding]
            new = [
                outcome.job
                for outcome in outcomes
                if _is_open(findings[outcome.job]) and not summary.gate_report.is_excused(outcome)
            ]
            if new and summary.tone != "passed":
                self.offers.append(summary.commands.explain(folder, new if len(new) < len(outcomes) else []))
        self.causes = by_cause(found)

    def _read(self, folder: Path, job: Job) -> Finding | None:
        try:
            return read_finding(folder, job)
        except InputError as error:
            self.notes.append(f"{error.cause} {error.remedy}")
            return None
