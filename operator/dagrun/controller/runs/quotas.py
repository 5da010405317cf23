"""Turns a namespace's DagQuotas and LimitRanges into the engine's caps, and writes each quota's status."""

import asyncio
from dataclasses import dataclass, replace

from dagrun.adapters.run_facts import default_requests, quota_fact
from dagrun.api.base import JsonObject
from dagrun.api.quota import QuotaStatus
from dagrun.controller.runs.services import Services
from dagrun.controller.runtime.tasks import delays
from dagrun.controller.runtime.unreadable import skipping_unreadable
from dagrun.engine.facts import QuotaFact
from dagrun.kube.api import ApiError
from dagrun.kube.kinds import QUOTA

_COALESCE = 0.2
_PAUSE = 0.8


@dataclass(frozen=True, slots=True)
class _Quota:
    fact: QuotaFact
    version: int
    status: QuotaStatus


class Quotas:
    """Holds the DagQuotas and the LimitRange defaults of one namespace."""

    def __init__(self, services: Services) -> None:
        self.changed = asyncio.Event()
        self._services = services
        self._quotas: dict[str, _Quota] = {}
        self._defaults: dict[str, dict[str, int]] = {}

    def see_quota(self, quota: JsonObject) -> None:
        fact, version = quota_fact(quota), int(quota["metadata"]["resourceVersion"])
        known = self._quotas.get(fact.uid)
        if known is None or known.version < version:
            status = QuotaStatus()
            with skipping_unreadable(QUOTA, quota):  # The cap must hold whatever its status says.
                status = QuotaStatus.model_validate(quota.get("status") or {})
            self._quotas[fact.uid] = _Quota(fact, version, status)
            if known is None or known.fact != fact:
                self._set_caps()

    def see_limit_range(self, limit_range: JsonObject) -> None:
        self._defaults[limit_range["metadata"]["uid"]] = default_requests(limit_range)
        self._set_caps()

    def lose(self, uid: str) -> None:
        """Forgets a deleted DagQuota or LimitRange."""
        self._quotas.pop(uid, None)
        self._defaults.pop(uid, None)
        self._set_caps()

    async def keep_statuses(self) -> None:
        """Writes the quotas' statuses as they change, at most once a second, until it is cancelled."""
        failures = delays()
        while True:
            await self.changed.wait()
            await asyncio.sleep(_COALESCE)
            self.changed.clear()
            try:
                for uid in list(self._quotas):
                    await self._write(uid)
                failures = delays()
            except ApiError:
                self.changed.set()
                await asyncio.sleep(next(failures))
            await asyncio.sleep(_PAUSE)

    async def _write(self, uid: str) -> None:
        services = self._services
        await services.take_turn("quotas")
        quota = self._quotas.get(uid)
        if quota is None or (status := services.scheduler.quota_status(quota.fact, quota.status)) == quota.status:
            return
        version = await services.api.put_status(
            QUOTA, services.namespace, quota.fact.name, uid, quota.version, status.dump()
        )
        if self._quotas.get(uid) is quota:
            self._quotas[uid] = replace(quota, version=version, status=status)

    def _set_caps(self) -> None:
        # Kubernetes does not say which of several LimitRanges wins, so the largest default keeps the cap safe.
        defaults = dict(sorted(each for requests in self._defaults.values() for each in requests.items()))
        self._services.scheduler.set_quotas((quota.fact for quota in self._quotas.values()), defaults.items())
