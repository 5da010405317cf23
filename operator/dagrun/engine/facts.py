"""Defines what the engine is told about the cluster: small, immutable values, free of Kubernetes' own shapes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum

from dagrun.api.base import Json, JsonObject
from dagrun.api.helper import IN_LOG
from dagrun.api.names import WORKER
from dagrun.api.phases import NodeReason, RunPhase, RunReason
from dagrun.api.quota import QueuePolicy
from dagrun.api.rows import Rows
from dagrun.api.spec import Request
from dagrun.api.status import Answer, CacheStatus, Counts, Failure, RunStatus
from dagrun.definition.model import CleanUp, Definition
from dagrun.engine.queueing.resources import Amounts, PodRequests


class StopCause(StrEnum):
    """Says why an attempt was stopped. Its Job records this, so that a new leader reaches the same verdict."""

    TIMEOUT = "Timeout"
    START_TIMEOUT = "StartTimeout"
    START_FAILED = "StartFailed"
    CANCEL = "Cancel"
    FAIL_FAST = "FailFast"
    RUN_TIMEOUT = "RunTimeout"
    LIMIT_EXCEEDED = "LimitExceeded"
    SUPERSEDED = "Superseded"
    SUB_GRAPH_TIMEOUT = "SubGraphTimeout"
    SERVED = "Served"
    SERVICE_FAILED = "ServiceFailed"
    NO_ROOM = "NoRoom"
    LEFTOVER = "Leftover"
    UNUSED = "Unused"
    """Of a worker that was never sent a node."""


@dataclass(frozen=True, slots=True)
class RunId:
    """Identifies a DagRun within its namespace."""

    uid: str
    name: str


@dataclass(frozen=True, slots=True)
class AttemptId:
    """Identifies one attempt of one node, and names its Job."""

    run: RunId
    node: str
    number: int
    job: str

    @property
    def label(self) -> str:
        """Returns the node's name, or the words for a worker."""
        return f"worker {self.number}" if self.node == WORKER else self.node


@dataclass(frozen=True, slots=True)
class Report:
    """Says where the values of an attempt are, beyond the main container's termination message."""

    container: str | None = None
    """The helper that has reported."""
    line: str | None = None
    """Its report, or the word that this is the last line of its log."""
    result_in_log: bool = False
    """The result is the main container's log."""
    document: JsonObject | None = None
    """What a worker has read of the node's files, in the form of a helper's report."""
    size: int = 0
    """The bytes of those files."""

    @property
    def needs_log(self) -> bool:
        return self.result_in_log or self.line == IN_LOG


@dataclass(frozen=True, slots=True)
class CacheAnswer:
    """Holds what a look into the cache has found."""

    status: CacheStatus | None = None
    outcome: JsonObject | None = None
    """On a hit, the fields of the node's row."""
    failure: tuple[NodeReason, str] | None = None
    """Why its expressions fail the node."""


@dataclass(frozen=True, slots=True)
class Ending:
    """Says how an attempt ended. Without a reason, it succeeded."""

    reason: NodeReason | None = None
    message: str | None = None
    exit_code: int | None = None
    result: str | None = ""
    """What the container wrote; None if that was lost with the pod."""
    at: float | None = None
    container: str | None = None
    """The container whose log explains a failure."""
    report: Report | None = None


@dataclass(frozen=True, slots=True)
class Limits:
    """Holds the timeouts that an attempt was admitted with. Tuning them affects only the next attempt."""

    timeout: float | None
    start_timeout: float


@dataclass(frozen=True, slots=True)
class HeldLock:
    """Names a lock that an attempt runs under."""

    name: str
    limit: int
    holder: str
    """The path of the node or the sub-graph whose lock it is; empty for the run's."""


@dataclass(frozen=True, slots=True)
class JobFact:
    """Holds what the engine needs to know of one version of a Job."""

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
    resumed_at: float | None = None
    """When it was last resumed; infinite until the Job controller has dated that."""
    locks: tuple[HeldLock, ...] = ()
    cache_key: str | None = None
    pool: str | None = None
    """For a worker: which nodes it can run."""


@dataclass(frozen=True, slots=True)
class WorkerPod:
    """Holds what it takes to speak to a worker's pod, and to explain its nodes' failures."""

    key: str
    out_of_memory: str


@dataclass(frozen=True, slots=True)
class TaskFact:
    """Tells of an attempt that has been sent to a worker."""

    attempt: AttemptId
    started_at: float
    limits: Limits | None
    locks: tuple[HeldLock, ...]
    cache_key: str | None


class Link(StrEnum):
    """Says how the operator's stream to a worker stands."""

    NONE = "None"
    UP = "Up"
    """The worker has answered, and all that it has run is reported."""
    DOWN = "Down"
    SILENT = "Silent"
    """It has not answered for long, although the API server does."""
    REFUSED = "Refused"
    """The operator may not attach to it."""
    CLOSED = "Closed"
    """Its container has ended, and all that can be known of its nodes is reported."""


@dataclass(frozen=True, slots=True)
class PodFact:
    """Holds what the engine needs to know of one version of a pod."""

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
    ready_ip: str | None = None
    """Its address, while it is ready."""
    locks: tuple[HeldLock, ...] = ()
    worker: WorkerPod | None = None


@dataclass(frozen=True, slots=True)
class QuotaFact:
    """Holds a DagQuota's caps, or the problem that makes it invalid."""

    name: str
    uid: str
    generation: int
    hard: Amounts
    suspend: bool
    problem: str | None
    policy: QueuePolicy = field(default_factory=QueuePolicy)


@dataclass(frozen=True, slots=True)
class Rejection:
    """Says why a spec's definition is not accepted."""

    reason: RunReason
    message: str

    @classmethod
    def stored_in(cls, status: RunStatus) -> "Rejection | None":
        """Returns the rejection that a status records in its Accepted condition, if any."""
        accepted = status.condition("Accepted")
        return cls(RunReason(accepted.reason), accepted.message) if accepted and accepted.status == "False" else None


@dataclass(frozen=True, slots=True)
class RunEnding:
    """Says how and when a run ended."""

    phase: RunPhase
    reason: RunReason | None
    message: str
    at: float
    counts: Counts | None = None
    primary_failure: Failure | None = None
    """Like `counts`, used only for a run that has no nodes of its own."""
    result: Json = None

    @classmethod
    def stored_in(cls, status: RunStatus) -> "RunEnding | None":
        """Returns the ending that a status records, or None if the run has not ended."""
        if status.phase is None or not status.phase.ended:
            return None
        at = status.finished_at or 0
        return cls(
            status.phase, status.reason, status.message or "", at, status.counts, status.primary_failure, status.result
        )


@dataclass(frozen=True, slots=True)
class DesiredRun:
    """Holds what one generation of a run's spec asks for."""

    generation: int
    proposal: Definition | Rejection
    suspend: bool = False
    cancel: bool = False
    requests: Sequence[Request | Answer] = ()
    """A malformed request comes as its refusal."""
    clean_up: CleanUp = field(default_factory=CleanUp)
    """The clean-up settings for a run without any accepted definition."""
    warnings: Sequence[str] = ()
    """The ways in which a new proposal will not do what its author expects."""
    metadata: JsonObject = field(default_factory=dict)
    """What expressions read of the DagRun's metadata, as fields of `run`."""
    refreshed: Definition | Rejection | None = None
    """The proposal with its templates as they are now, if a request asks for that."""
    version: int = 0
    """The resourceVersion at which this was read."""

    def following(self, accepted: Definition | None) -> "DesiredRun":
        """Returns it with the refreshed proposal, if the run has taken up those templates since this was read."""
        if not (accepted and isinstance(self.refreshed, Definition)):
            return self
        same = replace(self.refreshed.source, spec=accepted.source.spec) == accepted.source
        return replace(self, proposal=self.refreshed) if same else self


@dataclass(frozen=True, slots=True)
class Checkpoint:
    """Holds what a run has stored in its status and its ControllerRevisions."""

    status: RunStatus
    definition: Definition | None = None
    rows: Rows = field(default_factory=Rows)
    retired: Mapping[str, int] = field(default_factory=dict)
    lost: str | None = None
    """Why the run cannot go on from here."""

    @property
    def never_stored(self) -> bool:
        """Returns whether the definition is known from the Jobs alone, as a leader died before the first status."""
        return self.definition is not None and not (self.status.state and self.status.state.definition)
