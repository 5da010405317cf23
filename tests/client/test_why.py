import pytest

from dagrun.api.node import Trigger
from dagrun.api.phases import WaitReason
from dagrun.api.waits import OF_LARGE_RUN
from dagrun.client.graph import Vertex
from dagrun.client.queue import Quota, build_queue
from dagrun.client.why import Cause, why_run
from tests.client.builders import graph, row, run, view


def texts(shown, now=0):
    return {name: why.text for name, why in shown.why(now).items()}


def test_a_pending_node_names_only_the_dependencies_that_have_not_ended():
    shown = view(row("a", "Succeeded"), row("b", "Running"), row("c", wave=1), shape=graph(c="a b"))
    assert texts(shown) == {"c": "waits for b"}
    assert shown.why(0)["c"].nodes == ("b",)


def test_all_that_follows_a_failed_node_names_it_whatever_the_order_of_declaration():
    rows = row("c", wave=2), row("b", wave=1), row("a", "Failed", reason="Error", message="exit code 1\nboom")
    why = view(*rows, shape=graph(c="b", b="a")).why(0)
    assert [(why[name].cause, why[name].nodes) for name in "bc"] == [(Cause.FAILED_DEPENDENCY, ("a",))] * 2
    assert why["a"].text == "exit code 1"


def test_a_failure_threatens_no_node_that_would_run_despite_it():
    shape = graph(
        soft=Vertex(allow_failure=True), after="soft slow", clean=Vertex(("hard", "slow"), trigger=Trigger.ALWAYS)
    )
    rows = [row("soft", "Failed", reason="OOMKilled"), row("hard", "Failed"), row("slow", "Running")]
    found = texts(view(*rows, row("after", wave=1), row("clean", wave=1), shape=shape))
    assert found["after"] == found["clean"] == "waits for slow"
    assert found["soft"] == "allowed to fail: OOMKilled"


def test_a_skip_names_its_cause():
    rows = [row("a", "Failed"), row("b", "Skipped", wave=1, reason="UpstreamFailed")]
    rows += [row("c", "Skipped", wave=2, reason="UpstreamFailed"), row("d", "Skipped", reason="ConditionFalse")]
    found = texts(view(*rows, shape=graph(b="a", c="b")))
    assert (found["c"], found["d"]) == ("a failed", "its condition is false")


def test_a_ready_member_names_the_partner_that_holds_its_group():
    shape = graph(a=Vertex(group=("a", "b")), b=Vertex(("slow",), group=("a", "b")))
    found = texts(view(row("slow", "Running"), row("a", wait_reason="Group"), row("b", wave=1), shape=shape))
    assert found == {"a": "starts together with b, still waiting for slow", "b": "waits for slow"}


def test_suspend_explains_only_nodes_that_are_otherwise_ready():
    shown = view(row("a", wait_reason="Ready"), row("b", wave=1), shape=graph(b="a"), spec={"suspend": True})
    assert texts(shown) == {"a": "the run is suspended", "b": "waits for a"}


def test_a_held_node_names_the_max_parallel_that_holds_it():
    rows = [row("f", "Running", items=2), row("f[0]", "Running"), row("f[1]", wait_reason="FanOutMaxParallel")]
    rows += [row("x", "Running"), row("y", wait_reason="MaxParallel")]
    assert texts(view(*rows, shape=graph(2, f=Vertex(max_parallel=1)))) == {
        "f": "0 of 2 items have ended",
        "f[1]": "held by maxParallel of f: 1 of 1 in use",
        "y": "held by the run's maxParallel: 2 of 2 in use",
    }


def test_the_stored_reason_decides_also_where_a_limit_is_reached():
    rows = [row("x", "Running"), row("y", wait_reason="Amendment"), row("z", wait_reason="PreviousAttempt")]
    assert texts(view(*rows, shape=graph(1), spec={"suspend": True})) == {
        "y": "waits for an amendment that changes it",
        "z": "waits for its previous attempt to stop",
    }


def test_a_row_without_a_reason_is_explained_by_its_message_and_not_by_counts():
    shown = view(row("x", "Running"), row("y", message="waits for its group: z"), shape=graph(1))
    assert texts(shown) == {"y": "waits for its group: z"}


@pytest.mark.parametrize("reason", WaitReason)
def test_a_reason_has_words_without_the_accepted_graph_and_the_message_is_preferred(reason):
    found = texts(view(row("bare", wait_reason=reason), row("told", wait_reason=reason, message="its words")))
    assert found["bare"].startswith(("waits for", "held by", "will be skipped"))
    assert found["told"] == "its words"


def test_a_node_that_its_own_run_s_size_holds_back_blames_no_holder_of_a_slot():
    message = f"waits for earlier Jobs to start; {OF_LARGE_RUN} starts at most 1000 at once"
    own = [row("mine", "Starting"), row("a", "Queued", ticket=9, message=message)]
    assert texts(view(*own, queue=build_queue({"r": own}, [])))["a"] == message


def test_a_queued_node_has_its_place_across_runs_and_the_holders():
    own = [row("mine", "Running"), row("a", "Queued", ticket=9)]
    queue = build_queue({"r": own, "other": [row("x", "Starting"), row("y", "Queued", ticket=4)]}, [])
    assert texts(view(*own, queue=queue))["a"] == "#2 of 2 in the queue; slots held by mine, other/x"


def test_a_suspended_quota_is_named_in_place_of_the_holders():
    own = [row("a", "Queued", ticket=1)]
    quota = Quota.parse({"metadata": {"name": "night"}, "spec": {"suspend": True}})
    assert "DagQuota night is suspended" in texts(view(*own, queue=build_queue({"r": own}, [quota])))["a"]


def test_a_queued_node_is_explained_also_to_one_who_may_not_read_the_queue():
    assert "slot" in texts(view(row("a", "Queued", ticket=1)))["a"]


def test_a_starting_node_shows_the_cluster_s_cause():
    assert texts(view(row("a", "Starting", message="ErrImageNeverPull: no image"))) == {
        "a": "ErrImageNeverPull: no image"
    }


def test_a_backoff_counts_down():
    shown = view(row("a", "Backoff", attempt=1, retry_at=100, reason="Error", message="exit code 3"))
    assert texts(shown, now=9.5)["a"] == "attempt 2 in 1m31s; exit code 3"
    assert texts(shown, now=101)["a"].startswith("attempt 2 is due")


def test_a_run_without_a_status_says_that_no_operator_has_seen_it():
    assert "no operator" in why_run(run(observedGeneration=-1, phase=None))
