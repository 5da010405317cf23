import json
import unicodedata

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from dagrun.cli.output import terminal

HOSTILE = "a\x1b]0;title\x07\x9b2J\u202e\x7f\x85[bold]é"


def is_inert(text):
    return (
        all(unicodedata.category(each) not in ("Cc", "Cs") or each in "\t\n" for each in text) and "\u202e" not in text
    )


@given(st.text(st.characters()))
def test_no_text_keeps_a_control_character(text):
    assert is_inert("".join(terminal.clean_lines(text)))
    assert "\n" not in terminal.clean(text)


def test_a_program_s_colours_go_and_its_words_stay():
    assert terminal.clean_lines("\x1b[1;31mred\x1b[0m\t[b]日本\r\n10%\r20%\r") == ["red\t[b]日本", "10%", "20%"]


@pytest.mark.parametrize(("output", "parse"), [("json", json.loads), ("yaml", yaml.safe_load)])
def test_data_is_inert_and_reads_back_unchanged(output, parse, capsys):
    terminal.show_data({HOSTILE: [HOSTILE]}, output)
    printed = capsys.readouterr().out
    assert is_inert(printed)
    assert parse(printed) == {HOSTILE: [HOSTILE]}


def test_a_span_has_its_two_largest_units():
    assert list(map(terminal.span, [-1, 59, 61, 3605, 90061])) == ["0s", "59s", "1m1s", "1h", "1d1h"]
