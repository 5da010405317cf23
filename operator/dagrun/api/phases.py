"""Defines the phases and reasons that a status can show."""

from enum import StrEnum


class NodeKind(StrEnum):
    """What a node, or each item of a fan-out, is where it is not a plain Job."""

    SUB_GRAPH = "SubGraph"
    APPROVAL = "Approval"
    WAIT = "Wait"
    SERVICE = "Service"


class NodePhase(StrEnum):
    PENDING = "Pending"
    QUEUED = "Queued"
    STARTING = "Starting"
    RUNNING = "Running"
    WAITING = "Waiting"
    BACKOFF = "Backoff"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"
    SKIPPED = "Skipped"
    CANCELLED = "Cancelled"

    @property
    def ended(self) -> bool:
        return self in _ENDED

    @property
    def active(self) -> bool:
        """Whether the node is queued, starting, running, waiting or backing off."""
        return self is not NodePhase.PENDING and self not in _ENDED


_ENDED = frozenset({NodePhase.SUCCEEDED, NodePhase.FAILED, NodePhase.SKIPPED, NodePhase.CANCELLED})


class NodeReason(StrEnum):
    # Failures. A Cancelled node has Timeout when the timeout of the run or of a sub-graph stopped it.
    ERROR = "Error"
    OOM_KILLED = "OOMKilled"
    TIMEOUT = "Timeout"
    START_TIMEOUT = "StartTimeout"
    START_FAILED = "StartFailed"
    DISRUPTED = "Disrupted"
    RESIDENCY_DENIED = "ResidencyDenied"
    EXPRESSION_ERROR = "ExpressionError"
    INPUT_TOO_LARGE = "InputTooLarge"
    RESULT_TOO_LARGE = "ResultTooLarge"
    RESULT_LOST = "ResultLost"
    REJECTED = "Rejected"
    SERVICE_FAILED = "ServiceFailed"
    LIMIT_EXCEEDED = "LimitExceeded"
    QUEUE_TIMEOUT = "QueueTimeout"
    DEADLOCK = "Deadlock"
    RESULT_INVALID = "ResultInvalid"
    OUTPUT_MISSING = "OutputMissing"
    ARTIFACT_LOST = "ArtifactLost"
    TRANSFER_FAILED = "TransferFailed"
    RESOURCE_FAILED = "ResourceFailed"
    # A success without a Job.
    CACHED = "Cached"
    # Skips.
    CONDITION_FALSE = "ConditionFalse"
    UPSTREAM_SKIPPED = "UpstreamSkipped"
    UPSTREAM_FAILED = "UpstreamFailed"
    NOT_TRIGGERED = "NotTriggered"
    # Cancellations.
    CANCELLED = "Cancelled"
    FAIL_FAST = "FailFast"
    SUPERSEDED = "Superseded"


class WaitReason(StrEnum):
    """Why a Pending node whose dependencies have ended is not in the queue."""

    FAILED_DEPENDENCY = "FailedDependency"
    AMENDMENT = "Amendment"
    PREVIOUS_ATTEMPT = "PreviousAttempt"
    GROUP = "Group"
    FAN_OUT_MAX_PARALLEL = "FanOutMaxParallel"
    SUB_GRAPH_MAX_PARALLEL = "SubGraphMaxParallel"
    MAX_PARALLEL = "MaxParallel"
    SERVICE = "Service"
    SUB_GRAPH = "SubGraph"
    BACKLOG = "Backlog"
    LOCK = "Lock"
    ENCLOSING_LOCK = "EnclosingLock"
    EARLIER_ITEM = "EarlierItem"
    CACHE = "Cache"
    EQUAL_NODE = "EqualNode"
    # Only `suspend` holds it back, or the Jobs that are being created ahead of it.
    READY = "Ready"


class RunPhase(StrEnum):
    PENDING = "Pending"
    RUNNING = "Running"
    SUSPENDED = "Suspended"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"
    CANCELLED = "Cancelled"

    @property
    def ended(self) -> bool:
        return self in (RunPhase.SUCCEEDED, RunPhase.FAILED, RunPhase.CANCELLED)


class RunReason(StrEnum):
    NODE_FAILED = "NodeFailed"
    EXPRESSION_ERROR = "ExpressionError"
    TIMEOUT = "Timeout"
    CANCELLED = "Cancelled"
    INVALID_DEFINITION = "InvalidDefinition"
    DEFINITION_CONFLICT = "DefinitionConflict"
    TEMPLATE_NOT_FOUND = "TemplateNotFound"
    STATE_LOST = "StateLost"
    WAITING_FOR_LOCK = "WaitingForLock"
    SUPERSEDED = "Superseded"


class Halt(StrEnum):
    """Why a run stopped its nodes."""

    CANCEL = "Cancel"
    FAIL_FAST = "FailFast"
    RUN_TIMEOUT = "RunTimeout"
    LIMIT_EXCEEDED = "LimitExceeded"
    SUPERSEDED = "Superseded"

    @property
    def cancels(self) -> bool:
        """Whether the run ends as Cancelled, and only once its containers have stopped."""
        return self in (Halt.CANCEL, Halt.SUPERSEDED)


class EventType(StrEnum):
    RUN_STARTED = "RunStarted"
    WAVE_STARTED = "WaveStarted"
    WAVE_COMPLETED = "WaveCompleted"
    NODE_QUEUED = "NodeQueued"
    NODE_FAILED = "NodeFailed"
    NODE_RETRIED = "NodeRetried"
    RUN_AMENDED = "RunAmended"
    RUN_FINISHED = "RunFinished"


class Outcome(StrEnum):
    ACCEPTED = "Accepted"
    REFUSED = "Refused"


class Refusal(StrEnum):
    RUN_STILL_ACTIVE = "RunStillActive"
    NODE_NOT_RETRYABLE = "NodeNotRetryable"
    RUN_CANCELLED = "RunCancelled"
    RUN_EXPIRED = "RunExpired"
    RUN_REUSED = "RunReused"
    NODE_NOT_FOUND = "NodeNotFound"
    DESCENDANT_ACTIVE = "DescendantActive"
    NODE_NOT_CONTINUABLE = "NodeNotContinuable"
    NODE_NOT_WAITING = "NodeNotWaiting"
    REFRESH_FAILED = "RefreshFailed"
    INVALID_REQUEST = "InvalidRequest"
    STATE_LOST = "StateLost"
