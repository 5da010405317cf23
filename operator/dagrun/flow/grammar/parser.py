"""Parses flow text into blocks and properties. Text that is not in the grammar gets one error, at its first fault."""

import os
import re
import textwrap
from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from lark import Lark, Token, Transformer, UnexpectedCharacters, UnexpectedToken, v_args

from dagrun.flow.diagnostics import InputError, Source, describe_character
from dagrun.flow.located import MAX_DEPTH, TOO_DEEP, Scalar, number, whole_characters


class Keyword(StrEnum):
    WORKFLOW = "workflow"
    TASK = "task"
    TYPE = "type"
    PARAM = "param"


class Name(NamedTuple):
    text: str
    offset: int
    quoted: bool


class Value(NamedTuple):
    content: "Scalar | list[Value] | tuple[Property, ...]"
    """The parsed value. An object is a tuple of properties, since its keys may still repeat."""
    offset: int
    written: str | None = None
    """A number or a constant as it was spelled."""


class Property(NamedTuple):
    name: Name
    value: Value
    is_task: bool = False


class Block(NamedTuple):
    keyword: Keyword
    name: Name
    value: Value
    """A param's value, or the properties of any other block."""
    blocks: "tuple[Block, ...]" = ()


class _LiteralError(Exception):
    def __init__(self, offset: int, message: str) -> None:
        self.offset, self.message = offset, message


_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|U00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4}|.)")
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f", "\\": "\\", '"': '"', "'": "'", "/": "/"}


def _offset(token: Token) -> int:
    return token.start_pos or 0


def _unescape(token: Token) -> str:
    def replace(escape: re.Match[str]) -> str:
        if len(escape[1]) > 1:
            return chr(int(escape[1][1:], 16))
        if escape[1] not in _ESCAPED:
            message = f"unknown escape {escape[0]}; write \\\\ for a backslash, or use triple quotes"
            raise _LiteralError(_offset(token) + 1 + escape.start(), message)
        return _ESCAPED[escape[1]]

    return whole_characters(_ESCAPE.sub(replace, token[1:-1]))


def _block(keyword: Keyword, name: Value, *children: Any) -> Block:
    properties = tuple(child for child in children if isinstance(child, Property))
    blocks = tuple(child for child in children if isinstance(child, Block))
    return Block(keyword, _quoted(name), Value(properties, name.offset), blocks)


def _quoted(string: Value) -> Name:
    return Name(str(string.content), string.offset, quoted=True)


@v_args(inline=True)
class _Builder(Transformer[Token, Any]):
    """Builds blocks and values during the parse, with one method for each rule of the grammar."""

    def start(self, *blocks: Block) -> tuple[Block, ...]:
        return blocks

    def workflow(self, *children: Any) -> Block:
        return _block(Keyword.WORKFLOW, *children)

    def task(self, *children: Any) -> Block:
        return _block(Keyword.TASK, *children)

    def type(self, *children: Any) -> Block:
        return _block(Keyword.TYPE, *children)

    def param(self, name: Value, value: Value) -> Block:
        return Block(Keyword.PARAM, _quoted(name), value)

    def property(self, name: Name | Value, value: Value) -> Property:
        return Property(name if isinstance(name, Name) else _quoted(name), value)

    def word(self, token: Token) -> Name:
        return Name(str(token), _offset(token), quoted=False)

    def list(self, bracket: Token, *items: Value) -> Value:
        return Value([*items], _offset(bracket))

    def object(self, brace: Token, *members: Property | Block) -> Value:
        properties = (each if isinstance(each, Property) else Property(each.name, each.value, True) for each in members)
        return Value(tuple(properties), _offset(brace))

    def string(self, token: Token) -> Value:
        try:
            return Value(_unescape(token), _offset(token))
        except ValueError as error:
            raise _LiteralError(_offset(token), str(error)) from None

    def text(self, token: Token) -> Value:
        first, newline, rest = token[3:-3].partition("\n")
        indented = newline and not first.strip()
        return Value(textwrap.dedent(rest) if indented else token[3:-3], _offset(token))

    def number(self, token: Token) -> Value:
        try:
            return Value(number(token), _offset(token), str(token))
        except ValueError as error:
            raise _LiteralError(_offset(token), str(error)) from None

    def measure(self, token: Token) -> Value:
        return Value(str(token), _offset(token))

    def constant(self, token: Token) -> Value:
        return Value({"true": True, "false": False}.get(token), _offset(token), str(token))


def _parser_cache() -> str | bool:
    """Returns the path at which Lark may cache the parser, or False if the user has no writable cache folder.

    Building the parser is a quarter of a command's time. By default Lark keeps its pickle where any user can write.
    """
    try:
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "dagrun"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except (OSError, RuntimeError):
        return False
    return str(folder / "flow-parser") if os.access(folder, os.W_OK) else False


@cache
def _parser() -> Lark:
    grammar = Path(__file__).with_name("flow.lark").read_text(encoding="utf-8")
    return Lark(grammar, parser="lalr", lexer="basic", transformer=_Builder(), cache=_parser_cache())


def parse(source: Source) -> tuple[Block, ...]:
    """Returns the top-level blocks of a flow file, or raises InputError at its first syntax error."""
    parser: Any = _parser().parse_interactive(source.text)
    unclosed: list[Token] = []
    try:
        for token in parser.lexer_thread.lex(parser.parser_state):
            parser.feed_token(token)
            if token.type in ("LBRACE", "LSQB"):
                unclosed.append(token)
            elif token.type in ("RBRACE", "RSQB"):
                unclosed.pop()
            if len(unclosed) > MAX_DEPTH:
                raise source.error(_offset(token), TOO_DEEP)
        blocks: tuple[Block, ...] = parser.feed_eof()
    except _LiteralError as error:
        raise source.error(error.offset, error.message) from None
    except UnexpectedCharacters as error:
        raise _bad_character(source, error.pos_in_stream or 0, parser.accepts()) from None
    except UnexpectedToken as error:
        raise _bad_token(source, error.token, parser.accepts(), unclosed) from None
    return blocks


_EXPECTED = {
    "NUMBER": "a value",
    "STRING": "a name in quotes",
    "WORD": "a property",
    **{keyword.name: repr(keyword.value) for keyword in Keyword},
    "EQUAL": "'='",
    "COMMA": "','",
    "LBRACE": "'{'",
    "RBRACE": "'}'",
    "RSQB": "']'",
    "$END": "the end of the file",
}


def _expectation(terminals: set[str]) -> str:
    if "NUMBER" in terminals:
        terminals = terminals - {"STRING", "LBRACE"}
    if "EQUAL" in terminals:
        terminals = {"EQUAL"}
    if "WORD" in terminals:
        in_workflow = "TASK" in terminals and "WORKFLOW" not in terminals
        terminals = terminals - {"STRING", "COMMA"} - (set() if in_workflow else set(Keyword.__members__))
    *others, last = [words for terminal, words in _EXPECTED.items() if terminal in terminals]
    return f"expected {', '.join(others)} or {last}" if others else f"expected {last}"


def _bad_character(source: Source, offset: int, terminals: set[str]) -> InputError:
    character = source.text[offset]
    if character in "\"'" and source.text.startswith(character * 3, offset):
        return source.error(offset, f"this text never ends: expected {character * 3}")
    if character in "\"'":
        message = f"this string does not end on its line: expected {character}, or triple quotes for several lines"
        return source.syntax_error(offset, message)
    message = f"{_expectation(terminals)}, found {describe_character(character)}"
    if character in "0123456789" and "NUMBER" in terminals:
        message = "this is neither a number nor a duration or quantity; put it in quotes"
    return source.error(offset, message)


def _bad_token(source: Source, token: Token, terminals: set[str], unclosed: list[Token]) -> InputError:
    ended = token.type == "$END"
    found = (
        "the end of the file" if ended else "text in quotes" if token.type in ("STRING", "TEXT") else repr(token[:40])
    )
    message = f"{_expectation(terminals)}, found {found}"
    if unclosed and token.type in ("$END", "TASK", "WORKFLOW"):
        message += f"; the {str(unclosed[-1])!r} on line {source.line_number(_offset(unclosed[-1]))} is still open"
    elif token.type == "WORD" and "NUMBER" in terminals:
        message += "; put text in quotes"
    return source.syntax_error(len(source.text.rstrip()) if ended else _offset(token), message)
