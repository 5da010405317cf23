"""Gives tasks to workers, ends the tasks of lost workers, and lets workers go that are idle or in the way."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Literal

from dagrun.api.names import MAIN_CONTAINER, WORKER, job_name
from dagrun.api.phases import NodeReason
from dagrun.engine.attempt_state import AttemptPhase
from dagrun.engine.effects import WorkerOrder
from dagrun.engine.facts import AttemptId, Ending, Link, StopCause
from dagrun.engine.timers import Subject
from dagrun.engine.workers.states import TaskState, WorkerRequest, WorkerState

if TYPE_CHECKING:
    from dagrun.engine.namespace_state import NamespaceState

# After this long, a worker that has not killed its node, or has not quit, is stopped like any Job.
_PATIENCE = 15.0
_QUICK_TASK = 0.1
_NEEDS_A_NEW_POD = (StopCause.START_TIMEOUT, StopCause.START_FAILED)


class Dispatch:
    """Keeps each worker of a namespace in line with its task, and emits its orders."""

    def __init__(self, namespace_state: "NamespaceState") -> None:
        self._namespace_state = namespace_state
        self._pools = namespace_state.queue.pools
        self._attended: set[str] = set()
        """The runs whose workers get orders. Those of others are left alone, as a later release may have made them."""

    def of_run(self, run_uid: str) -> list[WorkerState]:
        attempts = self._namespace_state.usage.of_node(run_uid, WORKER).values()
        return [each for each in attempts if isinstance(each, WorkerState)]

    def attend(self, run_uid: str) -> None:
        """Begins to speak to the workers of a run that is being loaded. Their Jobs and pods must have been reported."""
        for worker in () if run_uid in self._attended else self.of_run(run_uid):
            worker.update_own_pod()
            is_unstarted = not worker.own_pod and worker.job_present and not (worker.job and worker.job.spent)
            is_unused = worker.stop_cause is StopCause.UNUSED
            worker.is_inherited, worker.has_journal = True, is_unstarted or is_unused or worker.has_quit
            self._namespace_state.changed[worker] = None
        self._attended.add(run_uid)

    def leave(self, run_uid: str) -> None:
        """Lets the workers of a run go that has ended or is deleted, and forgets what they have run."""
        self._attended.discard(run_uid)
        self.close_all(run_uid)
        for task in self._namespace_state.usage.tasks_of(run_uid):
            task.is_stored = True
            self._namespace_state.changed[task] = None

    def attends(self, run_uid: str) -> bool:
        return run_uid in self._attended

    def assign(self, task: TaskState, request: WorkerRequest, started: int) -> int:
        """Gives an admitted task to a free worker, or to a new one. Returns how many the run has now started."""
        state, launch, run = self._namespace_state, task.launch, task.id.run
        assert launch is not None
        if (worker := self._pools.free_worker(request)) is None:
            started = max([started, *state.usage.of_node(run.uid, WORKER)]) + 1
            worker_id = AttemptId(run, WORKER, started, job_name(run.name, run.uid, WORKER, started))
            worker = state.usage.add(WorkerState(worker_id, state.now))
            worker.move_to(AttemptPhase.RESERVED)
            worker.pool, worker.requests = request.pool, task.requests
            worker.launch = replace(launch, attempt=worker_id, locks=(), cache_key=None, pool=request.pool[1])
            self._bind(task, worker)
            state.review(worker)
            state.effects.append(worker.launch)
        else:
            self._bind(task, worker)
        worker.idle = request.idle
        return started

    def close_all(self, run_uid: str, *, only_launching: bool = False) -> None:
        """Has the run's workers exit once their nodes have ended."""
        for worker in self.of_run(run_uid):
            if worker.resident and (worker.launching or not only_launching):
                self.close(worker)

    def close(self, worker: WorkerState) -> None:
        if worker.closing_since is None:
            worker.closing_since = self._namespace_state.now
            self._pools.file(worker)
            self._namespace_state.changed[worker] = None

    def make_room(self, is_restored: Callable[[str], bool]) -> None:
        """Lets as many free workers go as the waiting entries of the queue need, or as pass a lowered cap.

        Until a run is restored, its workers only seem free: an earlier leader may have given them nodes.
        """
        state = self._namespace_state
        if not (self._pools and state.caps.hard):
            return
        if not (free := [each for each in self._pools.all_free() if is_restored(each.id.run.uid)]):
            return
        lacking = Counter({name: state.usage.used[name] - cap for name, cap in state.caps.hard.items()})
        lacking.update(state.queue.wanted)
        for worker in self._pools.leaving:
            lacking.subtract(state.usage.charge_of(worker) or {})
        for worker in sorted(free, key=lambda each: each.idle_since):
            charge = state.usage.charge_of(worker) or {}
            if any(charge.get(name) and lacking[name] > 0 for name in state.caps.hard):
                lacking.subtract(charge)
                self.close(worker)

    def review_task(self, task: TaskState) -> None:
        """Drops a task that is no longer wanted before it was sent, and frees the worker of one that is over."""
        if task.launching and (task.stop_cause or not task.followed):
            task.give_up(None)
        if (worker := task.worker) and worker.task is task:
            if task.stop_cause in _NEEDS_A_NEW_POD and not task.exists:
                self.close(worker)
            self.update(worker)

    def review_worker(self, worker: WorkerState) -> None:
        """Acts on a change of a worker's Job, pod or stream. Its usage is counted after this."""
        worker.update_own_pod()
        if worker.link is Link.UP and worker.own_pod and worker.own_pod.interrupted:
            self.close(worker)  # Its loop can miss the kubelet's signal.
        is_closing = worker.closing_since is not None
        worker.followed = not is_closing if worker.launching else worker.exists and worker.verdict() is None
        is_unusable = worker.has_ended or (worker.exists and not worker.followed)
        if is_unusable or (is_closing and worker.task is None and worker.link is not Link.UP):
            is_unused = worker.has_journal and not worker.was_ready and self.attends(worker.id.run.uid)
            worker.stop_cause = worker.stop_cause or (StopCause.UNUSED if is_unused else StopCause.LEFTOVER)
        if (task := worker.task) and self._ends_with(task, worker):
            self._namespace_state.review(task)

    def update(self, worker: WorkerState) -> None:
        """Files the worker, and emits its order and sets its timer."""
        state = self._namespace_state
        if worker.task and not worker.task.resident:
            worker.had_failure |= worker.task.exists and bool(worker.task.ending and worker.task.ending.reason)
            worker.task, worker.idle_since = None, state.now
            if worker.closing_since is not None or worker.has_ended:
                state.changed[worker] = None
        if worker.task is None and worker.pool and worker.link is Link.UP and worker.takes_nodes:
            self._take_over(worker, self._pools.delaying_worker(worker.pool))
        signal, due = self._next_signal(worker)
        self._pools.file(worker)
        if state.caps.policy.is_fair:  # A free worker is like a slot that has just come free.
            state.queue.shares.charge(worker.id, state.usage.charge_of(worker) if worker.task else None)
        state.timers.set((Subject.ATTEMPT, worker.id.job, WORKER), due if worker.resident else None)
        self._give_order(worker, signal)

    def _bind(self, task: TaskState, worker: WorkerState) -> None:
        task.worker, worker.task = worker, task
        task.shown_at = self._namespace_state.now + _QUICK_TASK
        if worker.link is Link.REFUSED:
            self._namespace_state.changed[worker] = None

    def _take_over(self, worker: WorkerState, delaying: WorkerState | None) -> None:
        """Moves a task from a worker that is still starting to one that is ready."""
        if delaying and (task := delaying.task):
            delaying.task, delaying.idle_since = None, self._namespace_state.now
            self._bind(task, worker)
            self.update(delaying)
            self._namespace_state.changed[task] = None

    def _ends_with(self, task: TaskState, worker: WorkerState) -> bool:
        """Ends a task that its worker can no longer run, and returns whether it did."""
        if not task.resident:
            return False
        if task.exists:
            if worker.link is Link.CLOSED:
                task.ending = worker.loss()
        elif worker.link is Link.REFUSED:
            task.give_up(Ending(NodeReason.START_FAILED, worker.note))
        elif not worker.takes_nodes and (worker.was_ready or worker.closing_since is not None):
            task.give_up(None)
        elif worker.has_ended or (worker.exists and not worker.followed):
            task.give_up(_failed_start(worker, "Python" if task.launch and task.launch.work.python else "sh"))
        return not task.resident

    def _next_signal(self, worker: WorkerState) -> tuple[Literal["stop", "kill"] | None, float | None]:
        """Returns the signal that the worker's task is due, and when to look at the worker again."""
        task, now = worker.task, self._namespace_state.now
        if task and task.stop_cause and task.exists:
            task.stopped_at = task.stopped_at or now
            kill_at = task.stopped_at + (worker.own_pod.grace if worker.own_pod else 0)
            return ("stop", kill_at) if now < kill_at else ("kill", self._stop_at(worker, kill_at + _PATIENCE))
        if task:
            return None, task.shown_at if now < task.shown_at else None
        if worker.closing_since is not None:
            return None, self._stop_at(worker, max(worker.closing_since, worker.idle_since) + _PATIENCE)
        if worker.is_unread or not self.attends(worker.id.run.uid):
            return None, None
        if now >= worker.idle_since + worker.idle:
            self.close(worker)
        return None, worker.idle_since + worker.idle if worker.closing_since is None else None

    def _stop_at(self, worker: WorkerState, due: float) -> float | None:
        if self._namespace_state.now < due:
            return due
        if worker.stop_cause is None:
            worker.stop_cause = StopCause.LEFTOVER
            self._namespace_state.changed[worker] = None
        return None

    def _give_order(self, worker: WorkerState, signal: Literal["stop", "kill"] | None) -> None:
        pod, task = worker.own_pod, worker.task
        if not (pod and pod.worker) or worker.link is Link.CLOSED:
            return
        has_ended = worker.has_ended
        if worker.order is None and (not self.attends(worker.id.run.uid) or (has_ended and not worker.is_unread)):
            return
        quits = task is None and worker.closing_since is not None
        launch = task.launch if task and not task.awaits_worker_job else None
        order = WorkerOrder(worker.id, pod.name, pod.worker, worker.is_inherited, launch, signal, quits, has_ended)
        if order != worker.order:
            worker.order = order
            self._namespace_state.effects.append(order)


def _failed_start(worker: WorkerState, program: str) -> Ending | None:
    """Returns why a node fails whose worker has ended before it was ready, or None if that was only given up."""
    ending = worker.own_ending
    if ending is None:
        return None if worker.phase is AttemptPhase.NOT_CREATED else worker.loss()
    cause = ending.message or "it has exited"
    if ending.reason is NodeReason.ERROR and ending.container in (None, MAIN_CONTAINER):
        return Ending(
            NodeReason.START_FAILED,
            f"its worker needs {program}, and did not start: {cause}",
            container=ending.container,
        )
    reason = ending.reason or NodeReason.DISRUPTED
    return Ending(reason, f"its worker did not start: {cause}", ending.exit_code, container=ending.container)
