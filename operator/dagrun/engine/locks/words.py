"""Says what a claim on locks waits for."""

from itertools import islice

from dagrun.api.messages import clip, some
from dagrun.engine.locks.claims import LockClaim
from dagrun.engine.locks.table import TOLD_WHO_HOLDS


def lock_wait(claim: LockClaim) -> str:
    """Names the lock and its holders. Further back in the line these would go out of date, and are left out."""
    lock = claim.waits_at
    subject = f"waits for the lock {clip(lock.name if lock else claim.locks[0].name, 100)}"
    if lock is None or not lock.holders:
        return subject
    if lock.place_of(claim) >= TOLD_WHO_HOLDS:
        return f"{subject}, behind {TOLD_WHO_HOLDS} or more others"
    return f"{subject}, held by {some([str(each) for each in islice(lock.holders, 3)], 3, len(lock.holders))}"
