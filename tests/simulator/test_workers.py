"""Stories of workers, each under all the checks of the simulator."""

import pytest

from dagrun.controller.workers.journal import Journal
from dagrun.kube.api import ApiError
from dagrun.kube.kinds import JOB, POD, QUOTA, RUN
from tests.simulator.kubelet import environment
from tests.simulator.scenario import Scenario, Submission, node, task
from tests.simulator.test_scripts import change, crash, outcomes, play, refuse_statuses
from tests.simulator.violation import Violation
from tests.simulator.world import simulate


def chain(length, **fields):
    return [node(f"n{index}", *[f"n{index - 1}"] * bool(index), workers=1, **fields) for index in range(length)]


def executions(world, name="r"):
    return {node: [each.attempt for each in jobs] for node, jobs in world.run_named(name).jobs.items() if jobs}


def delete_worker(world):
    world.run_named("r").disturbed = True
    world.server.delete(POD, next(iter(world.kubelet.workers)))


def test_a_new_leader_learns_all_that_no_status_has():
    world = play({"nodes": chain(8)}, (2, refuse_statuses(6)), (7.9, crash))
    assert executions(world) == {f"n{index}": [1] for index in range(8)}
    assert len(world.run_named("r").workers) == 1


@pytest.mark.parametrize("workers", [0, 1])
def test_python_tasks_and_their_results_come_through_a_crash(workers):
    nodes = [
        task(f"n{at}", *[f"n{at - 1}"] * bool(at), result=7, failures=at % 2, retries=1, workers=workers)
        for at in range(4)
    ]
    world = play({"nodes": nodes}, (2, refuse_statuses(6)), (7.9, crash))
    assert executions(world) == {"n0": [1], "n1": [1, 2], "n2": [1], "n3": [1, 2]}
    assert [row["result"] for row in world.server.all(RUN)[0]["status"]["nodes"]] == [7] * 4


def test_an_idle_stream_that_stays_open_and_carries_nothing_is_replaced():
    def silence(world):
        (worker,) = world.kubelet.workers.values()
        (stream,) = worker.streams
        stream._carry = lambda *_: None

    world = play({"nodes": chain(2, seconds=60)}, (10, silence))
    assert executions(world) == {"n0": [1], "n1": [1]}
    assert world.server.all(RUN)[0]["status"]["phase"] == "Succeeded"


def test_a_worker_that_forgets_before_a_status_is_stored_is_caught(monkeypatch):
    monkeypatch.setattr(Journal, "stored_turn", property(lambda journal: journal.known_turn))
    with pytest.raises(Violation, match="Once"):
        play({"nodes": chain(8)}, (2, refuse_statuses(6)), (7.9, crash))


def test_the_log_of_a_worker_that_has_ended_tells_a_new_leader_what_it_ran():
    def evict(world):
        world.run_named("r").disturbed = True
        world.crash(world.leader, pause=5)
        world.kubelet.evict(world.server.all(POD)[0])

    world = play({"nodes": chain(4, seconds=2)}, (1, refuse_statuses(6)), (6.5, evict))
    assert executions(world) == {"n0": [1], "n1": [1], "n2": [1, 2], "n3": [1]}


def test_work_that_must_not_repeat_fails_when_leader_and_worker_are_lost_together():
    def lose_both(world):
        world.crash(world.leader, pause=10)
        delete_worker(world)

    world = play({"nodes": chain(1, seconds=9, retryPolicy={"disruptions": 0})}, (4, lose_both))
    assert (outcomes(world), executions(world)) == ({"n0": "Disrupted"}, {"n0": [1]})


@pytest.mark.parametrize("disruptions", [0, 3])
def test_a_crash_before_a_workers_job_exists_disrupts_no_node(disruptions):
    def refuse_jobs(world):
        def intercept(method, path, *_):
            if method == "POST" and path.endswith(JOB.plural) and world.loop.time() < 5:
                raise ApiError(503, "ServiceUnavailable", "try again later")

        world.intercept = intercept

    world = play({"nodes": chain(1, retryPolicy={"disruptions": disruptions})}, (0, refuse_jobs), (4, crash))
    assert (outcomes(world), executions(world)) == ({"n0": "Succeeded"}, {"n0": [1]})


def test_a_worker_that_was_stopped_before_it_started_disrupts_no_node_after_a_crash():
    nodes = chain(1, image="missing", startTimeout=5, retryPolicy={"disruptions": 0})
    world = play({"nodes": nodes}, (4, refuse_statuses(20)), (20, crash))
    assert outcomes(world) == {"n0": "StartTimeout"}


def test_work_that_must_not_repeat_is_sent_only_once_a_status_names_its_worker():
    def lose_both(world):
        world.crash(world.leader, pause=10)
        delete_worker(world)

    def refuse_later_statuses(world):
        def intercept(method, path, *_):
            if method == "PUT" and world.server.all(JOB) and world.loop.time() < 6:
                raise ApiError(429, "TooManyRequests", "try again later")

        world.intercept = intercept

    nodes = chain(1, seconds=9, retryPolicy={"disruptions": 0})
    world = play({"nodes": nodes}, (0, refuse_later_statuses), (5, lose_both))
    assert (outcomes(world), executions(world)) == ({"n0": "Succeeded"}, {"n0": [1]})


def test_a_workers_later_pod_is_no_proof_that_a_running_node_never_ran():
    def replace_pod(world):
        world.crash(world.leader, pause=50)
        world.meddler.suspend_job(world.server.all(JOB)[0], seconds=40)

    world = play({"nodes": chain(1, seconds=9, retryPolicy={"disruptions": 0})}, (4, replace_pod))
    assert (outcomes(world), executions(world)) == ({"n0": "Disrupted"}, {"n0": [1]})


def test_a_worker_gives_way_to_an_earlier_entry_and_an_idle_one_at_once():
    other = Submission("other", {"nodes": [node("job")]}, at=2)
    world = play({"nodes": chain(3, seconds=3)}, hard={"nodes": 1}, others=[other])
    first, second, _ = (world.run_named("r").jobs[f"n{index}"][0] for index in range(3))
    assert first.born < world.run_named("other").jobs["job"][0].born < second.born
    assert len(world.run_named("r").workers) == 2


@pytest.mark.parametrize("is_lowered", [False, True], ids=["a queued node", "a lowered cap"])
def test_a_new_leader_does_not_take_a_worker_for_idle_before_it_has_read_the_run(is_lowered):
    def crash_and_read_late(world):
        def intercept(method, path, *_):
            if method == "GET" and "/controllerrevisions/r-" in path and world.loop.time() < 10:
                raise ApiError(503, "ServiceUnavailable", "try again later")

        crash(world)
        world.intercept = intercept
        if is_lowered:
            world.server.patch(QUOTA, ("a", "default"), {"spec": {"hard": {"nodes": 1}}})

    others = [] if is_lowered else [Submission("other", {"nodes": [node("job")]}, at=2)]
    nodes = [node("item", forEach="2", workers=2, seconds=20)]
    world = play({"nodes": nodes}, (5, crash_and_read_late), hard={"nodes": 2}, others=others)
    assert executions(world) == {"item[0]": [1], "item[1]": [1]}


def test_under_fair_share_two_runs_split_the_workers_and_keep_them():
    spec = {"nodes": [node("item", forEach="60", workers=4)]}
    runs = [Submission("r", spec), Submission("other", spec, at=4)]
    world = simulate(Scenario(runs, {"a": {"nodes": 4}}, policy={"order": "FairShare"}))
    starts = [[job.born for jobs in world.run_named(name).jobs.values() for job in jobs] for name in ("r", "other")]
    assert sum(each < max(starts[0]) for each in starts[1]) > 30
    assert sum(len(world.run_named(name).workers) for name in ("r", "other")) <= 8


def test_an_idle_worker_goes_and_a_later_node_gets_a_new_one():
    first, pause = node("a", workers={"max": 1, "idle": 2}), {"name": "pause", "dependsOn": ["a"], "wait": 10}
    world = play({"nodes": [first, pause, node("b", "pause", workers=1)]})
    assert [each.exit_code for each in world.run_named("r").workers] == [0, 0]


def test_the_number_of_workers_can_be_raised_while_a_run_goes_on():
    nodes = [node("item", forEach="20", workers=1)]
    world = play({"nodes": nodes}, (4, change(nodes=[nodes[0] | {"workers": 3}])))
    assert (len(world.run_named("r").workers), set(map(tuple, executions(world).values()))) == (3, {(1,)})


def test_a_large_run_packs_its_items_deletes_their_jobs_and_can_be_amended():
    fan_out = node("item", forEach="9", maxParallel=3)
    spec = {
        "nodes": [fan_out, node("last", "item", inputs={"X": "size(result) + result[7]"})],
        "onChange": "Amend",
    }
    amend = change(nodes=[node("item", forEach="9", result=2), spec["nodes"][1]])
    pages = []

    def look(world):
        pages.extend(world.ledger.revisions[name] for name in world.run_named("r").status["state"]["pages"])
        assert (outcomes(world)["last"], world.server.all(JOB)) == ("Succeeded", [])

    world = simulate(
        Scenario([Submission("r", spec)], storm=30, script=[(8, crash), (25, look), (26, amend)], is_large=True)
    )
    assert [page["length"] for page in pages if "packed" in page] == [3, 3, 3]
    assert executions(world) == {f"item[{index}]": [1, 2] for index in range(9)} | {"last": [1, 2]}
    last = world.run_named("r").jobs["last"]
    assert [environment(each.body["spec"]["template"]["spec"])["X"] for each in last] == ["10", "11"]
