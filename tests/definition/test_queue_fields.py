"""`priority`, `queueTimeout`, `lock` and `jobMetadata` are checked, and may change while a run is live."""

import pytest

from dagrun.definition.check import check_object
from dagrun.definition.locks import LockSpec
from dagrun.definition.resolve import resolve
from tests.definition.builders import node, problems, spec


@pytest.mark.parametrize(
    ("run", "problem"),
    [
        (spec(node("a"), priority="high"), "spec.priority: must be a whole number"),
        (spec(node("a", priority=2**40)), "spec.nodes[0].priority: must be at most 2147483647"),
        (spec(node("a", queueTimeout=0)), "spec.nodes[0].queueTimeout: must be longer than 0"),
        (spec(node("a"), queueTimeout="1h"), "spec.queueTimeout: unknown field; write it on a node, or as defaults."),
        (spec(node("a"), lock=""), "spec.lock: a lock's name must be printable text"),
        (spec(node("a"), lock=7), "spec.lock: must be text or a map or a list"),
        (spec(node("a"), lock={"name": "x", "limit": 0}), "spec.lock.limit: must be at least 1"),
        (spec(node("a"), lock=["x", {"name": "y", "limits": 2}]), "spec.lock[1].limits: unknown field; did you mean"),
        (spec(node("a"), lock=[{"limit": 2}]), "spec.lock[0].name: is required"),
        (spec(node("a"), lock=["x", {"name": "x"}]), 'spec.lock[1]: "x" is in the list twice'),
        (spec(node("a"), lock=list("abcdefghijk")), "spec.lock: has 11 entries; the most is 10"),
        (spec(node("a"), lock={"name": "x", "policy": "Cancel"}), "spec.lock.policy: must be Wait or Replace"),
        (spec(node("a"), lock="${{ params.n }}", params={"n": 1}), "spec.lock: its computed value must be text"),
        (spec(node("a", lock={"name": "x", "policy": "Replace"})), "spec.nodes[0].lock.policy: Replace cancels whole"),
        (spec(node("a", lock="x"), lock="x"), 'spec.nodes[0].lock: deadlock: the run holds "x"'),
        (
            spec(node("s", nodes=[node("a", lock="x")], lock="x")),
            'spec.nodes[0].nodes[0].lock: deadlock: node "s" holds',
        ),
        (spec(node("a", lock="x"), node("b", parallelWith=["a"])), 'spec.nodes[1].parallelWith[0]: "a" has a lock'),
        (spec(node("a"), jobMetadata={"labels": {"q": "two words"}}), "spec.jobMetadata.labels.q: "),
        (
            spec(node("a", jobMetadata={"annotations": {"dagrun.dev/locks": ""}})),
            "spec.nodes[0].jobMetadata.annotations",
        ),
        (spec(node("a", synchronization={})), "spec.nodes[0].synchronization: unknown field; use lock"),
    ],
)
def test_a_wrong_value_is_named_at_its_place(run, problem):
    [found] = problems(run)
    assert found.startswith(problem)


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ({"order": "Fair"}, "spec.order: must be FIFO or FairShare"),
        ({"shareBy": "team"}, "spec.shareBy: needs order: FairShare"),
        ({"order": "FairShare", "shareBy": "team=red"}, "spec.shareBy: must be the key of a label"),
        ({"maxPriority": "5"}, "spec.maxPriority: must be a whole number"),
    ],
)
def test_a_quota_s_order_is_checked(fields, problem):
    [found] = check_object({"kind": "DagQuota", "spec": fields}, {}.get)
    assert str(found).startswith(problem)


def test_they_are_no_part_of_the_fingerprint_and_need_the_newer_format():
    fields = {"priority": "${{ 1 + 1 }}", "lock": "${{ 'x' + 'y' }}", "jobMetadata": {"labels": {"a": "b"}}}
    plain, own = resolve(spec(node("a"))), resolve(spec(node("a", queueTimeout=5, **fields)))
    whole = resolve(spec(node("a"), **fields))
    assert {(each.fingerprint, each.nodes["a"].digest) for each in (plain, own, whole)} == {
        (plain.fingerprint, plain.nodes["a"].digest)
    }
    assert [each.storage_format for each in (plain, own, whole)] == [1, 2, 2]
    assert (whole.priority, whole.locks) == (2, (LockSpec("xy"),))


def test_a_called_template_brings_its_lock_and_its_priority():
    called = resolve(spec(node("a", **{"from": "t"})), None, {"t": spec(node("b"), lock="db", priority=4)}).nodes["a"]
    assert (called.locks, called.priority) == ((LockSpec("db"),), 4)


def test_a_run_that_drops_the_lock_of_its_template_gets_a_warning():
    [warning] = resolve({"from": "t", "lock": "own"}, spec(node("a"), lock=["own", "db"])).warnings
    assert str(warning).startswith('spec.lock: replaces that of DagTemplate "t", so the run does not take "db"')
