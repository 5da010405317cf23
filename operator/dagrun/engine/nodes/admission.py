"""Takes a ready node through its group, `maxParallel` and the namespace's queue, until it is admitted.

Whatever a group, `maxParallel` or `suspend` holds back is Pending. It is not in the queue, and blocks nobody.
"""

import math
from itertools import count, islice

from dagrun.api.messages import some
from dagrun.api.phases import EventType, NodePhase, WaitReason
from dagrun.definition.model import Definition, NodeDefinition
from dagrun.engine.namespace_state import NamespaceState
from dagrun.engine.nodes.groups import Groups
from dagrun.engine.nodes.max_parallel import Candidate, ParallelismLimit
from dagrun.engine.nodes.table import NodeState, NodeTable, in_order
from dagrun.engine.queueing.queue_order import FRONT, Entry
from dagrun.engine.queueing.resources import PodRequests, pod_requests
from dagrun.engine.run.history import History
from dagrun.engine.work_budget import GLANCE, Sliced

CLEARED_FIELDS = dict.fromkeys(
    ("job", "reason", "message", "result", "result_text", "result_lost", "started_at", "finished_at", "retry_at")
)
# Without a cap, this many Jobs of a namespace may wait to be created, and this many of a run whatever the others do.
# Further nodes stay Pending, where they cost no memory.
_CREATES_AHEAD = 500
_CREATES_AHEAD_PER_RUN = 64

Denial = tuple[NodeState, str]
"""A node that no quota would ever admit, and the cause."""


def demand(node: NodeDefinition) -> PodRequests:
    """Returns what an attempt of the node asks of a quota."""
    return pod_requests(node.work.pod["spec"])


def _offered_as(node: NodeState) -> object:
    """Returns what the nodes of one candidate share. A group that is queued already is known by its ticket."""
    return (node.definition.group[0], node.row.ticket) if node.definition.group else node


class Admission:
    """Tracks one run's ready nodes until each gets a slot."""

    def __init__(self, namespace_state: NamespaceState, history: History, table: NodeTable, limit: int | None) -> None:
        self.offered: dict[NodeState, Candidate | None] = {}
        """The nodes that are ready and not yet in the queue, with their candidate once they wait at a limit."""
        self.entries: dict[NodeState, Entry] = {}
        self.newly_queued: list[NodeState] = []
        """The nodes that have joined the queue since `report_queued`."""
        self.groups = Groups(table)
        self._namespace_state = namespace_state
        self._history = history
        self._table = table
        self._run_limit = ParallelismLimit(limit)
        self._fan_out_limits: dict[NodeState, ParallelismLimit] = {}
        self._changed_fan_out_limits: dict[ParallelismLimit, None] = {}
        self._new: dict[object, dict[NodeState, None]] = {}
        self._places = count(1)

    def __contains__(self, node: NodeState) -> bool:
        return node in self.offered or node in self.entries

    @property
    def holding(self) -> bool:
        """Returns whether a ready node is kept from the queue by something other than its group."""
        return len(self.offered) > len(self.groups.waiting)

    @property
    def has_waiting(self) -> bool:
        return bool(self.entries or self._run_limit.waiting)

    @property
    def may_enqueue(self) -> bool:
        """Returns whether a node that was held back could now join the queue."""
        return self._run_limit.next() is not None and self._creates_ahead(refilling=False) > 0

    def offer(self, node: NodeState) -> None:
        """Takes a ready node, which a later `enqueue` queues once its group and `maxParallel` allow."""
        self.offered[node] = None
        self._occupy(node, False)  # Its last attempt may have stopped in this very step.
        if node.definition.group and node.phase is NodePhase.PENDING:
            self.groups.waiting.add(node)
            self._table.update(node, wait_reason=WaitReason.GROUP)
        else:
            self._new.setdefault(_offered_as(node), {})[node] = None

    def retract(self, node: NodeState) -> list[NodeState]:
        """Takes back a node that waits for a slot, and returns it with the partners that were taken back with it."""
        if entry := self.entries.get(node):
            self._namespace_state.queue.leave(entry)
            members = self._members_leaving(entry)
        else:
            candidate = self.offered[node]
            if candidate and candidate.limit:
                candidate.limit.stop_waiting(candidate)
            members = list(candidate.nodes) if candidate else [node]
            for member in members:
                del self.offered[member]
            self.groups.waiting.discard(node)
            self._new.get(_offered_as(node), {}).pop(node, None)
        for member in members:
            self._occupy(member, False)
        self._namespace_state.budget.spend(4 * GLANCE * len(members))
        return members

    def note_change(self, node: NodeState) -> None:
        """Updates what the node counts against `maxParallel`, and has its group looked at again."""
        self.groups.note_change(node)
        if not (node in self.offered or node.fans_out):
            self._occupy(node, node.resident or (node.phase.active and node.phase is not NodePhase.BACKOFF))

    def forget(self, node: NodeState) -> None:
        """Stops counting an item that the run no longer has."""
        self._occupy(node, False)

    def split(self, node: NodeState, length: int) -> NodeState:
        """Splits the first items off a range, and returns them. They keep their place, wherever they wait."""
        head = self._table.split(node, length)
        for limit in self._limits(node):
            limit.note_split(head, node)
        if entry := self.entries.get(node):
            self.entries[head] = self._namespace_state.queue.split(entry, length)
        elif (candidate := self.offered.get(node)) and candidate.limit:
            self.offered[head] = piece = Candidate((head,), candidate.place)
            candidate.limit.wait(piece)
        return head

    def assemble(self) -> Sliced[list[NodeState]]:
        """Completes the groups whose members are ready, and returns the members that other groups still wait for."""
        complete, awaited = yield from self.groups.assemble(self.offered)
        self._new |= {members[0].name: dict.fromkeys(members) for members in complete}
        return awaited

    def enqueue(self, *, suspended: bool, whole: bool) -> Sliced[tuple[list[NodeState], list[Denial]]]:
        """Queues what may be queued, and returns the nodes that joined and those that no quota would ever admit.

        Unless `whole`, it queues no more than were offered since the last call once the budget is exhausted.
        """
        moved = yield from self._line_up()
        joined: list[NodeState] = []
        denied: list[Denial] = []
        for done in count():
            if suspended or (done >= len(moved) and not whole and self._namespace_state.budget.exhausted):
                break
            first = self._run_limit.next()
            ahead = math.inf if first and first.nodes[0].row.ticket is not None else self._creates_ahead(done > 0)
            if first is None or ahead <= 0:
                break
            members = self._pass(self._run_limit, ahead).nodes
            if denial := (yield from self._join(members)):
                denied += ((member, denial) for member in members)
            else:
                joined += members
        for node in (node for candidate in moved if candidate.limit for node in candidate.nodes):
            self._hold(node, suspended=suspended)
            yield 0.3
        self.groups.begun.clear()
        return joined, denied

    def suspend(self) -> Sliced[None]:
        """Takes the run's nodes out of the queue. They wait at the run's limit until it is resumed."""
        for node in reversed(list(self.entries)):
            if entry := self.entries.get(node):
                self._namespace_state.queue.leave(entry)
                candidate = Candidate(tuple(self._members_leaving(entry)))
                self._run_limit.wait(candidate)
                for member in candidate.nodes:
                    self.offered[member] = candidate
                    self._run_limit.count(member, False)
                    self._hold(member, suspended=True)
                    yield 0.6

    def resume(self) -> None:
        """Lets the nodes that wait go in declaration order, since they all become ready together."""
        self._run_limit.sort_by_declaration()

    def outgrown(self, definition: Definition) -> Sliced[list[NodeState]]:
        """Returns the queued nodes whose new requests no quota would ever admit. They must be denied, not kept."""
        found: list[NodeState] = []
        for entry in dict.fromkeys(self.entries.values()):
            members, caps = [self._table[name] for name in entry.nodes], self._namespace_state.caps
            edited = (definition.nodes.get(member.definition.name) for member in members)
            pods = tuple(map(demand, filter(None, edited)))
            if pods and pods != entry.pods and caps.denial(caps.demand(pods)):
                found += members
            yield len(members) / 2
        return found

    def admit(self, entry: Entry) -> list[NodeState]:
        """Returns the nodes of an entry that has left the queue with its slots."""
        first = self._table[entry.nodes[0]]
        if first.length > 1:  # The queue has split the range's entry already.
            item = self._table.split(first, 1)
            for limit in self._limits(first):
                limit.note_split(item, first)
            return [item]
        return self._members_leaving(entry)

    def report_queued(self) -> None:
        """Records a NodeQueued event for each node or group that has joined the queue and is still there."""
        namespace_state, run, event_log = self._namespace_state, self._history.run, self._history.event_log
        waiting = [(node, self.entries[node]) for node in dict.fromkeys(self.newly_queued) if node in self.entries]
        self.newly_queued.clear()
        if not (waiting and (namespace_state.caps.hard or namespace_state.caps.hold)):
            return
        residents = namespace_state.usage.count()
        others = residents - namespace_state.usage.count(run.uid)
        holders = [f"{each.id.run.name}/{each.id.node}" for each in islice(namespace_state.usage.residents(), 2)]
        held = f"; held by {some(holders)}{', ...' if residents > len(holders) else ''}" if holders else ""
        dropped = event_log.skip_dropped(sum(node.length for node, _ in waiting))
        for node, entry in waiting:
            skipped = min(dropped, node.length)
            dropped -= skipped
            for name in node.rows.names(skipped):
                event_log.record(
                    namespace_state.now,
                    EventType.NODE_QUEUED,
                    (name, *entry.nodes[1:]),
                    wave=node.row.wave,
                    residents=residents,
                    held_by_other_runs=others,
                    message=namespace_state.queue.explain(entry, namespace_state.caps) + held,
                )

    def _line_up(self) -> Sliced[list[Candidate]]:
        """Has the newly offered nodes wait at their limits, and returns all that have come to a limit."""
        new = [Candidate(tuple(sorted(nodes, key=in_order))) for nodes in self._new.values() if nodes]
        self._new = {}
        new.sort(
            key=lambda each: (each.nodes[0].row.ticket is None, each.nodes[0].row.ticket or 0, each.nodes[0].order)
        )
        moved = list(new)
        for candidate in new:
            first = candidate.nodes[0]
            self.offered |= dict.fromkeys(candidate.nodes, candidate)
            self._wait_at(self._limits(first)[-1], candidate)
            if first.parent:
                moved += yield from self._release_items(self._fan_out_limits[first.parent])
            yield 0.2
        changed, self._changed_fan_out_limits = self._changed_fan_out_limits, {}
        for limit in changed:
            moved += yield from self._release_items(limit)
        return moved

    def _release_items(self, limit: ParallelismLimit) -> Sliced[list[Candidate]]:
        released = []
        while limit.next():
            released.append(self._pass(limit, math.inf))
            self._wait_at(self._run_limit, released[-1])
            yield 0.2
        return released

    def _wait_at(self, limit: ParallelismLimit, candidate: Candidate) -> None:
        ticket = candidate.nodes[0].row.ticket
        candidate.place = (1, next(self._places)) if ticket is None else (0, ticket)
        limit.wait(candidate)

    def _pass(self, limit: ParallelismLimit, most: float) -> Candidate:
        """Lets the first candidate through the limit, or as many items of a range as fit."""
        first, room = limit.waiting[0].nodes[0], min(limit.room, most)
        if first.length > room:
            self.split(first, int(room))
        candidate = limit.waiting[0]
        limit.stop_waiting(candidate)
        for node in candidate.nodes:
            limit.count(node, True)
        return candidate

    def _hold(self, node: NodeState, *, suspended: bool) -> None:
        """Shows a ready node as Pending, with the limit that it waits at."""
        candidate = self.offered[node]
        if candidate and candidate.limit is not self._run_limit:
            reason = WaitReason.FAN_OUT_MAX_PARALLEL
        elif self._run_limit.limit is None or (self._run_limit.next() and not suspended):
            reason = WaitReason.READY
        else:
            reason = WaitReason.MAX_PARALLEL
        self._table.update(node, phase=NodePhase.PENDING, wait_reason=reason, ticket=None, queued_at=None)

    def _creates_ahead(self, refilling: bool) -> float:
        """Returns how many more nodes may be queued before Jobs have been created. It refills once half are."""
        namespace_state = self._namespace_state
        if namespace_state.caps.hard or namespace_state.caps.hold:
            return math.inf
        own = namespace_state.usage.launching(self._history.run.uid) + self._table.counts[NodePhase.QUEUED]
        everyone = namespace_state.usage.launching() + namespace_state.queue.size
        if not (refilling or own <= _CREATES_AHEAD_PER_RUN / 2 or everyone <= _CREATES_AHEAD / 2):
            return 0
        return max(_CREATES_AHEAD_PER_RUN - own, _CREATES_AHEAD - everyone)

    def _occupy(self, node: NodeState, occupies: bool) -> None:
        for limit in self._limits(node):
            limit.count(node, occupies)

    def _limits(self, node: NodeState) -> tuple[ParallelismLimit, ...]:
        """Returns the node's limits from the outside in, and marks its fan-out's for the next `enqueue`."""
        if node.parent is None:
            return (self._run_limit,)
        if node.parent not in self._fan_out_limits:
            self._fan_out_limits[node.parent] = ParallelismLimit(node.definition.max_parallel)
        self._changed_fan_out_limits[self._fan_out_limits[node.parent]] = None
        return self._run_limit, self._fan_out_limits[node.parent]

    def _join(self, members: tuple[NodeState, ...]) -> Sliced[str | None]:
        """Puts the nodes in the queue as one entry, or returns why no quota would ever admit them."""
        namespace_state, first = self._namespace_state, members[0]
        pods: list[PodRequests] = []
        for node in members:
            del self.offered[node]
            pods.append(demand(node.definition))
            yield 0.4
        caps = namespace_state.caps
        begun = first.definition.group and first.definition.group[0] in self.groups.begun
        ticket = FRONT if begun else first.row.ticket
        if ticket is None and caps.hard and (denial := caps.denial(caps.demand(pods))):
            return denial if len(members) == 1 else f"its group of {len(members)}: {denial}"
        names = tuple(node.name for node in members)
        entry = namespace_state.queue.join(
            self._history.run, names, tuple(pods), namespace_state.now, ticket, first.length
        )
        if ticket is None:
            self.newly_queued.append(first)
        elif first.row.queued_at is not None:
            entry.since = first.row.queued_at
        for node in members:
            self.entries[node] = entry
            self._table.update(
                node,
                phase=NodePhase.QUEUED,
                ticket=entry.ticket,
                queued_at=entry.since,
                admitted_at=None,
                **CLEARED_FIELDS,
            )
            yield 0.6
        return None

    def _members_leaving(self, entry: Entry) -> list[NodeState]:
        members = [self._table[name] for name in entry.nodes]
        for node in members:
            del self.entries[node]
        return members
