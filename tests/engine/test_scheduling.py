import time
from collections import Counter
from dataclasses import replace

import pytest

from inductor_rig.devices.discovery import select_gpus
from inductor_rig.devices.gpus import Machine
from inductor_rig.devices.leases import CommandLeases, Lease
from inductor_rig.engine.capacity import Capacity
from inductor_rig.engine.queue import JobRequest, Queue, QueueEntry
from inductor_rig.results.settings import ResourceEstimate
from inductor_rig.suites.launch import GIB
from support.gpus import simulate_gpus
from support.simulated import gpus, job, most_at_once, resources, run_all


def test_four_gpus_share_one_queue_and_each_takes_several_jobs():
    results = run_all([job(f"m{n}", ["compute", 0.6]) for n in range(16)], resources(gpus(4), cores=8))

    assert sorted(each.job.model for each in results) == sorted(f"m{n}" for n in range(16))
    assert {each.status for each in results} == {"pass"}
    assert len({each.details.other["pid"] for each in results}) == 16
    assert 4 < most_at_once(results) <= 8
    for index in range(4):
        on_gpu = [each for each in results if each.gpu == f"cuda:{index}"]
        assert most_at_once(on_gpu) == 2
        assert {each.details.other["masks"]["CUDA_VISIBLE_DEVICES"] for each in on_gpu} == {f"GPU-{index}"}


@pytest.mark.parametrize(
    ("device", "parts", "inherited", "expected"),
    [
        (
            "cuda",
            0,
            {"CUDA_VISIBLE_DEVICES": "5,4,3,2"},
            lambda simulated: [simulated.uuid(n) for n in (5, 4, 3, 2)],
        ),
        ("rocm", 0, {"ROCR_VISIBLE_DEVICES": "2,3,4,5"}, lambda simulated: ["2", "3", "4", "5"]),
        ("xpu", 2, {"ZE_AFFINITY_MASK": "4,5,6,7"}, lambda simulated: ["4", "5", "6", "7"]),
        (
            "xpu",
            2,
            {"ZE_FLAT_DEVICE_HIERARCHY": "COMPOSITE", "ZE_AFFINITY_MASK": "1.0,1.1,3.0,3.1"},
            lambda simulated: ["1.0", "1.1", "3.0", "3.1"],
        ),
    ],
)
def test_each_job_sees_one_gpu_of_the_inherited_mask(
    monkeypatch, tmp_path, device, parts, inherited, expected
):
    simulated = simulate_gpus(monkeypatch, tmp_path, device, count=6, parts=parts)
    for name, value in inherited.items():
        monkeypatch.setenv(name, value)
    jobs = [job(f"m{n}", ["compute", 0.2], device=device) for n in range(4)]

    results = run_all(jobs, resources(select_gpus("0-3")))

    variable = list(inherited)[-1]
    seen = [each.details.other["masks"][variable] for each in sorted(results, key=lambda each: each.gpu)]
    assert seen == expected(simulated) or seen == [simulated.uuid(int(each)) for each in expected(simulated)]


def test_longest_goes_first_and_recorded_durations_replace_the_guesses():
    jobs = [job("slow", ["compute", 0.4], seconds=1), job("quick", ["compute", 0.01], seconds=9)]

    first = run_all(jobs, resources(gpus(1), jobs=1))
    second = run_all(jobs, resources(gpus(1), jobs=1))

    assert [each.job.model for each in first] == ["quick", "slow"]
    assert [each.job.model for each in second] == ["slow", "quick"]


def test_a_damaged_record_of_durations_is_ignored(tmp_path, monkeypatch):
    monkeypatch.setenv("INDUCTOR_RIG_HOME", str(tmp_path))
    (tmp_path / "costs.json").write_text('{"x": [1, "two"')
    assert [each.status for each in run_all([job("m")], resources(gpus(1)))] == ["pass"]


@pytest.mark.parametrize(
    ("estimate", "at_once"),
    [({"card_memory": 30 * GIB}, 2), ({"memory": 100 * GIB}, 2), ({"card_memory": 500 * GIB}, 1)],
)
def test_memory_budgets_limit_what_runs_at_once(estimate, at_once):
    results = run_all([job(f"m{n}", ["compute", 0.3], **estimate) for n in range(4)], resources(gpus(1)))
    assert len(results) == 4
    assert most_at_once(results) == at_once


def test_memory_that_a_job_gives_back_lets_the_next_one_in():
    steps = (["need_memory", GIB], ["compute", 1.0])
    results = run_all([job(f"m{n}", *steps, card_memory=60 * GIB) for n in range(2)], resources(gpus(1)))
    assert most_at_once(results) == 2


def test_memory_held_by_another_program_is_not_handed_out(monkeypatch, tmp_path):
    simulate_gpus(monkeypatch, tmp_path, count=1).set(0, used_memory=50 * GIB)
    jobs = [job(f"m{n}", ["compute", 0.3], card_memory=20 * GIB) for n in range(2)]
    assert most_at_once(run_all(jobs, resources(select_gpus("0")))) == 1


def test_a_job_that_does_not_fit_is_overtaken_but_not_starved(tmp_path):
    queue = Queue()
    queue.add(QueueEntry(JobRequest(job(f"m{n}")), ResourceEstimate(1000 - n), tmp_path) for n in range(200))

    taken = 0
    while queue.take(lambda entry: None if entry.request.job.model == "m0" else "room"):
        taken += 1

    assert taken == 64
    assert queue.take(lambda entry: "room")[0].request.job.model == "m0"


def test_only_the_job_that_would_finish_last_gets_spare_compile_threads():
    machine = Machine("test", "Test", 16, GIB, tuple(frozenset([cpu]) for cpu in range(16)))
    packed, serial = (Capacity(machine, CommandLeases(), [], limit, {}) for limit in (None, 1))
    assert [packed.compile_threads(share) for share in (1 / 200, 1 / 16, 1 / 6, 1)] == [1, 1, 5, 16]
    assert serial.compile_threads(1 / 200) == 16


def test_jobs_limits_only_its_own_command_and_keeps_no_other_from_free_cores():
    machine = Machine("test", "Test", 16, GIB, tuple(frozenset([cpu]) for cpu in range(16)))
    lease = Lease("GPU-0", 1, 1)
    limited, other = (
        CommandLeases(written=time.time()),
        CommandLeases(leases=[lease] * 5, written=time.time()),
    )
    assert Capacity(machine, limited, [other], 2, {}).has_turn()
    limited.leases = [lease] * 2
    assert not Capacity(machine, limited, [other], 2, {}).has_turn()
    assert Capacity(machine, other, [limited], None, {}).has_turn()
    limited.leases, other.leases = [lease], [lease] * 15
    assert not Capacity(machine, limited, [other], 2, {}).has_turn()


def test_timing_cores_are_whole_and_near_their_gpu():
    groups = tuple(frozenset([cpu, cpu + 8]) for cpu in range(8))
    own, elsewhere = CommandLeases(), CommandLeases(timing_cpus={"GPU-9": [3, 11]})
    capacity = Capacity(Machine("test", "Test", 16, GIB, groups), own, [elsewhere], None, {})

    capacity.set_cpus_aside(replace(gpus(1)[0], near_cpus=frozenset([0, 1, 2, 3, 8, 9, 10, 11])), gpus=2)

    assert own.timing_cpus == {"GPU-0": [2, 10]}
    assert capacity.compile_cpus == set(range(16)) - {2, 10, 3, 11}
    assert capacity.slots == 12


def test_caches_start_cold_and_jobs_share_only_their_kernels():
    jobs = [job("a"), job("b"), job("timed", scenario="performance"), JobRequest(job("retry"), cache="cold")]

    def caches(**how):
        results = run_all(jobs, resources(gpus(1), **how))
        assert len({each.details.other["cache_folder"] for each in results}) == len(jobs)
        return {each.job.model: tuple(each.details.other["kernel_folders"]) for each in results}

    first, second = caches(), caches()
    assert sorted(Counter(first.values()).values()) == [1, 1, 2]
    assert first["a"] == first["b"]
    assert not set(first.values()) & set(second.values())
    warm, again = caches(warm_cache=True), caches(warm_cache=True)
    assert [name for name in sorted(warm) if warm[name] == again[name]] == ["a", "b", "timed"]
    assert len({folder for folders in warm.values() for folder in folders}) == 2 * len(jobs)
