"""Headless Chromium for tests of pages.

Import both fixtures into the test module: `from movielens_assets_tests.browser import chromium, page`.
"""

import shutil
from urllib.parse import urlsplit

import pytest

QUIET_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]


@pytest.fixture(scope="module")
def chromium():
    """One browser for a module. Playwright's event loop would get in the way of other modules' asyncio."""
    playwright = pytest.importorskip("playwright.sync_api", reason="playwright is not installed")
    executable = next(
        filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
    )
    if executable is None:
        pytest.skip("Chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=executable, args=QUIET_FLAGS)
        yield browser
        browser.close()


@pytest.fixture
def page(chromium):
    """A fresh tab. The test fails if it logged an error or asked for anything beyond loopback.

    They are in `page.console_errors` and `page.outside_requests`; a test may clear what it expects.
    """
    context = chromium.new_context(viewport={"width": 1440, "height": 900})
    tab = context.new_page()
    tab.console_errors, tab.outside_requests = [], []

    def note_request(request):
        url = urlsplit(request.url)
        if url.scheme not in ("file", "data", "blob") and url.hostname not in ("127.0.0.1", "localhost"):
            tab.outside_requests.append(request.url)

    tab.on("console", lambda message: message.type == "error" and tab.console_errors.append(message.text))
    tab.on("pageerror", lambda error: tab.console_errors.append(str(error)))
    context.on("request", note_request)
    yield tab
    context.close()
    assert tab.console_errors == []
    assert tab.outside_requests == []
