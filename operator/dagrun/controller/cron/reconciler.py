"""Reconciles the CronDagRuns during one leader session, each in a task of its own.

A pass reads everything afresh, and then acts in one order: it creates the run, stores its time, and only then deletes
old runs. So wherever a leader dies, either the run or the status says that the time has had its run.
"""

import asyncio
import logging
from collections.abc import Sequence

from dagrun.api.base import JsonObject, format_time
from dagrun.api.conditions import conditions
from dagrun.api.cron import CronDagRunSpec, CronStatus, Period
from dagrun.api.messages import clip
from dagrun.api.phases import RunPhase, RunReason
from dagrun.controller.cron.plan import Plan, plan, surplus
from dagrun.controller.cron.record import with_times
from dagrun.controller.leader.session import scopes
from dagrun.controller.runs.services import Leadership
from dagrun.controller.runtime import metrics
from dagrun.controller.runtime.tasks import delays, persist, wait_for
from dagrun.controller.runtime.unreadable import skipping_unreadable
from dagrun.definition.problems import InvalidDefinitionError
from dagrun.definition.rules.schedule import interval
from dagrun.kube.api import MERGE_PATCH, ApiError
from dagrun.kube.cron import CronDocument, ScheduledRun, StartedBy, scheduled_run
from dagrun.kube.kinds import CRON, RUN, Kind

# Timers stand still while a machine sleeps, and schedules follow the wall clock.
_LONGEST_SLEEP = 30.0
_AFTER_REFUSAL = 15.0
_AFTER_FAULT = 30.0
_SHOWN_ACTIVE = 100
# Longer than any webhook may take (30 s), or one that never answers would fail the call in spite of its failurePolicy.
_WRITE_TIMEOUT = 40.0
_RUN_REFUSED = "RunRefused"
_RUN_NOT_CREATED = "RunNotCreated"
_MISSED = "; it then missed startingDeadlineSeconds"

log = logging.getLogger(__name__)


def _not_created(time: float, error: ApiError) -> tuple[str, str]:
    """Returns the reason and the message for a run that could not be created."""
    subject = f"the run for {format_time(time)}"
    if not error.transient:
        return _RUN_REFUSED, f"{subject} was refused: {error}"
    hint = "; an admission webhook that the API server cannot reach may be the cause" if error.outstanding else ""
    return _RUN_NOT_CREATED, f"{subject} could not be created: {error}{hint}"


def _cause_of_miss(cron: CronDocument) -> tuple[str, str] | None:
    """Returns what kept the latest run from being created, so that its starting deadline does not hide that."""
    for each in cron.status().conditions or ():
        if each.reason in (_RUN_REFUSED, _RUN_NOT_CREATED) and each.observed_generation == cron.generation:
            return each.reason, (each.message or "").removesuffix(_MISSED) + _MISSED
    return None


class Schedule:
    """Reconciles one CronDagRun."""

    def __init__(self, leadership: Leadership, cron: CronDocument) -> None:
        self.woken = asyncio.Event()
        self.generation = cron.generation
        self.live: set[str] = set()
        """The UIDs of the runs that were live in the latest pass."""
        self._api, self._clock = leadership.api, leadership.clock
        self._namespace, self._name, self._uid = cron.namespace, cron.name, cron.uid
        self._about = {"namespace": cron.namespace, "cron": cron.name}
        self._checked: tuple[int, CronDagRunSpec | InvalidDefinitionError] | None = None

    async def keep(self) -> None:
        """Makes a pass whenever one is due or asked for, until the CronDagRun is deleted."""
        pauses = delays(10)
        while True:
            self.woken.clear()
            try:
                found = await self._api.get(CRON, self._namespace, self._name)
                if found is None or (cron := CronDocument.of(found)).uid != self._uid or cron.deleted:
                    return
                due, pauses = await self.tend(cron), delays(10)
            except ApiError:
                due = self._clock() + next(pauses)
            except Exception:
                log.exception("putting the schedule aside", extra=self._about)
                due = self._clock() + _AFTER_FAULT
            while not self.woken.is_set() and (due is None or self._clock() < due):
                await wait_for(self.woken, due and min(due - self._clock(), _LONGEST_SLEEP))

    async def tend(self, cron: CronDocument) -> float | None:
        """Creates the run that is due, writes the status and deletes old runs. Returns when the next pass is due."""
        spec = await self._spec(cron)
        try:
            runs = await self._runs(cron)
        except ApiError as error:
            # A failure that may pass is worth showing only while it keeps a run from starting.
            upcoming = cron.status().next_schedule_time
            if not error.transient or (upcoming is not None and upcoming <= self._clock()):
                trouble = _RUN_NOT_CREATED, f"cannot list the schedule's runs: {error}"
                await self._store(cron, None, Plan(None, upcoming), trouble)
            raise
        if isinstance(spec, InvalidDefinitionError):
            await self._store(cron, runs, Plan(None, None), (RunReason.INVALID_DEFINITION, str(spec)))
            return None
        planned = plan(spec, cron.status(), cron.created_at, runs, self._clock())
        if planned.start is not None:
            try:
                runs.append(await self._start(cron, planned.start, planned.cancel))
            except ApiError as error:
                await self._store(cron, runs, planned, _not_created(planned.start, error))
                if error.transient:
                    raise
                return min(self._clock() + _AFTER_REFUSAL, planned.next or float("inf"))
            planned = Plan(planned.start, planned.next)
        cause = _cause_of_miss(cron) if planned.missed else None
        await self._store(cron, runs, planned, cause, suspended=bool(spec.suspend))
        for run in surplus(spec, runs, self._clock()):
            # Only the version that was judged: a Retry that came meanwhile keeps the run.
            await self._api.delete(RUN, cron.namespace, run.name, {"uid": run.uid, "resourceVersion": str(run.version)})
        return planned.next

    async def _spec(self, cron: CronDocument) -> CronDagRunSpec | InvalidDefinitionError:
        if self._checked is None or self._checked[0] != cron.generation:
            try:
                self._checked = cron.generation, await asyncio.to_thread(cron.spec)
            except InvalidDefinitionError as error:
                self._checked = cron.generation, error
        return self._checked[1]

    async def _runs(self, cron: CronDocument) -> list[ScheduledRun]:
        return cron.own_runs(await self._api.items(RUN, cron.namespace, labels=cron.selector))

    async def _record(self, cron: CronDocument, runs: Sequence[ScheduledRun]) -> list[Period] | None:
        """Returns the periods that have had their runs, with the times of these."""
        spec, record = await self._spec(cron), cron.had_runs()
        times = [run.scheduled_at for run in runs if run.started_by is not StartedBy.SUBMIT]
        if isinstance(spec, InvalidDefinitionError) or interval(spec.schedule):
            return cron.status().had_runs
        if new := [time for time in times if time not in record]:
            return await asyncio.to_thread(with_times, spec, record, new)
        return list(record.periods) or None

    async def _start(self, cron: CronDocument, time: float, replaced: Sequence[ScheduledRun]) -> ScheduledRun:
        for run in replaced:
            changes = {"metadata": {"uid": run.uid}, "spec": {"cancel": True}}
            path = RUN.path(cron.namespace, run.name)
            try:
                await self._api.request("PATCH", path, body=changes, content_type=MERGE_PATCH, timeout=_WRITE_TIMEOUT)
            except ApiError as error:
                if error.status != 404:
                    raise
        manifest, strict = cron.run_manifest(time), {"fieldValidation": "Strict"}
        created = scheduled_run(
            await self._api.request(
                "POST", RUN.path(cron.namespace), query=strict, body=manifest, timeout=_WRITE_TIMEOUT
            )
        )
        assert created is not None
        metrics.SCHEDULED_RUNS.inc()
        log.info("created the run for %s", format_time(time), extra=self._about | {"run": created[1].name})
        return created[1]

    async def _store(
        self,
        cron: CronDocument,
        runs: Sequence[ScheduledRun] | None,
        planned: Plan,
        trouble: tuple[str, str] | None = None,
        *,
        suspended: bool = False,
    ) -> None:
        """Writes the status if it has changed. With `runs` unknown, it keeps what it said of them."""
        stored, live = cron.status(), [run for run in runs or () if run.outcome is None]
        self.live = {run.uid for run in live}
        reason, message = trouble or ("Suspended" if suspended else "Scheduled", planned.note)
        message = clip(message, 8000)
        verdicts = [
            ("Ready", trouble is None, reason, message),
            ("Stalled", trouble is not None, reason, message if trouble else ""),
        ]
        successes = [run.finished_at for run in runs or () if run.outcome is RunPhase.SUCCEEDED]
        status = CronStatus(
            observed_generation=cron.generation,
            active=stored.active if runs is None else [run.name for run in live[-_SHOWN_ACTIVE:]] or None,
            last_schedule_time=planned.last or stored.last_schedule_time,
            last_successful_time=max(filter(None, [stored.last_successful_time, *successes]), default=None),
            next_schedule_time=planned.next,
            had_runs=await self._record(cron, runs or ()),
            conditions=conditions(verdicts, stored.conditions, cron.generation, self._clock()),
        )
        if status != stored:
            await self._api.put_status(CRON, cron.namespace, cron.name, cron.uid, cron.version, status.dump())
            if message and all(each.message != message for each in stored.conditions or ()):
                log.warning("%s", message, extra=self._about)


class Schedules:
    """Starts a task for each CronDagRun, and wakes it when the CronDagRun or one of its runs changes."""

    def __init__(self, leadership: Leadership, namespaces: Sequence[str]) -> None:
        self._leadership = leadership
        self._namespaces = namespaces
        self._schedules: dict[str, Schedule] = {}
        self._relist = asyncio.Event()
        self._group: asyncio.TaskGroup | None = None

    async def run(self) -> None:
        """Lists the CronDagRuns now and after each restart of the watches, until it is cancelled."""
        async with asyncio.TaskGroup() as self._group:
            try:
                while True:
                    self._relist.clear()
                    await persist(self._list)
                    await self._relist.wait()
            finally:
                self._group = None

    def watch_restarted(self) -> None:
        self._relist.set()

    def report(self, kind: Kind, change: str | None, body: JsonObject) -> None:
        """Takes in a watch event, and wakes the schedule that it concerns."""
        with skipping_unreadable(kind, body):
            self._wake(kind, change, body)

    def _wake(self, kind: Kind, change: str | None, body: JsonObject) -> None:
        if kind is CRON:
            cron = CronDocument.of(body)
            schedule = self._schedule(cron)
            if schedule and (change == "DELETED" or cron.generation > schedule.generation):
                schedule.generation = cron.generation
                schedule.woken.set()
        elif kind is RUN and (made := scheduled_run(body)):
            schedule, run = self._schedules.get(made[0]), made[1]
            # The progress of a run that is known to be live changes nothing here.
            if schedule and (change == "DELETED" or run.outcome or run.uid not in schedule.live):
                schedule.woken.set()

    async def _list(self) -> None:
        for schedule in self._schedules.values():
            schedule.woken.set()
        for scope in scopes(self._namespaces):
            for cron in await self._leadership.api.items(CRON, scope):
                with skipping_unreadable(CRON, cron):
                    self._schedule(CronDocument.of(cron))

    def _schedule(self, cron: CronDocument) -> Schedule | None:
        if cron.uid not in self._schedules and self._group:
            self._schedules[cron.uid] = schedule = Schedule(self._leadership, cron)
            self._group.create_task(schedule.keep()).add_done_callback(lambda _: self._schedules.pop(cron.uid))
        return self._schedules.get(cron.uid)
