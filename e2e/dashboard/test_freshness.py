"""The dashboard and the command say when what they show is no longer the truth."""

import json
import re

import pytest
from playwright.sync_api import expect

from e2e.dashboard.browsing import card, serving, without_frames
from e2e.harness import held, node, run
from e2e.harness.commands import TIMEOUT, Commands


@pytest.mark.any_kubelet
def test_the_page_says_what_is_missing_an_operator_the_run_or_its_own_server(bare_ns, page):
    with serving(bare_ns) as (ui, own_address):
        page.goto(own_address)
        expect(page.get_by_role("heading", name=f"No runs in namespace {bare_ns.name}")).to_be_visible()
        page.goto(f"{own_address}#run=r")
        expect(page.locator(".empty")).to_contain_text("there is no DagRun r")
        bare_ns.apply(run("r", held("a")))
        expect(card(page, "a")).to_contain_text("no operator has seen this run yet")
        ui.terminate()
        expect(page.locator(".notice")).to_contain_text("No answer from dagrun ui")
        expect(card(page, "a")).to_be_visible()
        ui.wait(TIMEOUT)


def restricted(ns, tmp_path, *resources):
    """Returns the commands of a user who may read only these resources, and only in this namespace."""
    ns.kubectl("create", "serviceaccount", "reader")
    ns.kubectl("create", "role", "reader", "--verb=get,list,watch", f"--resource={','.join(resources)}")
    ns.kubectl("create", "rolebinding", "reader", "--role=reader", f"--serviceaccount={ns.name}:reader")
    config = json.loads(ns.kubectl("config", "view", "--minify", "--flatten", "--output=json").stdout)
    config["users"][0]["user"] = {"token": ns.kubectl("create", "token", "reader").stdout.strip()}
    (tmp_path / "reader").write_text(json.dumps(config))
    return Commands(tmp_path / "reader")


@pytest.mark.parametrize("stop", [pytest.param("terminate", marks=pytest.mark.core), "kill"])
def test_every_page_says_since_when_no_operator_is_at_work(bare_ns, operators, page, visit, stop):
    operator = operators.start(bare_ns)
    bare_ns.apply(run("r", held("a"), node("b", "a")))
    visit(bare_ns, run="r", node="a")
    expect(card(page, "a")).to_have_attribute("data-phase", "Running")
    expect(page.locator(".connection")).to_have_text("Live")

    getattr(operator, stop)()
    bare_ns.release("r", "a")
    expect(page.locator(".connection")).to_have_text("No operator")
    expect(page.locator(".notice")).to_contain_text(re.compile(r"No operator is at work, since .*\d:\d\d"))
    expect(card(page, "a")).to_contain_text("its pod has ended with exit code 0")
    expect(page.locator(".attempt")).to_contain_text("exit code 0")
    assert "no operator is at work, since 20" in bare_ns.dagrun("get", "r").stdout
    for view, sign in (("Queue", ".queue"), ("Runs", ".runs")):
        page.get_by_role("link", name=view, exact=True).click()
        expect(page.locator(sign)).to_be_visible()
        expect(page.locator(".connection")).to_have_text("No operator")

    operators.start(bare_ns)
    expect(page.locator("a.row .badge")).to_have_text("Succeeded")
    expect(page.locator(".connection")).to_have_text("Live")


@pytest.mark.any_kubelet
def test_every_command_says_that_no_operator_is_at_work_but_only_of_a_run_that_needs_one(bare_ns, operators):
    operator = operators.start(bare_ns)
    bare_ns.apply(run("r", node("a"), suspend=True), run("ended", node("a", condition="false")))
    bare_ns.finished("ended")
    bare_ns.wait_run("r")
    assert "no operator" not in bare_ns.dagrun("list").stdout
    operator.terminate()
    for command in (["get", "r", "a"], ["list"], ["queue"], ["watch", "r", "--timeout=1s"]):
        assert "no operator is at work, since 20" in bare_ns.dagrun(*command, check=False).stdout
    as_data = bare_ns.dagrun("get", "r", "--output=json")
    assert json.loads(as_data.stdout)["status"]["phase"] == "Suspended"
    assert "no operator is at work" in as_data.stderr
    assert "no operator" not in bare_ns.dagrun("get", "ended").stdout


def test_a_reader_who_may_not_read_the_lease_is_told_of_a_pod_that_ended_long_ago(bare_ns, operators, page, tmp_path):
    operator = operators.start(bare_ns)
    bare_ns.apply(run("r", held("a")))
    reader = restricted(bare_ns, tmp_path, "dagruns", "pods")
    with serving(reader) as (_, address):
        page.goto(f"{address}#run=r")
        expect(card(page, "a")).to_have_attribute("data-phase", "Running")
        expect(page.locator(".connection")).to_have_text("Operator unknown")
        operator.terminate()
        bare_ns.release("r", "a")
        expect(page.locator(".notice")).to_contain_text("the pod of a has ended")
    assert "no operator is at work" in reader.dagrun("get", "r").stdout


@pytest.mark.core
def test_a_deleted_run_reads_as_deleted_and_its_successor_shows_nothing_of_it(ns, page, visit):
    def apply(word):
        ns.apply(run("r", node("a", script=f"echo {word}"), held("b", "a")))

    apply("old")
    visit(ns, run="r", node="a")
    expect(page.get_by_role("log")).to_have_text("old")
    expect(card(page, "b")).to_have_attribute("data-phase", "Running")
    page.get_by_role("button", name="Cancel", exact=True).click()
    ns.kubectl("delete", "dagrun", "r")
    expect(page.locator(".run-head .badge")).to_have_text("Deleted")
    expect(page.get_by_role("dialog")).to_have_count(0)
    expect(page.locator(".run-head button")).to_have_count(0)

    clocks = page.locator(".facts dd").nth(1), card(page, "b").locator(".time")
    stopped = [each.inner_text() for each in clocks]
    # The page keeps asking for the run, two seconds apart.
    for _ in range(2):
        page.wait_for_event("websocket", lambda socket: "api/run?" in socket.url)
    assert [each.inner_text() for each in clocks] == stopped
    expect(page.locator("#app")).not_to_contain_text("with -n")

    apply("new")
    expect(page.get_by_role("log")).to_have_text("new")
    expect(page.locator(".log-section code")).to_have_text(
        re.compile(ns.get("dagrun", "r")["status"]["nodes"][0]["job"])
    )
    expect(page.get_by_role("button", name="Suspend")).to_be_visible()


def test_a_run_that_is_replaced_between_two_looks_shows_its_own_log(ns, page, visit):
    ns.apply(run("r", node("a", script="echo old")))
    ns.succeeded("r")
    visit(ns, run="r", node="a")
    expect(page.get_by_role("log")).to_have_text("old")
    with without_frames(page):
        ns.kubectl("delete", "dagrun", "r")
        ns.apply(run("r", node("a", script="echo new")))
        ns.succeeded("r")
    expect(page.get_by_role("log")).to_have_text("new")


@pytest.mark.any_kubelet
def test_a_deleted_run_that_a_finalizer_keeps_reads_as_deleted(ns, page, visit):
    kept = run("r", node("a"), suspend=True)
    kept["metadata"]["finalizers"] = ["example.com/keep"]
    ns.apply(kept)
    try:
        visit(ns, run="r")
        expect(page.locator(".run-head .badge")).to_have_text("Suspended")
        ns.kubectl("delete", "dagrun", "r", "--wait=false")
        expect(page.locator(".run-head .badge")).to_have_text("Deleted")
        assert re.match(r"r  Deleted.*\n.*example.com/keep", ns.dagrun("get", "r").stdout)
    finally:
        ns.kubectl("patch", "dagrun", "r", "--type=merge", '--patch={"metadata": {"finalizers": null}}')
