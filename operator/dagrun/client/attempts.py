"""Reads the attempts of a run's nodes from the pods that still exist, or that are archived."""

from collections.abc import AsyncGenerator, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Self

from dagrun.api.base import JsonObject
from dagrun.api.names import (
    ANNOTATION_ARCHIVED,
    ANNOTATION_NODE,
    FINALIZER_ARCHIVE,
    LABEL_ATTEMPT,
    LABEL_NODE,
    MAIN_CONTAINER,
    STOP_DEADLINE,
    job_name,
    label_value,
)
from dagrun.api.status import NodeStatus
from dagrun.client.archive import ArchivedPod, archived_pods
from dagrun.client.errors import ClientError
from dagrun.client.runs import Run
from dagrun.client.session import Client
from dagrun.kube.kinds import POD
from dagrun.store.bucket import Bucket


def _time(text: str | None) -> float | None:
    # A container that could not be started is reported as started in 1970.
    return (datetime.fromisoformat(text).timestamp() or None) if text else None


def _is_interrupted(pod: JsonObject) -> bool:
    status = pod.get("status", {})
    conditions = {each["type"]: each["status"] for each in status.get("conditions") or ()}
    return (
        "deletionTimestamp" in pod["metadata"]
        or bool(status.get("reason"))
        or conditions.get("DisruptionTarget") == "True"
        or pod.get("spec", {}).get("activeDeadlineSeconds") == STOP_DEADLINE
    )


@dataclass(frozen=True, slots=True)
class Attempt:
    """Describes one attempt of a node, as its pod shows it."""

    node: str
    number: int
    job: str
    pod: str
    created_at: float
    started_at: float | None
    finished_at: float | None
    exit_code: int | None
    reason: str | None
    """The kubelet's word for why the container waits, or how it ended."""
    containers: tuple[str, ...] = ()
    """The names of the pod's containers, in the order in which they start."""
    interrupted: bool = False
    """Whether the pod was stopped, evicted or deleted. Its exit code then says nothing of its work."""
    archived_logs: tuple[Bucket, str] | None = field(default=None, compare=False)
    """For a pod that is gone: the store and the folder that have its logs."""

    @classmethod
    def parse(cls, pod: JsonObject) -> Self:
        metadata, spec = pod["metadata"], pod.get("spec", {})
        statuses = pod.get("status", {}).get("containerStatuses") or ()
        state = next((each.get("state") for each in statuses if each["name"] == MAIN_CONTAINER), None) or {}
        details = state.get("terminated") or state.get("running") or state.get("waiting") or {}
        number = metadata["labels"].get(LABEL_ATTEMPT, "")
        return cls(
            node=metadata.get("annotations", {}).get(ANNOTATION_NODE, ""),
            number=int(number) if number.isdigit() else 0,
            job=next((each["name"] for each in metadata.get("ownerReferences", ()) if each["kind"] == "Job"), ""),
            pod=metadata["name"],
            created_at=_time(metadata["creationTimestamp"]) or 0,
            started_at=_time(details.get("startedAt")),
            finished_at=_time(details.get("finishedAt")),
            exit_code=details.get("exitCode"),
            reason=details.get("reason"),
            containers=tuple(each["name"] for key in ("initContainers", "containers") for each in spec.get(key, ())),
            interrupted=_is_interrupted(pod),
            archived_logs=pod.logs if isinstance(pod, ArchivedPod) else None,
        )

    @property
    def started(self) -> bool:
        return self.started_at is not None

    @property
    def ended(self) -> bool:
        return self.exit_code is not None


def attempts_of(run: Run, pods: Iterable[Attempt]) -> list[Attempt]:
    """Returns the run's attempts in the order in which they began.

    A pod that merely carries the run's labels is left out.
    """
    own = [each for each in pods if each.job == job_name(run.name, run.uid, each.node, each.number)]
    return sorted(own, key=lambda each: (each.started_at or each.created_at, each.number, each.node))


async def pods_of(
    client: Client, run: Run, rows: Sequence[NodeStatus], node: str | None
) -> AsyncGenerator[JsonObject, None]:
    """Yields the pods of a run, or of one node. Those that the rows' attempts have lost come from the archive."""
    metadata, has_pods = run.manifest["metadata"], False
    is_kept = ANNOTATION_ARCHIVED in (metadata.get("annotations") or ()) or FINALIZER_ARCHIVE in metadata.get(
        "finalizers", ()
    )
    numbered = ((row.name, number + 1) for row in rows for number in range(row.attempt or 0) if is_kept and row.has_pod)
    lost = {job_name(run.name, run.uid, name, number) for name, number in numbered}
    labels = run.owner.selector + ("" if node is None else f",{LABEL_NODE}={label_value(node)}")
    if not run.archived:  # What a deleted run still has is about to go.
        async for page in client.api.pages(POD, run.namespace, labels=labels):
            for pod in page["items"]:
                has_pods = True
                lost.discard(pod["metadata"]["name"].rpartition("-")[0])
                yield pod
    try:
        for pod in await archived_pods(client, run, lost) if lost else ():
            yield pod
    except ClientError:
        if run.ended and not has_pods:
            raise


async def list_attempts(client: Client, run: Run, row: NodeStatus) -> list[Attempt]:
    """Lists the attempts of a node that have a pod, in the cluster or in the archive.

    For a run that reuses another, pass the view's `origin`.
    """
    pods = []
    with suppress(ClientError):  # The status tells enough without a store that fails.
        async for pod in pods_of(client, run, [row], row.name):
            pods.append(Attempt.parse(pod))
    return attempts_of(run, pods)
