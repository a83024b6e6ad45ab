import json
from pathlib import Path
from urllib.parse import urlencode

import pytest


@pytest.fixture
def show(browser):
    """Open a site, or go to the address with some choices, and wait until it is drawn."""

    def open_site(site=None, **choices):
        if site:
            browser.open(Path(site, "index.html").resolve())
        if choices:
            browser.evaluate(f"location.hash = {json.dumps(urlencode(choices))}")
        browser.wait_until("document.querySelector('#view').dataset.address === location.hash")

    yield open_site
    for trouble in ("Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded"):
        assert browser.seen(trouble) == []
    requests = (each["request"]["url"] for each in browser.seen("Network.requestWillBeSent"))
    assert [url for url in requests if not url.startswith(("file:", "data:"))] == []
    assert browser.evaluate("document.images.length") == 0
