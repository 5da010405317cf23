"""Moves the nodes of one run forward, deciding each as soon as its own dependencies are settled.

A frontier is built from nothing but rows and Jobs, when a run is loaded or its definition changes. After that, an event
or a control action costs in proportion to the nodes and edges that it touches.
"""

from collections.abc import Iterable, Mapping

from dagrun.api.base import format_duration
from dagrun.api.node_paths import item_path, parse_item
from dagrun.api.phases import NodePhase, NodeReason, WaitReason
from dagrun.api.rows import Rows
from dagrun.api.spec import FailurePolicy
from dagrun.definition.model import Definition
from dagrun.engine.namespace_state import NamespaceState
from dagrun.engine.nodes.admission import Admission
from dagrun.engine.nodes.expressions import Expressions
from dagrun.engine.nodes.fan_out_runner import FanOutRunner
from dagrun.engine.nodes.job_runner import JobRunner
from dagrun.engine.nodes.orphans import Orphans
from dagrun.engine.nodes.runner import Endings, Runner
from dagrun.engine.nodes.table import NodeState, NodeTable, earlier_attempts
from dagrun.engine.nodes.triggers import AFTER_FAILURE, skip_message, skip_reason, spared
from dagrun.engine.nodes.worklist import Worklist
from dagrun.engine.queueing.queue_order import Entry
from dagrun.engine.run.history import History, Mode
from dagrun.engine.timers import Subject
from dagrun.engine.work_budget import GLANCE, Sliced

# A group of up to this many starts within one pass, whatever is left of the budget.
_MEMBERS_AT_ONCE = 50


class Frontier:
    """Steps a run's nodes through their phases, under one definition."""

    def __init__(
        self,
        namespace_state: NamespaceState,
        history: History,
        definition: Definition,
        retired: Mapping[str, int],
        mode: Mode,
    ) -> None:
        self.definition = definition
        self.mode = mode
        self.table = table = NodeTable(retired)
        self.endings = Endings(namespace_state, history, table, definition.failure_policy is FailurePolicy.FAIL_FAST)
        self.expressions = Expressions(namespace_state, history.run, table, definition)
        self.admission = Admission(namespace_state, history, table, definition.max_parallel)
        self.job_runner = JobRunner(namespace_state, history, table, self.endings, self.admission, self.expressions)
        self.orphans = Orphans(namespace_state, history.run, table, self.job_runner)
        self._fan_out_runner = FanOutRunner(namespace_state, table, self.endings, self.job_runner)
        self._namespace_state = namespace_state
        self._history = history
        self._unsettled = len(definition.nodes)
        self._work = Worklist()
        self._undecided = Worklist()
        """The ready nodes that wait while another's expressions are evaluated off the event loop."""
        self._upstream_failed: dict[NodeState, None] = {}
        self._lingering: set[NodeState] = set()

    def build(self, rows: Rows) -> Sliced[None]:
        """Makes the nodes from their rows, and links them to their attempts."""
        yield from self.table.build(self.definition, rows)
        for path in list(self._namespace_state.usage.nodes_of(self._history.run.uid)):
            self.notice(path)
            yield 0.3
        for node in self.table:
            self._runner(node).restore(node)
            if node.row.attempt or node.phase is not NodePhase.PENDING or not node.unmet or self.mode.halt:
                self.touch(node)
            yield 0.2
        handlers = [node for node in self.table.declared.values() if node.definition.trigger in AFTER_FAILURE]
        while handlers:
            if not (node := handlers.pop()).before_handler:
                node.before_handler = True
                handlers += self.table.dependencies(node)
            yield GLANCE

    @property
    def complete(self) -> bool:
        """Returns whether every node has ended and is settled."""
        return self._unsettled == 0

    @property
    def busy(self) -> bool:
        """Returns whether `advance` has more to do without any further fact."""
        return self._has_steps or (not self.mode.suspended and self.admission.may_enqueue)

    def touch(self, node: NodeState) -> None:
        """Marks the node to be stepped by the next `advance`."""
        self._work.add(node)

    def notice(self, path: str) -> None:
        """Has the node at this path stepped, since one of its attempts has changed or its timer is due."""
        if node := self.single(path):
            self.touch(node)
        self.orphans.note(path, node)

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
            yield from self._skip_at_once((yield from self.admission.assemble()))
            joined, denied = yield from self.admission.enqueue(suspended=self.mode.suspended, whole=whole)
            for node, denial in denied:
                self.endings.fail(node, NodeReason.RESIDENCY_DENIED, denial)
                self.touch(node)
                yield 0.5
            for node in joined if self.mode.halt else ():
                self.touch(node)  # A spared node waits for a limited time, and needs its timer.
            if not self._has_steps and self._upstream_failed and self._quiet():
                yield from self._skip_at_once(list(self._upstream_failed))
            if not self._has_steps or (not whole and self._namespace_state.budget.exhausted):
                return

    def admit(self, entry: Entry) -> Sliced[None]:
        """Starts the nodes of a queue entry that got its slots."""
        members, owed = self.admission.admit(entry), 0.0
        if self.mode.halt and (rest := self._item_after(members[0])):
            self.touch(rest)  # Its timer was kept under the name of this item.
        for done, (node, requests) in enumerate(zip(members, entry.pods, strict=True), 1):
            self.job_runner.launch(node, requests)
            owed += 2 + sum(self._step(node))
            if done % _MEMBERS_AT_ONCE == 0:
                yield owed
                owed = 0
        self._namespace_state.budget.spend(owed)

    def stop_premature(self) -> Sliced[bool]:
        """Stops attempts that began on an upstream outcome which is lost, and returns whether there were any."""
        return self.orphans.stop_premature(self.admission.offered, self._upstream_failed)

    def retract(self, node: NodeState) -> None:
        """Has a node decided anew if it waits for a slot, together with its partners."""
        for member in self.admission.retract(node) if node in self.admission else ():
            self.touch(member)

    def take_back(self, node: NodeState) -> None:
        """Stops all that is under way for a node that is about to be reset."""
        self._runner(node).stop(node)
        self.retract(node)
        self.expressions.forget(node)
        self._upstream_failed.pop(node, None)
        self._lingering.discard(node)
        node.skip_at_once = False

    def reopen(self, node: NodeState) -> None:
        """Makes those who depend on the node wait for it again."""
        node.outcome = None
        if node.settled:
            self._set_settled(node, False)
        self.touch(node)

    def drop(self, item: NodeState) -> None:
        """Removes an item of a fan-out that starts over."""
        self.take_back(item)
        self.admission.forget(item)
        self.table.drop_item(item)
        self._work.discard(item)
        self._undecided.discard(item)
        if item.row.attempt:
            self.orphans.note(item.name, None)

    @property
    def _has_steps(self) -> bool:
        return bool(self._work or (self._undecided and not self.expressions.awaits_answer))

    def _next(self) -> NodeState:
        may_decide = self._undecided and not self.expressions.awaits_answer
        if may_decide and not (self._work and self._work.first().order < self._undecided.first().order):
            return self._undecided.pop()
        return self._work.pop()

    def _runner(self, node: NodeState) -> Runner:
        return self._fan_out_runner if node.fans_out else self.job_runner

    def _split(self, node: NodeState, length: int) -> NodeState:
        head = self.admission.split(node, length)
        self.touch(head)
        self._work.discard(node)  # It now comes later.
        self.touch(node)
        return head

    def _item_after(self, node: NodeState) -> NodeState | None:
        return node.parent and self.table.find(item_path(node.parent.name, node.order[-1] + 1))

    def _take_up_items(self, parent: NodeState) -> Sliced[None]:
        """Has a fan-out's new items stepped, and splits off those that have attempts already."""
        usage, run = self._namespace_state.usage, self._history.run
        for number in range((parent.row.items or 0) if usage.nodes_of(run.uid) else 0):
            if usage.of_node(run.uid, path := item_path(parent.name, number)):
                self.notice(path)
                yield 0.5
            yield GLANCE
        for item in parent.items or ():
            self._runner(item).restore(item)
            self.touch(item)
            yield 0.2

    def _quiet(self) -> bool:
        """Returns whether nothing is active or held back, so that nodes whose upstream failed may be skipped."""
        if self.mode.suspended or self.mode.frozen or self._halting() or self._lingering or self._undecided:
            return False
        return not (self.admission.holding or any(count for phase, count in self.table.counts.items() if phase.active))

    def _halting(self) -> bool:
        return self.endings.halt is not None and self.mode.halt is None

    def _step(self, node: NodeState) -> Sliced[None]:
        """Moves the node as far as it goes. Stepping a node that has nothing new is harmless."""
        while True:
            before = node.phase, node.row.attempt
            wake_at = yield from self._move(node)
            if (node.phase, node.row.attempt) == before:
                break
        self.admission.note_change(node)
        self._namespace_state.timers.set((Subject.NODE, self._history.run.uid, node.name), wake_at)
        yield 1

    def _move(self, node: NodeState) -> Sliced[float | None]:
        """Makes at most one transition, and returns when to look at the node again."""
        if node.phase.ended:
            return self._settle(node)
        runner, halt = self._runner(node), self.mode.halt
        wake_at = runner.observe(node)
        if halt and not node.phase.ended and not spared(node.definition.trigger, halt, self.mode.had_job):
            self.retract(node)
            runner.cancel(node, halt)
        elif node in self.admission:
            return self._wait_for_slot(node)
        elif node.phase is NodePhase.BACKOFF:
            return self._back_off(node)
        elif node.phase in (NodePhase.PENDING, NodePhase.QUEUED):
            yield from self._decide(node)
        return wake_at

    def _decide(self, node: NodeState) -> Sliced[None]:
        """Starts a node that has not begun, skips it, or sets why it waits."""
        if node.phase is NodePhase.PENDING and node.unmet:
            self.job_runner.stop_previous_attempt(node)
            return
        if self._runner(node).adopt(node):
            return
        if (node.parent or node).name in self.mode.frozen:
            self.table.update(
                node, phase=NodePhase.PENDING, wait_reason=WaitReason.AMENDMENT, ticket=None, queued_at=None
            )
        elif node.phase is NodePhase.QUEUED:
            self.admission.offer(node)
        elif node.resident:
            self.table.update(node, wait_reason=WaitReason.PREVIOUS_ATTEMPT)
            self.job_runner.stop_previous_attempt(node)
        elif node.parent or self._triggered(node):
            yield from self._start(node)

    def _triggered(self, node: NodeState) -> bool:
        dependencies = self.table.dependencies(node)
        self._namespace_state.budget.spend(2 * GLANCE * len(dependencies))
        reason = skip_reason(node.definition.trigger, dependencies)
        if reason is NodeReason.UPSTREAM_FAILED and (not (node.skip_at_once or node.before_handler) or self._halting()):
            self._upstream_failed[node] = None
            self.table.update(node, wait_reason=WaitReason.FAILED_DEPENDENCY)
        elif reason:
            self.endings.skip(node, reason, skip_message(reason, dependencies))
        return reason is None

    def _start(self, node: NodeState) -> Sliced[None]:
        """Evaluates the expressions of a node whose trigger is met, and hands it to its runner if it is to run."""
        if (decision := self.expressions.decide(node)) is None:
            self.table.update(node, wait_reason=None)
            self._undecided.add(node)
            return
        if decision.length < node.length:
            node = self._split(node, decision.length)
        if decision.failure:
            self.endings.fail(node, *decision.failure)
        elif decision.runs:
            yield from self._runner(node).start(node, decision)
            if node.items:
                yield from self._take_up_items(node)
        else:
            self.endings.skip(node, NodeReason.CONDITION_FALSE, "its condition is false")

    def _wait_for_slot(self, node: NodeState) -> float | None:
        if self.job_runner.may_adopt(node):
            self.retract(node)  # A create of a former leader has landed late.
            self._runner(node).adopt(node)
        if self.mode.halt is None or node not in self.admission.entries:
            return None
        deadline = max(node.row.queued_at or 0, self.mode.halted_at) + node.definition.start_timeout
        if self._namespace_state.now < deadline:
            return deadline
        message = f"got no slot within {format_duration(node.definition.start_timeout)} after the run had stopped"
        for member in self.admission.retract(node):
            self.endings.fail(member, NodeReason.START_TIMEOUT, message)
            self.touch(member)
        return None

    def _back_off(self, node: NodeState) -> float | None:
        if self._runner(node).adopt(node):
            return None
        self.job_runner.stop_previous_attempt(node)
        if node.row.retry_at is not None and self._namespace_state.now < node.row.retry_at:
            return node.row.retry_at
        if not node.resident:
            cleared = dict.fromkeys(("reason", "message", "retry_at", "finished_at"))
            self.table.update(node, phase=NodePhase.PENDING, earlier_attempts=earlier_attempts(node.row), **cleared)
        return None

    def _settle(self, node: NodeState) -> float | None:
        """Releases the dependents of an ended node, once its attempt has stopped or has had its time to stop."""
        self._runner(node).stop(node)
        self._upstream_failed.pop(node, None)
        if node.settled:
            return None
        if node.attempt and node.resident and not node.attempt.exited:
            stop_timeout = (node.row.finished_at or 0) + node.attempt.stop_timeout
            if self._namespace_state.now < stop_timeout:
                self._lingering.add(node)
                return stop_timeout
        self._lingering.discard(node)
        self._set_settled(node, True)
        return None

    def _set_settled(self, node: NodeState, settled: bool) -> None:
        node.settled, change = settled, -node.length if settled else node.length
        self._unsettled += 0 if node.parent else change
        self._namespace_state.budget.spend(GLANCE * len(node.dependents))
        for waiter in [node.parent] if node.parent else node.dependents:
            waiter.unmet += change
            if not waiter.unmet:
                self.touch(waiter)

    def _skip_at_once(self, nodes: Iterable[NodeState]) -> Sliced[None]:
        """Lets these nodes and their ancestors be skipped without waiting for the run to be quiet."""
        stack = list(nodes)
        while stack:
            node = stack.pop()
            if not (node.skip_at_once or node.settled):
                node.skip_at_once = True
                stack += self.table.dependencies(node)
                if node in self._upstream_failed:
                    self.touch(node)
            yield GLANCE
