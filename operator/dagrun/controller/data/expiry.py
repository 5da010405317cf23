"""Removes from a namespace's DagStore what is older than `keepFor`, and what nothing that is kept needs."""

import asyncio
import logging
from collections.abc import AsyncIterator

from dagrun.adapters.run_facts import run_summaries
from dagrun.controller.data.stores import Stores
from dagrun.controller.runs.services import Services
from dagrun.kube.api import ApiError
from dagrun.kube.kinds import RUN
from dagrun.store import layout
from dagrun.store.bucket import Bucket, ObjectInfo
from dagrun.store.errors import StoreError

_LONGEST_PAUSE = 3600.0
_SHORTEST_PAUSE = 2.0
# A hit that was found just before its entry expired has this long to record which artifacts it uses.
_GRACE = 60.0
_KEYS_PER_CALL = 500

log = logging.getLogger(__name__)


async def keep_expiring(services: Services, stores: Stores, keep_for: float) -> None:
    """Removes what is due now and then, until it is cancelled."""
    while True:
        try:
            now, live = services.now(), set[str]()
            async for page in services.api.pages(RUN, services.namespace, table=True):
                live.update(run.owner.uid for run in run_summaries(page))
            async with stores.use() as store:
                await expire(store.bucket, live, now - keep_for, min(keep_for / 2, _GRACE))
        except (ApiError, StoreError) as error:
            log.warning("cannot apply keepFor in %s: %s", services.namespace, error)
        await asyncio.sleep(min(max(keep_for / 4, _SHORTEST_PAUSE), _LONGEST_PAUSE))


async def expire(bucket: Bucket, live: set[str], cutoff: float, grace: float) -> None:
    """Removes what was written before `cutoff`, but nothing of the runs that are in the cluster or archived since.

    Whatever names an object goes before that object does, so an interruption leaves nothing that points nowhere.
    """
    kept = live | {layout.uid_in(each.key) async for each in bucket.objects(layout.RUNS) if each.modified_at >= cutoff}

    def is_due(each: ObjectInfo, uid: str) -> bool:
        return each.modified_at < cutoff and uid not in kept

    for folder in (layout.INDEX, layout.RUNS):
        await _delete(bucket, (each async for each in bucket.objects(folder) if is_due(each, layout.uid_in(each.key))))
    await _delete(bucket, (each async for each in bucket.objects(layout.CACHE) if each.modified_at < cutoff))
    await _delete(bucket, (each async for each in bucket.objects(layout.LOGS) if is_due(each, _run_of(each))))
    cutoff -= grace
    await _delete(bucket, (each async for each in bucket.objects(layout.USES) if is_due(each, _run_of(each))))
    kept |= {each.key.rpartition("/")[2] async for each in bucket.objects(layout.USES)}
    await _delete(bucket, (each async for each in bucket.objects(layout.ARTIFACTS) if is_due(each, _run_of(each))))


def _run_of(found: ObjectInfo) -> str:
    return found.key.split("/")[1]


async def _delete(bucket: Bucket, objects: AsyncIterator[ObjectInfo]) -> None:
    keys: list[str] = []
    async for each in objects:
        keys.append(each.key)
        if len(keys) == _KEYS_PER_CALL:
            await bucket.delete(keys)
            keys = []
    await bucket.delete(keys)
