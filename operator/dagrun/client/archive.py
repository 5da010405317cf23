"""Lists and reads the runs and the pods that a DagStore has archived."""

import asyncio
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import replace

from dagrun.api.base import JsonObject
from dagrun.api.names import is_object_name
from dagrun.client.errors import ClientError, Trouble
from dagrun.client.label_selectors import label_matcher
from dagrun.client.runs import Run, get_run, newest_first
from dagrun.client.session import Client
from dagrun.client.stores import find_store, open_store, store_errors
from dagrun.kube.kinds import STORE
from dagrun.store import documents, layout
from dagrun.store.bucket import Bucket
from dagrun.store.errors import DamagedError, MissingError
from dagrun.store.namespace_store import chosen_store

_READS_AT_ONCE = 16


class ArchivedPod(JsonObject):
    """Holds a pod as the archive has it, with the folder that its logs are in."""

    def __init__(self, pod: JsonObject, bucket: Bucket, folder: str) -> None:
        super().__init__(pod)
        self.logs = bucket, folder


async def has_archive(client: Client) -> bool:
    return bool(((await find_store(client) or {}).get("spec") or {}).get("archive"))


async def list_archived(
    client: Client, *, since: float = 0, all_namespaces: bool = False, labels: str = ""
) -> tuple[list[Run], list[str]]:
    """Lists the archived runs that were created since then, the newest first, and says which entries are unreadable.

    Each run has only what a list shows.
    """
    matches, stores = label_matcher(labels), dict[str, list[JsonObject]]()
    for each in await client.api.items(STORE, None if all_namespaces else client.namespace):
        stores.setdefault(each["metadata"]["namespace"], []).append(each)
    runs, faults, earliest = list[Run](), list[str](), layout.stamp(since)
    for namespace in stores if all_namespaces else [client.namespace]:
        bucket = (await open_store(client.within(namespace), chosen_store(stores.get(namespace, ())))).bucket
        with store_errors():
            days = [f"{layout.INDEX}/{day}" for day in await bucket.folders(layout.INDEX) if day >= earliest[:8]]
            keys = [each.key for day in days async for each in bucket.objects(day)]
            found = await _read_all(bucket, [key for key in keys if key.rpartition("/")[2] >= earliest], faults)
        runs += [_as_run(each) for each in found.values() if matches(each["run"]["metadata"].get("labels") or {})]
    return newest_first(runs), faults


async def get_any_run(client: Client, address: str, uid: str | None = None) -> Run:
    """Returns the run of this name from the cluster, or else the latest that the archive has.

    `NAME@UID`, with the start of a UID, always means an archived run.
    """
    name, is_archived, start = address.partition("@")
    missing = ClientError(Trouble.NOT_FOUND, f"the archive has no run {address}; see dagrun list --archived")
    if not is_archived:
        try:
            return await get_run(client, name, uid)
        except ClientError as error:
            if error.trouble not in (Trouble.NOT_FOUND, Trouble.GONE):
                raise
            missing = error
    store = await find_store(client) if is_object_name(name) else None
    if store is None and not is_archived:
        raise missing
    try:
        bucket = (await open_store(client, store)).bucket
        with store_errors():
            keys = [each.key async for each in bucket.objects(f"{layout.RUNS}/{name}")] if is_object_name(name) else []
            if key := max((each for each in keys if layout.uid_in(each).startswith(uid or start)), default=None):
                return _as_run(documents.decode(await bucket.read(key), bucket.url(key)))
    except ClientError as error:
        if is_archived:
            raise
        problem = f"the cluster has no DagRun {name} in namespace {client.namespace}, and the archive cannot be read"
        raise ClientError(error.trouble, f"{problem}: {error}") from error
    raise missing


async def archived_pods(client: Client, run: Run, jobs: Collection[str]) -> list[JsonObject]:
    """Returns the archived pods of these Jobs of the run."""
    bucket = (await open_store(client.within(run.namespace))).bucket
    with store_errors():
        found: dict[str, str] = {}
        async for each in bucket.objects(f"{layout.LOGS}/{run.uid}"):
            folder, _, name = each.key.rpartition("/")
            job = folder.rpartition("/")[2].rpartition("-")[0]
            if job in jobs and (name == layout.ENDED_POD or (name == layout.RUNNING_POD and folder not in found)):
                found[folder] = each.key
        read = await _read_all(bucket, found.values(), [])
    return [ArchivedPod(read[key]["pod"], bucket, folder) for folder, key in found.items() if key in read]


def _as_run(document: JsonObject) -> Run:
    return replace(Run.parse(document["run"]), archived=True)


async def _read_all(bucket: Bucket, keys: Iterable[str], faults: list[str]) -> dict[str, JsonObject]:
    """Returns the documents by key. One that has expired meanwhile is left out, and a damaged one is noted."""
    found, waiting = {}, iter(keys)

    async def read_on() -> None:
        for key in waiting:
            try:
                with suppress(MissingError):
                    found[key] = documents.decode(await bucket.read(key), bucket.url(key))
            except DamagedError as error:
                faults.append(str(error))

    await asyncio.gather(*(read_on() for _ in range(_READS_AT_ONCE)))
    return found
