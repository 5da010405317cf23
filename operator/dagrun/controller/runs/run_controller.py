"""Manages one run: loads it, hands each generation of its spec to the engine, and unloads it when it has ended.

A fault in any of this affects only this run. What it has stored is untouched, and it is loaded again later.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial

from dagrun.adapters import actions
from dagrun.adapters.run_facts import RunDocument, RunSummary, UnreadableStatusError
from dagrun.api.base import JsonObject
from dagrun.api.phases import RunReason
from dagrun.api.spec import KeepJobs
from dagrun.api.status import RunStatus
from dagrun.controller.data.namespace_data import NamespaceData
from dagrun.controller.runs.checkpoint_loader import read_stored, with_definition
from dagrun.controller.runs.definitions import not_found, propose
from dagrun.controller.runs.job_cleaner import JobCleaner
from dagrun.controller.runs.job_creator import JobCreator
from dagrun.controller.runs.recovery import Recovery
from dagrun.controller.runs.services import NEW_RUNS, Services, loading
from dagrun.controller.runs.status_writer import StatusWriter
from dagrun.controller.runs.warning_events import WarningEvents
from dagrun.controller.runtime import metrics
from dagrun.controller.runtime.log_records import about_run
from dagrun.controller.runtime.tasks import Tasks, persist
from dagrun.controller.workers.sessions import WorkerSessions
from dagrun.definition.cel.expressions import Tally
from dagrun.definition.model import Definition, Source
from dagrun.engine.effects import Evaluate, Launch, LookUp, ReadLog
from dagrun.engine.facts import Checkpoint, DesiredRun, Rejection, RunId
from dagrun.kube.api import ApiError
from dagrun.kube.kinds import RUN
from dagrun.kube.templates import gather_source

ANY_TEMPLATE = "*"
_AFTER_FAULT = 30.0
_AFTER_OTHER_LEADER = 0.5

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class FreshReads:
    """Reads quotas and templates directly from the API server.

    Watches of different kinds are not ordered, so they may not yet have reported what was applied before a run.
    """

    caps: Callable[[], Awaitable[None]]
    template: Callable[[str], Awaitable[JsonObject | None]]


@dataclass(frozen=True, slots=True)
class Loaded:
    """Holds the parts of a run that exist only while it is in memory."""

    writer: StatusWriter
    job_creator: JobCreator


class RunController:
    """Loads and unloads one DagRun, and owns the tasks that work for it."""

    def __init__(
        self,
        services: Services,
        reads: FreshReads,
        recovery: Recovery,
        data: NamespaceData,
        workers: WorkerSessions,
        summary: RunSummary,
        *,
        inherited: bool,
    ) -> None:
        self.summary = summary
        """The run as it was first seen."""
        self.owner = summary.owner
        self.loaded: Loaded | None = None
        self.awaited_template: str | None = None
        self.warnings = WarningEvents(services, summary.owner)
        self._id = RunId(summary.owner.uid, summary.owner.name)
        self._services = services
        self._reads = reads
        self._recovery = recovery
        self._data = data
        self._workers = workers
        self._generation = 0
        self._unread: RunDocument | None = None
        self._outdated = False
        """The run must be read again before it is loaded."""
        self._inherited = inherited
        """It was there before this leader, who has yet to read it and its finished Jobs."""
        self._loading: asyncio.Task[None] | None = None
        self._started = False
        self._faulted = False
        self._tasks = Tasks(self.retry_after_fault)
        self._launches = Tasks(self.retry_after_fault)
        self._log_reads = Tasks(self.retry_after_fault)

    @property
    def live(self) -> bool:
        """Returns whether the run's finished Jobs may hold outcomes that are not stored, or be due for deletion."""
        return bool(self.loaded or self._loading or self._faulted or self._inherited)

    def start(self) -> None:
        """Begins to load the run. An inherited one that has ended is left until `see_listed` tells more."""
        self._started = True
        self._outdated |= self._unread is None and not self.summary.ended
        if self._outdated or self._unread:
            self._load_changes()

    def see(self, document: RunDocument) -> None:
        """Takes in a new version of the DagRun, and hands a new generation of its spec to the engine."""
        if self.loaded and not self._writer_agrees(self.loaded, document):
            return
        self._services.scheduler.set_labels(self._id, document.labels)
        if document.generation > self._generation:
            self._generation, self._unread = document.generation, document
            self._load_changes()
        elif self._unread and self._unread.version < document.version:  # A direct read may be ahead of the watch.
            self._unread = document

    def see_listed(self, document: RunDocument) -> None:
        """Takes the key of an inherited run from a listing, and leaves the run unloaded if it needs nothing."""
        if not self._inherited:
            return
        with suppress(UnreadableStatusError):
            status = document.status(outline=True)
            self._services.scheduler.note_key(self._id, status)
            if (
                document.settled
                and not (self._loading or self._faulted or self._unread)
                and self._may_unload(document, status)
            ):
                self._inherited, self._generation = False, document.generation
                self._services.scheduler.unload_ended(self._id, status)
                self._services.wake()
        if self._inherited and not self._loading:
            self.read_again()

    def read_again(self) -> None:
        """Reads the DagRun from the API server again, and loads it if it is not in memory."""
        self._outdated = True
        self._load_changes()

    def launch(self, launch: Launch) -> None:
        if self.loaded:
            self._launches.spawn(self.loaded.job_creator.launch(launch))
        else:
            self._services.scheduler.not_launched(launch, None)
            self._services.wake()

    def read_log(self, read: ReadLog) -> None:
        release = self._workers.hold_for(read)
        self._log_reads.spawn(self._read_log(read)).add_done_callback(lambda _: release())

    def evaluate(self, effect: Evaluate) -> None:
        self._tasks.spawn(self._evaluate(effect))

    def look_up(self, effect: LookUp) -> None:
        self._tasks.spawn(self._data.cache.look_up(effect))

    async def drain(self) -> None:
        """Waits for the creates that are under way, and then stores the status at once."""
        await self._launches.wait()
        if self.loaded:
            self.loaded.writer.write_now()
            await self.loaded.writer.idle.wait()

    def close(self) -> None:
        """Stops the work for a deleted run.

        Creates that are under way go on, since their Jobs would count against the cap.
        """
        self.loaded, self._started = None, False
        self._recovery.note_key_known(self.owner.uid)
        self._tasks.cancel()
        self._log_reads.cancel()
        self._services.tasks.spawn(self._finish_launches())

    def cancel(self) -> None:
        for tasks in (self._tasks, self._launches, self._log_reads):
            tasks.cancel()

    def retry_after_fault(self, error: BaseException) -> None:
        """Unloads the run, shows the error in its status, and loads it again after a pause."""
        unreadable = isinstance(error, UnreadableStatusError)
        if unreadable:
            metrics.UNREADABLE.labels(RUN.name).inc()
        log.error(
            "putting the run aside: %s", error, exc_info=None if unreadable else error, extra=about_run(self.owner)
        )
        self._recovery.note_key_known(self.owner.uid)
        self._unload(_AFTER_FAULT, f"the operator cannot go on with this run, and will try again: {error}")

    @property
    def _turn_user(self) -> str:
        if self.loaded:
            return self.owner.uid
        return NEW_RUNS if self.summary.phase is None else loading(self.owner.uid)

    def _may_unload(self, document: RunDocument, status: RunStatus) -> bool:
        rejection, state = Rejection.stored_in(status), status.state
        if not (state and status.phase and status.phase.ended and status.observed_generation == document.generation):
            return False
        if rejection and rejection.reason is RunReason.TEMPLATE_NOT_FOUND:
            return False
        # Only the stored rows tell which Jobs are due: a Job or a pod that was disturbed later reads as failed.
        scheduler = self._services.scheduler
        jobs = scheduler.jobs_of(self.owner.uid) if state.keep_jobs is KeepJobs.FAILED else ()
        return not any(scheduler.has_job(job.attempt.job) for job in jobs)

    def _writer_agrees(self, loaded: Loaded, document: RunDocument) -> bool:
        with suppress(UnreadableStatusError):
            if loaded.writer.see(document):
                return True
        log.warning("another operator has stored the run; reading it again", extra=about_run(self.owner))
        self._unload(_AFTER_OTHER_LEADER)
        self._recovery.expect_again(self.owner.uid)
        return False

    def _load_changes(self) -> None:
        if self._started and not self._faulted and self._loading is None:
            self._loading = self._tasks.spawn(self._load_all_changes())

    async def _load_all_changes(self) -> None:
        if self._inherited:
            await self._recovery.list_jobs(self.summary)
        while self._outdated or self._unread:
            document = await (self._hand_over_spec() if self.loaded else self._load())
            if document and (latest := self._unread):
                if latest.generation == document.generation:
                    self._unread = None
                self._services.scheduler.set_labels(self._id, latest.labels)
                if self.loaded and not self._writer_agrees(self.loaded, latest):
                    return
            self._services.wake()
        self._loading = None

    async def _latest(self) -> RunDocument | None:
        """Returns the newest version of the run, or None if it has turned out to be deleted."""
        if self._outdated:
            self._outdated = False
            current = await persist(lambda: self._services.api.get(RUN, self.owner.namespace, self.owner.name))
            if current is None or (document := RunDocument.of(current)).owner != self.owner:
                self._unread = None
            elif self._unread is None or self._unread.version < document.version:
                self._generation, self._unread = max(self._generation, document.generation), document
        return self._unread

    async def _hand_over_spec(self) -> RunDocument | None:
        """Gives the loaded run its newest spec, and returns the version that this came from."""
        scheduler = self._services.scheduler
        if document := await self._latest():
            desired = await self._desired(document, scheduler.definition_of(self.owner.uid))
            scheduler.set_desired(self.owner.uid, desired)
        return document

    async def _load(self) -> RunDocument | None:
        """Brings the run into memory unless it needs nothing, and returns the version that it has dealt with."""
        services = self._services
        if self.summary.ended and not self._inherited:
            await self._recovery.usage_listed.wait()  # Its own Jobs were not listed, and one of them may still run.
        async with self._recovery.reading(self.summary) if self._inherited else nullcontext():
            document = await self._latest()
            if document is None or (self._inherited and self._stays_unloaded(document)):
                self._recovery.note_key_known(self.owner.uid)
                services.scheduler.stop_expecting(self.owner.uid)
                return document
            checkpoint, source = await persist(partial(read_stored, services, document, self._turn_user))
        if source:
            checkpoint = await with_definition(services, self.owner.uid, checkpoint, source)
        if checkpoint.lost and await self._has_changed_since(document):
            self._outdated = True  # A newer status may have replaced the pages that this one names.
            return None
        await self._workers.recover(self.owner, lambda: bool(self._unread and self._unread.is_cancelled))
        await self._take_part_in_recovery(checkpoint)
        desired = await self._desired(document, checkpoint.definition)
        await services.take_turn(self._turn_user)
        services.scheduler.load(self._id, checkpoint, desired)
        logs = self._data.archive.logs
        cleaner = JobCleaner(services, self.owner, checkpoint.status, logs, self.warnings, self._tasks)
        writer = StatusWriter(services, document, checkpoint.status, self._log_reads, self.warnings, cleaner)
        writer.on_write = partial(self._workers.note_write, self.owner.uid)
        self.loaded = Loaded(writer, JobCreator(services, self.owner, writer, self._data.stores))
        self._tasks.spawn(self._keep(writer))
        if checkpoint.never_stored:
            services.hurry(self.owner.uid)
        return document

    def _stays_unloaded(self, document: RunDocument) -> bool:
        """Tells the scheduler of an inherited run's key, and returns whether that is all that the run needs."""
        status = document.status(outline=True)
        self._inherited = False
        self._services.scheduler.note_key(self._id, status)
        if stays := self._may_unload(document, status):
            self._services.scheduler.unload_ended(self._id, status)
        return stays

    async def _has_changed_since(self, document: RunDocument) -> bool:
        current = await persist(lambda: self._services.api.get(RUN, self.owner.namespace, self.owner.name))
        return current is not None and RunDocument.of(current).version != document.version

    async def _take_part_in_recovery(self, checkpoint: Checkpoint) -> None:
        """Ends the namespace's waits for this run that it has no cause for, and waits for the keys if it has one."""
        scheduler, definition = self._services.scheduler, checkpoint.definition
        if definition is None:
            scheduler.stop_expecting(self.owner.uid)
            self._services.wake()
        elif checkpoint.never_stored:
            scheduler.claim_key(self._id, definition)
        self._recovery.note_key_known(self.owner.uid)
        if definition and definition.key:
            await self._recovery.wait_for_keys()

    async def _desired(self, document: RunDocument, accepted: Definition | None) -> DesiredRun:
        await self._reads.caps()
        spec, self.awaited_template = document.definition_spec, None
        source, missing = await gather_source(spec, accepted.source if accepted else None, self._await_template)
        self.awaited_template = next(iter(missing), None)
        proposal, warnings = await self._propose(source, missing, accepted)
        desired = replace(document.desired_run(proposal), warnings=warnings)
        if not (accepted and document.wants_refresh):
            return desired
        refreshed, _ = await self._propose(*await gather_source(spec, None, self._reads.template), accepted)
        return replace(desired, refreshed=refreshed)

    def _await_template(self, name: str) -> Awaitable[JsonObject | None]:
        self.awaited_template = ANY_TEMPLATE  # One that appears during the reads has them repeated.
        return self._reads.template(name)

    async def _propose(
        self, source: Source, missing: list[str], accepted: Definition | None
    ) -> tuple[Definition | Rejection, list[str]]:
        if missing:
            return not_found(missing[0]), []
        await self._services.take_turn(self._turn_user)
        if accepted and accepted.source == source:
            return accepted, []
        proposal, warnings = await propose(self._services, self._turn_user, source)
        if isinstance(proposal, Definition) and proposal.key:
            await self._recovery.wait_for_keys()
        return proposal, warnings

    async def _keep(self, writer: StatusWriter) -> None:
        await writer.keep(lambda: self._loading is None)
        self.loaded = None
        self._services.scheduler.unload_ended(self._id, writer.stored)
        self._services.wake()

    async def _read_log(self, read: ReadLog) -> None:
        services = self._services
        with suppress(ApiError):
            if tail := await self._workers.read_tail(read):
                services.scheduler.add_log(read.attempt, tail)
                services.wake()

    async def _evaluate(self, effect: Evaluate) -> None:
        services = self._services
        decision = await services.in_thread(partial(effect.evaluation.decide, Tally()))
        services.scheduler.evaluated(effect, decision)
        services.wake()

    def _unload(self, delay: float, trouble: str | None = None) -> None:
        self._services.scheduler.unload(self.owner.uid)
        self._services.wake()
        self.loaded = None
        if self._started and not self._faulted:
            self._faulted, self._loading, self._unread = True, None, None
            self._tasks.cancel()
            self._tasks.spawn(self._reload_later(delay, trouble))

    async def _reload_later(self, delay: float, trouble: str | None) -> None:
        if trouble:
            with suppress(ApiError):
                await actions.show_trouble(self._services.api, self.owner, trouble[:1000])
        await asyncio.sleep(delay)
        await self._launches.wait()
        self._faulted = False
        self.read_again()

    async def _finish_launches(self) -> None:
        try:
            await self._launches.wait()
        finally:
            self._launches.cancel()
