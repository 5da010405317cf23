import pytest

from dagrun.api.quota import QueuePolicy
from dagrun.api.status import LockStatus
from dagrun.client.locks import lock_views
from dagrun.client.queue import Quota, build_queue
from tests.client.builders import row


def quota(*holders):
    named = [{"run": run, "node": node, "job": f"{run}-{node}"} for run, node in holders]
    return Quota.parse({"metadata": {"name": "default"}, "spec": {"hard": {"nodes": 2}}, "status": {"holders": named}})


def test_tickets_order_the_queue_across_runs_and_a_group_is_one_entry():
    tables = {
        "a": [row("late", "Queued", ticket=30), row("g1", "Queued", ticket=7), row("g2", "Queued", ticket=7)],
        "b": [row("middle", "Queued", ticket=12)],
    }
    found = [(each.position, each.run, each.nodes) for each in build_queue(tables, []).waiters]
    assert found == [(1, "a", ("g1", "g2")), (2, "b", ("middle",)), (3, "a", ("late",))]


def test_a_fan_out_s_own_row_holds_no_slot():
    queue = build_queue({"a": [row("f", "Running", items=1), row("f[0]", "Running")]}, [])
    assert [each.node for each in queue.residents] == ["f[0]"]


def test_the_pod_of_a_deleted_run_is_a_holder():
    queue = build_queue({"a": [row("x", "Running", job="a-x")]}, [quota(("a", "x"), ("deleted", "y"))])
    assert [(each.run, each.phase) for each in queue.residents] == [("a", "Running"), ("deleted", None)]


def test_a_quota_status_that_lags_adds_no_holder():
    tables = {"a": [row("old", "Succeeded", job="a-old"), row("new", "Running", job="a-new")]}
    assert [each.node for each in build_queue(tables, [quota(("a", "old"))]).residents] == ["new"]


@pytest.mark.parametrize(
    ("used", "hard", "share"), [("150m", "500m", 0.3), (3, 2, 1), (0, 0, 1), (None, 2, None), (1, "many", None)]
)
def test_a_quotas_share_is_at_most_full_and_unknown_without_both_amounts(used, hard, share):
    status = {"used": {} if used is None else {"nodes": used}}
    quota = Quota.parse({"metadata": {"name": "q"}, "spec": {"hard": {"nodes": hard}}, "status": status})
    assert quota.share("nodes") == share


def test_priorities_and_shares_order_the_queue_and_say_who_is_ahead():
    spec = {"hard": {"nodes": 4}, "order": "FairShare", "shareBy": "team", "maxPriority": 5}
    status = {"shares": [{"name": "team=red", "percent": 75}]}
    fair = Quota.parse({"metadata": {"name": "default"}, "spec": spec, "status": status})
    tables = {"red": [row("x", "Queued", ticket=1)], "blue": [row("y", "Queued", ticket=2)]}
    labels = {name: {"team": name} for name in tables}
    found = [(each.run, each.ahead) for each in build_queue(tables, [fair], labels).waiters]
    assert found == [("blue", None), ("red", "next is blue/y, since team=blue holds 0% of the cap and team=red 75%")]
    tables["red"].append(row("z", "Queued", ticket=3, priority=99))
    assert build_queue(tables, [fair], labels).waiters[1].ahead == "next is red/z, which has priority 5"


def test_a_lock_names_its_holders_and_its_next_waiter():
    def claim(ticket, **fields):
        return LockStatus(names=["db"], ticket=ticket, **{"since": 1, **fields})

    claims = [
        ("a", None, claim(1, held_at=2), None),
        ("b", "x", claim(2), None),
        ("c", None, claim(3, priority=1), None),
    ]
    [lock] = lock_views([*claims, ("suspended", None, claim(0, since=None), None)], QueuePolicy())
    assert lock.explain(2) == "#2 of 2 for the lock db, held by a; next is c, which has priority 1"


def test_a_waiter_at_a_free_lock_names_the_rest_of_its_list():
    claim = LockStatus(names=["a", "b"], ticket=1, since=1)
    free, _ = lock_views([("run", None, claim, "waits for the lock b, held by other")], QueuePolicy())
    assert free.explain(1) == "takes a only together with b; waits for the lock b, held by other"
