"""Creates the Jobs of one run. However a call fails, an attempt gets one Job or provably none."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager

from dagrun.adapters.job_facts import job_fact
from dagrun.adapters.jobs import JobRequest, job_manifest
from dagrun.adapters.workspace import NotYetError, Volume, provide_workspace
from dagrun.api.base import JsonObject
from dagrun.api.phases import NodeReason
from dagrun.api.spec import Workspace
from dagrun.controller.runs.backoff import SharedBackoff
from dagrun.controller.runs.pending_creates import AbandonedError
from dagrun.controller.runs.services import Services
from dagrun.controller.runs.status_writer import StatusWriter
from dagrun.controller.runtime import metrics
from dagrun.controller.runtime.log_records import about_attempt
from dagrun.controller.runtime.tasks import CALL_LIFETIME, persist, wait_for
from dagrun.definition.model import Work
from dagrun.engine.attempt_state import AttemptState
from dagrun.engine.effects import Launch
from dagrun.engine.facts import Ending
from dagrun.engine.nodes.inputs import NodeError
from dagrun.engine.run.lifecycle import RunLifecycle
from dagrun.kube import refusals
from dagrun.kube.api import ApiError
from dagrun.kube.kinds import JOB
from dagrun.kube.owner import Owner

# Less than the namespace's limit, so that a wide fan-out takes turns with the other runs.
_CREATES_AT_ONCE = 16
_LOOK_UP_EVERY = 0.5
_NOT_YET = "its Job cannot be created yet: "

log = logging.getLogger(__name__)


class _JobQuotaError(Exception):
    """A ResourceQuota has no room for another Job."""


def _wanted(attempt: AttemptState) -> bool:
    return attempt.launching and attempt.followed


def _may_clear(error: ApiError) -> bool:
    return error.transient or refusals.by_resource_quota(error)


class JobCreator:
    """Carries out one run's `Launch` effects, within the limits on concurrent creates."""

    def __init__(self, services: Services, run: RunLifecycle, owner: Owner, writer: StatusWriter) -> None:
        self._services = services
        self._run = run
        self._owner = owner
        self._writer = writer
        self._turns = asyncio.Semaphore(_CREATES_AT_ONCE)
        self._backoff = SharedBackoff()
        self._write_barrier = 0
        self._volume: tuple[tuple[Workspace, int], Volume] | None = None
        self._volume_lock = asyncio.Lock()
        self._unanswered_creates: dict[AttemptState, float] = {}
        """Until when a create that got no clear answer may still take effect."""

    async def launch(self, launch: Launch, write_barrier: int) -> None:
        """Creates the attempt's Job, once a status with this write barrier is stored.

        It tries again until the Job exists, is refused for a cause that will not clear, or is no longer wanted.
        """
        services, attempt, refusal = self._services, launch.attempt, None
        while _wanted(attempt) and self._writer.stored_barrier < write_barrier:
            self._writer.written.clear()
            await wait_for(self._writer.written, _LOOK_UP_EVERY)
        if write_barrier > self._write_barrier:  # An edit or a request may have mended the cause.
            self._write_barrier, self._backoff = write_barrier, SharedBackoff()
        if cause := self._backoff.cause or services.job_quota.cause:
            self._note([attempt], cause)
        while _wanted(attempt) and refusal is None:
            try:
                await self._create_in_turn(attempt, launch.work)
            except AbandonedError:
                break
            except NodeError as error:
                refusal = Ending(error.reason, str(error))
            except (ApiError, NotYetError) as error:
                if isinstance(error, ApiError) and not _may_clear(error):
                    refusal = Ending(NodeReason.START_FAILED, error.message)
                elif attempt.launching:
                    await self._resolve_unanswered_create(attempt)
        self._unanswered_creates.pop(attempt, None)
        if attempt.note and attempt.note.startswith(_NOT_YET):
            services.scheduler.note(attempt.id.job, None)
        services.scheduler.not_launched(attempt, refusal)
        services.wake()

    async def _create_in_turn(self, attempt: AttemptState, work: Work) -> None:
        """Creates the Job when the limits and backoffs allow it.

        A full ResourceQuota of Jobs holds back the whole namespace. Any other failure holds back this run alone.
        """
        services = self._services
        async with self._turn(attempt, self._turns, self._backoff.turn(), services.creates):
            while True:
                async with self._turn(attempt, services.job_quota.turn()):
                    try:
                        await self._create(attempt, work)
                    except _JobQuotaError as error:
                        self._hold_back(services.job_quota, attempt, error)
                        continue
                    except (ApiError, NotYetError) as error:
                        if isinstance(error, NotYetError) or _may_clear(error):
                            self._hold_back(self._backoff, attempt, error)
                        raise
                    if attempt.exists:
                        services.job_quota.succeeded()
                        self._backoff.succeeded()
                    return

    @asynccontextmanager
    async def _turn(self, attempt: AttemptState, *limits: AbstractAsyncContextManager[None]) -> AsyncIterator[None]:
        """Holds these limits, or raises AbandonedError as soon as the attempt is no longer wanted."""
        async with AsyncExitStack() as held:
            async with self._services.pending_creates.waiting(attempt):
                for limit in limits:
                    await held.enter_async_context(limit)
            yield

    def _hold_back(self, backoff: SharedBackoff, attempt: AttemptState, error: Exception) -> None:
        """Records a failed create on the backoff.

        The attempts that wait behind this one make no call of their own, and show its cause.
        """
        cause, waiting = refusals.cause_of(error), list(self._services.pending_creates if backoff.cause is None else ())
        backoff.failed(cause)
        shared = backoff is not self._backoff
        self._note([attempt, *(each for each in waiting if shared or each.id.run == attempt.id.run)], cause)

    def _note(self, attempts: list[AttemptState], cause: str) -> None:
        for attempt in attempts:
            if attempt.launching:
                self._services.scheduler.note(attempt.id.job, _NOT_YET + cause)
        self._services.wake()

    async def _create(self, attempt: AttemptState, work: Work) -> None:
        services, definition = self._services, self._run.definition
        if not _wanted(attempt) or definition is None:
            return
        stored_definition = await self._writer.revisions.put_definition(definition)
        volume = await self._workspace(definition.workspace) if definition.workspace else None
        if not _wanted(attempt) or self._run.controls is None:
            return
        frontier = self._run.controls.frontier
        node = frontier.table[attempt.id.node]
        if attempt in self._unanswered_creates and node.row.job:
            # A pod has shown that an earlier create took effect, so its Job has come and gone.
            services.scheduler.not_launched(attempt, None)
            return
        inputs = frontier.evaluator.inputs(node)
        request = JobRequest(attempt.id, work, inputs, node.row.inbox, volume, stored_definition, attempt.limits)
        row, dependencies = node.row, [] if node.parent else frontier.table.dependencies(node)
        ready_at = max((each.row.finished_at or 0 for each in dependencies), default=None)
        sent_at = asyncio.get_running_loop().time()
        services.scheduler.note_create(attempt, sent=True)
        try:
            self._record_job(
                attempt, await services.api.create(JOB, services.namespace, job_manifest(self._owner, request))
            )
        except ApiError as error:
            if error.reason == "AlreadyExists":
                await self._find(attempt)
                return
            if error.uncertain:
                self._unanswered_creates[attempt] = sent_at + (CALL_LIFETIME if error.outstanding else 0)
            elif attempt not in self._unanswered_creates:
                services.scheduler.note_create(attempt, sent=False)
            if refusals.by_resource_quota(error):
                raise _JobQuotaError(error.message) from error
            raise
        log.debug("created Job %s", attempt.id.job, extra=about_attempt(services.namespace, attempt.id))
        metrics.QUEUE_WAIT.observe((row.admitted_at or 0) - (row.queued_at or 0))
        if ready_at and row.attempt == 1 and row.admitted_at == row.queued_at:
            metrics.STEP_LATENCY.observe(services.now() - ready_at)

    async def _find(self, attempt: AttemptState) -> None:
        job = await persist(lambda: self._services.api.get(JOB, self._services.namespace, attempt.id.job))
        if job:
            self._record_job(attempt, job)

    def _record_job(self, attempt: AttemptState, job: JsonObject) -> None:
        services, fact = self._services, job_fact(job)
        if fact is None or fact.attempt.run.uid != attempt.id.run.uid:
            raise NodeError(NodeReason.START_FAILED, f"Job {attempt.id.job} exists, and is not this run's")
        services.report(JOB, job)
        if attempt.launching:
            # A listing that is newer than this answer lacked the Job, so it has come and gone.
            services.scheduler.see_job(fact, services.now())
            services.scheduler.lose_job(fact.attempt, fact.uid, services.now())

    async def _resolve_unanswered_create(self, attempt: AttemptState) -> None:
        """Looks for the Job until an unanswered create can no longer take effect.

        This comes before any second create, or the first could land when the Job of the second has come and gone.
        """
        until, loop = self._unanswered_creates.get(attempt), asyncio.get_running_loop()
        while until is not None and attempt.launching:
            last_look = loop.time() >= until
            try:
                await self._find(attempt)
            except NodeError:
                return
            if last_look:
                return
            await asyncio.sleep(min(2.0, max(until - loop.time(), 0)))

    async def _workspace(self, workspace: Workspace) -> Volume:
        async with self._volume_lock:
            key = workspace, self._run.purges
            if self._volume is None or self._volume[0] != key:
                self._volume = key, await provide_workspace(self._services.api, self._owner, workspace)
            return self._volume[1]
