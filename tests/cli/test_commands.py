import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest

from inductor_rig.cli import commands
from inductor_rig.devices import leases
from inductor_rig.errors import InfrastructureError
from support.nights import run, stored


@pytest.mark.parametrize(
    ("error", "code", "said"),
    [
        (OSError(errno.ENOSPC, "No space left on device", "r/run.json"), 5, "r/run.json: No space left"),
        (OSError(errno.EROFS, "Read-only file system", "r"), 2, "Make it writable"),
        (MemoryError(), 5, "Out of memory"),
    ],
)
def test_an_error_of_the_system_gets_one_message(monkeypatch, capsys, error, code, said):
    def action():
        raise error

    monkeypatch.setattr(commands.signal, "signal", lambda *_: None)
    with pytest.raises(SystemExit) as stop:
        commands.exit_on_failure(action)
    assert stop.value.code == code and said in capsys.readouterr().err


def failing_with(number):
    def fail(*_, **__):
        raise OSError(number, os.strerror(number))

    return fail


# Mounting a file system or being another user takes root, so these give the kernel's answer in its place.
def test_a_read_only_run_cannot_be_resumed(task, monkeypatch):
    opened = Path.open
    stored(run(A="pass"))
    monkeypatch.setattr(
        Path,
        "open",
        lambda p, mode="r", **k: (failing_with(errno.EROFS) if "a" in mode else opened)(p, mode, **k),
    )
    done = task("resume", "--run", "run")
    assert done.code == 2 and "results.jsonl: Read-only file system" in done.err


def test_another_users_dead_lease_holds_nothing_and_a_full_folder_is_named(monkeypatch):
    table = leases.LeaseTable()
    (leases.lease_folder() / "dead.leases").write_text("{}")
    with monkeypatch.context() as patch:
        patch.setattr(Path, "unlink", failing_with(errno.EPERM))
        with table.transaction() as others:
            assert others == []
        patch.setattr(os, "pwrite", failing_with(errno.ENOSPC))
        with pytest.raises(InfrastructureError, match="INDUCTOR_RIG_LEASES"), table.transaction():
            pass
    table.close()


def test_listing_the_tasks_imports_no_records_and_no_vendors():
    probe = "import sys; sys.path[0] = sys.argv[1]; import inductor_rig.cli.program; print(*sys.modules)"
    source = Path(__file__).parents[2] / "src"
    imported = subprocess.run(
        [sys.executable, "-c", probe, source], capture_output=True, text=True
    ).stdout.split()
    assert "inductor_rig.cli.program" in imported
    assert not {"inductor_rig.results.records", "inductor_rig.devices.vendors", "pydantic", "rich"} & set(
        imported
    )
