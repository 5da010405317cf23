import json
from pathlib import Path

import pytest
import yaml

from dagrun.api.crds import crd_documents, crd_files, crds_yaml
from dagrun.api.reference import reference_markdown

ROOT = Path(__file__).parents[2]
CRDS = {document["spec"]["names"]["kind"]: document for document in crd_documents()}
KEEPS_UNKNOWN = "x-kubernetes-preserve-unknown-fields"
every_kind = pytest.mark.parametrize("kind", CRDS)


def version(kind):
    return CRDS[kind]["spec"]["versions"][0]


def top(kind, name):
    return version(kind)["schema"]["openAPIV3Schema"]["properties"].get(name, {})


def schemas(schema):
    yield schema
    for inner in [*schema.get("properties", {}).values(), schema.get("items"), schema.get("additionalProperties")]:
        yield from schemas(inner) if inner else ()


def test_crds_match_the_models():
    written = {path.name: path.read_text(encoding="utf-8") for path in (ROOT / "crds").glob("*.yaml")}
    assert written == crd_files(), "run `python -m dagrun.api.crds`"


def test_the_field_reference_matches_the_models():
    written = (ROOT / "docs" / "fields.md").read_text(encoding="utf-8")
    assert written == reference_markdown(), "run `python -m dagrun.api.reference`"


def test_the_yaml_holds_every_kind():
    assert list(yaml.safe_load_all(crds_yaml())) == list(CRDS.values())
    assert [crd["spec"]["names"]["shortNames"] for crd in CRDS.values()] == [
        ["dr"],
        ["dq"],
        ["dst"],
        ["dt"],
        ["cdt"],
        ["cdr"],
    ]


def test_no_category_shadows_the_name_of_a_kind():
    names = [crd["spec"]["names"] for crd in CRDS.values()]
    taken = {name for each in names for name in (each["singular"], each["plural"], *each["shortNames"])}
    assert not taken & {category for each in names for category in each.get("categories", ())}


@every_kind
def test_a_crd_fits_the_annotation_of_a_client_side_apply(kind):
    assert len(json.dumps(CRDS[kind])) < 256 * 1024


@every_kind
def test_every_field_has_a_type_and_a_description(kind):
    for schema in filter(None, [*schemas(top(kind, "spec")), *schemas(top(kind, "status"))]):
        assert schema.keys() & {"type", "x-kubernetes-int-or-string", KEEPS_UNKNOWN}
        assert all(field["description"] for field in schema.get("properties", {}).values())


@every_kind
def test_a_spec_keeps_unknown_fields_and_sets_no_default(kind):
    for schema in schemas(top(kind, "spec")):
        assert "default" not in schema
        assert "properties" not in schema or schema[KEEPS_UNKNOWN]


@pytest.mark.parametrize("kind", ["DagRun", "DagQuota", "CronDagRun"])
def test_the_only_default_of_a_status_is_that_no_operator_has_seen_it(kind):
    assert version(kind)["subresources"] == {"status": {}}
    defaults = [schema["default"] for schema in schemas(top(kind, "status")) if "default" in schema]
    assert defaults == [{"observedGeneration": -1}, -1]


@pytest.mark.parametrize("kind", ["DagRun", "DagQuota", "CronDagRun"])
def test_a_status_is_one_managed_field(kind):
    assert top(kind, "status")["x-kubernetes-map-type"] == "atomic"


def test_nodes_are_atomic_and_requests_merge_by_id():
    fields = top("DagRun", "spec")["properties"]
    requests = fields["requests"]
    assert fields["nodes"]["x-kubernetes-list-type"] == "atomic"
    assert requests["x-kubernetes-list-map-keys"] == requests["items"]["required"] == ["id"]
    assert requests["maxItems"] == 50


def test_kubectl_get_shows_the_documented_columns():
    names = [column["name"].upper() for column in version("DagRun")["additionalPrinterColumns"]]
    assert names == ["PHASE", "PROGRESS", "RUNNING", "QUEUED", "FAILED", "AGE", "MESSAGE"]
