"""Single rounds of the scheduler, and recorded runs replayed through it. No process is started."""

import itertools
import runpy
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from inductor_rig.devices.gpus import Machine
from inductor_rig.devices.leases import CommandLeases, Lease
from inductor_rig.engine.capacity import Capacity
from inductor_rig.engine.job_lease import JobLease
from inductor_rig.engine.queue import JobRequest, Queue, QueueEntry
from inductor_rig.engine.scheduler import SchedulingRound
from inductor_rig.results.settings import ResourceEstimate
from inductor_rig.suites.launch import GIB
from support.simulated import gpus, job

ROOT = Path(__file__).parents[2]
GPUS = gpus(1, memory=100 * GIB)


def running(held, computing=None, compiling=None, left=50, memory=1, waiting=None):
    sizes = (GIB * (size or held) for size in (computing, compiling))
    return JobLease(Lease("GPU-0", memory * GIB, held * GIB), *sizes, left, waiting)


def round_with(leases, cores=8):
    machine = Machine("test", "Test", cores, 100 * GIB, tuple(frozenset([cpu]) for cpu in range(cores)))
    own = CommandLeases(leases=[each.held for each in leases])
    return SchedulingRound(Capacity(machine, own, [], None, {}), leases)


def started(leases, cores=8, **waiting):
    """Each waiting job is its seconds, and its GB on the host, computing and compiling. 92 GB are usable."""
    queue = Queue()
    for name, (seconds, *sizes) in waiting.items():
        estimate = ResourceEstimate(seconds, *(size * GIB for size in sizes))
        queue.add([QueueEntry(JobRequest(job(name)), estimate, Path())])
    scheduling = round_with(leases, cores)
    scheduling.grants(GPUS)
    return [entry.request.job.model for entry, _, _ in scheduling.placements(queue, lambda _: list(GPUS))]


def test_only_jobs_that_cannot_delay_a_large_one_overtake_it():
    waiting = {
        "large": (100, 1, 80, 80),
        "would delay it": (90, 1, 20, 20),
        "fits beside it": (80, 1, 10, 10),
        "no longer does": (70, 1, 10, 10),
        "ends in time": (30, 1, 20, 20),
    }
    assert started([running(40, left=50)], **waiting) == ["fits beside it", "ends in time"]


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_one_of_three_waiting_commands_starts_on_an_idle_host(order):
    machine, now = Machine("test", "Test", 2, 100 * GIB, (frozenset([0]), frozenset([1]))), time.time()
    commands = [
        CommandLeases(starved_since=now - 3, starved_of=["GPU-0"], written=now + 60),
        CommandLeases(waiting_since=now - 2, written=now + 60),
        CommandLeases(starved_since=now - 1, starved_of=["GPU-0"], written=now + 60),
    ]

    def starts(own):
        capacity = Capacity(machine, own, [other for other in commands if other is not own], None, {})
        if capacity.has_turn() and capacity.gpu_for(GIB, GIB, GPUS):
            return True
        capacity.note_starving(GPUS)
        return False

    assert any(starts(commands[index]) for index in order * 3)


def test_the_hosts_memory_is_reserved_too():
    waiting = {"large": (100, 80, 1, 1), "would delay it": (90, 20, 1, 1), "ends in time": (30, 20, 1, 1)}
    assert started([running(1, memory=40)], **waiting) == ["ends in time"]


def test_nothing_overtakes_once_the_job_in_the_way_is_overdue():
    assert started([running(40, left=0)], large=(100, 1, 80, 80), short=(1, 1, 20, 20)) == []


def test_a_core_is_kept_for_a_job_that_only_waits_for_a_neighbour_to_compile_again():
    waiting = {"large": (100, 1, 60, 5), "a": (10, 1, 2, 1), "b": (9, 1, 2, 1)}
    assert started([running(40, compiling=5)], cores=3, **waiting) == ["a"]


def test_a_compiling_job_keeps_the_room_to_compute_again():
    compiling = running(10, computing=80)
    assert started([compiling], heavy=(20, 1, 30, 20), light=(10, 1, 30, 5)) == ["light"]


def test_running_jobs_get_memory_before_new_ones_and_the_oldest_request_first():
    older, newer = running(5, computing=60, waiting=1.0), running(5, computing=50, waiting=2.0)
    assert started([newer, older], small=(10, 1, 5, 1)) == []
    assert (older.held.gpu_memory, newer.held.gpu_memory) == (60 * GIB, 5 * GIB)


def test_a_request_that_does_not_fit_is_granted_only_when_nothing_else_can_go_on():
    first, second = running(40, computing=70, waiting=1.0), running(40, computing=60)
    assert round_with([first, second]).grants(GPUS) == []
    second.waiting_since = 2.0
    assert round_with([first, second]).grants(GPUS) == [second]
    assert round_with([first, second]).grants(GPUS) == []


@pytest.fixture(scope="module")
def replay():
    return SimpleNamespace(**runpy.run_path(str(ROOT / "scripts" / "replay.py")))


@pytest.mark.parametrize("gpu_count", [1, 4])
def test_the_recorded_nightly_ends_within_a_tenth_of_its_bound(replay, gpu_count):
    found = replay.replay(replay.recordings(replay.NIGHTLY, "learnt"), gpu_count, replay.H100)
    assert len(set(found.finished)) == 180
    assert found.bound <= found.seconds <= 1.1 * found.bound
    assert found.fullest < 1


def test_the_recorded_timed_training_jobs_all_compile_side_by_side(replay):
    recorded = replay.recordings(replay.NIGHTLY.with_name("timed-training"), "learnt")
    found = replay.replay(recorded, 1, replay.H100)
    assert (found.most_compiling, len(found.finished)) == (7, 7)
    assert found.fullest < 1
