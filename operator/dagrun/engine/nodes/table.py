"""Holds the nodes of a run. Only `NodeTable.update` changes a row, so the counts by phase are always right."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from dagrun.api.base import Json
from dagrun.api.phases import NodePhase
from dagrun.api.status import EarlierAttempt, NodeStatus
from dagrun.definition.model import Definition, NodeDefinition
from dagrun.engine.attempt_state import AttemptState

_EARLIER_ATTEMPTS = 8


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
    """Holds a node's stored row, and what is derived from the rows. Only the row survives a restart."""

    definition: NodeDefinition
    row: NodeStatus
    order: tuple[int, int]
    """Its sort key: by declaration, and then by item."""
    parent: "NodeState | None" = None
    items: "list[NodeState] | None" = None
    values: list[Json] | None = None
    """What its `forEach` gave."""
    dependents: "list[NodeState]" = field(default_factory=list)
    unmet: int = 0
    """The number of its dependencies and items that are not settled."""
    settled: bool = False
    """It has ended, and its dependents know."""
    skip_at_once: bool = False
    """A rollback or a group partner waits for it, so its skip does not wait for a quiet run."""
    attempt: AttemptState | None = None

    @property
    def name(self) -> str:
        return self.row.name

    @property
    def phase(self) -> NodePhase:
        return self.row.phase

    @property
    def fans_out(self) -> bool:
        return self.parent is None and self.definition.for_each is not None

    @property
    def resident(self) -> bool:
        return self.attempt is not None and self.attempt.resident

    @property
    def fails_run(self) -> bool:
        return self.phase is NodePhase.FAILED and not self.definition.allow_failure


class NodeTable:
    """Holds a run's nodes and fan-out items by name, and counts them by phase and by wave."""

    def __init__(self, definition: Definition, rows: Iterable[NodeStatus], retired: Mapping[str, int]) -> None:
        """Builds the nodes from the definition and the stored rows.

        Rows that the definition has no node for are retired: their attempt numbers stay taken.
        """
        self.retired = dict(retired)
        self.counts: Counter[NodePhase] = Counter()
        self.waves: dict[int, Counter[NodePhase]] = {}
        self.changed_waves: set[int] = set()
        self.declared: dict[str, NodeState] = {}
        self.size = len(definition.nodes)
        """The number of nodes, with each fan-out replaced by its items."""
        self._nodes: dict[str, NodeState] = {}
        stored = {row.name: row for row in rows}
        for name, declared in definition.nodes.items():
            row = stored.pop(name, None) or self._new_row(name, declared.wave)
            node = NodeState(declared, row, (declared.index, -1), unmet=len(declared.depends_on))
            self.declared[name] = self._add(node)
            if row.items is not None:
                self.expand(node, row.items, stored)
        for node in self.declared.values():
            for name in node.definition.depends_on:
                self.declared[name].dependents.append(node)
        self.retired |= {name: row.attempt for name, row in stored.items() if row.attempt}

    def __len__(self) -> int:
        return len(self._nodes)

    def __iter__(self) -> Iterator[NodeState]:
        """Yields the nodes in declaration order, each fan-out followed by its items."""
        for node in self.declared.values():
            yield node
            yield from node.items or ()

    def __getitem__(self, name: str) -> NodeState:
        return self._nodes[name]

    def find(self, name: str) -> NodeState | None:
        return self._nodes.get(name)

    def rows(self) -> list[NodeStatus]:
        return [node.row for node in self]

    def dependencies(self, node: NodeState) -> list[NodeState]:
        return [self.declared[name] for name in node.definition.depends_on]

    def descendants(self, nodes: Iterable[NodeState]) -> dict[NodeState, None]:
        """Returns the declared nodes that depend on any of these, directly or not."""
        found: dict[NodeState, None] = {}
        stack = list(dict.fromkeys(node.parent or node for node in nodes))
        while stack:
            fresh = [each for each in stack.pop().dependents if each not in found]
            found |= dict.fromkeys(fresh)
            stack += fresh
        return found

    def update(self, node: NodeState, **changes: Json) -> None:
        """Changes fields of the node's row, and keeps the counts in step."""
        if all(getattr(node.row, name) == value for name, value in changes.items()):
            return
        self._count(node, -1)
        node.row = node.row.model_copy(update=changes)
        self._count(node, +1)

    def expand(self, parent: NodeState, count: int, stored: dict[str, NodeStatus]) -> list[NodeState]:
        """Creates and returns a fan-out's items, taking their rows out of `stored` where it has them."""
        parent.items = []
        for index in range(count):
            name = f"{parent.name}[{index}]"
            row = stored.pop(name, None) or self._new_row(name, parent.definition.wave)
            parent.items.append(self._add(NodeState(parent.definition, row, (parent.definition.index, index), parent)))
        parent.unmet += count
        self.size += max(count - 1, 0)
        return parent.items

    def _new_row(self, name: str, wave: int) -> NodeStatus:
        return NodeStatus(name=name, wave=wave, attempt=self.retired.pop(name, None))

    def _add(self, node: NodeState) -> NodeState:
        self._nodes[node.name] = node
        self.waves.setdefault(node.definition.wave, Counter())
        self._count(node, +1)
        self.update(node, wave=node.definition.wave)
        return node

    def _count(self, node: NodeState, step: int) -> None:
        # A fan-out holds no slot, so the count of running nodes must not include it.
        phase = NodePhase.PENDING if node.fans_out and not node.phase.ended else node.phase
        self.counts[phase] += step
        self.waves[node.definition.wave][phase] += step
        self.changed_waves.add(node.definition.wave)
