"""Reads the API server's AdmissionReview requests, and builds the responses."""

from collections.abc import Sequence
from dataclasses import dataclass

from dagrun.adapters.run_facts import RunDocument
from dagrun.api.base import JsonObject
from dagrun.api.spec import CONTROL_FIELDS
from dagrun.api.status import RunStatus
from dagrun.engine.facts import Rejection
from dagrun.kube.api import Api
from dagrun.kube.kinds import RUN

_CONTROL_FIELDS = {RUN.name: CONTROL_FIELDS, "CronDagRun": ("suspend",), "DagQuota": ("suspend",)}


@dataclass(frozen=True, slots=True)
class Review:
    """Holds the object of one admission request, and its stored version if this is an update."""

    uid: str
    kind: str
    namespace: str
    name: str
    document: JsonObject
    _stored: JsonObject | None

    @classmethod
    def of(cls, body: JsonObject) -> "Review":
        """Reads the AdmissionReview of a create or an update. Raises LookupError or TypeError for anything else."""
        request = body["request"]
        document = request["object"]
        kind, name = document["kind"], request.get("name", "")
        return cls(request["uid"], kind, request.get("namespace", ""), name, document, request.get("oldObject"))

    @property
    def definition_spec(self) -> JsonObject:
        """Returns the spec without control fields such as `suspend`."""
        return self._without_controls(self.document)

    @property
    def keeps_definition(self) -> bool:
        """Returns whether this is an update that changes nothing in the spec but control fields."""
        return self._stored is not None and _same(self._without_controls(self._stored), self.definition_spec)

    @property
    def run_spec(self) -> JsonObject:
        """Returns the part of the spec that may name templates."""
        spec = self.definition_spec
        return (spec.get("runTemplate") or {}).get("spec") or {} if self.kind == "CronDagRun" else spec

    def run_status(self) -> RunStatus:
        """Returns the stored status without its long lists. It is empty unless this updates a DagRun."""
        stored = self._stored if self.kind == RUN.name else None
        return RunDocument.of(stored).status(outline=True) if stored else RunStatus()

    def answer(self, rejection: Rejection | None = None, warnings: Sequence[str] = ()) -> JsonObject:
        """Builds the response, which allows the object unless there is a rejection."""
        response: JsonObject = {"uid": self.uid, "allowed": rejection is None, "warnings": list(warnings)}
        if rejection:
            # The message names the reason too, since most clients show nothing else.
            separator = "\n" if "\n" in rejection.message else " "
            response["status"] = {"code": 400, "message": f"{rejection.reason}:{separator}{rejection.message}"}
        return {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}

    def _without_controls(self, document: JsonObject) -> JsonObject:
        controls = _CONTROL_FIELDS.get(self.kind, ())
        return {field: value for field, value in (document.get("spec") or {}).items() if field not in controls}


def _same(one: JsonObject, other: JsonObject) -> bool:
    # In Python, true equals 1. The API server sorts keys, so the texts can be compared.
    return repr(one) == repr(other)


async def first_runs(api: Api, namespace: str, count: int) -> list[RunDocument]:
    """Lists up to `count` DagRuns of the namespace, and leaves out those that are being deleted."""
    page = await api.request("GET", RUN.path(namespace), query={"limit": count})
    return [RunDocument.of(run) for run in page["items"] if "deletionTimestamp" not in run["metadata"]]
