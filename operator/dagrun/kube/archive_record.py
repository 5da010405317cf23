"""Builds and reads what the archive keeps of a run: the DagRun, with its ControllerRevisions embedded in its status."""

from dagrun.api.base import JsonObject
from dagrun.api.names import ANNOTATION_ARCHIVED
from dagrun.api.phases import RunPhase, RunReason
from dagrun.kube import storage
from dagrun.kube.api import Api
from dagrun.kube.kinds import RUN

KEPT_FOR_ARCHIVE = "deleted, and kept until it is archived"
"""How the status message of such a run begins."""

_OF_METADATA = (
    "name",
    "namespace",
    "uid",
    "generation",
    "resourceVersion",
    "creationTimestamp",
    "labels",
    "ownerReferences",
)
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_OF_A_SUMMARY = ("phase", "reason", "message", "progress", "counts", "startedAt", "finishedAt", "observedGeneration")


def has_ended(run: JsonObject) -> bool:
    return (run.get("status") or {}).get("phase") in (RunPhase.SUCCEEDED, RunPhase.FAILED, RunPhase.CANCELLED)


def event_count(run: JsonObject) -> int:
    """Returns how many events the run has had. That tells one of its endings from the next."""
    return int(((run.get("status") or {}).get("state") or {}).get("eventCount") or 0)


def is_archived(run: JsonObject) -> bool:
    """Returns whether the run has ended, and is marked as archived with that ending."""
    mark = (run["metadata"].get("annotations") or {}).get(ANNOTATION_ARCHIVED)
    return has_ended(run) and mark == str(event_count(run))


async def record_of(api: Api, run: JsonObject) -> JsonObject:
    """Returns the run as the archive keeps it. One that is deleted before its end is kept as Cancelled."""
    metadata, status = run["metadata"], dict(run.get("status") or {})
    state = status.get("state") or {}
    embedded = {}
    for name in [*filter(None, [state.get("definition")]), *state.get("pages", ())]:
        try:
            embedded[name] = await storage.fetch(api, metadata["namespace"], name, state.get("embedded"))
        except storage.StateLostError:
            continue  # A reader falls back on what the status shows.
    status["state"] = state | {"embedded": embedded}
    if not has_ended(run):
        ending = {"phase": RunPhase.CANCELLED, "reason": RunReason.CANCELLED, "message": "deleted before it ended"}
        status |= ending | {"finishedAt": metadata["deletionTimestamp"], "conditions": []}
    annotations = {key: text for key, text in (metadata.get("annotations") or {}).items() if key != _LAST_APPLIED}
    kept = {name: metadata[name] for name in _OF_METADATA if name in metadata}
    return run | {
        "metadata": kept | {"annotations": annotations | {ANNOTATION_ARCHIVED: str(event_count(run))}},
        "status": status,
    }


def summary_of(record: JsonObject) -> JsonObject:
    """Returns as much of an archived run as a list shows."""
    metadata = {name: value for name, value in record["metadata"].items() if name != "annotations"}
    status = {name: record["status"][name] for name in _OF_A_SUMMARY if name in record["status"]}
    spec = {"from": record["spec"]["from"]} if "from" in record.get("spec", ()) else {}
    return {
        "apiVersion": RUN.api_version,
        "kind": RUN.name,
        "metadata": metadata,
        "spec": spec,
        "status": status,
    }
