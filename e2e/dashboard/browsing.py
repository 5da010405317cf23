"""Helpers for the tests that use the dashboard in a browser."""

import subprocess
from contextlib import contextmanager

from e2e.harness.commands import TIMEOUT, tied


@contextmanager
def serving(commands):
    """The process, and the address that it printed."""
    arguments = tied("dagrun", "ui", "--port=0")
    with subprocess.Popen(arguments, env=commands.env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as ui:
        try:
            address = ui.stdout.readline().strip()
            assert address, ui.stderr.read()
            yield ui, address
        finally:
            ui.terminate()
        _, said = ui.communicate(timeout=TIMEOUT)
        assert (ui.returncode, "Traceback" in said) == (0, False), said


def card(page, name):
    return page.locator(f".card[data-node='{name}']")


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


@contextmanager
def without_frames(page):
    """Gives the page no animation frame inside the block, as on a machine that is too busy to draw."""
    page.evaluate("""() => {
        window.held = {request: window.requestAnimationFrame, callbacks: []};
        window.requestAnimationFrame = (callback) => held.callbacks.push(callback);
    }""")
    yield
    page.evaluate("""() => {
        window.requestAnimationFrame = held.request;
        for (const callback of held.callbacks) requestAnimationFrame(callback);
    }""")
