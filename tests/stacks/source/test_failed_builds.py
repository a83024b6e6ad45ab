"""What a build that fails or is killed leaves, and whose fault it is."""

import signal
import subprocess
import time

import psutil
import pytest

from inductor_rig.errors import InputError, StackError
from inductor_rig.locations import home
from inductor_rig.stacks.build_log import UnavailableError
from inductor_rig.workflows.bisect.measure import is_fault_of_commit
from support.packages import (
    locked,
)
from support.source_builds import built, triton_from, triton_project


def test_a_failed_build_shows_the_end_of_its_log_and_leaves_nothing_ready(triton):
    noisy = "print('noise\\n' * 999, 'LLVM is missing', flush=True)\n"
    deep = "".join(f"def step{n}(): step{n + 1}()\n" for n in range(40))
    triton.commit(triton_project(on_build=f"exec({noisy + deep + 'step0()'!r}, {{}})"))
    with pytest.raises(StackError, match=r"triton: the build of \w+ failed") as caught:
        built(locked(triton_from(triton)))
    assert "LLVM is missing" in caught.value.remedy
    assert len(caught.value.remedy.splitlines()) < 30
    assert [*home().glob("wheels/*/ready.json"), *home().glob("envs/*")] == []


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_killed_build_leaves_no_process_and_is_done_again(rig, triton, tmp_path, number):
    pid = tmp_path / "pid"
    hang_once = (
        f"import time; p = Path('{pid}'); p.exists() or (p.write_text(str(os.getpid())), time.sleep(99))"
    )
    triton.commit(triton_project(on_build=hang_once))
    arguments = ["build-triton", "--stack", "cpu", "--repo", str(triton)]
    with subprocess.Popen([*rig.command, *arguments]) as command:
        while not (pid.exists() and pid.read_text()):
            assert command.poll() is None
            time.sleep(0.02)
        compiler = psutil.Process(int(pid.read_text()))
        command.send_signal(number)
    compiler.wait(10)
    assert command.returncode == (130 if number == signal.SIGTERM else -number)
    assert list(home().glob("[we]*/*/ready.json")) == []
    assert rig(*arguments).returncode == 0


@pytest.mark.parametrize(
    "trouble",
    [
        "exit('OSError: No space left on device')",
        "exit('<urlopen error timed out>')",
        "os.kill(os.getpid(), 9)",
    ],
)
def test_a_build_that_the_host_spoils_is_not_the_commits_fault(triton, trouble):
    triton.commit(triton_project(on_build=trouble))
    with pytest.raises(UnavailableError):
        built(locked(triton_from(triton)))


@pytest.mark.parametrize("setting", ["CXX=no-such-compiler", "LLVM_SYSPATH=/no/such/llvm", "MAX_JOBS=many"])
def test_a_search_skips_no_commit_for_what_the_host_lacks(triton, setting):
    triton.commit({"CMakeLists.txt": ""})
    with pytest.raises(InputError, match=setting.partition("=")[0]) as caught:
        built(locked(triton_from(triton), f"triton.build_env.{setting}"))
    assert not is_fault_of_commit(caught.value)
