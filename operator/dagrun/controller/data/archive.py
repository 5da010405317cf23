"""Stores each ended or deleted run of a namespace in its DagStore.

A finalizer keeps a deleted run, and with it its pods, until then. It is there only while the archive lacks the run.
"""

import asyncio
from functools import partial

from dagrun.adapters import actions
from dagrun.adapters.job_facts import job_fact
from dagrun.adapters.pod_facts import pod_fact
from dagrun.adapters.stopping import stop_attempt
from dagrun.api.base import JsonObject
from dagrun.api.messages import clip
from dagrun.api.names import ANNOTATION_ARCHIVED, FINALIZER_ARCHIVE
from dagrun.controller.data.faults import faults_as_store_errors
from dagrun.controller.data.log_archive import LogArchive
from dagrun.controller.data.stores import Stores
from dagrun.controller.runs.recovery import FIRST_PAGE, UNFINISHED
from dagrun.controller.runs.services import Services
from dagrun.controller.runs.warning_events import WarningEvents
from dagrun.controller.runtime import metrics
from dagrun.controller.runtime.tasks import persist
from dagrun.controller.runtime.unreadable import skipping_unreadable
from dagrun.engine.effects import Stop
from dagrun.engine.facts import PodFact, StopCause
from dagrun.kube.api import ApiError
from dagrun.kube.archive_record import KEPT_FOR_ARCHIVE, event_count, has_ended, is_archived, record_of, summary_of
from dagrun.kube.kinds import JOB, POD, RUN
from dagrun.kube.metadata import seconds
from dagrun.kube.owner import Owner
from dagrun.store import documents, layout
from dagrun.store.errors import StoreError

_RUNS_AT_ONCE = 4
_SHORTEST_PAUSE = 1.0
# However many runs wait for a broken archive, about this many try again in a second.
_TRIES_PER_SECOND = 10


class Archive:
    """Brings the finalizer, the annotation and the archived copy of each run in line with the DagStore."""

    def __init__(self, services: Services, stores: Stores) -> None:
        self.is_on = False
        self.logs = LogArchive(services, stores)
        self._services = services
        self._stores = stores
        self._limit = asyncio.Semaphore(_RUNS_AT_ONCE)
        self._due: dict[str, bool] = {}
        """The runs that are being worked on, and whether each has changed since it was read."""
        self._troubles: dict[str, str] = {}
        self._stopped: set[str] = set()

    def follow_store(self, *, rescan: bool) -> None:
        """Takes over the DagStore's `archive`, and with `rescan` looks at all runs again if that has changed."""
        if (is_on := self._stores.asks_for_archive) != self.is_on:
            self.is_on = is_on
            self._services.scheduler.set_archiving(is_on)
            if rescan:
                self._services.tasks.spawn(persist(self._see_all))

    def see(self, run: JsonObject) -> None:
        metadata = run["metadata"]
        has_finalizer = FINALIZER_ARCHIVE in metadata.get("finalizers", ())
        if not (self.is_on or has_finalizer):
            return
        if is_archived(run) and "deletionTimestamp" not in metadata:
            self._services.scheduler.note_archived(metadata["uid"], event_count(run))
        lacks = self.is_on and not is_archived(run)
        if lacks != has_finalizer or (lacks and (has_ended(run) or "deletionTimestamp" in metadata)):
            if metadata["uid"] not in self._due:
                self._services.tasks.spawn(self._keep(Owner(metadata["namespace"], metadata["name"], metadata["uid"])))
            self._due[metadata["uid"]] = True

    async def _see_all(self) -> None:
        async for page in self._services.api.pages(RUN, self._services.namespace, first_limit=FIRST_PAGE):
            for run in page["items"]:
                await self._services.take_turn("archive")
                with skipping_unreadable(RUN, run):
                    self.see(run)
        self._services.wake()

    async def _keep(self, owner: Owner) -> None:
        warnings = WarningEvents(self._services, owner)
        while self._due[owner.uid]:
            try:
                async with self._limit:
                    self._due[owner.uid] = False
                    with faults_as_store_errors(owner.namespace):
                        await self._reconcile(owner)
            except (ApiError, StoreError) as error:
                self._due[owner.uid] = True
                if isinstance(error, ApiError) and error.status in (404, 409):
                    continue
                self._note(owner, str(error))
                warnings.post("ArchiveFailed", f"its clean-up waits until it is archived: {error}")
                await asyncio.sleep(max(_SHORTEST_PAUSE, len(self._due) / _TRIES_PER_SECOND))
        del self._due[owner.uid]
        self._stopped.discard(owner.uid)
        self._note(owner, None)

    def _note(self, owner: Owner, trouble: str | None) -> None:
        if trouble:
            self._troubles[owner.uid] = trouble
        else:
            self._troubles.pop(owner.uid, None)
        self._stores.note_archive_trouble(next(iter(self._troubles.values()), None))

    async def _reconcile(self, owner: Owner) -> None:
        services = self._services
        run = await services.api.get(RUN, owner.namespace, owner.name)
        if run is None or run["metadata"]["uid"] != owner.uid:
            return
        metadata, lacks = run["metadata"], self.is_on and not is_archived(run)
        is_deleted, changes = "deletionTimestamp" in metadata, dict[str, object]()
        if lacks and (has_ended(run) or is_deleted):
            try:
                await self._store(owner, run)
            except (ApiError, StoreError) as error:
                await self._hold(owner, run, error)
                raise
            lacks, changes = False, {"annotations": {ANNOTATION_ARCHIVED: str(event_count(run))}}
        await self._patch(owner, run, changes, has_finalizer=lacks)

    async def _hold(self, owner: Owner, run: JsonObject, error: Exception) -> None:
        """Keeps a run that could not be archived. If it is deleted, its work must still stop."""
        if "deletionTimestamp" not in run["metadata"]:
            await self._patch(owner, run, {}, has_finalizer=True)
        elif owner.uid not in self._stopped:
            await self._stop(owner)
            self._stopped.add(owner.uid)
            message = f"{KEPT_FOR_ARCHIVE}: {error}"
            await actions.show_trouble(self._services.api, owner, clip(message, 1000))

    async def _patch(self, owner: Owner, run: JsonObject, changes: JsonObject, *, has_finalizer: bool) -> None:
        before = run["metadata"].get("finalizers", [])
        if has_finalizer != (FINALIZER_ARCHIVE in before):
            others = [each for each in before if each != FINALIZER_ARCHIVE]
            changes = changes | {"finalizers": others + [FINALIZER_ARCHIVE] * has_finalizer}
        if changes:
            metadata = changes | {"resourceVersion": run["metadata"]["resourceVersion"]}
            self._services.report(
                RUN, await self._services.api.patch(RUN, owner.namespace, owner.name, {"metadata": metadata})
            )

    async def _store(self, owner: Owner, run: JsonObject) -> None:
        services = self._services
        await self.logs.store_all(owner)
        record = await record_of(services.api, run)
        content = await services.leadership.workers.run(services.namespace, partial(documents.encode, {"run": record}))
        created_at = seconds(run["metadata"]["creationTimestamp"])
        async with self._stores.use() as store:
            await store.bucket.write(layout.run_key(owner.name, created_at, owner.uid), content)
            summary = documents.encode({"run": summary_of(record)})
            await store.bucket.write(layout.index_key(owner.name, created_at, owner.uid), summary)
        self.logs.forget(owner.uid)
        metrics.RUNS_ARCHIVED.inc()

    async def _stop(self, owner: Owner) -> None:
        """Stops the run's Jobs as a cancel would, so that their logs stay."""
        api = self._services.api
        pods: dict[str, list[PodFact]] = {}
        for each in await api.items(POD, owner.namespace, labels=owner.selector, fields=UNFINISHED[POD]):
            if pod := pod_fact(each):
                pods.setdefault(pod.attempt.job, []).append(pod)
        for each in await api.items(JOB, owner.namespace, labels=owner.selector, fields=UNFINISHED[JOB]):
            if (job := job_fact(each)) and not job.spent:
                own = pods.get(job.attempt.job, [])
                names, whole_job = tuple(pod.name for pod in own), not (own and all(pod.has_logs for pod in own))
                await stop_attempt(
                    api, owner.namespace, Stop(job.attempt, StopCause.CANCEL, names, whole_job, names), lambda _: None
                )
