"""Writes one run's status after its Jobs, coalescing changes, and the more rarely the more a write costs.

Whatever destroys evidence or is seen by others (deleting Jobs, posting Events) follows the write that makes it safe.
"""

import asyncio
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial

from dagrun.adapters import actions
from dagrun.adapters.run_facts import RunDocument
from dagrun.api.messages import clip
from dagrun.api.spec import MAX_NODES
from dagrun.api.status import RunStatus, StoredState
from dagrun.controller.runs.job_cleaner import JobCleaner
from dagrun.controller.runs.revision_store import RevisionStore
from dagrun.controller.runs.services import Services
from dagrun.controller.runs.warning_events import WarningEvents
from dagrun.controller.runtime import metrics
from dagrun.controller.runtime.log_records import about_run
from dagrun.controller.runtime.tasks import Tasks, delays, outlast, wait_for
from dagrun.engine.effects import PendingEvent, Snapshot, Store
from dagrun.kube import refusals
from dagrun.kube.api import ApiError
from dagrun.kube.kinds import CLAIM, JOB, RUN

# A Job that the same pass decided goes first, and the pod's first reports join the write.
_COALESCE = 0.1
_SHORTEST_PAUSE = 0.3
_PAUSE_PER_NODE = 0.002
_PAUSE_PER_WRITE_SECOND = 5
_LONGEST_RELIEF = 10.0
_LOG_WAIT = 3.0
_ROOM = 600_000
_LEAST_ROOM = 5_000
_NO_REVISION = "cannot create a ControllerRevision: "

log = logging.getLogger(__name__)


class _CleanUpRefusedError(ApiError):
    """A policy keeps the operator from deleting what is due. That changes nothing about the run's outcome."""


@contextmanager
def _cleaning_up() -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if refusals.by_policy(error):
            raise _CleanUpRefusedError(error.status, error.reason, error.message) from error
        raise


class StatusWriter:
    """Stores one run's status and revisions, and then posts its Events and does its clean-up."""

    def __init__(
        self,
        services: Services,
        document: RunDocument,
        stored: RunStatus,
        log_reads: Tasks,
        warnings: WarningEvents,
        cleaner: JobCleaner,
    ) -> None:
        self.revisions = RevisionStore(
            services.api, document.owner, stored.state, partial(services.take_turn, document.owner.uid)
        )
        self.stored = stored
        self.stored_barrier = 0
        self.written = asyncio.Event()
        self.on_write: Callable[[], None] = lambda: None
        self.idle = asyncio.Event()
        self._services = services
        self._id = document.id
        self._owner = document.owner
        self._version = document.version
        self._log_reads = log_reads
        self._warnings = warnings
        self._cleaner = cleaner
        cleaner.on_archived = self._write_again
        self._changed = asyncio.Event()
        self._urgent = asyncio.Event()
        """The next write does not wait out the run's own pause."""
        self._turn = asyncio.Event()
        self._room = _ROOM
        self._purge_due = False
        self._has_events = False
        self._in_doubt = False
        self._is_awaited = False
        """A request or a write barrier waits for the next write."""

    def see(self, document: RunDocument) -> bool:
        """Takes the resourceVersion for the next write.

        Returns False if another leader has stored the run meanwhile.
        """
        if document.version <= self._version:
            return True
        self._version = document.version
        if document.writer == self._services.leadership.identity:
            return True
        if document.writer is None:
            self._in_doubt |= self.stored.state is not None
            return True
        return document.status().model_copy(update={"message": self.stored.message}) == self.stored

    def notice_change(self, store: Store) -> None:
        """Schedules a write, which is urgent for a new generation, a write barrier or the run's end."""
        self.idle.clear()
        self._changed.set()
        self._has_events = store.has_events
        answering = 0 <= self.stored.observed_generation < store.generation
        self._is_awaited = answering or store.write_barrier > self.stored_barrier
        if self._is_awaited or store.ended:
            self.write_now()
        elif self._has_news:
            self._turn.set()

    def purge_first(self) -> None:
        """Has the run's Jobs and claims deleted before the next write, which will say that they are gone."""
        self._purge_due = True

    def write_now(self) -> None:
        """Lets the next write skip the run's own pause and the write limiter."""
        self._urgent.set()
        self._turn.set()

    def write_soon(self) -> None:
        """Does what `write_now` does, if there is anything to write."""
        if self._changed.is_set():
            self.write_now()

    async def keep(self, may_unload: Callable[[], bool]) -> None:
        """Writes the status whenever the run changes, until it has ended and nothing is left to do for it."""
        loop, pause, failures = asyncio.get_running_loop(), 0.0, delays()
        ended_at, failed = loop.time(), False
        while True:
            await self._changed.wait()
            await wait_for(self._urgent, max(_COALESCE, ended_at + pause - loop.time()))
            if not (failed or self._has_news):
                self._turn.clear()
                await self._services.write_limiter.wait(self._turn)
            await self._log_reads.wait(_LOG_WAIT)
            began_at = loop.time()
            try:
                taken = await self._store()
            except ApiError as error:
                await self._recover(error)
                await asyncio.sleep(next(failures))
                failed = True
                self._changed.set()
                self.write_now()
                continue
            if taken is None:
                continue
            ended_at, failed, failures = loop.time(), False, delays()
            relief = min((ended_at - began_at) * _PAUSE_PER_WRITE_SECOND, _LONGEST_RELIEF)
            nodes = max(len(taken.rows.ranges), min(len(taken.rows), MAX_NODES))
            pause = max(_SHORTEST_PAUSE, nodes * _PAUSE_PER_NODE, relief)
            del taken
            if not self._changed.is_set():
                self.idle.set()
                if self._services.scheduler.is_finished(self._id.uid) and not self._log_reads and may_unload():
                    return

    def _write_again(self) -> None:
        self.idle.clear()
        self._changed.set()

    @property
    def _has_news(self) -> bool:
        """Returns whether there is more to write than progress, such as the run's start or a failure.

        Such a write does not wait for other runs' writes.
        """
        return self._urgent.is_set() or self._has_events or self.stored.state is None

    async def _store(self) -> Snapshot | None:
        """Writes the run's status and does what follows from it. Returns None if the run cannot be stored just now."""
        services, scheduler = self._services, self._services.scheduler
        async with services.writes:
            await services.take_turn(self._id.uid)
            while self._purge_due:
                await self._purge()
            self._changed.clear()
            if (taken := scheduler.snapshot(self._id.uid, self.stored, self._room)) is None:
                return None
            self._urgent.clear()
            self._is_awaited = False
            state = await self._write(taken)
        self.stored_barrier = taken.write_barrier
        self.written.set()
        if scheduler.stored(self._id, taken) and taken.ending:
            metrics.RUNS_FINISHED.labels(taken.ending.phase, taken.ending.reason or "").inc()
        services.wake()
        self.on_write()
        if taken.events:
            self._has_events = scheduler.has_events(self._id.uid)
            for pending_event in taken.events:
                log.info("%s", pending_event.message, extra=about_run(self._owner))
            services.tasks.spawn(self._post(taken.events))
        with _cleaning_up():
            await self.revisions.delete_unused(state, taken.ending is not None)
            await self._cleaner.clean(taken, lambda: self._is_awaited)
            delete_at = taken.status.delete_at
            is_due = (
                delete_at is not None and delete_at <= services.now() and not scheduler.awaits_archive(self._id.uid)
            )
            if is_due and scheduler.has_ended_as(self._id.uid, taken):
                await self._delete()
        return taken

    async def _write(self, taken: Snapshot) -> StoredState:
        owner, stored, status = self._owner, self.stored, taken.status
        assert status.state is not None
        names = {} if taken.outcome_only else await self.revisions.put(taken)
        state = status.state.model_copy(update=names | {"writer": stored.state and stored.state.writer})
        state = state.model_copy(update={"lease": self._services.leadership.lease})
        refusal = self.revisions.refusal
        too_large = refusal and sum(map(len, (state.embedded or {}).values())) > self._room
        # An ended run that is read again has the cause of an earlier refusal in its message.
        message = (status.message or "").partition(f"; {_NO_REVISION}")[0]
        if refusal:
            cause = _NO_REVISION + refusals.cause_of(refusal)
            self._warnings.post("RevisionRefused", cause)
            if too_large and taken.ending is None:
                raise refusal
            # An ended run shows its outcome even without its rows, which are stored once there is room.
            state = state.model_copy(update={"embedded": None}) if too_large else state
            message += f"; {clip(cause, 500)}"
        status = status.model_copy(update={"message": message or None})
        await self._services.take_turn(self._id.uid)
        if self._in_doubt or status.model_copy(update={"state": state}) != stored:
            state = state.model_copy(update={"writer": self._services.leadership.identity})
            status = status.model_copy(update={"state": state})
            self._in_doubt, sent_at = True, asyncio.get_running_loop().time()
            version = await self._services.api.put_status(
                RUN, owner.namespace, owner.name, owner.uid, self._version, status.dump()
            )
            self._services.write_limiter.note_write(asyncio.get_running_loop().time() - sent_at)
            metrics.count_nodes(stored, status)
            self._version, self.stored, self._in_doubt = max(version, self._version), status, False
        if refusal and too_large:
            raise refusal
        return state

    async def _purge(self) -> None:
        # The Jobs go last: while one is left, a new leader knows that this is unfinished.
        self._purge_due = False
        try:
            for kind in (CLAIM, JOB):
                with _cleaning_up():
                    await outlast(actions.purge(self._services.api, self._owner, kind))
        except ApiError:
            self._purge_due = True
            raise

    async def _post(self, pending_events: Sequence[PendingEvent]) -> None:
        """Posts the Events, in a task of its own: an Event that hangs must not hold back the next status."""
        for pending_event in pending_events:
            with suppress(ApiError):
                await actions.post_event(self._services.api, self._owner, pending_event, self._services.now())

    async def _delete(self) -> None:
        """Deletes the run, but only the version that was judged: a Retry that came meanwhile keeps it."""
        owner = self._owner
        current = await self._services.api.get(RUN, owner.namespace, owner.name)
        document = current and RunDocument.of(current)
        if current and document and document.generation == self.stored.observed_generation:
            preconditions = {"uid": owner.uid, "resourceVersion": str(document.version)}
            if document.owner == owner:
                await self._services.api.delete(RUN, owner.namespace, owner.name, preconditions)
        elif current:
            self._services.report(RUN, current)

    async def _recover(self, error: ApiError) -> None:
        services, owner = self._services, self._owner
        too_large = error.status == 413 or "too large" in error.message or "larger than max" in error.message
        with suppress(ApiError):
            if too_large and self._room > _LEAST_ROOM:
                self._room //= 2
            elif error.status in (404, 409):
                if current := await services.api.get(RUN, owner.namespace, owner.name):
                    services.report(RUN, current)
            elif isinstance(error, _CleanUpRefusedError):
                self._warnings.post("CleanUpRefused", f"cannot delete what is due: {refusals.cause_of(error)}")
            elif refusals.by_policy(error) and not (error is self.revisions.refusal and self.stored.finished_at):
                cause = f"cannot store the run: {refusals.cause_of(error)}"
                self._warnings.post("StatusRefused", cause)
                self._in_doubt = True
                await actions.show_trouble(services.api, owner, cause)
