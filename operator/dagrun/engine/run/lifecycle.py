"""A run from its first spec to its clean-up: which definition it follows, and when it ends or opens again."""

from collections.abc import Iterable
from dataclasses import replace

from dagrun.api.base import JsonObject
from dagrun.api.messages import clip, counted
from dagrun.api.phases import EventType, Halt, Outcome, Refusal, RunPhase, RunReason
from dagrun.api.spec import OnChange, Request
from dagrun.api.status import Answer, RunStatus, StoredState
from dagrun.definition.model import CleanUp, Definition
from dagrun.engine.events import Journal
from dagrun.engine.facts import Checkpoint, Objection, RunId, Wish
from dagrun.engine.namespace_state import Commons
from dagrun.engine.nodes.table import Node
from dagrun.engine.nodes.waves import Waves
from dagrun.engine.run import requests, spec_changes
from dagrun.engine.run.amendment import Amendment, amendment, under_way
from dagrun.engine.run.controls import Course
from dagrun.engine.run.history import History
from dagrun.engine.run.outcome import RunEnding, ending_of
from dagrun.engine.run.outcome_only import OutcomeOnly
from dagrun.engine.run.requests import RefusedError
from dagrun.engine.timers import Subject


def stored_objection(status: RunStatus) -> Objection | None:
    accepted = status.condition("Accepted")
    return Objection(RunReason(accepted.reason), accepted.message) if accepted and accepted.status == "False" else None


class Run:
    def __init__(self, commons: Commons, run_id: RunId, checkpoint: Checkpoint, wish: Wish) -> None:
        status, state = checkpoint.status, checkpoint.status.state or StoredState()
        self.id = run_id
        self.generation = status.observed_generation
        self.wish = wish
        self.definition = checkpoint.definition
        self.next: Definition | None = None
        """A changed definition that waits for its turn."""
        self.amendment: Amendment | None = None
        self.objection = stored_objection(status)
        self.course: Course | None = None
        self.ending = RunEnding.stored_in(status)
        self.ending_stored = self.ending is not None
        self.outcome_only: OutcomeOnly | None = None
        if checkpoint.lost and self.ending and self.ending.reason is not RunReason.STATE_LOST:
            self.outcome_only = OutcomeOnly.of(status, checkpoint.lost)
        self.started_at = status.started_at
        self.expired = bool(state.expired)
        self.purges = 0
        """Counts the times that its retention ran out, each of which calls for deleting its Jobs."""
        self.epoch = 0
        """Counts the changes that its Jobs would not reveal. No Job is created before the latest one is stored."""
        self.key = state.key
        self.reused_from = status.reused_from
        self.answers = {answer.id: answer for answer in status.requests or ()}
        self.journal = Journal(status.events or (), state.event_count)
        waves = Waves(self.journal, checkpoint.rows, status.waves or ())
        had_job = bool(state.had_job) or any(each.exists for each in commons.residency.of_run(run_id.uid))
        self.history = History(run_id, self.journal, waves, had_job)
        self._commons = commons
        self._heard: Wish | None = None
        self._warned: set[str] = set()
        self.retired = checkpoint.retired
        self._checkpoint: Checkpoint | None = checkpoint

    @property
    def clean_up(self) -> CleanUp:
        if self.outcome_only:
            return self.outcome_only.clean_up
        return self.definition.clean_up if self.definition else self.wish.clean_up

    @property
    def expires_at(self) -> float | None:
        return self.ending.at + self.clean_up.retention if self.ending else None

    @property
    def delete_at(self) -> float | None:
        delay = self.clean_up.delete_after
        return self.ending.at + delay if self.ending and delay is not None else None

    @property
    def awaits_template(self) -> bool:
        return self.objection is not None and self.objection.reason is RunReason.TEMPLATE_NOT_FOUND

    def restore(self) -> None:
        """Goes on from the checkpoint and the Jobs. Every restored run does this before any takes in a spec."""
        checkpoint, self._checkpoint = self._checkpoint, None
        if checkpoint is None or self.outcome_only:
            return
        if checkpoint.lost:
            self._object(Objection(RunReason.STATE_LOST, checkpoint.lost))
        elif self.definition and not self.reused_from:
            if checkpoint.status.state is None or checkpoint.status.state.definition is None:
                self._announce(self.definition)  # Its leader died between the first Job and the first status.
                self._take_key(self.definition)
            state = checkpoint.status.state
            self.course = Course(self._commons, self.history, self.definition, checkpoint.rows, self.retired, state)

    def advance(self) -> None:
        """Everything that comes before admission."""
        if self.course and self.course.execution.busy:
            self.course.advance()  # A request is judged by all that is known.
        if self.wish is not self._heard:
            self._hear(self.wish)
        elif self._conflict_has_lapsed:
            self._consider(self.wish.proposal, first=False)
        if self.reused_from and self.ending is None:
            self._follow()
        if self.course and self.ending is None:
            self.course.advance()
        if self.next and not self.wish.cancel:
            self._change(self.next)
        if self.course:
            self.epoch += self.course.execution.disown_premature()
            self._report_waves(self.course)
            if self.ending is None and self.course.over:
                self._end(ending_of(self.course.execution, self._commons.now))
            if self.course.execution.busy or (self.course.execution.attempts.halt and self.ending is None):
                self._commons.wake(self.id.uid)
        self._keep_time()

    def close(self) -> None:
        if self.course:
            self.course.close()

    def _hear(self, wish: Wish) -> None:
        first = self._heard is None and self.generation < 0
        # An ended run has had its say on this generation, even if the template or the key has changed since.
        decided = self.ending and wish.generation == self.generation and not self.awaits_template
        self._heard, self.generation = wish, wish.generation
        if self.outcome_only:
            self.objection = self.objection if decided else self.outcome_only.consider(wish.proposal)
        elif not (decided or (self.ending and self.ending.reason is RunReason.STATE_LOST)):
            self._consider(wish.proposal, first)
        if self.ending is None and wish.cancel:
            if self.course:
                self.course.halt(Halt.CANCEL)
            else:
                self._end(RunEnding(RunPhase.CANCELLED, RunReason.CANCELLED, "cancelled", self._commons.now))
        if self.course and self.ending is None:
            self.course.suspend(self._suspended)
        self.answers = {each.id: self.answers.get(each.id) or self._answer(each) for each in wish.requests}

    @property
    def _suspended(self) -> bool:
        """A cancelled run must end, so its Always nodes do not wait for a resume."""
        return self.wish.suspend and not self.wish.cancel

    @property
    def _never_ran(self) -> bool:
        """No Job exists or may exist. An attempt that only waits to create its Job does not count."""
        if self.history.had_job:
            return False
        attempts = self._commons.residency.of_run(self.id.uid)
        return not any(each.create_sent if each.launching else each.resident for each in attempts)

    @property
    def _conflict_has_lapsed(self) -> bool:
        """An edit was refused because a Job was being created, and the cluster has refused that Job."""
        conflict = self.objection is not None and self.objection.reason is RunReason.DEFINITION_CONFLICT
        return conflict and self.course is not None and self.ending is None and self._never_ran

    def _consider(self, proposal: Definition | Objection, first: bool) -> None:
        accepted, self.next, self.amendment = self.definition, None, None
        if self.course:
            self.course.freeze(frozenset())
        if isinstance(proposal, Objection):
            self._object(proposal)
            return
        self.objection, earlier_objection = None, self.objection
        if accepted is None:
            self._begin(proposal, stored_first=not first)
        elif proposal.source == accepted.source:
            return
        elif self._never_ran and not (self.ending and self.reused_from) and self._corrects(accepted, proposal):
            self.next = proposal
        elif conflict := spec_changes.change_conflict(accepted, proposal) or self._key_conflict(accepted, proposal):
            self.objection = earlier_objection
            self._object(conflict)
        elif proposal.fingerprint == accepted.fingerprint and not (self.reused_from and proposal.key != accepted.key):
            self._accept(proposal)
            if self.course:
                self.course.tune(proposal)
        else:
            self.next = proposal

    def _key_conflict(self, accepted: Definition, proposal: Definition) -> Objection | None:
        """For a run with Jobs of its own: another run holds the key that the edit would move it to."""
        if proposal.key in (None, accepted.key, self.key) or self.reused_from:
            return None
        assert proposal.key is not None
        return spec_changes.key_conflict(
            self._commons.keys.holder(proposal.key, self._commons.now), proposal, started=True
        )

    def _accept(self, definition: Definition) -> None:
        """Follows an edited definition from now on, with its key, and reports the warnings that the edit brings."""
        earlier, self.definition = self.definition, definition
        self._warn()
        if earlier and definition.key != earlier.key:
            self._commons.wake(*self._commons.keys.release(self.id.uid))
            self._take_key(definition)
            self.epoch += 1

    def _warn(self) -> None:
        for warning in self.wish.warnings:
            if warning not in self._warned:
                self._warned.add(warning)
                self.journal.notify("DefinitionWarning", clip(warning, 1000), warning=True)

    def _corrects(self, accepted: Definition, proposal: Definition) -> bool:
        """For a run without a Job: whether the edit starts it over. Mere tuning keeps its place in the queue."""
        failed = self.ending is not None and self.ending.phase is RunPhase.FAILED
        if failed and proposal.clean_up == accepted.clean_up:
            return True
        return (proposal.fingerprint, proposal.key) != (accepted.fingerprint, accepted.key)

    def _object(self, objection: Objection) -> None:
        if objection == self.objection:
            return
        self.objection = objection
        if self.definition or self.awaits_template:
            self.journal.notify(objection.reason, clip(objection.message, 1000), warning=True)
            if self.definition is None and not self.wish.cancel:
                self._open()
        else:
            self._end(RunEnding(RunPhase.FAILED, objection.reason, objection.message, self._commons.now))

    def _begin(self, definition: Definition, *, stored_first: bool = True) -> None:
        """Starts from nothing: by running, or by waiting for the run that holds the key."""
        commons = self._commons
        if self.course:
            self.course.execution.attempts.withdraw_unsent()
            table = self.course.table
            self.retired = table.retired | {node.name: node.row.attempt for node in table if node.row.attempt}
        self.close()
        commons.wake(*commons.keys.release(self.id.uid))
        self.course = self.definition = self.next = self.key = self.reused_from = self.started_at = None
        self.history.waves = Waves(self.journal)
        self.epoch += stored_first
        holder = commons.keys.holder(definition.key, commons.now) if definition.key else None
        if conflict := spec_changes.key_conflict(holder, definition, started=False):
            self._object(conflict)
            return
        self._open()
        self.definition = definition
        self._announce(definition)
        self._warn()
        if holder:
            self.key, self.reused_from = definition.key, holder.run.name
        else:
            self._take_key(definition)
            self.course = Course(commons, self.history, definition, retired=self.retired, state=self._first_state())

    def _first_state(self) -> StoredState:
        now = self._commons.now
        if self.wish.cancel:
            return StoredState(halt=Halt.CANCEL, halted_at=now)
        return StoredState(suspended_at=now if self._suspended else None)

    def _announce(self, definition: Definition) -> None:
        self.started_at = self._commons.now
        self.journal.record(self._commons.now, EventType.RUN_STARTED)
        self.journal.notify(EventType.RUN_STARTED, f"started, with {counted(len(definition.nodes), 'node')}")

    def _take_key(self, definition: Definition) -> None:
        self.key = definition.key
        if self.key:
            self._commons.keys.claim(self.id, self.key, definition.fingerprint)

    def _follow(self) -> None:
        assert self.key and self.reused_from and self.definition
        holder = self._commons.keys.named(self.key, self.reused_from)
        if holder is None:
            self._begin(self.definition)
            if self.reused_from:
                self._follow()
        elif holder.outcome and (ending := RunEnding.stored_in(holder.outcome)):
            self._end(replace(ending, message=f"as {self.reused_from}: {ending.message}", at=self._commons.now))
        else:
            holder.followers[self.id.uid] = None

    def _change(self, definition: Definition) -> None:
        """Takes up a changed definition, if its time has come."""
        course, now = self.course, self._commons.now
        if course is None or self._never_ran:
            self._begin(definition)
            self._commons.wake(self.id.uid)
        elif self.definition and (conflict := self._late_conflict(self.definition, definition)):
            self.next = self.amendment = None
            course.freeze(frozenset())
            self._object(conflict)
        elif definition.on_change is OnChange.RESTART or self._past_retention():
            if self.ending is None and not course.over:
                return
            self._report_waves(course)
            if self.ending is None:
                self._end(ending_of(course.execution, now))
            self.history.waves = Waves(self.journal)
            self._announce(definition)
            self._reopen(course, course.table.declared.values(), definition)
        elif not (self.amendment and any(under_way(course.table[each.name]) for each in self.amendment.blockers)):
            self.amendment = change = amendment(course.table, definition)
            if change.blockers:
                course.freeze(frozenset((node.parent or node).name for node in change.affected))
                return
            self._report_waves(course)
            kept = [node.name for node in change.affected if (node.parent or node).name in definition.nodes]
            self.journal.record(now, EventType.RUN_AMENDED, kept + change.added)
            self.journal.notify(EventType.RUN_AMENDED, f"amended; {counted(len(kept + change.added), 'node')} will run")
            self._reopen(course, change.affected, definition)

    def _late_conflict(self, accepted: Definition, waiting: Definition) -> Objection | None:
        """While an edit waited for its turn, a first Job may have appeared, or another run may have taken its key."""
        return spec_changes.change_conflict(accepted, waiting) or self._key_conflict(accepted, waiting)

    def _reopen(self, course: Course, nodes: Iterable[Node], definition: Definition | None = None) -> None:
        commons, ended = self._commons, self.ending is not None
        if self.key and self._past_retention() and commons.keys.holder(self.key, commons.now):
            commons.keys.release(self.id.uid)
            self.key = None
        if definition:
            self._accept(definition)
            self.next = self.amendment = None
        if self.key and self.definition:
            commons.keys.claim(self.id, self.key, self.definition.fingerprint)
        self._open()
        course.reopen(dict.fromkeys(nodes), definition, reset_clock=ended)
        course.suspend(self._suspended)
        self.epoch += 1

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
        if self.wish.cancel:
            raise RefusedError(Refusal.RUN_CANCELLED, "spec.cancel is still set")
        if self.outcome_only:
            raise RefusedError(Refusal.STATE_LOST, self.outcome_only.cause)
        if self.course is None:
            reason = Refusal.NODE_NOT_RETRYABLE if self.ending else Refusal.RUN_STILL_ACTIVE
            raise RefusedError(
                Refusal.NODE_NOT_FOUND if request.nodes else reason, "the run has no accepted definition"
            )
        if self._past_retention():
            raise RefusedError(Refusal.RUN_EXPIRED, "the run is past its retention; its Jobs and workspace are gone")
        plan = requests.plan(request, self.course.table, self.ending is not None, self._held_by)
        if plan.recipient:
            self.course.table.update(plan.recipient, inbox=request.message)
            self.epoch += 1
        if plan.revived:
            self._report_waves(self.course)
            names = [node.name for node in plan.revived]
            self.journal.record(self._commons.now, EventType.NODE_RETRIED, names, reason=request.action)
            self.amendment = None
            self._reopen(self.course, plan.reopened)
        return plan.summary

    @property
    def _held_by(self) -> str | None:
        """Returns what must happen before any of the run's nodes can start."""
        if self._suspended:
            return "when the run is resumed"
        return self._commons.caps.hold and f"when the queue moves ({self._commons.caps.hold})"

    def _report_waves(self, course: Course) -> None:
        self.history.waves.report_started(self._commons.now)  # Adopted attempts, which may have ended already.
        self.history.waves.report_completed(course.table, self._commons.now)

    def _open(self) -> None:
        self.ending, self.ending_stored, self.expired = None, False, False

    def _end(self, ending: RunEnding) -> None:
        self.ending, self.ending_stored = ending, False
        fields: JsonObject = {"phase": ending.phase, "reason": ending.reason, "message": ending.message}
        self.journal.record(self._commons.now, EventType.RUN_FINISHED, **fields)
        text = clip(f"{ending.phase}: {ending.message}", 1000)
        self.journal.notify(EventType.RUN_FINISHED, text, warning=ending.phase is RunPhase.FAILED)

    def _past_retention(self) -> bool:
        return self.expired or (self.expires_at is not None and self._commons.now >= self.expires_at)

    def _keep_time(self) -> None:
        if self.ending_stored and not self.expired and self._past_retention():
            self.expired = True
            self.purges += 1
        due = [self.course.deadline] if self.course and not self.ending else [self.expires_at, self.delete_at]
        upcoming = [at for at in due if at is not None and at > self._commons.now]
        self._commons.timers.set((Subject.RUN, self.id.uid, ""), min(upcoming, default=None))
