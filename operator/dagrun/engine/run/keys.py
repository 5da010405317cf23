"""Tracks which run holds each `key`, and which runs wait to take over its outcome."""

from dataclasses import dataclass, field

from dagrun.api.status import RunStatus
from dagrun.engine.facts import RunId


@dataclass(slots=True)
class Claim:
    """Records that a run holds a key, and which runs wait for its outcome."""

    run: RunId
    key: str
    fingerprint: str | None
    outcome: RunStatus | None = None
    """The holder's ending, once it is stored."""
    followers: dict[str, None] = field(default_factory=dict)

    def expired(self, now: float) -> bool:
        """Returns whether the holder has ended and is past its retention, which frees the key."""
        if self.outcome is None:
            return False
        gone = self.outcome.state is not None and bool(self.outcome.state.expired)
        return gone or (self.outcome.expires_at is not None and self.outcome.expires_at <= now)


class Keys:
    """Indexes the claims of a namespace by key and by run."""

    def __init__(self) -> None:
        self._by_key: dict[str, dict[str, Claim]] = {}
        self._by_run: dict[str, Claim] = {}

    def claim(self, run: RunId, key: str, fingerprint: str | None) -> Claim:
        claim = self._by_run.setdefault(run.uid, Claim(run, key, fingerprint))
        self._by_key.setdefault(claim.key, {})[run.uid] = claim
        claim.fingerprint, claim.outcome = fingerprint, None
        return claim

    def release(self, run_uid: str) -> list[str]:
        """Drops the run's claim, and returns the UIDs of the runs that waited for it."""
        claim = self._by_run.pop(run_uid, None)
        if claim is None:
            return []
        del self._by_key[claim.key][run_uid]
        if not self._by_key[claim.key]:
            del self._by_key[claim.key]
        return list(claim.followers)

    def note(self, run: RunId, status: RunStatus) -> list[str]:
        """Updates the run's claim from its stored status. If the run has ended, returns the runs that waited for it."""
        if not (status.state and status.state.key) or status.reused_from:
            return []
        claim = self.claim(run, status.state.key, status.fingerprint)
        if not (status.phase and status.phase.ended):
            return []
        claim.outcome = status.model_copy(update={"nodes": None, "events": None, "waves": None, "conditions": None})
        return list(claim.followers)

    def holder(self, key: str, now: float) -> Claim | None:
        """Returns the first claim on the key that has not expired."""
        return next((claim for claim in self._by_key.get(key, {}).values() if not claim.expired(now)), None)

    def named(self, key: str, run_name: str) -> Claim | None:
        """Returns the named run's claim on the key, even if it has expired."""
        return next((claim for claim in self._by_key.get(key, {}).values() if claim.run.name == run_name), None)
