"""Suspends, halts, tunes and reopens a run that has nodes of its own, and keeps the clock of its timeout."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from dagrun.api.phases import Halt, NodePhase
from dagrun.api.status import NodeStatus, StoredState
from dagrun.definition.model import Definition
from dagrun.engine.namespace_state import NamespaceState
from dagrun.engine.nodes.frontier import Frontier
from dagrun.engine.nodes.table import NodeState, NodeTable
from dagrun.engine.run.history import History, Mode
from dagrun.engine.run.rerun import reopened_rows, with_items


class RunControls:
    """Owns a run's frontier, and builds a new one whenever the mode or the definition changes."""

    def __init__(
        self,
        namespace_state: NamespaceState,
        history: History,
        definition: Definition,
        rows: Iterable[NodeStatus] = (),
        retired: Mapping[str, int] | None = None,
        state: StoredState | None = None,
    ) -> None:
        state = state or StoredState()
        self.clock_started_at = state.clock_started_at or namespace_state.now
        self.suspended_at = state.suspended_at
        self._namespace_state = namespace_state
        self._history = history
        mode = Mode(state.suspended_at is not None, state.halt, state.halted_at or 0.0)
        self.frontier = Frontier(namespace_state, history, definition, rows, retired or {}, mode)
        # All of it at once: the stored queue must stand, and every Job be adopted, before anything is admitted.
        self.frontier.advance(whole=bool(rows) or history.had_job)

    @property
    def table(self) -> NodeTable:
        return self.frontier.table

    @property
    def mode(self) -> Mode:
        return self.frontier.mode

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
        stopping = self.mode.halt is Halt.CANCEL and self._namespace_state.usage.count(self._history.run.uid)
        return self.frontier.complete and not stopping

    def advance(self) -> None:
        """Advances the frontier, and halts the run if a node's ending or the run's timeout calls for it."""
        self.frontier.advance()
        if self.frontier.outdated:
            self._rebuild(self.mode)
        self._apply_pending_halt()
        if self.deadline is not None and self._namespace_state.now >= self.deadline:
            self.halt(Halt.RUN_TIMEOUT)
        if self.frontier.complete:
            self.frontier.orphans.stop_nodeless()

    def suspend(self, suspended: bool) -> None:
        """Suspends or resumes the run. Time spent suspended does not count towards its timeout."""
        now = self._namespace_state.now
        if suspended == self.mode.suspended:
            return
        self.clock_started_at += 0 if self.suspended_at is None else now - self.suspended_at
        self.suspended_at = now if suspended else None
        self._rebuild(replace(self.mode, suspended=suspended))

    def halt(self, halt: Halt) -> None:
        """Cancels the nodes that have not ended, except those that the halt spares.

        Only a cancel overrides a halt that is under way.
        """
        if self.mode.halt not in (None, halt) and halt is not Halt.CANCEL:
            return
        if self.mode.halt is not halt and not all(node.phase.ended for node in self.table):
            self._rebuild(replace(self.mode, halt=halt, halted_at=self._namespace_state.now))

    def freeze(self, names: frozenset[str]) -> None:
        """Keeps the named nodes from starting while an amendment waits to change them."""
        if names != self.mode.frozen:
            self._rebuild(replace(self.mode, frozen=names))

    def tune(self, definition: Definition) -> None:
        """Switches to an edited definition without running any node again."""
        self._rebuild(self.mode, definition)

    def reopen(self, nodes: Collection[NodeState], definition: Definition | None = None, *, reset_clock: bool) -> None:
        """Stops the attempts of these nodes, resets the nodes so that they run again, and lifts any halt."""
        self.frontier.orphans.stop_nodeless()
        for node in with_items(nodes):
            self.frontier.job_runner.stop_attempts(node)
        if reset_clock or self.mode.halt is Halt.RUN_TIMEOUT:
            self.clock_started_at = self._namespace_state.now
            self.suspended_at = self.suspended_at and self._namespace_state.now
        mode = Mode(self.mode.suspended, frozen=frozenset() if definition else self.mode.frozen)
        self._rebuild(mode, definition, reopened_rows(self.table, nodes), keep_pending_halt=False)

    def close(self) -> None:
        """Takes the run's entries out of the namespace's queue."""
        self.frontier.admission.close()

    def _apply_pending_halt(self) -> None:
        halt, self.frontier.job_runner.halt = self.frontier.job_runner.halt, None
        if halt and self.frontier.complete and self.mode.halt is None:
            # Found on the Jobs of a former leader, after every node has ended.
            self.frontier.mode = replace(self.mode, halt=halt, halted_at=self._namespace_state.now)
        elif halt:
            self.halt(halt)

    def _rebuild(
        self,
        mode: Mode,
        definition: Definition | None = None,
        rows: list[NodeStatus] | None = None,
        *,
        keep_pending_halt: bool = True,
    ) -> None:
        old = self.frontier
        outgrown = old.admission.outgrown(definition) if definition else ()
        old.admission.close()
        unqueued = {"phase": NodePhase.PENDING, "ticket": None, "queued_at": None}
        rows = [row.model_copy(update=unqueued) if row.name in outgrown else row for row in rows or old.table.rows()]
        definition = definition or old.definition
        self.frontier = Frontier(self._namespace_state, self._history, definition, rows, old.table.retired, mode)
        self.frontier.job_runner.halt = old.job_runner.halt if keep_pending_halt else None
        self.frontier.advance(whole=True)
