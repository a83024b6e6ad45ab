"""What there is to say about a judged run, worded once for the screen, the Markdown and the page."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from inductor_rig.analysis.causes import Cause, causes
from inductor_rig.analysis.gates.budget import budgeted_plan
from inductor_rig.analysis.gates.checks import Check, checks_of, listed
from inductor_rig.analysis.gates.judge import GateReport
from inductor_rig.analysis.gates.statuses import Kind, StatusChange
from inductor_rig.analysis.program_causes import is_fuzzed
from inductor_rig.analysis.totals import Totals
from inductor_rig.errors import ExitCode
from inductor_rig.reporting.blocks import Cell, ListingEntry, Table, Tone
from inductor_rig.reporting.change_entries import by_file, measured_entry, stack_entry, status_entry
from inductor_rig.reporting.repro_commands import Commands
from inductor_rig.reporting.text import counted, joined, times
from inductor_rig.results.records import Config, Job, Outcome, StatusClass

_TONES: Mapping[ExitCode, Tone] = {
    ExitCode.OK: "passed",
    ExitCode.GATE_FAILED: "failed",
    ExitCode.INCOMPLETE: "missing",
}
_GATE_WORDS = {"passed": "ok", "failed": "failed", "missing": "incomplete"}
_RETRIED = "Passed after retrials with other weights, as a difference in the first trial seldom came back."
_NOT_PASSED = {
    StatusClass.FAILED: "failed",
    StatusClass.SKIPPED: "skipped",
    StatusClass.MISSING: "without a verdict",
}


@dataclass(frozen=True)
class Summary:
    """The wording of a judged run. Its text comes from outside, so whoever prints it must escape it."""

    gate_report: GateReport

    @cached_property
    def commands(self) -> Commands:
        return Commands(self.gate_report.run)

    @cached_property
    def stacks(self) -> list[str]:
        return sorted({totals.config.stack for totals in self.gate_report.totals})

    @property
    def is_matrix(self) -> bool:
        return len(self.stacks) > 1

    def label(self, config: Config) -> str:
        return config_label(config, self.is_matrix)

    def place_of(self, check: Check) -> str:
        return self.label(check.config) if check.config else "the run"

    @property
    def tone(self) -> Tone:
        return _TONES[self.gate_report.exit_code]

    @cached_property
    def _counts(self) -> Counter[StatusClass]:
        counts = Counter[StatusClass]()
        for totals in self.gate_report.totals:
            counts.update({status_class: totals.count(status_class) for status_class in StatusClass})
        return counts

    @property
    def passes(self) -> str:
        return f"{self._counts[StatusClass.PASSED]:,} of {counted(self._counts.total(), 'job')} passed"

    @property
    def headline(self) -> str:
        outcomes, counts = self.gate_report.run.outcomes, self._counts
        if not counts.total():
            return "no jobs were planned"
        others = [
            f"{counts[status_class]:,} {word}"
            for status_class, word in _NOT_PASSED.items()
            if counts[status_class]
        ]
        if known := sum(map(self.gate_report.is_excused, outcomes)):
            others[0] += (
                " as expected" if known == counts[StatusClass.FAILED] else f" ({known:,} as expected)"
            )
        if (plan := budgeted_plan(self.gate_report.run)).budget and plan.left_out.jobs:
            others.append(f"{len(plan.left_out.jobs):,} left out by the budget")
        return ", ".join([self.passes, *others])

    @property
    def audit(self) -> str:
        """What the kernel audit did. Empty if it ran in no job."""
        details = (outcome.result.details for outcome in self.gate_report.run.outcomes)
        audits = [each.audit for each in details if each.audit and each.audit.has_run]
        if not audits:
            return ""
        kernels = counted(sum(audit.checked for audit in audits), "kernel")
        faulty = sum(bool(audit.wrong) for audit in audits)
        found = f"a wrong one in {counted(faulty, 'job')}" if faulty else "none wrong"
        return f"The audit checked {kernels} of {counted(len(audits), 'job')}, and found {found}"

    @property
    def why(self) -> str:
        """The worst gate that does not hold, for the last line of a run that is not green."""
        broken = [entry for entry in self.gates if entry.tone != "passed"]
        more = f", and {counted(len(broken) - 1, 'more gate')}" if len(broken) > 1 else ""
        place = f" ({broken[0].subject})" if broken and self._worst_first[0].config else ""
        return f"{broken[0].detail}{place}{more}" if broken else ""

    @property
    def brief_why(self) -> str:
        """The same without the configuration and the other gates."""
        worst = self._worst_first[0]
        return (
            f"{worst.message} (on {worst.config.stack})" if worst.config and self.is_matrix else worst.message
        )

    @cached_property
    def is_failing_by_count(self) -> bool:
        """Whether `why` only counts jobs, as `headline` does."""
        return self.gates[0].detail not in {entry.detail for entry in self.gates_beside_totals}

    @cached_property
    def _changes(self) -> Mapping[Job, StatusChange]:
        return {Job(change.config, change.model): change for change in self.gate_report.changes}

    def remark(self, outcome: Outcome) -> str:
        """A remark such as `new failure` or `flaky`."""
        change = self._changes.get(outcome.job)
        if change and change.kind is not Kind.MISSING:
            return joined(", ", change.kind, f"since {change.since}" if change.since else "")
        return Kind.FLAKY if outcome.flaky else ""

    @cached_property
    def causes(self) -> list[Cause]:
        """The jobs that did not pass, by cause. The unexpected come first, among causes and within one."""
        found = (
            replace(cause, outcomes=tuple(sorted(cause.outcomes, key=self.gate_report.is_excused)))
            for cause in causes(self.gate_report.run.outcomes)
        )
        return sorted(
            found, key=lambda cause: (never_ran(cause), self.gate_report.is_excused(cause.outcomes[0]))
        )

    @cached_property
    def news(self) -> list[ListingEntry]:
        """What differs from the baseline or the history: the stack, then the bad, then the rest."""
        gate_report = self.gate_report
        entries = [
            status_entry(change, self.label(change.config))
            for change in gate_report.changes
            if change.kind is not Kind.KNOWN_FAILURE and not _is_new_cause(change)
        ]
        entries += [
            measured_entry(change, self.label(change.config))
            for change in gate_report.measured
            if change.direction != "same"
        ]
        # A matrix lists what differs between its stacks in a section of its own.
        stack = [] if gate_report.rules.base_stack else list(map(stack_entry, gate_report.stack_changes))
        return stack + sorted(by_file(entries), key=lambda entry: entry.tone != "failed")

    @property
    def accept_line(self) -> str:
        """The command that accepts what is red, or nothing."""
        accept = self.gate_report.accept
        return self.commands.line(accept.arguments) if accept else ""

    @property
    def accept_offer(self) -> str:
        """The words that go before `accept_line`."""
        accept = self.gate_report.accept
        return joined(" ", "If this is as it should be, accept it.", accept.then if accept else "")

    @cached_property
    def gates(self) -> list[ListingEntry]:
        """The gates. Those that do not hold come first."""
        return [self._gate_entry(check) for check in self._worst_first]

    @property
    def gates_beside_totals(self) -> list[ListingEntry]:
        """The gates without the counts that `table` gives. What all configurations share is said once."""
        gate_report = self.gate_report
        checks = checks_of((item for item in gate_report.items if not item.is_count), gate_report.measured)
        alike = defaultdict(list)
        for check in sorted(checks, key=lambda check: -check.exit_code):
            alike[check.exit_code, check.message].append(self._gate_entry(check))
        entries = []
        for group in alike.values():
            is_about_all = 1 < len(group) == len(gate_report.totals)
            entries += [replace(group[0], subject="every configuration")] if is_about_all else group
        return entries

    def _gate_entry(self, check: Check) -> ListingEntry:
        tone = _TONES[check.exit_code]
        return ListingEntry(tone, _GATE_WORDS[tone], self.place_of(check), check.message)

    @cached_property
    def _worst_first(self) -> list[Check]:
        return sorted(self.gate_report.checks, key=lambda check: -check.exit_code)

    @cached_property
    def notes(self) -> list[str]:
        """The notes on the run, and then those of its jobs."""
        run = self.gate_report.run
        of_jobs = (
            f"{model_names(outcomes)} ({counted(len(outcomes), 'job')}): {note}"
            for note, outcomes in _job_notes(run.outcomes).items()
        )
        return [*run.notes, *of_jobs]

    def tone_of(self, config: Config) -> Tone:
        return next(
            (_TONES[check.exit_code] for check in self._worst_first if check.config == config), "passed"
        )

    def table(self) -> Table:
        """The totals: a row for each configuration, and in a matrix a column per stack."""
        headings, rows = self._stacks_side_by_side() if self.is_matrix else self._totals()
        return Table(headings, rows)

    def _totals(self) -> tuple[list[str], list[list[Cell]]]:
        rows = [
            {
                "Configuration": Cell(totals.config.label),
                "Passed": Cell(f"{totals.count(StatusClass.PASSED)}/{totals.total}"),
                **{
                    status_class.title(): Cell(str(totals.count(status_class) or ""))
                    for status_class in _NOT_PASSED
                },
                "Geomean speedup": Cell(_geomean(totals)),
                "Gates": Cell(_GATE_WORDS[self.tone_of(totals.config)], self.tone_of(totals.config)),
            }
            for totals in self.gate_report.totals
        ]
        if not rows:
            return [], []
        headings = [name for name in rows[0] if any(row[name].text for row in rows)]
        return headings, [[row[name] for name in headings] for row in rows]

    def _stacks_side_by_side(self) -> tuple[list[str], list[list[Cell]]]:
        rows: defaultdict[str, dict[str, Cell]] = defaultdict(dict)
        for totals in sorted(self.gate_report.totals, key=lambda totals: totals.config.series):
            tone = self.tone_of(totals.config)
            figures = joined(", ", f"{totals.count(StatusClass.PASSED)}/{totals.total}", _geomean(totals))
            rows[totals.config.label][totals.config.stack] = Cell(f"{figures}: {_GATE_WORDS[tone]}", tone)
        return ["Configuration", *self.stacks], [
            [Cell(label), *(cells.get(stack, Cell("")) for stack in self.stacks)]
            for label, cells in rows.items()
        ]


def config_label(config: Config, is_matrix: bool) -> str:
    return f"{config.label} on {config.stack}" if is_matrix and config.stack else config.label


def _is_new_cause(change: StatusChange) -> bool:
    """Whether it is a new cause of random programs. Every report begins with those."""
    return change.kind is Kind.NEW_FAILURE and is_fuzzed(change.config)


def model_names(outcomes: Sequence[Outcome], most: int = 12) -> str:
    return listed(list(dict.fromkeys(outcome.job.model for outcome in outcomes)), most)


def _geomean(config_totals: Totals) -> str:
    """The geometric mean and the number of models, since one that fails drops out and may raise it."""
    return (
        f"{times(config_totals.geomean_speedup)} over {len(config_totals.speedups)}"
        if config_totals.speedups
        else ""
    )


def never_ran(cause: Cause) -> bool:
    """Whether the jobs never ran. They then have nothing to show, and a report only names them."""
    return not any(outcome.attempts for outcome in cause.outcomes)


def _job_notes(outcomes: Iterable[Outcome]) -> dict[str, list[Outcome]]:
    """What jobs have noted without failing: each note with its jobs, the retrials first."""
    grouped: defaultdict[str, list[Outcome]] = defaultdict(list)
    for outcome in outcomes:
        details = outcome.result.details
        if details.trials > 1 and outcome.result.status_class is StatusClass.PASSED:
            grouped[_RETRIED].append(outcome)
        if details.compiler_variables and (variables := _inherited_compiler_variables(outcome)):
            grouped[f"Ran with {variables} from the shell or the stack."].append(outcome)
        for note in details.notes:
            grouped[note].append(outcome)
    return dict(sorted(grouped.items(), key=lambda item: item[0] != _RETRIED))


def _inherited_compiler_variables(outcome: Outcome) -> str:
    """The variables that the job's configuration does not show, as a shell would set them."""
    variables = outcome.result.details.compiler_variables or {}
    return " ".join(
        f"{name}={shlex.quote(value)}"
        for name, value in variables.items()
        if name not in outcome.job.settings.variables
    )
