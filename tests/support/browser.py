"""Headless Chromium, driven through its debugging pipe so that no port is opened."""

import itertools
import json
import os
import select
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

FLAGS = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--remote-debugging-pipe"),
)
TIMEOUT = 120
DESKTOP, PHONE = 1280, 390
_KEY_CODES = {
    "Tab": 9,
    "Enter": 13,
    "Escape": 27,
    "Home": 36,
    "ArrowLeft": 37,
    "ArrowRight": 39,
}
_SHIFT = 8


class Browser:
    def __init__(self, process):
        self.events = []
        self._process = process
        self._numbers = itertools.count()
        self._unread = b""
        self._session = {}
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")
        self.call("Emulation.setFocusEmulationEnabled", enabled=True)
        self.resize(DESKTOP)

    def call(self, method, **params):
        return self._send(method, **params)["result"]

    def open(self, path):
        self._load("Page.navigate", url=path.as_uri())

    def reload(self):
        self._load("Page.reload")

    def back(self):
        """Go back within one page, or to the page before."""
        history = self.call("Page.getNavigationHistory")
        entry = history["entries"][history["currentIndex"] - 1]
        self.call("Page.navigateToHistoryEntry", entryId=entry["id"])
        self.wait_until(f"location.href === {json.dumps(entry['url'])} && document.readyState === 'complete'")

    def reset(self):
        """Leave nothing of one test to the next."""
        self.evaluate("try { localStorage.clear(); sessionStorage.clear(); } catch {}")
        self._load("Page.navigate", url="about:blank")
        self.resize(DESKTOP)

    def resize(self, width, height=800):
        self.call(
            "Emulation.setDeviceMetricsOverride",
            width=width,
            height=height,
            deviceScaleFactor=1,
            mobile=False,
        )

    def wait_until(self, condition):
        deadline = time.monotonic() + TIMEOUT
        # While one page gives way to the next, there is nothing to ask.
        while (
            not self._send("Runtime.evaluate", expression=f"Boolean({condition})")
            .get("result", {})
            .get("result", {})
            .get("value")
        ):
            assert time.monotonic() < deadline, f"never true: {condition}"
            time.sleep(0.01)

    def seen(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def evaluate(self, expression):
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def texts(self, selector):
        """Of the matching elements that can be seen."""
        found = f"[...document.querySelectorAll({json.dumps(selector)})]"
        texts = self.evaluate(f"{found}.filter(each => each.checkVisibility()).map(each => each.textContent)")
        return [" ".join(text.split()) for text in texts]

    def click(self, selector):
        self.evaluate(f"document.querySelector({json.dumps(selector)}).click()")

    def focus(self, selector):
        self.evaluate(f"document.querySelector({json.dumps(selector)}).focus()")

    def type(self, selector, text, replace=False):
        self.focus(selector)
        if replace:
            self.evaluate("document.activeElement.select()")
        self.call("Input.insertText", text=text)

    def press(self, key, shift=False):
        """Press a named key, or a letter."""
        text = "\r" if key == "Enter" else "" if key in _KEY_CODES else key
        code = _KEY_CODES.get(key) or ord(key.upper())
        pressed = {"key": key, "windowsVirtualKeyCode": code, "modifiers": _SHIFT * shift}
        self.call("Input.dispatchKeyEvent", type="keyDown", text=text, **pressed)
        self.call("Input.dispatchKeyEvent", type="keyUp", **pressed)

    def focused(self):
        """The label or else the text of the element that has the focus."""
        return self.evaluate("document.activeElement.ariaLabel ?? document.activeElement.textContent.trim()")

    def faults(self, kind):
        """What one of the checks in `readability.js` finds on the page as it is now."""
        checks = Path(__file__).with_name("readability.js").read_text(encoding="utf-8")
        return self.evaluate(f"(() => {{ {checks}; return {kind}(); }})()")

    def _load(self, method, **params):
        self.events.clear()
        self.call(method, **params)
        while not self.seen("Page.loadEventFired"):
            self._receive()

    def _send(self, method, **params):
        number = next(self._numbers)
        request = {"id": number, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        while (answer := self._receive()).get("id") != number:
            pass
        return answer

    def _receive(self):
        while b"\0" not in self._unread:
            assert select.select([self._process.stdout], [], [], TIMEOUT)[0], "Chromium does not answer"
            received = self._process.stdout.read(65536)
            assert received, "Chromium has ended"
            self._unread += received
        message, _, self._unread = self._unread.partition(b"\0")
        self.events.append(json.loads(message))
        return self.events[-1]


@contextmanager
def chromium(program, profile):
    # As root it starts only without its sandbox.
    flags = [*FLAGS, f"--user-data-dir={profile}", *["--no-sandbox"] * (os.geteuid() == 0)]
    # It reads descriptor 3 and writes descriptor 4, and ends when they close.
    command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 >/dev/null 2>&1 </dev/null', "sh", program, *flags]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        try:
            yield Browser(process)
        finally:
            process.terminate()
