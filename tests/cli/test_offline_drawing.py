import html
import json
import re

import pytest

from dagrun.cli.output.drawing import Graph, as_dot, as_json, as_mermaid, as_text

NAMES = [
    'a"]; b["c',
    "<b>&amp; #35; `x` **y** _z_",
    "\\N \\",
    "end",
    "收集 😀",
    "1. %%{init}%%",
    "direction TB",
    " x  y",
]
AWKWARD = Graph("g", dict.fromkeys(NAMES, ()))
FORK = Graph("fork", {"a": (), "b": ("a",), "c": ("a", "b")})


def test_mermaid_labels_hold_no_markup_and_decode_to_the_names():
    labels = re.findall(r'^  n\d+\["(.*)"\]$', as_mermaid([AWKWARD]), re.MULTILINE)
    assert [re.sub(r"#(\d+);", lambda code: chr(int(code[1])), label) for label in labels] == NAMES
    assert not re.search(r"[\"<>&`*_%\\\[\]]|direction |1\. ", "".join(labels))


def test_dot_labels_decode_to_the_names():
    labels = re.findall(r'^  n\d+ \[label=("(?:[^"\\]|\\["\\])*")\]$', as_dot([AWKWARD]), re.MULTILINE)
    assert [html.unescape(json.loads(label)) for label in labels] == NAMES


@pytest.mark.parametrize("draw", [as_text, as_json, as_mermaid, as_dot])
def test_no_control_character_is_printed(draw):
    drawn = draw([Graph("\x1b[2J", {"\x1b]0;x\x07\u202e\x9b": ()}), FORK])
    assert all(line.isprintable() for line in drawn.split("\n"))


def test_arrows_point_from_a_dependency_and_the_critical_path_is_thick():
    assert as_mermaid([FORK]).splitlines()[-3:] == ["  n0 ==> n1", "  n0 --> n2", "  n1 ==> n2"]
    assert as_dot([FORK]).splitlines()[-4:-2] == ["  n0 -> n1 [penwidth=2.5]", "  n0 -> n2"]


@pytest.mark.parametrize("draw", [as_mermaid, as_dot])
def test_graphs_in_one_picture_share_no_node(draw):
    assert len(set(re.findall(r"g\dn\d", draw([FORK, FORK])))) == 6
