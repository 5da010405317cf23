"""Elects one leader among the operator's replicas by means of a Lease.

A Lease does not stop a leader that was paused, so every write first checks a deadline that ends well before any standby
may take over. A standby judges by its own clock how long the Lease has stood still, and trusts no timestamp.
"""

import asyncio
import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from dagrun.api.base import Json, JsonObject
from dagrun.api.names import short_hash
from dagrun.controller.runtime import metrics
from dagrun.kube.api import JSON, TOO_LONG, Api, ApiError, Query
from dagrun.kube.kinds import LEASE

_POLL = 0.5
# Of the Lease's duration: how often it is renewed, and how long after a renewal writes are allowed.
_RENEW_SHARE = 1 / 5
_WRITE_SHARE = 3 / 4

log = logging.getLogger(__name__)


def lease_name(namespaces: Sequence[str]) -> str:
    """Returns the Lease's default name, which operators share if they serve the same namespaces."""
    return f"dagrun-{short_hash(*sorted(set(namespaces)))}" if namespaces else "dagrun"


class Lease:
    """Acquires, renews and releases the Lease for this operator."""

    def __init__(self, api: Api, namespace: str, name: str, identity: str, seconds: int) -> None:
        self.reference = f"{namespace}/{name}"
        self._api = api
        self._namespace = namespace
        self._name = name
        self._identity = identity
        self._seconds = seconds
        self._lease: JsonObject | None = None
        self._renewed_at = float("-inf"), float("-inf")

    @property
    def held(self) -> bool:
        """Returns whether the last renewal is recent enough for this operator to write."""
        return self._time_left > 0

    @property
    def _time_left(self) -> float:
        # The monotonic clock stands still while a machine sleeps, and the wall clock can be set back.
        passed = max(time.monotonic() - self._renewed_at[0], time.time() - self._renewed_at[1])
        return self._seconds * _WRITE_SHARE - passed

    async def acquire(self) -> None:
        """Waits until the Lease is free or has expired, and takes it."""
        seen: tuple[str, float] | None = None
        said = None
        while True:
            try:
                self._lease = lease = await self._api.get(LEASE, self._namespace, self._name)
                spec = (lease or {}).get("spec") or {}
                # A Lease that was deleted under its holder stands still too.
                version = lease["metadata"]["resourceVersion"] if lease else ""
                if seen is None or seen[0] != version:
                    seen = version, time.monotonic() if seen or lease else float("-inf")
                expired = time.monotonic() - seen[1] > spec.get("leaseDurationSeconds", self._seconds)
                if expired or (lease and spec.get("holderIdentity") in (None, "", self._identity)):
                    await self._write(self._identity, acquiring=True)
                    return
                state = f"standing by: {spec.get('holderIdentity')} holds Lease {self._namespace}/{self._name}"
            except ApiError as error:
                state = f"standing by: cannot take Lease {self._namespace}/{self._name}: {error}"
            if state != said:
                log.info("%s", said := state)
            await asyncio.sleep(_POLL)

    async def hold(self) -> None:
        """Keeps renewing the Lease, and returns when it can no longer be relied on."""
        pause = self._seconds * _RENEW_SHARE
        while True:
            await asyncio.sleep(min(pause, max(self._time_left, 0)))
            if not self.held:
                return
            try:
                async with asyncio.timeout(self._time_left):
                    if pause < self._seconds * _RENEW_SHARE and not await self._still_ours():
                        self._renewed_at = float("-inf"), float("-inf")
                        return
                    await self._write(self._identity)
                pause = self._seconds * _RENEW_SHARE
            except (ApiError, TimeoutError):
                pause = min(_POLL, self._seconds * _RENEW_SHARE / 2)

    async def release(self) -> None:
        """Gives up the Lease, so that a standby can take over at once."""
        self._renewed_at = float("-inf"), float("-inf")
        with suppress(ApiError, TimeoutError):
            async with asyncio.timeout(2):
                if await self._still_ours() and self._lease:
                    await self._write(None)

    async def _still_ours(self) -> bool:
        self._lease = await self._api.get(LEASE, self._namespace, self._name)
        return self._lease is None or self._lease["spec"].get("holderIdentity") == self._identity

    async def _write(self, holder: str | None, *, acquiring: bool = False) -> None:
        """Writes the Lease, conditional on the version that was read, so that of two who try, one fails."""
        began_at = time.monotonic(), time.time()
        stamp = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        lease = self._lease or {"apiVersion": LEASE.api_version, "kind": LEASE.name, "metadata": {"name": self._name}}
        spec = (lease.get("spec") or {}) | {"holderIdentity": holder, "leaseDurationSeconds": self._seconds}
        spec |= {"renewTime": stamp} | ({"acquireTime": stamp} if acquiring else {})
        if self._lease is None:
            self._lease = await self._api.create(LEASE, self._namespace, lease | {"spec": spec})
        else:
            path = LEASE.path(self._namespace, self._name)
            self._lease = await self._api.request("PUT", path, body=lease | {"spec": spec})
        if holder:
            self._renewed_at = began_at


class LeaderApi(Api):
    """Passes calls on to the API server, but refuses every write once the Lease is no longer held."""

    page_bytes = 5 * 2**20  # Parsing it holds up the event loop for about 60 ms.

    def __init__(self, api: Api, lease: Lease) -> None:
        self._api = api
        self._lease = lease
        self._complained_at: dict[tuple[str, int], float] = {}

    async def request(
        self,
        method: str,
        path: str,
        *,
        query: Query | None = None,
        body: Json = None,
        content_type: str = JSON,
        accept: str = JSON,
        timeout: float | None = None,
        most_bytes: int | None = None,
    ) -> Any:
        if method != "GET" and not self._lease.held:
            raise ApiError(0, "LeaseLost", "this operator no longer holds the Lease")
        try:
            return await self._api.request(
                method,
                path,
                query=query,
                body=body,
                content_type=content_type,
                accept=accept,
                timeout=timeout,
                most_bytes=most_bytes,
            )
        except ApiError as error:
            if error.status not in (404, 409) and error.reason != TOO_LONG:
                self._note(method, path, error)
            raise

    def _note(self, method: str, path: str, error: ApiError) -> None:
        metrics.API_ERRORS.labels(method, error.status).inc()
        # In an outage every task fails alike, again and again.
        if time.monotonic() - self._complained_at.get((method, error.status), float("-inf")) > 10:
            self._complained_at[method, error.status] = time.monotonic()
            log.warning("%s %s: %s", method, path, error)
