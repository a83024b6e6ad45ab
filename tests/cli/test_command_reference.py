import re
import runpy
from pathlib import Path

from inductor_rig.errors import ExitCode

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/commands.md").read_text()


def test_the_generated_tables_are_up_to_date():
    refreshed = runpy.run_path(str(ROOT / "scripts/command_reference.py"))["refreshed"]
    assert PAGE.count("<!-- generated: ") == 10
    assert refreshed(PAGE) == PAGE, "Run: scripts/run python scripts/command_reference.py"


def test_every_variable_has_a_row():
    sources = "".join(path.read_text() for path in ROOT.glob("src/**/*.py"))
    assert set(re.findall(r"\| `(INDUCTOR_RIG_\w+)`", PAGE)) == set(re.findall(r"INDUCTOR_RIG_\w+", sources))


def test_every_exit_code_has_a_row():
    assert set(map(int, re.findall(r"^\| (\d+) \|", PAGE, re.MULTILINE))) == set(ExitCode)
