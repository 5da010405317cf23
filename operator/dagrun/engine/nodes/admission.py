"""Takes a ready node through its group, `maxParallel`, its locks and the namespace's queue, until it is admitted.

Whatever a group, `maxParallel`, a lock or `suspend` holds back is Pending. It is not in the queue, and blocks nobody.
"""

import math
from itertools import count

from dagrun.api.phases import NodePhase, WaitReason
from dagrun.engine.nodes.demands import ServiceClaims, demand, worker_request
from dagrun.engine.nodes.groups import Groups
from dagrun.engine.nodes.job_limit import JobLimit
from dagrun.engine.nodes.max_parallel import Candidate, ParallelismLimit, ParallelismLimits
from dagrun.engine.nodes.node_state import NodeState, in_order, priority_of
from dagrun.engine.nodes.runner import RunNodes
from dagrun.engine.queueing.queue_order import FRONT, Entry
from dagrun.engine.queueing.resources import PodRequests
from dagrun.engine.work_budget import GLANCE, Sliced

CLEARED_OUTCOME = dict.fromkeys(
    ("job", "worker", "message", "exit_code", "result", "result_text", "result_lost")
) | dict.fromkeys(("outputs", "outputs_text", "artifacts"))
CLEARED_FIELDS = CLEARED_OUTCOME | dict.fromkeys(("reason", "started_at", "finished_at", "retry_at", "ip"))
# Without a cap, this many Jobs of a namespace may wait to be created, and this many of a run whatever the others do.
# Further nodes stay Pending, where they cost no memory.
_CREATES_AHEAD = 500
_CREATES_AHEAD_PER_RUN = 64

Denial = tuple[NodeState, str]
"""A node that no quota would ever admit, and the cause."""


def _offered_as(node: NodeState) -> object:
    """Returns what the nodes of one candidate share. A group that is queued already is known by its ticket."""
    return (node.group_leader, node.row.ticket) if node.definition.group else node


class Admission:
    """Tracks one run's ready nodes until each gets a slot."""

    def __init__(self, nodes: RunNodes) -> None:
        self.offered: dict[NodeState, Candidate | None] = {}
        """The nodes that are ready and not yet in the queue, with their candidate once they wait at a limit."""
        self.entries: dict[NodeState, Entry] = {}
        self.newly_queued: list[NodeState] = []
        """The nodes that have joined the queue since their events were last recorded."""
        self.groups = Groups()
        self.job_limit = JobLimit(nodes.namespace_state.usage, nodes.history.run.uid, nodes.table, nodes.unclaimed)
        self._namespace_state = nodes.namespace_state
        self._history = nodes.history
        self._table = nodes.table
        self._definition = nodes.definition
        self._locks = nodes.locks
        self._limits = ParallelismLimits(nodes.definition.max_parallel)
        self._run_limit = self._limits.of_run
        self._claims = ServiceClaims(nodes.namespace_state, nodes.history.run)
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
        first = self._run_limit.next()
        return first is not None and self._room_for(first, refilling=False) > 0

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
        self._locks.note_change(node, asks_for_slot=node in self)
        if node.is_service:
            self._claims.note_change(node)
        elif not (node in self.offered or node.fans_out):
            asks = node.definition.kind is None and node.phase.active and node.phase is not NodePhase.BACKOFF
            self._occupy(node, node.resident or asks)

    def forget(self, node: NodeState) -> None:
        """Stops counting an item or an inner node that the run no longer has."""
        self._occupy(node, False)
        self._claims.forget(node)
        self.groups.forget(node)

    def forget_limit(self, container: NodeState) -> None:
        """Drops the limit of a fan-out or a sub-graph that holds nothing any more."""
        self._limits.forget(container)

    def split(self, node: NodeState, length: int) -> NodeState:
        """Splits the first items off a range, and returns them. They keep their place, wherever they wait."""
        head = self._table.split(node, length)
        for limit in self._limits.of(node):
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
        joined: list[NodeState] = []
        denied: list[Denial] = []
        moved = yield from self._line_up(denied)
        for done in count():
            if suspended or (done >= len(moved) and not whole and self._namespace_state.budget.exhausted):
                break
            first = self._run_limit.next()
            if first is None or (ahead := self._room_for(first, refilling=done > 0)) <= 0:
                break
            members = self._pass(self._run_limit, 1 if first.nodes[0].definition.may_lock else ahead).nodes
            if not self._locks.acquire(members[0]):  # It is in no group, and leaves its place to the next.
                del self.offered[members[0]]
                self._occupy(members[0], False)
                yield 0.5
            elif denial := (yield from self._join(members)):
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
                candidate = Candidate(tuple(self._members_leaving(entry)), (0, -entry.priority, 0))
                self._run_limit.wait(candidate)
                for member in candidate.nodes:
                    self.offered[member] = candidate
                    self._run_limit.count(member, False)
                    self._hold(member, suspended=True)
                    yield 0.6

    def resume(self) -> None:
        """Lets the nodes that wait go in declaration order, since they all become ready together."""
        self._run_limit.sort_by_declaration()

    def admit(self, entry: Entry) -> list[NodeState]:
        """Returns the nodes of an entry that has left the queue with its slots."""
        first = self._table[entry.nodes[0]]
        if first.length > 1:  # The queue has split the range's entry already.
            item = self._table.split(first, 1)
            for limit in self._limits.of(first):
                limit.note_split(item, first)
            return [item]
        return self._members_leaving(entry)

    def _line_up(self, denied: list[Denial]) -> Sliced[list[Candidate]]:
        """Has the newly offered nodes wait at their limits, and returns all that have come to a limit."""
        new = [Candidate(tuple(sorted(nodes, key=in_order))) for nodes in self._new.values() if nodes]
        self._new = {}
        new.sort(
            key=lambda each: (
                each.nodes[0].row.ticket is None,
                -self._priority(each.nodes),
                each.nodes[0].row.ticket or 0,
                each.nodes[0].order,
            )
        )
        moved: dict[Candidate, None] = {}
        for candidate in new:
            limits, size = self._limits.of(candidate.nodes[0]), len(candidate.nodes)
            if size > 1 and (least := min(each.limit or size for each in limits)) < size:
                denied += (
                    (node, f"its group needs {size} slots, and maxParallel is {least}") for node in candidate.nodes
                )
                for node in candidate.nodes:
                    del self.offered[node]
                continue
            self.offered |= dict.fromkeys(candidate.nodes, candidate)
            self._wait_at(limits[-1], candidate)
            moved[candidate] = None
            yield from self._release(limits[-1], moved)
            yield 0.2
        changed, self._limits.changed = self._limits.changed, {}
        for limit in changed:
            yield from self._release(limit, moved)
        return list(moved)

    def _release(self, limit: ParallelismLimit, moved: dict[Candidate, None]) -> Sliced[None]:
        """Lets all that fits through this limit and those around it, as far as the run's own."""
        while limit.outer:
            while limit.next():
                moved[candidate := self._pass(limit, math.inf)] = None
                self._wait_at(limit.outer, candidate)
                yield 0.2
            limit = limit.outer

    def _wait_at(self, limit: ParallelismLimit, candidate: Candidate) -> None:
        ticket, urgency = candidate.nodes[0].row.ticket, -self._priority(candidate.nodes)
        candidate.place = (1, urgency, next(self._places)) if ticket is None else (0, urgency, ticket)
        limit.wait(candidate)

    def _priority(self, members: tuple[NodeState, ...]) -> int:
        return max(priority_of(node, self._definition) for node in members)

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
        if candidate and candidate.limit and (holder := candidate.limit.holder):
            reason = WaitReason.FAN_OUT_MAX_PARALLEL if holder.fans_out else WaitReason.SUB_GRAPH_MAX_PARALLEL
        elif self._run_limit.limit is None or (self._run_limit.next() and not suspended):
            reason = WaitReason.READY
        else:
            reason = WaitReason.MAX_PARALLEL
        self._table.update(node, phase=NodePhase.PENDING, wait_reason=reason, ticket=None, queued_at=None)
        self._locks.stand_aside(node)

    def _room_for(self, candidate: Candidate, *, refilling: bool) -> float:
        """Returns how many of the candidate's items may be queued now."""
        first = candidate.nodes[0]
        return math.inf if first.row.ticket is not None or first.settings.workers else self._creates_ahead(refilling)

    def _creates_ahead(self, refilling: bool) -> float:
        """Returns how many more nodes may be queued before Jobs have been created. It refills once half are."""
        namespace_state = self._namespace_state
        if namespace_state.caps.hard or namespace_state.caps.hold:
            return math.inf
        uid, queue, counts = self._history.run.uid, namespace_state.queue, self._table.counts
        own = namespace_state.usage.launching(uid) + counts[NodePhase.QUEUED] - queue.for_workers[uid]
        everyone = namespace_state.usage.launching() + queue.size - queue.for_workers[None]
        if not (refilling or own <= _CREATES_AHEAD_PER_RUN / 2 or everyone <= _CREATES_AHEAD / 2):
            return 0
        return max(_CREATES_AHEAD_PER_RUN - own, _CREATES_AHEAD - everyone)

    def _occupy(self, node: NodeState, occupies: bool) -> None:
        for limit in self._limits.of(node):
            limit.count(node, occupies)

    def _join(self, members: tuple[NodeState, ...]) -> Sliced[str | None]:
        """Puts the nodes in the queue as one entry, or returns why no quota would ever admit them."""
        namespace_state, first = self._namespace_state, members[0]
        pods: list[PodRequests] = []
        for node in members:
            del self.offered[node]
            pods.append(demand(node))
            yield 0.4
        caps = namespace_state.caps
        begun = first.definition.group and first.group_leader in self.groups.begun
        ticket = FRONT if begun else first.row.ticket
        if ticket is None and caps.hard and (denial := caps.denial(caps.demand(pods))):
            return denial if len(members) == 1 else f"its group of {len(members)}: {denial}"
        claim = self._claims.of(first) if first.is_service else None
        if ticket is None and claim and (denial := claim.denial(caps)):
            return denial
        names = tuple(node.name for node in members)
        workers = worker_request(first, self._history.run, self._definition) if namespace_state.has_workers else None
        entry = namespace_state.queue.join(
            self._history.run,
            names,
            tuple(pods),
            namespace_state.now,
            ticket,
            first.length,
            claim,
            self._priority(members),
            workers,
            self.job_limit if self._table.is_large and not workers and ticket != FRONT else None,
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
                priority=entry.priority or None,
                queued_at=entry.since,
                admitted_at=None,
                **CLEARED_FIELDS | {"worker": True if entry.workers else None},
            )
            yield 0.6
        return None

    def _members_leaving(self, entry: Entry) -> list[NodeState]:
        members = [self._table[name] for name in entry.nodes]
        for node in members:
            del self.entries[node]
        return members
