"""The decisions of one namespace. Reports only take note; `step` is the one pass that acts on them."""

from collections.abc import Iterator
from contextlib import contextmanager

from dagrun.api.status import RunStatus
from dagrun.engine.attempt_state import Attempt
from dagrun.engine.effects import Crashed, Effect, Load, Store
from dagrun.engine.facts import AttemptId, Checkpoint, Ending, JobFact, PodFact, RunId, StopCause, Wish
from dagrun.engine.namespace_state import Commons
from dagrun.engine.queueing.caps import Caps
from dagrun.engine.run.lifecycle import Run
from dagrun.engine.status.snapshot import Snapshot
from dagrun.engine.timers import Subject


class Scheduler:
    def __init__(self) -> None:
        self.commons = Commons()
        self.runs: dict[str, Run] = {}
        """The runs in memory. An ended one rests in the cluster until something is due."""
        self._resting: dict[str, RunId] = {}
        self._changed: dict[Attempt, None] = {}

    def step(self, now: float) -> list[Effect]:
        commons = self.commons
        commons.now = now
        self._expire_timers()
        self._review_attempts()
        awake, commons.awake = commons.awake, {}
        for act in (Run.restore, Run.advance):
            for run in self._present(awake):
                with self._isolated(run):
                    act(run)
        awake |= self._admit()
        for run in self._present(awake):
            with self._isolated(run):
                self._close_pass(run)
        effects, commons.effects = commons.effects, []
        return effects

    def next_step(self) -> float | None:
        """When a pass is due without any further report."""
        return self.commons.now if self.commons.awake else self.commons.timers.next()

    def load(self, run_id: RunId, checkpoint: Checkpoint, wish: Wish) -> None:
        self._resting.pop(run_id.uid, None)
        self.runs[run_id.uid] = Run(self.commons, run_id, checkpoint, wish)
        self.commons.wake(run_id.uid)

    def wish(self, run_uid: str, wish: Wish) -> None:
        self.runs[run_uid].wish = wish
        self.commons.wake(run_uid)

    def stored(self, run: Run, snapshot: Snapshot) -> None:
        if snapshot.ending is not None and snapshot.ending is run.ending and not run.ending_stored:
            run.ending_stored = True
            self.commons.wake(run.id.uid)
        if snapshot.ending is run.ending and snapshot.epoch == run.epoch:
            self.note_key(run.id, snapshot.status)

    def note_key(self, run_id: RunId, status: RunStatus) -> None:
        self.commons.wake(*self.commons.keys.note(run_id, status))

    def rest(self, run_id: RunId, status: RunStatus) -> None:
        """Keeps of an ended run only when it is next due."""
        self.unload(run_id.uid)
        self._resting[run_id.uid] = run_id
        expired = status.state is not None and status.state.expired
        due = [at for at in (None if expired else status.expires_at, status.delete_at) if at is not None]
        self.commons.timers.set((Subject.RUN, run_id.uid, ""), min(due, default=None))

    def unload(self, run_uid: str) -> None:
        if run := self.runs.pop(run_uid, None):
            run.close()
        self.commons.timers.set((Subject.RUN, run_uid, ""), None)
        for attempt in self.commons.residency.of_run(run_uid):
            attempt.followed = False
            self._changed[attempt] = None
            self.commons.timers.set((Subject.NODE, run_uid, attempt.id.node), None)

    def forget(self, run_uid: str) -> None:
        """The run is deleted. Its pods stay resident until they have stopped."""
        self.unload(run_uid)
        self._resting.pop(run_uid, None)
        self.commons.wake(*self.commons.keys.release(run_uid))

    def set_caps(self, caps: Caps) -> None:
        self.commons.caps = caps
        self._changed |= dict.fromkeys(self.commons.residency.residents())
        self.commons.wake(
            *(uid for uid, run in self.runs.items() if run.course and run.course.execution.admission.entries)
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
        """Something that keeps an attempt from starting, for now."""
        if (attempt := self.commons.residency.find(job)) and attempt.note != message:
            attempt.note = message
            self._changed[attempt] = None

    def note_stop_refusal(self, attempt: Attempt, message: str) -> None:
        """Records why no way to stop the attempt is allowed."""
        if attempt.stop_refusal is None:
            attempt.stop_refusal = message
            self._changed[attempt] = None

    def note_create(self, attempt: Attempt, *, sent: bool) -> None:
        """Records that a call to create the attempt's Job goes out, or that it was refused."""
        attempt.create_sent = sent
        if not sent:
            self._changed[attempt] = None

    def not_launched(self, attempt: Attempt, refusal: Ending | None) -> None:
        """The attempt has no Job and will get none."""
        if attempt.launching:
            attempt.launching, attempt.ending = False, refusal
            self._changed[attempt] = None

    def was_read(self, attempt_id: AttemptId, began_at: float) -> None:
        """A direct read has been reported in full."""
        if attempt := self.commons.residency.find(attempt_id.job):
            attempt.reading, attempt.read_at = False, began_at
            self._changed[attempt] = None

    def add_log(self, attempt_id: AttemptId, tail: str) -> None:
        if (run := self.runs.get(attempt_id.run.uid)) and run.course:
            run.course.execution.attempts.add_log(
                attempt_id, tail, run.course.execution.definition.workspace is not None
            )
            self.commons.wake(run.id.uid)

    def _admit(self) -> dict[str, None]:
        """Returns the runs that got a slot."""
        commons = self.commons
        admitted: dict[str, None] = {}
        for entry in commons.queue.admit(commons.caps, commons.residency.used):
            run = self.runs[entry.run.uid]
            admitted[run.id.uid] = None
            with self._isolated(run):
                assert run.course is not None
                run.course.execution.admit(entry)
            if run.id.uid not in self.runs:
                return admitted | self._admit()  # Its other entries have left the queue.
        return admitted

    def _close_pass(self, run: Run) -> None:
        run.history.waves.report_started(self.commons.now)
        if run.course:
            run.course.execution.admission.report_queued()
            if run.course.execution.busy:
                self.commons.wake(run.id.uid)
        self.commons.effects.append(Store(run.id))

    def _report(self, attempt_id: AttemptId, now: float) -> Attempt:
        attempt = self.commons.residency.open(attempt_id, now)
        self._changed[attempt] = None
        return attempt

    def _expire_timers(self) -> None:
        for subject, name, node in self.commons.timers.expire(self.commons.now):
            if subject is Subject.NODE:
                self._touch(name, node)
            elif subject is Subject.RUN and name in self._resting:
                self.commons.effects.append(Load(self._resting[name]))
            elif subject is Subject.RUN:
                self.commons.wake(name)
            elif attempt := self.commons.residency.find(name):
                self._changed[attempt] = None

    def _review_attempts(self) -> None:
        changed, self._changed = self._changed, {}
        for attempt in changed:
            if attempt.id.run.uid in self._resting and attempt.resident and not attempt.exited:
                attempt.stop_cause = attempt.stop_cause or StopCause.LEFTOVER
            self.commons.review(attempt)
            self._touch(attempt.id.run.uid, attempt.id.node)

    def _touch(self, run_uid: str, node_name: str) -> None:
        if (run := self.runs.get(run_uid)) and run.course:
            self.commons.wake(run_uid)
            if node := run.course.table.find(node_name):
                run.course.execution.touch(node)

    def _present(self, run_uids: dict[str, None]) -> list[Run]:
        return [self.runs[uid] for uid in run_uids if uid in self.runs]

    @contextmanager
    def _isolated(self, run: Run) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            del self.runs[run.id.uid]  # Without closing it: its own idea of its entries may be wrong.
            self.unload(run.id.uid)
            self.commons.queue.leave_all(run.id)
            self.commons.effects.append(Crashed(run.id, error))
