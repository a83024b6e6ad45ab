"""Running attempts in their stacks' fork servers, and turning whatever happens into results."""

import os
import selectors
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from inductor_rig.devices.discovery import torch_device
from inductor_rig.devices.gpus import CPU, Gpu, Machine
from inductor_rig.engine.attempt import Attempt
from inductor_rig.engine.command_lines import plain_interpreter
from inductor_rig.engine.forkserver import ForkServer, kill_group, pin
from inductor_rig.engine.workspace import Workspace
from inductor_rig.results.records import PERFORMANCE, Job, Result
from inductor_rig.results.settings import ResourceEstimate
from inductor_rig.stacks.environment import Environment
from inductor_rig.suites.launch import CONTEXT_MEMORY, Launch
from inductor_rig.worker.details.protocol import Usage
from inductor_rig.worker.protocol import ProcessEnded, ProcessStarted, ServerReady

_SECONDS_TO_PRELOAD = 300


@dataclass(frozen=True)
class ForkServerKey:
    """The jobs that one fork server can serve."""

    stack: str
    gpu: Gpu
    times_processor: bool
    variables: tuple[tuple[str, str], ...]
    """The user's and the compile mode's, which torch reads on import. So the fork server must have them."""
    packages: str | None
    """Jobs with packages of their own cannot be forked from a server that has imported the stack's."""

    @classmethod
    def of(cls, job: Job, launch: Launch, gpu: Gpu) -> "ForkServerKey":
        times_processor = gpu.device == CPU and job.config.scenario == PERFORMANCE
        variables = tuple({**launch.import_variables, **job.settings.variables}.items())
        return cls(job.config.stack, gpu, times_processor, variables, launch.packages)


@dataclass(frozen=True)
class FinishedAttempt:
    attempt: Attempt
    result: Result
    seconds: float
    memory: int = 0
    cpu_seconds: float = 0.0
    process_goes_on: bool = False
    """With the next job of its batch."""

    @property
    def usage(self) -> Usage:
        """What the job has used. `seconds` leaves out every wait for the GPU and its memory."""
        return Usage(
            seconds=round(self.seconds, 3),
            cpu_seconds=round(self.cpu_seconds, 3),
            waited_for_memory=round(self.attempt.waited_for_memory, 3),
            memory=self.memory,
        )

    @property
    def seconds_in_slot(self) -> float:
        """Its duration with its waits for timed sections, which the next run will have too."""
        elapsed = (self.result.finished or 0) - (self.result.started or 0) if self.result.started else 0
        return max(self.seconds, elapsed - self.attempt.waited_for_memory)

    @property
    def estimate(self) -> ResourceEstimate:
        """What the attempt turned out to take."""
        details = self.result.details
        peak, kept = details.gpu_memory, details.kept_gpu_memory
        return ResourceEstimate(
            self.seconds_in_slot,
            self.memory,
            peak + CONTEXT_MEMORY if peak else self.attempt.estimate.gpu_memory,
            sum(kept) // len(kept) + CONTEXT_MEMORY if kept else 0,
        )


class Processes:
    def __init__(
        self, environments: Mapping[str, Environment], machine: Machine, workspace: Workspace
    ) -> None:
        self.attempts: dict[int, Attempt] = {}
        self.start_up_seconds: float | None = None
        """How long the latest fork server took to be ready."""
        self._environments = environments
        self._machine = machine
        self._workspace = workspace
        self._selector = selectors.DefaultSelector()
        self._servers: dict[ForkServerKey, ForkServer] = {}
        self._recent_stacks: dict[str, None] = {}
        self._stopped: list[ForkServer] = []
        self._preloads: defaultdict[tuple[str, str | None], dict[str, None]] = defaultdict(dict)
        self._use_inductor: set[str] = set()
        self._cannot_fork: dict[str, str] = {}
        """By stack, why preloading failed."""
        self._cpus: frozenset[int] | None = None
        self._ended: list[FinishedAttempt] = []

    @property
    def busy(self) -> bool:
        return bool(self.attempts or self._ended)

    def expect(self, job: Job, launch: Launch) -> None:
        """Have the fork servers that start from now on preload what this job imports."""
        modules = dict.fromkeys((*launch.imports, *launch.preload))
        self._preloads[job.config.stack, launch.packages].update(modules)
        if launch.uses_inductor:
            self._use_inductor.add(job.config.stack)

    def server_for(self, server_key: ForkServerKey) -> ForkServer:
        self._recent_stacks.pop(server_key.stack, None)
        self._recent_stacks[server_key.stack] = None
        if server_key not in self._servers:
            is_spawning_asked = os.environ.get("INDUCTOR_RIG_START") == "spawn"
            forks = not is_spawning_asked and server_key.stack not in self._cannot_fork
            preload = {
                "imports": [*self._preloads[server_key.stack, server_key.packages]],
                "packages": server_key.packages,
                "cores": self._machine.cores,
                "device": torch_device(server_key.gpu.device),
                "warm_up": server_key.stack in self._use_inductor,
            }
            log = self._workspace.root / f"server-{len(self._servers)}-{time.monotonic_ns()}.log"
            python = plain_interpreter(self._environments[server_key.stack].python)
            server = self._servers[server_key] = ForkServer(
                python, self._variables(server_key), preload if forks else None, log
            )
            self._selector.register(server.socket, selectors.EVENT_READ, partial(self._listen, server_key))
            if self._cpus:
                pin(server.pid, self._cpus, descendants=False)
        return self._servers[server_key]

    def _variables(self, server_key: ForkServerKey) -> dict[str, str]:
        environment = self._environments[server_key.stack]
        # OpenMP sees neither a cgroup's quota nor that the cores are shared, where spinning only steals them.
        threads = min(self._machine.cores, len(self._machine.cpu_groups))
        defaults = (
            {"OMP_NUM_THREADS": str(threads)}
            if server_key.times_processor
            else {"OMP_WAIT_POLICY": "PASSIVE"}
        )
        ours = self._workspace.server_variables(environment.record)
        merged = {
            **defaults,
            **environment.variables,
            **dict(server_key.variables),
            **ours,
            **server_key.gpu.mask,
        }
        variables = {name: value for name, value in merged.items() if value is not None}
        return variables | self._workspace.compiler_scripts(environment.record, variables)

    def start(self, attempt: Attempt) -> None:
        self.attempts[attempt.number] = attempt
        attempt.server = self.server_for(ForkServerKey.of(attempt.request.job, attempt.launch, attempt.gpu))
        if attempt.server.ready:
            self._fork(attempt, attempt.server)

    def _fork(self, attempt: Attempt, server: ForkServer) -> None:
        if reason := self._cannot_fork.get(attempt.request.job.config.stack):
            attempt.note(f"started as a new interpreter, because preloading failed:\n{reason}")
        attempt.pinned = self._cpus
        attempt.start(server)
        for descriptor in attempt.readers:
            self._selector.register(
                descriptor, selectors.EVENT_READ, partial(self._read, attempt, descriptor)
            )

    def wait(self, seconds: float) -> list[FinishedAttempt]:
        """Serve the processes for a moment, and give the attempts that have ended."""
        for key, _ in self._selector.select(0 if self._ended else seconds):
            # An earlier event of this batch may have ended the attempt, and its descriptor been reused.
            if self._selector.get_map().get(key.fd) is key:
                key.data()
        for attempt in self.attempts.values():
            attempt.enforce_deadline()
        for server_key, server in list(self._servers.items()):
            if not server.ready and time.monotonic() - server.began > _SECONDS_TO_PRELOAD:
                self._handle_death(server_key)
        ended, self._ended = self._ended, []
        return ended

    def _read(self, attempt: Attempt, descriptor: int) -> None:
        if attempt.read(descriptor) is None:
            self._selector.unregister(descriptor)

    def _listen(self, server_key: ForkServerKey) -> None:
        server = self._servers[server_key]
        for event in server.events():
            match event:
                case ServerReady():
                    server.ready = True
                    self.start_up_seconds = time.monotonic() - server.began
                    for attempt in self._attempts_of(server):
                        self._fork(attempt, server)
                case ProcessStarted(job, pid):
                    self.attempts[job].has_started(pid)
                case ProcessEnded(job):
                    self._end(self.attempts[job], event)
                case None:
                    self._handle_death(server_key)

    def _attempts_of(self, server: ForkServer) -> list[Attempt]:
        return [attempt for attempt in self.attempts.values() if attempt.server is server]

    def _handle_death(self, server_key: ForkServerKey) -> None:
        server = self._servers[server_key]
        log_ending = server.log_ending()
        if server.forks and not server.ready:
            self._stop_server(server_key)
            self._cannot_fork[server_key.stack] = log_ending or "the fork server ended without a word"
            for attempt in self._attempts_of(server):
                self.start(attempt)
        else:
            for attempt in self._attempts_of(server):
                attempt.note(log_ending)
            self.abort(lambda key: key == server_key, "the fork server died")

    def abort(self, chosen: Callable[[ForkServerKey], bool], infra_error: str) -> None:
        """End the chosen fork servers, and their attempts without blaming the jobs."""
        for server_key in [key for key in self._servers if chosen(key)]:
            for attempt in self._attempts_of(self._stop_server(server_key)):
                if attempt.pid:
                    kill_group(attempt.pid)
                self._end(attempt, None, infra_error)

    def _end(self, attempt: Attempt, ended: ProcessEnded | None, infra_error: str = "") -> None:
        for descriptor in attempt.readers:
            if descriptor in self._selector.get_map():
                self._selector.unregister(descriptor)
        del self.attempts[attempt.number]
        result = attempt.finish(ended.code if ended else None, infra_error)
        memory, cpu_seconds = (ended.memory, ended.cpu_seconds) if ended else (0, 0.0)
        self._ended.append(FinishedAttempt(attempt, result, attempt.seconds, memory, cpu_seconds))

    def confine(self, cpus: frozenset[int]) -> None:
        """Keep everything that is not being timed on `cpus`."""
        if cpus != self._cpus:
            self._cpus = cpus
            for server in self._servers.values():
                pin(server.pid, cpus, descendants=False)
        for attempt in self.attempts.values():
            if attempt.pid and attempt.pinned != cpus and attempt.hold not in ("alone", "waiting"):
                pin(attempt.pid, cpus, descendants=True)
                attempt.pinned = cpus

    def stop_idle(self, is_needed: Callable[[str], bool]) -> None:
        """Stop idle fork servers, as those of a finished stack would keep their memory to the end."""
        # The last two stacks stay, as an A/B comparison goes back and forth between them.
        for stack in list(self._recent_stacks)[:-2]:
            for server_key, server in list(self._servers.items()):
                if server_key.stack == stack and not is_needed(stack) and not self._attempts_of(server):
                    self._stop_server(server_key)

    def _stop_server(self, server_key: ForkServerKey) -> ForkServer:
        server = self._servers.pop(server_key)
        self._selector.unregister(server.socket)
        server.stop()
        self._stopped.append(server)
        return server

    def close(self) -> None:
        self.abort(lambda _: True, "the command was stopped")
        for server in self._stopped:
            server.wait()
        self._selector.close()
