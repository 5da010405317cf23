"""Steering a run from the dashboard."""

import re

import pytest
from playwright.sync_api import expect

from e2e.dashboard.browsing import card
from e2e.harness import HOLD, node, quota, run


@pytest.mark.core
def test_a_failed_run_is_retried_and_a_live_one_cancelled_only_after_asking(ns, page, visit):
    flaky = node("flaky", script=f'echo "try $DAGRUN_ATTEMPT"\n[ $DAGRUN_ATTEMPT != 1 ] || exit 3\n{HOLD}')
    ns.apply(run("r", flaky, node("after", "flaky")))
    visit(ns, run="r")
    expect(card(page, "after")).to_have_attribute("data-phase", "Skipped")
    expect(page.locator(".notice")).to_contain_text("flaky failed: exit code 3")
    page.get_by_role("button", name="Retry", exact=True).click()
    expect(card(page, "flaky")).to_contain_text("running on attempt 2")

    card(page, "flaky").click()
    expect(page.get_by_role("log")).to_have_text("try 2")
    page.get_by_role("button", name="Attempt 1 exit code 3").click()
    expect(page.get_by_role("log")).to_have_text("try 1")

    page.get_by_role("button", name="Cancel", exact=True).click()
    page.get_by_role("button", name="Keep it running").click()
    expect(page.get_by_role("button", name="Cancel", exact=True)).to_have_attribute("aria-busy", "false")
    assert "cancel" not in ns.get("dagrun", "r")["spec"]
    page.get_by_role("button", name="Cancel", exact=True).click()
    page.get_by_role("button", name="Cancel the run").click()
    assert ns.finished("r").phase == "Cancelled"

    expect(page.locator(".run-head .badge")).to_have_text("Cancelled")
    page.get_by_role("button", name="Retry node").click()
    ns.wait_run("r", lambda seen: seen.node("flaky")["attempt"] == 3)


@pytest.mark.any_kubelet
@pytest.mark.parametrize("again", ["second click", "held key"])
def test_a_press_that_repeats_does_not_undo_itself(ns, page, visit, again):
    ns.apply(quota(suspend=True), run("r", node("a"), suspend=True))
    visit(ns, run="r")
    sent = []
    page.on(
        "request", lambda request: request.method == "POST" and sent.append(re.search(r"api/(\w+)", request.url)[1])
    )
    page.get_by_role("button", name="Resume").focus()
    page.get_by_role("button", name="Resume").hover()

    def push(count):
        if again == "held key":
            page.keyboard.down("Enter")
        else:
            page.mouse.down(click_count=count)
            page.mouse.up(click_count=count)

    push(1)
    expect(page.locator(".toast")).to_be_visible()
    expect(page.get_by_role("button", name="Suspend")).to_be_visible()
    push(2)
    page.get_by_role("button", name="Cancel", exact=True).click()
    page.get_by_role("button", name="Cancel the run").click()
    assert ns.finished("r").phase == "Cancelled"
    expect(page.locator(".run-head .badge")).to_have_text("Cancelled")
    assert sent == ["resume", "cancel"]


def test_a_cancelled_attempt_that_exits_with_0_reads_as_cancelled(ns, page, visit):
    ns.apply(run("r", node("a", script="trap 'exit 0' TERM; echo up; sleep 600 & wait")))
    visit(ns, run="r", node="a")
    expect(page.get_by_role("log")).to_have_text("up")
    ns.dagrun("cancel", "r", "--wait")
    first = page.locator(".attempt").first
    expect(first).to_contain_text("exit code 0")
    expect(first.get_by_role("img")).to_have_attribute("aria-label", "Cancelled")
    assert re.search(r"(?m)^1 .* 0 +Cancelled ", ns.dagrun("get", "r", "a").stdout)

    page.get_by_role("button", name="Retry node").click()
    expect(page.locator(".attempt")).to_have_count(2)
    expect(first.get_by_role("img")).to_have_attribute("aria-label", "Cancelled")


@pytest.mark.any_kubelet
def test_the_answer_to_a_retry_is_the_operator_s_own(ns, page, visit):
    ns.apply(quota(suspend=True), run("r", node("a"), node("z", "a")))
    ns.wait_node("r", "a", "Queued")
    ns.dagrun("cancel", "r", "--wait")
    visit(ns, run="r", node="z")
    page.get_by_role("button", name="Retry node").click()
    (answer,) = ns.wait_run("r", lambda seen: seen.status["requests"]).status["requests"]
    expect(page.locator(".toast")).to_have_text(f"{answer.get('reason', 'Accepted')}: {answer['message']}")
    assert answer["outcome"] == "Refused"


def test_a_failure_that_a_retry_would_repeat_says_what_to_change(ns, page, visit):
    ns.apply(run("r", node("a", inputs={"X": "1 / params.zero"}), params={"zero": 0}))
    visit(ns, run="r")
    expect(page.locator(".notice")).to_contain_text("To fix it, correct the expression")
    assert "try again" not in ns.dagrun("get", "r").stdout
