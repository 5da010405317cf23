"""Tracks how much of the caps each run, or each value of a label, holds under `order: FairShare`."""

from collections import Counter
from collections.abc import Mapping

from dagrun.api.quota import QueuePolicy
from dagrun.engine.facts import AttemptId, RunId
from dagrun.engine.queueing.resources import Amounts


class Shares:
    """Sums up the residents' requests by share. A share's size is its largest part of any cap."""

    def __init__(self) -> None:
        self.policy = QueuePolicy()
        self.labels: dict[str, Mapping[str, str]] = {}
        """The labels of the runs in memory, by UID."""
        self.changed: set[str] = set()
        """The shares whose size has changed since the queue was last ordered."""
        self._hard: Amounts = {}
        self._charges: dict[str, tuple[str, Amounts]] = {}
        self._used: dict[str, Counter[str]] = {}

    def start_over(self, policy: QueuePolicy, hard: Amounts) -> None:
        """Takes new caps. Every resident must then be charged again."""
        self.policy, self._hard = policy, hard
        self.changed.update(self._used)
        self._charges, self._used = {}, {}

    def of_run(self, run: RunId) -> str:
        return self.policy.share_of(run.name, self.labels.get(run.uid, {}))

    def charge(self, attempt: AttemptId, amounts: Amounts | None) -> None:
        """Sets what an attempt holds, or with None that it holds no slot."""
        charge = None if amounts is None else (self.of_run(attempt.run), amounts)
        if charge == self._charges.get(attempt.job):
            return
        if before := self._charges.pop(attempt.job, None):
            self._used[before[0]] -= Counter(before[1])
            self.changed.add(before[0])
            if not self._used[before[0]]:
                del self._used[before[0]]
        if charge:
            self._charges[attempt.job] = charge
            self._used.setdefault(charge[0], Counter()).update(charge[1])
            self.changed.add(charge[0])

    def size(self, share: str) -> float:
        """Returns the share's part of the caps, from 0 to 1."""
        if (used := self._used.get(share)) is None:
            return 0
        return max((used[name] / cap for name, cap in self._hard.items() if cap), default=0)

    def sizes(self) -> dict[str, float]:
        return {share: self.size(share) for share in self._used}
