"""Reads and writes the syntax tree of a CEL expression, which the library exposes only as serialized protobuf.

The field numbers are those of CEL's syntax.proto and checked.proto, which are stable.
"""

import re
from collections.abc import Iterator
from enum import IntEnum
from functools import partial
from itertools import count
from sys import intern
from typing import NamedTuple

_Fields = dict[int, list[bytes]]
_VARINT, _FIXED_64, _BYTES = 0, 1, 2
_NO_ELEMENT = "#unused"
_INT_CONSTANT, _STRING_CONSTANT = 3, 6
# How a `Type` starts that is the primitive uint, a well-known type, a type's type or an abstract type.
_OPAQUE_TYPE = re.compile(rb"\x18\x03|\x28|\x5a|\x72")


class Form(IntEnum):
    CONSTANT = 3
    NAME = 4
    SELECT = 5
    CALL = 6
    LIST = 7
    MAP = 8
    LOOP = 9
    """What every macro but `has` expands to."""


class Tree(NamedTuple):
    form: Form
    name: str = ""
    """The variable, the selected field, the function, or a loop's element."""
    children: tuple["Tree", ...] = ()
    """A method's receiver comes first. A map has keys and values in turn.
    A loop has its range, its accumulator's start, its condition, its step and its result."""
    is_method: bool = False
    is_test: bool = False
    """Whether the selection is the presence test `has(a.b)`."""
    accumulator: str = ""
    optional: tuple[int, ...] = ()
    """The elements or entries that are written with `?`."""
    constant: bytes = b""
    is_opaque: bool = False
    """Its value is an optional, a timestamp, a duration, a uint or a type, which Python cannot give to the library.
    Only a tree that has a binding knows this."""

    @property
    def string(self) -> str | None:
        """The value, if this is a string literal."""
        values = _fields(self.constant).get(_STRING_CONSTANT)
        return None if values is None else values[0].decode()

    @property
    def is_binding(self) -> bool:
        """Whether this is the empty loop that `cel.bind` makes, which only gives a name to its accumulator's start."""
        return self.form is Form.LOOP and self.name == _NO_ELEMENT

    def walk(self) -> Iterator["Tree"]:
        pending = [self]
        while pending:
            yield (tree := pending.pop())
            pending += tree.children

    def calls(self, *functions: str) -> bool:
        return self.form is Form.CALL and self.name in functions


Term = tuple[int, str, tuple["Term", ...], bool, bool, tuple[int, ...], bytes]
"""A tree without loops: its form, name, children, is_method, is_test, optional and constant.

Compiled expressions keep these, because the garbage collector stops tracking plain tuples.
"""


def term(tree: Tree, children: tuple[Term, ...]) -> Term:
    """Returns the root of the tree with other children."""
    return int(tree.form), intern(tree.name), children, tree.is_method, tree.is_test, tree.optional, tree.constant


def integer(value: int) -> Term:
    return term(Tree(Form.CONSTANT, constant=_field(_INT_CONSTANT, value)), ())


def read_parsed(serialized: bytes) -> Tree:
    """Returns the tree of an expression that the library has parsed."""
    return _read(_fields(_fields(serialized)[2][0])[2][0], set())


def read_checked(serialized: bytes) -> Tree:
    """Returns the tree of an expression that the library has parsed and checked."""
    checked = _fields(_fields(serialized)[2][0])
    types = map(_fields, checked.get(3, ()) if _NO_ELEMENT.encode() in serialized else ())
    return _read(checked[4][0], {entry[1][0] for entry in types if _OPAQUE_TYPE.match(entry[2][0])})


def write_parsed(root: Term) -> bytes:
    """Serializes the term in the form that the library's `deserialize` takes."""
    return _field(1, b"type.googleapis.com/cel.expr.ParsedExpr") + _field(2, _field(2, _write(root, count(1))))


def _read(message: bytes, opaque_ids: set[bytes]) -> Tree:
    expression = _fields(message)
    form = Form(max(expression))
    tree = partial(Tree, form, is_opaque=expression[2][0] in opaque_ids)
    if form is Form.CONSTANT:
        return tree(constant=expression[form][0])
    fields = _fields(expression[form][0])

    def text(number: int) -> str:
        return fields.get(number, [b""])[0].decode()

    def trees(*numbers: int) -> tuple[Tree, ...]:
        return tuple([_read(each, opaque_ids) for number in numbers for each in fields.get(number, ())])

    match form:
        case Form.NAME:
            return tree(text(1))
        case Form.SELECT:
            return tree(text(2), trees(1), is_test=3 in fields)
        case Form.CALL:
            return tree(text(2), trees(1, 3), is_method=1 in fields)
        case Form.LIST:
            return tree(children=trees(1), optional=tuple(_varints(b"".join(fields.get(2, ())))))
        case Form.MAP:
            if 1 in fields:
                raise ValueError("messages cannot be built here; write a map")
            entries = [_fields(each) for each in fields.get(2, ())]
            return tree(
                children=tuple(_read(entry[number][0], opaque_ids) for entry in entries for number in (3, 4)),
                optional=tuple(index for index, entry in enumerate(entries) if 5 in entry),
            )
        case Form.LOOP:
            return tree(text(1), trees(2, 4, 5, 6, 7), accumulator=text(3))


def _write(root: Term, ids: Iterator[int]) -> bytes:
    form, text, terms, is_method, is_test, optionals, constant = root
    name = text.encode()
    children = [_write(child, ids) for child in terms]
    match form:
        case Form.CONSTANT:
            fields = [constant]
        case Form.NAME:
            fields = [_field(1, name)]
        case Form.SELECT:
            fields = [_field(1, children[0]), _field(2, name), _field(3, is_test)]
        case Form.CALL:
            fields = [_field(1, children.pop(0))] if is_method else []
            fields += [_field(2, name), *(_field(3, child) for child in children)]
        case Form.LIST:
            fields = [_field(1, child) for child in children] + [_field(2, index) for index in optionals]
        case Form.MAP:
            optional = set(optionals)
            fields = [
                _field(2, _field(1, next(ids)) + _field(3, key) + _field(4, value) + _field(5, index in optional))
                for index, (key, value) in enumerate(zip(children[::2], children[1::2], strict=True))
            ]
        case Form.LOOP:
            raise ValueError("loops are never handed back to the library")
    return _field(2, next(ids)) + _field(form, b"".join(fields))


def _fields(message: bytes) -> _Fields:
    fields: _Fields = {}
    position = 0
    while position < len(message):
        tag, start = message[position], position + 1  # No field that is read here has a number above 15.
        if tag & 7 == _BYTES:
            length, start = (message[start], start + 1) if message[start] < 128 else _read_varint(message, start)
            position = start + length
        elif tag & 7 == _FIXED_64:
            position = start + 8
        else:
            position = _read_varint(message, start)[1]
        fields.setdefault(tag >> 3, []).append(message[start:position])
    return fields


def _field(number: int, value: bytes | int) -> bytes:
    if isinstance(value, int):
        return _varint(number << 3 | _VARINT) + _varint(value)
    return _varint(number << 3 | _BYTES) + _varint(len(value)) + value


def _read_varint(data: bytes, position: int) -> tuple[int, int]:
    value = shift = 0
    while data[position] > 127:
        value |= (data[position] & 127) << shift
        shift += 7
        position += 1
    return value | data[position] << shift, position + 1


def _varints(data: bytes) -> Iterator[int]:
    position = 0
    while position < len(data):
        value, position = _read_varint(data, position)
        yield value


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)
