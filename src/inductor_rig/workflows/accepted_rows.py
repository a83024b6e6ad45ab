"""The row of an expected table that accepts one job."""

import os
from dataclasses import dataclass
from datetime import date

from inductor_rig.analysis.conditions import Conditions
from inductor_rig.analysis.gates.statuses import failures_of, is_unchecked
from inductor_rig.analysis.points import best_attempt, outcome_point
from inductor_rig.credentials import masked_assignments, redact, secrets_among
from inductor_rig.reporting.text import one_line
from inductor_rig.results.formats.accepted_columns import (
    FIGURE_COLUMNS,
    TIMING_COLUMNS,
    cause_cells,
    figure_cells,
)
from inductor_rig.results.formats.csv_columns import Row
from inductor_rig.results.formats.harness_csv import FLAKY, as_expected
from inductor_rig.results.records import Outcome, StatusClass
from inductor_rig.scrubbing import Scrubber
from inductor_rig.worker.protocol import PASS

_LONGEST_REMARK = 2000
_REMARKS = ("reason", "link", "expires")


@dataclass(frozen=True)
class Remarks:
    """What the user said of the models that are accepted."""

    reason: str
    link: str
    expires: date | None
    flaky: bool
    is_named: bool
    """They were named one by one, so their rows are written anew even if their statuses are the same."""

    def cells(self) -> Row:
        """The remarks as cells of a row, without secrets, as the tables are kept in git."""
        scrubber = Scrubber(secrets_among(os.environ))
        given = {
            "reason": one_line(masked_assignments(scrubber.text(self.reason)), _LONGEST_REMARK),
            "link": one_line(scrubber.text(redact(self.link.strip())), _LONGEST_REMARK),
            "expires": str(self.expires or ""),
        }
        return {name: text for name, text in given.items() if text}


def is_disturbed(outcome: Outcome) -> bool:
    return outcome.result.status == PASS and outcome_point(outcome).is_disturbed


def accepted_row(outcome: Outcome, old: Row, remarks: Remarks) -> Row:
    was = old.get("status", "")
    status = FLAKY if remarks.flaky or outcome.flaky else as_expected(outcome.result.status)
    if not remarks.is_named:
        if status == PASS and is_unchecked(was, "", outcome_point(outcome).audit):
            return old
        # One night either way does not show that a flaky model has settled.
        if was == FLAKY and outcome.result.status_class is not StatusClass.SKIPPED:
            status = FLAKY
    row = old | {
        "name": outcome.job.model,
        "status": status,
        "other_failures": " ".join(sorted(_failures(outcome, old, status, remarks) - {status})),
        "compiler_variables": Conditions.of(outcome.result).variables,
        **_figures(outcome, old, status),
        **cause_cells(outcome.result),
    }
    if status == PASS:
        return row if was == PASS else row | dict.fromkeys(_REMARKS, "")
    if status != was or remarks.is_named:
        return row | remarks.cells()
    # An acceptance that has run out is renewed only by a new date.
    has_expired = "" < old.get("expires", "") < date.today().isoformat()
    return row | remarks.cells() if has_expired and remarks.expires else row


def _failures(outcome: Outcome, old: Row, status: str, remarks: Remarks) -> frozenset[str]:
    """The kinds of failure that the row excuses. A flaky model's add up from night to night."""
    was = old.get("status", PASS)
    earlier = frozenset(old.get("other_failures", "").split())
    if status != FLAKY:
        return (
            failures_of(outcome) | earlier if status == was and not remarks.is_named else failures_of(outcome)
        )
    if was == FLAKY:
        # A row that names no kind excuses any, and only its owner narrows that.
        return failures_of(outcome) | earlier if earlier or remarks.is_named else earlier
    had_failed = StatusClass.of(was) is StatusClass.FAILED
    return failures_of(outcome) or frozenset([was] if had_failed else [])


def _figures(outcome: Outcome, old: Row, status: str) -> Row:
    best = best_attempt(outcome)
    if best.status != PASS:
        # The figures of its last pass stay, or a model could come back from a failure with any.
        return {} if status == FLAKY else {"graph_breaks": ""}
    cells = dict.fromkeys(FIGURE_COLUMNS, "") | figure_cells(best, Conditions.of(best).under_load)
    kept: tuple[str, ...] = TIMING_COLUMNS if best.details.other_programs else ()
    if best.details.audit and best.details.audit.state == "off":
        kept += ("kernels_checked",)
    return cells | {name: old.get(name, "") for name in kept}
