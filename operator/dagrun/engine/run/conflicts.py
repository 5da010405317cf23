"""Decides which edits of a run are refused. The engine and the webhook both ask here, so they cannot disagree."""

from dagrun.api.phases import RunReason
from dagrun.api.spec import OnChange
from dagrun.definition.changes import conflict_message
from dagrun.definition.model import Definition
from dagrun.definition.problems import key_conflict_message
from dagrun.engine.facts import Rejection
from dagrun.engine.run.keys import Claim


def change_conflict(accepted: Definition, proposal: Definition) -> Rejection | None:
    """Returns why a run that has started does not take the edit. Until then, a run takes any valid one."""
    if proposal.on_change is not OnChange.REJECT:
        return None
    if proposal.fingerprint != accepted.fingerprint:
        return Rejection(RunReason.DEFINITION_CONFLICT, conflict_message(accepted, proposal))
    if proposal.key != accepted.key:
        message = "spec.key changed after the run started; undo the change, or set onChange to Amend to move the key"
        return Rejection(RunReason.DEFINITION_CONFLICT, message)
    return None


def key_conflict(holder: Claim | None, proposal: Definition, *, started: bool) -> Rejection | None:
    """Returns why a run cannot have a key that another holds. One that has not started may reuse an equal holder."""
    if holder is None or (holder.fingerprint == proposal.fingerprint and not started):
        return None
    if holder.fingerprint == proposal.fingerprint:
        message = f"DagRun {holder.run.name} holds this key, and a run that has started cannot reuse it; use a new key"
        return Rejection(RunReason.DEFINITION_CONFLICT, message)
    return Rejection(RunReason.DEFINITION_CONFLICT, key_conflict_message(holder.run.name))
