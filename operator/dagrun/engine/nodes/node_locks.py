"""Takes and gives back the locks of a run's nodes and sub-graphs.

A node with a Job asks once `maxParallel` lets it through, and its attempt takes the locks over. Any other node asks
just before it starts. The items of a fan-out that share their locks ask one after another, so the rest stay a range.
"""

from collections.abc import Iterator

from dagrun.api.phases import NodeKind, NodePhase, WaitReason
from dagrun.api.status import LockStatus
from dagrun.definition.locks import LockSpec
from dagrun.definition.model import Definition, Graph
from dagrun.definition.rules.kinds import has_pod
from dagrun.engine.facts import HeldLock
from dagrun.engine.locks.claims import RUN_PATH, Holder, LockClaim
from dagrun.engine.namespace_state import NamespaceState
from dagrun.engine.nodes.node_state import NodeState, priority_of
from dagrun.engine.nodes.settling import Settling
from dagrun.engine.nodes.table import NodeTable
from dagrun.engine.run.history import History
from dagrun.engine.work_budget import GLANCE, Sliced

_UNDER_WAY = (NodePhase.STARTING, NodePhase.RUNNING, NodePhase.WAITING)


class NodeLocks:
    """Keeps the claims of one run's nodes in step with their rows."""

    def __init__(
        self,
        namespace_state: NamespaceState,
        history: History,
        table: NodeTable,
        definition: Definition,
        settling: Settling,
    ) -> None:
        self.in_use = definition.has_locks
        self._namespace_state = namespace_state
        self._locks = namespace_state.locks
        self._history = history
        self._table = table
        self._definition = definition
        self._settling = settling
        self._held_back: dict[NodeState, None] = {}
        self._asking: dict[NodeState, NodeState] = {}
        self._later_items: dict[NodeState, dict[NodeState, None]] = {}
        self._awaited_by_services: dict[Graph, dict[str, set[str]]] = {}

    def waiters(self) -> Iterator[LockClaim]:
        """Yields the run's claims that wait, with that of the run itself."""
        return (claim for claim in self._locks.of_run(self._history.run.uid).values() if not claim.holds)

    def waiting_claim(self, node: NodeState) -> LockClaim | None:
        claim = self._claim_at(node.name) if self.in_use else None
        return None if claim is None or claim.holds else claim

    def lacking_around(self, node: NodeState) -> str | None:
        """Returns the path of the run or of a sub-graph around the node that has started, and lacks its locks."""
        if not self.in_use:
            return None
        paths = [each.name for each in node.containers() if each.phase is NodePhase.RUNNING and _takes_locks(each)]
        paths += [RUN_PATH] * bool(self._definition.locks)
        return next((path for path in paths if not ((claim := self._claim_at(path)) and claim.holds)), None)

    def earlier_item(self, node: NodeState) -> NodeState | None:
        """Returns the item that asks for the node's locks before it does."""
        first = self._asking.get(node.parent) if node.parent else None
        return None if first is node else first

    def hold(self, node: NodeState) -> WaitReason | None:
        """Returns why a node may not even ask yet, and has it stepped when that may have changed."""
        if self.lacking_around(node) is not None:
            self._held_back[node] = None
            return WaitReason.ENCLOSING_LOCK
        if (
            node.parent
            and node.phase is NodePhase.PENDING
            and self.earlier_item(node)
            and not self._claim_at(node.name)
        ):
            self._later_items.setdefault(node.parent, {})[node] = None
            return WaitReason.EARLIER_ITEM
        return None

    def touch_held_back(self) -> None:
        held_back, self._held_back = self._held_back, {}
        self._namespace_state.budget.spend(GLANCE * len(held_back))
        for node in held_back:
            self._settling.touch(node)

    def touch_waiters(self) -> Sliced[None]:
        for claim in list(self.waiters()):
            if node := self._table.find(claim.holder.path):
                self._settling.touch(node)
            yield GLANCE

    def restore(self, node: NodeState) -> bool:
        """Makes the claim that the node's row tells of, and returns whether there is one."""
        row = node.row
        waits = row.phase is NodePhase.PENDING and row.wait_reason is WaitReason.LOCK
        if (
            has_claim := _takes_locks(node)
            and node.length == 1
            and (waits or _keeps_claim(node) or row.ticket is not None)
        ):
            self._ask(node, row.lock)
            if waits:
                self._note_asking(node)
        return has_claim

    def may_start(self, node: NodeState) -> bool:
        """Returns whether a node that is to run may be handed to its runner."""
        if not _takes_locks(node):
            return True
        self._note_asking(node)
        if has_pod(node.definition.kind):
            return True
        if self._history.mode.suspended:
            self._held_back[node] = None
            self._table.update(node, wait_reason=WaitReason.READY)
            return False
        return self.acquire(node)

    def acquire(self, node: NodeState) -> bool:
        """Asks for the node's locks, and returns whether it holds them. If not, the node now waits for them."""
        if not _takes_locks(node):
            return True
        claim = self._ask(node, _as_waiter(node.row.lock))
        if self._namespace_state.locks_are_known:
            self._locks.grant_to(claim, self._namespace_state.now)
        if claim.holds:
            self._let_next_item_ask(node)
        else:
            self._table.update(node, phase=NodePhase.PENDING, wait_reason=WaitReason.LOCK, ticket=None, queued_at=None)
            claim.may_fail = True
            self._settling.touch(node)
        self._table.update(node, lock=claim.status())
        return claim.holds

    def stand_aside(self, node: NodeState) -> None:
        """Ends the claim of a node that cannot go on just now. It keeps its ticket for the next time that it asks."""
        if node.row.lock:
            self._release(node)
            self._table.update(node, lock=node.row.lock.model_copy(update={"since": None, "held_at": None}))

    def for_attempt(self, node: NodeState) -> tuple[HeldLock, ...]:
        """Returns the locks that the node's next Job runs under."""
        held: list[HeldLock] = []
        for path in (RUN_PATH, *(each.name for each in node.containers()), node.name) if self.in_use else ():
            if (claim := self._claim_at(path)) and claim.holds:
                held += (HeldLock(each.name, each.limit, path) for each in claim.locks)
                if path != node.name and not claim.is_stored:
                    # Between two Jobs, only the status tells a new leader who holds the lock.
                    claim.is_stored = True
                    self._history.write_barrier += 1
                    if path != RUN_PATH:
                        self._table.update(self._table[path], lock=claim.status())
        return tuple(held)

    def note_change(self, node: NodeState, *, asks_for_slot: bool) -> None:
        """Ends, keeps or makes the claim of a node that has been stepped."""
        if not (self.in_use or node.row.lock):
            return
        claim, takes_locks = self._claim_at(node.name), _takes_locks(node)
        if node.phase is not NodePhase.PENDING:
            self._let_next_item_ask(node)
        if takes_locks and _keeps_claim(node):
            claim = claim or self._ask(node, _as_waiter(node.row.lock))
            if self._namespace_state.locks_are_known:
                self._locks.grant_to(claim, self._namespace_state.now)
            claim.may_fail = False
            self._table.update(node, lock=claim.status())
        elif claim and takes_locks and (asks_for_slot or (node.row.wait_reason is WaitReason.LOCK and not claim.holds)):
            self._table.update(node, lock=claim.status())
        elif takes_locks and node.phase is NodePhase.PENDING:
            self.stand_aside(node)
        else:
            self._release(node)
            self._table.update(node, lock=_of_attempt(node) if node.phase in _UNDER_WAY else None)

    def forget(self, node: NodeState) -> None:
        """Drops all that is known of a node that starts over, or that the run no longer has."""
        if self.in_use:
            self._release(node)
            self._held_back.pop(node, None)
            self._later_items.get(node.parent or node, {}).pop(node, None)
            self._let_next_item_ask(node)

    def _claim_at(self, path: str) -> LockClaim | None:
        return self._locks.of_run(self._history.run.uid).get(path)

    def _release(self, node: NodeState) -> None:
        if claim := self._claim_at(node.name):
            self._locks.release(claim)

    def _ask(self, node: NodeState, stored: LockStatus | None) -> LockClaim:
        holder, priority = Holder(self._history.run, node.name), priority_of(node, self._definition)
        claim = self._locks.ask(holder, _locks_of(node), priority, stored, self._namespace_state.now)
        claim.blocks, claim.may_fail = tuple(self._blocked_by(node)), node.phase is NodePhase.PENDING
        claim.is_service = node.is_service
        self._namespace_state.budget.spend(1)
        return claim

    def _note_asking(self, node: NodeState) -> None:
        if node.parent and not node.definition.has_item_lock:
            self._asking.setdefault(node.parent, node)

    def _let_next_item_ask(self, node: NodeState) -> None:
        if node.parent is None or self._asking.get(node.parent, node) is not node:
            return
        self._asking.pop(node.parent, None)
        later = self._later_items.get(node.parent, {})
        while later:
            del later[item := next(iter(later))]
            if item.phase is NodePhase.PENDING:
                self._settling.touch(item)
                return
        self._later_items.pop(node.parent, None)

    def _blocked_by(self, node: NodeState) -> Iterator[str]:
        """Yields the paths of the possible holders in the run that cannot end before the node has."""
        yield from [RUN_PATH] * bool(self._definition.locks)
        for each in (node, *node.containers()):
            if each is not node and each.is_sub_graph and each.definition.may_lock:
                yield each.name
            for service, awaited in {} if each.parent else self._awaited(each.graph.definition).items():
                if each.definition.name in awaited:
                    yield each.graph.nodes[service].name

    def _awaited(self, graph: Graph) -> dict[str, set[str]]:
        """Returns, for each service with a lock, its descendants and their other ancestors."""
        if graph not in self._awaited_by_services:
            nodes, found = graph.nodes, self._awaited_by_services.setdefault(graph, {})
            for service in (name for name in nodes if nodes[name].kind is NodeKind.SERVICE and nodes[name].may_lock):
                stack, awaited = [name for name in nodes if service in nodes[name].services], {service}
                while stack:
                    if (name := stack.pop()) not in awaited:
                        awaited.add(name)
                        stack += nodes[name].depends_on
                found[service] = awaited - {service}
        return self._awaited_by_services[graph]


def _takes_locks(node: NodeState) -> bool:
    return node.definition.may_lock and not node.fans_out and bool(_locks_of(node))


def _locks_of(node: NodeState) -> tuple[LockSpec, ...]:
    """Returns the node's locks. Of a service that was adopted before they were computed, only its Job tells."""
    if node.settings.locks or not (node.is_service and node.attempt and node.phase in _UNDER_WAY):
        return node.settings.locks
    return tuple(LockSpec(each.name, each.limit) for each in node.attempt.locks if each.holder == node.name)


def _keeps_claim(node: NodeState) -> bool:
    """Returns whether the node is under way, and is no plain Job, whose attempt would hold its locks."""
    return node.definition.kind is not None and node.phase in _UNDER_WAY


def _as_waiter(stored: LockStatus | None) -> LockStatus | None:
    return stored and stored.model_copy(update={"held_at": None})


def _of_attempt(node: NodeState) -> LockStatus | None:
    """Returns what the row of a node with a Job shows of its locks, also if that Job was adopted."""
    names = [each.name for each in node.attempt.locks if each.holder == node.name] if node.attempt else []
    stored = node.row.lock
    if stored and stored.held_at is not None:
        return stored
    return (
        LockStatus(names=names, ticket=stored.ticket if stored else 0, held_at=node.row.admitted_at) if names else None
    )
