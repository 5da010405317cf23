"""Suspends, cancels, tunes and reopens a run that has nodes of its own, and keeps the clock of its timeout.

Each action touches only the nodes that it concerns. Only a changed definition builds the nodes anew.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from dagrun.api.phases import Halt, NodePhase, WaitReason
from dagrun.api.rows import Rows
from dagrun.api.status import LockStatus, StoredState
from dagrun.definition.model import Definition
from dagrun.engine.namespace_state import NamespaceState
from dagrun.engine.nodes.frontier import Frontier
from dagrun.engine.nodes.node_state import NodeState, with_contents
from dagrun.engine.nodes.table import NodeTable
from dagrun.engine.run.history import History, Mode
from dagrun.engine.run.run_lock import RunLock
from dagrun.engine.run.tuning import to_decide_anew
from dagrun.engine.work_budget import GLANCE, Sliced


class RunControls:
    """Owns a run's frontier, and changes its mode or its definition."""

    def __init__(
        self,
        namespace_state: NamespaceState,
        history: History,
        definition: Definition,
        retired: Mapping[str, int],
        state: StoredState,
        lock: LockStatus | None = None,
    ) -> None:
        self.lock = RunLock(namespace_state, history, lock)
        self.clock_started_at = state.clock_started_at or namespace_state.now
        self.suspended_at = state.suspended_at
        self._namespace_state = namespace_state
        self._history = history
        history.mode = Mode(state.suspended_at is not None, state.halt, state.halted_at or 0.0, self._has_job)
        history.mode = replace(history.mode, superseded_by=state.superseded_by)
        self.frontier = Frontier(namespace_state, history, definition, retired)

    @property
    def table(self) -> NodeTable:
        return self.frontier.table

    @property
    def mode(self) -> Mode:
        return self._history.mode

    @property
    def deadline(self) -> float | None:
        """Returns when the run times out, or None if it has no timeout or is halted or suspended."""
        timeout = self.frontier.definition.timeout
        if timeout is None or self.mode.halt or self.mode.suspended:
            return None
        return self.clock_started_at + timeout

    @property
    def over(self) -> bool:
        """Returns whether the run may end.

        Every node must be settled, and a cancelled run's containers must also have stopped.
        """
        stopping = (
            self.mode.halt and self.mode.halt.cancels and self._namespace_state.usage.count(self._history.run.uid)
        )
        return self.frontier.complete and not stopping

    def build(self, rows: Rows) -> Sliced[None]:
        """Makes the nodes. With stored rows or Jobs, it puts back the queue's entries and adopts every Job."""
        self._ask_for_lock()
        yield from self.frontier.build(rows)
        yield from self.frontier.advance(whole=bool(rows.ranges) or self._history.had_job)

    def advance(self) -> Sliced[None]:
        """Advances the frontier, and halts the run if a node's ending or the run's timeout calls for it."""
        yield from self.frontier.advance()
        yield from self._apply_pending_halt()
        if self.deadline is not None and self._namespace_state.now >= self.deadline:
            yield from self.halt(Halt.RUN_TIMEOUT)
        if self.frontier.complete:
            yield from self.frontier.orphans.stop_nodeless()

    def suspend(self, suspended: bool) -> Sliced[None]:
        """Suspends or resumes the run. Time spent suspended does not count towards its timeout."""
        frontier, now = self.frontier, self._namespace_state.now
        if suspended == self.mode.suspended:
            return
        if self.suspended_at is not None:
            self.clock_started_at += now - self.suspended_at
            frontier.sub_graph_runner.resume(self.suspended_at)
        self.suspended_at = now if suspended else None
        self._history.mode = replace(self.mode, suspended=suspended)
        self._ask_for_lock()
        if suspended:
            yield from frontier.admission.suspend()
            yield from frontier.locks.touch_waiters()
        else:
            frontier.admission.resume()
        yield from frontier.advance(whole=True)

    def halt(self, halt: Halt) -> Sliced[None]:
        """Cancels the nodes that have not ended, except those that the halt spares.

        Only a cancel overrides a halt that is under way.
        """
        overrides = self.mode.halt is None or (halt.cancels and not self.mode.halt.cancels)
        if overrides and (unended := self.table.unended()):
            self._set_halt(halt)
            for node in unended:
                self.frontier.touch(node)
                yield GLANCE
            yield from self.frontier.advance(whole=True)

    def halt_if_superseded(self) -> Sliced[bool]:
        """Halts the run if a later one has asked for its lock with `policy: Replace`, and returns whether it did."""
        claim, halt = self.lock.claim, self.mode.halt
        if claim is None or claim.superseded_by is None or (halt and halt.cancels) or self.frontier.complete:
            return False
        self._history.mode = replace(self.mode, superseded_by=claim.superseded_by)
        yield from self.halt(Halt.SUPERSEDED)
        return True

    def freeze(self, names: frozenset[str]) -> Sliced[None]:
        """Keeps the named nodes from starting while an amendment waits to change them."""
        frontier = self.frontier
        if not (changed := names ^ self.mode.frozen):
            return
        self._history.mode = replace(self.mode, frozen=names)
        held = [node for node in self.table.by_phase[NodePhase.PENDING] if node.row.wait_reason is WaitReason.AMENDMENT]
        for node in dict.fromkeys([*with_contents(filter(None, map(self.table.find, sorted(changed)))), *held]):
            frontier.retract(node)
            frontier.touch(node)
            yield 0.3
        yield from frontier.advance(whole=True)

    def tune(self, definition: Definition) -> Sliced[None]:
        """Switches to an edited definition. Nodes keep their rows, and with them their places in the queue."""
        old, namespace_state, uid = self.frontier, self._namespace_state, self._history.run.uid
        for node in (yield from to_decide_anew(old, definition, namespace_state.caps)):
            old.table.update(node, phase=NodePhase.PENDING, ticket=None, queued_at=None)
            yield 0.3
        if old.admission.entries or uid in namespace_state.queue.service_room.granted:
            namespace_state.unsettled_claims.add(uid)
        namespace_state.queue.leave_all(uid)
        self.frontier = Frontier(namespace_state, self._history, definition, old.table.retired)
        self.frontier.endings.halt = old.endings.halt
        rows = old.table.rows()
        old.table.release()
        self._ask_for_lock()
        yield from self.frontier.build(rows)
        yield from self.frontier.advance(whole=True)

    def reopen(
        self,
        nodes: Collection[NodeState],
        containers: Iterable[NodeState],
        definition: Definition | None,
        *,
        reset_clock: bool,
    ) -> Sliced[None]:
        """Stops the attempts of these nodes, resets the nodes so that they run again, and lifts any halt."""
        frontier = self.frontier
        yield from frontier.orphans.stop_nodeless()
        yield from frontier.reset.run_again(nodes, containers)
        if reset_clock or self.mode.halt is Halt.RUN_TIMEOUT:
            self.clock_started_at = self._namespace_state.now
            self.suspended_at = self.suspended_at and self._namespace_state.now
        self._history.mode = Mode(self.mode.suspended, frozen=frozenset() if definition else self.mode.frozen)
        frontier.endings.halt = None
        self.lock.reopen(is_edit=definition is not None)
        if definition is None:
            self._ask_for_lock()
        yield from self.tune(definition) if definition else frontier.advance(whole=True)

    @property
    def _has_job(self) -> bool:
        return self._history.had_job or self._namespace_state.usage.count(self._history.run.uid) > 0

    def _set_halt(self, halt: Halt) -> None:
        self._history.mode = replace(self.mode, halt=halt, halted_at=self._namespace_state.now, had_job=self._has_job)
        self._ask_for_lock()

    def _ask_for_lock(self) -> None:
        self.lock.ask(self.frontier.definition)
        self.frontier.locks.touch_held_back()

    def _apply_pending_halt(self) -> Sliced[None]:
        halt, self.frontier.endings.halt = self.frontier.endings.halt, None
        if halt and self.frontier.complete and self.mode.halt is None:
            self._set_halt(halt)  # Found on the Jobs of a former leader, after every node has ended.
        elif halt:
            yield from self.halt(halt)
