"""Reads a stream of JSON values. The standard library judges the syntax; a second pass finds the places."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress

from dagrun.definition.problems import quote
from dagrun.flow.diagnostics import InputError, Source
from dagrun.flow.located import MAX_DEPTH, NOT_AN_OBJECT, TOO_DEEP, Located, Scalar, number, repeated, whole_characters

_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[\[\]{}]|[^\s\[\]{},:"]+')
_CONTENT = re.compile(r"[^ \t\n]")
_WORDS = {"true": True, "false": False, "null": None}
_SYNTAX = json.JSONDecoder(parse_int=str, parse_float=str)


class NotJsonError(Exception):
    """The text is not JSON, but may still be YAML."""

    def __init__(self, error: InputError) -> None:
        self.error = error


def read_json(source: Source) -> Iterator[Located]:
    """Returns the JSON values of the source, or raises NotJsonError at once.

    The places within a value are worked out only when that value is asked for.
    """
    spans = []
    end = 0
    while content := _CONTENT.search(source.text, end):
        end = _end_of_value(source, content.start())
        spans.append((content.start(), end))
        if content[0] == "[":
            raise source.syntax_error(content.start(), NOT_AN_OBJECT)
    streams = (_TOKEN.finditer(source.text, *span) for span in spans)
    return (_value(source, next(tokens), tokens, depth=1) for tokens in streams)


def _end_of_value(source: Source, start: int) -> int:
    try:
        # Text that is too deep for the library is valid as far as the second pass reads before it refuses it.
        with suppress(RecursionError):
            return _SYNTAX.raw_decode(source.text, start)[1]
    except json.JSONDecodeError as error:
        raise NotJsonError(source.syntax_error(error.pos, f"not valid JSON: {_explain(error)}")) from None
    return len(source.text)


def _explain(error: json.JSONDecodeError) -> str:
    before, rest = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    if rest.startswith(("//", "/*", "#")):
        return "it has no comments"
    # Python 3.13 points at the comma, and earlier versions at the bracket.
    if closing := re.match(r",\s*([\]}])", rest if rest.startswith(",") else before[-1:] + rest):
        return f"it allows no comma before {closing[1]!r}"
    message = error.msg.removesuffix(" at").removesuffix(" starting").replace("Expecting", "expected")
    return message[0].lower() + message[1:] + ("" if rest else ", but the file ends")


def _value(source: Source, first: re.Match[str], tokens: Iterator[re.Match[str]], depth: int) -> Located:
    if first[0] not in ("[", "{"):
        return Located(_scalar(source, first), first.start())
    if depth > MAX_DEPTH:
        raise source.error(first.start(), TOO_DEEP)
    if first[0] == "[":
        items = []
        while (token := next(tokens))[0] != "]":
            items.append(_value(source, token, tokens, depth + 1))
        return Located(items, first.start())
    members: dict[str, Located] = {}
    while (token := next(tokens))[0] != "}":
        key = str(_scalar(source, token))
        if key in members:
            raise source.error(token.start(), repeated(source, f"the key {quote(key)}", members[key]))
        members[key] = _value(source, next(tokens), tokens, depth + 1)
        members[key].key_offset = token.start()
    return Located(members, first.start())


def _scalar(source: Source, token: re.Match[str]) -> Scalar:
    text = token[0]
    if text in ("NaN", "Infinity", "-Infinity"):
        raise source.error(token.start(), f"not valid JSON: it has no {text}")
    try:
        if text.startswith('"'):
            return whole_characters(json.loads(text)) if "\\" in text else text[1:-1]
        return _WORDS[text] if text in _WORDS else number(text)
    except ValueError as error:
        raise source.error(token.start(), str(error)) from None
