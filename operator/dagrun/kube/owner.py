"""Builds the labels and owner references that mark an object as belonging to a run."""

from dataclasses import dataclass

from dagrun.api.base import JsonObject
from dagrun.api.names import LABEL_RUN, LABEL_RUN_UID, label_value
from dagrun.kube.kinds import RUN, Kind


@dataclass(frozen=True, slots=True)
class Owner:
    """Identifies a DagRun as the owner of other objects."""

    namespace: str
    name: str
    uid: str

    @property
    def labels(self) -> dict[str, str]:
        return {LABEL_RUN_UID: self.uid, LABEL_RUN: label_value(self.name)}

    @property
    def selector(self) -> str:
        return f"{LABEL_RUN_UID}={self.uid}"

    @property
    def reference(self) -> JsonObject:
        return {"apiVersion": RUN.api_version, "kind": RUN.name, "name": self.name, "uid": self.uid}

    def manifest(self, kind: Kind, name: str) -> JsonObject:
        """Returns the kind and metadata of an object that the run owns, and that is deleted with it."""
        owners = [self.reference | {"controller": True}]
        metadata = {"name": name, "namespace": self.namespace, "labels": self.labels, "ownerReferences": owners}
        return {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata}
