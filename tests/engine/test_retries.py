"""Whose fault a failure is, by what a real worker process printed."""

from pathlib import Path

import pytest

from inductor_rig.devices.machine import kills_at_memory_limit
from inductor_rig.engine import attempt
from support.simulated import gpus, job, resources, run_all

SURVIVED = "Not caching the fonts: [Errno 30] Read-only file system: '/usr/share/fonts'"
LOGGED = """
import traceback
try:
    raise BlockingIOError(11, "Resource temporarily unavailable")
except OSError:
    traceback.print_exc()
"""
WRAPPED = """
try:
    raise OSError(28, "No space left on device")
except OSError as error:
    raise RuntimeError("the backend failed") from error
"""
IN_A_CHILD = "subprocess.check_call(['cp', sys.executable, '/dev/full'])"


def abort(*lines):
    return [*(["say", line] for line in lines), ["execute", "os.abort()"]]


def statuses(steps_by_model, **settings):
    jobs = [job(model, *steps, **settings) for model, steps in steps_by_model.items()]
    return {
        result.job.model: result.status for result in run_all(jobs, resources(gpus(1))) if not result.void
    }


def test_an_error_that_a_job_survived_does_not_excuse_its_failure():
    bug = ["execute", "raise AssertionError('wrong stride')"]
    assert statuses(
        {
            "printed": [["say", SURVIVED], bug],
            "logged": [["execute", LOGGED], bug],
            "segfault": [["execute", LOGGED], ["segfault"]],
            "assertion": abort(SURVIVED, "Casting.h:566: Assertion `isa<To>(Val)' failed."),
        }
    ) == {"printed": "fail_to_run", "logged": "fail_to_run", "segfault": "crashed", "assertion": "crashed"}
    assert statuses({"hang": [["say", SURVIVED], ["hang"]]}, timeout=1) == {"hang": "timeout"}


@pytest.mark.parametrize(
    "steps",
    [
        [["execute", WRAPPED]],
        [["execute", IN_A_CHILD]],
        [["say", "libgomp: Thread creation failed: Resource temporarily unavailable"], ["leave", 1]],
        abort(
            "terminate called after throwing an instance of 'c10::Error'", "what(): Too many open files", "#0"
        ),
    ],
)
def test_an_error_that_led_to_the_failure_does(steps):
    assert statuses({"m": steps}) == {"m": "infra_error"}


@pytest.mark.parametrize(
    ("membership", "limit", "events"),
    [
        ("0::/", "memory.max", "memory.events"),
        ("4:memory:/docker/a", "memory/memory.limit_in_bytes", "memory/memory.oom_control"),
    ],
)
def test_a_kill_at_the_containers_memory_limit_is_the_machines(monkeypatch, membership, limit, events):
    """The control group is a stand-in, whose count the job raises as the kernel would."""
    root = Path("root").resolve()
    limit, events = (root / "sys/fs/cgroup" / name for name in (limit, events))
    files = {
        root / "proc/self/cgroup": membership,
        limit: str(2**29),
        events: "oom_kill_disable 0\noom_kill 7",
    }
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    monkeypatch.setattr(attempt, "kills_at_memory_limit", lambda: kills_at_memory_limit(root))
    count = (
        f"n = int(open('{events}').read().split()[-1]); open('{events}', 'w').write(f'oom_kill {{n + 1}}')"
    )

    assert statuses({"m": [["execute", count], ["killed"]]}) == {"m": "infra_error"}
    killed_child = "import subprocess; subprocess.run('kill -9 $$', shell=True, check=True)"
    assert statuses({"m": [["execute", count], ["execute", killed_child]]}) == {"m": "infra_error"}
    assert statuses({"m": [["killed"]]}) == {"m": "crashed"}
    assert statuses({"m": [["execute", count], ["segfault"]]}) == {"m": "crashed"}
    assert statuses({"m": [["execute", count], ["execute", "1 / 0"]]}) == {"m": "fail_to_run"}
    limit.write_text(str(2**63 - 4096))
    assert kills_at_memory_limit(root) == 0
