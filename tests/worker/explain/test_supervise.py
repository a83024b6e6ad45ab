"""A reproducer's exit code, for each way in which its child process can end."""

import subprocess
import sys
from pathlib import Path

import pytest

from inductor_rig.worker.explain.standalone import supervise

CRASH = "os.kill(os.getpid(), 11)"


@pytest.mark.parametrize(
    ("before", "child", "code"),
    [
        ("", "pass", 0),
        ("", "sys.exit(FAULT)", 1),
        ("", "import absent_package", 2),
        ("", f"mark_compiling(); {CRASH}", 1),
        ("", CRASH, 2),
        ("", "mark_compiling(); raise KeyboardInterrupt", 2),
        ("tempfile.tempdir = 'absent'", "pass", 2),
    ],
)
def test_only_the_fault_exits_with_1(tmp_path, before, child, code):
    script = tmp_path / "reproducer.py"
    script.write_text(f"{Path(supervise.__file__).read_text()}\n{before}\nsupervise({{}}, True)\n{child}\n")
    assert subprocess.run([sys.executable, script], cwd=tmp_path, check=False).returncode == code
