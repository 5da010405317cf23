"""Sub-graphs and approvals in the dashboard."""

import pytest
from playwright.sync_api import expect

from e2e.dashboard.browsing import card
from e2e.harness import held, node, run


@pytest.mark.any_kubelet
def test_a_fan_out_of_sub_graphs_opens_level_by_level_and_folds_again(ns, page, visit):
    part = {"name": "part", "dependsOn": ["find"], "forEach": 2, "nodes": [node("extract"), held("load", "extract")]}
    ns.apply(run("r", node("find"), part, node("report", "part")))
    visit(ns, run="r")
    expect(card(page, "part")).to_contain_text("2/4")
    for name in ("part", "part[1]"):
        card(page, name).click()
        page.get_by_role("button", name="Unfold").click()
    expect(card(page, "part[1]/load")).to_have_attribute("data-phase", "Running")
    expect(page.locator(".card")).to_have_count(5)
    lefts = [card(page, name).bounding_box()["x"] for name in ("find", "part[1]/extract", "part[1]/load", "report")]
    assert lefts == sorted(set(lefts))

    card(page, "part[1]/load").click()
    expect(page.locator(".relations")).to_contain_text("Part of")
    page.get_by_role("button", name="Fold", exact=True).click()
    expect(card(page, "part[1]")).to_contain_text("1/2")
    page.get_by_role("link", name="Timeline").click()
    expect(page.locator(".timeline a.row")).to_have_count(6)


@pytest.mark.any_kubelet
def test_what_awaits_approval_shows_in_the_list_and_is_approved_or_rejected(ns, page, visit):
    gates = [{"name": name, "approval": {"message": f"<b>{name}</b>?"}} for name in ("staging", "production")]
    ns.apply(run("r", *gates), run("other", held("a")))
    visit(ns)
    page.get_by_role("link", name="1 waiting").click()
    expect(page.locator("a.row .badge")).to_have_text(["Approval"])
    page.locator("a.row").click()
    expect(page.locator(".notice")).to_contain_text("staging waits for an approval: <b>staging</b>?")

    for name, verb, text in (("staging", "Approve", '{"replicas": 2}'), ("production", "Reject", "not today")):
        card(page, name).click()
        page.get_by_role("button", name=verb).click()
        page.get_by_role("dialog").get_by_role("textbox").fill(text)
        page.get_by_role("dialog").get_by_role("button", name=verb).click()
        ns.wait_node("r", name, "Succeeded", "Failed")
    ended = ns.finished("r")
    assert (ended.node("staging")["result"], ended.node("production")["reason"]) == ({"replicas": 2}, "Rejected")
    expect(card(page, "production")).to_contain_text("not today")
