"""Decides which definition a run follows: takes up the first, and tunes, amends, restarts or rejects on an edit."""

from collections.abc import Iterable
from dataclasses import replace

from dagrun.api.messages import clip, counted
from dagrun.api.phases import EventType, Halt, RunPhase, RunReason
from dagrun.api.rows import Rows
from dagrun.api.spec import OnChange
from dagrun.api.status import StoredState
from dagrun.definition.model import Definition
from dagrun.engine.attempt_state import AttemptPhase
from dagrun.engine.facts import Rejection, RunEnding
from dagrun.engine.nodes.node_state import NodeState, names_of
from dagrun.engine.nodes.waves import Waves
from dagrun.engine.run import conflicts
from dagrun.engine.run.amendment import Amendment, amendment, counterpart, under_way
from dagrun.engine.run.cancel_and_suspend import RunControls
from dagrun.engine.run.history import Mode
from dagrun.engine.run.outcome import ending_of
from dagrun.engine.run.state import RunStage, RunState
from dagrun.engine.work_budget import Sliced


class Edits:
    """Applies each proposed definition to one run, and with it the run's key."""

    def __init__(self, run: RunState) -> None:
        self._run = run
        self._namespace_state = run.namespace_state
        self._warned: set[str] = set()

    @property
    def conflict_has_lapsed(self) -> bool:
        """Returns whether an edit was rejected for a Job that was being created, and which the cluster then refused."""
        run = self._run
        conflict = run.rejection is not None and run.rejection.reason is RunReason.DEFINITION_CONFLICT
        return conflict and run.stage is RunStage.RUNNING and self._never_ran

    def consider(self, proposal: Definition | Rejection, *, first: bool) -> Sliced[None]:
        """Rejects a proposed definition, takes it up at once, or keeps it in `next` until its turn."""
        run = self._run
        accepted, run.next, run.amendment = run.definition, None, None
        if run.controls:
            yield from run.controls.freeze(frozenset())
        if isinstance(proposal, Rejection):
            self.reject(proposal)
            return
        run.rejection, earlier_rejection = None, run.rejection
        if accepted is None:
            yield from self._begin(proposal, stored_first=not first)
        elif proposal.source == accepted.source:
            return
        elif self._never_ran and not (run.ending and run.reused_from) and self._corrects(accepted, proposal):
            run.next = proposal
        elif conflict := self._conflict(accepted, proposal):
            run.rejection = earlier_rejection
            self.reject(conflict)
        elif proposal.fingerprint == accepted.fingerprint and not (run.reused_from and proposal.key != accepted.key):
            self._accept(proposal)
            if run.controls:
                yield from run.controls.tune(proposal)
        else:
            run.next = proposal

    def reject(self, rejection: Rejection) -> None:
        """Records why a spec is not followed. A run that has no definition to go on with fails."""
        run = self._run
        if rejection == run.rejection:
            return
        run.rejection = rejection
        if run.definition or run.awaits_template:
            run.event_log.notify(rejection.reason, clip(rejection.message, 1000), warning=True)
            if run.definition is None and not run.desired.cancel:
                run.move_to(RunStage.UNDEFINED)
        else:
            run.end(RunEnding(RunPhase.FAILED, rejection.reason, rejection.message, self._namespace_state.now))

    def announce(self, definition: Definition) -> None:
        """Records that the run starts."""
        run, now = self._run, self._namespace_state.now
        run.started_at = now
        run.event_log.record(now, EventType.RUN_STARTED)
        run.event_log.notify(EventType.RUN_STARTED, f"started, with {counted(len(definition.nodes), 'node')}")

    def take_key(self, definition: Definition) -> None:
        run = self._run
        run.key = definition.key
        if run.key:
            self._namespace_state.keys.claim(run.id, run.key, definition.fingerprint)

    def follow_key_holder(self) -> Sliced[None]:
        """Takes over the outcome of the run that holds the key, waits for it, or starts afresh if that run is gone."""
        run = self._run
        while run.stage is RunStage.REUSING:
            assert run.key and run.reused_from and run.definition
            holder = self._namespace_state.keys.named(run.key, run.reused_from)
            if holder is None:
                yield from self._begin(run.definition)
            elif holder.outcome and (ending := RunEnding.stored_in(holder.outcome)):
                run.end(
                    replace(ending, message=f"as {run.reused_from}: {ending.message}", at=self._namespace_state.now)
                )
            else:
                holder.followers[run.id.uid] = None
                return

    def change(self, definition: Definition) -> Sliced[None]:
        """Takes up a changed definition, if its time has come."""
        run, controls = self._run, self._run.controls
        if controls is None or self._never_ran:
            yield from self._begin(definition)
            self._namespace_state.wake(run.id.uid)
        elif run.definition and (conflict := self._conflict(run.definition, definition)):
            # While it waited, a first Job has appeared or another run has taken its key.
            run.next = run.amendment = None
            yield from controls.freeze(frozenset())
            self.reject(conflict)
        elif definition.on_change is OnChange.RESTART or run.past_retention:
            if run.ending or controls.over:
                yield from self._restart(controls, definition)
        elif not (run.amendment and any(under_way(controls.table.find(name)) for name in run.amendment.blockers)):
            yield from self._amend(controls, definition)

    def reopen(
        self,
        controls: RunControls,
        nodes: Iterable[NodeState],
        definition: Definition | None = None,
        containers: Iterable[NodeState] = (),
    ) -> Sliced[None]:
        """Runs these nodes again, under a changed definition if one is given."""
        run, keys, ended = self._run, self._namespace_state.keys, self._run.ending is not None
        if run.key and run.past_retention and keys.holder(run.key, self._namespace_state.now):
            keys.release(run.id.uid)
            run.key = None
        if definition:
            self._accept(definition)
            run.next = run.amendment = None
        if run.key and run.definition:
            keys.claim(run.id, run.key, run.definition.fingerprint)
        run.move_to(RunStage.RUNNING)
        run.history.write_barrier += 1
        yield from controls.reopen(dict.fromkeys(nodes), containers, definition, reset_clock=ended)
        yield from controls.suspend(run.suspended)

    @property
    def _never_ran(self) -> bool:
        """Returns whether the run never had a Job and none may exist.

        An attempt that only waits to create its Job does not count.
        """
        residents = self._namespace_state.usage.residents(self._run.id.uid)
        return not self._run.history.had_job and all(each.phase is AttemptPhase.RESERVED for each in residents)

    def _conflict(self, accepted: Definition, proposal: Definition) -> Rejection | None:
        """Returns why a run that has started does not take the edit, as when another run holds the new key."""
        if conflict := conflicts.change_conflict(accepted, proposal):
            return conflict
        if proposal.key is None or proposal.key in (accepted.key, self._run.key) or self._run.reused_from:
            return None
        holder = self._namespace_state.keys.holder(proposal.key, self._namespace_state.now)
        return conflicts.key_conflict(holder, proposal, started=True)

    def _corrects(self, accepted: Definition, proposal: Definition) -> bool:
        """Returns whether the edit starts a run without a Job over. Mere tuning keeps its place in the queue."""
        failed = self._run.ending is not None and self._run.ending.phase is RunPhase.FAILED
        if failed and proposal.clean_up == accepted.clean_up:
            return True
        return (proposal.fingerprint, proposal.key) != (accepted.fingerprint, accepted.key)

    def _accept(self, definition: Definition) -> None:
        """Follows an edited definition from now on, with its key, and reports the warnings that the edit brings."""
        run = self._run
        earlier, run.definition = run.definition, definition
        self._warn()
        if earlier and definition.key != earlier.key:
            self._namespace_state.wake(*self._namespace_state.keys.release(run.id.uid))
            self.take_key(definition)
            run.history.write_barrier += 1

    def _warn(self) -> None:
        for warning in self._run.desired.warnings:
            if warning not in self._warned:
                self._warned.add(warning)
                self._run.event_log.notify("DefinitionWarning", clip(warning, 1000), warning=True)

    def _begin(self, definition: Definition, *, stored_first: bool = True) -> Sliced[None]:
        """Starts the run afresh: it runs its nodes, or waits for the run that holds its key."""
        run, namespace_state = self._run, self._namespace_state
        if run.controls:
            run.controls.frontier.job_runner.withdraw_unsent()
            table = run.controls.table
            run.retired = table.retired | {node.name: node.row.attempt for node in table if node.row.attempt}
        namespace_state.queue.leave_all(run.id.uid)
        namespace_state.locks.release_all(run.id.uid)
        namespace_state.wake(*namespace_state.keys.release(run.id.uid))
        run.controls = run.definition = run.next = run.key = run.reused_from = run.started_at = None
        run.history.waves, run.history.mode = Waves(run.event_log), Mode()
        run.history.write_barrier += stored_first
        holder = namespace_state.keys.holder(definition.key, namespace_state.now) if definition.key else None
        if conflict := conflicts.key_conflict(holder, definition, started=False):
            if run.ending is None:
                run.move_to(RunStage.UNDEFINED)
            self.reject(conflict)
            return
        run.move_to(RunStage.REUSING if holder else RunStage.RUNNING)
        run.definition = definition
        self.announce(definition)
        self._warn()
        if holder:
            run.key, run.reused_from = definition.key, holder.run.name
        else:
            self.take_key(definition)
            run.controls = RunControls(namespace_state, run.history, definition, run.retired, self._first_state())
            yield from run.controls.build(Rows())

    def _first_state(self) -> StoredState:
        now = self._namespace_state.now
        if self._run.desired.cancel:
            return StoredState(halt=Halt.CANCEL, halted_at=now)
        return StoredState(suspended_at=now if self._run.suspended else None)

    def _restart(self, controls: RunControls, definition: Definition) -> Sliced[None]:
        run = self._run
        yield from run.report_waves()
        if run.ending is None:
            run.end(ending_of(controls.frontier, self._namespace_state))
        run.history.waves = Waves(run.event_log)
        self.announce(definition)
        yield from self.reopen(controls, controls.table.root.nodes.values(), definition)

    def _amend(self, controls: RunControls, definition: Definition) -> Sliced[None]:
        run = self._run
        run.amendment = change = yield from amendment(controls.table, definition)
        if problem := change.refusal:
            run.next = run.amendment = None
            yield from controls.freeze(frozenset())
            self.reject(Rejection(RunReason.DEFINITION_CONFLICT, problem))
        elif change.blockers:
            yield from controls.freeze(frozenset((node.parent or node).name for node in change.affected))
        else:
            yield from self.report_amendment(change, definition)
            yield from self.reopen(controls, change.affected, definition, change.reopened)

    def report_amendment(self, change: Amendment, definition: Definition) -> Sliced[None]:
        run = self._run
        yield from run.report_waves()
        names = names_of(node for node in change.affected if counterpart(node, definition)) + change.added
        run.event_log.record(self._namespace_state.now, EventType.RUN_AMENDED, names)
        run.event_log.notify(EventType.RUN_AMENDED, f"amended; {counted(len(names), 'node')} will run")
