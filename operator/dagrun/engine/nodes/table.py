"""Holds the nodes of a run. Only `NodeTable` changes a row, so the counts by phase are always right.

The items of a fan-out that never had an attempt are held as ranges, which cost the same however long they are. An item
is split off when something concerns it alone.
"""

import bisect
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from operator import attrgetter

from dagrun.api.base import Json
from dagrun.api.node_paths import item_path, parse_item
from dagrun.api.phases import NodePhase
from dagrun.api.rows import RowRange, Rows
from dagrun.api.status import EarlierAttempt, NodeStatus
from dagrun.definition.model import Definition, NodeDefinition
from dagrun.definition.node_expressions import NodeOutcome, Scope
from dagrun.engine.attempt_state import AttemptState
from dagrun.engine.work_budget import GLANCE, Sliced

_EARLIER_ATTEMPTS = 8
_NEW_NODE = 0.4

in_order = attrgetter("order")


def earlier_attempts(row: NodeStatus) -> list[EarlierAttempt] | None:
    """Returns the row's earlier attempts together with its present one, for a row that is about to start over."""
    earlier = row.earlier_attempts
    if row.attempt is None or row.admitted_at is None or row.finished_at is None:
        return earlier
    if earlier and earlier[-1].attempt == row.attempt:
        return earlier
    times = {name: getattr(row, name) for name in ("queued_at", "admitted_at", "started_at", "finished_at")}
    first, *later = [*(earlier or []), EarlierAttempt(attempt=row.attempt, reason=row.reason, **times)]
    return [first, *later[1 - _EARLIER_ATTEMPTS :]]


@dataclass(slots=True, eq=False)
class NodeState:
    """Holds a node, or a range of items, with its row and what is derived from the rows.

    Only the row survives a restart.
    """

    definition: NodeDefinition
    row: NodeStatus
    order: tuple[int, ...]
    """Its path in numbers: its place in the declaration, and then an item's place in its fan-out."""
    parent: "NodeState | None" = None
    length: int = 1
    """How many items it stands for. `row` and `order` are those of the first."""
    items: "list[NodeState] | None" = None
    dependents: "list[NodeState] | tuple[()]" = ()
    unmet: int = 0
    """The number of its dependencies and items that are not settled."""
    settled: bool = False
    """It has ended, and its dependents know."""
    before_handler: bool = False
    """It is, or leads to, a node that runs after a failure, so its skip does not wait for a quiet run."""
    skip_at_once: bool = False
    """A group partner waits for it, or the run is quiet, so its skip waits no longer."""
    attempt: AttemptState | None = None
    scope: Scope | None = None
    """What the expressions of its items read."""
    outcome: NodeOutcome | None = None
    """What the expressions of later nodes read of it."""

    @property
    def name(self) -> str:
        return self.row.name

    @property
    def phase(self) -> NodePhase:
        return self.row.phase

    @property
    def rows(self) -> RowRange:
        return RowRange(self.row, self.length)

    @property
    def fans_out(self) -> bool:
        return self.parent is None and self.definition.for_each is not None

    @property
    def resident(self) -> bool:
        return self.attempt is not None and self.attempt.resident

    @property
    def fails_run(self) -> bool:
        return self.phase is NodePhase.FAILED and not self.definition.allow_failure


def with_items(nodes: Iterable[NodeState]) -> Iterator[NodeState]:
    """Yields each node, followed by its items if it is a fan-out."""
    for node in nodes:
        yield node
        yield from node.items or ()


def names_of(nodes: Iterable[NodeState]) -> list[str]:
    """Returns the name of each node, and of each item in a range."""
    return [name for node in nodes for name in node.rows.names()]


class NodeTable:
    """Holds a run's nodes and fan-out items, finds them by path, and counts them by phase and by wave."""

    def __init__(self, retired: Mapping[str, int]) -> None:
        self.retired = dict(retired)
        """The last attempt numbers of the nodes that the run no longer has. They stay taken."""
        self.counts: Counter[NodePhase] = Counter()
        self.by_phase: dict[NodePhase, dict[NodeState, None]] = {phase: {} for phase in NodePhase}
        self.waves: dict[int, Counter[NodePhase]] = {}
        self.changed_waves: set[int] = set()
        self.declared: dict[str, NodeState] = {}
        self.expanded: dict[NodeState, None] = {}
        """The fan-outs that have items."""
        self.size = 0
        """The number of nodes, with each fan-out replaced by its items."""

    def build(self, definition: Definition, rows: Rows) -> Sliced[None]:
        """Fills the table from the definition and the stored rows. Rows that it has no node for are retired."""
        stored: dict[str, NodeStatus] = {}
        stored_items: dict[str, list[RowRange]] = {}
        for each in rows.ranges:
            if each.first.name not in definition.nodes and (item := parse_item(each.first.name)):
                stored_items.setdefault(item.fan_out, []).append(each)
            else:
                stored |= {row.name: row for row in map(each.row, range(each.length))}
            yield 4 * GLANCE
        self.size = len(definition.nodes)
        for name, declared in definition.nodes.items():
            row = stored.pop(name, None) or self._new_row(name, declared.wave)
            node = NodeState(declared, row, (declared.index,), dependents=[], unmet=len(declared.depends_on))
            self.declared[name] = self._add(node)
            yield _NEW_NODE
            if row.items is not None:
                yield from self._restore_items(node, stored_items.pop(name, []))
        for node in self.declared.values():
            for dependency in self.dependencies(node):
                assert isinstance(dependency.dependents, list)
                dependency.dependents.append(node)
            yield GLANCE * (1 + len(node.definition.depends_on))
        left = [*stored.values(), *(each.first for ranges in stored_items.values() for each in ranges)]
        self.retired |= {row.name: row.attempt for row in left if row.attempt}

    def __len__(self) -> int:
        return self.counts.total()

    def __iter__(self) -> Iterator[NodeState]:
        """Yields the nodes in declaration order, each fan-out followed by its items."""
        return with_items(self.declared.values())

    def __getitem__(self, path: str) -> NodeState:
        if node := self.find(path):
            return node
        raise KeyError(path)

    def find(self, path: str) -> NodeState | None:
        """Returns the node at this path, or the range that the item is in."""
        if node := self.declared.get(path):
            return node
        item = parse_item(path)
        parent = item and self.declared.get(item.fan_out)
        if not (item and parent and parent.items and item.number < (parent.row.items or 0)):
            return None
        return parent.items[bisect.bisect_right(parent.items, (*parent.order, item.number), key=in_order) - 1]

    def rows(self) -> Rows:
        return Rows([node.rows for node in self])

    def in_phases(self, *phases: NodePhase) -> list[NodeState]:
        """Returns the nodes in these phases, in no particular order."""
        return [node for phase in phases for node in self.by_phase[phase]]

    def unended(self) -> list[NodeState]:
        return self.in_phases(*(phase for phase in NodePhase if not phase.ended))

    def dependencies(self, node: NodeState) -> list[NodeState]:
        return [self.declared[name] for name in node.definition.depends_on]

    def descendants(self, nodes: Iterable[NodeState]) -> Sliced[dict[NodeState, None]]:
        """Returns the declared nodes that depend on any of these, directly or not."""
        found: dict[NodeState, None] = {}
        stack = list(dict.fromkeys(node.parent or node for node in nodes))
        while stack:
            dependents = stack.pop().dependents
            fresh = [each for each in dependents if each not in found]
            found |= dict.fromkeys(fresh)
            stack += fresh
            yield GLANCE * (2 + len(dependents))
        return found

    def update(self, node: NodeState, **changes: Json) -> None:
        """Changes fields of the node's row, and keeps the counts in step."""
        if changes.get("phase", NodePhase.PENDING) is not NodePhase.PENDING:
            changes["wait_reason"] = None
        if not all(getattr(node.row, name) == value for name, value in changes.items()):
            self.replace(node, node.row.model_copy(update=changes))

    def replace(self, node: NodeState, row: NodeStatus) -> None:
        if row.phase is node.phase:
            node.row = row
            return
        self._count(node, -1)
        node.row = row
        self._count(node, +1)

    def expand(self, parent: NodeState) -> Sliced[None]:
        """Gives a fan-out as many new items as its row says. Only those with earlier attempts stand alone."""
        count, start = self._open_items(parent), 0
        for number in range(count if self.retired else 0):
            if item_path(parent.name, number) in self.retired:
                self._add_new_items(parent, start, number)
                self._add_new_items(parent, number, start := number + 1)
                yield _NEW_NODE
            yield GLANCE
        self._add_new_items(parent, start, count)

    def split(self, node: NodeState, length: int) -> NodeState:
        """Splits the first items off a range, and returns them. `node` stands for the rest."""
        assert node.parent and node.parent.items and 0 < length < node.length
        head = NodeState(node.definition, node.row, node.order, node.parent, length, settled=node.settled)
        node.parent.items.insert(bisect.bisect_left(node.parent.items, node.order, key=in_order), head)
        self.by_phase[head.phase][head] = None
        node.row, node.length = node.rows.row(length), node.length - length
        node.order = (*node.order[:-1], node.order[-1] + length)
        return head

    def drop_item(self, item: NodeState) -> None:
        """Takes an item out of the counts, and retires its attempt number. `drop_items` must follow."""
        self._count(item, -1)
        if item.row.attempt:
            self.retired[item.name] = item.row.attempt

    def drop_items(self, parent: NodeState) -> None:
        """Turns a fan-out back into a node that has no items."""
        assert parent.items is not None
        parent.unmet -= sum(item.length for item in parent.items if not item.settled)
        self.size -= max((parent.row.items or 0) - 1, 0)
        self.expanded.pop(parent, None)
        parent.items = None

    def release(self) -> None:
        """Unlinks the fan-outs from their items, so that a table that is no longer used is freed at once."""
        for parent in self.expanded:
            parent.items = None

    def _open_items(self, parent: NodeState) -> int:
        count, parent.items = parent.row.items or 0, []
        parent.unmet += count
        self.size += max(count - 1, 0)
        if count:
            self.expanded[parent] = None
        return count

    def _restore_items(self, parent: NodeState, stored: list[RowRange]) -> Sliced[None]:
        count, number = self._open_items(parent), 0
        for each in stored:
            if each.first.name == item_path(parent.name, number) and number + each.length <= count:
                self._add_items(parent, each, number)
                number += each.length
            yield _NEW_NODE
        self._add_new_items(parent, number, count)

    def _add_new_items(self, parent: NodeState, start: int, stop: int) -> None:
        if start < stop:
            row = self._new_row(item_path(parent.name, start), parent.definition.wave)
            self._add_items(parent, RowRange(row, stop - start), start)

    def _add_items(self, parent: NodeState, rows: RowRange, start: int) -> None:
        assert parent.items is not None
        items = NodeState(parent.definition, rows.first, (*parent.order, start), parent, rows.length)
        parent.items.append(self._add(items))

    def _new_row(self, name: str, wave: int) -> NodeStatus:
        return NodeStatus(name=name, wave=wave, attempt=self.retired.pop(name, None))

    def _add(self, node: NodeState) -> NodeState:
        if node.definition.wave not in self.waves:
            self.waves[node.definition.wave] = Counter()
        self._count(node, +1)
        self.update(node, wave=node.definition.wave)
        return node

    def _count(self, node: NodeState, step: int) -> None:
        if step > 0:
            self.by_phase[node.phase][node] = None
        else:
            del self.by_phase[node.phase][node]
        # A fan-out holds no slot, so the count of running nodes must not include it.
        phase = NodePhase.PENDING if node.fans_out and not node.phase.ended else node.phase
        self.counts[phase] += step * node.length
        self.waves[node.definition.wave][phase] += step * node.length
        self.changed_waves.add(node.definition.wave)
