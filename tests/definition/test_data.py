import pytest

from dagrun.definition.cache_identity import CacheIdentity, differing
from dagrun.definition.check import check_object
from dagrun.definition.resolve import resolve
from tests.definition.builders import node, problems, spec

MANIFEST = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c"}}
MAKER = node("a", script="x", produces={"model": "/out/model"}, outputs={"loss": "/out/loss"})


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"outputs": {"x": "out/x"}}, 'outputs.x: must be an absolute path, such as "/out/x"'),
        ({"outputs": {"x": "/out/"}}, "must name a file"),
        ({"consumes": {"/in/": "s3://bucket/one.csv"}}, "must not end in /"),
        ({"produces": {"/out/x": "x"}}, "the name comes first"),
        ({"produces": {"x": "/out/../etc"}}, "no //, . or .."),
        ({"produces": {"x": "/proc/1"}}, "must not be within /proc"),
        ({"produces": {"x": {"path": "/out/x", "to": "s3://bucket/"}}}, "must end in an object's name"),
        ({"produces": {"x": {"path": "/out/x", "optinal": True}}}, 'did you mean "optional"?'),
        ({"produces": {"x": "/etc/x"}}, "set command or script"),
        ({"resultFrom": "/out/x"}, "must be stdout, or {path"),
        ({"consumes": {"/in": "ftp://host/x"}}, "must be a URL that starts with"),
        ({"consumes": {"/in": "s3://b/${{ run.name }}"}}, "write CEL"),
        ({"consumes": {"/in": "nodes.a.artifacts.modle"}}, 'no "modle" under produces; did you mean "model"?'),
        ({"inputs": {"X": "nodes.a.outputs.model"}}, "under outputs; it has loss"),
        ({"cache": {"maxAge": 0}}, "must be longer than 0"),
        ({"cache": True, "service": True}, "leaves no outcome"),
        ({"cache": True, "parallelWith": ["c"]}, "a group always runs whole"),
        ({"outputs": {"x": "/out/x"}, "nodes": [node("inner")]}, "a sub-graph has no pod"),
        ({"resource": {"manifest": MANIFEST}, "script": "x"}, "runs dagrun's own program"),
        ({"resource": {"manifest": MANIFEST | {"metadata": {"generateName": "c"}}}}, "only with action: create"),
        ({"resource": {"manifest": MANIFEST, "until": "params.x"}}, "an expression sees only object"),
        ({"resource": {"manifest": MANIFEST, "until": "true", "action": "delete"}}, "has no effect"),
    ],
)
def test_a_mistake_is_named(fields, words):
    [problem] = problems(spec(MAKER, node("b", "a", **fields), node("c")))
    assert words in problem


def test_a_cached_node_beside_a_workspace_needs_a_key():
    [problem] = problems(spec(node("a", cache=True), workspace={"size": "1Gi"}))
    assert "needs cache: {key" in problem
    assert resolve(spec(node("a", cache={"key": "${{ run.name }}"}), workspace={"size": "1Gi"})).nodes["a"].may_cache


def test_defaults_are_left_out_where_they_cannot_apply_and_named_entries_merge():
    defaults = {"image": "i", "script": "x", "cache": True, "outputs": {"log": "/out/log"}}
    nodes = MAKER, node("service", service=True), node("resource", resource={"manifest": MANIFEST})
    definition = resolve(spec(*nodes, defaults=defaults))
    found = [(each.may_cache, list(each.work.data.outputs)) for each in definition.nodes.values()]
    assert found == [(True, ["log", "loss"]), (False, []), (False, [])]
    assert definition.storage_format == 2


def test_the_cache_fields_are_tuning_and_the_others_define_a_node():
    def fingerprint(run_fields=None, **fields):
        return resolve(spec(node("a", script="x", **fields), **run_fields or {})).fingerprint

    assert fingerprint() == fingerprint(cache={"maxAge": "1d"}) == fingerprint({"noCache": True})
    changes = (
        {"resultFrom": "stdout"},
        {"resultFormat": "text"},
        {"produces": {"x": "/o/x"}},
        {"consumes": {"/i": "s3://b/k"}},
    )
    assert len({fingerprint(), *(fingerprint(**each) for each in changes)}) == 5


def identity(name="a", inputs=None, **fields):
    work = resolve(spec(node(name, **{"script": "x", "cache": True} | fields))).nodes[name].work
    return CacheIdentity.of(work, inputs or {}, {"DAGRUN_NODE": name})


def test_what_makes_two_nodes_equal():
    assert identity() == identity("b", resources={"limits": {"cpu": 1}}, retries=3, cache={"maxAge": 5})
    assert differing(identity().parts, identity().parts) == ""
    assert differing(identity().parts, identity(inputs={"X": "1"}, cache={"key": 1}).parts) == "cache.key and inputs.X"
    assert identity(script="echo $DAGRUN_NODE") != identity("b", script="echo $DAGRUN_NODE")
    assert identity().has_key(identity().key({"consumes./in": "1"}))
    assert identity().key({"consumes./in": "1"}) != identity().key({"consumes./in": "2"})


def test_only_an_image_without_a_digest_gets_the_warning():
    warned = [
        resolve(spec(node("a", cache=True, image=image))).warnings for image in ("app:1", f"app@sha256:{'0' * 64}")
    ]
    assert [len(each) for each in warned] == [1, 0]


@pytest.mark.parametrize("fields", [{"url": "bucket"}, {"endpoint": "host:9000"}, {"keepFor": 0}, {"archiv": True}])
def test_a_faulty_store_is_named(fields):
    [problem] = check_object({"kind": "DagStore", "spec": {"url": "s3://bucket"} | fields}, lambda _: None)
    assert problem.path == ("spec", *fields)
