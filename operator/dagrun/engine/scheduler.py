"""Makes the scheduling decisions of one namespace.

Reports from the cluster are only recorded; `step` is the one pass that acts on them.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from dagrun.api.status import RunStatus
from dagrun.engine.attempt_state import AttemptState
from dagrun.engine.effects import Crashed, Effect, Load, Store
from dagrun.engine.facts import AttemptId, Checkpoint, DesiredRun, Ending, JobFact, PodFact, RunId, StopCause
from dagrun.engine.namespace_state import NamespaceState
from dagrun.engine.queueing.caps import Caps
from dagrun.engine.run.lifecycle import RunLifecycle
from dagrun.engine.status.snapshot import Snapshot
from dagrun.engine.timers import Subject


class Scheduler:
    """Takes in facts about a namespace's runs, Jobs and pods, and returns the effects to carry out."""

    def __init__(self) -> None:
        self.namespace_state = NamespaceState()
        self.runs: dict[str, RunLifecycle] = {}
        """The runs in memory. An ended one is unloaded until something is due."""
        self._unloaded: dict[str, RunId] = {}
        self._changed: dict[AttemptState, None] = {}

    def step(self, now: float) -> list[Effect]:
        """Makes one pass: fires timers, advances the woken runs, admits from the queue, and returns the effects."""
        namespace_state = self.namespace_state
        namespace_state.now = now
        self._expire_timers()
        self._review_attempts()
        awake, namespace_state.awake = namespace_state.awake, {}
        for act in (RunLifecycle.restore, RunLifecycle.advance):
            for run in self._present(awake):
                with self._isolated(run):
                    act(run)
        awake |= self._admit()
        for run in self._present(awake):
            with self._isolated(run):
                self._close_pass(run)
        effects, namespace_state.effects = namespace_state.effects, []
        return effects

    def next_step(self) -> float | None:
        """Returns when the next pass is due if no further report arrives."""
        return self.namespace_state.now if self.namespace_state.awake else self.namespace_state.timers.next()

    def load(self, run_id: RunId, checkpoint: Checkpoint, desired: DesiredRun) -> None:
        """Brings a run into memory. The next pass restores it from the checkpoint."""
        self._unloaded.pop(run_id.uid, None)
        self.runs[run_id.uid] = RunLifecycle(self.namespace_state, run_id, checkpoint, desired)
        self.namespace_state.wake(run_id.uid)

    def set_desired(self, run_uid: str, desired: DesiredRun) -> None:
        self.runs[run_uid].desired = desired
        self.namespace_state.wake(run_uid)

    def stored(self, run: RunLifecycle, snapshot: Snapshot) -> None:
        """Records that a snapshot was written. Only then may the run expire, or others reuse its outcome."""
        if snapshot.ending is not None and snapshot.ending is run.ending and not run.ending_stored:
            run.ending_stored = True
            self.namespace_state.wake(run.id.uid)
        if snapshot.ending is run.ending and snapshot.write_barrier == run.write_barrier:
            self.note_key(run.id, snapshot.status)

    def note_key(self, run_id: RunId, status: RunStatus) -> None:
        """Updates the run's claim on its key from a stored status, and wakes the runs that waited for it."""
        self.namespace_state.wake(*self.namespace_state.keys.note(run_id, status))

    def unload_ended(self, run_id: RunId, status: RunStatus) -> None:
        """Unloads an ended run, and keeps only a timer for its next clean-up."""
        self.unload(run_id.uid)
        self._unloaded[run_id.uid] = run_id
        expired = status.state is not None and status.state.expired
        due = [at for at in (None if expired else status.expires_at, status.delete_at) if at is not None]
        self.namespace_state.timers.set((Subject.RUN, run_id.uid, ""), min(due, default=None))

    def unload(self, run_uid: str) -> None:
        """Drops the run from memory and from the queue. Its attempts still count against the quota."""
        if run := self.runs.pop(run_uid, None):
            run.close()
        self.namespace_state.timers.set((Subject.RUN, run_uid, ""), None)
        for attempt in self.namespace_state.usage.of_run(run_uid):
            attempt.followed = False
            self._changed[attempt] = None
            self.namespace_state.timers.set((Subject.NODE, run_uid, attempt.id.node), None)

    def forget(self, run_uid: str) -> None:
        """Drops a deleted run and frees its key. Its pods stay resident until they have stopped."""
        self.unload(run_uid)
        self._unloaded.pop(run_uid, None)
        self.namespace_state.wake(*self.namespace_state.keys.release(run_uid))

    def set_caps(self, caps: Caps) -> None:
        self.namespace_state.caps = caps
        self._changed |= dict.fromkeys(self.namespace_state.usage.residents())
        self.namespace_state.wake(
            *(uid for uid, run in self.runs.items() if run.controls and run.controls.frontier.admission.entries)
        )

    def see_job(self, job: JobFact, now: float) -> None:
        self._report(job.attempt, now).see_job(job, now)

    def lose_job(self, attempt_id: AttemptId, uid: str, now: float) -> None:
        self._report(attempt_id, now).lose_job(uid, now)

    def see_pod(self, pod: PodFact, now: float) -> None:
        self._report(pod.attempt, now).see_pod(pod)

    def lose_pod(self, attempt_id: AttemptId, uid: str, now: float) -> None:
        self._report(attempt_id, now).lose_pod(uid, now)

    def note(self, job: str, message: str | None) -> None:
        """Records what keeps an attempt from starting for now, or clears it."""
        if (attempt := self.namespace_state.usage.find(job)) and attempt.note != message:
            attempt.note = message
            self._changed[attempt] = None

    def note_stop_refusal(self, attempt: AttemptState, message: str) -> None:
        """Records why no way to stop the attempt is allowed."""
        if attempt.stop_refusal is None:
            attempt.stop_refusal = message
            self._changed[attempt] = None

    def note_create(self, attempt: AttemptState, *, sent: bool) -> None:
        """Records that a call to create the attempt's Job goes out, or that it was refused."""
        attempt.create_sent = sent
        if not sent:
            self._changed[attempt] = None

    def not_launched(self, attempt: AttemptState, refusal: Ending | None) -> None:
        """Records that the attempt has no Job and will get none."""
        if attempt.launching:
            attempt.launching, attempt.ending = False, refusal
            self._changed[attempt] = None

    def was_read(self, attempt_id: AttemptId, began_at: float) -> None:
        """Records that everything found by a direct read of the attempt has been reported."""
        if attempt := self.namespace_state.usage.find(attempt_id.job):
            attempt.reading, attempt.read_at = False, began_at
            self._changed[attempt] = None

    def add_log(self, attempt_id: AttemptId, tail: str) -> None:
        if (run := self.runs.get(attempt_id.run.uid)) and run.controls:
            run.controls.frontier.job_runner.add_log(
                attempt_id, tail, run.controls.frontier.definition.workspace is not None
            )
            self.namespace_state.wake(run.id.uid)

    def _admit(self) -> dict[str, None]:
        """Admits what fits from the queue, and returns the runs that got a slot."""
        namespace_state = self.namespace_state
        admitted: dict[str, None] = {}
        for entry in namespace_state.queue.admit(namespace_state.caps, namespace_state.usage.used):
            run = self.runs[entry.run.uid]
            admitted[run.id.uid] = None
            with self._isolated(run):
                assert run.controls is not None
                run.controls.frontier.admit(entry)
            if run.id.uid not in self.runs:
                return admitted | self._admit()  # Its other entries have left the queue.
        return admitted

    def _close_pass(self, run: RunLifecycle) -> None:
        run.history.waves.report_started(self.namespace_state.now)
        if run.controls:
            run.controls.frontier.admission.report_queued()
            if run.controls.frontier.busy:
                self.namespace_state.wake(run.id.uid)
        self.namespace_state.effects.append(Store(run.id))

    def _report(self, attempt_id: AttemptId, now: float) -> AttemptState:
        attempt = self.namespace_state.usage.open(attempt_id, now)
        self._changed[attempt] = None
        return attempt

    def _expire_timers(self) -> None:
        for subject, name, node in self.namespace_state.timers.expire(self.namespace_state.now):
            if subject is Subject.NODE:
                self._touch(name, node)
            elif subject is Subject.RUN and name in self._unloaded:
                self.namespace_state.effects.append(Load(self._unloaded[name]))
            elif subject is Subject.RUN:
                self.namespace_state.wake(name)
            elif attempt := self.namespace_state.usage.find(name):
                self._changed[attempt] = None

    def _review_attempts(self) -> None:
        changed, self._changed = self._changed, {}
        for attempt in changed:
            if attempt.id.run.uid in self._unloaded and attempt.resident and not attempt.exited:
                attempt.stop_cause = attempt.stop_cause or StopCause.LEFTOVER
            self.namespace_state.review(attempt)
            self._touch(attempt.id.run.uid, attempt.id.node)

    def _touch(self, run_uid: str, node_name: str) -> None:
        if (run := self.runs.get(run_uid)) and run.controls:
            self.namespace_state.wake(run_uid)
            if node := run.controls.table.find(node_name):
                run.controls.frontier.touch(node)

    def _present(self, run_uids: dict[str, None]) -> list[RunLifecycle]:
        return [self.runs[uid] for uid in run_uids if uid in self.runs]

    @contextmanager
    def _isolated(self, run: RunLifecycle) -> Iterator[None]:
        """Confines an exception to one run, which is unloaded and reported as `Crashed`."""
        try:
            yield
        except Exception as error:
            del self.runs[run.id.uid]  # Without closing it: its own idea of its entries may be wrong.
            self.unload(run.id.uid)
            self.namespace_state.queue.leave_all(run.id)
            self.namespace_state.effects.append(Crashed(run.id, error))
