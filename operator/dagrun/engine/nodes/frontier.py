"""Moves the nodes of one run forward, deciding each as soon as its own dependencies are settled.

A frontier is built from nothing but rows and Jobs, when a run is loaded or its definition changes. After that, an event
or a control action costs in proportion to the nodes and edges that it touches.
"""

from collections.abc import Mapping

from dagrun.api.names import WORKER
from dagrun.api.node_paths import item_path, parse_item
from dagrun.api.phases import NodeKind, NodePhase, NodeReason, WaitReason
from dagrun.api.rows import Rows
from dagrun.definition.model import Definition
from dagrun.engine.facts import StopCause
from dagrun.engine.locks.claims import RUN_PATH
from dagrun.engine.namespace_state import NamespaceState
from dagrun.engine.nodes.admission import Admission
from dagrun.engine.nodes.cache_gate import CacheGate
from dagrun.engine.nodes.fan_out_runner import FanOutRunner
from dagrun.engine.nodes.item_pacing import ItemPacing
from dagrun.engine.nodes.job_runner import JobRunner
from dagrun.engine.nodes.node_state import NodeState, earlier_attempts
from dagrun.engine.nodes.orphans import Orphans
from dagrun.engine.nodes.packing import Packing
from dagrun.engine.nodes.reset import Reset
from dagrun.engine.nodes.retry import RetryPolicy
from dagrun.engine.nodes.runner import Runner, RunNodes
from dagrun.engine.nodes.service_runner import ServiceRunner, failed_service, services_of
from dagrun.engine.nodes.skips import Skips
from dagrun.engine.nodes.sub_graph_runner import SubGraphRunner
from dagrun.engine.nodes.triggers import spared
from dagrun.engine.nodes.wait_limits import WaitLimits
from dagrun.engine.nodes.wait_runner import WaitRunner
from dagrun.engine.queueing.queue_order import Entry
from dagrun.engine.run.history import History, Mode
from dagrun.engine.timers import Subject
from dagrun.engine.work_budget import GLANCE, Sliced

# A group of up to this many starts within one pass, whatever is left of the budget.
_MEMBERS_AT_ONCE = 50


class Frontier:
    """Steps a run's nodes through their phases, under one definition."""

    def __init__(
        self, namespace_state: NamespaceState, history: History, definition: Definition, retired: Mapping[str, int]
    ) -> None:
        nodes = RunNodes(namespace_state, history, definition, retired)
        retry_policy = RetryPolicy(nodes.table, nodes.endings, nodes.expressions)
        self.definition = definition
        self.table, self.endings, self.expressions = nodes.table, nodes.endings, nodes.expressions
        self.locks = nodes.locks
        self.admission = Admission(nodes)
        self.cache = CacheGate(nodes)
        self.packing = Packing(nodes, self.admission)
        self.job_runner = JobRunner(nodes, self.admission, retry_policy)
        self.sub_graph_runner = SubGraphRunner(nodes, self.job_runner, retry_policy)
        self.wait_runner = WaitRunner(nodes, self.job_runner)
        self.service_runner = ServiceRunner(nodes, self.job_runner)
        self.orphans = Orphans(nodes, self.job_runner)
        self._fan_out_runner = FanOutRunner(nodes, self.job_runner)
        self._runners: dict[NodeKind | None, Runner] = {
            None: self.job_runner,
            NodeKind.SUB_GRAPH: self.sub_graph_runner,
            NodeKind.APPROVAL: self.wait_runner,
            NodeKind.WAIT: self.wait_runner,
            NodeKind.SERVICE: self.service_runner,
        }
        self._nodes = nodes
        self._namespace_state = namespace_state
        self._history = history
        self._work = nodes.settling.work
        self._skips = Skips(nodes)
        self._pacing = ItemPacing(self.admission, nodes.settling)
        self._wait_limits = WaitLimits(nodes, self.admission)
        self._lingering: set[NodeState] = set()

    def build(self, rows: Rows) -> Sliced[None]:
        """Makes the nodes from their rows, and links them to their attempts."""
        yield from self.table.build(rows)
        for path in list(self._namespace_state.usage.nodes_of(self._history.run.uid)):
            self.notice(path)
            yield 0.3
        claims = self._namespace_state.locks.of_run(self._history.run.uid)
        outdated = {path: claim for path, claim in claims.items() if path != RUN_PATH}
        for node in self.table:
            self._runner(node).restore(node)
            if self.locks.in_use and self.locks.restore(node):
                outdated.pop(node.name, None)
            if node.row.attempt or node.phase is not NodePhase.PENDING or not node.unmet or self._stop_cause(node):
                self.touch(node)
            yield 0.2
        for claim in outdated.values():
            self._namespace_state.locks.release(claim)

    @property
    def mode(self) -> Mode:
        return self._history.mode

    @property
    def reset(self) -> Reset:
        return Reset(self._nodes, self.admission, self.orphans, self._take_back)

    @property
    def complete(self) -> bool:
        """Returns whether every node has ended and is settled."""
        return self.table.root.unsettled == 0

    @property
    def busy(self) -> bool:
        """Returns whether `advance` has more to do without any further fact."""
        return self._has_steps or (not self.mode.suspended and self.admission.may_enqueue)

    def touch(self, node: NodeState) -> None:
        """Marks the node to be stepped by the next `advance`."""
        self._work.add(node)

    def notice(self, path: str) -> None:
        """Has the node at this path stepped, since one of its attempts has changed or its timer is due."""
        node = self.table.find(path)
        if path == WORKER or (node and node.packed):
            return
        if node := self.single(path) if node and node.length > 1 else node:
            self.touch(node)
        self.orphans.note(path, node)

    def notice_lock(self, path: str) -> Sliced[None]:
        """Has the nodes stepped that a changed claim concerns. Under a lock that was taken back, none stays queued."""
        node, claim = self.table.find(path), self._namespace_state.locks.of_run(self._history.run.uid).get(path)
        if node:
            self.touch(node)
        if claim and claim.holds:
            self.locks.touch_held_back()
        elif claim and (node is None or node.phase.active):
            for each in [*self.admission.entries, *self.admission.offered]:
                if each is node or self.locks.lacking_around(each) is not None:
                    self.retract(each)
                yield GLANCE
        yield 0.2

    def single(self, path: str) -> NodeState | None:
        """Returns the node at this path. An item is split off its range first."""
        node = self.table.find(path)
        if node is None or node.length == 1 or (item := parse_item(path)) is None:
            return node
        if before := item.number - node.order[-1]:
            self._split(node, before)
        return self._split(node, 1) if node.length > 1 else node

    def advance(self, *, whole: bool = False) -> Sliced[None]:
        """Decides what can be decided, until the budget is exhausted unless `whole`, and queues the ready nodes."""
        while True:
            while self._has_steps:
                yield from self._step(self._next())
                if not whole and self._namespace_state.budget.exhausted:
                    break
            yield from self._skips.hasten((yield from self.admission.assemble()))
            joined, denied = yield from self.admission.enqueue(suspended=self.mode.suspended, whole=whole)
            for node, denial in denied:
                self.endings.fail(node, NodeReason.RESIDENCY_DENIED, denial)
                self.touch(node)
                yield 0.5
            for node in filter(self._wait_limits.apply_to, joined):
                self.touch(node)  # It needs its timer.
            if not self._has_steps and self._skips.put_off and self._quiet():
                yield from self._skips.hasten(list(self._skips.put_off))
            if not self._has_steps or (not whole and self._namespace_state.budget.exhausted):
                return

    def admit(self, entry: Entry) -> Sliced[None]:
        """Starts the nodes of a queue entry that got its slots."""
        members, owed = self.admission.admit(entry), 0.0
        if self._wait_limits.apply_to(members[0]) and (rest := self._item_after(members[0])):
            self.touch(rest)  # Its timer was kept under the name of this item.
        for done, (node, requests) in enumerate(zip(members, entry.pods, strict=True), 1):
            if not node.definition.may_cache or self.cache.may_launch(node):
                self.job_runner.launch(node, requests, entry.workers)
            else:
                self._hold(node, WaitReason.CACHE)
            owed += 2 + sum(self._step(node))
            if done % _MEMBERS_AT_ONCE == 0:
                yield owed
                owed = 0
        self._namespace_state.budget.spend(owed)

    def stop_premature(self) -> Sliced[bool]:
        """Stops attempts that began on an upstream outcome which is lost, and returns whether there were any."""
        return self.orphans.stop_premature(self.admission.offered, self._skips.put_off)

    def retract(self, node: NodeState) -> None:
        """Has a node decided anew if it waits for a slot, together with its partners."""
        for member in self.admission.retract(node) if node in self.admission else ():
            self.touch(member)

    def _take_back(self, node: NodeState) -> None:
        """Stops all that is under way for a node that is about to be reset."""
        self._runner(node).stop(node)
        self.retract(node)
        self.locks.forget(node)
        self.cache.forget(node)
        self.expressions.forget(node)
        self._skips.put_off.pop(node, None)
        self._pacing.behind_backlog.discard(node)
        self._lingering.discard(node)
        node.skip_now = False

    @property
    def _has_steps(self) -> bool:
        may_decide = self.expressions.undecided and not self.expressions.awaits_answer
        return bool(self._work or may_decide or self._pacing.may_release or self.cache.may_release)

    def _next(self) -> NodeState:
        undecided = self.expressions.undecided
        may_decide = undecided and not self.expressions.awaits_answer
        if may_decide and not (self._work and self._work.first().order < undecided.first().order):
            return undecided.pop()
        held_back = self.cache.backlog if self.cache.may_release else self._pacing.behind_backlog
        return (self._work or held_back).pop()

    def _runner(self, node: NodeState) -> Runner:
        return self._fan_out_runner if node.fans_out else self._runners[node.definition.kind]

    def _split(self, node: NodeState, length: int) -> NodeState:
        head = self.admission.split(node, length)
        self.touch(head)
        self._work.discard(node)  # It now comes later.
        self.touch(node)
        return head

    def _item_after(self, node: NodeState) -> NodeState | None:
        return node.parent and self.table.find(item_path(node.parent.name, node.order[-1] + 1))

    def _take_up(self, container: NodeState) -> Sliced[None]:
        """Has new items or inner nodes stepped, and notices those that have attempts already."""
        usage, run = self._namespace_state.usage, self._history.run
        items = (item_path(container.name, number) for number in range(container.row.items or 0))
        paths = [each.name for each in container.parts] if container.inner else items
        for path in paths if usage.nodes_of(run.uid) else ():
            if usage.of_node(run.uid, path):
                self.notice(path)
                yield 0.5
            yield GLANCE
        for node in container.parts:
            self._runner(node).restore(node)
            if not node.unmet:
                self.touch(node)
            yield 0.2

    def _quiet(self) -> bool:
        """Returns whether nothing is active or held back, so that nodes whose upstream failed may be skipped."""
        if self.mode.suspended or self.mode.frozen or self._nodes.halting or self._lingering:
            return False
        if self.expressions.undecided or self.admission.holding or self.table.by_phase[NodePhase.BACKOFF]:
            return False
        if self.cache.holding or any(self.locks.waiters()):
            return False
        return not any(count for phase, count in self.table.counts.items() if phase.active)

    def _step(self, node: NodeState) -> Sliced[None]:
        """Moves the node as far as it goes. Stepping a node that has nothing new is harmless."""
        while True:
            before = node.phase, node.row.attempt
            wake_at = yield from self._move(node)
            if (node.phase, node.row.attempt) == before:
                break
        self.admission.note_change(node)
        if node.definition.may_cache and node.phase not in (NodePhase.PENDING, NodePhase.QUEUED):
            self.cache.forget(node)
        self._namespace_state.timers.set((Subject.NODE, self._history.run.uid, node.name), wake_at)
        yield 1

    def _move(self, node: NodeState) -> Sliced[float | None]:
        """Makes at most one transition, and returns when to look at the node again."""
        if node.phase.ended:
            return (yield from self._settle(node))
        runner = self._runner(node)
        wake_at = runner.observe(node)
        if node.phase.ended:
            return None
        if cause := self._stop_cause(node):
            self.retract(node)
            runner.cancel(node, cause)
        elif (service := failed_service(node)) and self._is_under_way(node):
            self.retract(node)
            self.service_runner.fail_user(node, service)
        elif node in self.admission:
            return self._wait_for_slot(node)
        elif (claim := self.locks.waiting_claim(node)) and self._only_lacks_lock(node):
            return self._wait_limits.for_lock(node, claim)
        elif node.phase is NodePhase.BACKOFF:
            return (yield from self._back_off(node))
        elif node.phase in (NodePhase.PENDING, NodePhase.QUEUED):
            yield from self._decide(node)
        return wake_at

    def _stop_cause(self, node: NodeState) -> StopCause | None:
        """Returns why the node is to be cancelled, if it is."""
        halt = self.mode.halt
        if halt and not (spared(node, halt, self.mode.had_job) and self.locks.lacking_around(node) is None):
            return StopCause(halt.value)
        return StopCause.SUB_GRAPH_TIMEOUT if self.sub_graph_runner.has_timed_out(node) else None

    def _only_lacks_lock(self, node: NodeState) -> bool:
        is_held_back = self.mode.suspended or (self.mode.frozen and self._is_frozen(node))
        waits = node.phase is NodePhase.PENDING and node.row.wait_reason is WaitReason.LOCK
        return waits and not (is_held_back or self.job_runner.may_adopt(node))

    def _is_under_way(self, node: NodeState) -> bool:
        return not node.is_container and (node.phase.active or node in self.admission)

    def _decide(self, node: NodeState) -> Sliced[None]:
        """Starts a node that has not begun, skips it, or sets why it waits."""
        if node.phase is NodePhase.PENDING and node.unmet:
            self.job_runner.stop_previous_attempt(node)
        elif self._runner(node).adopt(node):
            return
        elif self.mode.frozen and self._is_frozen(node):
            self._hold(node, WaitReason.AMENDMENT)
        elif self.locks.in_use and (reason := self.locks.hold(node)):
            self._hold(node, reason)
        elif node.phase is NodePhase.QUEUED:
            if (yield from self._services_are_up(node)):
                self.admission.offer(node)
        elif node.resident:
            self._hold(node, WaitReason.PREVIOUS_ATTEMPT)
            self.job_runner.stop_previous_attempt(node)
        elif node.graph.owner and any(each.phase is NodePhase.PENDING for each in node.containers()):
            self._hold(node, WaitReason.SUB_GRAPH)
        elif reason := self._pacing.hold(node):
            self._hold(node, reason)
        elif (node.parent or self._skips.is_triggered(node)) and (yield from self._services_are_up(node)):
            yield from self._start(node)

    def _hold(self, node: NodeState, reason: WaitReason | None) -> None:
        self.table.update(node, phase=NodePhase.PENDING, wait_reason=reason, ticket=None, queued_at=None)

    def _is_frozen(self, node: NodeState) -> bool:
        """Returns whether an amendment is about to change the node. No sub-graph is expanded meanwhile."""
        return node.is_sub_graph or any(each.name in self.mode.frozen for each in (node, *node.containers()))

    def _services_are_up(self, node: NodeState) -> Sliced[bool]:
        """Returns whether the node may start as far as its services go, and starts those again that were stopped."""
        if not (node.definition.services or node.graph.within_services):
            return True
        if service := None if node.inner else failed_service(node):
            self.service_runner.fail_user(node, service)
            return False
        services = list(services_of(node))
        for stopped in (each for each in services if each.phase is NodePhase.SUCCEEDED):
            yield from self.reset.start_over(stopped)
            self._history.write_barrier += 1
        if awaited := any(not (each.phase.ended or each.phase is NodePhase.RUNNING) for each in services):
            self._hold(node, WaitReason.SERVICE)
        return not awaited

    def _start(self, node: NodeState) -> Sliced[None]:
        """Evaluates the expressions of a node whose trigger is met, and hands it to its runner if it is to run."""
        may_cache = node.definition.may_cache and not node.fans_out
        reason = self.cache.hold(node) if may_cache else None
        if reason or (decision := self.expressions.before_start(node)) is None:
            self._hold(node, reason)
            return
        if (length := 1 if decision.runs and node.definition.may_lock else decision.length) < node.length:
            node = self._split(node, length)
        self.table.update(node, computed=decision.computed)
        if decision.failure:
            self.endings.fail(node, *decision.failure)
        elif not decision.runs:
            self.endings.skip(node, NodeReason.CONDITION_FALSE, "its condition is false")
        elif (not may_cache or self.cache.lets_run(node)) and self.locks.may_start(node):
            is_new = node.inner is None
            yield from self._runner(node).start(node, decision)
            if is_new and (node.items or node.inner):
                yield from self._take_up(node)

    def _wait_for_slot(self, node: NodeState) -> float | None:
        if self.job_runner.may_adopt(node):
            self.retract(node)  # A create of a former leader has landed late.
            self._runner(node).adopt(node)
        return self._wait_limits.for_slot(node)

    def _back_off(self, node: NodeState) -> Sliced[float | None]:
        if self._runner(node).adopt(node):
            return None
        self.job_runner.stop_previous_attempt(node)
        if node.row.retry_at is not None and self._namespace_state.now < node.row.retry_at:
            return node.row.retry_at
        if not node.resident:
            cleared = dict.fromkeys(("reason", "message", "exit_code", "retry_at", "finished_at"))
            self.table.update(node, phase=NodePhase.PENDING, earlier_attempts=earlier_attempts(node.row), **cleared)
            for part in node.parts:
                yield from self.reset.start_over(part)
            self._history.write_barrier += node.inner is not None
        return None

    def _settle(self, node: NodeState) -> Sliced[float | None]:
        """Releases the dependents of an ended node, once its attempt has stopped or has had its time to stop."""
        self._runner(node).stop(node)
        self._skips.put_off.pop(node, None)
        if node.settled:
            return None
        if node.inner and (node.phase is NodePhase.SKIPPED or node.row.started_at is None):
            yield from self.reset.drop_contents(node)  # It was reopened, and did not start again.
        if node.attempt and node.resident and not node.attempt.exited:
            stop_timeout = (node.row.finished_at or 0) + node.attempt.stop_timeout
            if self._namespace_state.now < stop_timeout:
                self._lingering.add(node)
                return stop_timeout
        self._lingering.discard(node)
        self._nodes.settling.set_settled(node, True)
        self.packing.note_settled(node)
        return None
