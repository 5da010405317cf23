"""Watches objects across dropped connections, expired resourceVersions and restarts of the API server."""

import asyncio
import json
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing
from dataclasses import dataclass
from typing import Generic, Self, TypeVar

from dagrun.api.base import JsonObject
from dagrun.client.errors import explain
from dagrun.client.session import Client
from dagrun.kube.api import ApiError
from dagrun.kube.kinds import Kind

T = TypeVar("T")

# The server ends each watch after this long, so a longer silence is a connection that died without a word.
_WATCH_SECONDS = 45
_FIRST_PAUSE = 0.25
_LONGEST_PAUSE = 5.0


@dataclass(frozen=True, slots=True)
class Listed:
    """Holds a full listing. Any object that it leaves out is gone."""

    objects: list[JsonObject]


@dataclass(frozen=True, slots=True)
class Changed:
    object: JsonObject
    deleted: bool


@dataclass(frozen=True, slots=True)
class Outage:
    """The cluster does not answer. A `Listed` follows when it does again."""

    message: str


async def lines(chunks: AsyncIterator[bytes], *, keep_unfinished: bool = False) -> AsyncGenerator[bytes, None]:
    pending: list[bytes] = []
    async for chunk in chunks:
        *whole, rest = chunk.split(b"\n")
        for line in whole:
            yield b"".join([*pending, line])
            pending.clear()
        pending.append(rest)
    if keep_unfinished and any(pending):
        yield b"".join(pending)


async def watch(
    client: Client, kind: Kind, *, labels: str = "", name: str = "", since: str | None = None
) -> AsyncGenerator[Listed | Changed | Outage, None]:
    """Yields a listing and then each change, or only the changes after the version `since`.

    A transient failure yields an `Outage`, but a first listing that fails raises its error.
    """
    fields = f"metadata.name={name}" if name else ""
    selectors = {key: value for key, value in (("labelSelector", labels), ("fieldSelector", fields)) if value}
    version, reached, pause = since, since is not None, _FIRST_PAUSE
    while True:
        try:
            if version is None:
                pages = [page async for page in client.api.pages(kind, client.namespace, labels=labels, fields=fields)]
                version, reached = pages[-1]["metadata"]["resourceVersion"], True
                yield Listed([each for page in pages for each in page["items"]])
            async with aclosing(_events(client, kind, selectors | {"resourceVersion": str(version)})) as events:
                async for event in events:
                    version, pause = event["object"]["metadata"]["resourceVersion"], _FIRST_PAUSE
                    if event["type"] != "BOOKMARK":
                        yield Changed(event["object"], deleted=event["type"] == "DELETED")
        except ApiError as error:
            version = None
            if error.status != 410:
                # An API server that is starting denies what it will allow once it has read its roles.
                starting = error.status in (403, 404) and _FIRST_PAUSE < pause < _LONGEST_PAUSE
                if not reached or not (error.transient or starting):
                    raise
                yield Outage(str(explain(error)))
        await asyncio.sleep(pause)
        pause = min(pause * 2, _LONGEST_PAUSE)


async def _events(client: Client, kind: Kind, query: dict[str, str]) -> AsyncGenerator[JsonObject, None]:
    query = query | {"watch": "true", "allowWatchBookmarks": "true", "timeoutSeconds": str(_WATCH_SECONDS)}
    async with client.api.stream(kind.path(client.namespace), query) as chunks, aclosing(lines(chunks)) as stream:
        while True:
            try:
                async with asyncio.timeout(_WATCH_SECONDS + 15):
                    line = await anext(stream, None)
            except TimeoutError:
                raise ApiError(0, "Unreachable", "the watch has gone silent") from None
            if line is None:
                return
            event = json.loads(line)
            if event["type"] == "ERROR":
                refusal = event["object"]
                raise ApiError(refusal.get("code", 500), refusal.get("reason", ""), refusal.get("message", ""))
            yield event


class Mirror(Generic[T]):
    """Keeps a copy of some objects current, by name, in a background task.

    A slow reader skips states, and never lags.
    """

    def __init__(
        self,
        events: AsyncGenerator[Listed | Changed | Outage, None],
        parse: Callable[[JsonObject], T],
        changed: asyncio.Event,
    ) -> None:
        self.outage: str | None = None
        self.last_deleted: T | None = None
        """The object that was deleted last, in its final state, which a reader may have skipped."""
        self._objects: dict[str, T] = {}
        self._events = events
        self._parse = parse
        self._changed = changed

    @property
    def objects(self) -> dict[str, T]:
        """The objects by name. If the watch has failed, reading this raises its error."""
        if self._task.done():
            self._task.result()
        return self._objects

    async def __aenter__(self) -> Self:
        self._apply(await anext(self._events))
        self._task = asyncio.create_task(self._follow())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._task.cancel()
        await asyncio.gather(self._task, return_exceptions=True)
        await self._events.aclose()

    async def _follow(self) -> None:
        try:
            async for event in self._events:
                self._apply(event)
        finally:
            self._changed.set()

    def _apply(self, event: Listed | Changed | Outage) -> None:
        self.outage = event.message if isinstance(event, Outage) else None
        match event:
            case Listed(objects):
                self._objects = {each["metadata"]["name"]: self._parse(each) for each in objects}
            case Changed(each, deleted=True):
                self._objects.pop(each["metadata"]["name"], None)
                self.last_deleted = self._parse(each)
            case Changed(each):
                self._objects[each["metadata"]["name"]] = self._parse(each)
        self._changed.set()
