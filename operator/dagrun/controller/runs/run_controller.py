"""Manages one run: loads it, hands each generation of its spec to the engine, and unloads it when it has ended.

A fault in any of this affects only this run. What it has stored is untouched, and it is loaded again later.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from dagrun.adapters import actions
from dagrun.adapters.run_facts import RunDocument, UnreadableStatusError
from dagrun.api.base import JsonObject
from dagrun.api.phases import RunReason
from dagrun.api.spec import KeepJobs
from dagrun.api.status import RunStatus
from dagrun.controller.runs.checkpoint_loader import definition_on_jobs, propose, read_checkpoint, warnings_of
from dagrun.controller.runs.job_creator import JobCreator
from dagrun.controller.runs.services import Services
from dagrun.controller.runs.status_writer import StatusWriter
from dagrun.controller.runs.warning_events import WarningEvents
from dagrun.controller.runtime.log_records import about_run
from dagrun.controller.runtime.tasks import Tasks, persist
from dagrun.definition.model import Definition, Source
from dagrun.engine.effects import Launch, ReadLog
from dagrun.engine.facts import DesiredRun, Rejection
from dagrun.engine.run.lifecycle import RunLifecycle, stored_rejection
from dagrun.kube.api import ApiError
from dagrun.kube.kinds import RUN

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

    run: RunLifecycle
    writer: StatusWriter
    job_creator: JobCreator


class RunController:
    """Loads and unloads one DagRun, and owns the tasks that work for it."""

    def __init__(self, services: Services, reads: FreshReads, document: RunDocument) -> None:
        self.owner = document.owner
        self.loaded: Loaded | None = None
        self.awaited_template: str | None = None
        self.warnings = WarningEvents(services, document.owner)
        self.arrival = document.created_at, document.version
        self._services = services
        self._reads = reads
        self._generation = document.generation
        self._unread: RunDocument | None = document
        self._outdated = False
        """The run must be read again before it is loaded."""
        self._loading: asyncio.Task[None] | None = None
        self._started = False
        self._faulted = False
        self._tasks = Tasks(self.retry_after_fault)
        self._launches = Tasks(self.retry_after_fault)
        self._log_reads = Tasks(self.retry_after_fault)

    @property
    def live(self) -> bool:
        """Returns whether the run's finished Jobs may hold outcomes that are not stored, or be due for deletion."""
        if self._started:
            return bool(self.loaded or self._loading or self._faulted)
        return self._unread is None or not self._unread.settled

    def start(self) -> asyncio.Task[None] | None:
        """Begins to load the run, unless it has ended and needs nothing.

        The namespace must have been listed first. Returns the loading task if the run may have a place in the queue.
        """
        document, scheduler = self._unread, self._services.scheduler
        assert document is not None
        self._started = True
        try:
            status = document.status(outline=True)
        except UnreadableStatusError as error:
            self.retry_after_fault(error)
            return None
        scheduler.note_key(document.id, status)
        if self._may_unload(status):
            self._unread = None
            scheduler.unload_ended(document.id, status)
            return None
        self._load_changes()
        return self._loading if status.state or definition_on_jobs(self._services, self.owner.uid) else None

    def see(self, document: RunDocument) -> None:
        """Takes in a new version of the DagRun, and hands a new generation of its spec to the engine."""
        if self.loaded and not self._writer_agrees(self.loaded, document):
            return
        if document.generation > self._generation:
            self._generation, self._unread = document.generation, document
            self._load_changes()
        elif self._unread:
            self._unread = document

    def read_again(self) -> None:
        """Reads the DagRun from the API server again, and loads it if it is not in memory."""
        self._outdated = True
        self._load_changes()

    def launch(self, launch: Launch) -> None:
        if self.loaded:
            self._launches.spawn(self.loaded.job_creator.launch(launch, self.loaded.run.write_barrier))
        else:
            self._services.scheduler.not_launched(launch.attempt, None)
            self._services.wake()

    def read_log(self, read: ReadLog) -> None:
        self._log_reads.spawn(self._read_log(read))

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
        self._tasks.cancel()
        self._log_reads.cancel()
        self._services.tasks.spawn(self._finish_launches())

    def cancel(self) -> None:
        for tasks in (self._tasks, self._launches, self._log_reads):
            tasks.cancel()

    def retry_after_fault(self, error: BaseException) -> None:
        """Unloads the run, shows the error in its status, and loads it again after a pause."""
        trace = None if isinstance(error, UnreadableStatusError) else error
        log.error("putting the run aside: %s", error, exc_info=trace, extra=about_run(self.owner))
        self._unload(_AFTER_FAULT, f"the operator cannot go on with this run, and will try again: {error}")

    def _may_unload(self, status: RunStatus) -> bool:
        rejection, state = stored_rejection(status), status.state
        if not (state and status.phase and status.phase.ended and status.observed_generation == self._generation):
            return False
        if rejection and rejection.reason is RunReason.TEMPLATE_NOT_FOUND:
            return False
        # Only the stored rows tell which Jobs are due: a Job or a pod that was disturbed later reads as failed.
        attempts = self._services.scheduler.namespace_state.usage.of_run(self.owner.uid)
        return state.keep_jobs is not KeepJobs.FAILED or not any(each.job_present for each in attempts)

    def _writer_agrees(self, loaded: Loaded, document: RunDocument) -> bool:
        with suppress(UnreadableStatusError):
            if loaded.writer.see(document):
                return True
        log.warning("another operator has stored the run; reading it again", extra=about_run(self.owner))
        self._unload(_AFTER_OTHER_LEADER)
        return False

    def _load_changes(self) -> None:
        if self._started and not self._faulted and self._loading is None:
            self._loading = self._tasks.spawn(self._load_all_changes())

    async def _load_all_changes(self) -> None:
        services = self._services
        while self._outdated or self._unread:
            if self._outdated:
                self._outdated = False
                current = await persist(lambda: services.api.get(RUN, self.owner.namespace, self.owner.name))
                if current is None or (document := RunDocument.of(current)).owner != self.owner:
                    break
                if self._unread is None or self._unread.version < document.version:
                    self._generation, self._unread = max(self._generation, document.generation), document
            assert self._unread is not None
            document = self._unread
            if self.loaded:
                services.scheduler.set_desired(
                    self.owner.uid, await self._desired(document, self.loaded.run.definition)
                )
            elif not await self._load(document):
                continue
            latest = self._unread
            if latest.generation == document.generation:
                self._unread = None
            services.wake()
            if self.loaded and not self._writer_agrees(self.loaded, latest):
                return
        self._loading = None

    async def _load(self, document: RunDocument) -> bool:
        services = self._services
        checkpoint = await persist(lambda: read_checkpoint(services, document))
        if checkpoint.lost:
            # A newer status may have replaced the pages that this one names.
            current = await persist(lambda: services.api.get(RUN, self.owner.namespace, self.owner.name))
            if current and RunDocument.of(current).version != document.version:
                self._outdated = True
                return False
        services.scheduler.load(document.id, checkpoint, await self._desired(document, checkpoint.definition))
        run = services.scheduler.runs[self.owner.uid]
        writer = StatusWriter(services, run, document, checkpoint.status, self._log_reads, self.warnings)
        self.loaded = Loaded(run, writer, JobCreator(services, run, self.owner, writer))
        self._tasks.spawn(self._keep(writer, run))
        return True

    async def _desired(self, document: RunDocument, accepted: Definition | None) -> DesiredRun:
        await self._reads.caps()
        spec = document.definition_spec
        name, template = spec.get("from"), None
        self.awaited_template = None
        if name and accepted and accepted.source.spec.get("from") == name:
            template = accepted.source.template
        elif name:
            self.awaited_template = name
            if (template := await self._reads.template(name)) is None:
                return document.desired_run(Rejection(RunReason.TEMPLATE_NOT_FOUND, f"waiting for DagTemplate {name}"))
            self.awaited_template = None
        source = Source(spec, template)
        if accepted and accepted.source == source:
            return document.desired_run(accepted)
        proposal = await propose(source)
        return replace(document.desired_run(proposal), warnings=await warnings_of(proposal))

    async def _keep(self, writer: StatusWriter, run: RunLifecycle) -> None:
        await writer.keep(lambda: self._loading is None)
        self.loaded = None
        self._services.scheduler.unload_ended(run.id, writer.stored)
        self._services.wake()

    async def _read_log(self, read: ReadLog) -> None:
        services = self._services
        with suppress(ApiError):
            async with services.other_calls:
                tail = await actions.log_tail(services.api, services.namespace, read.pod, read.container)
            if tail:
                services.scheduler.add_log(read.attempt, tail)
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
        await self._launches.wait()
        await asyncio.sleep(delay)
        self._faulted = False
        self.read_again()

    async def _finish_launches(self) -> None:
        try:
            await self._launches.wait()
        finally:
            self._launches.cancel()
