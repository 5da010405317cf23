"""Merges the DagQuotas of a namespace into one set of caps. Each binds, so the lowest cap on a resource counts."""

from collections.abc import Iterable

from dagrun.api.base import format_quantity
from dagrun.api.quota import QueuePolicy
from dagrun.engine.facts import QuotaFact
from dagrun.engine.queueing.resources import Demand, PodRequests, demand_of


class Caps:
    """Holds a namespace's lowest cap on each resource, and the default requests of its LimitRanges."""

    def __init__(self, quotas: Iterable[QuotaFact] = (), defaults: Iterable[tuple[str, int]] = ()) -> None:
        self.quotas = sorted(quotas, key=lambda quota: quota.name)
        self.policy = QueuePolicy.merged([quota.policy for quota in self.quotas])
        self.hard: dict[str, int] = {}
        self.hold: str | None = None
        """Why nothing at all is admitted."""
        self._defaults = tuple(defaults)
        self._set_by: dict[str, str] = {}
        for quota in self.quotas:
            if quota.problem:
                self.hold = f"DagQuota {quota.name} is not valid: {quota.problem}"
            elif quota.suspend:
                self.hold = f"DagQuota {quota.name} is suspended"
            for resource, amount in quota.hard.items():
                if amount < self.hard.get(resource, amount + 1):
                    self.hard[resource], self._set_by[resource] = amount, quota.name

    def demand(self, pods: Iterable[PodRequests]) -> Demand:
        """Returns what the pods need together, with the default requests filled in."""
        return demand_of(pods, self._defaults)

    def denial(self, demand: Demand) -> str | None:
        """Returns why the demand would not fit even in an empty namespace, or None if it would."""
        for resource, cap in self.hard.items():
            if resource in demand.unknown:
                return f"{self.describe(resource)}, so every container needs that request, a limit or a LimitRange"
            if (amount := demand.amounts.get(resource, 0)) > cap:
                return f"needs {resource}: {format_quantity(amount)}, but {self.describe(resource)}"
        return None

    def describe(self, resource: str) -> str:
        """Says which DagQuota caps the resource, and at what amount."""
        return f"DagQuota {self._set_by[resource]} caps {resource} at {format_quantity(self.hard[resource])}"
