"""The lists of runs and of schedules, in one namespace and in all."""

import re
import secrets
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from e2e.harness import node, run
from e2e.harness.schedules import cron, miss_a_time

pytestmark = pytest.mark.any_kubelet


def labelled(name, **labels):
    made = run(name, node("a"))
    made["metadata"]["labels"] = labels
    return made


def test_all_namespaces_are_one_list_in_which_equal_names_stay_apart(bare_ns, new_ns, page, visit):
    other, mark = new_ns(), secrets.token_hex(4)
    for each in (bare_ns, other):
        each.apply(labelled("same", test=mark))
    visit(bare_ns)
    page.get_by_role("combobox", name="Namespace").click()
    page.keyboard.type("All namespaces\n")
    page.wait_for_url(re.compile(r"namespace=\*"))
    page.get_by_label("Labels").fill(f"test={mark}")
    page.keyboard.press("Enter")
    expect(page.locator("a.row")).to_have_count(2)
    bare_ns.kubectl("delete", "dagrun", "same")
    expect(page.locator("a.row .notes")).to_have_text([f"{other.name} · test={mark}"])
    page.get_by_role("link", name="Queue", exact=True).click()
    page.get_by_role("link", name=other.name).click()
    expect(page.locator(".page-head")).to_contain_text(f"Namespace {other.name} has no DagQuota")


def test_runs_are_filtered_by_label_phase_and_time_together_and_the_address_keeps_that(ns, page, visit):
    held_back = labelled("b-held", team="b")
    held_back["spec"]["suspend"] = True
    ns.apply(labelled("a-done", team="a"), labelled("b-done", team="b"), held_back, labelled("plain"))
    ns.succeeded("b-done")
    names, labels = page.locator("a.row .name"), page.get_by_label("Labels")
    visit(ns)
    labels.fill("team in (b, c)")
    labels.press("Enter")
    expect(names).to_have_count(2)
    page.locator(".chip", has_text="1 succeeded").click()
    page.get_by_label("Created", exact=True).select_option("Last hour")
    page.reload()
    expect(names).to_have_text(["b-done"])

    page.clock.set_fixed_time(datetime.now(UTC) + timedelta(hours=2))
    expect(page.get_by_role("heading", name="No run matches")).to_be_visible()
    page.get_by_label("Created", exact=True).select_option("Between…")
    expect(names).to_have_text(["b-done"])
    page.get_by_label("Created until").fill("2020-01-01T00:00")
    expect(names).to_have_count(0)

    labels.fill("team in b")
    labels.press("Enter")
    expect(page.locator(".empty")).to_contain_text("is no label selector")
    expect(labels).to_have_value("team in b")


def test_a_schedule_shows_its_last_and_its_next_run_and_leads_to_its_runs(ns, page, visit):
    ns.apply(cron("yearly", node("a"), suspend=True, timeZone="Europe/Paris"), run("unrelated", node("a")))
    visit(ns, page="schedules")
    row = page.locator("a.row")
    expect(row).to_contain_text(re.compile("yearly@yearlyEurope/ParisNone yetSuspended"))
    miss_a_time(ns, "yearly")
    expect(row.locator(".last-run")).to_contain_text("Succeeded")
    due = ns.get("crondagrun", "yearly")["status"]["nextScheduleTime"]
    with_zone = "(due) => new Date(due).toLocaleString(undefined, { timeZoneName: 'short' })"
    expect(row.locator(".next-run")).to_contain_text(page.evaluate(with_zone, due))
    row.click()
    expect(page.locator(".runs a.row .name")).to_have_text([re.compile(r"^yearly-\d+$")])


def test_the_panel_shows_a_command_a_script_or_a_function_and_no_modules(ns, page, visit):
    python = {"name": "f", "python": {"function": "jobs:train"}, "modules": {"jobs.py": "def train(): 'the source'"}}
    ns.apply(run("r", node("c", command=["echo"], args=["a b"]), node("s", script="echo <b>\n"), python, suspend=True))
    ns.wait_run("r")
    for name, heading, text in (
        ("c", "Command", "echo 'a b'"),
        ("s", "Script", "echo <b>"),
        ("f", "Function", "jobs:train"),
    ):
        visit(ns, run="r", node=name)
        expect(page.locator(".program summary")).to_have_text(heading + text)
    expect(page.locator(".panel")).not_to_contain_text("the source")
