import sys

from inductor_rig.worker import bytecode
from support.nights import written


def test_bytecode_is_compiled_ahead_once_and_only_with_cores_to_spare(monkeypatch, tmp_path):
    for name in ("__init__", "deep/part", "tests/test_part"):
        written(f"site/widget/{name}.py", "raise SystemExit('compiling must not run it')")
    written("site/widget/newer.py", "this is no Python")
    monkeypatch.syspath_prepend(tmp_path / "site")
    monkeypatch.setattr(bytecode, "_PACKAGES", ("widget", "not_installed"))
    monkeypatch.setattr(sys, "pycache_prefix", str(tmp_path / "bytecode"))
    monkeypatch.setenv("PYTHONPYCACHEPREFIX", str(tmp_path / "bytecode"))
    monkeypatch.setattr(bytecode, "_MOST_PROCESSES", 2)

    def compiled_with(cores):
        with bytecode.compiling_ahead(cores):
            pass
        found = [path for path in (tmp_path / "bytecode").rglob("*.pyc") if "widget" in path.parts]
        for path in found:
            path.unlink()
        return sorted(path.name.partition(".")[0] for path in found)

    assert compiled_with(2) == []
    assert compiled_with(16) == ["__init__", "part"]
    assert compiled_with(16) == []
    assert not list((tmp_path / "site").rglob("*.pyc"))
