"""Running attempts in their stacks' fork parents, and turning whatever happens into results."""

import os
import selectors
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from inductor_rig.devices.cards import CPU, Card, Machine
from inductor_rig.engine.attempt import CONTEXT_MEMORY, Attempt
from inductor_rig.engine.forkserver import Parent, kill_group, pin
from inductor_rig.engine.workspace import Workspace
from inductor_rig.results.records import PERFORMANCE, Job, Result
from inductor_rig.stacks.environment import Environment
from inductor_rig.suites.launch import Demand, Launch, torch_device

_SECONDS_TO_PRELOAD = 300


@dataclass(frozen=True)
class Family:
    """The jobs that one parent can serve."""

    stack: str
    card: Card
    times_processor: bool
    variables: tuple[tuple[str, str], ...]
    """The user's own. torch reads most of its settings on import, so the parent must have them."""

    @classmethod
    def of(cls, job: Job, card: Card) -> "Family":
        times_processor = card.device == CPU and job.config.scenario == PERFORMANCE
        return cls(job.config.stack, card, times_processor, tuple(job.settings.get("variables", {}).items()))


@dataclass(frozen=True)
class Ending:
    attempt: Attempt
    result: Result
    seconds: float
    memory: int = 0

    @property
    def demand(self) -> Demand:
        """What the attempt turned out to take."""
        card_memory = self.attempt.demand.card_memory
        if peak := self.result.details.get("card_memory"):
            card_memory = max(peak + CONTEXT_MEMORY, self.attempt.card_memory)
        return Demand(self.seconds, self.memory, card_memory)


class Processes:
    def __init__(
        self, environments: Mapping[str, Environment], machine: Machine, workspace: Workspace
    ) -> None:
        self.attempts: dict[int, Attempt] = {}
        self._environments = environments
        self._machine = machine
        self._workspace = workspace
        self._selector = selectors.DefaultSelector()
        self._parents: dict[Family, Parent] = {}
        self._recent_stacks: dict[str, None] = {}
        self._dismissed: list[Parent] = []
        self._preloads: defaultdict[str, dict[str, None]] = defaultdict(dict)
        self._use_inductor: set[str] = set()
        self._cannot_fork: dict[str, str] = {}
        """Why, by stack."""
        self._cpus: frozenset[int] | None = None
        self._ended: list[Ending] = []

    @property
    def busy(self) -> bool:
        return bool(self.attempts or self._ended)

    def expect(self, job: Job, launch: Launch) -> None:
        """Have the parents that start from now on preload what this job imports."""
        self._preloads[job.config.stack].update(dict.fromkeys((*launch.imports, *launch.preload)))
        if launch.uses_inductor:
            self._use_inductor.add(job.config.stack)

    def parent_for(self, family: Family) -> Parent:
        self._recent_stacks.pop(family.stack, None)
        self._recent_stacks[family.stack] = None
        if family not in self._parents:
            forks = family.stack not in self._cannot_fork and os.environ.get("INDUCTOR_RIG_START") != "spawn"
            preload = {
                "imports": [*self._preloads[family.stack]],
                "device": torch_device(family.card.device),
                "probes": family.stack in self._use_inductor,
            }
            log = self._workspace.root / f"parent-{len(self._parents)}-{time.monotonic_ns()}.log"
            python = self._environments[family.stack].python
            parent = self._parents[family] = Parent(
                python, self._variables(family), preload if forks else None, log
            )
            self._selector.register(parent.socket, selectors.EVENT_READ, partial(self._listen, family))
            if self._cpus:
                pin(parent.pid, self._cpus, descendants=False)
        return self._parents[family]

    def _variables(self, family: Family) -> dict[str, str]:
        environment = self._environments[family.stack]
        # OpenMP sees neither a cgroup's quota nor that the cores are shared, where spinning only steals them.
        threads = min(self._machine.cores, len(self._machine.cpu_groups))
        defaults = (
            {"OMP_NUM_THREADS": str(threads)} if family.times_processor else {"OMP_WAIT_POLICY": "PASSIVE"}
        )
        ours = self._workspace.parent_variables(environment.record)
        merged = {**defaults, **environment.variables, **dict(family.variables), **ours, **family.card.mask}
        return {name: value for name, value in merged.items() if value is not None}

    def start(self, attempt: Attempt) -> None:
        self.attempts[attempt.number] = attempt
        attempt.parent = self.parent_for(Family.of(attempt.order.job, attempt.card))
        if attempt.parent.ready:
            self._fork(attempt, attempt.parent)

    def _fork(self, attempt: Attempt, parent: Parent) -> None:
        if reason := self._cannot_fork.get(attempt.order.job.config.stack):
            attempt.note(f"started as a new interpreter, because preloading failed:\n{reason}")
        attempt.pinned = self._cpus
        attempt.start(parent)
        for descriptor in attempt.readers:
            self._selector.register(
                descriptor, selectors.EVENT_READ, partial(self._read, attempt, descriptor)
            )

    def wait(self, seconds: float) -> list[Ending]:
        """Serve the processes for a moment, and give the attempts that have ended."""
        for key, _ in self._selector.select(0 if self._ended else seconds):
            # An earlier event of this batch may have ended the attempt, and its descriptor been reused.
            if self._selector.get_map().get(key.fd) is key:
                key.data()
        for attempt in self.attempts.values():
            attempt.enforce_deadline()
        for family, parent in list(self._parents.items()):
            if not parent.ready and time.monotonic() - parent.began > _SECONDS_TO_PRELOAD:
                self._mourn(family)
        ended, self._ended = self._ended, []
        return ended

    def _read(self, attempt: Attempt, descriptor: int) -> None:
        if attempt.read(descriptor) is None:
            self._selector.unregister(descriptor)

    def _listen(self, family: Family) -> None:
        parent = self._parents[family]
        for event in parent.events():
            if event["event"] == "ready":
                parent.ready = True
                for attempt in self._children(parent):
                    self._fork(attempt, parent)
            elif event["event"] == "died":
                self._mourn(family)
            elif event["event"] == "started":
                self.attempts[event["job"]].has_started(event["pid"])
            else:
                self._end(self.attempts[event["job"]], event["code"], memory=event["memory"])

    def _children(self, parent: Parent) -> list[Attempt]:
        return [attempt for attempt in self.attempts.values() if attempt.parent is parent]

    def _mourn(self, family: Family) -> None:
        parent = self._parents[family]
        last_words = parent.last_words()
        if parent.forks and not parent.ready:
            self._dismiss(family)
            self._cannot_fork[family.stack] = last_words or "the parent ended without a word"
            for attempt in self._children(parent):
                self.start(attempt)
        else:
            for attempt in self._children(parent):
                attempt.note(last_words)
            self.abort(lambda each: each == family, "the fork parent died")

    def abort(self, chosen: Callable[[Family], bool], mishap: str) -> None:
        """End these families' parents, and their attempts without blaming the jobs."""
        for family in [each for each in self._parents if chosen(each)]:
            for attempt in self._children(self._dismiss(family)):
                if attempt.pid:
                    kill_group(attempt.pid)
                self._end(attempt, None, mishap)

    def _end(self, attempt: Attempt, code: int | None, mishap: str = "", memory: int = 0) -> None:
        for descriptor in attempt.readers:
            if descriptor in self._selector.get_map():
                self._selector.unregister(descriptor)
        del self.attempts[attempt.number]
        result = attempt.finish(code, mishap)
        self._ended.append(Ending(attempt, result, attempt.seconds, memory))

    def confine(self, cpus: frozenset[int]) -> None:
        """Keep everything that is not being timed on `cpus`."""
        if cpus != self._cpus:
            self._cpus = cpus
            for parent in self._parents.values():
                pin(parent.pid, cpus, descendants=False)
        for attempt in self.attempts.values():
            if attempt.pid and attempt.pinned != cpus and attempt.hold not in ("alone", "waiting"):
                pin(attempt.pid, cpus, descendants=True)
                attempt.pinned = cpus

    def dismiss_idle(self, is_needed: Callable[[str], bool]) -> None:
        """In a matrix, a finished stack's parents would otherwise keep their memory to the end."""
        # The last two stacks stay, as an A/B comparison goes back and forth between them.
        for stack in list(self._recent_stacks)[:-2]:
            for family, parent in list(self._parents.items()):
                if family.stack == stack and not is_needed(stack) and not self._children(parent):
                    self._dismiss(family)

    def _dismiss(self, family: Family) -> Parent:
        parent = self._parents.pop(family)
        self._selector.unregister(parent.socket)
        parent.dismiss()
        self._dismissed.append(parent)
        return parent

    def close(self) -> None:
        self.abort(lambda _: True, "the command was stopped")
        for parent in self._dismissed:
            parent.wait()
        self._selector.close()
