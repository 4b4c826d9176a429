"""Debian's Chromium and Firefox, behind the few calls of Playwright's page that the tests make of both.

Playwright drives only its own builds of Firefox, so the stock one is driven by WebDriver BiDi, which it speaks itself.
"""

import base64
import json
import re
import shutil
import subprocess
import time
from contextlib import contextmanager
from functools import partial

from playwright.sync_api import sync_playwright
from websockets.sync.client import connect

from tests.conftest import unavailable

_PATIENCE = 60  # seconds
# With `remote.prefs.recommended`, Firefox also turns off its other services for as long as it is driven.
_FIREFOX_PREFERENCES = {
    "remote.prefs.recommended": True,
    "app.normandy.enabled": False,
    "app.update.disabledForTesting": True,
    "browser.newtabpage.enabled": False,
    "browser.region.network.url": "",
    "browser.startup.homepage_override.mstone": "ignore",
    "browser.startup.page": 0,
    "datareporting.healthreport.uploadEnabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "datareporting.usage.uploadEnabled": False,
    "dom.ipc.processPrelaunch.enabled": False,
    "dom.push.connection.enabled": False,
    "extensions.update.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.dns.disabled": True,
    "toolkit.telemetry.enabled": False,
}


@contextmanager
def opened(new_page, file, link="", width=1280, is_awaited=True):
    """Yield a tab that shows a report. It fails if the report logs anything, or asks for anything else."""
    page = new_page(noise := [])
    try:
        page.set_viewport_size({"width": width, "height": 720})
        page.goto(file.as_uri() + link)
        if is_awaited:
            page.wait_for_selector("body[data-ready]")
        yield page
    finally:
        page.close()
    assert noise == []


def _program(name):
    return shutil.which(name) or unavailable(f"{name} is not on the PATH")


@contextmanager
def chromium():
    """Yield a function that opens a tab, and adds to a list whatever the tab logs or asks of the network."""

    def new_page(noise):
        page = browser.new_page(offline=True)
        page.set_default_timeout(1000 * _PATIENCE)
        page.on("console", lambda message: noise.append(message.text))
        page.on("pageerror", lambda error: noise.append(error))
        page.on("request", lambda request: request.url.startswith(("file:", "blob:")) or noise.append(request.url))
        return page

    program, quiet = _program("chromium"), ["--disable-background-networking", "--disable-component-update"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=[*quiet, "--metrics-recording-only"])
        yield new_page


@contextmanager
def firefox(profile):
    """Yield a function that opens a tab, and adds to a list whatever the tab logs."""
    lines = (f"user_pref({json.dumps(name)}, {json.dumps(value)});\n" for name, value in _FIREFOX_PREFERENCES.items())
    (profile / "user.js").write_text("".join(lines), encoding="utf-8")
    command = [_program("firefox-esr"), "--headless", "--no-remote", "--remote-debugging-port=0", "--profile", profile]
    log = profile / "log.txt"
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:
        try:
            address = _soon(lambda: re.search(r"BiDi listening on (\S+)\n", log.read_text()), "Firefox to start")[1]
            with connect(f"{address}/session", proxy=None, max_size=None, ping_interval=None) as socket:
                _ask(socket, [], "session.new", capabilities={})
                _ask(socket, [], "session.subscribe", events=["log.entryAdded"])
                yield lambda noise: _FirefoxPage(socket, noise)
        finally:
            process.terminate()


def _soon(find, awaited):
    deadline = time.monotonic() + _PATIENCE
    while not (found := find()):
        assert time.monotonic() < deadline, f"Waited in vain for {awaited}."
        time.sleep(0.1)
    return found


def _ask(socket, noise, method, **parameters):
    socket.send(json.dumps({"id": 1, "method": method, "params": parameters}))
    while (answer := json.loads(socket.recv(2 * _PATIENCE)))["type"] == "event":
        noise.append(answer["params"]["text"])
    assert answer["type"] == "success", answer
    return answer["result"]


class _FirefoxPage:
    def __init__(self, socket, noise):
        self._ask = partial(_ask, socket, noise)
        self._tab = {"context": self._ask("browsingContext.create", type="tab")["context"]}

    def goto(self, url):
        self._ask("browsingContext.navigate", **self._tab, url=url, wait="complete")

    def reload(self):
        self._ask("browsingContext.reload", **self._tab, wait="complete")

    def go_back(self):
        self._ask("browsingContext.traverseHistory", **self._tab, delta=-1)

    def set_viewport_size(self, size):
        self._ask("browsingContext.setViewport", **self._tab, viewport=size)

    def evaluate(self, function, argument=None):
        call = f"(async () => JSON.stringify((await ({function})({json.dumps(argument)})) ?? null))()"
        answer = self._ask("script.evaluate", expression=call, target=self._tab, awaitPromise=True)
        assert answer["type"] == "success", answer
        return json.loads(answer["result"]["value"])

    def wait_for_selector(self, selector):
        _soon(lambda: self.evaluate("one => document.querySelector(one)?.checkVisibility()", selector), selector)

    def pdf(self):
        return base64.b64decode(self._ask("browsingContext.print", **self._tab)["data"])

    def close(self):
        self._ask("browsingContext.close", **self._tab)
