"""Generates the CustomResourceDefinitions from the models. `python -m dagrun.api.crds` writes them to crds/.

A spec's schema holds types and enums only, and keeps unknown fields. The API server would prune a misspelt field in
silence and word the other errors in its own way; dagrun reports them all at once.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import GenericAlias
from typing import Any

import yaml
from pydantic import BaseModel, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core.core_schema import ModelSchema

from dagrun.api.base import JsonObject
from dagrun.api.computed import MAY_BE_COMPUTED
from dagrun.api.cron import CronDagRunSpec, CronStatus
from dagrun.api.descriptions import description
from dagrun.api.names import GROUP, VERSION
from dagrun.api.quota import DagQuotaSpec, QuotaStatus
from dagrun.api.spec import DagRunSpec, DagTemplateSpec
from dagrun.api.status import RunStatus
from dagrun.api.store import DagStoreSpec, StoreStatus

_KEEP_UNKNOWN = "x-kubernetes-preserve-unknown-fields"
_LIST_TYPE = "x-kubernetes-list-type"
_MAP_KEYS = "x-kubernetes-list-map-keys"
_COPIED = ("description", "type", "format", "enum", "x-kubernetes-int-or-string", _KEEP_UNKNOWN)


def _column(name: str, path: str, value_type: str = "string", *, wide: bool = False) -> JsonObject:
    return {"name": name, "type": value_type, "jsonPath": path} | ({"priority": 1} if wide else {})


def _age() -> JsonObject:
    return _column("Age", ".metadata.creationTimestamp", "date")


def _ready() -> JsonObject:
    return _column("Ready", '.status.conditions[?(@.type=="Ready")].status')


@dataclass(frozen=True, slots=True)
class CustomKind:
    """Describes one of dagrun's kinds, with all that its CRD is generated from."""

    name: str
    short_name: str
    description: str
    spec: type[BaseModel]
    status: type[BaseModel] | None
    columns: tuple[JsonObject, ...]
    scope: str = "Namespaced"

    @property
    def plural(self) -> str:
        return f"{self.name.lower()}s"


KINDS = (
    CustomKind(
        "DagRun",
        "dr",
        "A DagRun runs a graph of nodes once, with one Job for each attempt of a node.",
        DagRunSpec,
        RunStatus,
        (
            _column("Phase", ".status.phase"),
            _column("Progress", ".status.progress"),
            _column("Running", ".status.counts.running", "integer"),
            _column("Queued", ".status.counts.queued", "integer"),
            _column("Failed", ".status.counts.failed", "integer"),
            _age(),
            _column("Message", ".status.message"),
        ),
    ),
    CustomKind(
        "DagQuota",
        "dq",
        "A DagQuota caps what the DagRuns of its namespace run at once. Nodes that do not fit wait in one queue.",
        DagQuotaSpec,
        QuotaStatus,
        (
            _column("Used", ".status.used"),
            _column("Hard", ".spec.hard"),
            _column("Queued", ".status.queued", "integer"),
            _column("Suspend", ".spec.suspend", "boolean"),
            _ready(),
            _age(),
        ),
    ),
    CustomKind(
        "DagStore",
        "dst",
        "A DagStore names the object store that holds its namespace's artifacts, cache and archive.",
        DagStoreSpec,
        StoreStatus,
        (
            _column("URL", ".spec.url"),
            _column("Archive", ".spec.archive", "boolean"),
            _ready(),
            _age(),
            _column("Message", '.status.conditions[?(@.type=="Ready")].message'),
        ),
    ),
    CustomKind(
        "DagTemplate",
        "dt",
        "A DagTemplate is a definition, or part of one, that DagRuns take with `from`.",
        DagTemplateSpec,
        None,
        (_age(),),
    ),
    CustomKind(
        "ClusterDagTemplate",
        "cdt",
        "A ClusterDagTemplate is a DagTemplate for every namespace, which DagRuns take with `from: cluster/NAME`.",
        DagTemplateSpec,
        None,
        (_age(),),
        scope="Cluster",
    ),
    CustomKind(
        "CronDagRun",
        "cdr",
        "A CronDagRun creates a DagRun on a schedule.",
        CronDagRunSpec,
        CronStatus,
        (
            _column("Schedule", ".spec.schedule"),
            _column("Timezone", ".spec.timeZone"),
            _column("Suspend", ".spec.suspend", "boolean"),
            _ready(),
            _column("Last Schedule", ".status.lastScheduleTime", "date"),
            # kubectl shows a `date` as an age, which a time in the future does not have.
            _column("Next", ".status.nextScheduleTime"),
            _column("Active", ".status.active", wide=True),
            _age(),
        ),
    ),
)


class _Generator(GenerateJsonSchema):
    def nullable_schema(self, schema: JsonObject) -> JsonObject:  # type: ignore[override]
        """Gives an optional field its plain type, since the API server drops a null."""
        return self.generate_inner(schema["schema"])

    def model_schema(self, schema: ModelSchema) -> JsonObject:
        result, model = super().model_schema(schema), schema["cls"]
        for name, field in model.model_fields.items():
            result["properties"][field.alias or name]["description"] = description(model, name)
        return result

    def encode_default(self, dft: Any) -> Any:
        """Encodes a default.

        Most are None, which is returned directly because pydantic would build a serializer for each.
        """
        return None if dft is None else super().encode_default(dft)

    def sort(self, value: JsonObject, parent_key: str | None = None) -> JsonObject:
        return value


def _structural(schema: JsonObject, definitions: JsonObject, *, is_spec: bool) -> JsonObject:
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]] | schema
    result = {key: schema[key] for key in _COPIED if key in schema}
    if "description" in result:
        result["description"] = " ".join(result["description"].split())
    if schema.get("x-keep-default"):
        result["default"] = schema["default"]
    if "items" in schema:
        result["items"] = _structural(schema["items"], definitions, is_spec=is_spec)
        result[_LIST_TYPE] = schema.get(_LIST_TYPE, "atomic")
    if _MAP_KEYS in schema:
        result |= {key: schema[key] for key in (_MAP_KEYS, "maxItems") if key in schema}
        result["items"]["required"] = list(schema[_MAP_KEYS])
    if isinstance(schema.get("additionalProperties"), dict):
        result["additionalProperties"] = _structural(schema["additionalProperties"], definitions, is_spec=is_spec)
    if "properties" in schema:
        if is_spec:
            result[_KEEP_UNKNOWN] = True
        result["properties"] = {
            name: _structural(field, definitions, is_spec=is_spec) for name, field in schema["properties"].items()
        }
    if schema.get(MAY_BE_COMPUTED):
        result.pop("enum", None)
        if result.get("type", "string") != "string":
            result = {key: value for key, value in result.items() if key not in ("type", _LIST_TYPE)}
            result[_KEEP_UNKNOWN] = True
    return result


@cache
def _schemas() -> JsonObject:
    """Returns the JSON schema of every model by name. They are built together, since the kinds share most models."""
    models = tuple(model for kind in KINDS for model in (kind.spec, kind.status) if model)
    together: Any = GenericAlias(tuple, models)
    schemas: JsonObject = TypeAdapter(together).json_schema(schema_generator=_Generator)["$defs"]
    return schemas


def schema_of(model: type[BaseModel], *, is_spec: bool) -> JsonObject:
    """Returns the model as a structural schema: no references, no unions, and a type for all that is not computable."""
    return _structural(_schemas()[model.__name__], _schemas(), is_spec=is_spec)


def _document(kind: CustomKind) -> JsonObject:
    properties: JsonObject = {
        "apiVersion": {"description": f"{GROUP}/{VERSION}", "type": "string"},
        "kind": {"description": kind.name, "type": "string"},
        "metadata": {"type": "object"},
        "spec": {"description": "What is asked for."} | schema_of(kind.spec, is_spec=True),
    }
    version: JsonObject = {"name": VERSION, "served": True, "storage": True}
    if kind.status is not None:
        # Flux reads an object without a status as healthy.
        unseen = {"description": "What the operator has observed.", "default": {"observedGeneration": -1}}
        # One writer replaces it whole, so the API server need not track who owns which of its fields.
        whole = {"x-kubernetes-map-type": "atomic"}
        properties["status"] = unseen | whole | schema_of(kind.status, is_spec=False)
        version["subresources"] = {"status": {}}
    version["additionalPrinterColumns"] = [dict(column) for column in kind.columns]
    version["schema"] = {
        "openAPIV3Schema": {"description": kind.description, "type": "object", "properties": properties}
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.plural}.{GROUP}"},
        "spec": {
            "group": GROUP,
            "scope": kind.scope,
            "names": {
                "kind": kind.name,
                "listKind": f"{kind.name}List",
                "singular": kind.name.lower(),
                "plural": kind.plural,
                "shortNames": [kind.short_name],
                # Not `dagrun`: a category of that name would take `kubectl get dagrun NAME` away from DagRun.
                # Only namespaced kinds, since a tenant may not list the others.
                **({"categories": ["dag"]} if kind.scope == "Namespaced" else {}),
            },
            "versions": [version],
        },
    }


class _Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    def ignore_aliases(self, data: object) -> bool:
        return True


def _as_yaml(document: JsonObject) -> str:
    # No folding: PyYAML and libyaml break long lines in different places.
    return "---\n" + yaml.dump(document, Dumper=_Dumper, sort_keys=False, width=1 << 20)


def crd_documents() -> list[JsonObject]:
    return [_document(kind) for kind in KINDS]


def crds_yaml() -> str:
    return "".join(map(_as_yaml, crd_documents()))


def crd_files() -> dict[str, str]:
    """Returns the content of each file in crds/, by file name."""
    header = "# Generated by `python -m dagrun.api.crds`. Edit the models in operator/dagrun/api/.\n"
    return {f"{kind.plural}.yaml": header + _as_yaml(_document(kind)) for kind in KINDS}


if __name__ == "__main__":
    Path("crds").mkdir(exist_ok=True)
    for file_name, text in crd_files().items():
        Path("crds", file_name).write_text(text, encoding="utf-8")
