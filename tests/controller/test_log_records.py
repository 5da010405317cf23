import json
import logging

from hypothesis import example, given
from hypothesis import strategies as st

from dagrun.controller.runtime.log_records import JsonFormatter, TextFormatter

FORGERY = "x\n2026-01-01T00:00:00Z INFO leading\r\x1b[2J\u202e\x85"


def record(text, **fields):
    return logging.makeLogRecord({"msg": "%s", "args": (text,), "levelname": "INFO", "created": 0, **fields})


def test_text_names_what_a_record_is_about():
    line = TextFormatter().format(record("done", namespace="ns", run="r", node="a] b"))
    assert line == '1970-01-01T00:00:00Z INFO [namespace=ns run=r node="a] b"] done'


@given(st.text())
@example(FORGERY)
def test_no_text_makes_a_second_record_or_steers_a_terminal(text):
    assert TextFormatter().format(record(text, node=text)).isprintable()
    line = JsonFormatter().format(record(text, node=text))
    assert line.isprintable()
    assert [json.loads(line)[field] for field in ("message", "node")] == [text, text]


def test_neither_does_the_text_of_an_exception():
    failed = record("failed", exc_info=(ValueError, ValueError(FORGERY), None))
    _, *rest = TextFormatter().format(failed).splitlines()
    assert rest
    assert all(line.startswith("    ") and line.isprintable() for line in rest)
    assert FORGERY in json.loads(JsonFormatter().format(failed))["exception"]
