"""Checks and merges layers. A layer is a node body as written in `defaults`, a template or a node."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from dagrun.api.base import Json, JsonObject, parse_duration
from dagrun.api.names import MAIN_CONTAINER
from dagrun.api.spec import MAX_NODES, MAX_TEXT_BYTES
from dagrun.definition.cel.advice import explained
from dagrun.definition.cel.expressions import Expression, ExpressionError, compile_expression, constant_expression
from dagrun.definition.problems import Path
from dagrun.definition.rules.draft import Draft, Part
from dagrun.definition.rules.pods import main_container, merge, pod_problems

NODE_ONLY_FIELDS = frozenset({"name", "dependsOn", "parallelWith"})
_CONTAINER_FIELDS = ("image", "command", "args", "env", "envFrom", "resources")
_INPUT_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
# Compiling happens in the operator's loop.
_MOST_CHARACTERS = 400_000
_TYPES = {"condition": (("bool",), "a bool"), "forEach": (("list", "int", "uint"), "a list or a count")}


class Use(NamedTuple):
    """Pairs an expression with the path at which it was written."""

    expression: Expression
    path: Path


@dataclass(frozen=True, slots=True)
class Stack:
    """Holds the result of merging some layers."""

    pod: JsonObject = field(default_factory=dict)
    fields: JsonObject = field(default_factory=dict)
    uses: dict[tuple[str, ...], Use] = field(default_factory=dict)
    """The expressions, by their place in a body: `("condition",)`, `("inputs", "NAME")`."""
    doubts: frozenset[str] = frozenset()
    """The fields that are malformed in some layer. Their absence proves nothing."""


class Layers:
    """Lays node bodies over each other, compiling each distinct expression once."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._characters = 0
        self._compiled: dict[str, Expression | ExpressionError] = {}

    def over(self, below: Stack, layer: Part) -> Stack:
        """Checks a layer on its own, and returns it merged over the layers below."""
        own = {name: value for name, value in layer.fields.items() if name not in NODE_ONLY_FIELDS}
        self._check(own, layer.path)
        doubts = [name for name in layer.written if layer.is_malformed(name)]
        template = own.pop("podTemplate", None)
        if template and (problems := pod_problems(template, (*layer.path, "podTemplate"), self._draft.hints)):
            self._draft.reject(problems)
            template = None
            doubts.append("podTemplate")
        if "interpreter" in own:
            own["interpreter"] = self._words(own["interpreter"], (*layer.path, "interpreter"))
        fields = below.fields | own
        if "inputs" in own:
            fields["inputs"] = below.fields.get("inputs", {}) | own["inputs"]
        if "command" in own or (template and main_container(template).get("command")):
            fields.pop("script", None)
            if clash := next((name for name in ("script", "interpreter") if name in own), None):
                self._draft.report((*layer.path, clash), "cannot be set together with command")
                doubts.append("script")
        return Stack(
            pod=_merged_pod(below.pod, template, own),
            fields=fields,
            uses=below.uses | dict(self._uses(layer)),
            doubts=below.doubts.union(doubts),
        )

    def _check(self, own: JsonObject, path: Path) -> None:
        report = self._draft.report
        if "script" in own:
            self._check_text(own["script"], (*path, "script"))
        for name in ("command", "args"):
            for index, word in enumerate(own.get(name, ())):
                self._check_text(word, (*path, name, index))
        for index, variable in enumerate(own.get("env", ())):
            self._check_text(variable.get("value") or "", (*path, "env", index, "value"))
            if not variable["name"] or "=" in variable["name"]:
                report((*path, "env", index, "name"), "must not be empty or hold =")
            if variable.get("value") and variable.get("valueFrom") is not None:
                report((*path, "env", index, "valueFrom"), "cannot be set together with value")
        for name in ("timeout", "startTimeout"):
            if name in own and not parse_duration(own[name]):
                report((*path, name), "must be longer than 0")
        plain = own.get("forEach")
        items = len(plain) if isinstance(plain, list) else plain
        if isinstance(items, int) and items > MAX_NODES:
            report((*path, "forEach"), f"gives more than {MAX_NODES:,} items")

    def _check_text(self, text: str, path: Path) -> None:
        if fault := text_fault(text):
            self._draft.report(path, fault)

    def _words(self, interpreter: str | list[str], path: Path) -> list[str]:
        try:
            words = shlex.split(interpreter[:4096]) if isinstance(interpreter, str) else interpreter
        except ValueError as error:
            self._draft.report(path, f"cannot be split into words: {str(error).lower()}")
            return []
        if not words or not words[0]:
            self._draft.report(path, "must name a program")
        elif isinstance(interpreter, str) and len(interpreter) > 4096:
            self._draft.report(path, "is too long to be split into words; write it as a list")
        self._check_text("".join(words), path)
        return words

    def _uses(self, layer: Part) -> Iterator[tuple[tuple[str, ...], Use]]:
        written: dict[tuple[str, ...], Json] = {(name,): layer.fields[name] for name in _TYPES if name in layer.fields}
        inputs = layer.written.get("inputs")
        for name, text in inputs.items() if isinstance(inputs, dict) else ():
            if not _INPUT_NAME.fullmatch(name):
                message = "is no variable name; use letters, digits and _, and do not start with a digit"
                self._draft.report((*layer.path, "inputs", name), message)
            elif name.startswith("DAGRUN_"):
                self._draft.report((*layer.path, "inputs", name), "names that start with DAGRUN_ are reserved")
            if isinstance(text, str):
                written["inputs", name] = text
        for place, value in written.items():
            path = layer.path + place
            expression = self._compile(value, path) if isinstance(value, str) else constant_expression(value)
            types, wanted = _TYPES.get(place[0], ((), ""))
            if isinstance(expression, ExpressionError):
                cause = explained(value, str(expression), is_input=place[0] == "inputs")
                self._draft.report(path, f"invalid expression: {cause}")
            elif types and expression.type_name not in (*types, "dyn"):
                self._draft.report(path, f"must give {wanted}, and its type is {expression.type_name}")
            else:
                yield place, Use(expression, path)

    def _compile(self, text: str, path: Path) -> Expression | ExpressionError:
        if text not in self._compiled:
            self._characters += len(text)
            if self._characters > _MOST_CHARACTERS:
                self._draft.give_up(path, f"the expressions up to here pass {_MOST_CHARACTERS:,} characters in all")
            try:
                self._compiled[text] = compile_expression(text)
            except ExpressionError as error:
                self._compiled[text] = error
        return self._compiled[text]


def text_fault(text: str) -> str | None:
    """Returns why a process cannot take this text as an argument or a variable, or None if it can."""
    if "\0" in text:
        return "must not hold a NUL character"
    if len(text) * 4 > MAX_TEXT_BYTES and (size := len(text.encode())) > MAX_TEXT_BYTES:
        return f"has {size:,} bytes; the most is {MAX_TEXT_BYTES:,} (120 KiB)"
    return None


def _merged_pod(pod: JsonObject, template: JsonObject | None, own: JsonObject) -> JsonObject:
    if template:
        pod = merge(pod, template)
    container = {name: own[name] for name in _CONTAINER_FIELDS if name in own}
    if "script" in own:
        container["command"] = None
    spec: JsonObject = {"containers": [{"name": MAIN_CONTAINER} | container]} if container else {}
    if "serviceAccountName" in own:
        spec["serviceAccountName"] = own["serviceAccountName"]
    return merge(pod, {"spec": spec}) if spec else pod
