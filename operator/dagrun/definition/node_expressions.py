"""Evaluates a node's `condition`, `forEach` and `inputs`. Values are bound, and never pasted into anything.

Everything here depends only on values that no longer change, so an evaluation gives the same in any thread and at any
time. One that passes its tally's allowance raises `UnfinishedError`, and can be repeated with a larger one.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from dagrun.api.base import Json, JsonObject
from dagrun.api.phases import NodePhase, NodeReason
from dagrun.api.rows import PackedResult
from dagrun.api.spec import MAX_TEXT_BYTES
from dagrun.api.status import NodeStatus
from dagrun.definition.cel.expressions import (
    Expression,
    ExpressionError,
    LazyList,
    OverBudgetError,
    Tally,
    UnfinishedError,
)
from dagrun.definition.cel.numbers import plain, write_json
from dagrun.definition.model import NodeDefinition
from dagrun.definition.results import result_of

# What an evaluation may cost on the event loop, as a share of one expression's budget: about 10 ms.
QUICK = 0.02

_PER_ITEM = frozenset({"item", "index"})
_BUDGETS_FOR_INPUTS = 2
# The API server takes no larger request.
_MOST_INPUT_BYTES = 3 * 2**20
_JSON_TYPES = {bool: "a boolean", int: "a number", float: "a number", str: "a string", list: "a list", dict: "a map"}


class NodeError(Exception):
    """Fails a node before it has a Job."""

    def __init__(self, reason: NodeReason, message: str) -> None:
        super().__init__(message)
        self.reason = reason


def _text_size(row: NodeStatus) -> int:
    """Returns how much JSON text must be parsed to read the row's result."""
    return len(row.result_text or (row.result.text if isinstance(row.result, PackedResult) else ""))


@dataclass(frozen=True, slots=True, eq=False)
class NodeOutcome:
    """Holds an ended node for expressions to read."""

    row: NodeStatus
    items: tuple[NodeStatus, ...] | None
    """A fan-out's items. Only their results count."""
    lost: bool
    """Its result, or that of one of its items, vanished with the pod."""

    def view(self, tally: Tally) -> JsonObject:
        """Returns the node as expressions see it. A lost result is left out, so that reading it fails."""
        phase, items = self.row.phase, self.items
        if self.lost:
            return {"phase": phase.value}
        if items is None:
            tally.reserve_parsing(_text_size(self.row) + 20)
            return {"phase": phase.value, "result": result_of(self.row)}
        results = LazyList(len(items), lambda index: result_of(items[index]), lambda index: _text_size(items[index]))
        return {"phase": phase.value, "result": None if phase is NodePhase.CANCELLED else results}


@dataclass(frozen=True, slots=True)
class Decision:
    """Says what the expressions of a ready node, or of the first items of a range, came to."""

    runs: bool = True
    """Its condition holds."""
    length: int = 1
    """How many items this holds for."""
    items: int | None = None
    """How many items its `forEach` gave."""
    failure: tuple[NodeReason, str] | None = None


def has_item_condition(node: NodeDefinition) -> bool:
    """Returns whether a fan-out's condition applies to each item, since it reads `item` or `index`."""
    return node.condition is not None and not _PER_ITEM.isdisjoint(node.condition.variables)


def expressions_of(node: NodeDefinition) -> list[Expression]:
    return [*filter(None, (node.condition, node.for_each)), *node.inputs.values()]


class Scope:
    """Binds the expressions of one declared node to the params, and to the outcomes of the nodes that they read."""

    def __init__(self, node: NodeDefinition, params: JsonObject, outcomes: Mapping[str, NodeOutcome]) -> None:
        self._node = node
        self._params = params
        self._outcomes = outcomes
        # The rest only saves a fan-out's items from repeating each other's work.
        self._views: dict[frozenset[str] | None, JsonObject] = {}
        self._values: list[Json] | range | None = None
        self._lost = sorted(name for name, outcome in outcomes.items() if outcome.lost)
        self._too_expensive: dict[str, str] = {}

    def decide(self, tally: Tally, first: int | None = None, length: int = 1) -> Decision:
        """Decides the declared node, or as many items from `first` on as fare alike and are quick to decide."""
        try:
            if first is not None:
                return self._decide_items(tally, first, length)
            if not (has_item_condition(self._node) or self._holds(tally, None)):
                return Decision(runs=False)
            if self._node.for_each:
                return Decision(items=_count(self._item_values(tally)))
            # A bad input fails before the node waits for a slot. For items that would double a large fan-out's cost.
            self.inputs(tally)
        except NodeError as error:
            return Decision(failure=(error.reason, str(error)))
        return Decision()

    def inputs(self, tally: Tally, item: int | None = None) -> dict[str, str]:
        """Returns the inputs of the node, or of one of its items, as the text of environment variables."""
        texts, limit, size = {}, tally.spent + _BUDGETS_FOR_INPUTS, 0
        for name, expression in self._node.inputs.items():
            texts[name] = _as_text(name, self._evaluate(tally, f"inputs.{name}", expression, item))
            if tally.spent > limit:
                problem = "its inputs together are too expensive to evaluate; do this work in a node"
                self._too_expensive[f"inputs.{next(iter(texts))}"] = problem
                raise NodeError(NodeReason.EXPRESSION_ERROR, problem)
            if (size := size + len(texts[name])) > _MOST_INPUT_BYTES:
                problem = "its inputs together have more than 3 MiB; pass large data through the workspace"
                raise NodeError(NodeReason.INPUT_TOO_LARGE, problem)
        return texts

    def _decide_items(self, tally: Tally, first: int, length: int) -> Decision:
        runs, alike = self._holds(tally, first), 1
        with suppress(NodeError, UnfinishedError):
            while alike < length and tally.work < QUICK and self._holds(tally, first + alike) is runs:
                alike += 1
        return Decision(runs, alike)

    def _holds(self, tally: Tally, item: int | None) -> bool:
        if self._node.condition is None:
            return True
        value = self._evaluate(tally, "condition", self._node.condition, item)
        if not isinstance(value, bool):
            raise NodeError(NodeReason.EXPRESSION_ERROR, f"condition gave {_kind(value)}, not a boolean")
        return value

    def _item_values(self, tally: Tally) -> list[Json] | range:
        if self._values is None:
            assert self._node.for_each is not None
            value = self._evaluate(tally, "forEach", self._node.for_each, None)
            value = value if isinstance(value, list) else plain(value)
            if not (isinstance(value, list) or (type(value) is int and value >= 0)):
                got = str(value) if type(value) in (int, float) else _kind(value)
                raise NodeError(NodeReason.EXPRESSION_ERROR, f"forEach gave {got}, not a list or a count")
            self._values = value if isinstance(value, list) else range(value)
        return self._values

    def _evaluate(self, tally: Tally, field: str, expression: Expression, item: int | None) -> Json:
        if problem := self._too_expensive.get(field):
            raise NodeError(NodeReason.EXPRESSION_ERROR, problem)
        only = self._node.depends_on[0] if "result" in expression.variables else None
        if missed := [name for name in self._lost if name == only or name in expression.named_results]:
            raise _result_lost(field, missed[0])
        bindings: JsonObject = {"params": self._params}
        if "nodes" in expression.variables:
            bindings["nodes"] = self._nodes(tally, expression.nodes)
        if only is not None:
            bindings["result"] = self._nodes(tally, frozenset([only]))[only]["result"]
        if item is not None and expression.variables & _PER_ITEM:
            bindings |= {"item": self._item_values(tally)[item], "index": item}
        try:
            return expression.evaluate(bindings, tally)
        except ExpressionError as error:
            if isinstance(error, OverBudgetError):
                self._too_expensive[field] = f"{field}: {error}"
            elif self._lost and expression.nodes is None:
                raise _result_lost(field, self._lost[0]) from error
            raise NodeError(NodeReason.EXPRESSION_ERROR, f"{field}: {error}") from error

    def _nodes(self, tally: Tally, names: frozenset[str] | None) -> JsonObject:
        """Returns the variable `nodes`, with the named nodes or with all."""
        if names not in self._views:
            chosen = self._outcomes if names is None else names
            self._views[names] = {name: self._outcomes[name].view(tally) for name in chosen}
        return self._views[names]


@dataclass(frozen=True, slots=True, eq=False)
class Evaluation:
    """Stands for the evaluation of one node, or of consecutive items, which anyone may carry out."""

    scope: Scope
    item: int | None = None
    length: int = 1

    def decide(self, tally: Tally) -> Decision:
        return self.scope.decide(tally, self.item, self.length)

    def inputs(self, tally: Tally) -> dict[str, str]:
        return self.scope.inputs(tally, self.item)


def _count(values: list[Json] | range) -> int:
    return values.stop if isinstance(values, range) else len(values)  # `len` refuses a huge range.


def _result_lost(field: str, name: str) -> NodeError:
    problem = f"{field} reads the result of {name}, which vanished with its pod before it was stored"
    return NodeError(NodeReason.RESULT_LOST, problem)


def _kind(value: Json) -> str:
    return _JSON_TYPES.get(type(plain(value)), "null")


def _as_text(name: str, value: Json) -> str:
    text = value if isinstance(value, str) else write_json(value)
    if (size := len(text.encode())) > MAX_TEXT_BYTES:
        problem = f"inputs.{name} has {size} bytes, more than 120 KiB; pass large data through the workspace"
        raise NodeError(NodeReason.INPUT_TOO_LARGE, problem)
    if "\0" in text:
        raise NodeError(NodeReason.EXPRESSION_ERROR, f"inputs.{name} has a NUL, which no environment variable can hold")
    return text
