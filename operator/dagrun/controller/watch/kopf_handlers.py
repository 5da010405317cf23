"""Sets up Kopf to watch the cluster, with handlers that only report each event.

Only `on.event` is used. Kopf's other handlers would add finalizers, and store each spec in an annotation.
"""

import asyncio
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, cast

import kopf

from dagrun.api.base import JsonObject
from dagrun.controller.leader.session import FIELD_SELECTORS, LABEL_SELECTORS, scopes
from dagrun.controller.runtime.health import Health
from dagrun.controller.watch.kopf_session import watch_session
from dagrun.kube.connection import Connection
from dagrun.kube.kinds import Kind

Report = Callable[[Kind, str | None, JsonObject], None]


@dataclass(frozen=True, slots=True)
class Watches:
    """Holds the tasks that run the watches."""

    tasks: list[asyncio.Task[Any]]
    """Kopf's own tasks, none of which ends while all is well."""
    watchers: set[asyncio.Task[Any]]
    """The tasks that make the requests. When one fails, a task of Kopf's ends, and leaves the others running."""


class _NoDiffBase(kopf.DiffBaseStorage):
    """Keeps Kopf from copying every body to compare it with the last, which no `on.event` handler needs."""

    def build(self, **_: Any) -> Any:
        return {}

    def fetch(self, **_: Any) -> None:
        return None

    def store(self, **_: Any) -> None:
        return None


class _EverySecond:
    """Gives Kopf backoffs that never run out, since an outage of any length must not end a watch."""

    def __iter__(self) -> Iterator[float]:
        return itertools.repeat(1.0)


async def start_watching(
    connection: Connection,
    kinds: Sequence[Kind],
    namespaces: Sequence[str],
    report: Report,
    on_restart: Callable[[], None],
    health: Health,
) -> Watches:
    """Starts Kopf's watches of these kinds, which pass every event to `report`.

    `on_restart` says that every change from now on will be reported, and that earlier ones may have been skipped.
    """
    registry, settings = kopf.OperatorRegistry(), kopf.OperatorSettings()
    settings.posting.enabled = False
    settings.scanning.disabled = True
    settings.persistence.diffbase_storage = _NoDiffBase()
    settings.persistence.progress_storage = kopf.MultiProgressStorage([])
    settings.networking.error_backoffs = _EverySecond()
    settings.networking.connect_timeout = 10
    settings.queueing.idle_timeout = 1.5
    settings.process.ultimate_exiting_timeout = None
    for kind in kinds:
        _watch(kind, registry, settings, report)

    paths = {kind.path(namespace) for kind in kinds for namespace in scopes(namespaces)}
    unwatched = set(paths)

    def on_listed(path: str) -> None:
        unwatched.discard(path)
        if not unwatched:
            on_restart()

    watchers: set[asyncio.Task[Any]] = set()

    def on_answer(path: str, status: int) -> None:
        health.note_answer(path, status)
        if task := asyncio.current_task():
            watchers.add(task)

    @kopf.on.login(registry=registry)
    async def login(**_: Any) -> kopf.AiohttpSession:
        session = watch_session(connection, paths, on_listed, on_answer)
        return kopf.AiohttpSession(server=connection.server.url, aiohttp_session=session)

    tasks = await kopf.spawn_tasks(
        registry=registry,
        settings=settings,
        standalone=True,
        # Only peering uses it, but Kopf would look up the user's name for it, which a container's user lacks.
        identity=cast(Any, "dagrun"),
        clusterwide=not namespaces,
        namespaces=namespaces,
    )
    return Watches(list(tasks), watchers)


def _watch(kind: Kind, registry: kopf.OperatorRegistry, settings: kopf.OperatorSettings, report: Report) -> None:
    group, _, version = kind.api_version.rpartition("/")
    if kind in LABEL_SELECTORS:
        settings.watching.label_selectors[group, version, kind.plural] = LABEL_SELECTORS[kind]
    if kind in FIELD_SELECTORS:
        settings.watching.field_selectors[group, version, kind.plural] = FIELD_SELECTORS[kind]

    @kopf.on.event(group, version, kind.plural, id=f"report-{kind.plural}", registry=registry)
    async def on_event(event: Any, **_: Any) -> None:
        report(kind, event["type"], event["object"])
