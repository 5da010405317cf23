"""Says what has to change before a failed run can succeed."""

import re
from dataclasses import dataclass

from dagrun.api.phases import NodeReason
from dagrun.client.runs import Run

# The failures that a plain retry would only repeat. Resources and timeouts can be changed in any run.
_BEFORE_RETRY = {
    NodeReason.OOM_KILLED: "give the container more memory",
    NodeReason.RESIDENCY_DENIED: "ask for less, or raise the DagQuota",
    NodeReason.DEADLOCK: "take the locks in one order everywhere, or all at once in a list",
    NodeReason.START_FAILED: "remove what kept its Job from starting",
}
_INSTEAD_OF_RETRY = {
    NodeReason.EXPRESSION_ERROR: "correct the expression",
    NodeReason.INPUT_TOO_LARGE: "pass the large input as an artifact, or through the workspace",
    NodeReason.RESULT_TOO_LARGE: "use resultFrom for up to 1 MiB, and an artifact beyond that",
    NodeReason.RESULT_INVALID: "correct what it writes, or set the format to text",
    NodeReason.OUTPUT_MISSING: "write the file, or give the output a default, or make the artifact optional",
    NodeReason.ARTIFACT_LOST: "retry the node that produces it, or correct the URL",
    NodeReason.LIMIT_EXCEEDED: "make the run smaller",
}
# The API server's words for a Job that is wrong in itself, whatever the cluster's policies, and for each such field.
_INVALID_JOB = re.compile(r'Job\.batch "[^"]*" is invalid: |Job in version "v1" cannot be handled')
_INVALID_FIELD = re.compile(r"(?:is invalid: \[?|, )((?:spec|metadata)\.\S+): ")


@dataclass(frozen=True, slots=True)
class Remedy:
    change: str | None
    """What has to change first; None where trying again may be enough."""
    retry: bool
    """Whether a Retry is the next step."""


def remedy(run: Run) -> Remedy | None:
    """Returns the way past the run's primary failure; None if it has none, or nothing can run again."""
    failure, state = run.status.primary_failure, run.status.state
    if failure is None or run.deleting or (state and state.expired):
        return None
    change = _INSTEAD_OF_RETRY.get(failure.reason)
    if failure.reason is NodeReason.START_FAILED and _INVALID_JOB.match(failure.message):
        fields = _INVALID_FIELD.findall(failure.message)
        if fields and all(".resources" in field for field in fields):
            return Remedy("correct the node's resources", retry=True)
        change = "correct the node's definition"
    elif failure.reason is NodeReason.START_FAILED and "InvalidImageName" in failure.message:
        change = "correct the image's name"
    if change:
        return Remedy(f"{change}, and apply the run with onChange: Amend or under a new name", retry=False)
    return Remedy(_BEFORE_RETRY.get(failure.reason), retry=True)
