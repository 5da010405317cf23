"""format_1.json is a run in flight, as a cluster held it. It never changes: every release must go on from it."""

import asyncio
import json
from pathlib import Path

import pytest

from dagrun.adapters.job_facts import job_fact
from dagrun.adapters.pod_facts import pod_fact
from dagrun.adapters.run_facts import RunDocument, UnreadableStatusError
from dagrun.controller.runs.checkpoint_loader import read_stored, with_definition
from dagrun.controller.runs.services import Leadership, Services
from dagrun.definition.cel.expressions import Tally
from dagrun.engine.effects import Launch
from dagrun.engine.scheduler import Scheduler
from dagrun.kube.api import Api
from tests.engine.rig import ROOM, caps

OBJECTS = json.loads(Path(__file__).with_name("format_1.json").read_text())
RUN = OBJECTS[0]


class Revisions(Api):
    async def request(self, method, path, **options):
        return next(each for each in OBJECTS if path.endswith(f"/controllerrevisions/{each['metadata']['name']}"))


def launches(scheduler, now):
    effects = scheduler.step(now)
    while scheduler.busy:
        effects += scheduler.step(now)
    return {(each.attempt.node, each.attempt.number): each for each in effects if isinstance(each, Launch)}


async def read_checkpoint(services, document):
    return await with_definition(services, document.owner.uid, *await read_stored(services, document, "test"))


def test_a_run_in_format_1_opens_whole_and_goes_on():
    document, scheduler = RunDocument.of(RUN), Scheduler()
    stored = document.status()
    now = stored.events[-1].time + 60
    scheduler.set_quotas(caps(nodes=1))
    for each in OBJECTS:
        if each["kind"] == "Job":
            scheduler.see_job(job_fact(each), now)
        elif each["kind"] == "Pod":
            scheduler.see_pod(pod_fact(each), now)
    services = Services(document.owner.namespace, Leadership(Revisions(), "new", None), scheduler, None, None, None)
    checkpoint = asyncio.run(read_checkpoint(services, document))
    scheduler.load(document.id, checkpoint, document.desired_run(checkpoint.definition))

    assert launches(scheduler, now) == {}
    taken = scheduler.snapshot(document.owner.uid, stored, ROOM)
    rows = [row.model_copy(update={"wait_reason": None}) for row in taken.rows]
    assert (rows, len(rows)) == (list(checkpoint.rows), 256)
    for field in ("phase", "fingerprint", "events", "waves"):
        assert getattr(taken.status, field) == getattr(stored, field)
    assert taken.status.counts.dump().items() >= stored.counts.dump().items()

    scheduler.set_quotas(caps(nodes=3))
    launched = launches(scheduler, now)
    assert list(launched) == [("work[1]", 1)]
    assert launched["work[1]", 1].evaluation.inputs(Tally()) == {"ITEM": "1.0"}
    assert list(launches(scheduler, next(row.retry_at for row in rows if row.name == "flaky"))) == [("flaky", 2)]


def test_a_newer_format_is_not_guessed_at():
    newer = RUN | {"status": RUN["status"] | {"state": {"format": 2}}}
    with pytest.raises(UnreadableStatusError, match="needs a newer dagrun"):
        RunDocument.of(newer).status()
