import ipaddress
import json
import signal
import subprocess
import time
from collections import Counter
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from inductor_rig.engine.cluster.address import Address
from inductor_rig.engine.cluster.client import ClusterClient
from inductor_rig.engine.cluster.engine import Cluster as Engine
from inductor_rig.engine.queue import JobRequest
from inductor_rig.results.journal import read_run
from inductor_rig.results.records import on_stack
from inductor_rig.stacks.lock.locked import LockedStack
from inductor_rig.stacks.lock.locking import lock
from inductor_rig.stacks.provision import provide
from inductor_rig.stacks.spec.files import load_stacks
from support.clusters import Cluster
from support.gpus import simulate_gpus
from support.packages import Repository, offer_stand_in_torch, project, stack_file
from support.simulated import COMMAND, alive, job, wait_for
from support.tool import run_tool

SUITE = """
import os, pathlib, time, torch
import neighbour

class Model0(torch.nn.Linear):
    def __init__(self):
        super().__init__(16, 16)
        # The first job to reach this host stays there until the host is killed.
        if pathlib.Path.cwd().name == "doomed":
            pathlib.Path("pid").write_text(str(os.getpid()))
            time.sleep(600)
    def forward(self, values):
        return super().forward(values).relu() * neighbour.FACTOR
    def get_example_inputs(self):
        return (torch.randn(8, 16),)
""" + "".join(f"class Model{number}(Model0): ...\n" for number in range(1, 6))


def start(*arguments):
    return subprocess.Popen(
        [*COMMAND, *map(str, arguments)], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )


def run(*arguments):
    return run_tool(arguments, timeout=900, command=COMMAND)


@pytest.fixture
def cluster():
    started = Cluster()
    yield started
    started.close()


@pytest.fixture
def stand_in_stack(monkeypatch, tmp_path):
    """A stack of a stand-in torch and one component built from git."""
    offer_stand_in_torch(monkeypatch, tmp_path)
    repository = Repository(tmp_path / "widget")
    repository.commit(
        project("widget", "1.0", dict.fromkeys(("widget.py", "gadget.py"), "BREAKS = []\nSECONDS = 0.01"))
    )
    stack_file(f'[components.torch]\nversion = "2.13.0"\n[components.widget]\nrepo = "{repository}"')
    return ("--stack", "mine", "--harness", "simulated", "--suite", "components")


@pytest.mark.torch
def test_a_host_is_killed_mid_job_and_every_job_has_exactly_one_verdict(cluster, stack_python):
    cluster.add_workers(["doomed", "second", "third"], "--gpus", "none", "--jobs", "1")
    Path("models").mkdir()
    Path("models/suite.py").write_text(SUITE)
    Path("models/neighbour.py").write_text("FACTOR = 2")
    suite = ("--suite", "models/suite.py", "--modes", "training", "--backend", "aot_eager")

    with start(
        "accuracy", *cluster.options, "--python", stack_python, *suite, "--out", "run", "--json"
    ) as command:
        pid = wait_for(lambda: Path("doomed/pid").exists() and Path("doomed/pid").read_text(), 300)
        cluster.processes["doomed"].kill()
        output, errors = command.communicate(timeout=600)

    assert command.returncode == 0, errors
    assert json.loads(output)["configs"][0]["passed"] == 6
    outcomes = read_run(Path("run")).outcomes
    assert [len(each.attempts) for each in outcomes] == [1] * 6
    assert {each.result.host for each in outcomes} == {"second", "third"}
    assert all("against float64" in Path("run", each.result.log).read_text() for each in outcomes)
    assert list(Path("second/home").rglob("neighbour.py"))
    assert not alive(pid)


def test_a_client_without_the_certificate_is_refused_and_all_ports_are_on_loopback(cluster):
    cluster.add_workers(["only"], "--gpus", "none")
    (cluster.strangers_tls / "ca.pem").write_bytes((cluster.tls / "ca.pem").read_bytes())
    attempts = [
        (cluster.address,),
        (cluster.address.replace("tls:", "tcp:"),),
        (cluster.address, "--tls", cluster.strangers_tls),
    ]

    for command in [start("accuracy", "--dry-run", "--cluster", *each) for each in attempts]:
        errors = command.communicate(timeout=120)[1]
        assert (command.returncode, "certificate" in errors) == (2, True), errors
    assert run("accuracy", "--dry-run", *cluster.options).returncode == 0
    sockets = [
        each
        for process in cluster.processes.values()
        for each in psutil.Process(process.pid).net_connections()
    ]
    assert sum(each.status == psutil.CONN_LISTEN for each in sockets) >= 3
    assert all(ipaddress.ip_address(each.laddr.ip).is_loopback for each in sockets)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("scheduler --cluster tcp://host.invalid:8786", "Without TLS"),
        ("scheduler --cluster tls://0.0.0.0:8786", "not one host"),
        ("worker --cluster tcp://127.0.0.1:1 --host host.invalid --gpus none", "Without TLS"),
        ("worker --cluster tls://host.invalid --gpus none", "--host"),
        ("accuracy --cluster host.invalid:8786", "Without TLS"),
        ("accuracy --cluster http://127.0.0.1", "cannot be"),
        ("accuracy --cluster 127.0.0.1:1 --jobs 2", "about one host"),
    ],
)
def test_unsafe_addresses_are_refused_before_any_connection(rig, arguments, message):
    done = rig(*arguments.split())
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr


def test_each_host_builds_the_stack_but_a_source_wheel_is_built_once(stand_in_stack, cluster):
    cluster.add_workers(["first", "second"], "--gpus", "none", "--jobs", "1")
    Path("new.patch").write_text("--- /dev/null\n+++ b/torch/new.py\n@@ -0,0 +1 @@\n+A = 1\n")

    done = run("nightly", *cluster.options, *stand_in_stack, "--set=torch.patches=*.patch", "--out", "run")

    assert done.returncode == 0, done.stdout + done.stderr
    for host in ("first", "second"):
        assert list(Path(host, "home").glob("envs/*/venv/lib/*/site-packages/torch/new.py"))
        assert list(Path(host, "home").glob("*/sent-*/**/new.patch"))
    assert Path("builds").read_text().split() == ["widget"]
    stored = read_run(Path("run"))
    assert {each.host for each in stored.results} == {"first", "second"}
    assert all(Path(name, "home/envs", stored.stacks[0].digest).is_dir() for name in ("first", "second"))


def test_a_stopped_command_leaves_no_job_on_any_host(stand_in_stack, cluster):
    cluster.add_workers(["only"], "--gpus", "none", "--jobs", "2")
    steps = json.dumps([["spawn", "pids"], ["hang"]])
    with start(
        "accuracy",
        *cluster.options,
        *stand_in_stack,
        "--harness-args",
        f"'{steps}'",
        "--modes",
        "inference",
        "--models",
        "First",
    ) as command:
        pids = wait_for(lambda: Path("only/pids").exists() and Path("only/pids").read_text().split(), 120)
        command.send_signal(signal.SIGKILL)
    wait_for(lambda: not any(map(alive, pids)), 30)
    assert run("resume", *cluster.options, "--timeout", "1").returncode == 4


@contextmanager
def engine_on(cluster, *devices):
    with closing(ClusterClient(Address.parse(cluster.address, cluster.tls))) as client:
        resources = client.resources(devices, False)
    with provide(lock(load_stacks("mine")[0]), print) as built:
        named = {"plain": replace(built, record=replace(built.record, name="plain"))}
        with Engine(resources, named) as engine:
            yield engine


def results_of(engine, requests, meanwhile=lambda: None):
    results = []
    engine.submit(requests, Path("run").resolve())
    while engine.busy:
        results += engine.poll()
        meanwhile()
    return results


def test_a_pinned_job_runs_nowhere_else_and_is_placed_again_when_its_host_goes(
    monkeypatch, tmp_path, stand_in_stack, cluster
):
    simulate_gpus(monkeypatch, tmp_path, count=2)
    cluster.add_workers(["first", "second"], "--jobs", "2")
    cluster.add_workers(["no-gpu"], "--gpus", "none", "--jobs", "2")

    with engine_on(cluster, "cuda") as engine:
        pinned = [JobRequest(job(f"m{n}", ["compute", 0.2]), gpu="cuda:3") for n in range(5)]
        [(doomed, gpu)] = {(result.host, result.gpu) for result in results_of(engine, pinned)}
        [survivor] = {"first", "second"} - {doomed}

        # A job that fills any disk is no reason to give up a host.
        too_big = job("too big", ["fail", "fail_to_run", "No space left on device"])
        assert results_of(engine, [JobRequest(too_big, gpu="cuda:3")])[-1].host == doomed

        def kill_its_host():
            if Path("once").exists():
                cluster.processes[doomed].kill()

        # Only the first attempt hangs.
        hanging = job("hanging", ["once", str(tmp_path / "once"), "hang"])
        moved = results_of(engine, [JobRequest(hanging, gpu="cuda:3")], kill_its_host)
        moved += results_of(engine, pinned)

    assert gpu == "cuda:1"
    assert [(result.status, result.host) for result in moved] == [("pass", survivor)] * 6
    assert len({result.gpu for result in moved}) == 1
    assert [cluster.processes[name].poll() for name in (survivor, "no-gpu")] == [None, None]
    assert not Path("no-gpu/home").exists()


def test_a_secret_reaches_a_job_on_another_host_and_not_its_log(stand_in_stack, cluster):
    cluster.add_workers(["first"], "--gpus", "none", "--jobs", "1")
    given = job("m", ["fail_with_variable", "A_KEY"], device="cpu", variables={"A_KEY": "SEKRET7"})

    with engine_on(cluster, "cpu") as engine:
        [result] = results_of(engine, [JobRequest(given)])

    assert result.details.other["length"] == len("SEKRET7")
    assert "SEKRET7" not in result.reason + Path("run", result.log).read_text()


def test_a_host_that_cannot_store_an_upload_is_left_out(stand_in_stack, cluster):
    cluster.add_workers(["faulty", "sound"], "--gpus", "none", "--jobs", "1")
    Path("faulty/home").mkdir(exist_ok=True)
    Path("faulty/home/wheels").write_text("in the way")

    with engine_on(cluster, "cpu") as engine:
        results = results_of(engine, [JobRequest(job(name, device="cpu")) for name in "ab"])

    assert [(result.status, result.host) for result in results if not result.void] == [("pass", "sound")] * 2
    [void] = (result for result in results if result.void)
    assert void.reason.startswith("On faulty: ") and "could not be stored" in void.reason


@pytest.mark.heavy
def test_64_gpus_on_8_hosts_are_kept_90_percent_busy(monkeypatch, tmp_path, stand_in_stack):
    """Jobs take 20 to 100 s, as the huggingface suite's do, and each GPU runs one at a time."""
    simulate_gpus(monkeypatch, tmp_path, count=8)
    cluster = Cluster()
    try:
        cluster.add_workers([f"host{number}" for number in range(8)], "--gpus", "0-7", "--jobs", "8")
        lengths = [20 + number * 37 % 81 for number in range(360)]
        jobs = [
            job(f"m{n}", ["compute", each], seconds=each, timeout=600, memory=1)
            for n, each in enumerate(lengths)
        ]
        with engine_on(cluster) as engine:
            began = time.time()
            results = results_of(engine, map(JobRequest, jobs))
            seconds = time.time() - began
    finally:
        cluster.close()

    assert Counter(each.status for each in results) == {"pass": 360}
    by_gpu = {}
    for each in results:
        by_gpu.setdefault((each.host, each.gpu), []).append(each.details.other["work"][0][1:3])
    busy = sum(covered(spans) for spans in by_gpu.values()) / (64 * seconds)
    print(f"{busy:.1%} busy over {seconds:.0f} s")
    assert (len(by_gpu), busy >= 0.9) == (64, True)


def covered(spans):
    total = reached = 0
    for start, end in sorted(spans):
        total += max(0, end - max(start, reached))
        reached = max(reached, end)
    return total


def test_a_host_keeps_only_the_last_environments_of_a_search(stand_in_stack, cluster):
    cluster.add_workers(["only"], "--gpus", "none")
    with closing(ClusterClient(Address.parse(cluster.address, cluster.tls))) as client:
        resources = client.resources(("cpu",), False)
    with provide(lock(load_stacks("mine")[0]), print) as built:
        stack = LockedStack.from_document(built.record.source)
    steps, counts = {}, []
    with Engine(resources, steps) as engine:
        for name in ("end", "a", "b", "c", "d"):
            record = replace(stack, name=name, env={"STEP": name}).record()
            steps[name] = replace(built, record=record, is_temporary=name != "end")
            [result] = results_of(engine, [JobRequest(on_stack(job("m", device="cpu"), name))])
            assert result.status == "pass", result.reason
            counts.append(len(list(Path("only/home/envs").iterdir())))
    cluster.close()

    assert counts == [1, 2, 3, 4, 4]
    assert [path.name for path in Path("only/home/envs").iterdir()] == [steps["end"].record.digest]
