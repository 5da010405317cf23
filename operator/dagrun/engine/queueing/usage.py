"""Tracks which attempts hold a slot in a namespace, and what they use of its quota.

This follows Jobs and pods and not nodes, so creates in flight and the pods of deleted runs count too.
"""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import TypeVar

from dagrun.api.names import WORKER
from dagrun.engine.attempt_state import AttemptState
from dagrun.engine.facts import AttemptId
from dagrun.engine.queueing.caps import Caps
from dagrun.engine.queueing.resources import Amounts
from dagrun.engine.workers.states import TaskState, WorkerState

T = TypeVar("T", bound=AttemptState)


class Usage:
    """Indexes a namespace's attempts, and sums up what the resident ones use."""

    def __init__(self) -> None:
        self.used: Counter[str] = Counter()
        self._attempts: dict[str, AttemptState] = {}
        self._by_run: dict[str, dict[str, dict[int, AttemptState]]] = {}
        self._charged: dict[AttemptState, Amounts] = {}
        self._per_run: dict[str, dict[AttemptState, None]] = {}
        self._launching: set[AttemptState] = set()
        self._launching_per_run: Counter[str] = Counter()
        self._ended: dict[str, set[AttemptState]] = {}

    def find(self, job: str) -> AttemptState | None:
        return self._attempts.get(job)

    def open(self, attempt_id: AttemptId, now: float) -> AttemptState:
        """Returns the attempt's state, and creates it if the attempt is new."""
        kind = WorkerState if attempt_id.node == WORKER else AttemptState
        return self._attempts.get(attempt_id.job) or self.add(kind(attempt_id, now))

    def add(self, attempt: T) -> T:
        """Takes in a new attempt, in place of one with its number that never came to be."""
        run_uid, self._attempts[attempt.id.job] = attempt.id.run.uid, attempt
        self._by_run.setdefault(run_uid, {}).setdefault(attempt.id.node, {})[attempt.id.number] = attempt
        return attempt

    def of_node(self, run_uid: str, node: str) -> Mapping[int, AttemptState]:
        return self._by_run.get(run_uid, {}).get(node, {})

    def nodes_of(self, run_uid: str) -> Collection[str]:
        """Returns the names of the run's nodes that have an attempt."""
        return self._by_run.get(run_uid, {}).keys()

    def of_run(self, run_uid: str) -> list[AttemptState]:
        return [attempt for node in self._by_run.get(run_uid, {}).values() for attempt in node.values()]

    def tasks_of(self, run_uid: str) -> list[TaskState]:
        return [each for each in self.of_run(run_uid) if isinstance(each, TaskState)]

    def residents(self, run_uid: str | None = None) -> Collection[AttemptState]:
        """Returns the attempts that hold a slot, of one run or of the whole namespace, the longest-standing first."""
        return self._charged if run_uid is None else self._per_run.get(run_uid, ())

    def count(self, run_uid: str | None = None) -> int:
        """Returns how many attempts hold a slot, in one run or in the whole namespace."""
        return len(self.residents(run_uid))

    def charge_of(self, attempt: AttemptState) -> Amounts | None:
        """Returns what the attempt uses, or None if it holds no slot."""
        return self._charged.get(attempt)

    def launching(self, run_uid: str | None = None) -> int:
        """Returns how many Jobs are being created, for one run or for the whole namespace."""
        return len(self._launching) if run_uid is None else self._launching_per_run[run_uid]

    def ended(self, run_uid: str) -> int:
        """Returns how many of the run's nodes' Jobs hold no slot and are still in the cluster, or their pods are."""
        return len(self._ended.get(run_uid, ()))

    def account(self, attempt: AttemptState, caps: Caps) -> None:
        """Brings the attempt's charge up to date, and forgets an attempt of which nothing is left."""
        run_uid = attempt.id.run.uid
        self._count_launching(attempt)
        is_resident = attempt.resident
        self._count_ended(attempt, is_resident)
        if (charge := self._charged.get(attempt)) is not None:
            self.used.subtract(charge)
        if is_resident:
            # A pod knows best: admission may have added containers and requests to it.
            charge = caps.demand([pod.requests for pod in attempt.live_pods] or [attempt.requests]).amounts
            self._charged[attempt] = charge
            self.used.update(charge)
            self._per_run.setdefault(run_uid, {})[attempt] = None
            return
        if self._charged.pop(attempt, None) is not None:
            del self._per_run[run_uid][attempt]
            if not self._per_run[run_uid]:
                del self._per_run[run_uid]
        self.forget_if_over(attempt)

    def forget_if_over(self, attempt: AttemptState) -> None:
        if not attempt.is_needed and self.find(attempt.id.job) is attempt:
            self._forget(attempt.id)

    def _count_launching(self, attempt: AttemptState) -> None:
        if attempt.launching != (attempt in self._launching):
            self._launching ^= {attempt}
            self._launching_per_run[attempt.id.run.uid] += 1 if attempt.launching else -1
            if not self._launching_per_run[attempt.id.run.uid]:
                del self._launching_per_run[attempt.id.run.uid]

    def _count_ended(self, attempt: AttemptState, is_resident: bool) -> None:
        run_uid = attempt.id.run.uid
        if (attempt.job_present or attempt.pods) and not (is_resident or isinstance(attempt, WorkerState)):
            self._ended.setdefault(run_uid, set()).add(attempt)
        elif ended := self._ended.get(run_uid):
            ended.discard(attempt)
            if not ended:
                del self._ended[run_uid]

    def _forget(self, attempt_id: AttemptId) -> None:
        del self._attempts[attempt_id.job]
        nodes = self._by_run[attempt_id.run.uid]
        del nodes[attempt_id.node][attempt_id.number]
        if not nodes[attempt_id.node]:
            del nodes[attempt_id.node]
        if not nodes:
            del self._by_run[attempt_id.run.uid]
