import json
import tempfile
from pathlib import Path

import pytest

from inductor_rig.results.runs import Plan, Run
from support.simulated import alive, gpus, job, resources, run_all


def outcomes(jobs, results):
    return {each.job.model: each for each in Run(Path(), Plan(tuple(jobs)), tuple(results)).outcomes}


def log_of(result):
    return Path("run", result.log).read_bytes()


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_each_misbehaving_job_gets_its_verdict_and_the_others_finish(monkeypatch, start):
    monkeypatch.setenv("INDUCTOR_RIG_START", start)
    jobs = [
        job("segfault", ["segfault"]),
        job("exit", ["leave", 0]),
        job("hang", ["hang"], timeout=1),
        job("flood", ["flood", 50]),
        job("endless flood", ["flood", 10**9], timeout=1),
        job("../honest"),
    ]

    found = {name: each.result for name, each in outcomes(jobs, run_all(jobs, resources(gpus(2)))).items()}

    assert {name: (each.status, each.reason) for name, each in found.items()} == {
        "segfault": ("crashed", "killed by SIGSEGV"),
        "exit": ("crashed", "exited with code 0 without a verdict"),
        "hang": ("timeout", "no verdict within 1 s"),
        "flood": ("pass", ""),
        "endless flood": ("timeout", "no verdict within 1 s"),
        "../honest": ("pass", ""),
    }
    assert b"in segfault" in log_of(found["segfault"])
    assert b"in hang" in log_of(found["hang"])
    assert b"in flood" in log_of(found["endless flood"])
    flood = log_of(found["flood"])
    assert flood.startswith(b"the first line") and b"the last line" in flood and len(flood) < 1 << 20
    assert Path(found["../honest"].log).parent == Path(found["hang"].log).parent
    assert found["flood"].details.other["preloaded"] == (start == "fork")


def test_nothing_that_a_job_started_outlives_the_command(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    jobs = [
        job("hang", ["spawn", str(tmp_path / "a")], ["hang"], timeout=0.5),
        job("daemon", ["spawn", str(tmp_path / "b"), True]),
    ]
    run_all(jobs, resources(gpus(1)))
    assert not [pid for name in "ab" for pid in (tmp_path / name).read_text().split() if alive(pid)]
    assert not list(tmp_path.glob("inductor-rig-*"))


@pytest.mark.parametrize("trouble", [["fail", "OOM"], ["fail", "eager_1st_run_OOM"], ["killed"]])
def test_running_out_of_memory_is_retried_alone_before_it_is_blamed(trouble):
    neighbours = [job(f"m{n}", ["compute", 0.3]) for n in range(3)]
    jobs = [job("squeezed", ["unless_alone", *trouble], ["compute", 0.1]), job("huge", trouble), *neighbours]

    results = run_all(jobs, resources(gpus(1)))

    found = outcomes(jobs, results)
    assert [each.void for each in found["squeezed"].attempts] == [True, False]
    assert (found["squeezed"].result.status, found["squeezed"].flaky) == ("pass", False)
    assert found["huge"].result.status == ("crashed" if trouble == ["killed"] else trouble[1])
    retry = found["squeezed"].result
    others = [each for each in results if each is not retry]
    assert all(each.finished <= retry.started or each.started >= retry.finished for each in others)


def test_a_dead_fork_parent_is_replaced_and_no_job_is_blamed(tmp_path):
    jobs = [
        job("killer", ["once", str(tmp_path / "once"), "kill_parent"]),
        job("bystander", ["compute", 0.5]),
    ]
    found = outcomes(jobs, run_all(jobs, resources(gpus(1))))
    for each in found.values():
        assert [attempt.status for attempt in each.attempts] == ["infra_error", "pass"]
        assert each.attempts[0].reason == "the fork server died"


def test_a_job_that_always_takes_its_parent_down_ends_without_a_verdict():
    jobs = [job("killer", ["kill_parent"]), job("bystander", ["compute", 0.5])]
    found = outcomes(jobs, run_all(jobs, resources(gpus(1))))
    assert (found["killer"].result.status, found["bystander"].result.status) == ("infra_error", "pass")


def test_when_preloading_crashes_jobs_start_as_new_interpreters(tmp_path):
    (tmp_path / "crashing.py").write_text("import os\nprint('no fork for me', flush=True)\nos.abort()")
    [result] = run_all([job("m", preload=("crashing",))], resources(gpus(1)), PYTHONPATH=str(tmp_path))
    assert result.status == "pass"
    assert b"no fork for me" in log_of(result)


def test_a_sick_gpu_is_retired_and_its_jobs_run_elsewhere(tmp_path):
    (sick := tmp_path / "sick").mkdir()
    jobs = [job("unlucky", ["once", str(tmp_path / "once"), "poison_gpu"], seconds=9)]
    jobs += [job(f"m{n}", ["compute", 0.3]) for n in range(8)]

    results = run_all(jobs, resources(gpus(2)), SICK_GPUS=str(sick))

    found = outcomes(jobs, results)
    assert {(each.result.status, len(each.counted_attempts)) for each in found.values()} == {("pass", 1)}
    first, second = found["unlucky"].attempts
    assert (first.gpu, first.void, second.gpu) == ("cuda:0", True, "cuda:1")
    assert first.reason.startswith("cuda:0 is sick and was retired: RuntimeError: CUDA error")


def test_a_check_that_began_before_the_gpu_went_wrong_does_not_clear_it(tmp_path):
    (sick := tmp_path / "sick").mkdir()
    started, looked = tmp_path / "started", tmp_path / "looked"

    def wait_for_file(path):
        return ["execute", f"while not Path('{path}').exists(): time.sleep(0.02)"]

    jobs = [
        job("crashing", wait_for_file(started), ["segfault"]),
        job("unlucky", ["execute", f"Path('{started}').touch()"], wait_for_file(looked), ["poison_gpu"]),
    ]
    slow_check = f"if Path('{started}').exists(): Path('{looked}').touch(); time.sleep(2)"
    steps = json.dumps([["execute", slow_check]])

    found = outcomes(jobs, run_all(jobs, resources(gpus(1)), SICK_GPUS=str(sick), CHECK_STEPS=steps))

    assert [found[name].result.status for name in ("crashing", "unlucky")] == ["crashed", "infra_error"]


def test_a_device_error_on_a_healthy_gpu_is_the_models(tmp_path):
    jobs = [job("bad", ["fail", "fail_to_run", "CUDA error: an illegal memory access"]), job("next")]
    found = outcomes(jobs, run_all(jobs, resources(gpus(1), jobs=1), SICK_GPUS=str(tmp_path)))
    assert (found["bad"].result.status, found["next"].result.status) == ("fail_to_run", "pass")


def test_with_no_healthy_gpu_the_rest_have_no_verdict(tmp_path):
    jobs = [job("unlucky", ["poison_gpu"], seconds=9), job("next")]
    found = outcomes(jobs, run_all(jobs, resources(gpus(1), jobs=1), SICK_GPUS=str(tmp_path)))
    assert {(each.result.status, each.result.reason) for each in found.values()} == {
        ("infra_error", "no healthy GPU is left")
    }
