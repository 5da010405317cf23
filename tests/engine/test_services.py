"""A service runs from before its descendants until after them, and never takes the room that they need."""

from dagrun.engine.effects import Stop
from dagrun.engine.facts import Ending
from tests.engine.rig import FAILURE, Rig, needs, node, retry

DB = node("db", service=True)
CI = DB, node("one", "db"), node("two", "db"), node("summary", "two", inputs={"IP": "nodes.db.ip"})


def stops(rig):
    return [(each.attempt.node, each.cause) for each in rig.effects if isinstance(each, Stop)]


def test_dependents_start_when_it_is_ready_and_it_is_stopped_when_its_descendants_have_ended():
    rig = Rig()
    rig.apply(*CI, maxParallel=1)
    rig.start("db")
    assert (rig.row("db").phase, rig.launched) == ("Starting", ["db"])
    rig.start("db", ip="192.0.2.1")
    for name in ("one", "two", "summary"):
        assert (rig.running(), stops(rig)) == (["db", name], [])
        rig.restart()
        rig.end(name)
    assert (rig.row("db").phase, stops(rig)) == ("Succeeded", [("db", "Served")])
    rig.end("db", FAILURE)
    assert rig.status().phase == "Succeeded"


def test_retrying_a_descendant_starts_it_again_and_gives_the_new_address():
    rig = Rig()
    rig.apply(*CI)
    rig.start("db", ip="192.0.2.1")
    for name, ending in (("one", None), ("two", None), ("summary", FAILURE), ("db", FAILURE)):
        rig.end(name, ending)
    rig.launched.clear()
    rig.apply(*CI, requests=[retry("summary")])
    assert (rig.launched, rig.row("summary").wait_reason) == (["db"], "Service")
    rig.start("db", ip="192.0.2.2")
    assert (rig.launched, rig.inputs("summary")) == (["db", "summary"], {"IP": "192.0.2.2"})


def test_its_death_fails_its_dependents_and_a_retry_keeps_those_that_had_succeeded():
    rig = Rig()
    rig.apply(*CI)
    rig.start("db", ip="192.0.2.1")
    rig.end("one")
    rig.end("db", Ending(exit_code=0))
    assert (rig.row("two").reason, stops(rig)) == ("ServiceFailed", [("two", "ServiceFailed")])
    rig.end("two", FAILURE)
    assert rig.status().primary_failure.node == "db"
    rig.launched.clear()
    rig.apply(*CI, requests=[retry()])
    rig.finish_all()
    assert (rig.launched, rig.status().phase) == (["db", "two", "summary"], "Succeeded")


def test_one_that_never_gets_ready_runs_into_its_start_timeout():
    rig = Rig()
    rig.apply(DB | {"startTimeout": 10}, node("test", "db"))
    rig.start("db")
    rig.wait(10)
    assert (rig.row("db").reason, "not ready" in rig.row("db").message) == ("StartTimeout", True)


def test_one_that_would_leave_no_room_is_denied():
    rig = Rig(nodes=1)
    rig.apply(*CI)
    assert (rig.row("db").reason, rig.launched) == ("ResidencyDenied", [])
    assert "leave its dependents no room" in rig.row("db").message


def test_no_room_is_held_for_a_last_service_while_it_waits_for_a_node_that_needs_that_room():
    rig = Rig(nodes=2)
    rig.apply(DB, node("slow", "gate"), node("gate"), node("last", "db", "slow", service=True))
    rig.start("db", ip="192.0.2.1")
    for name in ("gate", "slow"):
        rig.end(name)
    assert rig.launched == ["db", "gate", "slow", "last"]


def test_runs_take_turns_rather_than_fill_the_cap_with_services():
    rig = Rig(nodes=2)
    for name in ("first", "second"):
        rig.apply(*CI, run=name)
    rig.restart()
    assert "services hold the room" in rig.status("second").nodes[0].message
    for name in ("first", "second"):
        rig.finish_all(name)
        assert rig.status(name).phase == "Succeeded"


def test_each_item_of_a_fan_out_gets_its_services_in_turn():
    rig = Rig(nodes=3)
    rig.apply(node("suite", forEach=4, nodes=[DB, node("cache", service=True), node("test", "db", "cache")]))
    rig.finish_all()
    assert (rig.status().phase, len(rig.launched)) == ("Succeeded", 12)


def test_a_large_node_that_waits_for_a_service_to_end_does_not_block_its_dependents():
    rig = Rig(cpu=3)
    rig.apply(DB | needs(cpu=1), node("test", "db", **needs(cpu=1)))
    rig.apply(node("large", **needs(cpu=3)), run="other")
    rig.finish_all()
    assert rig.launched == ["db", "test", "large"]


def test_a_deadlock_that_could_not_be_foreseen_fails_the_service():
    rig = Rig(cpu=3)
    rig.apply(DB | needs(cpu=2), node("test", "db", resources={"requests": {"cpu": "${{ 2 }}"}}))
    rig.start("db", ip="192.0.2.1")
    assert (rig.row("db").reason, rig.row("test").reason) == ("ResidencyDenied", "ServiceFailed")


def test_no_status_shows_a_denied_service_before_its_consequences():
    rig = Rig(cpu=3)
    rig.apply(DB | needs(cpu=2), node("test", "db", resources={"requests": {"cpu": "${{ 2 }}"}}))
    step, seen = rig.scheduler.step, set()

    def step_and_look(now):
        effects = step(now)
        seen.add((rig.row("db").phase, rig.row("test").phase))
        return effects

    rig.scheduler.step = step_and_look
    rig.start("db", ip="192.0.2.1")
    assert [test for db, test in seen if db == "Failed"] == ["Failed"]
