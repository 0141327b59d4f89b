import shutil
from urllib.parse import urlsplit

import pytest

# Without these, Chromium calls its makers' hosts as it starts.
QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]
ONLY_LOOPBACK = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"


@pytest.fixture(scope="module")
def chromium(loaded_sample):
    """Playwright's event loop would get in Dagster's way, so the sample is loaded before it starts."""
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert program, "The browser tests need chromium on PATH."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu", *QUIET, ONLY_LOOPBACK])


@pytest.fixture
def page(chromium):
    """A tab that reaches only files and this machine."""
    context = chromium.new_context(viewport={"width": 1400, "height": 900})
    context.route(lambda url: urlsplit(url).hostname not in (None, "127.0.0.1"), lambda route: route.abort())
    yield context.new_page()
    context.close()
