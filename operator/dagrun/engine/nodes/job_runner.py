"""Runs each attempt of a node, as a Job or on a worker: launches it, follows it, and adopts a former leader's."""

from dataclasses import replace

from dagrun.api.base import Json, JsonObject, format_duration
from dagrun.api.messages import clip
from dagrun.api.names import MAIN_CONTAINER
from dagrun.api.phases import Halt, NodePhase, NodeReason
from dagrun.definition.node_expressions import Decision
from dagrun.engine.attempt_state import AttemptPhase, AttemptState
from dagrun.engine.effects import Abandon, Launch, ReadLog
from dagrun.engine.facts import AttemptId, Ending, Limits, Link, StopCause
from dagrun.engine.nodes.admission import CLEARED_FIELDS, Admission
from dagrun.engine.nodes.demands import inherited_metadata
from dagrun.engine.nodes.failure_advice import workspace_advice
from dagrun.engine.nodes.node_state import NodeState, earlier_attempts
from dagrun.engine.nodes.retry import RetryPolicy
from dagrun.engine.nodes.runner import CANCELLATIONS, MESSAGE_BYTES, RunNodes
from dagrun.engine.nodes.triggers import skip_reason
from dagrun.engine.nodes.values import Values
from dagrun.engine.queueing.queue_order import FRONT
from dagrun.engine.queueing.resources import PodRequests
from dagrun.engine.work_budget import GLANCE, Sliced
from dagrun.engine.workers.states import TaskState, WorkerRequest, WorkerState

_SUSPENDED = "suspended, by a user or by a controller such as Kueue"

_HALTS = {StopCause(halt.value): halt for halt in Halt}
_OWN_STOPS = {
    NodeReason(cause.value): cause for cause in (StopCause.TIMEOUT, StopCause.START_TIMEOUT, StopCause.START_FAILED)
}
_ABORTS = {
    StopCause.SERVICE_FAILED: Ending(NodeReason.SERVICE_FAILED, "its service failed"),
    StopCause.NO_ROOM: Ending(NodeReason.RESIDENCY_DENIED, "it left its dependents no room under the cap"),
}


def _limits(node: NodeState, attempt: AttemptState) -> Limits:
    return attempt.limits or Limits(node.settings.timeout, node.settings.start_timeout)


class JobRunner:
    """Updates the rows of a run's nodes from their attempts, and applies timeouts and retries."""

    def __init__(self, nodes: RunNodes, admission: Admission, retry_policy: RetryPolicy) -> None:
        self._namespace_state = nodes.namespace_state
        self._history = nodes.history
        self._table = nodes.table
        self._endings = nodes.endings
        self._expressions = nodes.expressions
        self._locks = nodes.locks
        self._definition = nodes.definition
        self._attempt_id = nodes.attempt_id
        self._values = Values(nodes)
        self._admission = admission
        self._retry_policy = retry_policy

    def restore(self, node: NodeState) -> None:
        """Follows the attempt that the node's row names.

        A node that was admitted but never reached a Job or a worker goes back to the front of the queue.
        """
        self.link_attempt(node)
        row = node.row
        if row.attempt is None or row.phase not in (NodePhase.STARTING, NodePhase.RUNNING):
            return
        if node.attempt and (node.attempt.followed or node.attempt.exists):
            self._follow(node, row.attempt)
        elif row.job is None or (row.worker and self._worker_would_know(row.job, row.started_at)):
            self._requeue(node)
        else:
            if row.worker:
                lost = self._namespace_state.usage.add(TaskState(self._attempt_id(node, row.attempt), 0))
                lost.give_up(Ending(NodeReason.DISRUPTED, "its worker is gone, and left no outcome"))
            self._follow(node, row.attempt)

    def link_attempt(self, node: NodeState) -> None:
        """Links the node to the attempt that its row names, and stops earlier ones."""
        if (current := node.row.attempt) is not None:
            known = self._namespace_state.usage.of_node(self._history.run.uid, node.name)
            node.attempt = known.get(current)
            for earlier in [each for number, each in known.items() if number < current and each.resident]:
                self._namespace_state.stop(earlier, StopCause.LEFTOVER)

    def may_adopt(self, node: NodeState) -> bool:
        """Returns whether the node has a Job that its row does not know, and its trigger allows one."""
        return bool(self._later(node)) and not skip_reason(node.definition.trigger, node.dependencies())

    def adopt(self, node: NodeState) -> bool:
        """Makes an attempt that a former leader began the node's current one, and returns whether there was one."""
        if not self.may_adopt(node):
            return False
        attempt = self._follow(node, self._later(node)[0].id.number)
        created_at = attempt.created_at or self._namespace_state.now
        queued_at = node.row.queued_at if node.phase is NodePhase.QUEUED else None
        self._table.update(
            node,
            phase=NodePhase.STARTING,
            attempt=attempt.id.number,
            queued_at=queued_at or created_at,
            admitted_at=max(created_at, queued_at or created_at),
            ticket=None,
            earlier_attempts=earlier_attempts(node.row),
            **CLEARED_FIELDS,
        )
        self._history.waves.admit(node)
        self._admission.groups.begun.add(node.group_leader)
        return True

    def start(self, node: NodeState, decision: Decision) -> Sliced[None]:
        self._admission.offer(node)
        yield 0

    def launch(self, node: NodeState, requests: PodRequests, workers: WorkerRequest | None) -> None:
        """Reserves the slot of a node that was admitted and asks for its Job, or gives it to a worker."""
        if self.adopt(node):
            return
        namespace_state, definition, row = self._namespace_state, node.settings, node.row
        attempt_id = self._attempt_id(node, (row.attempt or 0) + 1)
        if workers:
            attempt: AttemptState = namespace_state.usage.add(TaskState(attempt_id, namespace_state.now))
            # Only a stored status could tell a new leader that a worker which is gone has run it.
            self._history.write_barrier += not definition.retries.disruptions
        else:
            attempt = namespace_state.usage.open(attempt_id, namespace_state.now)
        node.attempt, attempt.followed = attempt, True
        attempt.move_to(AttemptPhase.RESERVED)
        attempt.requests, attempt.limits = requests, Limits(definition.timeout, definition.start_timeout)
        attempt.locks = self._locks.for_attempt(node)
        queued_for = namespace_state.now - (row.queued_at or namespace_state.now)
        dependencies = [] if node.parent or row.attempt or queued_for else node.dependencies()
        namespace_state.budget.spend(GLANCE * len(dependencies))
        attempt.launch = Launch(
            attempt.id,
            definition,
            self._expressions.evaluation(node)
            if definition.inputs or definition.computed or definition.consumes
            else None,
            row.inbox,
            attempt.limits,
            self._history.barrier_for_job(),
            queued_for,
            ready_at=max((each.row.finished_at or each.row.started_at or 0 for each in dependencies), default=None),
            priority=namespace_state.caps.policy.priority(row.priority or 0),
            locks=attempt.locks,
            job_metadata=inherited_metadata(node, self._definition),
            cache_key=row.cache.key if row.cache and definition.may_cache else None,
        )
        fields: JsonObject = {"attempt": attempt.id.number, "admitted_at": namespace_state.now, "ticket": None}
        if workers and isinstance(attempt, TaskState):
            attempt.key, attempt.message = attempt.launch.cache_key, row.inbox
            attempt.is_pinned = not definition.retries.disruptions
            self._history.workers = namespace_state.workers.assign(attempt, workers, self._history.workers)
            attempt.awaits_worker_job = attempt.is_pinned and not attempt.host.exists
            namespace_state.review(attempt)
            fields |= {"job": attempt.host.id.job if attempt.host.exists else None, "worker": True}
        else:
            namespace_state.review(attempt)
            namespace_state.effects.append(attempt.launch)
        self._table.update(node, phase=NodePhase.STARTING, **fields)
        self._history.waves.admit(node)

    def withdraw_unsent(self) -> None:
        """Takes back the attempts that still wait to create their Job, so that their slots and numbers are free."""
        self._namespace_state.workers.close_all(self._history.run.uid)
        for node in self._table:
            if (attempt := node.attempt) and attempt.launch and attempt.phase is AttemptPhase.RESERVED:
                self._namespace_state.effects.append(Abandon(attempt.launch))
                attempt.followed = False
                attempt.move_to(AttemptPhase.NOT_CREATED)
                self._namespace_state.review(attempt)
                self._table.update(node, attempt=attempt.id.number - 1 or None)

    def stop_previous_attempt(self, node: NodeState) -> None:
        """Stops the attempt before the one that the node waits to begin."""
        if node.attempt and node.resident:
            self._release(node.attempt, node.row.reason)

    def stop(self, node: NodeState) -> None:
        """Stops all of the node's attempts. The numbers of those that it never followed stay taken."""
        for attempt in [*filter(None, [node.attempt]), *self._later(node)]:
            node.attempt, attempt.followed = attempt, False
            self._history.had_job |= attempt.exists
            if attempt.id.number > (node.row.attempt or 0):
                self._table.update(node, attempt=attempt.id.number)
            self._release(attempt, node.row.reason if node.phase is not NodePhase.CANCELLED else None)

    def observe(self, node: NodeState) -> float | None:
        """Brings a starting or running node up to date, and returns when to look at it again."""
        attempt, now = node.attempt, self._namespace_state.now
        if attempt is None or not attempt.followed:
            return None
        if isinstance(attempt, TaskState) and attempt.launching and now < attempt.shown_at:
            return attempt.shown_at
        if isinstance(attempt, TaskState) and attempt.was_returned:
            attempt.followed = False
            self._namespace_state.review(attempt)
            self._requeue(node, inbox=attempt.message)
            return None
        self._show(node, attempt)
        if attempt.stop_cause in CANCELLATIONS:
            self._endings.halt = _HALTS.get(attempt.stop_cause, self._endings.halt)
            self.cancel(node, attempt.stop_cause)
            return None
        ending, deadline = attempt.verdict(), self._deadline(node, attempt)
        if not ending and node.phase is NodePhase.RUNNING and attempt.was_suspended and attempt.pod is None:
            ending = Ending(NodeReason.DISRUPTED)  # Its pod went while no operator led.
        if attempt.stop_cause in _ABORTS:
            ending = _ABORTS[attempt.stop_cause]
        elif attempt.stop_cause and attempt.stop_cause in _OWN_STOPS.values():
            ending = self._stopped(node, attempt, NodeReason(attempt.stop_cause))
        elif (
            ending
            and ending.at
            and attempt.exited
            and attempt.still_stopping
            and now < ending.at + attempt.stop_timeout
        ):
            self._table.update(node, message=f"its main container has ended; {attempt.still_stopping}")
            return ending.at + attempt.stop_timeout
        elif not ending and deadline is not None and now >= deadline:
            if attempt.runs_past(deadline):
                running = node.phase is NodePhase.RUNNING
                ending = self._stopped(node, attempt, NodeReason.TIMEOUT if running else NodeReason.START_TIMEOUT)
            deadline = None
        if ending:
            self._conclude(node, attempt, ending)
            return None
        self._namespace_state.review(attempt)
        return deadline

    def cancel(self, node: NodeState, cause: StopCause) -> None:
        self.abort(node, cause)
        self._endings.cancel(node, cause)

    def abort(self, node: NodeState, cause: StopCause) -> None:
        """Stops the attempt of a node that is about to end, and has its Job record why."""
        if node.attempt and node.attempt.followed:
            self._namespace_state.stop(node.attempt, cause)

    def add_log(self, attempt_id: AttemptId, tail: str, has_workspace: bool) -> None:
        """Appends the end of a failed attempt's log to the node's message, unless the node has moved on."""
        node = self._table.find(attempt_id.node)
        if node and node.row.attempt == attempt_id.number and node.phase in (NodePhase.FAILED, NodePhase.BACKOFF):
            advice = workspace_advice(node.definition.work, tail) if has_workspace else ""
            self._table.update(node, message=f"{node.row.message}{advice}\n{tail}")

    def _worker_would_know(self, job: str, sent_at: float | None) -> bool:
        """Returns whether the worker would have told of a node that it got. A pod that started later would not."""
        worker = self._namespace_state.usage.find(job)
        if not (isinstance(worker, WorkerState) and worker.has_journal):
            return False
        return sent_at is None or (worker.own_pod is not None and (worker.own_pod.started_at or 0) <= sent_at)

    def _requeue(self, node: NodeState, **changes: Json) -> None:
        """Puts a node back at the front of the queue, and frees the number of its attempt, which never began."""
        node.attempt, cleared = None, dict.fromkeys(("job", "started_at", "message"))
        number = (node.row.attempt or 1) - 1 or None
        self._table.update(node, phase=NodePhase.QUEUED, attempt=number, ticket=FRONT, **cleared, **changes)

    def _follow(self, node: NodeState, number: int) -> AttemptState:
        """Makes the attempt with this number the one that the node waits for."""
        node.attempt = self._namespace_state.usage.open(self._attempt_id(node, number), self._namespace_state.now)
        node.attempt.followed = True
        return node.attempt

    def _later(self, node: NodeState) -> list[AttemptState]:
        """Returns, in order, the attempts that have a Job but are newer than the node's row."""
        known = self._namespace_state.usage.of_node(self._history.run.uid, node.name)
        return [known[number] for number in sorted(known) if number > (node.row.attempt or 0) and known[number].exists]

    def _show(self, node: NodeState, attempt: AttemptState) -> None:
        """Copies the attempt's Job name, start time and latest note to the node's row."""
        host, fields = attempt.host, JsonObject()
        self._history.had_job |= host.exists
        if (attempt.exists or host.exists) and node.row.job != host.id.job:
            fields |= {"job": host.id.job, "worker": host is not attempt or None}
        if isinstance(attempt, TaskState) and attempt.awaits_worker_job and host.exists:
            self._send_after_next_status(attempt)
        if attempt.exists and node.row.inbox is not None and (fields or host is not attempt):
            fields["inbox"] = None
        pod, is_starting = host.pod, node.phase is NodePhase.STARTING
        note = pod.note if pod else None
        if (started_at := attempt.started_at) is not None and is_starting:
            if not node.is_service:
                fields |= {
                    "phase": NodePhase.RUNNING,
                    "started_at": self._moment(attempt, started_at, node.row.admitted_at),
                }
            elif pod and pod.ready_ip and not attempt.ending:
                fields |= {"phase": NodePhase.RUNNING, "started_at": self._namespace_state.now, "ip": pod.ready_ip}
            else:
                note = note or "its container runs, and its pod is not ready"
        is_cut_off = isinstance(host, WorkerState) and host.link in (Link.DOWN, Link.SILENT)
        note = note or (host.note if is_cut_off or (is_starting and "phase" not in fields) else None)
        if host.was_suspended and (pod is None or host.pod_interrupted):
            note = f"its Job is {_SUSPENDED}{'' if pod or self._history.mode.halt else '; its timeouts stand still'}"
        self._table.update(node, message=note and clip(note, MESSAGE_BYTES), **fields)

    def _send_after_next_status(self, task: TaskState) -> None:
        """Lets a task that must not repeat be sent once a status is stored that names its worker."""
        self._history.write_barrier += 1
        task.launch = task.launch and replace(task.launch, write_barrier=self._history.write_barrier)
        task.awaits_worker_job = False
        self._namespace_state.review(task)

    def _moment(self, attempt: AttemptState, reported: float, earliest: float | None) -> float:
        return max(attempt.exact_time(reported, self._namespace_state.now), earliest or 0)

    def _deadline(self, node: NodeState, attempt: AttemptState) -> float | None:
        row, limits = node.row, _limits(node, attempt)
        if row.started_at is not None:
            return None if limits.timeout is None else row.started_at + limits.timeout
        mode, host, job = self._history.mode, attempt.host, attempt.host.job
        if job and job.suspended and host.job_present and not host.pod:
            # A halted run must end, whoever holds its Job.
            return max(mode.halted_at, job.created_at) + limits.start_timeout if mode.halt else None
        return max(row.admitted_at or 0, job.created_at if job else 0, host.resumed_at) + limits.start_timeout

    def _stopped(self, node: NodeState, attempt: AttemptState, reason: NodeReason) -> Ending:
        limits = _limits(node, attempt)
        if reason is NodeReason.TIMEOUT:
            limit = f" of {format_duration(limits.timeout)}" if limits.timeout is not None else ""
            return Ending(reason, f"ran longer than its timeout{limit}", container=MAIN_CONTAINER)
        cause = attempt.ending.message if attempt.ending and attempt.ending.reason is reason else node.row.message
        if reason is NodeReason.START_FAILED:
            return Ending(reason, cause or "its container could not start")
        summary = f"did not start within {format_duration(limits.start_timeout)}"
        pod = attempt.host.pod
        container = pod.troubled or (MAIN_CONTAINER if attempt.started_at else None) if pod else None
        return Ending(reason, f"{summary}: {cause}" if cause else summary, container=container)

    def _conclude(self, node: NodeState, attempt: AttemptState, ending: Ending) -> None:
        """Applies an attempt's ending to its node, which succeeds, fails or backs off for a retry."""
        if (read := self._values.read(node, attempt, ending)) is None:
            self._table.update(node, message="its container has ended; reading its values from its log")
            return
        (values, ending), superseded, again = read, bool(self._later(node)), False
        if ending.reason is NodeReason.DISRUPTED and attempt.was_suspended:
            ending = replace(ending, message=f"its Job was {_SUSPENDED}")
        elif ending.reason is None and superseded:
            ending = replace(ending, reason=NodeReason.DISRUPTED, message="a later attempt had begun already")
        elif ending.reason is None and node.is_service:
            message = "exit code 0, but a service must run until it is stopped"
            ending = replace(ending, reason=NodeReason.ERROR, message=message, container=MAIN_CONTAINER)
        if ending.reason:
            if (verdict := self._retry_policy.judge(node, ending)) is None:
                return
            again, ending = verdict
        row, now = node.row, self._namespace_state.now
        finished_at = self._moment(attempt, ending.at, row.started_at or row.admitted_at) if ending.at else now
        success = {"phase": NodePhase.SUCCEEDED, "message": None} if ending.reason is None else {}
        self._table.update(node, finished_at=finished_at, **values, **success)
        if ending.reason is None:
            self._values.save(node, attempt.cache_key)
        attempt.followed, attempt.reported = False, None
        self._release(attempt, ending.reason)
        if ending.reason is None:
            return
        host = attempt.host
        if ending.container and (pod := host.pod) and host.pod_missing_since is None and not superseded:
            worker = (host.id, pod.worker) if pod.worker and attempt.exists else None
            self._namespace_state.effects.append(ReadLog(attempt.id, pod.name, ending.container, worker))
        # A service that was ready has taken its state with it, so its dependents could not go on with another.
        if superseded or (again and row.ip is None):
            self._retry_policy.back_off(node, ending)
        else:
            self._endings.fail(node, ending.reason, ending.message or ending.reason, ending.exit_code)

    def _release(self, attempt: AttemptState, reason: NodeReason | None) -> None:
        if attempt.resident and not attempt.exited:
            self._namespace_state.stop(
                attempt, _OWN_STOPS.get(reason, StopCause.LEFTOVER) if reason else StopCause.LEFTOVER
            )
        else:
            self._namespace_state.review(attempt)
