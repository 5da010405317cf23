"""Starts runs of a CronDagRun outside its schedule: one now, or one for each time that it has missed."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import aclosing
from itertools import islice, takewhile
from typing import NamedTuple

from dagrun.api.base import JsonObject, format_time
from dagrun.api.cron import ConcurrencyPolicy, CronDagRunSpec
from dagrun.api.messages import first_line, some
from dagrun.client.errors import ClientError, Trouble, unless_denied
from dagrun.client.runs import Run, find, require
from dagrun.client.session import Client
from dagrun.client.watching import Changed, Listed, Outage, watch
from dagrun.definition.locks import locks_of
from dagrun.definition.problems import InvalidDefinitionError
from dagrun.definition.rules.schedule import interval, times_after
from dagrun.kube.api import ApiError
from dagrun.kube.cron import CronDocument, ScheduledRun, StartedBy, scheduled_run
from dagrun.kube.kinds import CRON, RUN
from dagrun.kube.templates import read_template

MOST_MISSED = 1000
_MOST_TIMES = 50_000


class Missed(NamedTuple):
    times: list[float]
    scheduled: int
    """How many times the span has."""
    backfilled: list[str]
    """The runs that an earlier backfill has created for the span, and that still exist."""


async def read_cron(client: Client, name: str) -> tuple[CronDocument, CronDagRunSpec]:
    """Returns the named CronDagRun and its spec, or raises ClientError if there is none that is valid."""
    cron = CronDocument.of(await require(client, CRON, name))
    try:
        return cron, cron.spec()
    except InvalidDefinitionError as error:
        raise ClientError(Trouble.REFUSED, f"CronDagRun {name} is not valid: {first_line(str(error), 500)}") from None


async def _runs_of(client: Client, cron: CronDocument) -> list[ScheduledRun]:
    return cron.own_runs(await client.api.items(RUN, client.namespace, labels=cron.selector))


async def make_way(client: Client, cron: CronDocument, spec: CronDagRunSpec) -> list[str]:
    """Applies the `concurrencyPolicy` before a run is started by hand, and returns the runs that it has cancelled."""
    if spec.concurrency_policy in (None, ConcurrencyPolicy.ALLOW):
        return []
    live = [run for run in await _runs_of(client, cron) if run.outcome is None]
    if live and spec.concurrency_policy is ConcurrencyPolicy.FORBID:
        cause = f"{cron.name} has concurrencyPolicy: Forbid, and {some([run.name for run in live])} has not ended"
        raise ClientError(Trouble.REFUSED, f"{cause}; wait for that, or cancel it")
    replaced = [run for run in live if run.may_be_replaced]
    for run in replaced:
        await client.api.patch(
            RUN, client.namespace, run.name, {"metadata": {"uid": run.uid}, "spec": {"cancel": True}}
        )
    return [run.name for run in replaced]


async def missed_times(client: Client, cron: CronDocument, spec: CronDagRunSpec, start: float, end: float) -> Missed:
    """Returns which of the scheduled times from `start` to `end` have had no run."""
    if interval(spec.schedule):
        raise ClientError(Trouble.BAD_INPUT, f"{spec.schedule} counts from the last run, so it has no times to miss")
    later = times_after(spec.schedule, spec.time_zone, start - 0.001)
    times = list(islice(takewhile(lambda time: time <= end, later), _MOST_TIMES + 1))
    # In this order: the operator records a run's time before it deletes the run.
    present = {run.name: run for run in await _runs_of(client, cron)}
    record = (await _again(client, cron)).had_runs()
    missed = [time for time in times if cron.run_name(time) not in present and time not in record]
    if len(missed) > MOST_MISSED or len(times) > _MOST_TIMES:
        last = missed[MOST_MISSED - 1] if len(missed) > MOST_MISSED else times[-2]
        limit = f"a backfill takes at most {MOST_MISSED:,} missed times, among {_MOST_TIMES:,}"
        raise ClientError(Trouble.BAD_INPUT, f"{limit}; begin with --to {format_time(last)}")
    runs = filter(None, (present.get(cron.run_name(time)) for time in times))
    return Missed(missed, len(times), [run.name for run in runs if run.started_by is StartedBy.BACKFILL])


async def runs_exclude_each_other(client: Client, spec: CronDagRunSpec, cron: CronDocument) -> bool:
    """Returns whether the schedule's runs must not overlap, by its `concurrencyPolicy` or by a lock that replaces."""
    if spec.concurrency_policy not in (None, ConcurrencyPolicy.ALLOW):
        return True
    run = cron.run_manifest(0)["spec"]
    if not run.get("lock") and run.get("from"):
        with unless_denied():
            run = await read_template(client.api, client.namespace, run["from"]) or {}
    return any(each.replaces for each in locks_of(run.get("lock")))


async def _again(client: Client, cron: CronDocument) -> CronDocument:
    found = await find(client, CRON, cron.name)
    if found is None or found["metadata"]["uid"] != cron.uid:
        raise ClientError(Trouble.GONE, f"CronDagRun {cron.name} was deleted")
    return CronDocument.of(found)


async def backfill(
    client: Client,
    cron: CronDocument,
    times: Sequence[float],
    parallel: int | None,
    waits_for: Callable[[list[str]], None],
) -> AsyncIterator[tuple[float, Run | None]]:
    """Creates the run of each time in order, while fewer than `parallel` of the schedule's runs are live.

    Yields each time with its run, or with None if someone else has given it one meanwhile. Before it waits for live
    runs that it has not created, it gives `waits_for` their names.
    """
    live: dict[str, str] = {}
    known: set[str] = set()
    async with aclosing(watch(client, RUN, labels=cron.selector)) as events:
        if parallel:
            _follow(await anext(events), cron, live)
        for time in times:
            while parallel and len(live) >= parallel:
                if others := [name for uid, name in live.items() if uid not in known]:
                    known.update(live)
                    waits_for(others)
                _follow(await anext(events), cron, live)
            if run := await _create(client, cron, time):
                live[run.uid] = run.name
                known.add(run.uid)
            yield time, run


def _follow(event: Listed | Changed | Outage, cron: CronDocument, live: dict[str, str]) -> None:
    """Keeps the names of the schedule's live runs, by their UID."""
    match event:
        case Listed(objects):
            live.clear()
            live |= {run.uid: run.name for run in cron.own_runs(objects) if run.outcome is None}
        case Changed(manifest, deleted) if made := scheduled_run(manifest):
            live[made[1].uid] = made[1].name
            if deleted or made[1].outcome:
                del live[made[1].uid]


async def _create(client: Client, cron: CronDocument, time: float) -> Run | None:
    exists, cron = await find(client, RUN, cron.run_name(time)), await _again(client, cron)
    if exists or time in cron.had_runs():
        return None
    manifest: JsonObject = cron.run_manifest(time, StartedBy.BACKFILL)
    try:
        created = await client.api.request(
            "POST", RUN.path(client.namespace), query={"fieldValidation": "Strict"}, body=manifest, timeout=60
        )
    except ApiError as error:
        if error.reason != "AlreadyExists":
            raise
        return None
    return Run.parse(created)
