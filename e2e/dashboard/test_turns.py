"""Priorities, shares and locks in the dashboard."""

import pytest
from playwright.sync_api import expect

from e2e.dashboard.browsing import card
from e2e.harness import held, node, quota, run


@pytest.mark.any_kubelet
def test_the_queue_says_who_is_ahead_and_who_holds_a_lock(ns, page, visit):
    ns.apply(quota(1, order="FairShare"), run("first", held("a"), node("b"), lock="<b>db</b>"))
    ns.wait_node("first", "b", "Queued")
    ns.apply(run("urgent", node("a"), priority=3), run("second", node("a", lock="<b>db</b>")))
    visit(ns, run="second")
    card(page, "a").click()
    expect(page.locator(".reason")).to_contain_text("#1 of 1 for the lock <b>db</b>, held by first")
    page.get_by_role("link", name="See the queue").click()
    expect(page.locator(".page-head")).to_contain_text("then the smallest share by run")
    expect(page.locator(".quota", has_text="Shares")).to_contain_text("100%")
    expect(page.locator("a.entry", has_text="next is urgent/a, which has priority 3")).to_have_count(1)
    page.locator("a.entry", has_text="holds the lock <b>db</b>").click()
    expect(card(page, "b")).to_be_visible()
