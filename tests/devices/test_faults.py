import resource
import subprocess
import sys

import pytest

from inductor_rig.devices import faults
from inductor_rig.devices.faults import machine_fault


@pytest.mark.parametrize(
    ("output", "named"),
    [
        ("/usr/bin/ld: final link failed: No space left on device", "disk is full"),
        ("OSError: [Errno 122] Disk quota exceeded", "quota"),
        ("OSError: [Errno 30] Read-only file system: '/cache/a.py'", "cannot be written"),
        ("OSError: [Errno 116] Stale file handle", "network file system"),
        ("g++: internal compiler error: File size limit exceeded signal terminated program as", "ulimit -f"),
        ("killed by SIGXCPU", "ulimit -t"),
        ("OSError: [Errno 24] Too many open files", "ulimit -n"),
        ("BlockingIOError: [Errno 11] Resource temporarily unavailable", "ulimit -u"),
        ("RuntimeError: can't start new thread", "ulimit -u"),
        ("g++: fatal error: Killed signal terminated program cc1plus", "compiler was killed"),
        ("clang++: error: unable to execute command: Killed", "compiler was killed"),
        ("cc1plus: out of memory allocating 65536 bytes", "ran out of memory"),
        ("ImportError: /tmp/a.so: failed to map segment from shared object", "noexec"),
        ("a.cpp:3:10: fatal error: Python.h: No such file or directory", "python3-dev"),
        ("a.cpp:3:10: fatal error: 'omp.h' file not found", "omp.h"),
        ("a.cpp:3:10: fatal error: algorithm: No such file or directory", "algorithm"),
        ("main.cpp:11:10: fatal error: level_zero/ze_api.h: No such file or directory", "libze-dev"),
        ("/usr/bin/ld: cannot find -lcuda: No such file or directory", "-lcuda"),
        ("OSError: libstdc++.so.6: version `GLIBCXX_3.4.30' not found (required by a.so)", "GLIBCXX_3.4.30"),
        ("g++: fatal error: cannot execute 'cc1plus': execvp: No such file or directory", "Install g++"),
        ("RuntimeError: Failed to find C compiler. Please specify via CC", "Install g++"),
        ("CUDA error: the provided PTX was compiled with an unsupported toolchain.", "Update the driver"),
        ("CUDA error: CUDA-capable device(s) is/are busy or unavailable", "exclusive"),
        ("ImportError: /cache/c2/a.main.so: file too short", "damaged"),
        ("EOFError: marshal data too short", "invoke clean"),
    ],
)
def test_a_fault_of_the_machine_gets_its_cause_and_remedy(output, named):
    assert named in str(machine_fault(f"compiling\n{output}\nmore\n"))


@pytest.mark.parametrize(
    "output",
    [
        "a.cpp:9:5: error: 'tmp3' was not declared in this scope",
        "a.cpp:1:10: fatal error: torch/csrc/inductor/cpp_prefix.h: No such file or directory",
        "a.cpp:1:10: fatal error: cpp_prefix.h: No such file or directory",
        "a.cpp:1:10: fatal error: algoritm: No such file or directory",
        "a.cpp:1:10: fatal error: 'stdlb.h' file not found",
        "a.cpp:1:10: fatal error: sys/tpyes.h: No such file or directory",
        "a.cpp:1:10: fatal error: imintrin.h: No such file or directory",
        "a.cpp:1:10: fatal error: cuda_runtimes.h: No such file or directory",
        "a.cpp:1:10: fatal error: torch/MyPython.h: No such file or directory",
        'a.cpp:9:5: error: expected a semicolon\n    9 |   fail("Too many open files")',
        "/usr/bin/ld: cannot find -ltorch_cpu: No such file or directory",
        "/usr/bin/ld: cannot find -lc10: No such file or directory",
        "g++: internal compiler error: Segmentation fault signal terminated program cc1plus",
        "FileNotFoundError: [Errno 2] No such file or directory: 'weights.pt'",
        "torch.OutOfMemoryError: CUDA out of memory.",
        "UserWarning: cannot cache fonts: Read-only file system\nAssertionError: wrong stride",
        "a.py:3: UserWarning: not cached: OSError: [Errno 30] Read-only file system",
        "W1229 14:00:00.1 7 torch/_inductor/codecache.py:9] Failed to save: Disk quota exceeded",
        "[W1229 14:00:00.1 socket.cpp:9] Retrying after error: Resource temporarily unavailable",
    ],
)
def test_a_fault_of_the_stack_or_the_model_is_not_the_machines(output):
    assert machine_fault(output) is None


def test_a_missing_program_is_named():
    script = "import subprocess; subprocess.run(['no-such-openssl'])"
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert "no-such-openssl" in machine_fault(output).cause


def test_running_out_of_memory_is_the_machines_only_under_a_limit(monkeypatch):
    monkeypatch.setattr(faults.resource, "getrlimit", lambda _: (resource.RLIM_INFINITY,) * 2)
    assert machine_fault("MemoryError") is None
    monkeypatch.setattr(faults.resource, "getrlimit", lambda _: (2**31, 2**31))
    assert str(machine_fault("MemoryError")).endswith("2.0 GiB for a process is too low. Raise `ulimit -v`.")
