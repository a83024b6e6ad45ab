import compileall
import inspect
import json
import shutil
import sysconfig
import venv
from pathlib import Path

import pytest

from support.in_torch import borrow_pytest
from support.packages import make_wheel, torch_files


def write(files, folder="tests"):
    for name, text in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(inspect.cleandoc(text) + "\n")


@pytest.fixture(name="write")
def write_fixture():
    return write


def python_with(folder, *wheels):
    """An interpreter with the real pytest and these stand-ins, which starts in a moment."""
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    borrow_pytest(packages)
    for wheel in wheels:
        shutil.unpack_archive(wheel, packages, "zip")
    # For an interpreter without bytecode, every test would compile pytest and the standard library anew.
    compileall.compile_dir(packages, quiet=1)
    return folder / "bin" / "python"


@pytest.fixture(name="python_with")
def python_with_fixture():
    return python_with


@pytest.fixture(scope="session")
def plain_python(tmp_path_factory):
    folder, files = tmp_path_factory.mktemp("plain"), torch_files("2.13.0+cpu")
    files["torch/__init__.py"] += "import os\nSETTING = os.environ.get('READ_ON_IMPORT')\n"
    return python_with(folder / "venv", make_wheel(folder, "torch", "2.13.0+cpu", files))


@pytest.fixture
def unit_tests(rig, plain_python):
    """Run `unit-tests`, by default on the folder `tests`. The answer also has the JSON and the statuses."""

    def run(*arguments, suite="tests"):
        done = rig(
            "unit-tests", "--suite", suite, "--python", plain_python, "--gpus", "none", "--json", *arguments
        )
        done.json = json.loads(done.stdout or "null")
        done.statuses = done.json and done.json["configs"][0]["models"]
        return done

    return run
