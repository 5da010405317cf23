"""Runs the one loop of a namespace, which feeds reports to its scheduler and hands the effects to tasks.

A pass never awaits anything, so no report can arrive in the middle of one and no wake-up is lost.
"""

import asyncio
import logging
from collections.abc import Callable, Container, Mapping
from functools import partial
from typing import assert_never

from dagrun.adapters import actions
from dagrun.adapters.job_facts import job_fact, warning_about
from dagrun.adapters.pod_facts import pod_fact
from dagrun.adapters.run_facts import RunDocument, RunSummary
from dagrun.adapters.stopping import stop_attempt
from dagrun.api.base import JsonObject
from dagrun.api.names import CLUSTER_PREFIX
from dagrun.controller.data.namespace_data import NamespaceData
from dagrun.controller.data.reports import read_report
from dagrun.controller.runs.quotas import Quotas
from dagrun.controller.runs.recovery import RECOVERY, Recovery
from dagrun.controller.runs.run_controller import ANY_TEMPLATE, FreshReads, RunController
from dagrun.controller.runs.seen_versions import SeenVersions
from dagrun.controller.runs.services import NEW_RUNS, PASSES, Leadership, Services
from dagrun.controller.runs.status_writer import StatusWriter
from dagrun.controller.runtime import metrics
from dagrun.controller.runtime.log_records import about_attempt
from dagrun.controller.runtime.tasks import FreshRead, Tasks, persist, wait_for
from dagrun.controller.runtime.unreadable import skipping_unreadable
from dagrun.controller.workers.sessions import WorkerSessions
from dagrun.engine.effects import (
    Abandon,
    Crashed,
    Effect,
    Evaluate,
    Launch,
    Load,
    LocksGranted,
    LookUp,
    Purge,
    Read,
    ReadLog,
    ReadReport,
    SaveOutcome,
    Stop,
    Store,
    WorkerOrder,
)
from dagrun.engine.facts import AttemptId
from dagrun.engine.scheduler import Scheduler
from dagrun.kube import refusals
from dagrun.kube.api import ApiError
from dagrun.kube.kinds import JOB, LIMIT_RANGE, POD, QUOTA, RUN, STORE, Kind
from dagrun.kube.templates import read_template

# However many namespaces are busy, each pass gets this much of the budget.
_SMALLEST_SHARE = 0.1
_POLL_SECONDS = 3.0

log = logging.getLogger(__name__)


class NamespaceLoop:
    """Connects one namespace's scheduler to the cluster."""

    def __init__(
        self, name: str, leadership: Leadership, listed: Mapping[Kind, int], on_error: Callable[[BaseException], None]
    ) -> None:
        self.scheduler = Scheduler()
        self._woken = asyncio.Event()
        self._tasks = Tasks(on_error)
        self._services = Services(name, leadership, self.scheduler, self._tasks, self._woken.set, self.see)
        self._seen_versions = SeenVersions(listed)
        self._quotas = Quotas(self._services)
        self._data = NamespaceData(self._services)
        self._workers = WorkerSessions(self._services, self._writer_of)
        self._run_controllers: dict[str, RunController] = {}
        self._attempts: dict[str, AttemptId] = {}
        """The attempt of each Job and pod, by the object's UID."""
        self._templates: dict[str, FreshRead[JsonObject | None]] = {}
        self._polled: set[str] = set()
        self._reads = FreshReads(FreshRead(self._read_caps, self._tasks), self._read_template)
        self.recovery = Recovery(self._services, self.see)
        self._started = False
        self._began_at_version = 0

    @property
    def vacant(self) -> bool:
        """Returns whether nothing is left to track in the namespace, so that the loop can be dropped."""
        return self._seen_versions.empty and not self.scheduler.has_residents

    def live_runs(self) -> list[str]:
        """Returns the UIDs of the runs whose finished Jobs may still matter."""
        return [uid for uid, run_controller in self._run_controllers.items() if run_controller.live]

    def start(self, began_at_version: int) -> None:
        """Starts the loop, and begins to load the runs. `began_at_version` is the cluster's when this leader began."""
        self._started, self._began_at_version = True, began_at_version
        found = sorted(self._run_controllers.values(), key=lambda each: (each.summary.created_at, each.summary.version))
        self._data.start()
        self.recovery.begin([each.summary for each in found], self._see_listed_run)
        self._tasks.spawn(self._start_runs(found))
        self._tasks.spawn(self._run())

    async def drain(self) -> None:
        """Waits until every loaded run has finished its creates and stored its status."""
        await asyncio.gather(
            *(run_controller.drain() for run_controller in self._run_controllers.values() if run_controller.loaded)
        )

    def cancel(self) -> None:
        self._tasks.cancel()
        self._services.leadership.busy_namespaces.discard(self._services.namespace)
        for run_controller in self._run_controllers.values():
            run_controller.cancel()

    def see(self, kind: Kind, body: JsonObject, listed_at: int = 0) -> None:
        """Takes in an object from a watch, a listing or a call, unless this or a newer version was seen."""
        metadata = body["metadata"]
        if not self._seen_versions.see(kind, metadata["uid"], int(metadata["resourceVersion"]), listed_at):
            return
        with skipping_unreadable(kind, body):
            self._dispatch(kind, body)
        self._woken.set()

    def see_summary(self, run: RunSummary, listed_at: int) -> None:
        """Takes in a run from a listing of summaries, and reads the whole of it if it is news."""
        uid = run.owner.uid
        if self._started:
            if self._seen_versions.is_news(RUN, uid, run.version, listed_at):
                self._tasks.spawn(persist(partial(self._read_run, run.owner.name, listed_at)))
        elif self._seen_versions.see(RUN, uid, run.version):
            if run.deleting:
                self._drop(RUN, uid)
            else:
                self._add_run(run, inherited=True)

    def _dispatch(self, kind: Kind, body: JsonObject) -> None:
        metadata = body["metadata"]
        uid, now = metadata["uid"], self._services.now()
        if kind is RUN:
            self._data.see_run(body)
        if kind is POD and (pod := pod_fact(body)):
            self._attempts[uid] = pod.attempt
            self.scheduler.see_pod(pod, now)
            self._data.see_pod(body, has_run=pod.attempt.run.uid in self._run_controllers)
        elif kind is JOB and (job := job_fact(body)):
            self._attempts[uid] = job.attempt
            self.scheduler.see_job(job, now)
        elif kind is RUN and "deletionTimestamp" not in metadata:
            self._see_run(body)
        elif kind is QUOTA:
            self._quotas.see_quota(body)
        elif kind is STORE:
            self._data.stores.see(body)
        elif kind is LIMIT_RANGE:
            self._quotas.see_limit_range(body)
        else:
            self._drop(kind, uid)

    def lose(self, kind: Kind, uid: str, version: int) -> None:
        """Records that an object was gone at this resourceVersion."""
        if self._seen_versions.lose(kind, uid, version):
            self._drop(kind, uid)
            self._woken.set()

    def listed(self, kind: Kind, version: int, uids: Container[str]) -> None:
        """Takes in the end of a whole listing, and drops the known objects that it lacks."""
        for uid in self._seen_versions.missing(kind, version, uids):
            self.lose(kind, uid, version)

    def see_warning(self, event: JsonObject) -> None:
        """Notes a warning Event on the attempt whose start it holds up."""
        if warning := warning_about(event):
            job, of_pod, message = warning
            self.scheduler.see_warning(job, message, of_pod=of_pod)
            if self.scheduler.busy:
                self._woken.set()

    def see_template(self, name: str | None) -> None:
        """Reads again the runs that wait for this DagTemplate, or for any if `name` is None."""
        for run_controller in self._run_controllers.values():
            if (awaited := run_controller.awaited_template) and (name is None or awaited in (name, ANY_TEMPLATE)):
                run_controller.read_again()

    def _see_run(self, body: JsonObject) -> None:
        uid = body["metadata"]["uid"]
        if self._started and uid in self._run_controllers:
            self._run_controllers[uid].see(RunDocument.of(body))
            return
        summary = RunSummary.of(body["metadata"], (body.get("status") or {}).get("phase"))
        is_new = self._started and summary.phase is None and summary.version > self._began_at_version
        run_controller = self._add_run(summary, inherited=not is_new)
        if self._started:
            if not is_new:
                self.recovery.expect(summary)
            run_controller.see(RunDocument.of(body))
            run_controller.start()

    def _add_run(self, run: RunSummary, *, inherited: bool) -> RunController:
        run_controller = RunController(
            self._services, self._reads, self.recovery, self._data, self._workers, run, inherited=inherited
        )
        self._run_controllers[run.owner.uid] = run_controller
        return run_controller

    def _writer_of(self, run_uid: str) -> StatusWriter | None:
        run_controller = self._run_controllers.get(run_uid)
        return run_controller.loaded.writer if run_controller and run_controller.loaded else None

    async def _start_runs(self, run_controllers: list[RunController]) -> None:
        """Starts the runs, and first those without a status: someone waits for them, and they are cheap to read."""
        for run_controller in sorted(run_controllers, key=lambda each: each.summary.phase is not None):
            await self._services.take_turn(RECOVERY if run_controller.summary.phase else NEW_RUNS)
            if self._run_controllers.get(run_controller.owner.uid) is run_controller:
                run_controller.start()

    def _see_listed_run(self, body: JsonObject, listed_at: int) -> None:
        self._data.see_run(body)
        if body["metadata"]["uid"] not in self._run_controllers:
            self.see(RUN, body, listed_at)
        if run_controller := self._run_controllers.get(body["metadata"]["uid"]):
            run_controller.see_listed(RunDocument.of(body))

    async def _read_run(self, name: str, listed_at: int) -> None:
        async with self._services.other_calls:
            if run := await self._services.api.get(RUN, self._services.namespace, name):
                self.see(RUN, run, listed_at)

    def _drop(self, kind: Kind, uid: str) -> None:
        if attempt := self._attempts.pop(uid, None):
            if kind is JOB:
                self.scheduler.lose_job(attempt, uid, self._services.now())
                self._data.archive.logs.lose_job(attempt.run.uid, attempt.job)
            else:
                self.scheduler.lose_pod(attempt, uid, self._services.now())
                self._data.archive.logs.lose_pod(attempt.run.uid, uid)
        elif run_controller := self._run_controllers.pop(uid, None):
            self.scheduler.forget(uid)
            self._data.archive.logs.forget(uid)
            run_controller.close()
        elif kind is STORE:
            self._data.stores.lose(uid)
        elif kind in (QUOTA, LIMIT_RANGE):
            self._quotas.lose(uid)

    async def _run(self) -> None:
        services, scheduler, busy = self._services, self.scheduler, self._services.leadership.busy_namespaces
        self._tasks.spawn(self._quotas.keep_statuses())
        while True:
            await services.take_turn(PASSES)
            if services.leadership.draining.is_set():
                return
            self._woken.clear()
            share = max(1 / len(busy), _SMALLEST_SHARE) if services.namespace in busy else 1
            for effect in scheduler.step(services.now(), share):
                self._carry_out(effect)
            (busy.add if scheduler.busy else busy.discard)(services.namespace)
            self._quotas.changed.set()
            await asyncio.sleep(0)  # The Jobs of this pass go out before the next one begins.
            services.note_pass()
            if not scheduler.busy:
                due = scheduler.next_timer()
                await wait_for(self._woken, None if due is None else max(due - services.now(), 0.001))

    def _carry_out(self, effect: Effect) -> None:
        match effect:
            case Launch(attempt):
                self._services.hurried.pop(attempt.run.uid, None)
                self._run_controllers[attempt.run.uid].launch(effect)
            case WorkerOrder():
                self._workers.give(effect)
            case Abandon(launch):
                self._services.pending_creates.abandon(launch)
            case ReadLog(attempt):
                self._run_controllers[attempt.run.uid].read_log(effect)
            case ReadReport():
                self._tasks.spawn(read_report(self._services, effect))
            case LookUp(attempt):
                self._run_controllers[attempt.run.uid].look_up(effect)
            case SaveOutcome():
                self._tasks.spawn(self._data.cache.save(effect))
            case Stop():
                self._tasks.spawn(persist(partial(self._stop, effect)))
            case Read(attempt):
                self._tasks.spawn(persist(partial(self._read, attempt)))
            case Evaluate(run):
                self._run_controllers[run.uid].evaluate(effect)
            case Store(run):
                if loaded := self._run_controllers[run.uid].loaded:
                    loaded.writer.notice_change(effect)
            case Purge(run):
                if loaded := self._run_controllers[run.uid].loaded:
                    loaded.writer.purge_first()
                    loaded.job_creator.forget_workspace()
            case Load(run):
                self._run_controllers[run.uid].read_again()
            case Crashed(run, error):
                self._run_controllers[run.uid].retry_after_fault(error)
            case LocksGranted(waits):
                for seconds in waits:
                    metrics.LOCK_WAIT.observe(seconds)
            case _:
                assert_never(effect)

    async def _stop(self, stop: Stop) -> None:
        services, attempt = self._services, stop.attempt

        def report(error: ApiError) -> None:
            if run_controller := self._run_controllers.get(attempt.run.uid):
                run_controller.warnings.post(
                    "StopRefused", f"cannot stop a node the usual way: {refusals.cause_of(error)}"
                )

        async with services.other_calls:
            if not self.scheduler.needs(stop):
                return
            try:
                await stop_attempt(services.api, services.namespace, stop, report)
            except ApiError as error:
                if refusals.by_policy(error):
                    self.scheduler.note_stop_refusal(stop, refusals.cause_of(error))
                    self._woken.set()
                raise
            log.debug("stopping (%s)", stop.cause, extra=about_attempt(services.namespace, attempt))

    async def _read(self, attempt: AttemptId) -> None:
        """Reads an attempt's Job and pods directly, and reports what is there and what is gone."""
        services = self._services
        async with services.other_calls:
            began_at = services.now()
            known_job, known_pods = self.scheduler.objects_of(attempt)
            job = await services.api.get(JOB, services.namespace, attempt.job)
            pods = await services.api.listing(POD, services.namespace, labels=actions.pods_of(attempt))
        for pod in pods.items:
            self.see(POD, pod)
        for uid in sorted(known_pods - pods.uids):
            self.lose(POD, uid, pods.version)
        if job:
            self.see(JOB, job)
        if known_job and not (job and job["metadata"]["uid"] == known_job):
            self.lose(JOB, known_job, pods.version)
        self.scheduler.was_read(attempt, began_at)
        self._woken.set()

    async def _read_caps(self) -> None:
        await self._list(QUOTA)
        if self.scheduler.caps_requests:
            await self._list(LIMIT_RANGE)

    async def _list(self, kind: Kind) -> None:
        listing = await self._services.api.listing(kind, self._services.namespace)
        for item in listing.items:
            self.see(kind, item)
        self.listed(kind, listing.version, listing.uids)

    def _read_template(self, name: str) -> asyncio.Future[JsonObject | None]:
        self._templates = {each: read for each, read in self._templates.items() if read.busy}
        if name not in self._templates:
            self._templates[name] = FreshRead(partial(self._find_template, name), self._tasks)
        return self._templates[name]()

    async def _find_template(self, name: str) -> JsonObject | None:
        spec = await read_template(self._services.api, self._services.namespace, name)
        if spec is None and name.startswith(CLUSTER_PREFIX) and name not in self._polled:
            self._polled.add(name)
            self._tasks.spawn(self._poll_template(name))
        return spec

    async def _poll_template(self, name: str) -> None:
        """Looks for a ClusterDagTemplate while a run waits for it. A watch would need cluster-wide rights."""
        read = partial(read_template, self._services.api, self._services.namespace, name)
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            awaited = any(each.awaited_template in (name, ANY_TEMPLATE) for each in self._run_controllers.values())
            if not awaited or await persist(read) is not None:
                break
        self._polled.discard(name)
        self.see_template(name)
