"""How the report of a run that is not green ends: what failed, why, and the one command to run next."""

from collections.abc import Iterator
from pathlib import Path

from inductor_rig.analysis.gates.checks import checks_of
from inductor_rig.analysis.gates.items import Aspect, State
from inductor_rig.analysis.gates.judge import NO_PROGRAM_PASSED, NOTHING_PASSED
from inductor_rig.errors import ExitCode
from inductor_rig.reporting.blocks import Block, Cell, Fact, Heading, Paragraph, Subject
from inductor_rig.reporting.findings import OFFER, StoredFindings
from inductor_rig.reporting.program_causes import cause_entries
from inductor_rig.reporting.repro_commands import shown_path
from inductor_rig.reporting.summary_model import Summary
from inductor_rig.reporting.text import counted, one_line
from inductor_rig.results.merging import absent_from
from inductor_rig.results.records import Outcome, StatusClass

_MOST_SUBJECTS = 3
_LONGEST_REASON = 220


def reminder(summary: Summary) -> Iterator[Block]:
    """The first few things that keep the run from passing, each with its reason."""
    found = [*_failed_jobs(summary), *_new_causes(summary)]
    found += _open_gates(summary, has_failures=bool(found))
    subjects = [subject for _, subject in sorted(found, key=lambda pair: -pair[0])]
    if subjects:
        more = f" (the first {_MOST_SUBJECTS} of {len(subjects):,})" if len(subjects) > _MOST_SUBJECTS else ""
        yield Heading(f"What {'failed' if summary.tone == 'failed' else 'failed or is missing'}{more}")
    yield from subjects[:_MOST_SUBJECTS]


def _why(text: str) -> list[Fact]:
    return [Fact("why", one_line(text, _LONGEST_REASON))] if text else []


def _failed_jobs(summary: Summary) -> Iterator[tuple[ExitCode, Subject]]:
    gate_report = summary.gate_report
    for cause in summary.causes:
        if red := [each for each in cause.outcomes if gate_report.open_items_of(each.job)]:
            first, *others = red
            title = first.job.model + (f" and {counted(len(others), 'more job')}" if others else "")
            place = f"{cause.status} in {summary.label(first.job.config)}"
            yield gate_report.state_of(first.job).exit_code, Subject(title, place, _why(first.result.reason))


def _new_causes(summary: Summary) -> Iterator[tuple[ExitCode, Subject]]:
    for entry in cause_entries(summary.gate_report):
        if entry.is_new:
            yield ExitCode.GATE_FAILED, Subject(entry.name, entry.place, _why(entry.description))


def _open_gates(summary: Summary, has_failures: bool) -> Iterator[tuple[ExitCode, Subject]]:
    """The gates that do not hold, without those that only name or count the jobs and causes that failed."""
    gate_report = summary.gate_report
    named = {outcome.job.model for cause in summary.causes for outcome in cause.outcomes}
    named.update(entry.name for entry in cause_entries(gate_report))
    items = (
        item
        for item in gate_report.items
        if item.state is not State.HELD
        and not item.is_count
        and not (has_failures and item in (NOTHING_PASSED, NO_PROGRAM_PASSED))
        and not (item.aspect is Aspect.STATUS and item.model in named)
    )
    for check in checks_of(items, ()):
        yield check.exit_code, Subject(summary.place_of(check), facts=_why(check.message))


def next_step(summary: Summary, findings: StoredFindings) -> Iterator[Paragraph]:
    """The command that helps most with a run that is not green, if there is one."""
    if summary.tone != "passed":
        for text, command in _steps(summary, findings):
            if command:
                yield Paragraph(text, Cell("Next:"), [command])
                return


def _steps(summary: Summary, findings: StoredFindings) -> Iterator[tuple[str, str]]:
    """Each purpose with its command, the most useful first. A command is empty where it does not apply."""
    gate_report, commands = summary.gate_report, summary.commands
    run = gate_report.run
    red = [outcome for outcome in run.outcomes if gate_report.open_items_of(outcome.job)]
    if any(stack.failure for stack in run.stacks):
        yield "Once the stack is repaired, build it and run the jobs:", commands.resume(run.path)
    if missing := next((each for each in red if each.result.status_class is StatusClass.MISSING), None):
        yield "To get a verdict for the jobs that have none:", commands.next_for(missing)
    if any(absent_from(run).values()):
        words = [word for path in run.opened_from for word in ("--run", shown_path(path))]
        yield "To judge all the shards, add a --run for each missing one:", commands.line(["gate", *words])
    for offer in findings.offers:
        yield OFFER, offer
    for script, stack in _reproducers(summary, findings):
        yield (
            "To see the first fault in a few lines, with the stack's Python:",
            commands.script(script, stack),
        )
    if repeatable := _worth_repeating(summary, red):
        yield "To run the first of these jobs again, alone:", commands.next_for(repeatable, gate_report.rules)
    yield summary.accept_offer, summary.accept_line


def _reproducers(summary: Summary, findings: StoredFindings) -> Iterator[tuple[Path, str]]:
    """The scripts of the new causes and of the failures that have been explained, each with its stack."""
    for entry in cause_entries(summary.gate_report):
        if entry.is_new and entry.reproducer:
            yield entry.reproducer, entry.stack
    for cause in findings.causes:
        job = cause.finding.explained_job
        if summary.gate_report.open_items_of(job):
            yield from ((path, job.config.stack) for _, path in cause.files if path.suffix == ".py")


def _worth_repeating(summary: Summary, red: list[Outcome]) -> Outcome | None:
    """The failure that the report shows first, or else any job that is red, such as a slower one."""
    failures = [outcome for cause in summary.causes for outcome in cause.outcomes]
    return next((each for each in (*failures, *red) if summary.gate_report.open_items_of(each.job)), None)
