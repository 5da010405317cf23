"""Keeps one run: loads it, hands each generation of its spec to the engine, and lets it rest when it has ended.

A fault in any of this puts only this run aside. What it has stored is untouched, and it is loaded again later.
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
from dagrun.controller.runs.job_creator import Launcher
from dagrun.controller.runs.services import Services
from dagrun.controller.runs.status_writer import Writer
from dagrun.controller.runs.warning_events import WarningEvents
from dagrun.controller.runtime.log_records import about_run
from dagrun.controller.runtime.tasks import Tasks, persist
from dagrun.definition.model import Definition, Source
from dagrun.engine.effects import Launch, ReadLog
from dagrun.engine.facts import Objection, Wish
from dagrun.engine.run.lifecycle import Run, stored_objection
from dagrun.kube.api import ApiError
from dagrun.kube.kinds import RUN

_AFTER_FAULT = 30.0
_AFTER_OTHER_LEADER = 0.5

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class FreshReads:
    """Watches of different kinds are not ordered, so what was applied before a run is read directly."""

    caps: Callable[[], Awaitable[None]]
    template: Callable[[str], Awaitable[JsonObject | None]]


@dataclass(frozen=True, slots=True)
class Loaded:
    run: Run
    writer: Writer
    launcher: Launcher


class Keeper:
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
        self._intake: asyncio.Task[None] | None = None
        self._started = False
        self._aside = False
        self._tasks = Tasks(self.put_aside)
        self._launches = Tasks(self.put_aside)
        self._log_reads = Tasks(self.put_aside)

    @property
    def live(self) -> bool:
        """Its finished Jobs may hold outcomes that are not stored, or may be due for deletion."""
        if self._started:
            return bool(self.loaded or self._intake or self._aside)
        return self._unread is None or not self._unread.settled

    def start(self) -> asyncio.Task[None] | None:
        """Once the namespace is listed. Returns the loading of a run that may have a place in the queue."""
        document, scheduler = self._unread, self._services.scheduler
        assert document is not None
        self._started = True
        try:
            status = document.status(outline=True)
        except UnreadableStatusError as error:
            self.put_aside(error)
            return None
        scheduler.note_key(document.id, status)
        if self._may_rest(status):
            self._unread = None
            scheduler.rest(document.id, status)
            return None
        self._take_in()
        return self._intake if status.state or definition_on_jobs(self._services, self.owner.uid) else None

    def see(self, document: RunDocument) -> None:
        if self.loaded and not self._writer_agrees(self.loaded, document):
            return
        if document.generation > self._generation:
            self._generation, self._unread = document.generation, document
            self._take_in()
        elif self._unread:
            self._unread = document

    def read_again(self) -> None:
        self._outdated = True
        self._take_in()

    def launch(self, launch: Launch) -> None:
        if self.loaded:
            self._launches.spawn(self.loaded.launcher.launch(launch, self.loaded.run.epoch))
        else:
            self._services.scheduler.not_launched(launch.attempt, None)
            self._services.wake()

    def read_log(self, read: ReadLog) -> None:
        self._log_reads.spawn(self._read_log(read))

    async def drain(self) -> None:
        await self._launches.wait()
        if self.loaded:
            self.loaded.writer.hurry()
            await self.loaded.writer.idle.wait()

    def close(self) -> None:
        """The run is deleted. Creates that are under way go on, since their Jobs would count against the cap."""
        self.loaded, self._started = None, False
        self._tasks.cancel()
        self._log_reads.cancel()
        self._services.tasks.spawn(self._see_launches_out())

    def cancel(self) -> None:
        for tasks in (self._tasks, self._launches, self._log_reads):
            tasks.cancel()

    def put_aside(self, error: BaseException) -> None:
        trace = None if isinstance(error, UnreadableStatusError) else error
        log.error("putting the run aside: %s", error, exc_info=trace, extra=about_run(self.owner))
        self._unload(_AFTER_FAULT, f"the operator cannot go on with this run, and will try again: {error}")

    def _may_rest(self, status: RunStatus) -> bool:
        objection, state = stored_objection(status), status.state
        if not (state and status.phase and status.phase.ended and status.observed_generation == self._generation):
            return False
        if objection and objection.reason is RunReason.TEMPLATE_NOT_FOUND:
            return False
        # Only the stored rows tell which Jobs are due: a Job or a pod that was disturbed later reads as failed.
        attempts = self._services.scheduler.commons.residency.of_run(self.owner.uid)
        return state.keep_jobs is not KeepJobs.FAILED or not any(each.job_present for each in attempts)

    def _writer_agrees(self, loaded: Loaded, document: RunDocument) -> bool:
        with suppress(UnreadableStatusError):
            if loaded.writer.see(document):
                return True
        log.warning("another operator has stored the run; reading it again", extra=about_run(self.owner))
        self._unload(_AFTER_OTHER_LEADER)
        return False

    def _take_in(self) -> None:
        if self._started and not self._aside and self._intake is None:
            self._intake = self._tasks.spawn(self._take_in_all())

    async def _take_in_all(self) -> None:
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
                services.scheduler.wish(self.owner.uid, await self._wish(document, self.loaded.run.definition))
            elif not await self._load(document):
                continue
            latest = self._unread
            if latest.generation == document.generation:
                self._unread = None
            services.wake()
            if self.loaded and not self._writer_agrees(self.loaded, latest):
                return
        self._intake = None

    async def _load(self, document: RunDocument) -> bool:
        services = self._services
        checkpoint = await persist(lambda: read_checkpoint(services, document))
        if checkpoint.lost:
            # A newer status may have replaced the pages that this one names.
            current = await persist(lambda: services.api.get(RUN, self.owner.namespace, self.owner.name))
            if current and RunDocument.of(current).version != document.version:
                self._outdated = True
                return False
        services.scheduler.load(document.id, checkpoint, await self._wish(document, checkpoint.definition))
        run = services.scheduler.runs[self.owner.uid]
        writer = Writer(services, run, document, checkpoint.status, self._log_reads, self.warnings)
        self.loaded = Loaded(run, writer, Launcher(services, run, self.owner, writer))
        self._tasks.spawn(self._keep(writer, run))
        return True

    async def _wish(self, document: RunDocument, accepted: Definition | None) -> Wish:
        await self._reads.caps()
        spec = document.definition_spec
        name, template = spec.get("from"), None
        self.awaited_template = None
        if name and accepted and accepted.source.spec.get("from") == name:
            template = accepted.source.template
        elif name:
            self.awaited_template = name
            if (template := await self._reads.template(name)) is None:
                return document.wish(Objection(RunReason.TEMPLATE_NOT_FOUND, f"waiting for DagTemplate {name}"))
            self.awaited_template = None
        source = Source(spec, template)
        if accepted and accepted.source == source:
            return document.wish(accepted)
        proposal = await propose(source)
        return replace(document.wish(proposal), warnings=await warnings_of(proposal))

    async def _keep(self, writer: Writer, run: Run) -> None:
        await writer.keep(lambda: self._intake is None)
        self.loaded = None
        self._services.scheduler.rest(run.id, writer.stored)
        self._services.wake()

    async def _read_log(self, read: ReadLog) -> None:
        services = self._services
        with suppress(ApiError):
            async with services.errands:
                tail = await actions.log_tail(services.api, services.namespace, read.pod, read.container)
            if tail:
                services.scheduler.add_log(read.attempt, tail)
                services.wake()

    def _unload(self, delay: float, trouble: str | None = None) -> None:
        self._services.scheduler.unload(self.owner.uid)
        self._services.wake()
        self.loaded = None
        if self._started and not self._aside:
            self._aside, self._intake, self._unread = True, None, None
            self._tasks.cancel()
            self._tasks.spawn(self._come_back(delay, trouble))

    async def _come_back(self, delay: float, trouble: str | None) -> None:
        if trouble:
            with suppress(ApiError):
                await actions.show_trouble(self._services.api, self.owner, trouble[:1000])
        await self._launches.wait()
        await asyncio.sleep(delay)
        self._aside = False
        self.read_again()

    async def _see_launches_out(self) -> None:
        try:
            await self._launches.wait()
        finally:
            self._launches.cancel()
