"""Keeping findings in a run's folder, so that no later `explain` loses one, however it ends.

Experiments write their scripts in a draft folder. Those replace the earlier ones only with a whole finding.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from inductor_rig.analysis.explainable import audited_kernel
from inductor_rig.analysis.own_changes import suspected_changes
from inductor_rig.engine.workspace import remove
from inductor_rig.errors import InfrastructureError, InputError
from inductor_rig.files import locked_folder, write_atomically
from inductor_rig.programs import this_command
from inductor_rig.reporting.bug_report import bug_report
from inductor_rig.reporting.text import one_line
from inductor_rig.results.findings import (
    FOLDER,
    REPORT_FILE,
    Finding,
    Stage,
    folder_of,
    read_finding,
    scripts_in,
    write_finding,
)
from inductor_rig.results.records import Job, Result
from inductor_rig.results.runs import Run

_DRAFTS = ".drafts"


def draft_folder(run_folder: Path, job: Job) -> Path:
    return run_folder / FOLDER / _DRAFTS / folder_of(run_folder, job).name


@contextmanager
def drafting(run_folder: Path, say: Callable[[str], None]) -> Iterator[None]:
    """Be the one command that explains this run, and leave no draft behind, nor one of a killed command."""
    folder = run_folder / FOLDER
    holder = folder / _DRAFTS / ".command"

    def say_who_explains() -> None:
        name = "another command"
        with suppress(OSError):
            name = one_line(holder.read_text(errors="replace")) or name
        say(f"Waiting for {name}, which explains {run_folder}")

    try:
        with locked_folder(folder, say_who_explains):
            remove(folder / _DRAFTS)
            try:
                holder.parent.mkdir(exist_ok=True)
                holder.write_text(this_command(), errors="replace")
                yield
            finally:
                remove(folder / _DRAFTS)
    except OSError as error:
        raise InfrastructureError(
            f"Cannot write in {folder}: {error.strerror}.",
            "Earlier findings are safe. Make the folder writable or free some space, then explain again.",
        ) from error


class FindingStore:
    """Stores each finding as it comes. Failures with one cause share the first one's reproducer and report.

    `followers` has, for each job that is investigated, the failures that are known to have its cause.
    """

    def __init__(
        self, run: Run, followers: Mapping[Job, Sequence[Result]], say: Callable[[str], None]
    ) -> None:
        self._run = run
        self._followers = followers
        self._say = say
        self._first_by_cause: dict[object, Finding] = {}
        self._results = {outcome.job: outcome.result for outcome in run.outcomes}
        self.findings: dict[Job, Finding] = {}

    def add(self, finding: Finding) -> None:
        finding, followers = self._with_suspects(finding), self._followers[finding.job]
        if earlier := self._better_earlier(finding):
            self._say(f"{finding.model}: less was found this time, so the earlier finding is kept.")
            self.findings[finding.job] = earlier
            self._share(self._stored(earlier.explained_job) or earlier, followers)
            return
        first = self._first_by_cause.setdefault(_cause_of(finding), finding)
        if first is finding:
            self._replace_scripts(finding)
        else:
            self._keep(finding.sharing(first))
        self._share(first, followers)

    def _with_suspects(self, finding: Finding) -> Finding:
        return replace(finding, suspected=suspected_changes(self._run, self._results[finding.job]))

    def _stored(self, job: Job) -> Finding | None:
        with suppress(InputError):  # A damaged one is replaced.
            return read_finding(self._run.path, job)
        return None

    def _better_earlier(self, finding: Finding) -> Finding | None:
        """The job's stored finding, if `finding` has less, as after a time limit or on a full disk."""
        earlier = self._stored(finding.job)
        if earlier and self._worth(earlier, is_stored=True) > self._worth(finding, is_stored=False):
            return earlier
        return None

    def _worth(self, finding: Finding, is_stored: bool) -> tuple[bool, ...]:
        """What a finding has, the most valuable first."""
        files = finding.files(self._run.path)
        scripts = (files["reproducer"], files["kernel_reproducer"])
        has_scripts = [script is not None and (not is_stored or script.exists()) for script in scripts]
        return (*has_scripts, finding.stage is not Stage.UNKNOWN, not finding.cut_short)

    def _replace_scripts(self, finding: Finding) -> None:
        folder, draft = folder_of(self._run.path, finding.job), draft_folder(self._run.path, finding.job)
        folder.mkdir(exist_ok=True)
        names = {path.name for path in draft.glob("*")}
        outdated = [path for path in scripts_in(folder) if path.name not in names]
        for name in names:
            (draft / name).replace(folder / name)
        self._keep(finding)
        for path in outdated:
            path.unlink()

    def _share(self, first: Finding, followers: Sequence[Result]) -> None:
        for result in followers:
            job, kernel = result.job, audited_kernel(result)
            own = Finding(job.config, job.model, result.status, result.reason, first.stage, kernel)
            shared = self._with_suspects(own).sharing(first)
            self._keep(self._better_earlier(shared) or shared)
        sharers = [
            finding
            for finding in self.findings.values()
            if finding.explained_job == first.job and finding.job != first.job
        ]
        report = bug_report(self._run, first, sharers)
        write_atomically(folder_of(self._run.path, first.job) / REPORT_FILE, report)

    def _keep(self, finding: Finding) -> None:
        self.findings[finding.job] = finding
        write_finding(self._run.path, finding)


def _cause_of(finding: Finding) -> object:
    """Two failures have one cause if they come down to the same operators going wrong in the same stage."""
    evidence, config = finding.evidence, finding.config
    if not evidence.code:
        return finding.job
    where = (config.stack, config.device, finding.stage, evidence.backend, tuple(evidence.carried))
    return (*where, finding.status, evidence.kind, tuple(evidence.operators))
