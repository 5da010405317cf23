"""A DagQuota caps the residents of a namespace, and its one queue is first denied, first admitted."""

import pytest

from e2e.harness import HOLD, held, node, quota, run


def requests(**amounts):
    return {"resources": {"requests": amounts}}


def queue_of(item):
    return [f"{entry['run']}/{entry['node']}" for entry in item["status"].get("queue", [])]


@pytest.mark.any_kubelet
@pytest.mark.core
def test_under_a_cap_of_one_runs_are_admitted_in_the_order_of_their_denials(ns):
    ns.apply(quota(1), run("zebra", held("first"), node("second"), node("third", "first")))
    ns.wait_node("zebra", "second", "Queued")
    ns.apply(run("aardvark", node("b"), node("a")))
    waiting = ns.wait_node("aardvark", "a", "Queued")

    assert {(event["residents"], event["heldByOtherRuns"]) for event in waiting.events("NodeQueued")} == {(1, 1)}
    cap = ns.wait("dagquotas", "default", lambda seen: seen["status"]["queued"] == 3)
    assert queue_of(cap) == ["zebra/second", "aardvark/b", "aardvark/a"]
    assert [int(cap["status"][part]["nodes"]) for part in ("hard", "used")] == [1, 1]

    ns.release("zebra", "first")
    ns.succeeded("zebra")
    ns.succeeded("aardvark")
    assert ns.observer.order() == ["zebra/first", "zebra/second", "aardvark/b", "aardvark/a", "zebra/third"]
    assert ns.observer.peak() == 1
    ns.wait("dagquotas", "default", lambda seen: int(seen["status"]["used"]["nodes"]) == 0 and not queue_of(seen))


@pytest.mark.any_kubelet
def test_a_run_with_no_resident_of_its_own_wakes_when_another_runs_node_ends(ns):
    ns.apply(quota(1), run("holder", held("a")))
    ns.wait_node("holder", "a", "Running")
    ns.apply(run("waiter", node("a")))
    waiting = ns.wait_node("waiter", "a", "Queued")
    assert waiting.status["counts"]["queued"] == 1
    assert waiting.status["message"]

    ns.release("holder", "a", exit_code=1)
    assert len(ns.succeeded("waiter").events("NodeQueued")) == 1
    assert ns.observer.peak() == 1


@pytest.mark.core
def test_the_slot_of_a_deleted_run_is_free_once_its_pod_has_stopped_and_not_before(ns):
    lingering = HOLD.replace("trap 'exit 143' TERM", "trap '' TERM")
    patient = {"spec": {"terminationGracePeriodSeconds": 600}}
    ns.apply(quota(1), run("holder", node("a", script=lingering, podTemplate=patient)))
    pod = ns.wait_pod("holder", "a")["metadata"]["name"]
    ns.apply(run("waiter", node("a")))
    ns.wait_node("waiter", "a", "Queued")

    ns.kubectl("delete", "dagrun", "holder")
    ns.wait("pods", pod, lambda seen: seen["metadata"]["deletionTimestamp"], "to be terminating")
    # The answer to a later run shows that the operator has made a pass since.
    ns.apply(run("later", node("a")))
    ns.wait_node("later", "a", "Queued")
    assert ns.observer.order() == ["holder/a"]

    ns.release("holder", "a")
    ns.succeeded("later")
    assert (ns.observer.order(), ns.observer.peak()) == (["holder/a", "waiter/a", "later/a"], 1)


@pytest.mark.any_kubelet
def test_raising_the_cap_admits_at_once_and_lowering_it_stops_nothing(ns):
    ns.apply(quota(1), run("r", held("a"), held("b"), held("c"), node("d")))
    ns.wait_node("r", "d", "Queued")
    ns.apply(quota(3))
    ns.wait_run("r", lambda seen: seen.status["counts"]["running"] == 3)

    ns.apply(quota(1))
    ns.wait("dagquotas", "default", lambda seen: int(seen["status"]["hard"]["nodes"]) == 1)
    for name in ("a", "b"):
        ns.release("r", name)
        assert ns.wait_node("r", name, "Succeeded").phases["d"] == "Queued"
    ns.release("r", "c")
    ns.succeeded("r")
    *residents, last = ns.observer.attempts("r")
    assert len(residents) == 3
    assert all(each.stopped < last.created for each in residents)


@pytest.mark.any_kubelet
def test_a_quota_applied_from_the_same_file_binds_the_first_admission(ns):
    ns.apply(quota(1), run("r", node("a"), node("b"), node("c")))
    ns.succeeded("r")
    assert (ns.observer.order("r"), ns.observer.peak()) == (["a", "b", "c"], 1)


@pytest.mark.any_kubelet
def test_no_wake_up_is_lost_when_slots_free_while_others_are_being_filled(ns):
    names = [f"r{index}" for index in range(4)]
    ns.apply(quota(3), *(run(name, node("a"), node("b"), node("c", "a"), node("d", "b")) for name in names))
    for name in names:
        ns.succeeded(name)
    assert (len(ns.observer.attempts()), ns.observer.duplicates()) == (16, [])
    assert ns.observer.peak() <= 3


@pytest.mark.any_kubelet
def test_every_quota_binds_and_a_suspended_one_holds_the_queue_until_it_is_gone(ns):
    ns.apply(quota(1, name="tight"), quota(5, name="held", suspend=True), run("r", node("a"), node("b")))
    ns.wait_node("r", "a", "Queued")
    assert ns.observer.attempts() == []

    ns.kubectl("delete", "dagquota", "held")
    ns.succeeded("r")
    assert ns.observer.peak() == 1


@pytest.mark.any_kubelet
def test_a_large_entry_blocks_the_small_ones_behind_it_and_so_cannot_starve(ns):
    nodes = [
        held("holder", **requests(cpu="20m")),
        node("large", **requests(cpu="0.03")),
        node("small", **requests(cpu="10m")),
    ]
    ns.apply(quota(requests={"cpu": "30m"}), run("r", *nodes))
    waiting = ns.wait_node("r", "holder", "Running")
    assert (waiting.phases["large"], waiting.phases["small"]) == ("Queued", "Queued")
    ns.wait("dagquotas", "default", lambda seen: seen["status"]["used"]["requests.cpu"] == "20m")

    ns.release("r", "holder")
    ns.succeeded("r")
    assert (ns.observer.order("r"), ns.observer.peak()) == (["holder", "large", "small"], 1)


@pytest.mark.any_kubelet
@pytest.mark.core
def test_a_wait_for_gpus_does_not_hold_back_work_that_needs_none(ns, gpu):
    one_gpu = {"resources": {"limits": {gpu: 1}}}
    ns.apply(quota(3, requests={gpu: 1}), run("r", held("train", **one_gpu), node("tune", **one_gpu), node("report")))
    assert ns.wait_node("r", "report", "Succeeded").phases["tune"] == "Queued"

    ns.release("r", "train")
    ns.succeeded("r")
    train, _, tune = ns.observer.attempts("r")
    assert (tune.node, train.stopped < tune.created) == ("tune", True)


@pytest.mark.any_kubelet
def test_a_node_that_could_never_fit_or_hides_its_request_is_denied_and_blocks_nobody(ns):
    by_limit = {"resources": {"limits": {"memory": "32Mi"}}}
    nodes = [node("huge", **requests(memory="1Gi")), node("unknown"), node("by-limit", **by_limit)]
    ns.apply(quota(requests={"memory": "64Mi"}), run("r", *nodes))

    done = ns.finished("r")
    assert done.phases == {"huge": "Failed", "unknown": "Failed", "by-limit": "Succeeded"}
    for name in ("huge", "unknown"):
        assert done.node(name)["reason"] == "ResidencyDenied"
        assert "memory" in done.node(name)["message"]
    assert ns.observer.order("r") == ["by-limit"]


@pytest.mark.any_kubelet
def test_a_request_that_is_not_set_comes_from_the_limit_range(ns):
    limits = {"limits": [{"type": "Container", "defaultRequest": {"cpu": "20m"}}]}
    limit_range = {"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "defaults"}, "spec": limits}
    ns.apply(limit_range, quota(requests={"cpu": "30m"}), run("r", node("a"), node("b")))
    ns.succeeded("r")
    assert ns.observer.peak() == 1


@pytest.mark.any_kubelet
def test_a_cap_of_zero_denies_every_node(ns):
    ns.apply(quota(0), run("r", node("a"), node("b", "a")))
    done = ns.finished("r")
    assert (done.phase, done.status["primaryFailure"]["reason"]) == ("Failed", "ResidencyDenied")
    assert (done.phases["b"], ns.observer.attempts()) == ("Skipped", [])
