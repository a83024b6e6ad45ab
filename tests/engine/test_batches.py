"""Many jobs to a process, on the real engine with simulated jobs."""

from itertools import pairwise
from pathlib import Path

import pytest

from inductor_rig.engine.queue import JobRequest, Queue, QueueEntry
from inductor_rig.results.records import Outcome
from inductor_rig.results.settings import ResourceEstimate
from support.simulated import gpus, job, resources, run_all

POLLUTE = ["execute", "sys.polluted = True"]
VICTIM = ["execute", "assert not hasattr(sys, 'polluted'), 'polluted'"]
SPOIL_GPU = """
def synchronize():
    raise RuntimeError("CUDA error: an illegal memory access was encountered")
cuda = SimpleNamespace(is_initialized=lambda: True, synchronize=synchronize)
sys.modules["torch"] = SimpleNamespace(cuda=cuda)
"""


def cases(count=12, batch="file", timeout=60, **steps):
    """Jobs named t0, t1 and so on, of which some have steps."""
    names = [f"t{number}" for number in range(count)]
    return [job(name, *steps.get(name, ()), batch=batch, timeout=timeout, seconds=0.1) for name in names]


def outcomes_of(jobs, cores=1):
    results = run_all(jobs, resources(gpus(1), cores=cores))
    return {
        each.model: Outcome(each, tuple(result for result in results if result.job == each)) for each in jobs
    }


def pid(outcome):
    return outcome.result.details.other["pid"]


def not_passed(outcomes):
    return {name: each.result.status for name, each in outcomes.items() if each.result.status != "pass"}


def test_a_process_runs_one_batch_and_each_job_has_one_result():
    others = [job(f"other{number}", batch="other", seconds=0.1) for number in range(3)]
    outcomes = outcomes_of([*cases(), *others, job("own")])
    assert not_passed(outcomes) == {}
    assert {len(each.attempts) for each in outcomes.values()} == {1}
    assert len({pid(outcomes[f"t{number}"]) for number in range(12)}) == 1
    assert len(set(map(pid, outcomes.values()))) == 3


@pytest.mark.parametrize(
    ("step", "status"),
    [
        (["segfault"], "crashed"),
        (["leave", 0], "crashed"),
        (["hang"], "timeout"),
        (["execute", SPOIL_GPU], "fail_to_run"),
        (["fail", "fail_accuracy"], "fail_accuracy"),
    ],
)
def test_a_job_is_blamed_alone_after_it_has_failed_in_a_new_process(step, status):
    outcomes = outcomes_of(cases(timeout=2, t4=[step]))
    assert not_passed(outcomes) == {"t4": status}
    in_batch, alone = outcomes.pop("t4").attempts
    assert (in_batch.void, in_batch.details.neighbours, alone.void) == (True, 4, False)
    assert {len(each.attempts) for each in outcomes.values()} == {1}


def test_the_failure_of_a_processs_first_job_needs_no_confirmation():
    outcomes = outcomes_of(cases(t0=[["fail", "fail_accuracy"]]))
    assert [attempt.void for attempt in outcomes["t0"].attempts] == [False]


def test_a_job_that_fails_only_after_a_neighbour_passes_and_names_it():
    outcomes = outcomes_of(cases(t2=[POLLUTE], t9=[VICTIM]))
    assert not_passed(outcomes) == {}
    result = outcomes["t9"].result
    assert result.details.fails_after == ["t2"]
    assert result.reason == "it passes alone, and fails only after t2: AssertionError: polluted"


def test_a_failure_that_comes_and_goes_counts(tmp_path):
    outcomes = outcomes_of(cases(t5=[["once", str(tmp_path / "marker"), "fail", "fail_accuracy"]]))
    assert not_passed(outcomes) == {"t5": "fail_accuracy"}
    assert outcomes["t5"].flaky


def test_a_failure_counts_if_the_job_is_skipped_alone():
    dependent = ["execute", "fail(job, 'test_failed' if job.has_neighbours else 'test_skipped')"]
    assert not_passed(outcomes_of(cases(t5=[dependent]))) == {"t5": "test_failed"}


def test_a_process_that_fails_job_after_job_is_replaced():
    outcomes = outcomes_of(cases(t0=[POLLUTE], **{f"t{number}": [VICTIM] for number in range(1, 12)}))
    assert not_passed(outcomes) == {}
    assert [name for name, each in outcomes.items() if len(each.attempts) > 1] == ["t1", "t2"]


def test_only_a_job_that_failed_has_a_log_and_it_holds_its_own_output():
    steps = {f"t{number}": [["say", f"from t{number}."]] for number in range(12)}
    steps["t7"].append(["fail", "fail_accuracy"])
    outcomes = outcomes_of(cases(**steps))
    logs = sorted(Path("run").rglob("*.log"))
    assert [log.name for log in logs] == ["t7.1.log", "t7.2.log"]
    assert {log.read_text().partition("\n")[0] for log in logs} == {"from t7."}
    assert outcomes["t6"].result.log == ""


def test_each_job_has_its_whole_timeout():
    steps = {f"t{number}": [["compute", 0.6]] for number in range(5)}
    assert not_passed(outcomes_of(cases(5, timeout=2, **steps))) == {}


def test_a_child_that_a_job_forked_takes_no_job():
    outcomes = outcomes_of(cases(t3=[["execute", "os.fork() and os.wait()"]]))
    assert not_passed(outcomes) == {}
    assert len(set(map(pid, outcomes.values()))) == 1


def test_the_longest_jobs_of_earlier_runs_go_first():
    jobs = cases(t9=[["compute", 1]])
    outcomes_of(jobs)
    outcomes = outcomes_of(jobs)
    assert min(outcomes, key=lambda name: outcomes[name].result.started) == "t9"


def most_at_once(outcomes):
    results = [each.result for each in outcomes]
    middles = [(each.started + each.finished) / 2 for each in results]
    return max(
        sum(each.started + 0.05 < middle < each.finished - 0.05 for each in results) for middle in middles
    )


def sized(name, seconds, gibibytes, on_host=1):
    return job(
        name,
        ["execute", "import time; time.sleep(0.5)"],
        batch="file",
        seconds=seconds,
        card_memory=gibibytes << 30,
        memory=on_host << 30,
    )


def test_a_process_gives_back_the_gpu_memory_of_a_large_job():
    small = [sized(f"small{number}", 1, 1) for number in range(12)]
    outcomes = outcomes_of([sized("large", 2, 73), *small], cores=3)
    assert (not_passed(outcomes), most_at_once(outcomes.values())) == ({}, 3)


def test_a_process_gives_back_the_host_memory_of_a_large_job():
    small = [sized(f"small{number}", 1, 1, on_host=50) for number in range(12)]
    outcomes = outcomes_of([sized("large", 2, 1, on_host=200), *small], cores=3)
    assert (not_passed(outcomes), most_at_once(outcomes.values())) == ({}, 3)


def test_a_process_waits_for_the_gpu_memory_of_a_larger_job():
    small = [sized(f"small{number}", 2, 1) for number in range(3)]
    large = [sized(f"large{number}", 1, 50) for number in range(4)]
    outcomes = outcomes_of([*small, *large], cores=3)
    assert not_passed(outcomes) == {}
    began = sorted(outcomes[each.model].result.started for each in large)
    assert min(later - earlier for earlier, later in pairwise(began)) >= 0.5


def entry(name, batch, seconds):
    return QueueEntry(JobRequest(job(name, batch=batch)), ResourceEstimate(seconds), Path())


def test_a_process_makes_way_for_a_job_that_would_otherwise_end_last():
    queue, short = Queue(), [entry(f"short{number}", "a", 1) for number in range(200)]
    queue.add([*short, entry("long", "b", 30)])
    taken = list(iter(lambda: queue.take_from(short[0].batch, slots=2), None))
    assert taken == short[: len(taken)]
    assert 60 <= queue.seconds <= 120
    assert queue.take(lambda _: "anywhere")[0].request.job.model == "long"


def test_removing_the_first_of_a_batch_removes_all_of_it():
    queue = Queue()
    queue.add([entry("a1", "a", 1), entry("a2", "a", 2), entry("b", "b", 1)])
    removed = queue.remove(lambda waiting: waiting.batch[1] == "a")
    assert {each.request.job.model for each in removed} == {"a1", "a2"}
    assert (len(queue), queue.seconds) == (1, 1)
