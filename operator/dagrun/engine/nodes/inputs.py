"""Evaluates a node's expressions against the run. Values are bound, and never pasted into anything."""

from dagrun.api.base import Json, JsonObject
from dagrun.api.phases import NodePhase, NodeReason
from dagrun.api.spec import MAX_NAME_LENGTH, MAX_NODES, MAX_TEXT_BYTES
from dagrun.definition.cel.expressions import Expression, ExpressionError, OverBudgetError, Tally
from dagrun.definition.cel.numbers import plain, write_json
from dagrun.definition.results import result_of
from dagrun.engine.nodes.table import NodeState, NodeTable

_PER_ITEM = frozenset({"item", "index"})
_BUDGETS_FOR_INPUTS = 2
_JSON_TYPES = {bool: "a boolean", int: "a number", float: "a number", str: "a string", list: "a list", dict: "a map"}


class NodeError(Exception):
    """Fails a node before it has a Job."""

    def __init__(self, reason: NodeReason, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class Evaluator:
    """Evaluates the `condition`, `forEach` and `inputs` of a run's nodes, within a cost budget."""

    def __init__(self, table: NodeTable, params: JsonObject) -> None:
        self.tally = Tally()
        self._table = table
        self._params = params
        self._gathered: dict[NodeState, JsonObject] = {}
        self._too_expensive: dict[tuple[NodeState, str], str] = {}
        """Budget errors by fan-out and field, so that the other items fail at once and do not each spend the budget."""

    def holds(self, node: NodeState) -> bool:
        """Returns whether the node's condition is true.

        A fan-out's condition applies to each item if it reads `item` or `index`, and otherwise to the whole.
        """
        condition = node.definition.condition
        if condition is None or bool(condition.variables & _PER_ITEM) != (node.parent is not None):
            return True
        value = self._evaluate(node, "condition", condition)
        if not isinstance(value, bool):
            raise NodeError(NodeReason.EXPRESSION_ERROR, f"condition gave {_kind(value)}, not a boolean")
        return value

    def items(self, parent: NodeState) -> list[Json]:
        """Returns the values of a fan-out's `forEach`, which is evaluated only once."""
        if parent.values is None and parent.definition.for_each:
            value = self._evaluate(parent, "forEach", parent.definition.for_each)
            value = value if isinstance(value, list) else plain(value)
            if not (isinstance(value, list) or (type(value) is int and value >= 0)):
                got = str(value) if type(value) in (int, float) else _kind(value)
                raise NodeError(NodeReason.EXPRESSION_ERROR, f"forEach gave {got}, not a list or a count")
            if parent.items is None:
                self._check_room(parent, len(value) if isinstance(value, list) else value)
            parent.values = value if isinstance(value, list) else list(range(value))
        return parent.values or []

    def inputs(self, node: NodeState) -> dict[str, str]:
        """Returns the node's inputs as the text of environment variables."""
        texts, limit = {}, self.tally.spent + _BUDGETS_FOR_INPUTS
        for name, expression in node.definition.inputs.items():
            texts[name] = _as_text(name, self._evaluate(node, f"inputs.{name}", expression))
            if self.tally.spent > limit:
                problem = "its inputs together are too expensive to evaluate; do this work in a node"
                self._too_expensive[node.parent or node, f"inputs.{next(iter(texts))}"] = problem
                raise NodeError(NodeReason.EXPRESSION_ERROR, problem)
        return texts

    def _check_room(self, parent: NodeState, count: int) -> None:
        if self._table.size - 1 + count > MAX_NODES:
            problem = f"forEach gave {count} items, but a run has at most {MAX_NODES} nodes, also after fan-out"
            raise NodeError(NodeReason.EXPRESSION_ERROR, problem)
        if count and len(f"{parent.name}[{count - 1}]") > MAX_NAME_LENGTH:
            problem = f"the names of its {count} items would have more than {MAX_NAME_LENGTH} characters"
            raise NodeError(NodeReason.EXPRESSION_ERROR, problem)

    def _evaluate(self, node: NodeState, field: str, expression: Expression) -> Json:
        if problem := self._too_expensive.get((node.parent or node, field)):
            raise NodeError(NodeReason.EXPRESSION_ERROR, problem)
        bindings, lost = self._bindings(node, expression)
        read = {*expression.named_results, *(node.definition.depends_on if "result" in expression.variables else ())}
        if missed := [name for name in lost if name in read]:
            raise _result_lost(field, missed[0])
        try:
            return expression.evaluate(bindings, self.tally)
        except ExpressionError as error:
            if isinstance(error, OverBudgetError):
                self._too_expensive[node.parent or node, field] = f"{field}: {error}"
            elif lost and expression.nodes is None:
                raise _result_lost(field, lost[0]) from error
            raise NodeError(NodeReason.EXPRESSION_ERROR, f"{field}: {error}") from error

    def _bindings(self, node: NodeState, expression: Expression) -> tuple[JsonObject, list[str]]:
        """Returns the expression's bindings, and the nodes among them whose results were lost."""
        bindings: JsonObject = {}
        views: dict[str, JsonObject] = {}
        if "params" in expression.variables:
            bindings["params"] = self._params
        if "nodes" in expression.variables:
            names = self._ancestors(node) if expression.nodes is None else expression.nodes
            bindings["nodes"] = {name: self._view(self._table.declared[name]) for name in names}
            views |= bindings["nodes"]
        if "result" in expression.variables:
            only = node.definition.depends_on[0]
            views[only] = self._view(self._table.declared[only])
            bindings |= {"result": views[only]["result"]} if "result" in views[only] else {}
        if node.parent and expression.variables & _PER_ITEM:
            bindings |= {"item": self.items(node.parent)[node.order[1]], "index": node.order[1]}
        return bindings, sorted(name for name, view in views.items() if "result" not in view)

    def _view(self, node: NodeState) -> JsonObject:
        """Returns an ended node as expressions see it. A lost result is left out, so that reading it fails."""
        if node.items is None:
            result = {} if node.row.result_lost else {"result": result_of(node.row)}
            return {"phase": node.phase.value, **result}
        if node not in self._gathered:
            view: JsonObject = {"phase": node.phase.value}
            if not any(item.row.result_lost for item in node.items):
                cancelled = node.phase is NodePhase.CANCELLED
                view["result"] = None if cancelled else [result_of(item.row) for item in node.items]
            self._gathered[node] = view
        return self._gathered[node]

    def _ancestors(self, node: NodeState) -> frozenset[str]:
        found: set[str] = set()
        stack = list(node.definition.depends_on)
        while stack:
            if (name := stack.pop()) not in found:
                found.add(name)
                stack += self._table.declared[name].definition.depends_on
        return frozenset(found)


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
