"""Failures grouped by cause, so that forty models with one fault read as one fault."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby

from inductor_rig.results.records import Outcome, Result, StatusClass
from inductor_rig.worker.protocol import FAIL_ACCURACY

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
_SCRAPS = re.compile(r"…( [^ …]+( [^ …]+)? …)+")
"""A word or two between ellipses."""


@dataclass(frozen=True)
class Cause:
    status: str
    outcomes: tuple[Outcome, ...]

    @property
    def reason(self) -> str:
        """The words that the jobs' reasons share, with an ellipsis wherever they differ."""
        first, *others = dict.fromkeys(outcome.result.reason for outcome in self.outcomes)
        if not others:
            return first
        shared = set(first.split()).intersection(*(reason.split() for reason in others))
        stretches = groupby(first.split(), key=shared.__contains__)
        text = " ".join(" ".join(words) if is_shared else "…" for is_shared, words in stretches)
        return _SCRAPS.sub("…", text)


def causes(outcomes: Iterable[Outcome]) -> tuple[Cause, ...]:
    """The jobs that failed or have no verdict, with the commonest cause first."""
    grouped: defaultdict[tuple[str, str, str], list[Outcome]] = defaultdict(list)
    for outcome in outcomes:
        result = outcome.result
        # A random program names its own causes.
        if not result.details.causes and result.status_class in (StatusClass.FAILED, StatusClass.MISSING):
            grouped[result.status, signature(result), _origin(result)].append(outcome)
    commonest_first = sorted(grouped, key=lambda key: (-len(grouped[key]), key))
    return tuple(Cause(key[0], tuple(grouped[key])) for key in commonest_first)


def _origin(result: Result) -> str:
    """Where a model's wrong values come from: a kernel's operators if they are known, else the model.

    Every wrong value has much the same message, so that alone shows no common cause.
    """
    if result.status != FAIL_ACCURACY:
        return ""
    audit = result.details.audit
    if audit and audit.wrong:
        return " ".join(audit.wrong[0].operators)
    return result.job.model if result.details.worst_tensor else ""


def signature(result: Result) -> str:
    """The reason, without what differs from one model to the next."""
    text = result.reason[:2000]
    for name, stand_in in ((result.details.worst_tensor, "<tensor>"), (result.job.model, "<model>")):
        if name and str(name) in text:
            text = re.sub(rf"(?<!\w){re.escape(str(name))}(?!\w)", stand_in, text)
    for pattern, stand_in in _PARTICULARS:
        text = pattern.sub(stand_in, text)
    return text.strip()
