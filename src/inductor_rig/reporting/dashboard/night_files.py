"""Copying each night's report and findings into the site, so that its links hold wherever it is served."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from urllib.parse import quote

from inductor_rig.analysis.nights.history import History
from inductor_rig.analysis.program_causes import FOLDER as CAUSES
from inductor_rig.errors import InputError
from inductor_rig.files import MIB
from inductor_rig.reporting.dashboard.site_folder import NewSite
from inductor_rig.reporting.logs import log_path
from inductor_rig.reporting.page.groups import JOBS_FILE
from inductor_rig.reporting.reports import PAGE
from inductor_rig.results.findings import FOLDER as FINDINGS
from inductor_rig.results.findings import REPORT_FILE, Finding, read_finding, unscrubbed_scripts
from inductor_rig.results.journal import read_run
from inductor_rig.results.load import result_files
from inductor_rig.results.run_secrets import stored_scrubber
from inductor_rig.results.runs import Run
from inductor_rig.worker.protocol import PASS

BUDGET = 250 * MIB
"""For the copies, newest first. GitHub Pages serves sites of up to 1 GB."""
_LARGEST_LOG = MIB


@dataclass(frozen=True)
class NightLinks:
    """Relative to the site."""

    reports: Sequence[str]
    findings: Mapping[tuple[tuple[str, ...], str], str]
    """By `Config.series` and model."""


def copy_night_files(history: History, site: NewSite, with_reproducers: bool) -> dict[int, NightLinks]:
    """Copy the nights' files without their secrets, and give the links by the index of the night."""
    links: dict[int, NightLinks] = {}
    room = BUDGET
    for index, night in reversed(list(enumerate(history.nights))):
        reports: list[str] = []
        findings = {}
        for run in _reported_runs(night.path):
            explained = list(_findings_in(run))
            if not (files := _files_of(run, explained, with_reproducers)):
                continue
            room -= sum(file.stat().st_size for file in files)
            if room < 0:
                return links
            folder = site.add("night-{}", partial(_copy, run, files))
            addresses = {
                file: quote(f"{folder}/{file.relative_to(run.path)}", errors="replace") for file in files
            }
            if run.path / PAGE in addresses:
                reports.append(addresses[run.path / PAGE])
            for finding in explained:
                if (report := finding.files(run.path)["report"]) in addresses:
                    findings[finding.config.series, finding.model] = addresses[report]
        links[index] = NightLinks(reports, findings)
    return links


def _copy(run: Run, files: Sequence[Path], folder: Path) -> None:
    scrubber = stored_scrubber(run)
    for file in files:
        copy = folder / file.relative_to(run.path)
        copy.parent.mkdir(parents=True, exist_ok=True)
        with file.open("rb") as source, copy.open("wb") as target:
            scrubber.copy_text(source, target)


def _reported_runs(night: Path) -> Iterator[Run]:
    """A night may be several runs, as shards are. Outside files have no report."""
    if not night.is_dir():
        return
    for folder in result_files(night):
        if (folder / PAGE).is_file() or (folder / FINDINGS).is_dir():
            yield read_run(folder, only=["score"])


def _findings_in(run: Run) -> Iterator[Finding]:
    if not (run.path / FINDINGS).is_dir():
        return
    for outcome in run.outcomes:
        # The run's own report says which findings are damaged.
        with suppress(InputError):
            if outcome.result.status != PASS and (finding := read_finding(run.path, outcome.job)):
                yield finding


def _files_of(run: Run, explained: Sequence[Finding], with_reproducers: bool) -> list[Path]:
    """The run's page, the logs of the jobs that did not pass, and the files of its findings."""
    logs = filter(None, (log_path(run, result) for result in run.results if result.status != PASS))
    wanted = [
        run.path / PAGE,
        run.path / JOBS_FILE,
        *(log for log in logs if log.stat().st_size <= _LARGEST_LOG),
    ]
    if with_reproducers:
        wanted += sorted((run.path / CAUSES).glob("*.py"))
    withheld = unscrubbed_scripts(run) if with_reproducers else set()
    for finding in explained:
        for file in filter(None, finding.files(run.path).values()):
            if file.name == REPORT_FILE or (with_reproducers and file not in withheld):
                wanted.append(file)
    # A run may come from anywhere and the site gets published, so no link out of the run is followed.
    own = (file for file in dict.fromkeys(wanted) if file.is_relative_to(run.path) and file.resolve() == file)
    return [file for file in own if file.is_file()]
