"""One queue for all cards of one host."""

import itertools
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from inductor_rig.devices.cards import CPU, Card, Machine
from inductor_rig.devices.discovery import read_card
from inductor_rig.devices.leases import Claim, Ledger
from inductor_rig.engine.attempt import CONTEXT_MEMORY, Attempt
from inductor_rig.engine.capacity import Budget
from inductor_rig.engine.cluster.address import Address
from inductor_rig.engine.costs import Costs
from inductor_rig.engine.gpu_monitor import Neighbours
from inductor_rig.engine.processes import Ending, Family, Processes
from inductor_rig.engine.quarantine import Ward, probe_after
from inductor_rig.engine.queue import Order, Queue, Waiting
from inductor_rig.engine.retries import second_chance
from inductor_rig.engine.workspace import Workspace, remove
from inductor_rig.results.records import INFRA_ERROR, PERFORMANCE, Job, Result, Standing
from inductor_rig.stacks.environment import Environment
from inductor_rig.suites.harnesses import launch_for
from inductor_rig.suites.launch import EVERYTHING, Demand, Launch, torch_device

_TICK_SECONDS = 0.2


@dataclass(frozen=True)
class Allotment:
    """What a command may use of its host, and how."""

    cards: tuple[Card, ...]
    machine: Machine
    jobs: int | None = None
    """At once on the host, over all commands. Default: one for each core."""
    warm_cache: bool = False
    lock_clocks: bool = False
    cluster: Address | None = None
    """If set, the cards and the machine stand for those of all its hosts."""


@dataclass(frozen=True)
class Activity:
    job: Job
    card: str
    seconds: float
    hold: str


class Host:
    """Submit orders, then poll until it is no longer busy. Leaving the block ends every process."""

    def __init__(self, allotment: Allotment, environments: Mapping[str, Environment]) -> None:
        self.allotment = allotment
        self._environments = environments
        self._queue = Queue()
        self._costs = Costs()
        self._ward = Ward()
        self._neighbours = Neighbours()
        self._probes: set[Attempt] = set()
        self._numbers = itertools.count()
        self._next_tick = 0.0
        self._foreign_memory: dict[str, int] = {}

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.callback(self._costs.save)
            self._ledger = Ledger()
            stack.callback(self._ledger.close)
            self._workspace = Workspace(self.allotment.warm_cache)
            stack.callback(self._workspace.close)
            self._processes = Processes(self._environments, self.allotment.machine, self._workspace)
            stack.callback(self._processes.close)
            self._exit = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> None:
        self._exit.close()

    @property
    def busy(self) -> bool:
        return bool(self._queue) or self._processes.busy

    @property
    def scratch(self) -> Path:
        """A folder that goes when the engine stops."""
        return self._workspace.root

    def activities(self) -> list[Activity]:
        attempts = self._processes.attempts.values()
        return [Activity(each.order.job, each.card.label, each.seconds, each.hold) for each in attempts]

    def prepare(self, jobs: Sequence[Job]) -> None:
        """Start the imports for these jobs, while the caller does something else."""
        self._expect(jobs)
        for job, card in zip(jobs, self.allotment.cards[: self.allotment.machine.cores], strict=False):
            if card.device == job.config.device:
                self._processes.parent_for(Family.of(job, card))

    def submit(self, orders: Iterable[Order], folder: Path) -> None:
        """Their logs go to the run in `folder`."""
        entries = [Waiting(order, self._costs.of(order.job), folder) for order in orders]
        self._expect(entry.order.job for entry in entries)
        self._queue.add(entries)
        self._next_tick = 0.0

    def _expect(self, jobs: Iterable[Job]) -> None:
        for job in jobs:
            self._processes.expect(job, self._launch(job))

    def _launch(self, job: Job) -> Launch:
        return launch_for(job, self._environments[job.config.stack])

    def poll(self) -> list[Result]:
        """Start what fits, wait a moment, and give every attempt that has ended."""
        if time.monotonic() >= self._next_tick:
            self._next_tick = time.monotonic() + _TICK_SECONDS
            self._tick()
        endings = self._processes.wait(self._next_tick - time.monotonic())
        results = [result for ending in endings for result in self._conclude(ending)]
        if self._ward.retired:
            stranded = self._queue.remove(lambda entry: not self._cards_for(entry.order))
            results += [Result(each.order.job, INFRA_ERROR, "no healthy card is left") for each in stranded]
        if results and not self.busy:
            # Other commands must not wait for claims that are over while this one does something else.
            self._tick()
        return results

    def _tick(self) -> None:
        own, running = self._ledger.own, list(self._processes.attempts.values())
        own.claims = [attempt.claim for attempt in running]
        self._read_foreign_memory()
        with self._ledger.transaction() as others:
            budget = Budget(self.allotment.machine, own, others, self.allotment.jobs, self._foreign_memory)
            placed = list(self._placements(budget))
        self._processes.confine(budget.compile_cpus)
        work = self._queue.seconds + sum(entry.demand.seconds for entry, _, _ in placed)
        work += sum(max(0.0, each.demand.seconds - each.seconds) for each in running)
        for entry, card, claim in placed:
            threads = budget.compile_threads(entry.demand.seconds / max(work, 1e-9))
            self._start(entry, self._launch(entry.order.job), card, claim, threads)
        for attempt in self._processes.attempts.values():
            attempt.serve_cooling(self._neighbours.reading)
            attempt.crowded |= len(budget.claims) > 1
            if attempt.timed and attempt.started:
                jobs = sum(claim.card == attempt.card.id for claim in budget.claims)
                attempt.strangers = max(attempt.strangers, self._neighbours.count(attempt.card, jobs))
        if self._queue:
            self._processes.dismiss_idle(self._queue.has_jobs_for)

    def _read_foreign_memory(self) -> None:
        """What other programs hold of each card, if it can be read while no job of ours is on it."""
        for card in self.allotment.cards:
            if card.device != CPU and card.id not in self._foreign_memory:
                with self._ledger.transaction() as others:
                    in_use = any(claim.card == card.id for each in others for claim in each.claims)
                self._foreign_memory[card.id] = 0 if in_use else read_card(card).used_memory or 0

    def _placements(self, budget: Budget) -> Iterator[tuple[Waiting, Card, Claim]]:
        def place(entry: Waiting) -> tuple[Card, Claim] | None:
            memory = EVERYTHING if entry.order.whole_host else entry.demand.memory
            card_memory = EVERYTHING if entry.order.alone else entry.demand.card_memory
            cards = list(filter(self._ward.is_open, self._cards_for(entry.order)))
            card = budget.card_for(memory, card_memory, cards)
            return (card, Claim(card.id, memory, card_memory)) if card else None

        while self._queue and budget.has_turn() and (found := self._queue.take(place)):
            entry, (card, claim) = found
            budget.add(claim)
            if entry.order.job.config.scenario == PERFORMANCE:
                budget.set_cpus_aside(card, len(self.allotment.cards))
            yield entry, card, claim
        if not self._queue:
            self._ledger.own.waiting_since = None
        budget.note_starving(self.allotment.cards if self._queue else ())

    def _cards_for(self, order: Order) -> list[Card]:
        usable = (card for card in self.allotment.cards if card not in self._ward.retired)
        return [c for c in usable if c.device == order.job.config.device and order.card in (None, c.label)]

    def _start(self, entry: Waiting, launch: Launch, card: Card, claim: Claim, threads: int) -> Attempt:
        number, order = next(self._numbers), entry.order
        scratch = self._workspace.scratch(number)
        stack = self._environments[order.job.config.stack].record
        request = {
            "runner": launch.runner,
            "parameters": launch.parameters,
            "imports": launch.imports,
            "device": torch_device(card.device),
            "scratch": str(scratch),
            "alone": order.alone,
            "compile_threads": threads,
            "variables": {**self._workspace.job_variables(stack, scratch, order), **launch.variables},
            "holds": {
                "machine": self._ledger.lock_files("machine"),
                "card": self._ledger.lock_files(f"card-{card.id}"),
                "timing_cpus": self._ledger.own.timing_cpus.get(card.id, []),
            },
        }
        attempt = Attempt(number, entry, launch, card, claim, request)
        self._processes.start(attempt)
        return attempt

    def _conclude(self, ending: Ending) -> list[Result]:
        attempt, card = ending.attempt, ending.attempt.card
        remove(attempt.scratch)
        self._next_tick = 0.0
        if attempt in self._probes:
            self._probes.remove(attempt)
            held = self._ward.release(card, ending.result)
            if reason := self._ward.retired.get(card):
                self._processes.abort(lambda family: family.card == card, reason)
            return list(map(self._settle, held))
        if self._ward.suspects(ending):
            if self._ward.is_open(card):
                entry = Waiting(Order(probe_after(attempt.order.job)), Demand(), attempt.folder)
                launch = Launch(attempt.launch.probe, {}, attempt.launch.imports)
                self._probes.add(self._start(entry, launch, card, Claim(card.id, 0, CONTEXT_MEMORY), 1))
            self._ward.hold(ending)
            return []
        return [self._settle(ending)]

    def _settle(self, ending: Ending) -> Result:
        attempt, order = ending.attempt, ending.attempt.order
        excused = self._ward.excused(ending)
        result = excused or ending.result
        retry = order if excused else second_chance(order, result)
        if retry:
            self.submit([retry], attempt.folder)
        elif result.standing is Standing.PASSED:
            self._costs.learn(order.job, ending.demand)
        details = {**result.details, "cache": self._workspace.cache_state(order)}
        return replace(result, host=self.allotment.machine.name, details=details, void=retry is not None)
