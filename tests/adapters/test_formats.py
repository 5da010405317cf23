"""format_1.json is a run in flight, as a cluster held it. It never changes: every release must go on from it."""

import asyncio
import json
from pathlib import Path

import pytest

from dagrun.adapters.job_facts import job_fact
from dagrun.adapters.pod_facts import pod_fact
from dagrun.adapters.run_facts import RunDocument, UnreadableStatusError
from dagrun.controller.runs.checkpoint_loader import read_checkpoint
from dagrun.controller.runs.services import Leadership, Services
from dagrun.engine.effects import Launch
from dagrun.engine.scheduler import Scheduler
from dagrun.engine.status.snapshot import snapshot
from dagrun.kube.api import Api
from tests.engine.rig import ROOM, caps

OBJECTS = json.loads(Path(__file__).with_name("format_1.json").read_text())
RUN = OBJECTS[0]


class Revisions(Api):
    async def request(self, method, path, **options):
        return next(each for each in OBJECTS if path.endswith(f"/controllerrevisions/{each['metadata']['name']}"))


def launches(effects):
    return [(each.attempt.id.node, each.attempt.id.number) for each in effects if isinstance(each, Launch)]


def test_a_run_in_format_1_opens_whole_and_goes_on():
    document, scheduler = RunDocument.of(RUN), Scheduler()
    stored = document.status()
    now = stored.events[-1].time + 60
    scheduler.set_caps(caps(nodes=1))
    for each in OBJECTS:
        if each["kind"] == "Job":
            scheduler.see_job(job_fact(each), now)
        elif each["kind"] == "Pod":
            scheduler.see_pod(pod_fact(each), now)
    services = Services(document.owner.namespace, Leadership(Revisions(), "new", None), scheduler, None, None, None)
    checkpoint = asyncio.run(read_checkpoint(services, document))
    scheduler.load(document.id, checkpoint, document.desired_run(checkpoint.definition))

    assert launches(scheduler.step(now)) == []
    run = scheduler.runs[document.owner.uid]
    taken = snapshot(scheduler.namespace_state, run, stored, ROOM)
    assert (taken.rows, len(taken.rows)) == (checkpoint.rows, 256)
    for field in ("phase", "fingerprint", "events", "waves"):
        assert getattr(taken.status, field) == getattr(stored, field)
    assert taken.status.counts.dump().items() >= stored.counts.dump().items()

    scheduler.set_caps(caps(nodes=3))
    assert launches(scheduler.step(now)) == [("work[1]", 1)]
    assert run.controls.frontier.evaluator.inputs(run.controls.table["work[0]"]) == {"ITEM": "1.0"}
    assert launches(scheduler.step(run.controls.table["flaky"].row.retry_at)) == [("flaky", 2)]


def test_a_newer_format_is_not_guessed_at():
    newer = RUN | {"status": RUN["status"] | {"state": {"format": 2}}}
    with pytest.raises(UnreadableStatusError, match="needs a newer dagrun"):
        RunDocument.of(newer).status()
