"""The course of a run that has nodes of its own: its executions, its clock, and what halts or reopens it."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from dagrun.api.phases import Halt, NodePhase
from dagrun.api.status import NodeStatus, StoredState
from dagrun.definition.model import Definition
from dagrun.engine.namespace_state import Commons
from dagrun.engine.nodes.frontier import Execution
from dagrun.engine.nodes.table import Node, Table
from dagrun.engine.run.history import History, Mode
from dagrun.engine.run.rerun import reopened_rows, with_items


class Course:
    def __init__(
        self,
        commons: Commons,
        history: History,
        definition: Definition,
        rows: Iterable[NodeStatus] = (),
        retired: Mapping[str, int] | None = None,
        state: StoredState | None = None,
    ) -> None:
        state = state or StoredState()
        self.clock_started_at = state.clock_started_at or commons.now
        self.suspended_at = state.suspended_at
        self._commons = commons
        self._history = history
        mode = Mode(state.suspended_at is not None, state.halt, state.halted_at or 0.0)
        self.execution = Execution(commons, history, definition, rows, retired or {}, mode)
        # All of it at once: the stored queue must stand, and every Job be adopted, before anything is admitted.
        self.execution.advance(whole=bool(rows) or history.had_job)

    @property
    def table(self) -> Table:
        return self.execution.table

    @property
    def mode(self) -> Mode:
        return self.execution.mode

    @property
    def deadline(self) -> float | None:
        timeout = self.execution.definition.timeout
        if timeout is None or self.mode.halt or self.mode.suspended:
            return None
        return self.clock_started_at + timeout

    @property
    def over(self) -> bool:
        """A cancelled run promises more than the others: that its containers have stopped."""
        stopping = self.mode.halt is Halt.CANCEL and self._commons.residency.count(self._history.run.uid)
        return self.execution.complete and not stopping

    def advance(self) -> None:
        self.execution.advance()
        if self.execution.outdated:
            self._renew(self.mode)
        self._heed_halt()
        if self.deadline is not None and self._commons.now >= self.deadline:
            self.halt(Halt.RUN_TIMEOUT)
        if self.execution.complete:
            self.execution.strays.disown_nodeless()

    def suspend(self, suspended: bool) -> None:
        now = self._commons.now
        if suspended == self.mode.suspended:
            return
        self.clock_started_at += 0 if self.suspended_at is None else now - self.suspended_at
        self.suspended_at = now if suspended else None
        self._renew(replace(self.mode, suspended=suspended))

    def halt(self, halt: Halt) -> None:
        """Only a cancel goes further than a halt that is under way."""
        if self.mode.halt not in (None, halt) and halt is not Halt.CANCEL:
            return
        if self.mode.halt is not halt and not all(node.phase.ended for node in self.table):
            self._renew(replace(self.mode, halt=halt, halted_at=self._commons.now))

    def freeze(self, names: frozenset[str]) -> None:
        if names != self.mode.frozen:
            self._renew(replace(self.mode, frozen=names))

    def tune(self, definition: Definition) -> None:
        self._renew(self.mode, definition)

    def reopen(self, nodes: Collection[Node], definition: Definition | None = None, *, reset_clock: bool) -> None:
        self.execution.strays.disown_nodeless()
        for node in with_items(nodes):
            self.execution.attempts.disown(node)
        if reset_clock or self.mode.halt is Halt.RUN_TIMEOUT:
            self.clock_started_at = self._commons.now
            self.suspended_at = self.suspended_at and self._commons.now
        mode = Mode(self.mode.suspended, frozen=frozenset() if definition else self.mode.frozen)
        self._renew(mode, definition, reopened_rows(self.table, nodes), heed=False)

    def close(self) -> None:
        self.execution.admission.close()

    def _heed_halt(self) -> None:
        halt, self.execution.attempts.halt = self.execution.attempts.halt, None
        if halt and self.execution.complete and self.mode.halt is None:
            # Found on the Jobs of a former leader, after every node has ended.
            self.execution.mode = replace(self.mode, halt=halt, halted_at=self._commons.now)
        elif halt:
            self.halt(halt)

    def _renew(
        self,
        mode: Mode,
        definition: Definition | None = None,
        rows: list[NodeStatus] | None = None,
        *,
        heed: bool = True,
    ) -> None:
        old = self.execution
        outgrown = old.admission.outgrown(definition) if definition else ()
        old.admission.close()
        unqueued = {"phase": NodePhase.PENDING, "ticket": None, "queued_at": None}
        rows = [row.model_copy(update=unqueued) if row.name in outgrown else row for row in rows or old.table.rows()]
        definition = definition or old.definition
        self.execution = Execution(self._commons, self._history, definition, rows, old.table.retired, mode)
        self.execution.attempts.halt = old.attempts.halt if heed else None
        self.execution.advance(whole=True)
