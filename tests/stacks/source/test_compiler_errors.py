from pathlib import Path

import pytest

from inductor_rig.errors import StackError
from inductor_rig.locations import home
from inductor_rig.stacks.cleaning import CleanOptions, clean
from inductor_rig.stacks.source.compiler_errors import first_error, remedy_for
from inductor_rig.stacks.source.wheels import wheels_of
from support.packages import Repository, locked, project

NINJA = """
rule cxx
  command = c++ -Werror=return-type -c $in -o $out
rule noise
  command = seq 500
build bad.o: cxx bad.cc
build later: noise
"""


def test_a_failed_build_shows_its_first_error_and_keeps_the_newest_trees(builds, tmp_path):
    repo, on_build = (
        Repository(tmp_path / "triton"),
        "import subprocess; subprocess.check_call(['ninja', '-j1', '-k0'])",
    )
    source = "#warning noise\n" * 20 + "int f() { return missing; }\n"
    repo.commit(project("triton", "3.0.0", {}, on_build=on_build) | {"build.ninja": NINJA, "bad.cc": source})
    for number in range(5):
        (home() / f"wheels/triton-{number:016}/work").mkdir(parents=True)
    with (
        pytest.raises(StackError) as caught,
        wheels_of(locked(f'[components.triton]\nrepo = "{repo}"'), print),
    ):
        pass
    first, *shown, kept = caught.value.remedy.splitlines()
    assert "FAILED: " in first and "bad.o" in first
    assert any("bad.cc:21:18: error: " in line for line in shown)
    assert len(shown) < 20
    assert Path(kept.rpartition(": ")[2], "bad.cc").read_text() == source
    assert len(list(home().glob("wheels/*"))) == 3
    list(clean(CleanOptions()))
    assert list(home().glob("wheels/*")) == []


@pytest.mark.parametrize(
    "error",
    [
        "a.cc:7:1: error: no member",
        "a.cu(7): error: identifier is undefined",
        "a.cc:(.text+0x1): undefined reference to `f()'",
        "/usr/bin/ld: cannot find -lz: No such file or directory",
        "CMake Error at CMakeLists.txt:71 (find_package):",
    ],
)
def test_the_first_error_is_found_without_ninja(error):
    log = ["c++ -Werror -c a.cc", "a.cc:1:1: warning: error: is a label", f"\x1b[01m{error}\x1b[m\x1b[K\n"]
    log += ["  more\n", "[ 50%] Building b.cc", "b.cc:1:1: error: second", *["noise"] * 99]
    assert first_error(log) == [error, "  more"]


def test_a_killed_compiler_outranks_a_probe_and_gets_a_remedy():
    killed = "c++: fatal error: Killed signal terminated program cc1plus"
    found = first_error(["probe.c:1:1: error: harmless", "FAILED: a.o", "c++ -c a.cc", killed, "[2/9] b.o"])
    assert found == ["FAILED: a.o", killed]
    assert "MAX_JOBS" in remedy_for(found)
    assert first_error(["error: Failed to build `triton`"]) == []


def test_the_words_of_a_commits_own_code_do_not_blame_the_host():
    error = ["a.cc:7:1: error: 'isKilled' was not declared", '    7 |   isKilled("CUDA out of memory");']
    assert remedy_for(error) == ""
