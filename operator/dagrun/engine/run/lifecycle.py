"""Takes a run from its first spec to its clean-up: which definition it follows, and when it ends or reopens."""

from collections.abc import Iterable
from dataclasses import replace

from dagrun.api.base import JsonObject
from dagrun.api.messages import clip, counted
from dagrun.api.phases import EventType, Halt, Outcome, Refusal, RunPhase, RunReason
from dagrun.api.spec import OnChange, Request
from dagrun.api.status import Answer, RunStatus, StoredState
from dagrun.definition.model import CleanUp, Definition
from dagrun.engine.events import EventLog
from dagrun.engine.facts import Checkpoint, DesiredRun, Rejection, RunId
from dagrun.engine.namespace_state import NamespaceState
from dagrun.engine.nodes.table import NodeState
from dagrun.engine.nodes.waves import Waves
from dagrun.engine.run import requests, spec_changes
from dagrun.engine.run.amendment import Amendment, amendment, under_way
from dagrun.engine.run.controls import RunControls
from dagrun.engine.run.history import History
from dagrun.engine.run.outcome import RunEnding, ending_of
from dagrun.engine.run.outcome_only import OutcomeOnly
from dagrun.engine.run.requests import RefusedError
from dagrun.engine.timers import Subject


def stored_rejection(status: RunStatus) -> Rejection | None:
    """Returns the rejection that the status records in its Accepted condition, if any."""
    accepted = status.condition("Accepted")
    return Rejection(RunReason(accepted.reason), accepted.message) if accepted and accepted.status == "False" else None


class RunLifecycle:
    """Holds one run in memory, and applies its spec's edits, requests, suspend and cancel."""

    def __init__(
        self, namespace_state: NamespaceState, run_id: RunId, checkpoint: Checkpoint, desired: DesiredRun
    ) -> None:
        status, state = checkpoint.status, checkpoint.status.state or StoredState()
        self.id = run_id
        self.generation = status.observed_generation
        self.desired = desired
        self.definition = checkpoint.definition
        self.next: Definition | None = None
        """A changed definition that waits for its turn."""
        self.amendment: Amendment | None = None
        self.rejection = stored_rejection(status)
        self.controls: RunControls | None = None
        self.ending = RunEnding.stored_in(status)
        self.ending_stored = self.ending is not None
        self.outcome_only: OutcomeOnly | None = None
        if checkpoint.lost and self.ending and self.ending.reason is not RunReason.STATE_LOST:
            self.outcome_only = OutcomeOnly.of(status, checkpoint.lost)
        self.started_at = status.started_at
        self.expired = bool(state.expired)
        self.purges = 0
        """The number of times that its retention ran out, each of which calls for deleting its Jobs."""
        self.write_barrier = 0
        """A write barrier: no Job is created until a status with this number is stored.

        It goes up with each change that a new leader could not tell from the Jobs.
        """
        self.key = state.key
        self.reused_from = status.reused_from
        self.answers = {answer.id: answer for answer in status.requests or ()}
        self.event_log = EventLog(status.events or (), state.event_count)
        waves = Waves(self.event_log, checkpoint.rows, status.waves or ())
        had_job = bool(state.had_job) or any(each.exists for each in namespace_state.usage.of_run(run_id.uid))
        self.history = History(run_id, self.event_log, waves, had_job)
        self._namespace_state = namespace_state
        self._applied: DesiredRun | None = None
        self._warned: set[str] = set()
        self.retired = checkpoint.retired
        self._checkpoint: Checkpoint | None = checkpoint

    @property
    def clean_up(self) -> CleanUp:
        if self.outcome_only:
            return self.outcome_only.clean_up
        return self.definition.clean_up if self.definition else self.desired.clean_up

    @property
    def expires_at(self) -> float | None:
        return self.ending.at + self.clean_up.retention if self.ending else None

    @property
    def delete_at(self) -> float | None:
        delay = self.clean_up.delete_after
        return self.ending.at + delay if self.ending and delay is not None else None

    @property
    def awaits_template(self) -> bool:
        return self.rejection is not None and self.rejection.reason is RunReason.TEMPLATE_NOT_FOUND

    def restore(self) -> None:
        """Rebuilds the run from its checkpoint and its Jobs.

        Every run in a pass does this before any applies a spec.
        """
        checkpoint, self._checkpoint = self._checkpoint, None
        if checkpoint is None or self.outcome_only:
            return
        if checkpoint.lost:
            self._reject(Rejection(RunReason.STATE_LOST, checkpoint.lost))
        elif self.definition and not self.reused_from:
            if checkpoint.status.state is None or checkpoint.status.state.definition is None:
                self._announce(self.definition)  # Its leader died between the first Job and the first status.
                self._take_key(self.definition)
            state = checkpoint.status.state
            self.controls = RunControls(
                self._namespace_state, self.history, self.definition, checkpoint.rows, self.retired, state
            )

    def advance(self) -> None:
        """Does the run's part of a pass before admission: applies its spec, steps its nodes, and ends it if done."""
        if self.controls and self.controls.frontier.busy:
            self.controls.advance()  # A request is judged by all that is known.
        if self.desired is not self._applied:
            self._apply_spec(self.desired)
        elif self._conflict_has_lapsed:
            self._consider(self.desired.proposal, first=False)
        if self.reused_from and self.ending is None:
            self._follow()
        if self.controls and self.ending is None:
            self.controls.advance()
        if self.next and not self.desired.cancel:
            self._change(self.next)
        if self.controls:
            self.write_barrier += self.controls.frontier.stop_premature()
            self._report_waves(self.controls)
            if self.ending is None and self.controls.over:
                self._end(ending_of(self.controls.frontier, self._namespace_state.now))
            if self.controls.frontier.busy or (self.controls.frontier.job_runner.halt and self.ending is None):
                self._namespace_state.wake(self.id.uid)
        self._schedule_timer()

    def close(self) -> None:
        """Takes the run's entries out of the namespace's queue."""
        if self.controls:
            self.controls.close()

    def _apply_spec(self, desired: DesiredRun) -> None:
        first = self._applied is None and self.generation < 0
        # An ended run does not judge this generation again, even if the template or the key has changed since.
        decided = self.ending and desired.generation == self.generation and not self.awaits_template
        self._applied, self.generation = desired, desired.generation
        if self.outcome_only:
            self.rejection = self.rejection if decided else self.outcome_only.consider(desired.proposal)
        elif not (decided or (self.ending and self.ending.reason is RunReason.STATE_LOST)):
            self._consider(desired.proposal, first)
        if self.ending is None and desired.cancel:
            if self.controls:
                self.controls.halt(Halt.CANCEL)
            else:
                self._end(RunEnding(RunPhase.CANCELLED, RunReason.CANCELLED, "cancelled", self._namespace_state.now))
        if self.controls and self.ending is None:
            self.controls.suspend(self._suspended)
        self.answers = {each.id: self.answers.get(each.id) or self._answer(each) for each in desired.requests}

    @property
    def _suspended(self) -> bool:
        """Returns whether the run is to be suspended.

        A cancelled run must end, so its Always nodes do not wait for a resume.
        """
        return self.desired.suspend and not self.desired.cancel

    @property
    def _never_ran(self) -> bool:
        """Returns whether the run never had a Job and none may exist.

        An attempt that only waits to create its Job does not count.
        """
        if self.history.had_job:
            return False
        attempts = self._namespace_state.usage.of_run(self.id.uid)
        return not any(each.create_sent if each.launching else each.resident for each in attempts)

    @property
    def _conflict_has_lapsed(self) -> bool:
        """Returns whether an edit was rejected for a Job that was being created, and which the cluster then refused."""
        conflict = self.rejection is not None and self.rejection.reason is RunReason.DEFINITION_CONFLICT
        return conflict and self.controls is not None and self.ending is None and self._never_ran

    def _consider(self, proposal: Definition | Rejection, first: bool) -> None:
        """Rejects a proposed definition, takes it up at once, or keeps it in `next` until its turn."""
        accepted, self.next, self.amendment = self.definition, None, None
        if self.controls:
            self.controls.freeze(frozenset())
        if isinstance(proposal, Rejection):
            self._reject(proposal)
            return
        self.rejection, earlier_rejection = None, self.rejection
        if accepted is None:
            self._begin(proposal, stored_first=not first)
        elif proposal.source == accepted.source:
            return
        elif self._never_ran and not (self.ending and self.reused_from) and self._corrects(accepted, proposal):
            self.next = proposal
        elif conflict := spec_changes.change_conflict(accepted, proposal) or self._key_conflict(accepted, proposal):
            self.rejection = earlier_rejection
            self._reject(conflict)
        elif proposal.fingerprint == accepted.fingerprint and not (self.reused_from and proposal.key != accepted.key):
            self._accept(proposal)
            if self.controls:
                self.controls.tune(proposal)
        else:
            self.next = proposal

    def _key_conflict(self, accepted: Definition, proposal: Definition) -> Rejection | None:
        """Returns a rejection if the edit would move a run with Jobs of its own to a key that another run holds."""
        if proposal.key in (None, accepted.key, self.key) or self.reused_from:
            return None
        assert proposal.key is not None
        return spec_changes.key_conflict(
            self._namespace_state.keys.holder(proposal.key, self._namespace_state.now), proposal, started=True
        )

    def _accept(self, definition: Definition) -> None:
        """Follows an edited definition from now on, with its key, and reports the warnings that the edit brings."""
        earlier, self.definition = self.definition, definition
        self._warn()
        if earlier and definition.key != earlier.key:
            self._namespace_state.wake(*self._namespace_state.keys.release(self.id.uid))
            self._take_key(definition)
            self.write_barrier += 1

    def _warn(self) -> None:
        for warning in self.desired.warnings:
            if warning not in self._warned:
                self._warned.add(warning)
                self.event_log.notify("DefinitionWarning", clip(warning, 1000), warning=True)

    def _corrects(self, accepted: Definition, proposal: Definition) -> bool:
        """Returns whether the edit starts a run without a Job over. Mere tuning keeps its place in the queue."""
        failed = self.ending is not None and self.ending.phase is RunPhase.FAILED
        if failed and proposal.clean_up == accepted.clean_up:
            return True
        return (proposal.fingerprint, proposal.key) != (accepted.fingerprint, accepted.key)

    def _reject(self, rejection: Rejection) -> None:
        if rejection == self.rejection:
            return
        self.rejection = rejection
        if self.definition or self.awaits_template:
            self.event_log.notify(rejection.reason, clip(rejection.message, 1000), warning=True)
            if self.definition is None and not self.desired.cancel:
                self._open()
        else:
            self._end(RunEnding(RunPhase.FAILED, rejection.reason, rejection.message, self._namespace_state.now))

    def _begin(self, definition: Definition, *, stored_first: bool = True) -> None:
        """Starts the run afresh: it runs its nodes, or waits for the run that holds its key."""
        namespace_state = self._namespace_state
        if self.controls:
            self.controls.frontier.job_runner.withdraw_unsent()
            table = self.controls.table
            self.retired = table.retired | {node.name: node.row.attempt for node in table if node.row.attempt}
        self.close()
        namespace_state.wake(*namespace_state.keys.release(self.id.uid))
        self.controls = self.definition = self.next = self.key = self.reused_from = self.started_at = None
        self.history.waves = Waves(self.event_log)
        self.write_barrier += stored_first
        holder = namespace_state.keys.holder(definition.key, namespace_state.now) if definition.key else None
        if conflict := spec_changes.key_conflict(holder, definition, started=False):
            self._reject(conflict)
            return
        self._open()
        self.definition = definition
        self._announce(definition)
        self._warn()
        if holder:
            self.key, self.reused_from = definition.key, holder.run.name
        else:
            self._take_key(definition)
            self.controls = RunControls(
                namespace_state, self.history, definition, retired=self.retired, state=self._first_state()
            )

    def _first_state(self) -> StoredState:
        now = self._namespace_state.now
        if self.desired.cancel:
            return StoredState(halt=Halt.CANCEL, halted_at=now)
        return StoredState(suspended_at=now if self._suspended else None)

    def _announce(self, definition: Definition) -> None:
        self.started_at = self._namespace_state.now
        self.event_log.record(self._namespace_state.now, EventType.RUN_STARTED)
        self.event_log.notify(EventType.RUN_STARTED, f"started, with {counted(len(definition.nodes), 'node')}")

    def _take_key(self, definition: Definition) -> None:
        self.key = definition.key
        if self.key:
            self._namespace_state.keys.claim(self.id, self.key, definition.fingerprint)

    def _follow(self) -> None:
        """Takes over the outcome of the run that holds the key, waits for it, or starts afresh if that run is gone."""
        assert self.key and self.reused_from and self.definition
        holder = self._namespace_state.keys.named(self.key, self.reused_from)
        if holder is None:
            self._begin(self.definition)
            if self.reused_from:
                self._follow()
        elif holder.outcome and (ending := RunEnding.stored_in(holder.outcome)):
            self._end(replace(ending, message=f"as {self.reused_from}: {ending.message}", at=self._namespace_state.now))
        else:
            holder.followers[self.id.uid] = None

    def _change(self, definition: Definition) -> None:
        """Takes up a changed definition, if its time has come."""
        controls, now = self.controls, self._namespace_state.now
        if controls is None or self._never_ran:
            self._begin(definition)
            self._namespace_state.wake(self.id.uid)
        elif self.definition and (conflict := self._late_conflict(self.definition, definition)):
            self.next = self.amendment = None
            controls.freeze(frozenset())
            self._reject(conflict)
        elif definition.on_change is OnChange.RESTART or self._past_retention():
            if self.ending is None and not controls.over:
                return
            self._report_waves(controls)
            if self.ending is None:
                self._end(ending_of(controls.frontier, now))
            self.history.waves = Waves(self.event_log)
            self._announce(definition)
            self._reopen(controls, controls.table.declared.values(), definition)
        elif not (self.amendment and any(under_way(controls.table[each.name]) for each in self.amendment.blockers)):
            self.amendment = change = amendment(controls.table, definition)
            if change.blockers:
                controls.freeze(frozenset((node.parent or node).name for node in change.affected))
                return
            self._report_waves(controls)
            kept = [node.name for node in change.affected if (node.parent or node).name in definition.nodes]
            self.event_log.record(now, EventType.RUN_AMENDED, kept + change.added)
            self.event_log.notify(
                EventType.RUN_AMENDED, f"amended; {counted(len(kept + change.added), 'node')} will run"
            )
            self._reopen(controls, change.affected, definition)

    def _late_conflict(self, accepted: Definition, waiting: Definition) -> Rejection | None:
        """Checks again for conflicts of an edit that waited for its turn.

        Meanwhile a first Job may have appeared, or another run may have taken its key.
        """
        return spec_changes.change_conflict(accepted, waiting) or self._key_conflict(accepted, waiting)

    def _reopen(self, controls: RunControls, nodes: Iterable[NodeState], definition: Definition | None = None) -> None:
        namespace_state, ended = self._namespace_state, self.ending is not None
        if self.key and self._past_retention() and namespace_state.keys.holder(self.key, namespace_state.now):
            namespace_state.keys.release(self.id.uid)
            self.key = None
        if definition:
            self._accept(definition)
            self.next = self.amendment = None
        if self.key and self.definition:
            namespace_state.keys.claim(self.id, self.key, self.definition.fingerprint)
        self._open()
        controls.reopen(dict.fromkeys(nodes), definition, reset_clock=ended)
        controls.suspend(self._suspended)
        self.write_barrier += 1

    def _answer(self, request: Request | Answer) -> Answer:
        if isinstance(request, Answer):
            return request
        try:
            summary = self._carry_out(request)
        except RefusedError as refusal:
            return Answer(
                id=request.id, outcome=Outcome.REFUSED, reason=refusal.reason, message=clip(str(refusal), 500)
            )
        return Answer(id=request.id, outcome=Outcome.ACCEPTED, message=clip(summary, 500))

    def _carry_out(self, request: Request) -> str:
        requests.check_shape(request)
        if self.reused_from:
            raise RefusedError(Refusal.RUN_REUSED, f"this run only reuses {self.reused_from}; ask that one")
        if self.desired.cancel:
            raise RefusedError(Refusal.RUN_CANCELLED, "spec.cancel is still set")
        if self.outcome_only:
            raise RefusedError(Refusal.STATE_LOST, self.outcome_only.cause)
        if self.controls is None:
            reason = Refusal.NODE_NOT_RETRYABLE if self.ending else Refusal.RUN_STILL_ACTIVE
            raise RefusedError(
                Refusal.NODE_NOT_FOUND if request.nodes else reason, "the run has no accepted definition"
            )
        if self._past_retention():
            raise RefusedError(Refusal.RUN_EXPIRED, "the run is past its retention; its Jobs and workspace are gone")
        plan = requests.plan(request, self.controls.table, self.ending is not None, self._held_by)
        if plan.recipient:
            self.controls.table.update(plan.recipient, inbox=request.message)
            self.write_barrier += 1
        if plan.revived:
            self._report_waves(self.controls)
            names = [node.name for node in plan.revived]
            self.event_log.record(self._namespace_state.now, EventType.NODE_RETRIED, names, reason=request.action)
            self.amendment = None
            self._reopen(self.controls, plan.reopened)
        return plan.summary

    @property
    def _held_by(self) -> str | None:
        """Returns what must happen before any of the run's nodes can start."""
        if self._suspended:
            return "when the run is resumed"
        return self._namespace_state.caps.hold and f"when the queue moves ({self._namespace_state.caps.hold})"

    def _report_waves(self, controls: RunControls) -> None:
        self.history.waves.report_started(self._namespace_state.now)  # Adopted attempts, which may have ended already.
        self.history.waves.report_completed(controls.table, self._namespace_state.now)

    def _open(self) -> None:
        self.ending, self.ending_stored, self.expired = None, False, False

    def _end(self, ending: RunEnding) -> None:
        self.ending, self.ending_stored = ending, False
        fields: JsonObject = {"phase": ending.phase, "reason": ending.reason, "message": ending.message}
        self.event_log.record(self._namespace_state.now, EventType.RUN_FINISHED, **fields)
        text = clip(f"{ending.phase}: {ending.message}", 1000)
        self.event_log.notify(EventType.RUN_FINISHED, text, warning=ending.phase is RunPhase.FAILED)

    def _past_retention(self) -> bool:
        return self.expired or (self.expires_at is not None and self._namespace_state.now >= self.expires_at)

    def _schedule_timer(self) -> None:
        if self.ending_stored and not self.expired and self._past_retention():
            self.expired = True
            self.purges += 1
        due = [self.controls.deadline] if self.controls and not self.ending else [self.expires_at, self.delete_at]
        upcoming = [at for at in due if at is not None and at > self._namespace_state.now]
        self._namespace_state.timers.set((Subject.RUN, self.id.uid, ""), min(upcoming, default=None))
