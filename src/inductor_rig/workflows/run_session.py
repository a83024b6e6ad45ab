"""Running orders into a run's journal, and judging what is there."""

import signal
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from inductor_rig.analysis.gates.judge import Judgement
from inductor_rig.engine.host import Allotment
from inductor_rig.engine.queue import Order
from inductor_rig.errors import InfrastructureError
from inductor_rig.reporting.reports import write_reports
from inductor_rig.results.journal import Journal, read_run, write_manifest
from inductor_rig.results.records import Result
from inductor_rig.results.rules import Rules
from inductor_rig.results.runs import Plan, Run
from inductor_rig.stacks.environment import Environment
from inductor_rig.workflows.engines import Engine
from inductor_rig.workflows.gate import assess
from inductor_rig.workflows.progress import Progress


def declare(folder: Path, plan: Plan, environments: Mapping[str, Environment], allotment: Allotment) -> None:
    """Fix the plan, before any job runs."""
    machine = allotment.machine
    host = {
        "name": machine.name,
        "processor": machine.processor,
        "cores": machine.cores,
        "memory": machine.memory,
        "cards": [
            {
                "label": card.label,
                "name": card.name,
                "id": card.id,
                "memory": card.memory,
                "driver": card.driver,
            }
            for card in allotment.cards
        ],
    }
    stacks = tuple(each.record for each in environments.values())
    write_manifest(Run(folder, plan, stacks=stacks, started=time.time(), host=host))


@dataclass(frozen=True)
class Recorder:
    folder: Path
    journal: Journal
    host: Engine
    progress: Progress

    def run(self, orders: Sequence[Order]) -> list[Result]:
        """Every attempt that the orders took, each on disk before the next is looked at."""
        results = []
        self.progress.begin(len(orders))
        try:
            self.host.submit(orders, self.folder)
            with _interruption_deferred() as interrupted:
                while self.host.busy and not interrupted.is_set():
                    for result in self.host.poll():
                        self.journal.append(result)
                        self.progress.finished(result)
                        results.append(result)
                    self.progress.update(self.host.activities())
        finally:
            self.progress.end()
        return results

    def run_and_judge(self, rounds: Iterable[Sequence[Order]], rules: Rules) -> Judgement:
        """Reports are written however it ends, as a stopped run is worth reading too."""
        try:
            for orders in filter(None, rounds):
                self.run(orders)
            if suspects := assess(read_run(self.folder), rules).suspects:
                self.progress.say(f"Trying {len(suspects)} jobs again, alone and with a cold cache.")
                self.run([Order(job, alone=True, cache="cold") for job in suspects])
        except (KeyboardInterrupt, InfrastructureError):
            self.host.stop()
            self.progress.say(f"Finished results are kept. To go on: resume --run {self.folder}")
            with suppress(InfrastructureError):
                self._report(rules)
            raise
        return self._report(rules)

    def _report(self, rules: Rules) -> Judgement:
        judgement = assess(read_run(self.folder), rules)
        write_reports(judgement, self.folder)
        return judgement


@contextmanager
def _interruption_deferred() -> Iterator[threading.Event]:
    """Raised wherever it happened to arrive, it could drop a result on its way to the journal."""
    interrupted = threading.Event()
    numbers = [
        number
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
        if signal.getsignal(number) is signal.default_int_handler
    ]
    for number in numbers:
        signal.signal(number, lambda *_: interrupted.set())
    try:
        yield interrupted
    finally:
        for number in numbers:
            signal.signal(number, signal.default_int_handler)
    if interrupted.is_set():
        raise KeyboardInterrupt
