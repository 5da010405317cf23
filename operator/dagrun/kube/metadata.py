"""Reads the fields that every Kubernetes object has."""

from datetime import datetime

from dagrun.api.base import JsonObject
from dagrun.kube.kinds import Kind


def seconds(timestamp: str) -> float:
    """Converts a Kubernetes timestamp to seconds since the epoch."""
    return datetime.fromisoformat(timestamp).timestamp()


def controller_of(metadata: JsonObject, kind: Kind) -> JsonObject | None:
    """Returns the object's controlling owner reference, if that is of this kind."""
    owners = metadata.get("ownerReferences") or ()
    return next((each for each in owners if each.get("controller") and each["kind"] == kind.name), None)
