from dagrun.engine.queueing.resources import demand_of, pod_requests
from tests.engine.rig import Rig, needs, node


def test_the_queue_is_first_denied_first_admitted_across_runs():
    rig = Rig(nodes=1)
    rig.apply(node("a1"), node("a2", "a1"), node("a3"), run="a")
    rig.apply(node("b1"), run="b")
    for run, name in [("a", "a1"), ("a", "a3"), ("b", "b1")]:
        rig.end(name, run=run)
    assert rig.launched == ["a1", "a3", "b1", "a2"]


def test_the_stored_order_survives_a_restart():
    rig = Rig(nodes=1)
    for run in "abc":
        rig.apply(node(run), run=run)
    rig.restart()
    assert rig.launched == ["a"]
    rig.end("a", run="a")
    assert rig.launched == ["a", "b"]


def test_small_entries_do_not_starve_a_large_one():
    rig = Rig(cpu=4)
    rig.apply(node("first", **needs(cpu=2)), node("large", **needs(cpu=4)), node("small", **needs(cpu=1)))
    assert rig.launched == ["first"]
    rig.end("first")
    assert rig.launched == ["first", "large"]


def test_a_wait_for_gpus_holds_back_no_work_that_needs_none():
    rig = Rig(nodes=5, gpu=1)
    rig.apply(node("train", **needs(gpu=1)), node("tune", **needs(gpu=1)), node("report"))
    assert rig.launched == ["train", "report"]
    assert "requests.example.com/gpu" in rig.status().nodes[1].message


def test_an_entry_that_no_longer_fits_stays_queued_and_blocks_nobody():
    rig = Rig(cpu=4)
    rig.apply(node("first", **needs(cpu=1)), node("large", **needs(cpu=4)), node("small", **needs(cpu=1)))
    rig.cap(cpu=2)
    assert (rig.launched, rig.row("large").phase) == (["first", "small"], "Queued")


def test_what_could_never_fit_and_an_unknown_request_are_denied():
    rig = Rig(cpu=1)
    rig.apply(node("large", **needs(cpu=2)), node("vague"))
    assert [row.reason for row in rig.status().nodes] == ["ResidencyDenied"] * 2
    assert rig.status().phase == "Failed"


def test_a_node_held_by_its_own_run_is_not_in_the_queue():
    rig = Rig(nodes=1)
    rig.apply(node("a1"), node("a2"), run="a", maxParallel=1)
    rig.apply(node("b1"), run="b")
    rig.end("a1", run="a")
    assert rig.launched == ["a1", "b1"]


def test_a_suspended_run_gives_up_its_places():
    rig = Rig(nodes=1)
    for run in "abc":
        rig.apply(node(run), run=run)
    rig.apply(node("b"), run="b", suspend=True)
    rig.end("a", run="a")
    assert rig.launched == ["a", "c"]


def test_a_group_gets_all_its_slots_or_none():
    rig = Rig(nodes=3)
    rig.apply(node("a", parallelWith=["b"]), node("b"), node("c", parallelWith=["d"]), node("d"), node("e"))
    assert rig.launched == ["a", "b"]
    rig.end("a")
    assert rig.launched == ["a", "b", "c", "d"]


def test_a_pod_is_counted_as_a_resource_quota_counts_it():
    def container(cpu, **fields):
        return {"resources": {"limits": {"cpu": cpu}}, **fields}

    spec = {
        "initContainers": [container("100m", restartPolicy="Always"), container(2)],
        "containers": [container("500m"), {}],
        "overhead": {"cpu": "50m"},
    }
    demand = demand_of([pod_requests(spec)], (("requests.cpu", 250),))
    assert demand.amounts == {"requests.cpu": 2150, "nodes": 1000}
    assert demand.unknown == {"requests.memory"}


def test_a_queued_node_that_is_tuned_past_the_cap_is_denied_and_one_that_still_fits_keeps_its_place():
    rig = Rig(cpu=2)
    rig.apply(node("first", **needs(cpu=2)), node("huge", **needs(cpu=1)), node("larger", **needs(cpu=1)))
    ticket = rig.row("larger").ticket
    rig.apply(node("first", **needs(cpu=2)), node("huge", **needs(cpu=3)), node("larger", **needs(cpu=2)))
    assert (rig.row("huge").reason, rig.row("larger").ticket) == ("ResidencyDenied", ticket)
