"""What the engine is told about the cluster: small, immutable, and free of Kubernetes' own shapes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from dagrun.api.phases import NodeReason, RunReason
from dagrun.api.spec import Request
from dagrun.api.status import Answer, NodeStatus, RunStatus
from dagrun.definition.model import CleanUp, Definition
from dagrun.engine.queueing.resources import Amounts, PodRequests


class StopCause(StrEnum):
    """Why an attempt was stopped. Its Job records this, so that a new leader reaches the same verdict."""

    TIMEOUT = "Timeout"
    START_TIMEOUT = "StartTimeout"
    START_FAILED = "StartFailed"
    CANCEL = "Cancel"
    FAIL_FAST = "FailFast"
    RUN_TIMEOUT = "RunTimeout"
    LEFTOVER = "Leftover"


@dataclass(frozen=True, slots=True)
class RunId:
    uid: str
    name: str


@dataclass(frozen=True, slots=True)
class AttemptId:
    run: RunId
    node: str
    number: int
    job: str


@dataclass(frozen=True, slots=True)
class Ending:
    """How an attempt ended. Without a reason, it succeeded."""

    reason: NodeReason | None = None
    message: str | None = None
    exit_code: int | None = None
    result: str | None = ""
    """What the container wrote; None if that was lost with the pod."""
    at: float | None = None
    container: str | None = None
    """The container whose log explains a failure."""


@dataclass(frozen=True, slots=True)
class Limits:
    """The timeouts that an attempt was admitted with. Tuning them changes only the next one."""

    timeout: float | None
    start_timeout: float


@dataclass(frozen=True, slots=True)
class JobFact:
    attempt: AttemptId
    uid: str
    created_at: float
    requests: PodRequests
    definition: str | None
    stopped: StopCause | None
    succeeded: bool
    spent: bool
    """It has no pod that runs, and will make none."""
    limits: Limits | None = None
    suspended: bool = False
    """Another controller or a user has suspended it or scaled it to zero, and may resume it."""


@dataclass(frozen=True, slots=True)
class PodFact:
    attempt: AttemptId
    uid: str
    name: str
    job_uid: str | None
    """None once the pod is orphaned."""
    created_at: float
    requests: PodRequests
    live: bool
    """One of its containers runs or can still start."""
    has_logs: bool
    started_at: float | None
    note: str | None
    """Why its main container does not run yet, or why it is about to stop."""
    ending: Ending | None
    sidecars_run: bool
    """Sidecars that the user declared have not stopped yet."""
    outlives: bool
    """It has a container that nothing will stop when the main one has ended."""
    grace: float = 0.0
    """How long its containers may take to stop."""
    interrupted: bool = False
    """It is being deleted, and has no final phase yet. If its Job deleted it, the Job may make another."""
    stopped: StopCause | None = None
    """Why dagrun stopped it, where a policy kept that from being recorded on its Job."""
    troubled: str | None = None
    """The container whose log explains why the main one does not start."""


@dataclass(frozen=True, slots=True)
class QuotaFact:
    name: str
    uid: str
    generation: int
    hard: Amounts
    suspend: bool
    problem: str | None


@dataclass(frozen=True, slots=True)
class Rejection:
    """Why a spec's definition is not accepted."""

    reason: RunReason
    message: str


@dataclass(frozen=True, slots=True)
class DesiredRun:
    """One generation of a run's spec."""

    generation: int
    proposal: Definition | Rejection
    suspend: bool = False
    cancel: bool = False
    requests: Sequence[Request | Answer] = ()
    """A malformed request comes as its refusal."""
    clean_up: CleanUp = field(default_factory=CleanUp)
    """For a run without any accepted definition."""
    warnings: Sequence[str] = ()
    """What a proposal that is new will not do as its author expects."""


@dataclass(frozen=True, slots=True)
class Checkpoint:
    """What a run has stored."""

    status: RunStatus
    definition: Definition | None = None
    rows: Sequence[NodeStatus] = ()
    retired: Mapping[str, int] = field(default_factory=dict)
    lost: str | None = None
    """Why the run cannot go on from here."""
