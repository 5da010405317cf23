"""Faults that a seed or a real cluster once brought out, each as the smallest story that shows it."""

from contextlib import suppress

import pytest
from prometheus_client import REGISTRY

from dagrun.controller.runs.write_limiter import WriteLimiter
from dagrun.definition.cel.expressions import Expression
from dagrun.engine.nodes.frontier import Frontier
from dagrun.kube.api import ApiError
from dagrun.kube.kinds import LIMIT_RANGE, POD
from tests.simulator.controllers import LostCreate
from tests.simulator.kubelet import deleted
from tests.simulator.scenario import CPU, Scenario, Submission, node
from tests.simulator.world import BrokenRunError, simulate


def play(spec, *script, hard=None, faults=(), others=()):
    """The run `r` is applied at 0.5 s. Every check of the simulator applies."""
    runs = [Submission("r", spec), *others]
    storm = max((at for at, _ in script), default=0)
    return simulate(Scenario(runs, {"a": hard} if hard else {}, faults, storm=storm, script=list(script)))


def outcomes(world, name="r"):
    return {name: row.get("reason", row["phase"]) for name, row in world.run_named(name).rows.items()}


def change(**changes):
    return lambda world: world.meddler.change(world.run_named("r"), **changes)


def crash(world):
    world.crash(world.leader, pause=1)


def refuse_statuses(seconds):
    return lambda world: world.refuse_statuses(seconds)


def refuse(method):
    def intercept(*call):
        if call[0] == method:
            raise ApiError(503, "ServiceUnavailable", "try again later")

    return lambda world: setattr(world, "intercept", intercept)


def land(world, call):
    with suppress(ApiError):
        world.serve(*call)


def land_late(method, plural, seconds):
    """The next such call gets no answer, and takes effect that much later."""

    def begin(world):
        def intercept(*call):
            if call[0] == method and plural in call[1]:
                world.intercept = None
                world.trouble(seconds)
                world.after(seconds, land, world, call)
                raise ApiError(0, "NoAnswer", "the connection broke")

        world.intercept = intercept

    return begin


def test_a_retry_does_not_wait_for_its_own_slot_under_max_parallel():
    nodes = [node("a", image="missing", startTimeout=2, retries=1, retryPolicy={"delay": 0})]
    world = play({"nodes": nodes, "maxParallel": 1})
    assert outcomes(world) == {"a": "StartTimeout"}


def test_a_create_that_lands_late_does_not_bring_a_swept_job_back():
    world = play(
        {"nodes": [node("a"), node("b", "a", seconds=20)], "keepJobs": "Failed"}, (0.1, land_late("POST", "jobs", 8))
    )
    assert len(world.run_named("r").jobs["a"]) == 1


def test_a_purge_that_lands_late_spares_the_jobs_of_the_reopened_run():
    spec = {"nodes": [node("a")], "retention": 1, "onChange": "Amend"}
    world = play(spec, (0.1, land_late("DELETE", "jobs", 8)), (7, change(nodes=[node("a", seconds=20)])))
    assert [job.exit_code for job in world.run_named("r").jobs["a"]] == [0, 0]
    assert "disruptions" not in world.run_named("r").rows["a"]


@pytest.mark.parametrize("dependent", [{}, {"forEach": "2"}], ids=["node", "fan-out"])
@pytest.mark.parametrize(("disruptions", "outcome"), [(1, "Succeeded"), (0, "UpstreamFailed")])
def test_what_began_on_an_outcome_that_is_lost_does_not_count(dependent, disruptions, outcome):
    nodes = [node("a", seconds=3, retryPolicy={"disruptions": disruptions}), node("b", "a", seconds=30, **dependent)]
    world = play(
        {"nodes": nodes},
        (3, refuse_statuses(7)),
        (7, lambda world: world.meddler.delete_job(world.run_named("r").jobs["a"][0].body)),
        (9.9, crash),
        hard={"nodes": 1},
    )
    assert outcomes(world)["b"] == outcome


def test_keep_jobs_failed_also_sweeps_a_run_that_ended_long_ago():
    world = play({"nodes": [node("a")]}, (60, change(keepJobs="Failed")))
    assert not world.run_named("r").jobs["a"][0].present


def test_a_new_leader_sweeps_a_job_whose_own_status_says_that_it_failed():
    sidecar = {"name": "side", "image": "present", "resources": {"requests": {"cpu": "0"}}}
    nodes = [node("a", podTemplate={"spec": {"containers": [{"name": "main"}, sidecar]}})]
    world = play({"nodes": nodes, "keepJobs": "Failed"}, (0.1, refuse("DELETE")), (10, refuse(None)), (10, crash))
    assert not world.run_named("r").jobs["a"][0].present


def test_a_new_leader_sweeps_a_job_whose_pod_now_reads_as_disrupted():
    def mark_pod(world):
        for pod in world.server.all(POD):
            target = {"type": "DisruptionTarget", "status": "True", "reason": "TerminationByKubelet"}
            world.server.replace(POD, pod | {"status": pod["status"] | {"conditions": [target]}})

    spec = {"nodes": [node("a")], "keepJobs": "Failed"}
    world = play(spec, (0.1, refuse("DELETE")), (9, mark_pod), (10, refuse(None)), (10, crash))
    assert not world.run_named("r").jobs["a"][0].present


def test_a_slow_write_does_not_leave_the_status_stale_for_many_times_as_long():
    def slow_down(world):
        world.leader.latency = lambda: 9
        world.trouble(11)
        world.after(2, delattr, world.leader, "latency")

    world = play(
        {"nodes": [node("a", seconds=3), node("b", "a", seconds=12), node("c", "b", seconds=60)]}, (3.5, slow_down)
    )
    assert set(outcomes(world).values()) == {"Succeeded"}


def test_a_fault_while_one_run_is_admitted_leaves_the_others_going(monkeypatch):
    admit, faults = Frontier.admit, [BrokenRunError()]

    def admit_or_fail(frontier, entry):
        if entry.run.name == "r" and faults:
            raise faults.pop()
        return admit(frontier, entry)

    monkeypatch.setattr(Frontier, "admit", admit_or_fail)
    other = Submission("other", {"nodes": [node("a")]})
    world = play({"nodes": [node("a"), node("b", cpu=2)]}, hard={"nodes": 3}, others=[other])
    assert world.run_named("other").status["finishedAt"] < world.run_named("r").status["startedAt"]


def test_a_spared_node_queues_for_at_most_its_start_timeout():
    nodes = [node("work"), node("clean-up", "work", trigger="Always", startTimeout=2)]
    world = play(
        {"nodes": nodes, "timeout": 1}, (0.1, lambda world: world.meddler.set_quota("a", {"hard": {}, "suspend": True}))
    )
    assert outcomes(world) == {"work": "Timeout", "clean-up": "StartTimeout"}


def test_a_tuned_timeout_spares_the_attempt_under_way_also_after_a_restart():
    world = play(
        {"nodes": [node("a", seconds=20, timeout="1h")]},
        (3, change(nodes=[node("a", seconds=20, timeout="1ms")])),
        (6, crash),
    )
    assert outcomes(world) == {"a": "Succeeded"}


def test_a_job_asks_for_the_resources_that_were_admitted():
    world = play(
        {"nodes": [node("a")]},
        (0.1, land_late("POST", "controllerrevisions", 0)),
        (0.55, change(nodes=[node("a", cpu=3)])),
        hard={CPU: 2},
    )
    assert [job.container["resources"]["requests"]["cpu"] for job in world.run_named("r").jobs["a"]] == ["1"]


def test_an_expensive_condition_is_paid_for_once_and_not_for_each_item(monkeypatch):
    evaluate, texts = Expression.evaluate, []

    def counted(expression, bindings, tally):
        texts.extend([expression.text] * (tally.allowance > 1))  # A try on the event loop is cut short.
        return evaluate(expression, bindings, tally)

    monkeypatch.setattr(Expression, "evaluate", counted)
    costly = "lists.range(999).all(a, lists.range(999).all(b, lists.range(999).all(c, index >= 0)))"
    world = simulate(
        Scenario([Submission("r", {"nodes": [node("a", forEach="300", condition=costly)], "timeout": "1h"})])
    )
    assert set(outcomes(world).values()) == {"ExpressionError"}
    assert texts.count(costly) == 1


def test_only_progress_waits_for_the_writes_of_other_runs(monkeypatch):
    monkeypatch.setattr(WriteLimiter, "_schedule", lambda _: None)  # The line never moves.
    shown = []

    def look(world):
        run = world.run_named("r")
        shown.append((run.status["progress"], run.status["observedGeneration"]))

    nodes = [node("a", seconds=3), node("b", seconds=8, failures=1), node("c", seconds=13), node("d", seconds=30)]
    script = [(2, look), (7, look), (12, look), (17, look), (18, change(maxParallel=9)), (20, look)]
    world = play({"nodes": nodes}, *script)
    assert shown == [("0/4", 1), ("0/4", 1), ("2/4", 1), ("2/4", 1), ("3/4", 2)]
    assert world.run_named("r").status["phase"] == "Failed"


def test_a_pod_proves_that_an_unanswered_create_took_effect():
    def lose_the_answer(world):
        def intercept(*call):
            if call[0] == "POST" and call[1].endswith("/jobs"):
                world.server.serve(*call)
                refuse("GET")(world)
                raise ApiError(0, "NoAnswer", "the connection broke")

        world.intercept = intercept
        world.trouble(30)

    world = play(
        {"nodes": [node("a", seconds=5)]},
        (0.1, lose_the_answer),
        (3, lambda world: world.cut_off(20)),
        (4, lambda world: world.meddler.delete_job(world.run_named("r").jobs["a"][0].body)),
        (22, refuse(None)),
    )
    assert [job.attempt for job in world.run_named("r").jobs["a"]] == [1, 2]


def test_a_job_that_is_suspended_and_resumed_never_starts_beside_the_next_attempt():
    def preempt(world):
        world.meddler.suspend_job(world.run_named("r").jobs["a"][0].body, seconds=7)

    world = play({"nodes": [node("a", seconds=30)]}, (4, preempt), hard={"nodes": 1})
    assert [job.succeeded for job in world.run_named("r").jobs["a"]][1:] == [True]
    assert world.run_named("r").rows["a"]["disruptions"] == 1


def refuse_creating(plural, calls=None):
    def intercept(method, path, *_):
        if method == "POST" and path.endswith(plural):
            (calls if calls is not None else []).append(path)
            raise ApiError(403, "Forbidden", f'{plural} "x" is forbidden: exceeded quota: counts')

    def begin(world):
        world.intercept = intercept
        world.trouble(70)
        world.after(60, setattr, world, "intercept", None)

    return begin


def test_a_full_quota_of_jobs_is_probed_by_few_creates_however_many_nodes_wait():
    calls = []
    others = [Submission(f"o{index}", {"nodes": [node("a")]}, at=2) for index in range(20)]
    world = play({"nodes": [node("a", forEach="45")]}, (0.1, refuse_creating("jobs", calls)), others=others)
    assert set(outcomes(world).values()) == {"Succeeded"}
    assert len(calls) < 35


def test_a_job_that_was_suspended_while_no_operator_led_is_a_disruption_too():
    def preempt(world):
        world.crash(world.leader, pause=20)
        world.meddler.suspend_job(world.run_named("r").jobs["a"][0].body, seconds=40)

    world = play({"nodes": [node("a", seconds=30, retryPolicy={"disruptions": 0})]}, (4, preempt))
    assert outcomes(world) == {"a": "Disrupted"}


def applying(kind, body):
    return lambda world: world.server.create(kind, "a", {"metadata": {"name": "odd"}} | body)


def test_a_limit_range_with_a_vast_quantity_stops_no_run():
    vast = {"spec": {"limits": [{"type": "Container", "defaultRequest": {"memory": "1e102"}}]}}
    world = play({"nodes": [node("a", seconds=5)]}, (0.1, applying(LIMIT_RANGE, vast)), (2, crash))
    assert outcomes(world) == {"a": "Succeeded"}


def test_an_object_that_cannot_be_read_is_counted_and_affects_nothing_else():
    def count():
        return REGISTRY.get_sample_value("dagrun_unreadable_objects_total", {"kind": "LimitRange"}) or 0

    before = count()
    world = play({"nodes": [node("a", seconds=5)]}, (0.1, applying(LIMIT_RANGE, {"spec": {"limits": [7]}})), (2, crash))
    assert (outcomes(world), count() - before) == ({"a": "Succeeded"}, world.terms)


def lose_pod_create(**how):
    return lambda world: world.job_controller.lost_creates.append(LostCreate(**how))


@pytest.mark.parametrize("restart", [False, True], ids=["one leader", "a new leader"])
@pytest.mark.parametrize("surplus", [0, 1], ids=["first", "second"])
def test_the_deletion_of_either_of_two_pods_as_surplus_is_no_disruption(surplus, restart):
    nodes = [node("a", seconds=12, result=7, retryPolicy={"disruptions": 0}), node("b", "a")]
    script = [(0.1, lose_pod_create(retry_after=1, notice_after=3, surplus=surplus)), *[(4.5, crash)] * restart]
    run = play({"nodes": nodes}, *script, hard={"nodes": 1}).run_named("r")
    [job] = run.jobs["a"]
    assert [deleted(pod) for pod in job.pods.values()] == [surplus == 0, surplus == 1]
    assert (run.status["phase"], run.rows["a"]["result"]) == ("Succeeded", 7)


def test_a_second_pod_is_stopped_when_the_first_has_succeeded_and_dependents_wait_for_that():
    lost = lose_pod_create(retry_after=7, notice_after=15, surplus=0)
    run = play({"nodes": [node("a", seconds=10), node("b", "a")]}, (0.1, lost)).run_named("r")
    first, second = run.jobs["a"][0].pods.values()
    assert (first["status"]["phase"], second["status"]["reason"]) == ("Succeeded", "DeadlineExceeded")
    stopped_at = second["status"]["containerStatuses"][0]["state"]["terminated"]["finishedAt"]
    assert stopped_at <= run.jobs["b"][0].body["metadata"]["creationTimestamp"]


def test_a_second_pod_that_comes_after_the_node_has_succeeded_is_stopped_and_changes_nothing():
    lost = lose_pod_create(retry_after=8, notice_after=15, surplus=0)
    run = play({"nodes": [node("a", seconds=5), node("b", "a", seconds=30)]}, (0.1, lost)).run_named("r")
    [job] = run.jobs["a"]
    assert (len(job.late_pods), job.body["metadata"]["annotations"]["dagrun.dev/stopped"]) == (1, "Leftover")
    assert (run.status["phase"], len(run.jobs["b"])) == ("Succeeded", 1)


def test_no_pass_overruns_its_budget_on_a_large_run_through_every_action_and_a_restart():
    skipped = [node(f"s{index}", "gate", condition=False) for index in range(150)]
    nodes = [node("gate", failures=1), node("fan", forEach="40", seconds=0.1), *skipped]
    script = [
        (3, change(suspend=True)),
        (4, change(suspend=False)),
        (5, crash),
        (12, change(cancel=True)),
        (30, change(cancel=False, requests=[{"id": "1", "action": "Retry"}])),
    ]
    world = simulate(
        Scenario([Submission("r", {"nodes": nodes})], {"a": {"nodes": 2}}, storm=30, script=script, budget=5)
    )
    assert (world.run_named("r").status["phase"], world.work.most > 5) == ("Succeeded", True)
