import json
import os
import shutil
import subprocess
from contextlib import ExitStack, closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from support import in_torch
from support.tool import COMMAND, run_tool

ROOT = Path(__file__).parents[1]
TEST_HOME = str(Path(os.environ.get("INDUCTOR_RIG_TEST_HOME") or ROOT / ".test-home").expanduser().resolve())
"""Holds the stacks with real torch. xdist's workers share it, and it is kept from run to run."""
MASKS = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "ZE_AFFINITY_MASK")
INTEGRATION = (
    "engine",
    "stacks",
    "workflows",
    "suites/models",
    "publishing/targets",
    "reporting/page",
    "reporting/dashboard",
    "test_package.py",
)
"""Where the tests run jobs, install packages, or start a cluster, a server or a browser."""


def pytest_pycollect_makemodule(module_path, parent):
    if module_path.parent.name == in_torch.FOLDER_NAME:
        return in_torch.collector(module_path, parent)
    return None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark tests by their folder and fixtures, so that a new one needs no mark to stay out of `quick`."""
    for item in items:
        if "cpu_stack_with" in item.fixturenames:
            item.add_marker("torch")
        if any(item.path.is_relative_to(ROOT / "tests" / each) for each in INTEGRATION):
            item.add_marker("integration")
        # Tracing hundreds of generated examples would cost much, and find few lines that other tests miss.
        if hasattr(item.function, "hypothesis"):
            item.add_marker("no_cover")


@pytest.fixture(scope="session", autouse=True)
def away_from_the_developers_cache():
    """For the fixtures that outlive a test, and so are set up before `isolated`."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("INDUCTOR_RIG_HOME", TEST_HOME)
        yield


@pytest.fixture(autouse=True)
def isolated(request, tmp_path, tmp_path_factory, monkeypatch):
    """Every test has its own folder, home and leases, and writes to no real job summary."""
    state = tmp_path_factory.mktemp("state")
    monkeypatch.setenv("INDUCTOR_RIG_HOME", str(state / "home"))
    monkeypatch.setenv("INDUCTOR_RIG_LEASES", str(state / "leases"))
    for name in (*MASKS, *(name for name in os.environ if name.startswith("GITHUB_"))):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(tmp_path)
    yield
    if request.node.get_closest_marker("heavy"):
        # Together their stacks take tens of gigabytes.
        shutil.rmtree(state, ignore_errors=True)


@pytest.fixture
def rig():
    """Run `inductor-rig` as a user does. `rig.command` starts the same argument list for Popen."""

    def run(*arguments, timeout=600, **variables):
        return run_tool(arguments, variables, timeout=timeout)

    run.command = COMMAND
    return run


@pytest.fixture(scope="session")
def cpu_stack_with():
    """Gives the interpreter of the shipped cpu stack with some suites' requirements.

    It is kept in TEST_HOME, so it is built once.
    """
    from inductor_rig.stacks.lock.locking import lock
    from inductor_rig.stacks.provision import provide
    from inductor_rig.stacks.spec.files import load_stacks

    def python(*requirements):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("INDUCTOR_RIG_HOME", TEST_HOME)
            [stack] = load_stacks(str(ROOT / "envs" / "cpu.toml"))
            return keep.enter_context(provide(lock(stack, requirements), print)).python

    with ExitStack() as keep:
        yield python


@pytest.fixture(scope="session")
def stack_python(cpu_stack_with):
    return cpu_stack_with("huggingface")


@pytest.fixture(scope="session")
def torch_server(cpu_stack_with, tmp_path_factory):
    with closing(in_torch.server(cpu_stack_with("huggingface"), tmp_path_factory.mktemp("torch"))) as server:
        yield server


@pytest.fixture(scope="module")
def torch_process(torch_server, tmp_path_factory):
    """Runs the tests of one file of an `in_torch` folder."""
    with closing(in_torch.TorchProcess(torch_server, tmp_path_factory.mktemp("in-torch"))) as process:
        yield process


@pytest.fixture(scope="session")
def torch_home(tmp_path_factory):
    """Its compile caches are those of all xdist's workers, so that Inductor's headers are built once."""
    from inductor_rig.stacks.store import COMPILE_CACHES

    home, own = tmp_path_factory.mktemp("torch-home"), tmp_path_factory.getbasetemp()
    caches = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "torch-caches"
    caches.mkdir(exist_ok=True)
    (home / COMPILE_CACHES).symlink_to(caches)
    return home


@pytest.fixture
def on_torch(rig, stack_python, torch_home, monkeypatch):
    """Run a task on real torch, on the CPU."""
    monkeypatch.setenv("INDUCTOR_RIG_HOME", str(torch_home))
    (torch_home / "costs.json").unlink(missing_ok=True)

    def run(task, *arguments, **variables):
        return rig(task, "--python", stack_python, "--gpus", "none", *arguments, **variables)

    return run


@pytest.fixture
def task(capsys, monkeypatch):
    """Run a task in this process, which is ten times quicker than `rig`."""
    from inductor_rig.cli import commands
    from inductor_rig.cli.program import main

    monkeypatch.setattr(commands.signal, "signal", lambda *_: None)

    def run(*arguments):
        capsys.readouterr()
        code = 0
        try:
            main(list(map(str, arguments)))
        except SystemExit as stop:
            code = stop.code
        out, err = capsys.readouterr()
        return SimpleNamespace(code=code, out=out, err=err)

    return run


@pytest.fixture
def as_on_a_gpu(tmp_path_factory):
    """Run a job that was planned for a GPU in a real worker, on the CPU. Gives its result and its log."""
    from inductor_rig.locations import WORKER
    from inductor_rig.results.journal import result_from

    def run(python, job, launch, runner=None, **variables):
        scratch = tmp_path_factory.mktemp("scratch")
        with (scratch / "events").open("w+") as events:
            request = {
                "runner": runner or launch.runner,
                "parameters": launch.parameters,
                "variables": {**launch.variables, **variables},
                "device": "cpu",
                "scratch": str(scratch),
                "channel": events.fileno(),
            }
            done = subprocess.run(
                [python, WORKER, "job", json.dumps(request)],
                env=os.environ | {"TMPDIR": str(scratch)},
                pass_fds=[events.fileno()],
                capture_output=True,
                text=True,
            )
            events.seek(0)
            # A timed job reports again after it has profiled its kernels.
            *_, report = (event for event in map(json.loads, events) if event.pop("event") == "finished")
        return launch.interpret(result_from(report, job), scratch, ""), done.stdout + done.stderr

    return run
