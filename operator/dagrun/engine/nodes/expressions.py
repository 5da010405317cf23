"""Has the expressions of a run's nodes evaluated: at once where that is quick, and otherwise off the event loop."""

from dataclasses import replace

from dagrun.definition.cel.expressions import Tally, UnfinishedError
from dagrun.definition.model import Definition
from dagrun.definition.node_expressions import (
    QUICK,
    Decision,
    Evaluation,
    NodeOutcome,
    Scope,
    expressions_of,
    has_item_condition,
)
from dagrun.engine.effects import Evaluate
from dagrun.engine.facts import RunId
from dagrun.engine.namespace_state import NamespaceState
from dagrun.engine.nodes.table import NodeState, NodeTable
from dagrun.engine.work_budget import GLANCE

# A whole budget of one expression takes as long as this many steps of a node.
_UNITS_PER_BUDGET = 12_000


class Expressions:
    """Binds each node's expressions to the run, and decides ready nodes. One `Evaluate` is under way at a time."""

    def __init__(self, namespace_state: NamespaceState, run: RunId, table: NodeTable, definition: Definition) -> None:
        self._namespace_state = namespace_state
        self._run = run
        self._table = table
        self._params = definition.params
        self._asked: tuple[NodeState, Evaluation] | None = None
        self._answer: Decision | None = None

    @property
    def awaits_answer(self) -> bool:
        return self._asked is not None and self._answer is None

    def decide(self, node: NodeState) -> Decision | None:
        """Returns what the expressions of a ready node come to, or None if it has to wait for an answer."""
        if not (has_item_condition(node.definition) if node.parent else expressions_of(node.definition)):
            return Decision(length=node.length)
        if self.awaits_answer:
            return None
        asked, answer = self._asked, self._answer
        if asked and answer and asked[0] is node and asked[1].item == _item_number(node):
            self._asked = self._answer = None
            return replace(answer, length=min(answer.length, node.length))
        evaluation, tally = self.evaluation(node), Tally(allowance=QUICK)
        try:
            return evaluation.decide(tally)
        except UnfinishedError:
            self._asked, self._answer = (node, evaluation), None
            self._namespace_state.effects.append(Evaluate(self._run, evaluation))
            return None
        finally:
            self._namespace_state.budget.spend(min(tally.work, QUICK) * _UNITS_PER_BUDGET)

    def answer(self, evaluation: Evaluation, decision: Decision) -> None:
        """Takes the answer to an `Evaluate`, unless its node has been reset since."""
        if self._asked and self._asked[1] is evaluation:
            self._answer = decision

    def evaluation(self, node: NodeState) -> Evaluation:
        """Returns the node's expressions, bound to what they read."""
        declared = node.parent or node
        scope = declared.scope or Scope(declared.definition, self._params, self._outcomes_read_by(declared))
        if declared.fans_out:
            declared.scope = scope
        return Evaluation(scope, _item_number(node), node.length)

    def forget(self, node: NodeState) -> None:
        """Drops what was derived for a node that starts over."""
        node.scope = node.outcome = None
        if self._asked and self._asked[0] is node:
            self._asked = self._answer = None

    def _outcomes_read_by(self, node: NodeState) -> dict[str, NodeOutcome]:
        expressions = expressions_of(node.definition)
        if any(each.nodes is None for each in expressions):
            names = self._ancestors(node)
        else:
            names = {name for each in expressions for name in each.nodes or ()}
            if any("result" in each.variables for each in expressions):
                names.add(node.definition.depends_on[0])
        self._namespace_state.budget.spend(GLANCE * (len(expressions) + 2 * len(names)))
        return {name: self._outcome(self._table.declared[name]) for name in names}

    def _outcome(self, node: NodeState) -> NodeOutcome:
        if node.outcome is None:
            items = None if node.items is None else tuple(item.row for item in node.items for _ in range(item.length))
            lost = any(row.result_lost for row in ([node.row] if items is None else items))
            node.outcome = NodeOutcome(node.row, items, lost)
            self._namespace_state.budget.spend(GLANCE * len(items or ()))
        return node.outcome

    def _ancestors(self, node: NodeState) -> set[str]:
        found: set[str] = set()
        stack = [node.definition.depends_on]
        while stack:
            names = stack.pop()
            fresh = [name for name in names if name not in found]
            found.update(fresh)
            stack += (self._table.declared[name].definition.depends_on for name in fresh)
            self._namespace_state.budget.spend(GLANCE * len(names) / 4)
        return found


def _item_number(node: NodeState) -> int | None:
    return node.order[-1] if node.parent else None
