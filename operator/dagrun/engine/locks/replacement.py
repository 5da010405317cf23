"""Applies `policy: Replace`: finds the runs that a later one supersedes."""

from dagrun.engine.locks.claims import RUN_PATH, LockClaim
from dagrun.engine.locks.table import LockTable


def mark_superseded(table: LockTable) -> None:
    """Marks the runs that hold or wait for a lock which a later run has asked for with Replace.

    Under a limit of N, the N - 1 latest of them stay.
    """
    contested, table.contested = table.contested, {}
    for lock in contested:
        replacing = (each for each in lock.replacing if not (each.paused or each.superseded_by))
        if (latest := max(replacing, key=_submitted, default=None)) is None:
            continue
        runs = (each for each in lock.claims if each.holder.path == RUN_PATH and not each.superseded_by)
        older = sorted((each for each in runs if each is not latest and _asked(each) < _submitted(latest)), key=_asked)
        for claim in older[: max(len(older) + 1 - latest.limit_on(lock.name), 0)]:
            claim.superseded_by = latest.holder.run.name
            table.changed[claim.holder] = None


def _submitted(claim: LockClaim) -> tuple[float, int]:
    """Returns what a claim replaces the runs before. A retry does not make its run a later one."""
    return claim.submitted_at or 0, 0 if claim.retried else claim.submitted_version or 0


def _asked(claim: LockClaim) -> tuple[float, int]:
    """Returns what a claim is replaced by the runs after."""
    return claim.ticket // 10**6 if claim.retried else claim.submitted_at or 0, claim.submitted_version or 0
