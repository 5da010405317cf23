"""Reads and writes the syntax tree of a CEL expression, which the library exposes only as serialized protobuf."""

from collections.abc import Iterator
from enum import IntEnum
from itertools import count
from sys import intern
from typing import Any, NamedTuple

from dagrun.definition.cel.messages import messages

_NO_ELEMENT = "#unused"
_UINT = 3


class Form(IntEnum):
    """The kinds of expression, by the number of the field of `Expr` that holds each."""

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
        if self.form is not Form.CONSTANT:
            return None
        constant = messages().Constant.FromString(self.constant)
        return constant.string_value if constant.HasField("string_value") else None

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
    return term(Tree(Form.CONSTANT, constant=messages().Constant(int64_value=value).SerializeToString()), ())


def read_parsed(serialized: bytes) -> Tree:
    """Returns the tree of an expression that the library has parsed."""
    return _read(messages().ParsedExpr.FromString(messages().Any.FromString(serialized).value).expr, set())


def read_checked(serialized: bytes) -> Tree:
    """Returns the tree of an expression that the library has parsed and checked."""
    checked = messages().CheckedExpr.FromString(messages().Any.FromString(serialized).value)
    types = checked.type_map if _NO_ELEMENT.encode() in serialized else ()
    return _read(checked.expr, {entry.key for entry in types if _is_opaque(entry.value)})


def write_parsed(root: Term) -> bytes:
    """Serializes the term in the form that the library's `deserialize` takes."""
    parsed = messages().ParsedExpr(expr=_write(root, count(1))).SerializeToString()
    return bytes(messages().Any(type_url="type.googleapis.com/cel.expr.ParsedExpr", value=parsed).SerializeToString())


def _is_opaque(cel_type: Any) -> bool:
    return cel_type.primitive == _UINT or any(map(cel_type.HasField, ("well_known", "type", "abstract_type")))


def _read(serialized: bytes, opaque_ids: set[int]) -> Tree:
    expression = messages().Expr.FromString(serialized)
    field, body = expression.ListFields()[-1]
    form = Form(field.number)
    name, accumulator, constant, is_method, is_test = "", "", b"", False, False
    children: list[bytes] = []
    optional: tuple[int, ...] = ()
    match form:
        case Form.CONSTANT:
            constant = body
        case Form.NAME:
            name = body.name
        case Form.SELECT:
            name, children, is_test = body.field, [body.operand], body.test_only
        case Form.CALL:
            name, is_method = body.function, body.HasField("target")
            children = [body.target, *body.args] if is_method else body.args[:]
        case Form.LIST:
            children, optional = body.elements[:], tuple(body.optional_indices)
        case Form.MAP:
            if body.message_name:
                raise ValueError("messages cannot be built here; write a map")
            children = [part for entry in body.entries for part in (entry.map_key, entry.value)]
            optional = tuple(index for index, entry in enumerate(body.entries) if entry.optional_entry)
        case Form.LOOP:
            name, accumulator = body.iter_var, body.accu_var
            children = [body.iter_range, body.accu_init, body.loop_condition, body.loop_step, body.result]
    trees = tuple([_read(child, opaque_ids) for child in children])
    return Tree(form, name, trees, is_method, is_test, accumulator, optional, constant, expression.id in opaque_ids)


def _write(root: Term, ids: Iterator[int]) -> bytes:
    form, name, terms, is_method, is_test, optional, constant = root
    children = [_write(child, ids) for child in terms]
    body: dict[str, Any]
    match form:
        case Form.CONSTANT:
            body = {"const_expr": constant}
        case Form.NAME:
            body = {"ident_expr": {"name": name}}
        case Form.SELECT:
            body = {"select_expr": {"operand": children[0], "field": name, "test_only": is_test}}
        case Form.CALL:
            body = {"call_expr": {"target": children.pop(0) if is_method else None, "function": name, "args": children}}
        case Form.LIST:
            body = {"list_expr": {"elements": children, "optional_indices": optional}}
        case Form.MAP:
            marked = set(optional)
            entries = [
                {"id": next(ids), "map_key": key, "value": value, "optional_entry": index in marked}
                for index, (key, value) in enumerate(zip(children[::2], children[1::2], strict=True))
            ]
            body = {"struct_expr": {"entries": entries}}
        case _:
            raise ValueError("loops are never handed back to the library")
    return bytes(messages().Expr(id=next(ids), **body).SerializeToString())
