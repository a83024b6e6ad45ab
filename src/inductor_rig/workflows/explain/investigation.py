"""Which experiments to run for one failure, and what their results mean. It starts nothing itself."""

from collections.abc import Generator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from inductor_rig.analysis.causes import signature
from inductor_rig.analysis.explainable import (
    OF_THE_COMPILER,
    WITHOUT_THE_COMPILER,
    audited_kernel,
    eager_moved,
)
from inductor_rig.devices.discovery import torch_device
from inductor_rig.devices.vendors import is_device_error
from inductor_rig.results.findings import ExperimentOutcome, Finding, Stage
from inductor_rig.results.records import Result
from inductor_rig.results.settings import ModelSettings, ReplaySettings
from inductor_rig.worker.explain.protocol import (
    CRASH,
    EAGER_MOVED,
    FINAL_GRAPH_BACKEND,
    NOT_REPRODUCED,
    WRONG_VALUES,
    Evidence,
    ExplainParameters,
)
from inductor_rig.worker.parameters.protocol import CompileOptions
from inductor_rig.worker.protocol import (
    AOT_INDUCTOR,
    CRASHED,
    DEFAULT_MODE,
    EXPORT,
    FAIL_ACCURACY,
    NOT_RUN,
    PASS,
)

_BACKENDS = {
    Stage.DYNAMO: "eager",
    Stage.AOT_AUTOGRAD: "aot_eager_decomp_partition",
    Stage.INDUCTOR_PASSES: FINAL_GRAPH_BACKEND,
}
"""Each compiles up to and including its stage, and runs the rest eagerly."""
_LAST_STAGES = {
    "eager": Stage.DYNAMO,
    "aot_eager": Stage.AOT_AUTOGRAD,
    "aot_eager_decomp_partition": Stage.AOT_AUTOGRAD,
    "inductor": Stage.KERNEL,
    "cudagraphs": Stage.CUDAGRAPHS,
}
_MARGINAL_SCORE = 6.0


@dataclass(frozen=True)
class Experiment:
    """The failed job once more, with other settings."""

    name: str
    options: CompileOptions | None
    """None for a kernel of a corpus, which has no model to compile."""
    explain: ExplainParameters
    kernel_record: str = ""
    """What a `replay` launches."""
    variables: Mapping[str, str] = field(default_factory=dict)
    """Set beside the job's own."""


Steps = Generator[list[Experiment], list[Result], Any]
"""Yields experiments that can run side by side, and is sent their results."""


class KernelInvestigation:
    """Makes the script of a kernel that a replay has found wrong."""

    def __init__(self, failure: Result) -> None:
        self.failure = failure

    def steps(self) -> Generator[list[Experiment], list[Result], Finding]:
        failure, job = self.failure, self.failure.job
        [result] = yield [Experiment("replay", None, ExplainParameters("corpus", WRONG_VALUES))]
        evidence = result.details.evidence or Evidence()
        if evidence.has_kernel_reproducer:
            return Finding(job.config, job.model, failure.status, failure.reason, Stage.KERNEL, evidence)
        ending = "showed no fault" if result.status == PASS else f"ended as {result.status} ({result.reason})"
        notes = (f"The kernel's script {ending}.",)
        return Finding(
            job.config, job.model, failure.status, failure.reason, Stage.UNKNOWN, evidence, (), notes
        )


class Investigation:
    """Finds the first stage of compiling at which a failed job goes wrong, and then a reproducer."""

    def __init__(self, failure: Result, earlier: Result | None = None) -> None:
        """`earlier` is the same job in a run where it passed."""
        self.failure = failure
        self._earlier = earlier
        self._options = options = replace(failure.job.settings_as(ModelSettings).options, record=None)
        self._is_exported = options.compile_mode in (EXPORT, AOT_INDUCTOR)
        ends_at_export = options.compile_mode == EXPORT or failure.details.export_refused
        self._backend = backend = "eager" if ends_at_export else options.backend
        self._is_inductor = backend == "inductor"
        on_cuda = torch_device(failure.job.config.device) == "cuda"
        self._last = _LAST_STAGES.get(backend, Stage.BACKEND)
        if self._is_inductor and options.cudagraphs and on_cuda and not self._is_exported:
            self._last = Stage.CUDAGRAPHS
        self._results: dict[Stage, Result] = {}
        self._evidence = Evidence()
        self._notes: list[str] = []

    @property
    def symptom(self) -> str:
        by_status = {FAIL_ACCURACY: WRONG_VALUES, CRASHED: CRASH}
        return self.failure.details.symptom or by_status.get(self.failure.status, self.failure.status)

    def steps(self) -> Generator[list[Experiment], list[Result], Finding]:
        """Yields the experiments to run next, is sent their results, and returns the finding."""
        if self.failure.status in WITHOUT_THE_COMPILER:
            return self._finding(Stage.EAGER)
        alone = yield from self._replay_audited_kernel()
        # Most faults are in a kernel, and these two settle that.
        first_stages = [self._last, Stage.INDUCTOR_PASSES] if self._is_inductor else [self._last]
        yield from self._try(*first_stages)
        again = self._results[self._last]
        self._evidence = again.details.evidence or Evidence()
        if not self._evidence.kernel and not self._is_wrong(self._last):
            return self._not_reproduced(again, alone)
        if alone.has_kernel_reproducer:
            # The script is of the kernel that the job's own audit named.
            self._evidence = Evidence.merged(alone, self._evidence)
        if not self._evidence.kernel and self._earlier and (moved := eager_moved(again, self._earlier)):
            self._evidence = Evidence(EAGER_MOVED)
            return self._finding(Stage.EAGER, moved)
        stage = yield from self._first_wrong_stage()
        if stage is not Stage.KERNEL:
            self._evidence = Evidence()
        if stage is Stage.DYNAMO and self.symptom == CRASH:
            # A process that dies cannot say whether it had reached the compiler.
            yield from self._try(Stage.EAGER)
            if self._is_wrong(Stage.EAGER):
                return self._finding(Stage.EAGER)
        if not self._evidence.has_reproducer:
            yield from self._reduce(stage)
        return self._finding(stage)

    def _replay_audited_kernel(self) -> Generator[list[Experiment], list[Result], Evidence]:
        """What the kernel that the job's audit has kept shows alone, under every config. Empty if no fault.

        Run again, the job may choose another config, or find other values around its buffers.
        """
        audit = self.failure.details.audit
        if not (audit and audit.wrong_record):
            return Evidence()
        request = ExplainParameters("replay", self.symptom)
        [result] = yield [Experiment("replay", self._options, request, audit.wrong_record)]
        found = result.details.evidence or Evidence()
        if found.has_kernel_reproducer:
            return Evidence.merged(found, audited_kernel(self.failure))
        if result.status == PASS:
            self._notes.append("Launched alone on samples of its inputs, the audit's kernel showed no fault.")
        return Evidence()

    def _first_wrong_stage(self) -> Steps:
        if self._evidence.kernel and not self._is_clearly_wrong(Stage.INDUCTOR_PASSES):
            return Stage.KERNEL
        if not self._is_right(Stage.INDUCTOR_PASSES):
            earlier = [Stage.DYNAMO, Stage.AOT_AUTOGRAD] if self._is_inductor else [Stage.DYNAMO]
            yield from self._try(*(stage for stage in earlier if stage not in self._results))
            for before, stage in zip((None, *earlier), (*earlier, Stage.INDUCTOR_PASSES), strict=True):
                if self._is_wrong(stage):
                    if before is None or self._has_finished(before):
                        return stage
                    self._notes.append(
                        f"It is wrong by {stage}, but the experiment with {before} did not finish."
                    )
                    return Stage.UNKNOWN
        if not self._is_inductor:
            return self._last if self._is_right(Stage.DYNAMO) else Stage.UNKNOWN
        if self._last is Stage.CUDAGRAPHS:
            yield from self._try(Stage.KERNEL)
            if self._is_right(Stage.KERNEL):
                return Stage.CUDAGRAPHS
        if self._is_right(Stage.INDUCTOR_PASSES) and self._is_wrong(Stage.KERNEL):
            return Stage.KERNEL
        self._notes.append("The stage is unknown, as an experiment did not finish or failed in another way.")
        return Stage.UNKNOWN

    def _try(self, *stages: Stage) -> Steps:
        results = yield [self._experiment(stage) for stage in stages]
        self._results.update(zip(stages, results, strict=True))

    def _experiment(self, stage: Stage) -> Experiment:
        if stage is Stage.EAGER:
            options, check = self._stopping_at(Stage.DYNAMO, self._options), ExplainParameters("check", CRASH)
            return Experiment(stage, options, check, variables={"TORCHDYNAMO_DISABLE": "1"})
        if stage is self._last:
            audits = self._is_inductor and self.failure.status == FAIL_ACCURACY
            return Experiment(
                stage, self._options, ExplainParameters("audit" if audits else "check", self.symptom)
            )
        return Experiment(
            stage, self._stopping_at(stage, self._options), ExplainParameters("check", self.symptom)
        )

    def _stopping_at(self, stage: Stage, options: CompileOptions) -> CompileOptions:
        """The options that compile up to and including `stage`, with no audit."""
        options = replace(options, audit="off")
        if stage not in (self._last, Stage.UNKNOWN):
            options = replace(options, cudagraphs=False, backend=_BACKENDS.get(stage, self._options.backend))
        # An exported model never meets the backend, and the other modes only concern generated code.
        if stage in _BACKENDS or self._is_exported:
            options = replace(options, compile_mode=DEFAULT_MODE)
        return options

    def _reduce(self, stage: Stage) -> Steps:
        options = self._stopping_at(stage, replace(self._options, backend=self._backend))
        is_last = stage in (self._last, Stage.UNKNOWN)
        request = ExplainParameters(
            "reduce",
            self.symptom,
            reproducer_backend="inductor" if options.backend == FINAL_GRAPH_BACKEND else options.backend,
            isolated=self.symptom == CRASH or is_device_error(self.failure.reason),
            export_mode=self._options.compile_mode if self._is_exported and is_last else "",
            near=self._evidence.module,
        )
        [result] = yield [Experiment("reproducer", options, request)]
        found = result.details.evidence or Evidence()
        # What the audit saw in the real model counts for more, but the values should be the reproducer's.
        self._evidence = Evidence.merged(Evidence(description=found.description), self._evidence, found)
        if result.status != PASS:
            self._notes.append(f"The search for a reproducer did not finish: {result.reason}.")
        elif not found.has_reproducer:
            self._notes.append("No script showed the fault on its own: not a cut, and not the whole model.")
        elif not found.code:
            self._notes.append("No cut of a graph showed the fault, so the reproducer runs the whole model.")

    def _is_right(self, stage: Stage) -> bool:
        return stage in self._results and self._results[stage].status == PASS

    def _has_finished(self, stage: Stage) -> bool:
        return self._results[stage].status in (PASS, *OF_THE_COMPILER)

    def _is_wrong(self, stage: Stage) -> bool:
        """Whether the stage failed in the way that the job did. Any other ending says nothing about it."""
        result = self._results.get(stage)
        if result is None or result.status != self.failure.status:
            return False
        return result.status in (FAIL_ACCURACY, CRASHED) or signature(result) == signature(self.failure)

    def _is_clearly_wrong(self, stage: Stage) -> bool:
        """Whether the stage is wrong by more than rounding can explain.

        Run eagerly, the final graph rounds after every operation, and can miss the limit by that alone.
        """
        if not self._is_wrong(stage):
            return False
        return (self._results[stage].value("score") or _MARGINAL_SCORE) >= _MARGINAL_SCORE

    def _not_reproduced(self, again: Result, alone: Evidence) -> Finding:
        ending = "passes" if again.status == PASS else f"ends as {again.status} ({again.reason})"
        if alone.has_kernel_reproducer:
            self._evidence = alone
            return self._finding(
                Stage.KERNEL, f"The kernel is wrong alone. Run again, the whole job {ending}."
            )
        if again.status == NOT_RUN:
            return self._finding(Stage.UNKNOWN, f"It was not run again: {again.reason}.")
        self._evidence = replace(audited_kernel(self.failure), kind=NOT_REPRODUCED)
        return self._finding(Stage.UNKNOWN, f"Run again with cold caches, the job {ending}.")

    def _finding(self, stage: Stage, *notes: str) -> Finding:
        outcomes = tuple(
            ExperimentOutcome(tried, self._results[tried].status, self._results[tried].reason)
            for tried in Stage
            if tried in self._results
        )
        failure, job = self.failure, self.failure.job
        notes = (*self._notes, *notes)
        return Finding(
            job.config, job.model, failure.status, failure.reason, stage, self._evidence, outcomes, notes
        )


AnyInvestigation = Investigation | KernelInvestigation


def investigation_of(failure: Result, earlier: Result | None) -> AnyInvestigation:
    if isinstance(failure.job.settings, ReplaySettings):
        return KernelInvestigation(failure)
    return Investigation(failure, earlier)
