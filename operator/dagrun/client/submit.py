"""Creates objects, or brings those that exist in line with a manifest."""

from dataclasses import dataclass
from enum import StrEnum

from dagrun.api.base import JsonObject
from dagrun.api.spec import CONTROL_FIELDS
from dagrun.client.runs import edit, find
from dagrun.client.session import Client
from dagrun.kube.api import ApiError
from dagrun.kube.kinds import CLUSTER_TEMPLATE, CRON, QUOTA, RUN, STORE, TEMPLATE

# In the order of applying, since a quota or a template binds only the runs that come after it.
KINDS = {kind.name: kind for kind in (QUOTA, STORE, CLUSTER_TEMPLATE, TEMPLATE, CRON, RUN)}
# What `get -o yaml` printed can be submitted again.
_SET_BY_THE_SERVER = ("uid", "resourceVersion", "generation", "creationTimestamp", "managedFields")


class Effect(StrEnum):
    CREATED = "created"
    CONFIGURED = "configured"
    UNCHANGED = "unchanged"


@dataclass(frozen=True, slots=True)
class Applied:
    effect: Effect
    manifest: JsonObject
    """The object as the cluster holds it now."""

    @property
    def kind(self) -> str:
        return str(self.manifest["kind"])

    @property
    def name(self) -> str:
        return str(self.manifest["metadata"]["name"])


async def apply(client: Client, manifest: JsonObject) -> Applied:
    """Creates or updates the object, in the manifest's own namespace or else the client's.

    With only a `generateName`, it always creates.
    """
    kind = KINDS[manifest["kind"]]
    metadata = {key: value for key, value in manifest["metadata"].items() if key not in _SET_BY_THE_SERVER}
    manifest = {key: value for key, value in manifest.items() if key != "status"} | {"metadata": metadata}
    client = client.within(metadata.get("namespace") or client.namespace)
    name = metadata.get("name")
    # Looked up first, since a webhook or a role may refuse a create where it would allow the update.
    if not name or await find(client, kind, name) is None:
        try:
            created = await client.api.request(
                "POST", kind.path(client.namespace), query={"fieldValidation": "Strict"}, body=manifest, timeout=60
            )
            return Applied(Effect.CREATED, created)
        except ApiError as error:
            if error.reason != "AlreadyExists" or not name:
                raise
    before: JsonObject = {}

    def change(current: JsonObject) -> list[JsonObject]:
        before.update(current)
        return changes(current, manifest)

    after = await edit(client, kind, name, change)
    return Applied(Effect.UNCHANGED if _content(before) == _content(after) else Effect.CONFIGURED, after)


def _content(manifest: JsonObject) -> list[object]:
    return [manifest["metadata"].get(key) for key in ("generation", "labels", "annotations")]


def changes(current: JsonObject, wanted: JsonObject) -> list[JsonObject]:
    """Returns the JSON patch that replaces the spec, and adds the labels and annotations."""
    stored = current.get("spec") or {}
    # Commands set the control fields, so a manifest that is silent about them leaves them as they are.
    spec = {key: stored[key] for key in CONTROL_FIELDS if key in stored} | (wanted.get("spec") or {})
    operations = [] if spec == stored else [{"op": "add", "path": "/spec", "value": spec}]
    for key in ("labels", "annotations"):
        held = current["metadata"].get(key) or {}
        if (merged := held | (wanted["metadata"].get(key) or {})) != held:
            operations.append({"op": "add", "path": f"/metadata/{key}", "value": merged})
    return operations
