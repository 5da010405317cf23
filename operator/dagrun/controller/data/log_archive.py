"""Stores the logs of a namespace's pods in its DagStore, as each pod ends."""

import asyncio
from contextlib import suppress
from functools import partial

from dagrun.adapters import actions
from dagrun.api.base import JsonObject
from dagrun.api.names import LABEL_RUN_UID
from dagrun.controller.data.stores import Stores
from dagrun.controller.runs.services import Services
from dagrun.kube.api import ApiError
from dagrun.kube.kinds import POD
from dagrun.kube.owner import Owner
from dagrun.store import documents, layout
from dagrun.store.errors import MissingError, StoreError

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

    def has_logs(self, run_uid: str, job: str) -> bool:
        return job in self._stored_jobs.get(run_uid, ())

    def forget(self, run_uid: str) -> None:
        self._begun.pop(run_uid, None)
        self._stored_jobs.pop(run_uid, None)

    def see(self, pod: JsonObject) -> None:
        """Archives a pod that has ended. What fails here is tried again when its run ends."""
        metadata = pod["metadata"]
        if _has_ended(pod) and metadata["uid"] not in (
            begun := self._begun.setdefault(metadata["labels"][LABEL_RUN_UID], set())
        ):
            begun.add(metadata["uid"])
            self._services.tasks.spawn(self._store_once(_outline(pod)))

    async def store_all(self, run: Owner) -> None:
        """Archives each pod of the run that the archive lacks. Raises ApiError or StoreError."""
        async with self._stores.use() as store:
            stored = {each.key async for each in store.bucket.objects(f"{layout.LOGS}/{run.uid}")}
        async for page in self._services.api.pages(POD, run.namespace, labels=f"{run.selector},{_JOB_NAME}"):
            lacking = [
                _outline(pod)
                for pod in page["items"]
                if f"{layout.pod_folder(run.uid, pod['metadata']['name'])}/{layout.ENDED_POD}" not in stored
            ]
            for failure in await asyncio.gather(*map(self._store, lacking), return_exceptions=True):
                if failure:
                    raise failure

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
                if has_begun and (text := await self._log(name, each["name"])) is not None:
                    encode = partial(documents.encode_log, text)
                    content = await self._services.leadership.workers.run(self._services.namespace, encode, short=True)
                    await store.bucket.write(f"{folder}/{each['name']}{layout.LOG_SUFFIX}", content)
            # Last, since it says that the logs are whole.
            key = layout.ENDED_POD if _has_ended(pod) else layout.RUNNING_POD
            await store.bucket.write(f"{folder}/{key}", documents.encode({"pod": pod}))
        self._unreadable_since.pop(name, None)

    async def _log(self, pod: str, container: str) -> str | None:
        """Returns a container's log with the time of each line, or None if that is gone."""
        services = self._services
        try:
            return await actions.read_log(services.api, services.namespace, pod, container, timestamps="true")
        except ApiError as error:
            since = self._unreadable_since.setdefault(pod, services.now()) if error.status >= 500 else services.now()
            if error.status in (400, 404) or services.now() > since + _PATIENCE_WITH_KUBELET:
                return None
            raise
