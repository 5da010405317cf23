"""Drives the scheduler, and carries out its effects on this machine."""

import asyncio
import itertools
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from dagrun.adapters.run_facts import quota_fact
from dagrun.api.base import JsonObject
from dagrun.api.names import WORKSPACE_PATH
from dagrun.api.phases import NodeReason
from dagrun.api.status import RunStatus
from dagrun.controller.runs.job_content import job_content, missed_key
from dagrun.definition.cel.expressions import Tally
from dagrun.definition.variables import NodeError
from dagrun.engine import effects
from dagrun.engine.facts import AttemptId, Checkpoint, Ending, JobFact, PodFact
from dagrun.engine.queueing.resources import pod_requests
from dagrun.engine.scheduler import Scheduler
from dagrun.local.attempt import Attempt, Machine
from dagrun.local.paths import PathMap
from dagrun.local.processes import Processes
from dagrun.local.python import PythonTasks
from dagrun.local.refusals import work_refusals
from dagrun.local.runs import LocalRun
from dagrun.local.store import NAMESPACE, FolderStore
from dagrun.local.threads import in_thread
from dagrun.store import folders

if TYPE_CHECKING:
    from dagrun.controller.data.cache import Cache

T = TypeVar("T")
_STATUS_BYTES = 600_000
_PACE = 0.1
# A process that ends within this time costs the scheduler one pass, and not two.
_START_DELAY = 0.02
# Of the time, at most one part in this many goes into statuses and their display.
_STATUS_SHARE = 20


class Runner:
    """Runs DagRuns under common quotas. It tells the scheduler of each process as a Job with one pod."""

    namespace = NAMESPACE

    def __init__(
        self,
        runs: Sequence[LocalRun],
        quotas: Sequence[JsonObject],
        store: FolderStore,
        on_change: Callable[[], None],
        on_lines: Callable[[AttemptId, list[str]], None],
    ) -> None:
        self.scheduler = Scheduler(has_workers=False)
        self.scheduler.set_quotas(map(quota_fact, quotas))
        self._runs = {run.id.uid: run for run in runs}
        self._store, self._on_change, self._on_lines = store, on_change, on_lines
        self._loop = asyncio.get_running_loop()
        self._machines: dict[str, Machine] = {}
        self._attempts: dict[str, Attempt] = {}
        self._ended: dict[str, tuple[AttemptId, str]] = {}
        """By its Job's name, each ended attempt that the scheduler still knows, and the end of its log."""
        self._numbers = itertools.count()
        self._unstored: set[str] = set()
        self._tasks: set[asyncio.Task[None]] = set()
        self._next_pass: asyncio.Handle | None = None
        self._timer: tuple[float, asyncio.TimerHandle] | None = None
        self._next_store: asyncio.TimerHandle | None = None
        self._pause = _PACE
        self._done: asyncio.Future[None] = self._loop.create_future()
        self._has_used_store = False

    async def run(self) -> None:
        """Returns when all runs and their processes have ended. If it is cancelled, it kills every process."""
        async with self._opened():
            for run in self._runs.values():
                self.scheduler.load(run.id, Checkpoint(RunStatus()), run.desired)
            self.wake()
            await self._done
        if self._has_used_store:
            await self._store.expire(set(self._runs))

    def edit(self, run: LocalRun, *, cancel: bool = False, request: JsonObject | None = None) -> None:
        run.edit(cancel=cancel, request=request)
        self.scheduler.set_desired(run.id.uid, run.desired)
        self.wake()

    # What the cache and the evaluation of expressions ask of their host.

    def now(self) -> float:
        return time.time()

    def wake(self) -> None:
        if self._next_pass is None and not self._done.done():
            self._next_pass = self._loop.call_soon(self.guarded, self._pass)

    async def take_turn(self, user: str) -> None:
        """Returns at once, since no other tenant waits for the event loop."""

    async def in_thread(self, work: Callable[[], T]) -> T:
        return await in_thread(work)

    @cached_property
    def _cache(self) -> "Cache":
        from dagrun.controller.data.cache import Cache  # Its libraries take a while to load.

        self._has_used_store = True
        return Cache(self, self._store)

    @asynccontextmanager
    async def _opened(self) -> AsyncIterator[None]:
        processes, self._folder = Processes(), _new_folder()
        for number, run in enumerate(self._runs.values()):
            own = self._folder / f"run-{number}"
            Path(f"{own}{WORKSPACE_PATH}").mkdir(parents=True)
            workspace = run.definition.workspace
            volumes = {name: Path(f"{own}{WORKSPACE_PATH}", name) for name in (workspace and workspace.volumes) or ()}
            paths = PathMap({WORKSPACE_PATH: str(own)} if workspace and not volumes else {})
            python = PythonTasks(own, processes, paths, run.modules)
            self._machines[run.id.uid] = Machine(processes, self._store, paths, python, volumes, self.spawn)
        try:
            with processes.opened():
                try:
                    yield
                finally:
                    for task in self._tasks:
                        task.cancel()
                    await asyncio.gather(*self._tasks, return_exceptions=True)
        finally:
            with suppress(OSError):
                folders.remove(self._folder)

    def spawn(self, work: Coroutine[Any, Any, None]) -> "asyncio.Task[None]":
        self._tasks.add(task := self._loop.create_task(work))
        task.add_done_callback(partial(self.guarded, self._forget))
        return task

    def _forget(self, task: "asyncio.Task[None]") -> None:
        self._tasks.discard(task)
        if not task.cancelled():
            task.result()
        self._end_if_done()

    def guarded(self, step: Callable[..., None], *arguments: object) -> None:
        """Has a fault in a callback end the command, which would otherwise wait for ever."""
        try:
            if not self._done.done():
                step(*arguments)
        except Exception as error:
            self._done.set_exception(error)

    def _end_if_done(self) -> None:
        if not (self._tasks or self._unstored or self._next_pass) and all(it.has_ended for it in self._runs.values()):
            self._done.set_result(None)

    def _wake_by(self, due: float) -> None:
        def ring() -> None:
            self._timer = None
            self.wake()

        if self._timer is None or due < self._timer[0]:
            if self._timer:
                self._timer[1].cancel()
            self._timer = due, self._loop.call_later(due - self.now(), ring)

    def _pass(self) -> None:
        self._next_pass = None
        for effect in self.scheduler.step(self.now()):
            self._carry_out(effect)
        if self.scheduler.busy:
            self.wake()
        elif (due := self.scheduler.next_timer()) is not None:
            self._wake_by(due)
        self._end_if_done()

    def _carry_out(self, effect: effects.Effect) -> None:
        """Ignores the effects that tidy a cluster."""
        scheduler = self.scheduler
        match effect:
            case effects.Launch():
                self.spawn(self._launch(effect))
            case effects.Store(run, ended=ended):
                self._unstored.add(run.uid)
                self._store_within(0 if ended else self._pause)
            case effects.Stop(attempt) if attempt.job in self._attempts:
                self._attempts[attempt.job].stop()
            case effects.Read(attempt):
                scheduler.was_read(attempt, self.now())
                self.wake()
            case effects.ReadLog(attempt) if tail := self._tail(attempt.job):
                scheduler.add_log(attempt, tail)
                self.wake()
            case effects.ReadReport(attempt, _, report, result, reader):
                scheduler.add_report(attempt, reader.read_document(report.document or {}, result))
                self.wake()
            case effects.Evaluate():
                self.spawn(self._evaluate(effect))
            case effects.LookUp():
                self.spawn(self._cache.look_up(effect))
            case effects.SaveOutcome():
                self.spawn(self._cache.save(effect))
            case effects.Crashed(_, error):
                raise error

    def _tail(self, job: str) -> str:
        return self._attempts[job].tail if job in self._attempts else self._ended.get(job, ("", ""))[1]

    def _store_within(self, seconds: float) -> None:
        if self._next_store and not seconds:
            self._next_store.cancel()
        if self._next_store is None or not seconds:
            self._next_store = self._loop.call_later(seconds, self.guarded, self._store_statuses)

    def _store_statuses(self) -> None:
        self._next_store, began_at = None, time.monotonic()
        while self._unstored:
            run = self._runs[self._unstored.pop()]
            if snapshot := self.scheduler.snapshot(run.id.uid, run.status, _STATUS_BYTES):
                run.store(snapshot)
                self.scheduler.stored(run.id, snapshot)
                for attempt, _ in filter(None, (self._ended.pop(job, None) for job in snapshot.spent_jobs)):
                    self.scheduler.lose_pod(attempt, attempt.job, self.now())
                    self.scheduler.lose_job(attempt, attempt.job, self.now())
        self._on_change()
        self._pause = max(_PACE, _STATUS_SHARE * (time.monotonic() - began_at))
        self.wake()

    async def _evaluate(self, effect: effects.Evaluate) -> None:
        self.scheduler.evaluated(effect, await in_thread(partial(effect.evaluation.decide, Tally())))
        self.wake()

    async def _launch(self, launch: effects.Launch) -> None:
        identity, refusal = launch.attempt, None
        try:
            content = launch.evaluation and await job_content(self, identity.run.uid, launch.evaluation)
            work, inputs = content or (launch.work, {})
            if launch.node.computed and (problem := next(work_refusals(work), None)):
                raise NodeError(NodeReason.START_FAILED, f"it cannot run without a cluster: {problem}")
            if self.scheduler.wants(launch):
                self._has_used_store |= work.needs_store
                root, show = f"{self._folder}/{next(self._numbers)}", partial(self._on_lines, identity)
                attempt = Attempt(launch, work, inputs, root, self._machines[identity.run.uid], show)
                requests, key = pod_requests(work.pod["spec"]), missed_key(launch, work, inputs)
                job = JobFact(identity, identity.job, self.now(), requests, None, None, False, False, launch.limits)
                await self._follow(attempt, replace(job, locks=launch.locks, cache_key=key))
        except NodeError as error:
            refusal = Ending(error.reason, str(error))
        self.scheduler.not_launched(launch, refusal)
        self.wake()

    async def _follow(self, attempt: Attempt, job: JobFact) -> None:
        name, started_at = job.attempt.job, None

        def report(ending: Ending | None, address: str | None = None) -> None:
            place = job.attempt, name, name, name, job.created_at, job.requests
            pod = PodFact(
                *place, not ending, True, started_at, None, ending, False, False, attempt.grace, ready_ip=address
            )
            self.scheduler.see_pod(pod, self.now())
            if ending or address:
                self.wake()
            else:
                self._wake_by(self.now() + _START_DELAY)

        def on_start(address: str | None) -> None:
            nonlocal started_at
            started_at = started_at or self.now()
            report(None, address)

        self._attempts[name] = attempt
        self.scheduler.see_job(job, self.now())
        report(None)
        try:
            ending = await attempt.run(on_start)
        except NodeError as error:
            ending = Ending(error.reason, str(error))
        del self._attempts[name]
        self._ended[name] = job.attempt, attempt.tail
        report(replace(ending, at=self.now()))
        # Two turns, so that the next node's process runs while these files are removed.
        self._loop.call_soon(self._loop.call_soon, attempt.files.remove)


def _new_folder() -> Path:
    """Makes a temporary folder whose path can stand in a script without quotes."""
    parent = Path(tempfile.gettempdir()).resolve()
    is_plain = all(each.isascii() and (each.isalnum() or each in "/._-") for each in str(parent))
    return Path(tempfile.mkdtemp(prefix="dagrun-", dir=parent if is_plain else "/tmp")).resolve()
