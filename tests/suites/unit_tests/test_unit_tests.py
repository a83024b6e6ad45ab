"""`unit-tests` with the real pytest, in real processes."""

import json
import subprocess
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest

from inductor_rig.results.journal import read_run
from support.clusters import Cluster
from support.runs import results_by, statuses_by
from support.simulated import wait_for

EVERY_OUTCOME = """
    import ctypes, os, sys, time, unittest, pytest

    @pytest.fixture
    def broken(): raise RuntimeError("in the setup")
    @pytest.fixture
    def leaky():
        yield
        raise RuntimeError("in the teardown")

    def test_pass(): pass
    def test_fail():
        print("DEBUG    torch.__trace:utils.py:2126 \\nwhat it printed")
        assert 1 + 1 == 3
    def test_quoting(): assert "CUDA out of memory" == "x"
    def test_skip(): pytest.skip("no such GPU")
    @pytest.mark.xfail(reason="known")
    def test_xfail(): assert False
    def test_xfail_inside(): pytest.xfail("unsupported")
    @pytest.mark.xfail
    def test_xpass(): pass
    @pytest.mark.xfail(strict=True)
    def test_strict_xpass(): pass
    def test_setup(broken): pass
    def test_teardown(leaky): pass
    def test_segfault(): ctypes.string_at(0)
    def test_exit(): sys.exit(0)
    def test_hard_exit(): os._exit(0)
    def test_pytest_exit(): pytest.exit("enough", returncode=0)
    def test_hang(): time.sleep(600)
    @pytest.mark.parametrize("text", ["a,b", "x::y"])
    def test_names(text): pass

    class Old(unittest.TestCase):
        def test_pass(self): pass
        @unittest.expectedFailure
        def test_xfail(self): self.fail()
        @unittest.expectedFailure
        def test_strict_xpass(self): pass
        @unittest.skip("not here")
        def test_skip(self): pass
        def test_subtest(self):
            for number in range(3):
                with self.subTest(number):
                    self.assertNotEqual(number, 1)
"""
MANY = "import pytest\n@pytest.mark.parametrize('n', range({}))\ndef test_n(n): pass"


def by_name(statuses):
    return {node.partition("::")[2] or node: status for node, status in statuses.items()}


def test_each_kind_of_outcome_has_its_status(unit_tests, write):
    write({"test_all.py": EVERY_OUTCOME, "pytest.ini": "[pytest]\naddopts = -x"})
    done = unit_tests("--timeout", 2, "--out", "run")
    assert done.returncode == 4
    assert by_name(done.statuses) == {
        **dict.fromkeys(["test_pass", "Old::test_pass", "test_names[a,b]", "test_names[x::y]"], "pass"),
        **dict.fromkeys(["test_fail", "test_setup", "test_teardown", "Old::test_subtest"], "test_failed"),
        **dict.fromkeys(["test_exit", "test_pytest_exit", "test_quoting"], "test_failed"),
        **dict.fromkeys(["test_skip", "Old::test_skip"], "test_skipped"),
        **dict.fromkeys(["test_xfail", "test_xfail_inside", "Old::test_xfail"], "xfail"),
        **dict.fromkeys(["test_strict_xpass", "Old::test_strict_xpass"], "xpass_strict"),
        **dict.fromkeys(["test_segfault", "test_hard_exit"], "crashed"),
        "test_xpass": "xpass",
        "test_hang": "timeout",
    }
    assert done.json["configs"][0]["pass_rate"] == 4 / 22
    failure = results_by("run")["test_all.py::test_fail"]
    assert failure.reason == "assert (1 + 1) == 3"
    assert "call ---\nwhat it printed" in Path("run", failure.log).read_text()
    assert sorted(path.name for path in Path("tests").iterdir()) == ["pytest.ini", "test_all.py"]


def test_a_file_is_collected_once_for_each_process_and_keeps_its_fixtures(unit_tests, write, tmp_path):
    counted = f"""
        import pytest
        def note(word): open({str(tmp_path / "notes")!r}, "a").write(word + " ")
        note("imported")
        @pytest.fixture(scope="module")
        def costly():
            note("built")
            yield
            note("removed")
        @pytest.mark.parametrize("n", range(50))
        def test_n(n, costly): pass
    """
    write({"test_counted.py": counted})
    assert unit_tests("--jobs", 1).returncode == 0
    assert Path("notes").read_text().split() == ["imported", "imported", "built", "removed"]


def test_a_shared_fixture_that_fails_at_its_end_is_red_until_the_baseline_has_it(unit_tests, write):
    in_class = """
        class TestFirst:
            @classmethod
            def teardown_class(cls): raise RuntimeError("class")
            def test_a(self): pass
            def test_b(self): pass
        def test_after(): pass
    """
    used_once = """
        import pytest
        @pytest.fixture(scope="session")
        def shared():
            yield
            raise RuntimeError("session")
        def test_user(shared): pass
        def test_other(): pass
    """
    with_parameters = """
        import pytest
        @pytest.fixture(scope="module", params=[0, 1])
        def shared(request):
            yield
            assert request.param
        def test_n(shared): pass
    """
    write({"test_class.py": in_class, "test_once.py": used_once, "test_parameters.py": with_parameters})
    statuses = by_name(unit_tests("--jobs", 1, "--out", "first").statuses)
    assert {name: status for name, status in statuses.items() if status != "pass"} == dict.fromkeys(
        ["TestFirst::test_b", "test_other", "test_n[1]"], "teardown_error"
    )
    done = unit_tests("--baseline", "first", "-k", "not test_b and not test_other")
    assert (done.returncode, by_name(done.statuses)["test_user"]) == (0, "teardown_error")


def test_an_id_means_the_same_element_of_a_set_in_every_process(unit_tests, write, tmp_path):
    from_set = f"""
        import os, pytest
        os.environ["NEW_INTERPRETER"] = "1"
        @pytest.mark.parametrize("case", [(name,) for name in set("abcdefgh")])
        def test_n(case): open({str(tmp_path / "seen")!r}, "a").write(case[0])
    """
    write({"test_set.py": from_set})
    for shard in ("0/2", "1/2"):
        unit_tests("--shard", shard)
    assert sorted(Path("seen").read_text()) == list("abcdefgh")


def test_the_tests_are_those_that_pytest_itself_collects(unit_tests, write):
    helper = '"""\n>>> 1\n1\n"""\ndef test_kernel(x): pass'
    skipped = "import pytest\npytest.importorskip('no_such_module')"
    write({"helper.py": helper, "gpu/conftest.py": skipped, "gpu/test_b.py": "", "test_a.py": MANY.format(1)})
    write({"pytest.ini": "[pytest]\naddopts = --doctest-modules"}, "settings")
    statuses = unit_tests("--harness-args", "-c settings/pytest.ini --confcutdir .").statuses
    assert {node.removeprefix("../tests/"): status for node, status in statuses.items()} == {
        "helper.py::helper": "pass",
        "test_a.py::test_n[0]": "pass",
        "gpu": "test_skipped",
    }


def test_a_test_that_fails_only_after_another_names_it(unit_tests, write):
    polluting = """
        state = []
        def test_before(): pass
        def test_polluter(): state.append(1)
        def test_between(): pass
        def test_victim(): assert not state
    """
    write({"test_order.py": polluting})
    done = unit_tests("--jobs", 1)
    assert done.returncode == 0
    assert (
        "test_victim: it passes alone, and fails only after tests/test_order.py::test_polluter"
        in " ".join(done.stdout.split())
    )


def test_a_file_that_cannot_be_collected_is_never_green(unit_tests, rig, write):
    write(
        {
            "test_good.py": "def test_a(): pass",
            "test_import.py": "import no_such_module",
            "test_syntax.py": "def (",
            "test_crash.py": "import ctypes; ctypes.string_at(0)",
            "test_exit.py": "import os; os._exit(0)",
            "test_skipped.py": "import pytest; pytest.skip('no GPU', allow_module_level=True)",
        }
    )
    assert unit_tests("--out", "first").statuses == {
        "tests/test_good.py::test_a": "pass",
        "tests/test_import.py": "collection_error",
        "tests/test_syntax.py": "collection_error",
        "tests/test_crash.py": "crashed",
        "tests/test_exit.py": "crashed",
        "tests/test_skipped.py": "test_skipped",
    }
    rig("accept", "--run", "first", "--baseline", "expected")
    unit_tests("--out", "second")
    for excuse in (["--baseline", "first"], ["--baseline", "expected"], ["--min-pass", "1"]):
        gate = json.loads(rig("gate", "--run", "second", "--json", *excuse).stdout)
        assert len([item for item in gate["open_items"] if "could not be collected" in item["summary"]]) == 4
    assert "tests/test_import.py" in unit_tests("--models", "tests/*::test_*").statuses
    Path("skips.txt").write_text("test_import.py\ntest_syntax.py\ntests/test_crash.py\ntest_exit.py")
    assert unit_tests("--skip-list", "skips.txt").returncode == 0


def test_a_baseline_excuses_old_failures_but_no_new_skip_or_vanished_test(unit_tests, write):
    old = "import pytest\ndef test_old_skip(): pytest.skip()\n"
    write(
        {"test_n.py": MANY.format(20), "test_b.py": old + "def test_bad(): assert 0\ndef test_good(): pass"}
    )
    assert unit_tests("--out", "first").returncode == 4
    assert unit_tests("--baseline", "first").returncode == 0
    assert unit_tests("--baseline", "first", "-k", "n and not 1").returncode == 0

    skipping = "def test_bad(): pytest.skip()\ndef test_good(): pytest.skip()"
    dropping = (
        "def pytest_collection_modifyitems(items): items[:] = [i for i in items if '[0]' not in i.name]"
    )
    write({"test_n.py": MANY.format(15), "test_b.py": old + skipping, "conftest.py": dropping})
    done = unit_tests("--baseline", "first")
    assert done.returncode == 4
    red = {
        change["model"].partition("::")[2]: change["kind"] for change in done.json["changes"] if change["red"]
    }
    assert red == {
        "test_good": "newly skipped",
        **{f"test_n[{n}]": "missing" for n in (0, 15, 16, 17, 18, 19)},
    }


def test_a_skip_list_lowers_the_pass_rate_and_unskip_names_what_now_passes(unit_tests, write):
    write({"test_a.py": "def test_fixed(): pass\ndef test_broken(): assert 0\ndef test_other(): pass"})
    Path("skips.txt").write_text("# https://example.org/7\ntest_fixed\ntest_broken\ntest_a.py::test_gone\n")
    done = unit_tests("--skip-list", "skips.txt", "--out", "run")
    assert (done.returncode, done.json["configs"][0]["pass_rate"]) == (0, 1 / 3)
    assert done.json["skip_list"]["unused"] == ["test_a.py::test_gone (skips.txt, line 4)"]
    assert (
        results_by("run")["tests/test_a.py::test_fixed"].reason == "skips.txt, line 2: https://example.org/7"
    )
    assert unit_tests("--skip-list", "skips.txt", "--min-pass", "50%").returncode == 4

    done = unit_tests("--skip-list", "skips.txt", "--unskip")
    assert by_name(done.statuses)["test_broken"] == "test_failed"
    assert done.json["skip_list"]["now_passing"] == ["tests/test_a.py::test_fixed"]


def test_a_file_may_set_a_variable_that_torch_reads_on_import(unit_tests, write):
    setting = """
        import os
        os.environ["READ_ON_IMPORT"] = "yes"
        import torch
        if torch.SETTING:
            def test_set(): pass
    """
    write({"test_a.py": setting, "test_b.py": "import torch\ndef test_unset(): assert not torch.SETTING"})
    assert by_name(unit_tests().statuses) == {"test_set": "pass", "test_unset": "pass"}
    write({"setter.py": "import os\nos.environ['READ_ON_IMPORT'] = 'yes'"}, "site-packages")
    done = unit_tests("--env", f"PYTHONPATH={Path('site-packages').resolve()}", "--harness-args", "-p setter")
    assert by_name(done.statuses) == {"test_set": "pass", "test_unset": "test_failed"}


def test_a_killed_run_resumes_with_no_test_lost_or_counted_twice(rig, plain_python, write, tmp_path):
    waiting = f"""
        import os, time, pytest
        @pytest.mark.parametrize("n", range(200))
        def test_n(n):
            while n >= 120 and not os.path.exists({str(tmp_path / "go")!r}):
                time.sleep(0.05)
    """
    write({"test_n.py": waiting})
    options = ["--suite", "tests", "--python", plain_python, "--gpus", "none", "--out", "run"]
    journal = Path("run/results.jsonl")
    with subprocess.Popen([*rig.command, "unit-tests", *options], stdout=subprocess.DEVNULL) as command:
        wait_for(lambda: journal.exists() and journal.read_text().count("\n") >= 100)
        command.kill()
    Path("go").touch()
    assert rig("resume", "--run", "run").returncode == 0
    assert Counter(len(outcome.attempts) for outcome in read_run(Path("run")).outcomes) == {1: 200}


def test_shards_add_up_and_repro_runs_one_test(unit_tests, rig, write):
    write({"test_n.py": MANY.format(9)})
    shards = [unit_tests("--shard", f"{index}/2", "--out", f"runs/{index}").statuses for index in range(2)]
    assert sorted([*shards[0], *shards[1]]) == [f"tests/test_n.py::test_n[{n}]" for n in range(9)]
    assert rig("gate", "--run", "runs").returncode == 0
    node = next(iter(shards[0]))
    assert rig("repro", "--run", "runs/0", "--models", node, "--out", "again").returncode == 0
    assert statuses_by("again") == {node: "pass"}


def test_a_cluster_runs_a_files_tests_together(rig, plain_python, write, tmp_path):
    flaky = f"""
        import os
        def test_first(): pass
        def test_flaky():
            is_first = not os.path.exists({str(tmp_path / "seen")!r})
            open({str(tmp_path / "seen")!r}, "w")
            assert not is_first
        def test_crash(): os.abort()
    """
    write({"test_n.py": MANY.format(200), "test_odd.py": flaky, "pytest.ini": "[pytest]"})
    with closing(Cluster()) as cluster:
        cluster.add_workers(["one", "two"], "--gpus", "none", "--jobs", "1")
        done = rig(
            "unit-tests", "--suite", "tests", "--python", plain_python, *cluster.options, "--out", "run"
        )
    assert done.returncode == 4, done.stderr
    assert Counter(statuses_by("run").values()) == {"pass": 201, "test_failed": 1, "crashed": 1}
    assert {result.host for result in results_by("run").values()} == {"one", "two"}


@pytest.mark.parametrize(
    ("files", "arguments", "message"),
    [
        ({"test_a.py": ""}, [], "collects no test"),
        ({"test_a.py": "def test_a(): pass"}, ["-k", "other"], "No test matches -k 'other'"),
        ({"test_a.py": "def test_a(): pass"}, ["-k", "a and"], "Wrong expression"),
        ({"test_a.py": "def test_a(): pass"}, ["--harness-args", "--no-such"], "unrecognized arguments"),
        ({"test_a.py": "def test_a(): pass", "conftest.py": "import no_such"}, [], "no_such"),
        ({"test_a.py": "def test_a(): pass", "deep/conftest.py": "import no_such"}, [], "no_such"),
        ({"test_a.py": "def test_a(): pass"}, ["--skip-list", "absent.txt"], "absent.txt"),
        ({}, [], "tests does not exist"),
    ],
)
def test_bad_input_is_refused(unit_tests, write, files, arguments, message):
    write(files)
    done = unit_tests(*arguments)
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr
