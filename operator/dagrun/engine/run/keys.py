"""Which run holds each `key`, and which runs wait to take over its outcome."""

from dataclasses import dataclass, field

from dagrun.api.status import RunStatus
from dagrun.engine.facts import RunId


@dataclass(slots=True)
class Claim:
    run: RunId
    key: str
    fingerprint: str | None
    outcome: RunStatus | None = None
    """The holder's ending, once it is stored."""
    followers: dict[str, None] = field(default_factory=dict)

    def expired(self, now: float) -> bool:
        if self.outcome is None:
            return False
        gone = self.outcome.state is not None and bool(self.outcome.state.expired)
        return gone or (self.outcome.expires_at is not None and self.outcome.expires_at <= now)


class Keys:
    def __init__(self) -> None:
        self._by_key: dict[str, dict[str, Claim]] = {}
        self._by_run: dict[str, Claim] = {}

    def claim(self, run: RunId, key: str, fingerprint: str | None) -> Claim:
        claim = self._by_run.setdefault(run.uid, Claim(run, key, fingerprint))
        self._by_key.setdefault(claim.key, {})[run.uid] = claim
        claim.fingerprint, claim.outcome = fingerprint, None
        return claim

    def release(self, run_uid: str) -> list[str]:
        """Returns the runs that waited for this one."""
        claim = self._by_run.pop(run_uid, None)
        if claim is None:
            return []
        del self._by_key[claim.key][run_uid]
        if not self._by_key[claim.key]:
            del self._by_key[claim.key]
        return list(claim.followers)

    def note(self, run: RunId, status: RunStatus) -> list[str]:
        """Takes in a stored status, and returns the runs that waited for it."""
        if not (status.state and status.state.key) or status.reused_from:
            return []
        claim = self.claim(run, status.state.key, status.fingerprint)
        if not (status.phase and status.phase.ended):
            return []
        claim.outcome = status.model_copy(update={"nodes": None, "events": None, "waves": None, "conditions": None})
        return list(claim.followers)

    def holder(self, key: str, now: float) -> Claim | None:
        return next((claim for claim in self._by_key.get(key, {}).values() if not claim.expired(now)), None)

    def named(self, key: str, run_name: str) -> Claim | None:
        return next((claim for claim in self._by_key.get(key, {}).values() if claim.run.name == run_name), None)
