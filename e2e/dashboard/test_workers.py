"""Nodes on workers, and a run past 10,000 nodes, in the dashboard."""

from playwright.sync_api import expect

from e2e.dashboard.browsing import card
from e2e.harness import node, quota, run
from e2e.workers.gates import held_on_worker, release


def test_a_node_on_a_worker_has_its_own_live_log(ns, page, visit):
    nodes = node("first", script="echo first"), held_on_worker("a", "echo before", "echo after"), node("b")
    ns.apply(run("r", *nodes, defaults={"workers": 1}))
    ns.wait_node("r", "a", "Running")
    visit(ns, run="r", node="a")
    expect(page.get_by_role("log")).to_have_text("before")
    expect(card(page, "b")).to_contain_text("waits for a free worker")
    release(ns, "r", "a")
    expect(page.get_by_role("log")).to_have_text("beforeafter")
    card(page, "first").click()
    expect(page.get_by_role("log")).to_have_text("first")


def test_a_large_run_is_counted_whole_and_any_of_its_items_opens(ns, page, visit):
    items = node("item", forEach=50_000, condition="item < 1000", script="echo $DAGRUN_NODE", workers=2)
    ns.apply(run("r", items))
    ns.succeeded("r")
    visit(ns, run="r", node="item")
    expect(page.locator(".members h3")).to_contain_text("50,000 items")
    visit(ns, run="r", node="item[777]")
    expect(page.get_by_role("log")).to_have_text("item[777]")


def test_the_queue_counts_every_waiting_item_of_a_large_run(ns, page, visit):
    ns.apply(quota(1, suspend=True), run("r", node("item", forEach=50_000)))
    visit(ns)
    page.get_by_role("link", name="Queue", exact=True).click()
    expect(page.get_by_role("heading", name="Waiting").locator(".count")).to_have_text("50,000")
