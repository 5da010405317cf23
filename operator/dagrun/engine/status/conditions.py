"""Decides the conditions in a run's status."""

from dagrun.api.conditions import Verdict
from dagrun.api.messages import first_line
from dagrun.api.phases import NodePhase, RunPhase, RunReason
from dagrun.api.status import Counts, RunStatus
from dagrun.engine.facts import Rejection


def run_verdicts(status: RunStatus, rejection: Rejection | None, pending_change: str | None) -> list[Verdict]:
    """Decides a run's Accepted, Finished, Ready, Reconciling and Stalled conditions."""
    phase = status.phase or RunPhase.PENDING
    reason, message = str(status.reason or phase), first_line(status.message)
    if (counts := status.counts) and counts.approvals and phase is RunPhase.RUNNING and not _is_busy(status):
        reason = "WaitingForApproval"
    finished: Verdict = ("Finished", phase.ended, str(phase), message if phase.ended else "")
    accepted: Verdict = ("Accepted", True, "ChangePending" if pending_change else "Accepted", pending_change or "")
    stalled = phase in (RunPhase.FAILED, RunPhase.CANCELLED)
    if rejection:
        accepted = ("Accepted", False, rejection.reason, rejection.message)
        reason, message = rejection.reason, first_line(rejection.message)
        # A template may still arrive, as it does when GitOps applies a folder in any order.
        stalled |= rejection.reason is not RunReason.TEMPLATE_NOT_FOUND
    ready = phase is RunPhase.SUCCEEDED and rejection is None and pending_change is None
    reconciling = not (ready or stalled)
    return [
        accepted,
        finished,
        ("Ready", ready, reason, message),
        ("Reconciling", reconciling, reason, message if reconciling else ""),
        ("Stalled", stalled, reason, message if stalled else ""),
    ]


def _is_busy(status: RunStatus) -> bool:
    """Returns whether anything but a service or an approval is under way."""
    counts = status.counts or Counts()
    services = sum(row.ip is not None and row.phase is NodePhase.RUNNING for row in status.nodes or ())
    active = counts.queued + counts.starting + counts.running + counts.backoff + (counts.waiting or 0)
    return active > services + (counts.approvals or 0)
