"""Every report of a run. All of them are derived from its results, and can be written again."""

from pathlib import Path

from inductor_rig.analysis.gates.judge import GateReport
from inductor_rig.analysis.gates.stored_verdict import write_verdict
from inductor_rig.errors import InfrastructureError
from inductor_rig.files import write_atomically
from inductor_rig.reporting import kernel_table
from inductor_rig.reporting.intel import inductor_log
from inductor_rig.reporting.job_summary import append_step_summary, job_summary
from inductor_rig.reporting.junit import junit
from inductor_rig.reporting.page.groups import JOBS_FILE
from inductor_rig.reporting.page.rendering import page, page_jobs
from inductor_rig.reporting.program_causes import write_reproducers
from inductor_rig.reporting.text import file_name
from inductor_rig.results.merging import parts_of
from inductor_rig.results.records import PERFORMANCE

__all__ = ["PAGE", "append_step_summary", "write_reports"]

PAGE = "report.html"


def write_reports(gate_report: GateReport, folder: Path, *, tables: bool = True) -> None:
    """Write the reports. Without `tables`, `inductor_log` gets only the workbooks."""
    try:
        run = gate_report.run
        is_own_folder = folder.resolve() == run.path and len(parts_of(run)) == 1 and run.is_ours
        if is_own_folder:
            write_verdict(gate_report)
        write_reproducers(gate_report, folder)
        write_atomically(folder / "summary.md", job_summary(gate_report))
        write_atomically(folder / "junit.xml", junit(gate_report))
        if jobs := page_jobs(gate_report, folder):
            write_atomically(folder / JOBS_FILE, jobs)
        else:
            (folder / JOBS_FILE).unlink(missing_ok=True)
        write_atomically(folder / PAGE, page(gate_report, folder))
        if kernels := kernel_table.kernels_csv(gate_report.run):
            write_atomically(folder / kernel_table.NAME, kernels)
        stacks = sorted({totals.config.stack for totals in gate_report.totals})
        for stack in stacks:
            parent = folder / "stacks" / file_name(stack or "unknown") if len(stacks) > 1 else folder
            own = [totals for totals in gate_report.totals if totals.config.stack == stack]
            if tables:
                # Each night of a history would keep one more copy of every test's name and log.
                only_models = is_own_folder and run.plan.is_large
                inductor_log.write_all(run, own, parent / inductor_log.NAME, only_models=only_models)
            if any(totals.config.scenario == PERFORMANCE for totals in own):
                # pandas takes longer to load than all the other reports take to write.
                from inductor_rig.reporting.intel.workbook import write_workbooks

                write_workbooks(own, parent / inductor_log.NAME)
    except OSError as error:
        raise InfrastructureError(
            f"Cannot write the reports to {folder}: {error.strerror}.",
            "The results are safe. `summary --run RUN --to DIR` writes the reports again.",
        ) from error
