"""Keeps services from taking the room that their own descendants, or those of other services, need under a cap.

A service holds its slot until its descendants have had theirs. So it is admitted only if it, and the largest of them,
fit beside the services that were admitted before. The latest service can then always end, and so can each in turn.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from dagrun.api.base import format_quantity
from dagrun.engine.queueing.caps import Caps
from dagrun.engine.queueing.resources import Amounts, PodRequests

Pods = tuple[PodRequests, ...]


@dataclass(slots=True, eq=False)
class ServiceClaim:
    """Holds what some services that have descendants in common need for themselves, and for those."""

    run_uid: str
    services: dict[str, PodRequests]
    users: Iterable[Pods]
    _measured: tuple[Caps, Amounts, Amounts] | None = field(default=None, init=False)

    def set_requests(self, service: str, requests: PodRequests) -> None:
        if self.services[service] != requests:
            self.services[service], self._measured = requests, None

    def amounts(self, caps: Caps) -> tuple[Amounts, Amounts]:
        """Returns what the services need, and what they need together with the largest descendant."""
        if self._measured is None or self._measured[0] is not caps:
            own, largest = Counter(caps.demand(self.services.values()).amounts), Counter[str]()
            for pods in self.users:
                largest |= Counter(caps.demand(pods).amounts)
            self._measured = caps, own, own + largest
        return self._measured[1:]

    def denial(self, caps: Caps) -> str | None:
        """Returns why the services would leave their descendants no room even in an empty namespace."""
        for resource, amount in self.amounts(caps)[1].items():
            if amount > caps.hard.get(resource, amount):
                needed = f"together they need {resource}: {format_quantity(amount)}"
                return f"it would leave its dependents no room: {needed}, but {caps.describe(resource)}"
        return None


class ServiceRoom:
    """Tracks the claims of the services that a namespace has admitted."""

    def __init__(self) -> None:
        self.granted: dict[str, dict[ServiceClaim, None]] = {}
        """By the UID of their run, the latest last."""
        self._held: tuple[Caps, Counter[str]] | None = None

    def __contains__(self, claim: ServiceClaim) -> bool:
        return claim in self.granted.get(claim.run_uid, ())

    def grant(self, claim: ServiceClaim) -> None:
        if claim not in self:
            self.granted.setdefault(claim.run_uid, {})[claim] = None
            if self._held:
                self._held[1].update(claim.amounts(self._held[0])[0])

    def release(self, claim: ServiceClaim) -> None:
        if claim in self:
            del self.granted[claim.run_uid][claim]
            self._held = None
            if not self.granted[claim.run_uid]:
                del self.granted[claim.run_uid]

    def release_all(self, run_uid: str) -> None:
        if self.granted.pop(run_uid, None):
            self._held = None

    def lacking(self, needs: Amounts, caps: Caps) -> str | None:
        """Returns a resource of which the admitted services leave less than is needed."""
        if not caps.hard:
            return None
        if self._held is None or self._held[0] is not caps:
            self._held = caps, Counter()
            for claim in (claim for claims in self.granted.values() for claim in claims):
                self._held[1].update(claim.amounts(caps)[0])
        held = self._held[1]
        return next((name for name, cap in caps.hard.items() if name in needs and held[name] + needs[name] > cap), None)
