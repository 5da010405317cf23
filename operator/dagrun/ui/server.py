"""Serves the dashboard's routes, all behind the check in guard.py.

A refusal by the cluster reaches the page as one line.
"""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager, suppress
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from dagrun.api.base import JsonObject
from dagrun.api.names import MAIN_CONTAINER
from dagrun.api.phases import Outcome
from dagrun.api.status import Answer
from dagrun.client import control
from dagrun.client.archive import get_any_run
from dagrun.client.attempts import list_attempts
from dagrun.client.errors import ClientError, Trouble, explained, unless_denied
from dagrun.client.logs import Selection
from dagrun.client.runs import list_runs
from dagrun.client.session import Client
from dagrun.client.values import exact_json_or_text
from dagrun.client.views import view_of
from dagrun.client.why import standing
from dagrun.ui import feeds, shapes
from dagrun.ui.guard import Guard

HOST = "127.0.0.1"
STATIC = Path(__file__).parent / "static"

# Not from `mimetypes`, where a system's own table can make scripts plain text.
_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_STATUS = {Trouble.BAD_INPUT: 400, Trouble.DENIED: 403, Trouble.NOT_FOUND: 404, Trouble.REFUSED: 409, Trouble.GONE: 410}
_SWITCHES = {"cancel": control.cancel, "suspend": control.suspend, "resume": control.resume}


class Query:
    """Reads a request's query parameters. Names travel there, where a node called `..` or `a/b` is nothing special."""

    def __init__(self, client: Client, request: web.Request) -> None:
        self._values = request.query
        self.client = client.within(request.query.get("namespace", client.namespace))
        self.uid = request.query.get("uid")
        """The UID of the run that the page shows, which may have lost its name to another."""

    def text(self, key: str) -> str:
        if key not in self._values:
            raise ClientError(Trouble.BAD_INPUT, f"the request names no {key}")
        return self._values[key]

    def texts(self, key: str) -> list[str]:
        return self._values.getall(key, [])

    def number(self, key: str) -> int:
        try:
            return int(self.text(key))
        except ValueError:
            raise ClientError(Trouble.BAD_INPUT, f"{key} must be a whole number") from None


async def _context(query: Query) -> JsonObject:
    return {"namespace": query.client.namespace, "logLines": feeds.LOG_LINES}


async def _namespaces(query: Query) -> JsonObject:
    runs = []
    with unless_denied():
        runs = await list_runs(query.client, all_namespaces=True)
    return {"namespaces": sorted({query.client.namespace, *(run.namespace for run in runs)})}


async def _node(query: Query) -> JsonObject:
    view = await view_of(query.client, await get_any_run(query.client, query.text("run"), query.uid))
    row, attempts = view.node(query.text("node")), []
    with unless_denied():
        attempts = await list_attempts(query.client, view.origin, row)
    return shapes.node_details(view, row, attempts)


def _log(query: Query) -> feeds.Feed:
    container, *_ = query.texts("container") or [MAIN_CONTAINER]
    selection = Selection(query.text("node"), query.number("attempt"), container=container)
    return feeds.log(query.client, query.text("run"), query.uid, selection)


async def _retry(query: Query) -> JsonObject:
    uncancel = query.texts("uncancel") == ["true"]
    answer = await control.retry(query.client, query.text("run"), query.texts("node"), uncancel=uncancel, uid=query.uid)
    return _accepted(answer)


async def _approve(query: Query) -> JsonObject:
    value = next(map(exact_json_or_text, query.texts("value")), None)
    return _accepted(await control.approve(query.client, query.text("run"), query.text("node"), value, uid=query.uid))


async def _reject(query: Query) -> JsonObject:
    why = next(iter(query.texts("message")), None)
    return _accepted(await control.reject(query.client, query.text("run"), query.text("node"), why, uid=query.uid))


def _accepted(answer: Answer) -> JsonObject:
    if answer.outcome is Outcome.REFUSED:
        raise ClientError(Trouble.REFUSED, ": ".join(filter(None, [answer.reason, answer.message])))
    return {"message": answer.message}


def _switch(action: str) -> Callable[[Query], Awaitable[JsonObject]]:
    async def switch(query: Query) -> JsonObject:
        run, changed = await _SWITCHES[action](query.client, query.text("run"), uid=query.uid)
        return {"changed": changed, "phase": run.status.phase, "message": standing(run, changed)}

    return switch


def _answer(client: Client, question: Callable[[Query], Awaitable[JsonObject]]) -> Handler:
    async def handle(request: web.Request) -> web.Response:
        try:
            with explained():
                return web.json_response(await question(Query(client, request)))
        except ClientError as error:
            return web.json_response({"error": str(error)}, status=_STATUS.get(error.trouble, 503))

    return handle


def _stream(client: Client, open_feed: Callable[[Query], feeds.Feed]) -> Handler:
    """Returns a handler that sends a feed over a WebSocket.

    A browser allows only six plain requests to a host at once, in all its tabs together.
    """

    async def send(request: web.Request, socket: web.WebSocketResponse) -> None:
        try:
            with explained():
                async with aclosing(open_feed(Query(client, request))) as feed:
                    async for message in feed:
                        if message:
                            await socket.send_json(message)
        except ClientError as error:
            missing = error.trouble in (Trouble.GONE, Trouble.NOT_FOUND)
            await socket.send_json({"error": str(error)} | ({"missing": True} if missing else {}))
        else:
            await socket.send_json({"done": True})

    async def handle(request: web.Request) -> web.WebSocketResponse:
        socket = web.WebSocketResponse(heartbeat=30, compress=False)
        await socket.prepare(request)
        # The page sends nothing, so whatever is received says that it has left.
        sending, leaving = asyncio.create_task(send(request, socket)), asyncio.create_task(socket.receive())
        try:
            await asyncio.wait([sending, leaving], return_when=asyncio.FIRST_COMPLETED)
            if sending.done():
                with suppress(ConnectionError):
                    sending.result()
        finally:
            sending.cancel()
            leaving.cancel()
            await asyncio.gather(sending, leaving, return_exceptions=True)
        return socket

    return handle


def _file(path: Path) -> Handler:
    async def handle(_: web.Request) -> web.Response:
        return web.Response(body=path.read_bytes(), content_type=_TYPES[path.suffix], charset="utf-8")

    return handle


def build_app(client: Client, guard: Guard) -> web.Application:
    app, api = web.Application(), f"{guard.path}api"
    guard.protect(app)
    files = [path for path in STATIC.rglob("*") if path.suffix in _TYPES]
    streams: dict[str, Callable[[Query], feeds.Feed]] = {
        "runs": lambda query: feeds.runs(query.client),
        "queue": lambda query: feeds.queue(query.client),
        "archive": lambda query: feeds.archive(query.client, query.number("days")),
        "run": lambda query: feeds.run(query.client, query.text("run")),
        "log": _log,
    }
    questions = {"context": _context, "namespaces": _namespaces, "node": _node}
    actions = {"retry": _retry, "approve": _approve, "reject": _reject} | {
        action: _switch(action) for action in _SWITCHES
    }
    app.add_routes(
        [
            web.get(guard.path, _file(STATIC / "index.html")),
            *(web.get(guard.path + path.relative_to(STATIC).as_posix(), _file(path)) for path in files),
            *(web.get(f"{api}/{name}", _stream(client, feed)) for name, feed in streams.items()),
            *(web.get(f"{api}/{name}", _answer(client, question)) for name, question in questions.items()),
            *(web.post(f"{api}/{name}", _answer(client, action)) for name, action in actions.items()),
        ]
    )
    return app


@asynccontextmanager
async def serve(client: Client, guard: Guard, ports: list[int]) -> AsyncIterator[str]:
    """Listens on the first of the ports that is free, and gives the origin."""
    # No access log, which would hold the token; and no patience at the end, since feeds never finish.
    runner = web.AppRunner(build_app(client, guard), access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    try:
        for port in ports:
            try:
                await web.TCPSite(runner, HOST, port).start()
                break
            except OSError as error:
                if port == ports[-1]:
                    cause = os.strerror(error.errno or 0).lower()
                    problem = f"cannot listen on {HOST}:{port}: {cause}; choose another --port"
                    raise ClientError(Trouble.BAD_INPUT, problem) from None
        yield f"http://{HOST}:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()
