"""Replaces the ControllerRevisions whose `data` was sent with spaces.

The API server compares `data` byte for byte after it has re-encoded it, so it refuses every patch of such a revision:
a new label, and the garbage collector's when a run is deleted with `--cascade=orphan`. A revision cannot be rewritten,
so it is deleted and created again under its name. A backup holds its content meanwhile, and readers look there too.
"""

from collections.abc import AsyncIterator

from dagrun.api.base import JsonObject
from dagrun.api.names import GROUP, LABEL_RUN_UID
from dagrun.kube.api import Api
from dagrun.kube.kinds import REVISION
from dagrun.kube.storage import COMPACT, LABEL_ENCODING, LABEL_ROLE, backup_name

# A backup has this label in place of its run's UID, so that the run does not delete it as a leftover.
_LABEL_BACKUP = f"{GROUP}/backup-for-run-uid"
_PAGE_SIZE = 20


async def outdated(api: Api, scope: str | None) -> AsyncIterator[JsonObject]:
    """Yields the revisions to replace, and the backups of replacements that were interrupted."""
    query: dict[str, str | int] = {"labelSelector": f"{LABEL_ROLE},{LABEL_ENCODING}!={COMPACT}", "limit": _PAGE_SIZE}
    while True:
        page = await api.request("GET", REVISION.path(scope), query=query, timeout=60)
        for revision in page["items"]:
            yield revision
        if not page["metadata"].get("continue"):
            return
        query["continue"] = page["metadata"]["continue"]


async def replace(api: Api, revision: JsonObject) -> None:
    """Replaces a revision, or finishes the replacement that a backup belongs to. It is safe to repeat."""
    metadata = revision["metadata"]
    namespace, labels = metadata["namespace"], dict(metadata["labels"])
    is_backup = _LABEL_BACKUP in labels
    run_uid = labels.pop(_LABEL_BACKUP if is_backup else LABEL_RUN_UID)
    name = metadata["name"].removesuffix(backup_name("")) if is_backup else metadata["name"]

    def copy(copy_name: str, own_labels: dict[str, str]) -> JsonObject:
        kept = {field: metadata[field] for field in ("annotations", "ownerReferences") if field in metadata}
        return {
            "apiVersion": REVISION.api_version,
            "kind": REVISION.name,
            "metadata": {"name": copy_name, "labels": labels | own_labels, **kept},
            "revision": revision["revision"],
            "data": dict(sorted(revision["data"].items())),
        }

    if not is_backup:
        await api.ensure(REVISION, namespace, copy(backup_name(name), {_LABEL_BACKUP: run_uid}))
        await api.delete(REVISION, namespace, name, {"uid": metadata["uid"]})
    await api.ensure(REVISION, namespace, copy(name, {LABEL_RUN_UID: run_uid, LABEL_ENCODING: COMPACT}))
    await api.delete(REVISION, namespace, backup_name(name))
