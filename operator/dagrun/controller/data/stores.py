"""Follows a namespace's DagStores, keeps the one in use open, and writes their statuses."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial

from dagrun.api.base import JsonObject
from dagrun.api.conditions import conditions
from dagrun.api.messages import clip
from dagrun.api.names import STORE_SECRET
from dagrun.api.store import DagStoreSpec, StoreStatus
from dagrun.controller.data.faults import faults_as_store_errors
from dagrun.controller.runs.services import Services
from dagrun.controller.runtime import metrics
from dagrun.controller.runtime.tasks import FreshRead, wait_for
from dagrun.controller.runtime.unreadable import skipping_unreadable
from dagrun.kube.api import ApiError
from dagrun.kube.kinds import SECRET, STORE
from dagrun.store.credentials import NETRC
from dagrun.store.errors import DamagedError, MissingError, StoreError
from dagrun.store.namespace_store import NamespaceStore, chosen_store, credentials_in, store_spec

_CHECK_EVERY = 60.0
_CHECK_EVERY_WHILE_BROKEN = 2.0
_NEVER = float("-inf")
_PROBE = "probe"


class Stores:
    """Gives access to the DagStore of one namespace. Every failure is a StoreError."""

    def __init__(self, services: Services, on_change: Callable[[], None]) -> None:
        self.spec: DagStoreSpec | None = None
        """That of the DagStore in use, if it is valid."""
        self.archive_trouble: str | None = None
        self._services = services
        self._on_change = on_change
        self._stores: dict[str, JsonObject] = {}
        self._chosen: JsonObject | None = None
        self._open: NamespaceStore | None = None
        self._credentials: dict[str, str] = {}
        self._trouble: str | None = None
        self._checked_at = _NEVER
        self._check = FreshRead(self._check_now, services.tasks)
        self._changed = asyncio.Event()
        self._keeping: asyncio.Task[None] | None = None

    @property
    def asks_for_archive(self) -> bool:
        """Returns the DagStore's `archive`, even if the rest is not valid, so that a typo loses no run."""
        return bool(self._chosen and (self._chosen.get("spec") or {}).get("archive"))

    def see(self, store: JsonObject) -> None:
        self._stores[store["metadata"]["uid"]] = store
        self._choose()

    def lose(self, uid: str) -> None:
        self._stores.pop(uid, None)
        self._choose()

    def note_archive_trouble(self, trouble: str | None) -> None:
        if trouble != self.archive_trouble:
            self.archive_trouble = trouble
            self._changed.set()

    async def for_pods(self) -> DagStoreSpec:
        """Returns the store for a pod to use, unless the pod would fail at it.

        Without credentials in the Secret, a pod has an identity of its own, and may do what the operator may not.
        """
        await self._check_if_due()
        has_own_identity = self._open and not self._credentials.keys() - {NETRC}
        if self.spec is None or (self._trouble and not has_own_identity):
            raise StoreError(self._trouble or "the DagStore has just changed")
        return self.spec

    @asynccontextmanager
    async def use(self) -> AsyncIterator[NamespaceStore]:
        """Gives the open store. A failure within the block has it checked again before the next use."""
        await self._check_if_due()
        if self._open is None or self._trouble:
            raise StoreError(self._trouble or "the DagStore has just changed")
        try:
            with faults_as_store_errors(self._services.namespace):
                yield self._open
        except StoreError as error:
            if not isinstance(error, MissingError | DamagedError):
                metrics.STORE_ERRORS.inc()
                self._checked_at = _NEVER
                self._changed.set()
            raise

    def _choose(self) -> None:
        chosen, before = chosen_store(self._stores.values()), self._chosen
        self._chosen = chosen
        if _identity(chosen) != _identity(before):
            self.spec, self._open, self._checked_at = None, None, _NEVER
            with suppress(StoreError):
                self.spec = store_spec(chosen, self._services.namespace)
            self._on_change()
        self._changed.set()
        if self._keeping is None and self._stores:
            self._keeping = self._services.tasks.spawn(self._keep_statuses())

    async def _check_if_due(self) -> None:
        pause = _CHECK_EVERY_WHILE_BROKEN if self._trouble else _CHECK_EVERY
        if asyncio.get_running_loop().time() - self._checked_at >= pause:
            await self._check()

    async def _check_now(self) -> None:
        """Reads the Secret again, and tries the store. Those who asked during the last try share its outcome."""
        loop = asyncio.get_running_loop()
        while loop.time() - self._checked_at >= _CHECK_EVERY_WHILE_BROKEN:
            chosen, trouble = _identity(self._chosen), None
            try:
                with faults_as_store_errors(self._services.namespace):
                    await self._connect()
            except StoreError as error:
                trouble = str(error)
            except ApiError as error:
                trouble = f"the operator cannot read the DagStore or its Secret: {error}"
            if chosen == _identity(self._chosen):
                self._trouble, self._checked_at = trouble, loop.time()
                self._changed.set()

    async def _connect(self) -> None:
        services = self._services
        if self._chosen is None:  # The watch may not have reported what was applied together with a run.
            for each in await services.api.items(STORE, services.namespace):
                services.report(STORE, each)
        chosen = self._chosen
        store_spec(chosen, services.namespace)
        assert chosen is not None
        credentials = credentials_in(await services.api.get(SECRET, services.namespace, STORE_SECRET))
        if (opened := self._open) is None or credentials != self._credentials:
            self._open = None
            connect = partial(services.leadership.open_store, chosen, credentials)
            opened = await services.leadership.workers.run(services.namespace, connect, short=True)
        if _identity(chosen) == _identity(self._chosen):
            self._open, self._credentials = opened, credentials
            await opened.bucket.folders(_PROBE)

    async def _keep_statuses(self) -> None:
        while self._stores:
            await self._check_if_due()
            if self._checked_at == _NEVER:  # It has changed meanwhile.
                continue
            self._changed.clear()
            failed = False
            for store in list(self._stores.values()):
                try:
                    await self._write_status(store)
                except ApiError:
                    failed = True
            await wait_for(self._changed, 2 * _CHECK_EVERY_WHILE_BROKEN if self._trouble or failed else _CHECK_EVERY)
        self._keeping = None

    async def _write_status(self, store: JsonObject) -> None:
        services, metadata, stored = self._services, store["metadata"], StoreStatus()
        with skipping_unreadable(STORE, store):
            stored = StoreStatus.model_validate(store.get("status") or {})
        reason, message = self._verdict(store)
        is_stalled = reason in ("InvalidSpec", "NotInUse")
        verdicts = [
            ("Ready", reason == "Ready", reason, message),
            ("Stalled", is_stalled, reason, message * is_stalled),
        ]
        found = conditions(verdicts, stored.conditions, metadata["generation"], services.now())
        status = StoreStatus(observed_generation=metadata["generation"], conditions=found)
        if status != stored:
            version = int(metadata["resourceVersion"])
            await services.api.put_status(
                STORE, services.namespace, metadata["name"], metadata["uid"], version, status.dump()
            )

    def _verdict(self, store: JsonObject) -> tuple[str, str]:
        if self._chosen and store["metadata"]["uid"] != self._chosen["metadata"]["uid"]:
            return "NotInUse", f"a namespace uses one DagStore, and that is {self._chosen['metadata']['name']}"
        if self._trouble:
            return "Unavailable" if self.spec else "InvalidSpec", clip(self._trouble, 1000)
        if self.archive_trouble:
            return "ArchiveFailed", clip(f"clean-up waits for the archive: {self.archive_trouble}", 1000)
        return "Ready", ""


def _identity(store: JsonObject | None) -> tuple[str, int] | None:
    return (store["metadata"]["uid"], store["metadata"]["generation"]) if store else None
