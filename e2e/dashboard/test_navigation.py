"""Moving through the dashboard with the keyboard, the search, the history, and in a narrow window."""

import pytest
from playwright.sync_api import expect

from e2e.dashboard.browsing import card, press, without_frames
from e2e.harness import node, quota, run


@pytest.mark.core
@pytest.mark.any_kubelet
def test_the_keyboard_reaches_a_run_its_nodes_and_its_actions(ns, page, visit):
    ns.apply(quota(suspend=True), run("r", node("a"), node("b", "a"), node("c", "a"), node("d", "b", "c")))
    ns.wait_node("r", "a", "Queued")
    visit(ns)
    expect(page.locator("a.row")).to_have_count(1)
    press(page, "ArrowDown", "Enter")
    expect(card(page, "a")).to_be_visible()
    for key, name in (("ArrowRight", "a"), ("ArrowRight", "b"), ("ArrowDown", "c"), ("ArrowRight", "d")):
        press(page, key)
        expect(card(page, name)).to_be_focused()
    press(page, "Enter")
    expect(page.locator(".reason")).to_have_text("waits for b, c")
    press(page, "Tab", "Escape")
    expect(page.locator(".panel")).to_have_count(0)
    expect(card(page, "d")).to_be_focused()
    press(page, "/", "c", "Enter")
    expect(page.locator(".panel h2")).to_have_text("c")

    page.get_by_role("button", name="Suspend").focus()
    press(page, "Enter")
    expect(page.get_by_role("button", name="Resume")).to_be_focused()
    press(page, "Enter")
    ns.wait_run("r", lambda seen: seen.phase == "Running")
    press(page, "?")
    expect(page.get_by_role("dialog", name="Keyboard")).to_be_visible()
    press(page, "Escape", "q")
    expect(page.locator(".quota")).to_contain_text("Suspended")


@pytest.mark.any_kubelet
def test_the_namespace_can_be_changed_in_the_page(bare_ns, new_ns, page, visit):
    other = new_ns()
    other.apply(run("elsewhere", node("a")))
    visit(bare_ns)
    page.get_by_role("combobox", name="Namespace").click()
    expect(page.locator(f"option[value={other.name}]")).to_be_attached()
    page.keyboard.type(f"{other.name}\n")
    expect(page.locator("a.row")).to_contain_text("elsewhere")


@pytest.mark.core
@pytest.mark.any_kubelet
def test_a_key_acts_on_the_present_state_even_if_that_is_not_drawn_yet(bare_ns, page, visit):
    bare_ns.apply(run("r", node("read-4"), node("read-40"), node("read-400")))
    visit(bare_ns, run="r")
    expect(card(page, "read-4")).to_be_visible()
    with without_frames(page):
        press(page, "n", "/", *"read-400", "Enter")
    expect(page.locator(".panel h2")).to_have_text("read-400")
    expect(page.locator(".node-table")).to_be_visible()
    with without_frames(page):
        press(page, "Escape", "?", "Escape")
    expect(page.get_by_role("dialog")).to_have_count(0)
    expect(page.locator(".panel h2")).to_have_text("read-400")


@pytest.mark.any_kubelet
def test_enter_opens_the_run_of_that_very_name_and_going_back_keeps_the_search(bare_ns, page, visit):
    bare_ns.apply(*(run(name, node("a")) for name in ("etl", "daily-etl", "etl-2", "other")))
    visit(bare_ns)
    expect(page.locator("a.row")).to_have_count(4)
    press(page, "/", *"etl")
    expect(page.locator("a.row")).to_have_count(3)
    press(page, "Enter")
    expect(page.locator(".run-title h1")).to_have_text("etl")
    page.go_back()
    expect(page.get_by_role("searchbox")).to_have_value("etl")
    page.get_by_role("link", name="4 pending").click()
    page.reload()
    expect(page.locator("a.row")).to_have_count(3)


@pytest.mark.any_kubelet
def test_going_back_finds_a_long_list_where_it_was(bare_ns, page, visit):
    runs = [run(f"r{index}", node("a")) for index in range(40)]
    bare_ns.apply({"apiVersion": "v1", "kind": "List", "items": runs})
    visit(bare_ns)
    expect(page.get_by_role("link", name="40 pending")).to_be_visible()
    press(page, "ArrowDown", "End")
    last = page.locator("a.row:focus .name").get_attribute("title")
    press(page, "Enter")
    expect(page.locator(".run-title h1")).to_have_text(last)
    page.go_back()
    expect(page.locator(f"a.row .name[title={last}]")).to_be_in_viewport()


@pytest.mark.any_kubelet
def test_escape_leaves_the_namespace_field_and_drops_what_was_typed(bare_ns, page, visit):
    visit(bare_ns)
    field = page.get_by_role("combobox", name="Namespace")
    field.focus()
    press(page, *"zz", "Escape")
    expect(field).not_to_be_focused()
    expect(field).to_have_value(bare_ns.name)
    assert bare_ns.name in page.url


def is_whole(locator):
    """Tells whether the element's text is neither cut nor outside the window."""
    return locator.evaluate("""(each) => each.scrollWidth <= each.clientWidth
        && each.scrollHeight <= each.clientHeight + 1
        && each.getBoundingClientRect().right <= innerWidth""")


def test_a_narrow_window_shows_a_cause_whole_and_the_panel_takes_the_focus(ns, page, visit):
    name = "load-the-orders-table"
    ns.apply(run("r", node(name, script="echo 'no such table: orders_2026_03 in schema sales'; exit 3")))
    page.set_viewport_size({"width": 420, "height": 800})
    visit(ns)
    expect(page.locator("a.row .why")).to_contain_text("exit code 3")
    assert is_whole(page.locator("a.row .why"))
    visit(ns, run="r", view="nodes")
    expect(page.locator(".notice")).to_contain_text("schema sales")
    assert all(is_whole(page.locator(each)) for each in (".notice p", ".run-title .why", "a.row .why"))

    page.locator("a.row").focus()
    press(page, "Enter")
    expect(page.locator(".panel")).to_be_focused()
    press(page, "Shift+Tab")
    expect(page.get_by_role("searchbox")).to_be_focused()
    press(page, "Tab", "Escape")
    expect(page.locator("a.row")).to_be_focused()
