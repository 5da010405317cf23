"""Handles an ended run whose ControllerRevisions are gone.

It keeps its outcome and is cleaned up, but cannot run again.
"""

from dataclasses import dataclass

from dagrun.api.phases import RunReason
from dagrun.api.spec import KeepJobs
from dagrun.api.status import RunStatus
from dagrun.definition.model import CleanUp, Definition
from dagrun.engine.facts import Rejection


@dataclass(slots=True)
class OutcomeOnly:
    """Holds the stored status and clean-up settings of an ended run whose revisions are lost."""

    status: RunStatus
    """The status as it was stored. What it says of the nodes is all that is left of them."""
    cause: str
    clean_up: CleanUp

    @classmethod
    def of(cls, status: RunStatus, cause: str) -> "OutcomeOnly":
        """Recovers the clean-up settings from the stored status."""
        ended_at = status.finished_at or 0
        clean_up = CleanUp(
            retention=(status.expires_at or ended_at) - ended_at,
            keep_jobs=(status.state and status.state.keep_jobs) or KeepJobs.ALL,
            delete_after=status.delete_at and status.delete_at - ended_at,
        )
        return cls(status, cause, clean_up)

    def consider(self, proposal: Definition | Rejection) -> Rejection | None:
        """Takes up an edit that runs nothing, such as a new retention, and returns the rejection of any other."""
        if isinstance(proposal, Rejection) and proposal.reason is RunReason.INVALID_DEFINITION:
            return proposal
        key = self.status.state and self.status.state.key
        if isinstance(proposal, Rejection) or (proposal.fingerprint, proposal.key) != (self.status.fingerprint, key):
            return Rejection(RunReason.STATE_LOST, self.cause)
        self.clean_up = proposal.clean_up
        return None
