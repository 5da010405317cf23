"""Implements `dagrun ui`, which serves the dashboard until it is interrupted."""

import os
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from dagrun.cli.options import Commands
from dagrun.cli.target import Target, targeted

if TYPE_CHECKING:
    from dagrun.client.session import Client

# Browsers keep settings by port, so the same one is tried first each time.
_USUAL_PORT = 8642


def ui(
    target: Target,
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, metavar="N", help=f"The port; 0 takes a free one. Default: {_USUAL_PORT}."),
    ] = None,
    browser: Annotated[
        bool | None,
        typer.Option("--open/--no-open", show_default=False, help="Open a browser. Default: on a desktop's terminal."),
    ] = None,
) -> None:
    """Serve a dashboard of runs on this machine.

    It listens on loopback and acts with your kubeconfig. Its address holds a token: keep that to yourself.

    \b
    Examples:
      dagrun ui
      dagrun ui -n data --port 9000 --no-open
    """
    import asyncio
    import signal
    import threading
    import webbrowser

    from dagrun.cli.output.terminal import note
    from dagrun.client.runs import names
    from dagrun.kube.kinds import RUN
    from dagrun.ui.guard import Guard
    from dagrun.ui.server import serve

    async def action(client: "Client") -> None:
        await names(client, RUN)  # A cluster that is unreachable or has no CRDs is better named here than in the page.
        guard, stopped = Guard(), asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            with suppress(NotImplementedError):  # Windows has only KeyboardInterrupt.
                asyncio.get_running_loop().add_signal_handler(number, stopped.set)
        async with serve(client, guard, [_USUAL_PORT, 0] if port is None else [port]) as origin:
            note(f"The dashboard of namespace {client.namespace} is at this address. Ctrl-C stops it.")
            print(origin + guard.path, flush=True)
            if _on_desktop() if browser is None else browser:
                threading.Thread(target=webbrowser.open, args=[origin + guard.invite()], daemon=True).start()
            await stopped.wait()

    target.run(action)


def _on_desktop() -> bool:
    """Returns whether there is a terminal and a display.

    Without a display, `webbrowser` would start a text browser here.
    """
    has_display = sys.platform in ("darwin", "win32") or bool({"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys())
    return has_display and sys.stdout.isatty()


COMMANDS: Commands = {"ui": targeted(ui)}
