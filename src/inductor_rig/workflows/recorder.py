"""Running jobs into a run's journal, and judging what is there."""

import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from inductor_rig.analysis.gates.judge import GateReport
from inductor_rig.engine.coverage import KernelCoverage
from inductor_rig.engine.queue import JobRequest
from inductor_rig.engine.resources import Resources
from inductor_rig.errors import InfrastructureError
from inductor_rig.reporting.reports import write_reports
from inductor_rig.reporting.text import counted
from inductor_rig.results.journal import Journal, read_run, write_manifest
from inductor_rig.results.records import Result, StatusClass
from inductor_rig.results.rules import Rules
from inductor_rig.results.runs import GpuRecord, HostRecord, Plan, Run, StackRecord
from inductor_rig.results.user_files import MissingFileError, file_digests, require_files
from inductor_rig.suites.registry import batch_of
from inductor_rig.workflows.dispatcher import Dispatcher
from inductor_rig.workflows.engines import Engine
from inductor_rig.workflows.fuzz import RequestFeed, close_plan
from inductor_rig.workflows.gate import judge_run
from inductor_rig.workflows.progress import Progress


def write_plan(folder: Path, plan: Plan, stacks: Iterable[StackRecord], resources: Resources) -> None:
    """Fix the plan, before any job runs."""
    machine = resources.machine
    gpus = tuple(GpuRecord(gpu.label, gpu.name, gpu.id, gpu.memory, gpu.driver) for gpu in resources.gpus)
    host = HostRecord(machine.name, machine.processor, machine.cores, machine.memory, gpus)
    # Every shard records the same files, so that merging them can tell whether one has changed.
    plan = replace(plan, files=file_digests([*plan.jobs, *plan.other_shards]), project=str(Path.cwd()))
    write_manifest(Run(folder, plan, stacks=tuple(stacks), started=time.time(), host=host))


@dataclass(frozen=True)
class Recorder:
    folder: Path
    journal: Journal
    dispatcher: Dispatcher

    @property
    def engine(self) -> Engine:
        return self.dispatcher.engine

    @property
    def progress(self) -> Progress:
        return self.dispatcher.progress

    def run(self, requests: Sequence[JobRequest]) -> list[Result]:
        """Every attempt that the requests took, each on disk before the next is looked at."""
        results, feed = [], RequestFeed(requests, self.engine.resources)
        self.progress.begin([request.job for request in requests])
        try:
            for result in self.dispatcher.results(feed.first(), self.folder):
                if result.status_class is StatusClass.FAILED:
                    require_files([result.job])
                self.journal.append(result)
                self.progress.finished(result)
                results.append(result)
                if more := feed.after(result):
                    self.dispatcher.submit(more, self.folder)
        finally:
            self.progress.end()
        close_plan(self.folder, feed.left_over)
        return results

    def run_and_judge(self, rounds: Iterable[Sequence[JobRequest]], rules: Rules) -> GateReport:
        """Run the rounds, and judge the run. A stopped one gets its reports too."""
        try:
            for requests in filter(None, rounds):
                self.run(requests)
            gate_report = self._judge(rules)
            # A failure in a batch counts only once it has been seen in a new process.
            if suspects := [job for job in gate_report.suspects if batch_of(job) is None]:
                jobs = counted(len(suspects), "job")
                self.progress.say(f"Trying {jobs} again, alone and with a cold cache.")
                self.run([JobRequest(job, alone=True, cache="cold") for job in suspects])
                gate_report = self._judge(rules)
        except (KeyboardInterrupt, InfrastructureError, MissingFileError, OSError):
            self.engine.stop()
            self.progress.say(f"Finished results are kept. To go on: resume --run {self.folder}")
            with suppress(InfrastructureError, OSError):
                self._report(self._judge(rules))
            raise
        return self._report(gate_report)

    def _judge(self, rules: Rules) -> GateReport:
        return judge_run(self.dispatcher.with_given_secrets(read_run(self.folder)), rules)

    def _report(self, gate_report: GateReport) -> GateReport:
        write_reports(gate_report, self.folder)
        KernelCoverage().learn(outcome.result for outcome in gate_report.run.outcomes)
        return gate_report
