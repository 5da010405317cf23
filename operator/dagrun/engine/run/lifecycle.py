"""Takes a run from its checkpoint to its clean-up, one turn at a time.

What the run is told only goes into its inbox. A turn takes all of that in and acts on it, and may take several passes.
A run that is paused in the middle of a turn is neither stored nor admitted, so nobody sees it half changed.
"""

from dagrun.api.names import WORKER
from dagrun.api.phases import Halt, RunPhase, RunReason
from dagrun.api.status import StoredState
from dagrun.definition.node_expressions import Decision, Evaluation
from dagrun.engine.effects import LookUp, Purge, Snapshot, Store
from dagrun.engine.facts import AttemptId, CacheAnswer, Checkpoint, DesiredRun, Rejection, RunEnding, RunId
from dagrun.engine.namespace_state import NamespaceState
from dagrun.engine.nodes.queued_events import report_queued
from dagrun.engine.queueing.queue_order import Entry
from dagrun.engine.run.cancel_and_suspend import RunControls
from dagrun.engine.run.edits import Edits
from dagrun.engine.run.outcome import ending_with_result
from dagrun.engine.run.requests import answer_requests
from dagrun.engine.run.state import RunStage, RunState
from dagrun.engine.timers import Subject
from dagrun.engine.work_budget import Budget, Sliced


class RunLifecycle:
    """Holds one run in memory, and applies what it is told: a new spec, changes of its attempts, and answers."""

    def __init__(
        self, namespace_state: NamespaceState, run_id: RunId, checkpoint: Checkpoint, desired: DesiredRun
    ) -> None:
        self.id = run_id
        self.state = RunState(namespace_state, run_id, checkpoint, desired)
        self._namespace_state = namespace_state
        self._edits = Edits(self.state)
        self._checkpoint: Checkpoint | None = checkpoint
        self._paused: Sliced[None] | None = None
        self._applied = self._needs_turn = False
        self._new_spec: DesiredRun | None = desired
        self._changed_nodes: dict[str, None] = {}
        self._changed_locks: dict[str, None] = {}
        self._logs: list[tuple[AttemptId, str]] = []
        self._decisions: list[tuple[Evaluation, Decision]] = []
        self._cache_answers: list[tuple[LookUp, CacheAnswer]] = []
        self._denied_services: dict[str, str] = {}

    @property
    def is_restored(self) -> bool:
        return self._checkpoint is None

    @property
    def whole(self) -> bool:
        """Returns whether the run is restored, and not in the middle of a turn."""
        return self.is_restored and self._paused is None

    @property
    def up_to_date(self) -> bool:
        """Returns whether the run is whole, and has taken in its latest spec and every change of its attempts."""
        return self.whole and not (self._new_spec or self._changed_nodes or self._changed_locks)

    def set_desired(self, desired: DesiredRun) -> None:
        self._new_spec = desired
        self._wake()

    def notice(self, node: str) -> None:
        """Notes that an attempt of the node has changed, or that its timer is due."""
        self._changed_nodes[node] = None
        self._wake()

    def notice_lock(self, path: str) -> None:
        """Notes that the claim of the run, or of one of its nodes, has changed."""
        self._changed_locks[path] = None
        self._wake()

    def deny_service(self, node: str, message: str) -> None:
        """Has the next turn fail a service that keeps the queue from moving."""
        self._denied_services[node] = message
        self._wake()

    def add_log(self, attempt: AttemptId, tail: str) -> None:
        self._logs.append((attempt, tail))
        self._wake()

    def add_decision(self, evaluation: Evaluation, decision: Decision) -> None:
        self._decisions.append((evaluation, decision))
        self._wake()

    def add_cache_answer(self, look_up: LookUp, answer: CacheAnswer) -> None:
        self._cache_answers.append((look_up, answer))
        self._wake()

    def stored(self, snapshot: Snapshot) -> bool:
        """Records that a snapshot was written, and returns whether it still tells the run's ending and barrier."""
        run = self.state
        del run.event_log.pending_events[: len(snapshot.events)]
        if snapshot.ending is run.ending and run.stage is RunStage.ENDED:
            run.move_to(RunStage.STORED)
            self._wake()
        return snapshot.ending is run.ending and snapshot.write_barrier == run.history.write_barrier

    def work(self, budget: Budget, *, has_news: bool) -> None:
        """Takes a turn, or goes on with the one that was paused. News that comes in between gets a further turn."""
        self._needs_turn = self._paused is not None and (self._needs_turn or has_news)
        self._carry_on(self._paused or self.advance(), budget)
        if self._needs_turn:
            self._wake()

    def admit(self, entry: Entry, budget: Budget) -> None:
        """Starts the nodes of a queue entry that got its slots."""
        assert self.state.controls is not None
        self._namespace_state.unsettled_claims.add(self.id.uid)
        self._carry_on(self.state.controls.frontier.admit(entry), budget)
        self._needs_turn |= self._paused is not None

    def close_pass(self, admitted_all: bool) -> None:
        """Records the events of the pass's admissions, and asks for the status to be written.

        A node counts as denied a slot only once a pass has admitted all that fits.
        """
        run, namespace_state = self.state, self._namespace_state
        run.history.waves.report_started(namespace_state.now)
        if run.controls:
            frontier = run.controls.frontier
            if admitted_all:
                report_queued(frontier.admission, namespace_state, run.history)
            if frontier.busy or frontier.admission.newly_queued or (frontier.endings.halt and run.ending is None):
                self._wake()
        has_events = bool(run.event_log.pending_events)
        namespace_state.effects.append(
            Store(self.id, run.generation, run.history.write_barrier, run.ending is not None, has_events)
        )

    def advance(self) -> Sliced[None]:
        """Does one turn: takes in the inbox, applies the spec, steps the nodes, and ends the run if it is done."""
        run = self.state
        if self._checkpoint:
            yield from self.restore(self._checkpoint)
            self._checkpoint = None
        yield from self._take_in_reports()
        if self._new_spec or self._edits.conflict_has_lapsed:
            if run.controls and run.controls.frontier.busy:
                yield from run.controls.frontier.advance(whole=True)  # A request is judged by all that is known.
                yield from run.controls.advance()
            yield from self._apply_spec()
        if run.controls and run.ending is None and (yield from run.controls.halt_if_superseded()):
            yield from run.controls.suspend(run.suspended)
        yield from self._edits.follow_key_holder()
        if run.controls and (run.ending is None or run.controls.frontier.busy):
            yield from run.controls.advance()
        if run.next and not run.desired.cancel:
            yield from self._edits.change(run.next)
        if run.controls:
            if (yield from run.controls.frontier.stop_premature()):
                run.history.write_barrier += 1
            yield from run.controls.frontier.packing.pack()
            yield from run.report_waves()
            if run.history.workers and run.controls.frontier.complete:
                self._namespace_state.workers.close_all(self.id.uid)
            is_due = run.ending is None and run.controls.over
            if is_due and (ending := ending_with_result(run.controls.frontier, self._namespace_state)):
                run.end(ending)
        self._expire_or_set_timer()

    def restore(self, checkpoint: Checkpoint) -> Sliced[None]:
        """Rebuilds the run's nodes from its checkpoint and its Jobs."""
        run = self.state
        run.history.workers = max([run.history.workers, *self._namespace_state.usage.of_node(self.id.uid, WORKER)])
        if run.outcome_only:
            return
        if checkpoint.lost:
            self._edits.reject(Rejection(RunReason.STATE_LOST, checkpoint.lost))
        elif run.definition and not run.reused_from:
            if checkpoint.never_stored:
                self._edits.announce(run.definition)
                self._edits.take_key(run.definition)
            state = checkpoint.status.state or StoredState()
            run.controls = RunControls(
                self._namespace_state, run.history, run.definition, run.retired, state, checkpoint.status.lock
            )
            if run.ending:
                run.controls.lock.end()
            yield from run.controls.build(checkpoint.rows)

    def _wake(self) -> None:
        self._namespace_state.wake(self.id.uid)

    def _carry_on(self, work: Sliced[None], budget: Budget) -> None:
        self._namespace_state.budget, self._paused = budget, work
        if budget.finish(work):
            self._paused = None
            self._namespace_state.note_settled(self.id.uid)
        else:
            self._namespace_state.awake.setdefault(self.id.uid, False)

    def _take_in_reports(self) -> Sliced[None]:
        paths, logs, decisions = self._changed_nodes, self._logs, self._decisions
        denied, locks, self._changed_locks = self._denied_services, self._changed_locks, {}
        self._changed_nodes, self._logs, self._decisions, self._denied_services = {}, [], [], {}
        cache_answers, self._cache_answers = self._cache_answers, []
        if self.state.controls is None:
            return
        frontier = self.state.controls.frontier
        for path, message in denied.items():
            frontier.service_runner.deny(frontier.table[path], message)
        for path in paths:
            frontier.notice(path)
            yield 0.2
        for path in locks:
            yield from frontier.notice_lock(path)
        for attempt, tail in logs:
            frontier.job_runner.add_log(attempt, tail, frontier.definition.workspace is not None)
            yield 0.5
        for evaluation, decision in decisions:
            frontier.expressions.answer(evaluation, decision)
        for look_up, answer in cache_answers:
            frontier.cache.answer(look_up, answer)

    def _apply_spec(self) -> Sliced[None]:
        run, desired, self._new_spec = self.state, self._new_spec, None
        if desired is None:
            yield from self._edits.consider(run.desired.proposal, first=False)
            return
        first = not self._applied and run.generation < 0
        # An ended run does not judge this generation again, even if the template or the key has changed since.
        decided = run.ending and desired.generation == run.generation and not run.awaits_template
        desired = desired.following(run.definition)
        self._applied, run.desired, run.generation = True, desired, desired.generation
        run.history.metadata, run.history.spec_version = desired.metadata, desired.version
        if run.outcome_only:
            run.rejection = run.rejection if decided else run.outcome_only.consider(desired.proposal)
        elif not (decided or (run.ending and run.ending.reason is RunReason.STATE_LOST)):
            yield from self._edits.consider(desired.proposal, first=first)
        if run.ending is None and desired.cancel:
            if run.controls:
                yield from run.controls.halt(Halt.CANCEL)
            else:
                run.end(RunEnding(RunPhase.CANCELLED, RunReason.CANCELLED, "cancelled", self._namespace_state.now))
        if run.controls and run.ending is None:
            yield from run.controls.suspend(run.suspended)
        yield from answer_requests(run, self._edits)

    def _expire_or_set_timer(self) -> None:
        run, namespace_state = self.state, self._namespace_state
        if run.stage is RunStage.STORED and run.past_retention and not run.awaits_archive:
            run.move_to(RunStage.EXPIRED)
            namespace_state.effects.append(Purge(self.id))
        if run.controls and not run.ending:
            due = run.controls.deadline  # One that has passed during a pause is due at once.
        else:
            due = min((at for at in (run.expires_at, run.delete_at) if at and at > namespace_state.now), default=None)
        namespace_state.timers.set((Subject.RUN, self.id.uid, ""), due)
