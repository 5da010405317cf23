"""Moves the nodes of one run forward, deciding each as soon as its own dependencies are settled.

A frontier is built from nothing but rows and Jobs. A restart, a request, an amendment and a halt therefore all take the
same path: they build a new one. Between those, an event costs in proportion to the edges that it touches.
"""

import heapq
from collections.abc import Iterable, Mapping

from dagrun.api.base import format_duration
from dagrun.api.messages import counted, first_line
from dagrun.api.phases import NodePhase, NodeReason
from dagrun.api.spec import FailurePolicy
from dagrun.api.status import NodeStatus
from dagrun.definition.model import Definition
from dagrun.engine.namespace_state import NamespaceState
from dagrun.engine.nodes.admission import Admission
from dagrun.engine.nodes.inputs import Evaluator, NodeError
from dagrun.engine.nodes.job_runner import JobRunner
from dagrun.engine.nodes.orphans import Orphans
from dagrun.engine.nodes.table import NodeState, NodeTable, earlier_attempts
from dagrun.engine.nodes.triggers import AFTER_FAILURE, skip_message, skip_reason, spared
from dagrun.engine.queueing.queue import Entry
from dagrun.engine.run.history import History, Mode
from dagrun.engine.timers import Subject

# One pass does this much for one run before the others get their turn.
_STEPS_PER_PASS = 500
# In budgets of one expression. A new frontier steps every node, and puts off only evaluations.
_EVALUATING_PER_PASS = 0.1
_EVALUATING_AT_FIRST = 1.0


class Frontier:
    """Steps a run's nodes through their phases, under one definition and one mode."""

    def __init__(
        self,
        namespace_state: NamespaceState,
        history: History,
        definition: Definition,
        rows: Iterable[NodeStatus],
        retired: Mapping[str, int],
        mode: Mode,
    ) -> None:
        self.definition = definition
        self.mode = mode
        self.table = NodeTable(definition, rows, retired)
        self.evaluator = Evaluator(self.table, definition.params)
        self.admission = Admission(namespace_state, history, self.table, definition.max_parallel)
        self.job_runner = JobRunner(
            namespace_state, history, self.table, definition.failure_policy is FailurePolicy.FAIL_FAST
        )
        self.orphans = Orphans(namespace_state, history.run, self.table, self.job_runner)
        self.outdated = False
        """A Job has appeared for a node that waits for a slot; a new frontier will adopt it."""
        self._namespace_state = namespace_state
        self._history = history
        self._had_job = history.had_job or namespace_state.usage.count(history.run.uid) > 0
        self._unsettled = len(self.table.declared)
        self._work: list[tuple[tuple[int, int], NodeState]] = []
        self._touched: set[NodeState] = set()
        self._allowance = 0.0
        self._put_off: list[NodeState] = []
        self._upstream_failed: dict[NodeState, None] = {}
        self._lingering: set[NodeState] = set()
        for node in self.table:
            self.job_runner.attach(node)
            self.touch(node)
        self._mark_awaited(node for node in self.table.declared.values() if node.definition.trigger in AFTER_FAILURE)

    @property
    def complete(self) -> bool:
        """Returns whether every node has ended and is settled."""
        return self._unsettled == 0

    @property
    def busy(self) -> bool:
        """Returns whether nodes still wait to be stepped."""
        return bool(self._work)

    def touch(self, node: NodeState) -> None:
        """Marks the node to be stepped by the next `advance`."""
        if node not in self._touched:
            self._touched.add(node)
            heapq.heappush(self._work, (node.order, node))

    def advance(self, *, whole: bool = False) -> None:
        """Decides what can be decided, up to a budget unless `whole`, and queues the nodes that are ready."""
        steps = 0
        self._allowance = self.evaluator.tally.spent + (_EVALUATING_AT_FIRST if whole else _EVALUATING_PER_PASS)
        while True:
            while self._work and (whole or (steps < _STEPS_PER_PASS and not self._put_off)):
                steps += 1
                node = heapq.heappop(self._work)[1]
                self._touched.remove(node)
                self._step(node)
            while self._put_off:
                self.touch(self._put_off.pop())
            spent = self.busy
            self._mark_awaited(self.admission.assemble())
            for node, denial in self.admission.enqueue(self.mode.suspended):
                self.job_runner.fail(node, NodeReason.RESIDENCY_DENIED, denial)
                self.touch(node)
            for node in self.admission.take_joined():
                if self.mode.halt:
                    self.touch(node)  # A spared node waits for a limited time, and needs its timer.
            if not self._work and self._upstream_failed and self._quiet():
                upstream_failed, self._upstream_failed = self._upstream_failed, {}
                for node in upstream_failed:
                    node.skip_at_once = True
                    self.touch(node)
            if spent or not self._work:
                return

    def admit(self, entry: Entry) -> None:
        """Starts the nodes of a queue entry that got its slots."""
        for node in self.admission.admit(entry):
            self._step(node)

    def stop_premature(self) -> bool:
        """Stops attempts that began on an upstream outcome which is lost, and returns whether there were any."""
        return self.orphans.stop_premature(self.admission.offered, self._upstream_failed)

    def _quiet(self) -> bool:
        """Returns whether nothing is active or held back, so that nodes whose upstream failed may be skipped."""
        if self.mode.suspended or self.mode.frozen or self._halting() or self._lingering or self.admission.holding:
            return False
        return not any(count for phase, count in self.table.counts.items() if phase.active)

    def _halting(self) -> bool:
        return self.job_runner.halt is not None and self.mode.halt is None

    def _step(self, node: NodeState) -> None:
        """Moves the node as far as it goes. Stepping a node that has nothing new is harmless."""
        while True:
            before = node.phase, node.row.attempt
            wake_at = self._move(node)
            if (node.phase, node.row.attempt) == before:
                break
        self.admission.note_change(node)
        self._namespace_state.timers.set((Subject.NODE, self._history.run.uid, node.name), wake_at)

    def _move(self, node: NodeState) -> float | None:
        """Makes at most one transition, and returns when to look at the node again."""
        halt = self.mode.halt
        if node.phase.ended:
            return self._settle(node)
        if node.items is not None:
            self._gather(node, node.items)
            return None
        wake_at = self.job_runner.follow(node) if node.attempt and node.attempt.followed else None
        if halt and not node.phase.ended and not spared(node.definition.trigger, halt, self._had_job):
            self.job_runner.cancel(node, halt)
        elif node in self.admission.offered or node in self.admission.entries:
            return self._wait_for_slot(node)
        elif node.phase is NodePhase.BACKOFF:
            return self._back_off(node)
        elif node.phase in (NodePhase.PENDING, NodePhase.QUEUED):
            self._decide(node)
        return wake_at

    def _decide(self, node: NodeState) -> None:
        if node.phase is NodePhase.PENDING and node.unmet:
            self.job_runner.stop_previous_attempt(node)
            return
        if not node.fans_out and self._adopt(node):
            return
        if (node.parent or node).name in self.mode.frozen:
            self.table.update(node, phase=NodePhase.PENDING, ticket=None, queued_at=None)
        elif node.phase is NodePhase.QUEUED:
            self.admission.offer(node)
        elif node.resident:
            self.job_runner.stop_previous_attempt(node)
        elif node.parent or self._triggered(node):
            try:
                self._prepare(node)
            except NodeError as error:
                self.job_runner.fail(node, error.reason, str(error))

    def _triggered(self, node: NodeState) -> bool:
        dependencies = self.table.dependencies(node)
        reason = skip_reason(node.definition.trigger, dependencies)
        if reason is NodeReason.UPSTREAM_FAILED and (not node.skip_at_once or self._halting()):
            self._upstream_failed[node] = None
        elif reason:
            self._upstream_failed.pop(node, None)
            self._skip(node, reason, skip_message(reason, dependencies))
        return reason is None

    def _prepare(self, node: NodeState) -> None:
        if self.evaluator.tally.spent >= self._allowance:
            self._put_off.append(node)
        elif not self.evaluator.holds(node):
            self._skip(node, NodeReason.CONDITION_FALSE, "its condition is false")
        elif node.fans_out:
            count = len(self.evaluator.items(node))
            self.table.update(node, phase=NodePhase.RUNNING, items=count, started_at=self._namespace_state.now)
            for item in self.table.expand(node, count, {}):
                self.job_runner.attach(item)
                self.touch(item)
        else:
            # A bad input fails before the node waits for a slot. For items that would double a large fan-out's cost.
            if node.parent is None:
                self.evaluator.inputs(node)
            self.admission.offer(node)

    def _adopt(self, node: NodeState) -> bool:
        later = self.job_runner.later(node)
        if not later or skip_reason(node.definition.trigger, self.table.dependencies(node)):
            return False
        self.job_runner.adopt(node, later[0])
        self.admission.note_adopted(node)
        return True

    def _wait_for_slot(self, node: NodeState) -> float | None:
        self.outdated |= bool(self.job_runner.later(node))
        if self.mode.halt is None or node not in self.admission.entries:
            return None
        deadline = max(node.row.queued_at or 0, self.mode.halted_at) + node.definition.start_timeout
        if self._namespace_state.now < deadline:
            return deadline
        message = f"got no slot within {format_duration(node.definition.start_timeout)} after the run had stopped"
        for member in self.admission.withdraw(node):
            self.job_runner.fail(member, NodeReason.START_TIMEOUT, message)
            self.touch(member)
        return None

    def _back_off(self, node: NodeState) -> float | None:
        if self._adopt(node):
            return None
        self.job_runner.stop_previous_attempt(node)
        if node.row.retry_at is not None and self._namespace_state.now < node.row.retry_at:
            return node.row.retry_at
        if not node.resident:
            cleared = dict.fromkeys(("reason", "message", "retry_at", "finished_at"))
            self.table.update(node, phase=NodePhase.PENDING, earlier_attempts=earlier_attempts(node.row), **cleared)
        return None

    def _skip(self, node: NodeState, reason: NodeReason, message: str) -> None:
        self.table.update(
            node, phase=NodePhase.SKIPPED, reason=reason, message=message, finished_at=self._namespace_state.now
        )

    def _gather(self, parent: NodeState, items: list[NodeState]) -> None:
        """Ends a fan-out once all its items are settled, with a phase that follows from theirs."""
        if parent.unmet:
            return
        failed = [item for item in items if item.phase is NodePhase.FAILED]
        cancelled = next((item for item in items if item.phase is NodePhase.CANCELLED), None)
        self.table.update(parent, finished_at=self._namespace_state.now)
        if cancelled and not (failed and failed[0].fails_run):
            self.table.update(parent, phase=cancelled.phase, reason=cancelled.row.reason, message=cancelled.row.message)
        elif failed:
            first = failed[0].row
            message = (
                f"{len(failed)} of {counted(len(items), 'item')} failed; {first.name}: {first_line(first.message)}"
            )
            self.table.update(parent, phase=NodePhase.FAILED, reason=first.reason, message=message)
        else:
            self.table.update(parent, phase=NodePhase.SUCCEEDED)

    def _settle(self, node: NodeState) -> float | None:
        """Releases the dependents of an ended node, once its attempt has stopped or has had its time to stop."""
        self.job_runner.stop_attempts(node)
        if node.settled:
            return None
        if node.attempt and node.resident and not node.attempt.exited:
            stop_timeout = (node.row.finished_at or 0) + node.attempt.stop_timeout
            if self._namespace_state.now < stop_timeout:
                self._lingering.add(node)
                return stop_timeout
        self._lingering.discard(node)
        node.settled = True
        self._unsettled -= node.parent is None
        for waiter in [node.parent] if node.parent else node.dependents:
            waiter.unmet -= 1
            if not waiter.unmet:
                self.touch(waiter)
        return None

    def _mark_awaited(self, nodes: Iterable[NodeState]) -> None:
        """Lets these nodes and their ancestors be skipped without waiting for the run to be quiet."""
        stack = list(nodes)
        while stack:
            node = stack.pop()
            if not (node.skip_at_once or node.settled):
                node.skip_at_once = True
                stack += self.table.dependencies(node)
                if node in self._upstream_failed:
                    self.touch(node)
