"""Holds together the parts that work with one namespace's DagStore. Without one, none of them does anything."""

import asyncio
from functools import partial

from dagrun.adapters import actions
from dagrun.adapters.pod_facts import untold_exit_code
from dagrun.api.base import JsonObject
from dagrun.controller.data.archive import Archive
from dagrun.controller.data.cache import Cache
from dagrun.controller.data.expiry import keep_expiring
from dagrun.controller.data.stores import Stores
from dagrun.controller.runs.services import Services
from dagrun.controller.runtime.tasks import persist


class NamespaceData:
    """Passes a namespace's DagStores, runs and pods on to its cache, its archive and their expiry."""

    def __init__(self, services: Services) -> None:
        self.stores = Stores(services, self._follow_store)
        self.cache = Cache(services, self.stores)
        self.archive = Archive(services, self.stores)
        self._services = services
        self._started = False
        self._expiring: asyncio.Task[None] | None = None
        self._telling: set[str] = set()

    def start(self) -> None:
        """Notes that the namespace's runs are about to be listed, each with the DagStore as it is known now."""
        self._started = True

    def see_run(self, run: JsonObject) -> None:
        # A watch may report a run before the DagStores are listed, when its finalizer would seem to have no purpose.
        if self._started:
            self.archive.see(run)

    def see_pod(self, pod: JsonObject, *, has_run: bool) -> None:
        name = pod["metadata"]["name"]
        if (code := untold_exit_code(pod)) is not None and name not in self._telling:
            self._telling.add(name)
            self._services.tasks.spawn(self._tell_exit_code(name, code))
        if self.archive.is_on and has_run:
            self.archive.logs.see(pod)

    async def _tell_exit_code(self, pod: str, code: int) -> None:
        await persist(partial(actions.tell_exit_code, self._services.api, self._services.namespace, pod, code))
        self._telling.discard(pod)

    def _follow_store(self) -> None:
        self.archive.follow_store(rescan=self._started)
        if self._expiring:
            self._expiring.cancel()
        keep_for = self.stores.spec and self.stores.spec.keep_seconds
        self._expiring = (
            self._services.tasks.spawn(keep_expiring(self._services, self.stores, keep_for)) if keep_for else None
        )
