"""The manual keeps step with the product: its manifests are valid, its commands parse and its links resolve."""

import re
import shlex
import time
from pathlib import Path

import pytest
from prometheus_client import REGISTRY
from typer.main import get_command
from typer.testing import CliRunner

from dagrun.cli.main import build_app
from dagrun.controller.runtime.metrics import Gauges

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
SUFFIXES = {"yaml": "yaml", "hcl": "flow"}


def blocks(page, *languages):
    return [(language, text) for language, text in FENCE.findall(page.read_text("utf-8")) if language in languages]


def prose(page):
    return FENCE.sub("", page.read_text("utf-8"))


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^-\w ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def shell_lines(page):
    for language, text in blocks(page, "sh", "console"):
        yield from re.findall(r"^\$ (.*)$", text, re.MULTILINE) if language == "console" else text.splitlines()


def calls(program):
    """The arguments of each call of the program in the pages' shell blocks."""
    call = re.compile(rf"(?:^|[|(] ?){program} ([^|)#]*)")
    return sorted({each.strip() for page in PAGES for line in shell_lines(page) for each in call.findall(line)})


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, *SUFFIXES)], ids=lambda page: page.name)
def test_the_manifests_and_flows_of_a_page_are_valid(page, tmp_path):
    for index, (language, text) in enumerate(blocks(page, *SUFFIXES)):
        (tmp_path / f"{index}.{SUFFIXES[language]}").write_text(text, "utf-8")
    files = [str(file) for file in tmp_path.iterdir()]
    done = CliRunner().invoke(build_app(), ["validate", *files], catch_exceptions=False)
    assert (done.exit_code, done.stderr) == (0, "")
    assert done.stdout.count("is valid") >= len(files)


@pytest.mark.parametrize("call", calls("dagrun"))
def test_a_call_of_the_command_has_only_options_that_exist_and_examples_that_exist(call):
    name, *arguments = shlex.split(call)
    assert get_command(build_app()).commands[name].make_context(name, list(arguments)).args == []
    assert [each for each in arguments if each.startswith("examples/") and not (ROOT / each).exists()] == []


def test_every_metric_is_described():
    families = [*REGISTRY.collect(), *Gauges(lambda: None, time.time).collect()]
    names = [each.name + "_total" * (each.type == "counter") for each in families if each.name.startswith("dagrun_")]
    page = prose(ROOT / "docs" / "operating.md")
    described = [name for name in names if f"`{name.removeprefix('dagrun_')}`" in page]
    assert described == names != []


def test_the_make_targets_exist():
    named = {each for page in PAGES for each in re.findall(r"`make ([a-z0-9.-]+)", prose(page))}
    named |= {call.removeprefix("-s ").split()[0] for call in calls("make")}
    assert "demo" in named
    assert named <= set(re.findall(r"^([a-z0-9.-]+):", (ROOT / "Makefile").read_text("utf-8"), re.MULTILINE))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings_that_exist(page):
    def exists(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors(target))

    links = re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page))
    assert [link for link in links if not exists(link)] == []


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in prose(PAGES[0])] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_source_files_that_a_page_names_exist(page):
    named = re.findall(r"`(\w+/[\w/]+\.py)`", prose(page))
    assert [
        each for each in named if not any((root / each).exists() for root in (ROOT, ROOT / "operator/dagrun"))
    ] == []
