"""Stores the logs of a namespace's pods in its DagStore, as each pod ends."""

import asyncio
from collections.abc import Awaitable, Callable, Set
from contextlib import suppress
from functools import partial
from typing import TypeVar

from dagrun.adapters import actions
from dagrun.api.base import JsonObject
from dagrun.api.names import LABEL_RUN_UID, LABEL_WORKER, MAIN_CONTAINER
from dagrun.controller.data.stores import Stores
from dagrun.controller.data.worker_log_archive import WorkerLogArchive
from dagrun.controller.runs.services import Services
from dagrun.kube.api import ApiError
from dagrun.kube.kinds import POD
from dagrun.kube.owner import Owner
from dagrun.store import documents, layout
from dagrun.store.errors import MissingError, StoreError

T = TypeVar("T")

_PODS_AT_ONCE = 4
_JOB_NAME = "batch.kubernetes.io/job-name"
_OF_METADATA = ("name", "namespace", "uid", "creationTimestamp", "labels", "annotations", "ownerReferences")
_STATUSES = ("initContainerStatuses", "containerStatuses")
_OF_A_STATUS = ("phase", "reason", "conditions", *_STATUSES)
# After this long, a kubelet that does not answer has taken its logs with it.
_PATIENCE_WITH_KUBELET = 300.0


def _has_ended(pod: JsonObject) -> bool:
    """Returns whether the pod's logs are whole. Its phase says so only a moment after its containers do."""
    status = pod.get("status") or {}
    states = [each.get("state", ()) for field in _STATUSES for each in status.get(field, ())]
    return status.get("phase") in ("Succeeded", "Failed") or (bool(states) and all("terminated" in it for it in states))


def _main_runs(pod: JsonObject) -> bool:
    statuses = (pod.get("status") or {}).get("containerStatuses", ())
    return any(each["name"] == MAIN_CONTAINER and "running" in each.get("state", ()) for each in statuses)


def _outline(pod: JsonObject) -> JsonObject:
    """Returns what a reader of logs needs of a pod. Its variables and commands are left out."""
    names = {
        field: [{key: each[key] for key in ("name", "restartPolicy") if key in each} for each in pod["spec"][field]]
        for field in ("initContainers", "containers")
        if field in pod["spec"]
    }
    metadata = {name: pod["metadata"][name] for name in _OF_METADATA if name in pod["metadata"]}
    status = {name: value for name, value in (pod.get("status") or {}).items() if name in _OF_A_STATUS}
    for field in status.keys() & _STATUSES:
        status[field] = [
            {key: each[key] for key in ("name", "state", "lastState") if key in each} for each in status[field]
        ]
    return {"metadata": metadata, "spec": names, "status": status}


class LogArchive:
    """Archives pods' logs, and knows which Jobs may go as far as those are concerned."""

    def __init__(self, services: Services, stores: Stores) -> None:
        self._services = services
        self._stores = stores
        self._limit = asyncio.Semaphore(_PODS_AT_ONCE)
        self._begun: dict[str, set[str]] = {}
        """For each run, the pods that were seen to end."""
        self._stored_jobs: dict[str, set[str]] = {}
        self._unreadable_since: dict[str, float] = {}
        self._workers: dict[str, WorkerLogArchive] = {}
        """By the name of their pod, the logs that are being followed."""
        self._workers_of: dict[str, list[str]] = {}

    def has_logs(self, run_uid: str, job: str) -> bool:
        return job in self._stored_jobs.get(run_uid, ())

    def lose_job(self, run_uid: str, job: str) -> None:
        self._stored_jobs.get(run_uid, set()).discard(job)

    def lose_pod(self, run_uid: str, uid: str) -> None:
        self._begun.get(run_uid, set()).discard(uid)

    def forget(self, run_uid: str) -> None:
        self._begun.pop(run_uid, None)
        self._stored_jobs.pop(run_uid, None)
        for pod in self._workers_of.pop(run_uid, ()):
            self._workers.pop(pod).stop()

    def see(self, pod: JsonObject) -> None:
        """Archives a pod that has ended. What fails here is left to `store_all` or `store_jobs`."""
        metadata = pod["metadata"]
        if _has_ended(pod) and metadata["uid"] not in (
            begun := self._begun.setdefault(metadata["labels"][LABEL_RUN_UID], set())
        ):
            begun.add(metadata["uid"])
            self._services.tasks.spawn(self._store_once(_outline(pod)))
        elif LABEL_WORKER in metadata["labels"] and _main_runs(pod) and metadata["name"] not in self._workers:
            self._worker_log(pod).follow()
            self._services.tasks.spawn(self._store_running(_outline(pod)))

    async def store_all(self, run: Owner) -> None:
        """Archives each pod of the run that the archive lacks. Raises ApiError or StoreError."""
        async with self._stores.use() as store:
            stored = {each.key async for each in store.bucket.objects(f"{layout.LOGS}/{run.uid}")}
        await self._store_pods(
            run, lambda metadata: f"{layout.pod_folder(run.uid, metadata['name'])}/{layout.ENDED_POD}" not in stored
        )

    async def store_jobs(self, run: Owner, jobs: Set[str]) -> None:
        """Archives whatever pods these ended Jobs still have. Raises ApiError or StoreError."""
        async with self._stores.use():
            pass  # No listing is spent on a store that is known to be broken.
        await self._store_pods(run, lambda metadata: metadata["labels"][_JOB_NAME] in jobs)
        self._stored_jobs.setdefault(run.uid, set()).update(jobs)

    async def _store_pods(self, run: Owner, is_wanted: Callable[[JsonObject], bool]) -> None:
        """Archives the run's pods whose metadata passes the test."""
        async for page in self._services.api.pages(POD, run.namespace, labels=f"{run.selector},{_JOB_NAME}"):
            wanted = [_outline(pod) for pod in page["items"] if is_wanted(pod["metadata"])]
            for failure in await asyncio.gather(*map(self._store, wanted), return_exceptions=True):
                if failure:
                    raise failure

    def _worker_log(self, pod: JsonObject) -> WorkerLogArchive:
        name, run_uid = pod["metadata"]["name"], pod["metadata"]["labels"][LABEL_RUN_UID]
        if name not in self._workers:
            self._workers[name] = WorkerLogArchive(self._services, self._stores, name, layout.pod_folder(run_uid, name))
            self._workers_of.setdefault(run_uid, []).append(name)
        return self._workers[name]

    async def _store_running(self, pod: JsonObject) -> None:
        """Stores a worker's pod as it starts, so that the pieces of its log are found however it goes."""
        folder = layout.pod_folder(pod["metadata"]["labels"][LABEL_RUN_UID], pod["metadata"]["name"])
        with suppress(StoreError):
            async with self._stores.use() as store:
                await store.bucket.write(f"{folder}/{layout.RUNNING_POD}", documents.encode({"pod": pod}))

    async def _store_once(self, pod: JsonObject) -> None:
        labels = pod["metadata"]["labels"]
        with suppress(ApiError, StoreError):
            await self._store(pod)
            if labels[LABEL_RUN_UID] in self._begun:
                self._stored_jobs.setdefault(labels[LABEL_RUN_UID], set()).add(labels.get(_JOB_NAME, ""))

    async def _store(self, pod: JsonObject) -> None:
        name, status = pod["metadata"]["name"], pod["status"]
        folder = layout.pod_folder(pod["metadata"]["labels"][LABEL_RUN_UID], name)
        async with self._limit, self._stores.use() as store:
            with suppress(MissingError):
                await store.bucket.info(f"{folder}/{layout.ENDED_POD}")
                return
            for each in [each for field in _STATUSES for each in status.get(field, ())]:
                has_begun = "waiting" not in each.get("state", {"waiting": {}}) or each.get("lastState")
                read = partial(actions.read_log, self._services.api, self._services.namespace, name, each["name"])
                if has_begun and each["name"] == MAIN_CONTAINER and LABEL_WORKER in pod["metadata"]["labels"]:
                    await self._unless_gone(name, self._worker_log(pod).finish(has_ended=_has_ended(pod)))
                elif has_begun and (text := await self._unless_gone(name, read(timestamps="true"))) is not None:
                    encode = partial(documents.encode_log, text.encode())
                    content = await self._services.leadership.workers.run(self._services.namespace, encode, short=True)
                    await store.bucket.write(f"{folder}/{each['name']}{layout.LOG_SUFFIX}", content)
            # Last, since it says that the logs are whole.
            key = layout.ENDED_POD if _has_ended(pod) else layout.RUNNING_POD
            await store.bucket.write(f"{folder}/{key}", documents.encode({"pod": pod}))
        self._unreadable_since.pop(name, None)

    async def _unless_gone(self, pod: str, read: Awaitable[T]) -> T | None:
        """Returns what is read of a pod's log, or None if that is gone."""
        services = self._services
        try:
            return await read
        except ApiError as error:
            since = self._unreadable_since.setdefault(pod, services.now()) if error.status >= 500 else services.now()
            if error.status in (400, 404) or services.now() > since + _PATIENCE_WITH_KUBELET:
                return None
            raise
