"""A run of more than 10,000 nodes never has all its Jobs at once, whatever keeps them from being deleted."""

import asyncio

import pytest

from dagrun.controller.runs import job_creator
from dagrun.controller.runs.job_cleaner import JobCleaner
from dagrun.kube.api import ApiError
from dagrun.kube.kinds import JOB, POD
from tests.simulator.controllers import GarbageCollector, JobController
from tests.simulator.scenario import Scenario, Submission, node
from tests.simulator.test_scripts import change, play, refuse_statuses
from tests.simulator.world import simulate

ITEMS = 30
ARCHIVE = {"url": "s3://bucket", "archive": True}
# The four that have ended, and the two that were under way by then.
MOST_JOBS = 6


def play_large(*script, hard=None, store=None, **fields):
    """Returns the world, and how many Jobs, how many pods and which message the run had at 40 s."""
    seen = []

    def look(world):
        seen.extend([len(world.server.all(JOB)), len(world.server.all(POD)), world.run_named("r").status["message"]])

    runs = [Submission("r", {"nodes": [node("item", forEach=str(ITEMS), maxParallel=2, **fields)]})]
    world = simulate(
        Scenario(
            runs,
            {"a": hard} if hard else {},
            storm=70,
            script=[*script, (40, look)],
            store=store,
            is_large=True,
            limits_jobs=True,
        )
    )
    return world, *seen


def refuse_deletes(world):
    def intercept(method, path, *_):
        if method == "DELETE" and f"/{JOB.plural}/" in path and world.loop.time() < 60:
            raise ApiError(403, "Forbidden", "a policy keeps all Jobs")

    world.intercept = intercept
    world.trouble(60)


@pytest.mark.parametrize("hard", [None, {"nodes": 10}])
@pytest.mark.parametrize(
    ("trouble", "store"),
    [(refuse_deletes, None), (refuse_statuses(60), None), (lambda world: world.store.fail_for(60), ARCHIVE)],
    ids=["deletes", "statuses", "archive"],
)
def test_it_waits_while_its_jobs_cannot_be_deleted_and_then_goes_on(trouble, store, hard):
    world, jobs, _, _ = play_large((1.5, trouble), hard=hard, store=store)
    assert 4 <= jobs <= MOST_JOBS
    assert (world.run_named("r").status["phase"], world.server.all(JOB)) == ("Succeeded", [])


def test_it_waits_for_the_garbage_collector_and_says_so(monkeypatch):
    collect = GarbageCollector._collect

    def late(collector, kind, body):
        world = collector._world
        world.after(max(60 - world.loop.time(), 0) if kind is POD else 0, collect, collector, kind, body)

    monkeypatch.setattr(GarbageCollector, "_collect", late)
    world, jobs, pods, message = play_large((1, lambda world: world.trouble(60)))
    assert (jobs, 4 <= pods <= MOST_JOBS, world.run_named("r").status["phase"]) == (0, True, "Succeeded")
    assert "waits for ended Jobs and their pods to be deleted" in message


def test_jobs_that_never_had_a_pod_do_not_wait_for_the_archive(monkeypatch):
    monkeypatch.setattr(JobController, "_create_pod", lambda *_: None)
    world, *_ = play_large((1, lambda world: world.trouble(300)), store=ARCHIVE, image="missing", startTimeout=3)
    assert world.run_named("r").status["counts"]["failed"] == ITEMS + 1


def test_the_operator_forgets_the_jobs_that_are_gone():
    kept = []

    def look(world):
        loop = world.leader.session.loops["a"]
        logs, (run,) = loop._data.archive.logs, loop._run_controllers.values()
        assert world.run_named("r").status["counts"]["succeeded"] > 2 * MOST_JOBS
        kept.extend(map(len, [*logs._begun.values(), *logs._stored_jobs.values(), run.loaded.writer._cleaner._deleted]))

    play_large((39, look), store=ARCHIVE, seconds=3)
    assert len(kept) == 3
    assert max(kept) <= MOST_JOBS


def test_a_request_is_answered_between_deletes(monkeypatch):
    delete, answers = JobCleaner._delete, []

    async def slow(cleaner, job):
        await asyncio.sleep(8)
        await delete(cleaner, job)

    def look(world):
        answers.append((world.run_named("r").status["phase"], len(world.server.all(JOB)) > 16))

    monkeypatch.setattr(JobCleaner, "_delete", slow)
    nodes = [node("item", forEach="48"), node("long", seconds=100)]
    play(
        {"nodes": nodes, "keepJobs": "Failed"},
        (0.5, refuse_statuses(10)),
        (1, lambda world: world.trouble(60)),
        (16, change(suspend=True)),
        (23, look),
        (40, change(suspend=False)),
    )
    assert answers == [("Suspended", True)]


def test_jobs_are_deleted_faster_than_they_can_be_created(monkeypatch):
    delete, under_way, counts = JobCleaner._delete, set(), []

    async def counted(cleaner, job):
        under_way.add(job)
        counts.append(len(under_way))
        await delete(cleaner, job)
        under_way.remove(job)

    monkeypatch.setattr(JobCleaner, "_delete", counted)
    play({"nodes": [node(f"n{index}") for index in range(20)], "keepJobs": "Failed"}, (0.5, refuse_statuses(20)))
    assert max(counts) > job_creator._CREATES_AT_ONCE
