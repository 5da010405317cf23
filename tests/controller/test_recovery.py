"""A new leader loads each run by itself. Only a capped slot and a key wait for the rest of the namespace."""

import asyncio

import pytest
from prometheus_client import REGISTRY

from dagrun.controller.runs.recovery import PATIENCE
from dagrun.definition.resolve import resolve
from dagrun.kube.api import ApiError
from dagrun.kube.kinds import QUOTA, RUN
from tests.controller.rig import NAMESPACE

A = {"name": "a"}
SKIPPED = {"name": "a", "condition": False}
DOWN = ApiError(503, "ServiceUnavailable", "later")


def status_of(rig, name):
    return rig.server.get(RUN, (NAMESPACE, name))["status"]


def restart_with_a_new_run(rig, **spec):
    rig.wait(5)
    rig.stop()
    rig.apply(A, name="new", **spec)
    rig.calls.clear()
    rig.lead()


@pytest.mark.parametrize(("cap", "waits"), [(None, False), (5, True)])
def test_a_run_that_cannot_be_read_holds_back_only_capped_slots_and_only_for_a_while(rig, cap, waits):
    if cap:
        rig.server.create(QUOTA, NAMESPACE, {"metadata": {"name": "default"}, "spec": {"hard": {"nodes": cap}}})
    rig.apply(A)
    rig.fail("GET", "controllerrevisions", *[DOWN] * 1000)
    restart_with_a_new_run(rig)
    assert len(rig.jobs) == (1 if waits else 2)
    rig.wait(PATIENCE)
    assert len(rig.jobs) == 2


def test_a_new_run_with_a_key_finds_the_ended_run_that_holds_it(rig):
    rig.apply(SKIPPED, key="k")
    rig.wait(5)
    rig.stop()
    rig.apply(SKIPPED, name="new", key="k")
    rig.lead()
    assert status_of(rig, "new")["reusedFrom"] == "r"


def test_ended_runs_are_listed_once_and_never_loaded(rig):
    for index in range(30):
        rig.apply(SKIPPED, name=f"ended-{index}")
    restart_with_a_new_run(rig)
    rig.wait(100)
    assert len(rig.times("GET", "controllerrevisions")) == 1  # The listing of those to migrate.
    assert len(rig.times("PUT", "dagruns/status")) == 1
    assert len(rig.times("GET", "dagruns")) < 15


def test_runs_that_came_while_no_one_led_queue_in_the_order_of_their_creation(rig):
    rig.server.create(QUOTA, NAMESPACE, {"metadata": {"name": "default"}, "spec": {"hard": {"nodes": 1}}})
    rig.stop()
    names = [f"run-{index}" for index in range(40, 0, -1)]
    for name in names:
        rig.apply(A, name=name)
    rig.lead()
    rig.wait(10)
    assert sorted(names, key=lambda name: status_of(rig, name)["nodes"][0].get("ticket", 0)) == names


def test_a_status_that_cannot_be_read_is_counted_and_affects_no_other_run(rig):
    def count():
        return REGISTRY.get_sample_value("dagrun_unreadable_objects_total", {"kind": "DagRun"}) or 0

    before = count()
    rig.apply(A)
    rig.wait(5)
    rig.stop()
    rig.server.patch(RUN, (NAMESPACE, "r"), {"status": {"nodes": [{}]}})
    rig.apply(A, name="new")
    rig.lead()
    assert (count() - before, len(rig.jobs), "changed by hand" in rig.status["message"]) == (1, 2, True)


def test_a_report_that_comes_after_the_leader_has_stopped_starts_nothing(rig):
    rig.apply(A)
    rig.stop()
    rig.calls.clear()
    rig.loop.run_until_complete(asyncio.sleep(5))
    assert rig.calls == []


def test_a_run_that_the_cache_of_the_api_server_lacks_is_found_by_the_listing_of_its_namespace(rig, monkeypatch):
    rig.apply(A, key="k")
    rig.wait(5)
    rig.stop()
    rig.apply(A, name="new", key="k")
    serve = rig.server.serve

    def lack_the_first_run(method, path, query, body):
        answer = serve(method, path, query, body)
        return answer | {"rows": answer["rows"][:1]} if (query or {}).get("resourceVersion") == "0" else answer

    monkeypatch.setattr(rig.server, "serve", lack_the_first_run)
    rig.lead()
    assert (len(rig.jobs), status_of(rig, "new")["reusedFrom"]) == (1, "r")


def test_runs_that_are_applied_together_start_in_order_although_the_turns_of_one_are_slow(rig, monkeypatch):
    def slow_resolve(spec, *templates):
        asyncio.get_running_loop()._time += 0.1 * (spec["params"]["name"] == "second")
        return resolve(spec, *templates)

    rig.server.create(QUOTA, NAMESPACE, {"metadata": {"name": "default"}, "spec": {"hard": {}, "suspend": True}})
    rig.apply(A, name="earlier")
    rig.wait(5)
    monkeypatch.setattr("dagrun.controller.runs.definitions.resolve", slow_resolve)
    monkeypatch.setattr("dagrun.controller.runtime.turn_taking._SLICE", -1)
    names = ["first", "second", "third", "fourth"]
    for name in names:
        rig.apply(A, name=name, params={"name": name})
        rig.wait(0.001)
    rig.wait(10)
    assert sorted(names, key=lambda name: status_of(rig, name)["nodes"][0]["ticket"]) == names
