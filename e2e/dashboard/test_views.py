"""What the dashboard shows of a run: its graph, its counts, its timeline and its logs."""

import re

import pytest
from playwright.sync_api import expect

from e2e.dashboard.browsing import card, press
from e2e.harness import HOLD, IMAGE, node, quota, run


@pytest.mark.core
def test_a_live_run_shows_why_each_node_waits_and_then_where_its_time_went(ns, page, visit):
    talker = node("first", script=f"echo before\n{HOLD}echo after; echo '[12345678901234567890]' >$DAGRUN_RESULT")
    ns.apply(quota(1), run("r", talker, node("second"), node("last", "second")))
    visit(ns)
    page.get_by_role("link", name=re.compile("^r Running")).click()
    expect(card(page, "first")).to_have_attribute("data-phase", "Running")
    expect(card(page, "second")).to_contain_text("#1 of 1 in the queue; slots held by first")
    expect(card(page, "last")).to_contain_text("waits for second")

    page.get_by_role("link", name="Queue", exact=True).click()
    expect(page.locator(".cap")).to_contain_text("1 of 1")
    expect(page.get_by_role("group", name="Waiting")).to_contain_text("second")
    page.get_by_role("group", name="Holding slots").get_by_role("link", name="first").click()
    expect(page.get_by_role("log")).to_have_text("before")
    ns.release("r", "first")
    expect(page.get_by_role("log").locator("div")).to_have_text(["before", "after"])
    expect(page.locator(".result")).to_contain_text("12345678901234567890")

    expect(page.locator(".run-head .badge")).to_have_text("Succeeded")
    page.get_by_role("link", name="Timeline").click()
    expect(page.locator(".critical .name")).to_have_text(["second", "last"])
    expect(page.locator("[data-node=second] .track")).to_have_attribute(
        "aria-label", re.compile("Queued: .*Starting: ")
    )
    expect(page.locator("[data-node=last] .track")).to_have_attribute("aria-label", re.compile("^Waiting for depend"))


def test_an_image_error_and_the_time_left_in_a_backoff_are_on_the_cards(ns, page, visit):
    never = {"spec": {"containers": [{"name": "main", "imagePullPolicy": "Never"}]}}
    waiter = node("flaky", script="exit 1", retries=1, retryPolicy={"delay": "1h", "maxDelay": "1h"})
    ns.apply(run("r", node("absent", image="absent:1", podTemplate=never), waiter))
    visit(ns, run="r")
    expect(card(page, "absent")).to_contain_text("ErrImageNeverPull")
    why = card(page, "flaky").locator(".why")
    expect(why).to_contain_text(re.compile("attempt 2 in 5.m"))
    expect(why).not_to_have_text(why.inner_text())


def test_names_results_and_logs_stay_text(ns, page, visit):
    markup = '<img src=x onerror="document.title=1"><b id=bold>&amp;</b>'
    names = [markup, "__proto__", "../a b?c=d#e&f"]
    script = r"""printf '%s\n\033[31mred\033[0m \342\200\256\n' "$TEXT"; printf %s "$TEXT" >$DAGRUN_RESULT"""
    speaker = node(markup, script=script, env=[{"name": "TEXT", "value": markup}])
    ns.apply(run("r", speaker, *(node(name, markup, condition="false") for name in names[1:])))
    ns.succeeded("r")
    visit(ns, run="r")
    for name in reversed(names):
        card(page, name).click()
        expect(page.locator(".panel h2")).to_have_text(name)
    expect(page.locator(".result")).to_have_text(markup)
    expect(page.get_by_role("log").locator("div")).to_have_text([markup, "red \\u202e"])
    for key, view in (("t", ".timeline"), ("n", ".node-table")):
        press(page, key)
        expect(page.locator(f"{view} .name")).to_have_text(names)
        expect(page.locator("main img, #bold")).to_have_count(0)


@pytest.mark.any_kubelet
def test_large_waves_and_fan_outs_fold_and_every_node_can_still_be_found(ns, page, visit):
    reads = [node(f"read-{index}") for index in range(500)]
    fits = [node(f"fit-{index}", f"read-{index}") for index in range(500)]
    ns.apply(quota(suspend=True), run("r", *reads, *fits, node("each", forEach="4")))
    visit(ns, run="r")
    expect(card(page, "each")).to_contain_text("all 4 queued")
    expect(page.locator(".card")).to_have_count(3)
    card(page, "each").click()
    page.get_by_role("button", name="Unfold").click()
    expect(card(page, "each[3]")).to_be_visible()

    page.locator(".card", has_text="waiting for 500 of read").click()
    page.get_by_role("group", name="Members").get_by_role("link").first.focus()
    press(page, "End", "Enter")
    expect(page.locator(".reason")).to_have_text("waits for read-499")
    page.get_by_role("link", name="504 queued").click()
    expect(page.locator(".node-table a.row").first).to_contain_text("of 504 in the queue")
    press(page, "/", *"read-400", "Enter", "Escape")
    expect(page.locator(".panel h2")).to_have_text("read-400")
    press(page, "t")
    expect(page.locator(".timeline [data-node=read-400]")).to_be_in_viewport()
    assert page.locator("a.row").count() < 100


@pytest.mark.any_kubelet
def test_no_card_covers_another_and_the_graph_pans_and_zooms(ns, page, visit):
    edges = {"a": "", "b": "", "c": "", "d": "c", "e": "a", "f": "ab", "g": "de", "h": "bfg", "i": "ac", "j": "a"}
    ns.apply(run("r", *(node(name, *each) for name, each in edges.items()), suspend=True))
    visit(ns, run="r")
    expect(card(page, "a")).to_contain_text("suspended")
    expect(page.locator(".card")).to_have_count(len(edges))
    boxes = {name: card(page, name).bounding_box() for name in edges}
    for name, box in boxes.items():
        assert all(boxes[each]["x"] + boxes[each]["width"] < box["x"] for each in edges[name])
        column = [other for other in boxes.values() if other is not box and other["x"] == box["x"]]
        assert all(abs(other["y"] - box["y"]) > box["height"] for other in column)

    world, (x, y) = page.locator(".world"), (boxes["e"]["x"] + 20, boxes["e"]["y"] + 20)
    fitted = world.get_attribute("style")
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + 60, y + 40, steps=3)
    page.mouse.up()
    press(page, "-")
    expect(world).not_to_have_attribute("style", fitted)
    press(page, "0")
    expect(world).to_have_attribute("style", fitted)
    expect(page.locator(".panel")).to_have_count(0)


@pytest.mark.any_kubelet
def test_the_theme_follows_the_system_until_it_is_switched(bare_ns, page, visit):
    light, dark = "rgb(246, 247, 249)", "rgb(13, 16, 21)"
    visit(bare_ns)
    expect(page.locator("body")).to_have_css("background-color", light)
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", dark)
    page.get_by_role("button", name="Switch between light and dark").click()
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", light)


def seconds(text):
    return sum(float(count) * {"m": 60, "s": 1}[unit] for count, unit in re.findall(r"([\d.]+)([ms])", text))


def legend(scope):
    """Returns the seconds of each stage in a breakdown."""
    entries = scope.locator(".legend li:has(b)").all()
    return {each.locator("i").get_attribute("data-stage"): seconds(each.locator("b").inner_text()) for each in entries}


def test_the_stages_cover_every_attempt_and_item_and_add_up_to_the_run_s_time(ns, page, visit):
    flaky = node("flaky", script="test $DAGRUN_ATTEMPT = 2", retries=1, retryPolicy={"delay": "2s"})
    ns.apply(quota(suspend=True), run("r", flaky, node("each", "flaky", forEach=3, maxParallel=1)))
    visit(ns, run="r", view="nodes")
    expect(page.locator("a.row", has_text="flaky").first.locator(".time").last).to_have_text(
        re.compile(r"^[3-9]s|\d\d")
    )
    ns.patch("dagquota", "default", suspend=False)
    ns.succeeded("r")

    expect(page.locator(".run-head .badge")).to_have_text("Succeeded")
    page.get_by_role("link", name="Timeline").click()
    track = page.locator("[data-node=flaky] .track")
    expect(track).to_have_attribute("aria-label", re.compile("Queued: .*Between attempts: .*Starting: "))
    stages = legend(page.locator(".path-summary"))
    assert stages["queued"] >= 3
    assert stages["backoff"] >= 2
    took = seconds(page.locator(".facts div", has_text="Took").locator("dd").inner_text())
    assert sum(stages.values()) == pytest.approx(took, abs=1.5)

    visit(ns, run="r", node="each")
    expect(page.locator(".panel .legend")).to_contain_text("Starting")


@pytest.mark.core
def test_a_fan_out_counts_as_its_items_and_a_filter_has_the_rows_with_that_badge(ns, page, visit):
    script = f"test $I -ge 2\n[ $I = 2 ] || exit 0\n{HOLD}"
    ns.apply(run("r", node("each", forEach=4, inputs={"I": "index"}, script=script)))
    visit(ns, run="r", view="nodes")
    chips, badges = page.locator(".toolbar .chip"), page.locator(".node-table a.row .badge")
    expect(chips).to_have_text(["1 succeeded", "2 failed", "1 running"])
    ns.release("r", "each[2]")
    expect(page.locator(".run-head .badge")).to_have_text("Failed")
    expect(chips).to_have_text(["2 succeeded", "2 failed"])
    page.get_by_role("link", name="2 failed").click()
    expect(badges).to_have_text(["Failed", "Failed"])
    expect(page.locator(".facts")).to_contain_text("4/4")

    visit(ns)
    expect(page.locator("a.row .progress")).to_have_attribute("aria-label", "2 succeeded, 2 failed")
    assert re.search(r"r +Failed +4/4", ns.dagrun("list").stdout)
    assert ns.dagrun("get", "r").stdout.startswith("r  Failed  4/4")


def test_terminal_codes_are_dropped_from_a_log_and_from_a_failure(ns, page, visit):
    link = r"\033[2K\033[?25l\033[38:5:9m\033]8;;x\007link\033]8;;\007\033(B\033[m"
    script = rf"printf '{link}\n\033[31mERROR\033[0m\n'; false"
    ns.apply(run("r", node("a", script=script)))
    visit(ns, run="r", node="a")
    expect(page.get_by_role("log").locator("div")).to_have_text(["link", "ERROR"])
    expect(page.locator(".notice code")).to_have_text("ERROR")


def test_the_log_of_any_container_can_be_read_while_it_keeps_main_from_starting(ns, page, visit):
    setup = {"name": "setup", "image": IMAGE, "command": ["sh", "-c", f"echo setting up\n{HOLD}"]}
    ns.apply(run("r", node("a", podTemplate={"spec": {"initContainers": [setup]}})))
    visit(ns, run="r", node="a")
    page.get_by_role("group", name="Container").get_by_role("button", name="setup").click()
    expect(page.get_by_role("log")).to_have_text("setting up")
