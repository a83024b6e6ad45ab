"""The one way to start running jobs, shared by run, resume, repro, pr and bisect."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from inductor_rig.engine.queue import JobRequest
from inductor_rig.engine.resources import Resources
from inductor_rig.results.journal import MANIFEST, Journal, open_journal
from inductor_rig.results.records import Job, Result
from inductor_rig.results.runs import Plan
from inductor_rig.results.user_files import require_files
from inductor_rig.stacks.environment import Environment
from inductor_rig.stacks.moved_names import warn_of_moved_names
from inductor_rig.stacks.provision import verify
from inductor_rig.suites.job_secrets import revealed
from inductor_rig.suites.registry import prepare, record_for
from inductor_rig.workflows.dispatcher import Dispatcher
from inductor_rig.workflows.engines import Engine, open_engine
from inductor_rig.workflows.progress import Progress
from inductor_rig.workflows.recorder import Recorder, write_plan
from inductor_rig.workflows.run_dir import create_folder


class RunSession(ExitStack):
    """A command's stacks and its engine. Leaving the block ends its processes and releases both."""

    def __init__(self, resources: Resources, progress: Progress) -> None:
        super().__init__()
        self.resources = resources
        self.progress = progress
        self.environments: dict[str, Environment] = {}

    @cached_property
    def engine(self) -> Engine:
        return open_engine(self.resources, self.environments, self, self.progress.say)

    @cached_property
    def dispatcher(self) -> Dispatcher:
        return Dispatcher(self.engine, self.progress)

    def results(
        self, requests: Iterable[JobRequest], folder: Path, deadline: float = math.inf
    ) -> Iterator[Result]:
        """Run jobs, with their logs in `folder`, and give each attempt without its secrets."""
        return self.dispatcher.results(requests, folder, deadline)

    def add_stacks(self, environments: Mapping[str, Environment], expected: Sequence[Job] = ()) -> None:
        """Verify built stacks, while the fork servers import what the `expected` jobs need."""
        self.environments.update(environments)
        self.engine.prepare(list(map(revealed, expected)))
        if self.resources.cluster:
            return  # Each host verifies them for itself.
        for name, environment in environments.items():
            record = verify(environment, self.resources.gpus[0].mask)
            self.environments[name] = replace(environment, record=record)
            warn_of_moved_names(environment, self.progress.say)

    def prepare(self, jobs: Sequence[Job]) -> None:
        """Fetch or install what these jobs need beyond their stacks."""
        require_files(jobs)
        prepare(list(map(revealed, jobs)), self.environments, self.progress.say)

    def new_run(self, plan: Plan, out: Path | None, label: str) -> Recorder:
        self.prepare(plan.jobs)
        folder = create_folder(out, label)
        return self.recorder(folder, self.enter_context(open_journal(folder)), plan)

    def recorder(self, folder: Path, journal: Journal, plan: Plan) -> Recorder:
        """The recorder of the run in `folder`, which gets `plan` unless it has one already."""
        if not (folder / MANIFEST).exists():
            used = {job.config.stack for job in plan.jobs} or set(self.environments)
            stacks = [
                record_for(plan.jobs, built) for name, built in self.environments.items() if name in used
            ]
            write_plan(folder, plan, stacks, self.resources)
        self.dispatcher.expect(plan.jobs)
        return Recorder(folder, journal, self.dispatcher)
