"""`dagrun ui` in Chromium, against live runs. A script error or a breach of the page's policy fails a test."""

import re
import shutil
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect, sync_playwright

from e2e.dashboard.browsing import serving
from e2e.harness.commands import TIMEOUT
from e2e.harness.needs import require

_CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or require("chromium")
    expect.set_options(timeout=TIMEOUT * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=_CHROMIUM_FLAGS)


@pytest.fixture
def page(browser):
    opened, faults = browser.new_page(viewport={"width": 1440, "height": 900}, reduced_motion="reduce"), []
    opened.set_default_timeout(TIMEOUT * 1000)
    opened.on("pageerror", lambda error: faults.append(error.stack))
    opened.on("console", lambda message: re.search("Policy|Trusted", message.text) and faults.append(message.text))
    yield opened
    opened.close()
    assert faults == []


@pytest.fixture(scope="module")
def address(cluster):
    with serving(cluster) as (_, printed):
        yield printed


@pytest.fixture
def visit(page, address):
    return lambda ns, **route: page.goto(f"{address}#{urlencode({'namespace': ns.name, **route})}")
