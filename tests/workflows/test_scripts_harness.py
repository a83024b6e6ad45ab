"""`--harness scripts`: a folder of scripts as a suite, on a stack with a stand-in for torch."""

from contextlib import closing
from pathlib import Path

import pytest

from inductor_rig.errors import ExitCode
from support.clusters import Cluster
from support.runs import statuses_by

FEELS_THE_WIDGET = "import widget\nassert not widget.BREAKS\n"
SCRIPTS = {
    "fine.py": FEELS_THE_WIDGET,
    "from a report/wrong.py": "import sys\nimport helper\nsys.exit(helper.CODE)\n",
    "from a report/helper.py": "CODE = 1\n",
    "raises.py": "raise KeyError('lost')\n",
    "trouble.py": "raise SystemExit(2)\n",
    "crashes.py": "import os\nos.abort()\n",
    "empty.py": "",
    "uncalled.py": "import os\ndef test_bug():\n    assert 1 == 2\n",
    "../elsewhere/linked.py": "raise KeyError",
    "only_words.py": '\ufeff"""To do."""\r\n# Later.\r\n',
    "broken.py": "def\n",
    "__init__.py": "",
    ".hidden/left_out.py": "",
    "venv/pyvenv.cfg": "",
    "venv/lib/left_out.py": "",
}
STATUSES = {
    "fine.py": "pass",
    "from a report/wrong.py": "reproduced",
    "from a report/helper.py": "pass",
    "raises.py": "raised_KeyError",
    "trouble.py": "fail_to_run",
    "crashes.py": "crashed",
    "empty.py": "fail_to_run",
    "uncalled.py": "fail_to_run",
    "link/linked.py": "raised_KeyError",
    "only_words.py": "fail_to_run",
    "broken.py": "raised_SyntaxError",
}
OPTIONS = ("--stack", "mine", "--harness", "scripts", "--suite", "snippets")


def write(scripts):
    for name, text in scripts.items():
        Path("snippets", name).parent.mkdir(parents=True, exist_ok=True)
        Path("snippets", name).write_text(text, encoding="utf-8")


def test_only_a_script_that_has_code_and_exits_0_passes_and_a_run_is_resumed_and_repeated(quick_world):
    write(SCRIPTS)
    Path("snippets/link").symlink_to("../elsewhere")
    Path("snippets/loop").symlink_to(".")
    assert quick_world.run("accuracy", *OPTIONS, "--out", "run").returncode == ExitCode.GATE_FAILED
    assert statuses_by("run") == STATUSES

    journal = Path("run/results.jsonl")
    journal.write_text(journal.read_text().splitlines(keepends=True)[0])
    assert quick_world.run("resume", "--run", "run").returncode == ExitCode.GATE_FAILED
    assert statuses_by("run") == STATUSES

    repro = ("repro", "--run", "run", "--models", "raises.py")
    assert quick_world.run(*repro).returncode == ExitCode.GATE_FAILED
    write({"raises.py": "print('mended')\n"})
    assert quick_world.run(*repro).returncode == 0


@pytest.mark.parametrize(
    ("scripts", "message"),
    [({}, "is not a folder"), ({"notes.txt": "", "__init__.py": ""}, "has no .py file")],
)
def test_a_folder_without_a_script_is_refused(task, scripts, message):
    write(scripts)
    done = task("accuracy", "--gpus", "none", "--harness", "scripts", "--suite", "snippets", "--dry-run")
    assert (done.code, message in done.err) == (2, True)


def test_bisect_finds_the_commit_that_broke_a_script(quick_world):
    write({"fine.py": FEELS_THE_WIDGET})
    assert quick_world.run("accuracy", *OPTIONS, "--out", "before").returncode == 0
    commits = [quick_world.widget.change(breaks=breaks) for breaks in ([], ["First"], ["First"])]
    assert quick_world.run("accuracy", *OPTIONS, "--out", "after").returncode == ExitCode.GATE_FAILED

    code, answer = quick_world.answer("bisect", "--good", "before", "--bad", "after")

    assert (code, answer["culprit"]) == (0, commits[1])


def test_a_cluster_gets_each_script_with_its_neighbours(quick_world):
    write(SCRIPTS)
    Path("snippets/link").symlink_to("../elsewhere")
    with closing(Cluster()) as cluster:
        cluster.add_workers(["node"], "--gpus", "none", "--jobs", "1")
        done = quick_world.run("accuracy", *OPTIONS, *cluster.options, "--out", "run")
    assert done.returncode == ExitCode.GATE_FAILED, done.stderr
    assert statuses_by("run") == STATUSES
