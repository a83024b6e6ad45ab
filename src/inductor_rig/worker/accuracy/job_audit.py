"""The kernel audit in an accuracy job: whether it runs, what is recorded, and when it fails the job."""

from __future__ import annotations

import contextlib
import math
import traceback
from pathlib import Path
from typing import Callable, Iterator, TypeVar

import torch

from .. import torch_names
from ..audit.audit import Audit
from ..audit.errors import percentage
from ..audit.kernel_scores import KernelScore
from ..compare import BLIND
from ..corpus.additions import Additions
from ..corpus.protocol import Corpus
from ..details.protocol import AuditedKernel, AuditSummary, Recording
from ..job import RunningJob
from ..parameters.protocol import CompileOptions, ModelParameters, WorkerRecipe
from ..private_name import OLDEST_TORCH, torch_is_at_least
from ..protocol import AOT_INDUCTOR, CPP_WRAPPER, EXPORT, FAIL_TO_RUN, NOT_AUDITED
from ..report import Failure, failure_of, may_be_out_of_memory

_WRONG_RECORDED = 5

Checked = TypeVar("Checked")


class JobAudit:
    """Runs the audit where the job asks for it and allows it. It must exist before anything is compiled."""

    def __init__(self, job: RunningJob) -> None:
        self._job = job
        options = CompileOptions.of(job.parameters)
        self._mode = options.audit
        self._obstacle = "" if self._mode == "off" else _obstacle(options)
        applies = self._mode != "off" and not self._obstacle
        self._additions = _additions_to(options.record, job) if options.record else None
        self._audit = Audit(job.device, job.on_wrong_kernel, job.alone, self._additions) if applies else None
        self._gap = ""
        """Why it cannot vouch for the kernels, although it applies."""
        self._was_withdrawn = False

    @property
    def seconds(self) -> float:
        """What it has taken so far, which is no part of the compile time."""
        return self._audit.seconds if self._audit else 0.0

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        with self._audit.watching() if self._audit else contextlib.nullcontext():
            yield

    def run(self, check: Callable[[], Checked]) -> Checked:
        """Return what `check` does, which compiles the model and runs it.

        Inductor may choke on the lines that the audit adds, and that looks like any other error of its own.
        So after an error the check is made again without them, and the error stands only if that fails too.
        """
        audit = self._audit
        if audit is None:
            return check()
        try:
            checked = check()
        except Exception as error:
            may_be_ours = audit.has_changed_code and not audit.judge.wrong
            if not (may_be_ours and _is_failure_to_run(error)):
                raise
            checked = self._without_audit(audit, check, error)
        # Counting comes first, since it may run into a problem itself.
        shortfall = audit.counts().shortfall
        self._gap = audit.problem or shortfall
        return checked

    def _without_audit(self, audit: Audit, check: Callable[[], Checked], error: Exception) -> Checked:
        reason = (error if isinstance(error, Failure) else failure_of(error, FAIL_TO_RUN)).reason
        print(f"compiling again without the audit, in case it caused {reason}")
        traceback.clear_frames(error.__traceback__)
        audit.withdraw(f"the model ran only without it, and with it gave {reason}")
        try:
            torch_names.DYNAMO_RESET.call()
            checked = check()
        except Exception as second_error:
            if not _is_failure_to_run(second_error):
                raise
            print("the model does not run without the audit either")
        else:
            traceback.print_exception(type(error), error, error.__traceback__)
            self._was_withdrawn = True
            return checked
        raise error

    def record(self) -> None:
        details, audit = self._job.report.details, self._audit
        details.notes.extend(self._notes())
        if doubt := self._doubt_about_a_pass():
            # Whoever has turned the audit off has chosen the end-to-end check alone.
            (details.notes if self._mode == "off" else details.not_judged).append(doubt)
        if audit is None:
            details.audit = AuditSummary("unavailable" if self._obstacle else "off", self._obstacle)
            return
        self._finish_recording(audit)
        counts, judge = audit.counts(), audit.judge
        details.audit = AuditSummary(
            "incomplete" if self._gap else self._mode,
            self._gap,
            generated=counts.generated,
            kernels=counts.seen,
            checked=counts.checked,
            exempt=counts.exempt,
            seconds=round(audit.seconds, 2),
            worst=_stored_form(judge.worst) if judge.worst else None,
            wrong=[_stored_form(scored) for scored in judge.wrong[:_WRONG_RECORDED]],
            fingerprints=sorted(audit.fingerprints),
            wrong_record=audit.recorder.first_wrong,
        )
        print(f"the audit checked {counts.checked} of {counts.generated} kernels")
        for kernel in audit.unchecked_kernels():
            print(f"{'exempt' if kernel.is_exempt else 'unchecked'}: {kernel.name}: {kernel.reason}")
        for scored in judge.wrong:
            print(f"wrong, with a score of {scored.score:.3g}: {_described(scored)}")

    def _finish_recording(self, audit: Audit) -> None:
        if not self._additions:
            return
        details, recorder = self._job.report.details, audit.recorder
        recorder.finish()
        details.recording = Recording(
            self._additions.kernels, self._additions.added, round(recorder.seconds, 2)
        )
        if problem := recorder.problem or self._gap:
            details.not_judged.append(f"Not all of its kernels were recorded: {problem}.")
        elif not self._additions.kernels:
            details.notes.append("Nothing was recorded, as no Triton kernel ran to its end.")

    def failure(self) -> str:
        """Why the job fails, if it does."""
        return self._wrong_kernels() if self._mode == "on" else ""

    def require_complete(self) -> None:
        """Raise `not_audited` for a job that would pass, if its kernels were not really audited."""
        # A model that failed once must not pass, even where the audit only reports.
        if self._gap and (self._mode == "on" or self._was_withdrawn):
            reason = f"the kernel audit did not work: {self._gap}. --audit off judges the model without it"
            raise Failure(NOT_AUDITED, reason)

    def _wrong_kernels(self) -> str:
        if not (self._audit and self._audit.judge.wrong):
            return ""
        first, *rest = self._audit.judge.wrong
        others = len({scored.kernel for scored in rest} - {first.kernel})
        return _described(first) + (f" (the first of {others + 1} wrong kernels)" if others else "")

    def _notes(self) -> Iterator[str]:
        if self._obstacle:
            done = "audited or recorded" if self._additions else "audited"
            yield f"The kernels were not {done}, as {self._obstacle}."
        if self._mode == "report" and (wrong := self._wrong_kernels()):
            yield f"The audit, which only reports, found that {wrong}."
        if self._mode == "report" and self._gap:
            yield f"The audit, which only reports, did not work: {self._gap}."
        counts = self._audit.counts() if self._audit else None
        if counts and 2 * counts.exempt > counts.generated:
            yield f"Kernels of a kind that the audit cannot judge: {counts.exempt} of {counts.generated}."

    def _doubt_about_a_pass(self) -> str:
        """Why a pass proves little, if neither the end-to-end check nor the audit could have seen a fault."""
        eager_error = self._job.report.metrics.get("eager_error", {"samples": [0]})["samples"][0]
        if eager_error <= BLIND or (self._audit and self._audit.judge.checked):
            return ""
        off = percentage(eager_error)
        return f"Eager is itself {off} off and no kernel was audited, so a pass says little."


def _additions_to(folder: str, job: RunningJob) -> Additions:
    wanted = ModelParameters.of(job.parameters)
    recipe = WorkerRecipe.of(wanted.recipe)
    model = f"{recipe.name or recipe.class_name} {wanted.dtype} {wanted.mode}"
    return Additions(Corpus(Path(folder)), model, job.device)


def _obstacle(options: CompileOptions) -> str:
    """Why the audit does not apply to this job, if it does not."""
    if options.backend != "inductor":
        return "the backend is not Inductor"
    if options.compile_mode == EXPORT:
        return "an exported program has no generated kernels"
    if not torch_is_at_least(OLDEST_TORCH):
        return f"torch {torch.__version__} is too old; it needs {'.'.join(map(str, OLDEST_TORCH))} or later"
    if options.compile_mode in (CPP_WRAPPER, AOT_INDUCTOR) or torch_names.CPP_WRAPPER.find():
        return "the kernels are launched from C++"
    if torch_names.FX_WRAPPER.find():
        return "the kernels are launched from an FX graph"
    return ""


def _is_failure_to_run(error: Exception) -> bool:
    """Whether the compiled model raised an error. A lack of memory and a judgement of ours do not count."""
    if isinstance(error, Failure) and (error.status != FAIL_TO_RUN or error.__cause__ is None):
        return False
    return not may_be_out_of_memory(error)


def _described(scored: KernelScore) -> str:
    place = f" in {scored.module}" if scored.module else ""
    kind = "backward kernel" if scored.backward else "kernel"
    return f"the {kind} {scored.kernel}{place} is wrong: {scored.description}"


def _stored_form(scored: KernelScore) -> AuditedKernel:
    score = round(scored.score, 2) if math.isfinite(scored.score) else None
    return AuditedKernel(
        scored.kernel,
        score,
        scored.operators,
        scored.module,
        scored.source,
        scored.backward,
        scored.description,
    )
