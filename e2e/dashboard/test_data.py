"""Outputs, artifacts, cache hits and the archive in the dashboard."""

from playwright.sync_api import expect

from e2e.dashboard.browsing import card
from e2e.harness import node, run


def test_it_shows_a_nodes_data_and_opens_a_deleted_run_from_the_archive(ns, s3, page, visit):
    script = "echo '<b>x</b>' | tee /out/note /out/file"
    make = node("make", script=script, outputs={"note": "/out/note"}, produces={"file": "/out/file"}, cache=True)
    ns.apply(*s3.manifests(archive=True), run("first", make))
    ns.succeeded("first")
    ns.apply(run("again", make))
    visit(ns, run="again", node="make")
    expect(card(page, "make")).to_contain_text("cached from make of run first")
    expect(page.locator(".data").first).to_have_text("note<b>x</b>")
    expect(page.locator(".data").last).to_contain_text("fileFile, 9 Bs3://")

    ns.kubectl("delete", "dagrun", "first")
    visit(ns)
    page.get_by_role("link", name="Archive").click()
    page.locator("a.row", has_text="first@").click()
    card(page, "make").click()
    expect(page.locator(".connection")).to_have_text("Archive")
    expect(page.get_by_role("log")).to_have_text("<b>x</b>")
    expect(page.locator(".details")).to_contain_text("Missed: no node of this name")
