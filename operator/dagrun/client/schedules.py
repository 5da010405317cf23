"""Starts runs of a CronDagRun outside its schedule: one now, or one for each time that it has missed."""

from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing
from itertools import islice, takewhile

from dagrun.api.base import JsonObject, format_time
from dagrun.api.cron import ConcurrencyPolicy, CronDagRunSpec
from dagrun.api.messages import first_line, some
from dagrun.client.errors import ClientError, Trouble
from dagrun.client.runs import Run, find, require
from dagrun.client.session import Client
from dagrun.client.watching import Changed, Listed, Outage, watch
from dagrun.definition.problems import InvalidDefinitionError
from dagrun.definition.rules.schedule import interval, times_after
from dagrun.kube.api import ApiError
from dagrun.kube.cron import CronDocument, ScheduledRun, StartedBy, scheduled_run
from dagrun.kube.kinds import CRON, RUN

MOST_MISSED = 1000
_MOST_TIMES = 50_000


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


async def missed_times(
    client: Client, cron: CronDocument, spec: CronDagRunSpec, start: float, end: float
) -> tuple[list[float], int]:
    """Returns the scheduled times from `start` to `end` that have had no run, and how many have had one."""
    if interval(spec.schedule):
        raise ClientError(Trouble.BAD_INPUT, f"{spec.schedule} counts from the last run, so it has no times to miss")
    later = times_after(spec.schedule, spec.time_zone, start - 0.001)
    times = list(islice(takewhile(lambda time: time <= end, later), _MOST_TIMES + 1))
    # In this order: the operator records a run's time before it deletes the run.
    present = {run.name for run in await _runs_of(client, cron)}
    record = (await _again(client, cron)).had_runs()
    missed = [time for time in times if cron.run_name(time) not in present and time not in record]
    if len(missed) > MOST_MISSED or len(times) > _MOST_TIMES:
        last = missed[MOST_MISSED - 1] if len(missed) > MOST_MISSED else times[-2]
        limit = f"a backfill takes at most {MOST_MISSED:,} missed times, among {_MOST_TIMES:,}"
        raise ClientError(Trouble.BAD_INPUT, f"{limit}; begin with --to {format_time(last)}")
    return missed, len(times) - len(missed)


async def _again(client: Client, cron: CronDocument) -> CronDocument:
    found = await find(client, CRON, cron.name)
    if found is None or found["metadata"]["uid"] != cron.uid:
        raise ClientError(Trouble.GONE, f"CronDagRun {cron.name} was deleted")
    return CronDocument.of(found)


async def backfill(
    client: Client, cron: CronDocument, times: Sequence[float], parallel: int | None
) -> AsyncIterator[tuple[float, Run | None]]:
    """Creates the run of each time in order, while fewer than `parallel` of the schedule's runs are live.

    Yields each time with its run, or with None if someone else has given it one meanwhile.
    """
    live: set[str] = set()
    async with aclosing(watch(client, RUN, labels=cron.selector)) as events:
        if parallel:
            _follow(await anext(events), cron, live)
        for time in times:
            while parallel and len(live) >= parallel:
                _follow(await anext(events), cron, live)
            run = await _create(client, cron, time)
            live.update([run.uid] if run else ())
            yield time, run


def _follow(event: Listed | Changed | Outage, cron: CronDocument, live: set[str]) -> None:
    match event:
        case Listed(objects):
            live.clear()
            live.update(run.uid for run in cron.own_runs(objects) if run.outcome is None)
        case Changed(manifest, deleted) if made := scheduled_run(manifest):
            (live.discard if deleted or made[1].outcome else live.add)(made[1].uid)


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
