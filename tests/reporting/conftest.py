import shutil

import pytest

from support.browser import chromium


@pytest.fixture(scope="session")
def shared_browser(tmp_path_factory):
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("the pages are tested in Chromium, and there is no `chromium` on PATH")
    with chromium(program, tmp_path_factory.mktemp("profile")) as started:
        yield started


@pytest.fixture
def browser(shared_browser):
    yield shared_browser
    shared_browser.reset()
