"""Reads a stream of YAML documents from the parser's events, so that each limit holds before anything is expanded."""

import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import yaml
from yaml.reader import Reader

from dagrun.definition.problems import BOOLEAN_WORDS, quote
from dagrun.flow.diagnostics import CURLY_QUOTES, InputError, Source, describe_character
from dagrun.flow.located import MAX_BYTES, MAX_DEPTH, NOT_AN_OBJECT, TOO_DEEP, Located, Scalar, repeated
from dagrun.flow.yaml import scalars
from dagrun.flow.yaml.dialect import Dialect, allowed_alias_share

_PARSER = yaml.CBaseLoader if yaml.__with_libyaml__ else yaml.BaseLoader
# YAML takes these for part of a value, where the writer meant an indent, the space after a key or a dash, or a quote.
_MISTYPED = re.compile(
    f"(?:-|[-\\w./]+:)?([\xa0\u200b\u3000]).*|([{CURLY_QUOTES}])(?:.*[{CURLY_QUOTES}]|[^{CURLY_QUOTES}]*)", re.DOTALL
)
# kubectl prints such text without quotes, and only the cluster gives an object a uid.
_EXPORTED = re.compile(r"^ +uid: [-0-9a-f]{36}$", re.MULTILINE)
_MERGE_TAGS = ("!", "tag:yaml.org,2002:merge")
# What a value weighs besides its text: about its punctuation in JSON.
_VALUE_SIZE = 4


def read_yaml(source: Source) -> Iterator[Located]:
    """Yields each document as it is read, so that the caller can refuse one before the rest is parsed."""
    if found := Reader.NON_PRINTABLE.search(source.text):
        raise source.error(found.start(), f"not valid YAML: it cannot hold {describe_character(found[0])}")
    try:
        yield from _Composer(source).documents()
    except yaml.MarkedYAMLError as error:
        raise _explain(source, error) from None
    except UnicodeDecodeError:
        raise source.error(0, "not valid YAML: a tag has % escapes that are not UTF-8") from None


def _explain(source: Source, error: yaml.MarkedYAMLError) -> InputError:
    offset = min(error.problem_mark.index if error.problem_mark else 0, len(source.text.rstrip()))
    if "nesting depth" in str(error.problem):  # The scanner reads ahead, and can reach a limit of its own first.
        return source.error(offset, TOO_DEEP)
    start, end = source.line_span(offset)
    line = source.text[start:end]
    if "\t" in line[: len(line) - len(line.lstrip())]:
        return source.error(start + line.index("\t"), "not valid YAML: this line is indented with a tab; use spaces")
    if line.startswith("```"):
        return source.error(start, "not valid YAML: this line is a Markdown code fence; remove it")
    message = f"not valid YAML: {error.problem}".replace("did not find expected", "expected")
    if "cannot start any token" in message:
        first = describe_character(source.text[offset : offset + 1] or " ")
        message = f"not valid YAML: text that starts with {first} needs quotes"
    elif error.context and error.context_mark:
        message += f" {error.context} that starts on line {source.line_number(error.context_mark.index)}"
    if "mapping values are not allowed" in message:
        message += "; check the indent, and put text that holds ': ' in quotes"
    return source.syntax_error(offset, message)


def _is_merge(key: Any) -> bool:
    return isinstance(key, yaml.ScalarEvent) and (key.tag in _MERGE_TAGS if key.tag else not key.style)


def _why_equal(key: str) -> str:
    return f", as YAML reads an unquoted {BOOLEAN_WORDS[key]} as {key}" if key in BOOLEAN_WORDS else ""


class _Anchored(NamedTuple):
    value: Located
    size: int
    values: int
    height: int


class _Composer:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._dialect = Dialect(source)
        self._next: Callable[[], Any] = _PARSER(self._dialect.text).get_event
        self._may_be_mistyped = not source.text.isascii() and not _EXPORTED.search(source.text)
        self._anchors: dict[str, _Anchored] = {}
        self._size = self._deepest = 0
        self._values = self._aliased_values = 0

    def documents(self) -> Iterator[Located]:
        for event in iter(self._next, None):
            if isinstance(event, yaml.DocumentStartEvent):
                self._dialect.check_directives(event)
                self._anchors.clear()
                self._values, self._aliased_values = 1, 0
                root = self._next()
                offset = root.start_mark.index
                if isinstance(root, yaml.SequenceStartEvent):
                    raise self._source.syntax_error(offset, NOT_AN_OBJECT)
                yield self._value(root, 0, False)

    def _value(self, event: Any, depth: int, in_brackets: bool) -> Located:
        offset, kind = event.start_mark.index, type(event)
        self._values += 1
        if kind is yaml.ScalarEvent and not event.anchor:  # Most values are these, so they take the short way.
            self._size += _VALUE_SIZE + len(event.value)
            text = event.value
            if text.isalnum() and text.isascii() and not event.style and not event.tag:
                return Located(scalars.unquoted(text), offset)
            return Located(self._scalar(event, in_brackets), offset)
        if kind is yaml.AliasEvent:
            return self._alias(str(event.anchor), offset, depth)
        size_before, values_before, deepest_before = self._size, self._values - 1, self._deepest
        self._size += _VALUE_SIZE
        self._deepest = depth
        if kind is yaml.ScalarEvent:
            self._size += len(event.value)
            value = Located(self._scalar(event, in_brackets), offset)
        else:
            self._reach(depth + 1, offset)
            read = self._items if kind is yaml.SequenceStartEvent else self._members
            value = Located(read(depth + 1, bool(event.flow_style)), offset)
        if event.anchor:
            size, values = self._size - size_before, self._values - values_before
            self._anchors[event.anchor] = _Anchored(value, size, values, self._deepest - depth)
        self._deepest = max(self._deepest, deepest_before)
        return value

    def _reach(self, depth: int, offset: int) -> None:
        if depth > MAX_DEPTH:
            raise self._source.error(offset, TOO_DEEP)
        self._deepest = max(self._deepest, depth)

    def _alias(self, name: str, offset: int, depth: int) -> Located:
        anchored = self._anchors.get(name)
        if anchored is None:
            raise self._source.error(offset, f"the alias *{name} needs a complete value marked &{name} before it")
        self._size += anchored.size
        if self._size > MAX_BYTES:
            raise self._source.error(offset, f"aliases expand this input to more than {MAX_BYTES >> 20} MB")
        self._values += anchored.values
        self._aliased_values += anchored.values
        if self._aliased_values > self._values * allowed_alias_share(self._values):
            raise self._source.error(offset, "aliases expand this document further than kubectl allows; use templates")
        self._reach(depth + anchored.height, offset)
        return Located(anchored.value.value, offset)

    def _scalar(self, event: Any, in_brackets: bool) -> Scalar:
        text = self._dialect.scalar(event, in_brackets=in_brackets)
        try:
            if event.tag:
                return scalars.tagged(text, event.tag)
            if event.style:
                return text
            if self._may_be_mistyped and (found := _MISTYPED.fullmatch(text)):
                raise ValueError(f"this unquoted text has {describe_character(found[1] or found[2])}")
            return scalars.unquoted(text)
        except ValueError as error:
            raise self._source.error(event.start_mark.index, str(error)) from None

    def _items(self, depth: int, in_brackets: bool) -> list[Located]:
        items = []
        while type(event := self._next()) is not yaml.SequenceEndEvent:
            items.append(self._value(event, depth, in_brackets))
        return items

    def _members(self, depth: int, in_brackets: bool) -> dict[str, Located]:
        members: dict[str, Located] = {}
        written: set[str] = set()
        while type(event := self._next()) is not yaml.MappingEndEvent:
            key = self._key(event, self._value(event, depth, in_brackets))
            if key in written:
                message = repeated(self._source, f"the key {quote(key)}", members[key])
                raise self._source.error(event.start_mark.index, message + _why_equal(key))
            value = self._value(self._next(), depth, in_brackets)
            if key == "<<" and _is_merge(event):
                # As in kubectl, a merge overrides the keys that stand before it.
                members.update(self._merged(value))
            else:
                written.add(key)
                members[key] = Located(value.value, value.offset, event.start_mark.index)
        return members

    def _key(self, event: Any, key: Located) -> str:
        if isinstance(key.value, str):
            return key.value
        if key.value is None or isinstance(key.value, dict | list):
            raise self._source.error(key.offset, "expected a key that is text; put this in quotes")
        try:
            return scalars.key_text(key.value, getattr(event, "value", str(key.value)))
        except ValueError as error:
            raise self._source.error(key.offset, str(error)) from None

    def _merged(self, value: Located) -> dict[str, Located]:
        members: dict[str, Located] = {}
        for part in reversed(value.value) if isinstance(value.value, list) else [value]:
            if not isinstance(part.value, dict):
                raise self._source.error(part.offset, "<< merges a mapping or a list of mappings")
            members.update(part.value)
        return members
