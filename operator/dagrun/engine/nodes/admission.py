"""Takes a ready node through its group, `maxParallel` and the namespace's queue, until it is admitted.

Whatever a group, `maxParallel` or `suspend` holds back is Pending. It is not in the queue, and blocks nobody.
"""

from collections import deque
from collections.abc import Iterator
from itertools import islice

from dagrun.api.messages import some
from dagrun.api.names import job_name
from dagrun.api.phases import EventType, NodePhase
from dagrun.definition.model import Definition
from dagrun.engine.effects import Launch
from dagrun.engine.facts import AttemptId, Limits
from dagrun.engine.namespace_state import NamespaceState
from dagrun.engine.nodes.table import NodeState, NodeTable
from dagrun.engine.queueing.queue import FRONT, Entry
from dagrun.engine.queueing.resources import pod_requests
from dagrun.engine.run.history import History

# Nodes that get all their slots or none.
Unit = tuple[NodeState, ...]

CLEARED_FIELDS = dict.fromkeys(
    ("job", "reason", "message", "result", "result_text", "result_lost", "started_at", "finished_at", "retry_at")
)


class ParallelismLimit:
    """Enforces one `maxParallel`. Units pass in order, so a group is not starved by single nodes."""

    def __init__(self, limit: int | None) -> None:
        self.limit = limit
        self.inside: set[NodeState] = set()
        self.waiting: deque[Unit] = deque()

    def release(self) -> Iterator[Unit]:
        """Yields the waiting units that now fit, and counts them against the limit."""
        while self.waiting and (self.limit is None or len(self.inside) + len(self.waiting[0]) <= self.limit):
            unit = self.waiting.popleft()
            self.inside.update(unit)
            yield unit


class Admission:
    """Tracks one run's ready nodes until each gets a slot."""

    def __init__(self, namespace_state: NamespaceState, history: History, table: NodeTable, limit: int | None) -> None:
        self.offered: set[NodeState] = set()
        """The nodes that are ready, and not yet in the queue."""
        self.entries: dict[NodeState, Entry] = {}
        self._namespace_state = namespace_state
        self._history = history
        self._table = table
        self._run_limit = ParallelismLimit(limit)
        self._fan_out_limits: dict[NodeState, ParallelismLimit] = {}
        self._changed_fan_out_limits: dict[ParallelismLimit, None] = {}
        self._units: dict[object, list[NodeState]] = {}
        self._assembling: set[NodeState] = set()
        self._changed_groups: dict[str, tuple[str, ...]] = {}
        self._begun_groups: set[str] = set()
        self._newly_queued: list[Entry] = []
        self._joined: list[NodeState] = []

    @property
    def holding(self) -> bool:
        """Returns whether `maxParallel` keeps a ready node waiting."""
        return bool(self._run_limit.waiting) or len(self.offered) > len(self._assembling)

    def offer(self, node: NodeState) -> None:
        """Takes a ready node, which a later `enqueue` queues once its group and `maxParallel` allow."""
        self.offered.add(node)
        for limit in self._limits(node):
            limit.inside.discard(node)  # Its last attempt may have stopped in this very step.
        group = node.definition.group
        if group and node.phase is NodePhase.PENDING:
            self._assembling.add(node)
        else:
            # The members of a group that is queued already are known by their ticket.
            self._units.setdefault((group[0], node.row.ticket) if group else node, []).append(node)

    def note_adopted(self, node: NodeState) -> None:
        """Records that a former leader admitted this node, and with it the rest of its group."""
        if node.definition.group:
            self._begun_groups.add(node.definition.group[0])

    def note_change(self, node: NodeState) -> None:
        """Updates what the node counts against `maxParallel`, and has its group looked at again."""
        if group := node.definition.group:
            self._changed_groups[group[0]] = group
        if node in self.offered or node.fans_out:
            return
        occupies = node.resident or (node.phase.active and node.phase is not NodePhase.BACKOFF)
        for limit in self._limits(node):
            (limit.inside.add if occupies else limit.inside.discard)(node)

    def assemble(self) -> list[NodeState]:
        """Completes the groups whose members are ready, and returns the members that other groups still wait for."""
        awaited: list[NodeState] = []
        for first, group in self._changed_groups.items():
            members = [self._table[name] for name in group]
            ready = [member for member in members if member in self._assembling]
            undecided = [
                member
                for member in members
                if member.phase in (NodePhase.PENDING, NodePhase.BACKOFF) and member not in self.offered
            ]
            if ready and undecided and first not in self._begun_groups:
                awaited += undecided
            elif ready:
                self._assembling.difference_update(ready)
                self._units[first] = ready
        self._changed_groups.clear()
        return awaited

    def enqueue(self, suspended: bool) -> list[tuple[NodeState, str]]:
        """Queues what may be queued, and returns the nodes that no quota would ever admit, with the cause."""
        units = [tuple(sorted(unit, key=lambda node: node.order)) for unit in self._units.values()]
        units.sort(key=lambda unit: (unit[0].row.ticket is None, unit[0].row.ticket or 0, unit[0].order))
        self._units.clear()
        for unit in units:
            if unit[0].parent is None:
                self._run_limit.waiting.append(unit)
            else:
                fan_out_limit = self._fan_out_limit(unit[0])
                fan_out_limit.waiting.append(unit)
                self._run_limit.waiting += fan_out_limit.release()
        for fan_out_limit in self._changed_fan_out_limits:
            self._run_limit.waiting += fan_out_limit.release()
        self._changed_fan_out_limits.clear()
        denied = [] if suspended else [each for unit in self._run_limit.release() for each in self._join(unit)]
        for node in (node for unit in units for node in unit if node in self.offered):
            self._table.update(node, phase=NodePhase.PENDING, ticket=None, queued_at=None)
        self._begun_groups.clear()
        return denied

    def take_joined(self) -> list[NodeState]:
        """Returns the nodes that have joined the queue since the last call."""
        joined, self._joined = self._joined, []
        return joined

    def withdraw(self, node: NodeState) -> list[NodeState]:
        """Takes the node's entry out of the queue, and returns its members."""
        entry = self.entries[node]
        self._namespace_state.queue.leave(entry)
        return self._members_leaving(entry)

    def outgrown(self, definition: Definition) -> set[str]:
        """Returns the queued nodes whose new requests no quota would ever admit.

        These must be denied, not kept waiting.
        """
        caps, names = self._namespace_state.caps, set[str]()
        for node, entry in self.entries.items():
            members = [definition.nodes.get(self._table[name].definition.name) for name in entry.nodes]
            pods = tuple(pod_requests(member.work.pod["spec"]) for member in members if member)
            if pods and pods != entry.pods and caps.denial(caps.demand(pods)):
                names.add(node.name)
        return names

    def close(self) -> None:
        """Takes all of the run's entries out of the queue."""
        for node in reversed(list(self.entries)):
            if node in self.entries:
                self.withdraw(node)

    def admit(self, entry: Entry) -> list[NodeState]:
        """Reserves slots for the entry's nodes, asks for their Jobs, and returns the nodes."""
        namespace_state, run = self._namespace_state, self._history.run
        members = self._members_leaving(entry)
        for node, requests in zip(members, entry.pods, strict=True):
            number = (node.row.attempt or 0) + 1
            attempt_id = AttemptId(run, node.name, number, job_name(run.name, run.uid, node.name, number))
            node.attempt = attempt = namespace_state.usage.open(attempt_id, namespace_state.now)
            attempt.requests, attempt.launching, attempt.followed = requests, True, True
            attempt.limits = Limits(node.definition.timeout, node.definition.start_timeout)
            namespace_state.review(attempt)
            namespace_state.effects.append(Launch(attempt, node.definition.work))
            self._table.update(
                node, phase=NodePhase.STARTING, attempt=number, admitted_at=namespace_state.now, ticket=None
            )
            self._history.waves.admit(node)
        return members

    def report_queued(self) -> None:
        """Records a NodeQueued event for each entry that was queued in this pass and not admitted."""
        namespace_state, run = self._namespace_state, self._history.run
        waiting = [entry for entry in self._newly_queued if self.entries.get(self._table[entry.nodes[0]]) is entry]
        self._newly_queued.clear()
        if not waiting:
            return
        residents = namespace_state.usage.count()
        others = residents - namespace_state.usage.count(run.uid)
        holders = [f"{each.id.run.name}/{each.id.node}" for each in islice(namespace_state.usage.residents(), 2)]
        held = f"; held by {some(holders)}{', ...' if residents > len(holders) else ''}" if holders else ""
        for entry in waiting:
            self._history.event_log.record(
                namespace_state.now,
                EventType.NODE_QUEUED,
                entry.nodes,
                wave=self._table[entry.nodes[0]].row.wave,
                residents=residents,
                held_by_other_runs=others,
                message=namespace_state.queue.explain(entry, namespace_state.caps) + held,
            )

    def limit_holding(self, node: NodeState) -> int | None:
        """Returns the `maxParallel` that an offered node waits for, or None if it waits for its group."""
        if node in self._assembling:
            return None
        if node.parent and node not in self._fan_out_limits[node.parent].inside:
            return node.definition.max_parallel
        return self._run_limit.limit

    def _limits(self, node: NodeState) -> tuple[ParallelismLimit, ...]:
        return (self._run_limit, self._fan_out_limit(node)) if node.parent else (self._run_limit,)

    def _fan_out_limit(self, item: NodeState) -> ParallelismLimit:
        """Returns the parallelism limit of the item's fan-out, and marks it for the next `enqueue`."""
        assert item.parent is not None
        if item.parent not in self._fan_out_limits:
            self._fan_out_limits[item.parent] = ParallelismLimit(item.definition.max_parallel)
        self._changed_fan_out_limits[self._fan_out_limits[item.parent]] = None
        return self._fan_out_limits[item.parent]

    def _join(self, unit: Unit) -> list[tuple[NodeState, str]]:
        """Puts the unit in the queue, or returns its nodes with the reason why no quota would ever admit them."""
        namespace_state, first = self._namespace_state, unit[0]
        self.offered.difference_update(unit)
        pods = tuple(pod_requests(node.definition.work.pod["spec"]) for node in unit)
        begun = first.definition.group and first.definition.group[0] in self._begun_groups
        ticket = FRONT if begun else first.row.ticket
        if ticket is None and (denial := namespace_state.caps.denial(namespace_state.caps.demand(pods))):
            return [(node, denial if len(unit) == 1 else f"its group of {len(unit)}: {denial}") for node in unit]
        entry = namespace_state.queue.join(
            self._history.run, tuple(node.name for node in unit), pods, namespace_state.now, ticket
        )
        if ticket is None:
            self._newly_queued.append(entry)
        elif first.row.queued_at is not None:
            entry.since = first.row.queued_at
        self._joined += unit
        for node in unit:
            self.entries[node] = entry
            self._table.update(
                node,
                phase=NodePhase.QUEUED,
                ticket=entry.ticket,
                queued_at=entry.since,
                admitted_at=None,
                **CLEARED_FIELDS,
            )
        return []

    def _members_leaving(self, entry: Entry) -> list[NodeState]:
        members = [self._table[name] for name in entry.nodes]
        for node in members:
            del self.entries[node]
        return members
