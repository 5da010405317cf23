"""Suggests what to change when a failure's log points to a known cause."""

import re

from dagrun.api.names import WORKSPACE_PATH
from dagrun.definition.model import Work

_DENIED = re.compile(r"permission denied|EACCES|AccessDenied", re.IGNORECASE)


def workspace_advice(work: Work, log: str) -> str:
    """Returns the end of a message for a node that seems unable to write to its workspace, or else nothing.

    A new disk belongs to root. dagrun sets no `fsGroup` itself, since OpenShift refuses one outside its own range.
    """
    spec = work.pod["spec"]
    if not _DENIED.search(log) or "fsGroup" in (spec.get("securityContext") or {}):
        return ""
    if WORKSPACE_PATH not in f"{log} {work.script} {spec['containers'][0]}":
        return ""
    return f"; to let a user other than root write to {WORKSPACE_PATH}, set podTemplate.spec.securityContext.fsGroup"
