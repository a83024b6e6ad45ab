"""Failures grouped by cause, so that forty models with one fault read as one fault."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from inductor_rig.results.records import Outcome, Result, StatusClass

_PARTICULARS = (
    # How many elements are wrong, and their values.
    (re.compile(r" is wrong: [\d,]+ of [\d,]+ elements differ.*"), " is wrong"),
    (re.compile(r" differs in [\d,]+ of [\d,]+ elements?:[^;]*"), " differs"),
    (re.compile(r"(?<![\w.])(?:/[\w.+@~-]+){2,}/?"), "<path>"),
    (re.compile(r"\b0x[0-9a-fA-F]+\b"), "<address>"),
    (re.compile(r"\b(?=[a-z]*\d)(?=\d*[a-z])[0-9a-z]{16,}\b"), "<hash>"),
    (re.compile(r"\b(triton|cpp)_(\w{3}_)?fused\w*"), "<kernel>"),
    # Digits that end a word are mostly part of its meaning, as in float16.
    (re.compile(r"\b(buf|arg|primals_|tmp|[su])\d+(_\d+)?\b"), r"\1N"),
    (re.compile(r"(?<![A-Za-z\d])\d+(\.\d+)?(e[-+]?\d+)?"), "N"),
    (re.compile(r"([\[(])N(, ?N)*,?([\])])"), r"\1N\3"),
    (re.compile(r"\s+"), " "),
)


@dataclass(frozen=True)
class Cause:
    status: str
    signature: str
    """The reason, without what differs from one model to the next."""
    outcomes: tuple[Outcome, ...]

    @property
    def reason(self) -> str:
        """The reason in full where every job gives the same, else the signature."""
        reasons = {outcome.result.reason for outcome in self.outcomes}
        return reasons.pop() if len(reasons) == 1 else self.signature


def causes(outcomes: Iterable[Outcome]) -> tuple[Cause, ...]:
    """The jobs that failed or have no verdict, with the commonest cause first."""
    grouped: defaultdict[tuple[str, str], list[Outcome]] = defaultdict(list)
    for outcome in outcomes:
        # A random program names its own causes.
        has_no_cause = not outcome.result.details.causes
        if has_no_cause and outcome.result.status_class in (StatusClass.FAILED, StatusClass.MISSING):
            grouped[outcome.result.status, signature(outcome.result)].append(outcome)
    found = (Cause(status, text, tuple(members)) for (status, text), members in grouped.items())
    return tuple(sorted(found, key=lambda cause: (-len(cause.outcomes), cause.status, cause.signature)))


def signature(result: Result) -> str:
    text = result.reason[:2000]
    for name, stand_in in ((result.details.worst_tensor, "<tensor>"), (result.job.model, "<model>")):
        if name and str(name) in text:
            text = re.sub(rf"(?<!\w){re.escape(str(name))}(?!\w)", stand_in, text)
    for pattern, stand_in in _PARTICULARS:
        text = pattern.sub(stand_in, text)
    return text.strip()
