import os
import subprocess
import sys

import pytest


@pytest.fixture(autouse=True)
def no_public_index(request, tmp_path, monkeypatch):
    if not request.node.get_closest_marker("heavy"):
        monkeypatch.setenv("INDUCTOR_RIG_TORCH_INDEX", (tmp_path / "pytorch").as_uri())


@pytest.fixture
def unconfigured(tmp_path, monkeypatch):
    """Neither pip nor uv has any setting, so a test must name an index before it installs anything."""
    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("UV_NO_CONFIG", "1")
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv-cache"))
    monkeypatch.setenv("UV_PYTHON_DOWNLOADS", "never")


@pytest.fixture
def links(unconfigured, tmp_path, monkeypatch):
    """A folder of wheels that is pip's only source."""
    (folder := tmp_path / "links").mkdir()
    monkeypatch.setenv("PIP_FIND_LINKS", str(folder))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    return folder


@pytest.fixture
def builds(links, tmp_path, monkeypatch):
    """A function that gives the names of the projects built since it was last called."""
    (path := tmp_path / "builds").touch()
    monkeypatch.setenv("BUILDS", str(path))
    with path.open() as file:
        yield lambda: file.read().split()


@pytest.fixture
def nox(pytestconfig):
    """Run the project's noxfile from the test's folder."""

    def run(*arguments):
        command = [sys.executable, "-m", "nox", "-f", pytestconfig.rootpath / "noxfile.py", *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    return run
