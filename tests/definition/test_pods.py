import copy

import pytest

from dagrun.definition.rules.pods import merge


@pytest.mark.parametrize(
    ("field", "key"),
    [
        *((field, "name") for field in ("containers", "initContainers", "imagePullSecrets", "schedulingGates")),
        ("hostAliases", "ip"),
        ("ports", "containerPort"),
        ("topologySpreadConstraints", "topologyKey"),
        ("volumeDevices", "devicePath"),
        ("volumeMounts", "mountPath"),
    ],
)
def test_lists_merge_by_kubernetes_keys(field, key):
    base = {field: [{key: "a", "x": 1}, {key: "b"}]}
    patch = {field: [{key: "c"}, {key: "a", "y": 2}]}
    before = copy.deepcopy((base, patch))
    assert merge(base, patch) == {field: [{key: "a", "x": 1, "y": 2}, {key: "b"}, {key: "c"}]}
    assert (base, patch) == before


def test_other_lists_replace():
    assert merge({"tolerations": [{"key": "a"}]}, {"tolerations": [{"key": "b"}]}) == {"tolerations": [{"key": "b"}]}


def test_a_volume_never_gets_two_sources():
    patch = {"volumes": [{"name": "v", "secret": {"secretName": "s"}}]}
    assert merge({"volumes": [{"name": "v", "emptyDir": {}}]}, patch) == patch


def test_a_port_may_be_listed_for_two_protocols():
    ports = {"ports": [{"containerPort": 53, "protocol": "TCP"}, {"containerPort": 53, "protocol": "UDP"}]}
    assert merge({}, ports) == ports


@pytest.mark.parametrize(
    ("patch", "expected"),
    [
        ({"labels": {"a": None}}, {"labels": {"b": "2"}}),
        ({"labels": {"$patch": "replace", "c": "3"}}, {"labels": {"c": "3"}}),
        ({"containers": [{"name": "a", "$patch": "delete"}]}, {"containers": [{"name": "b"}]}),
        ({"containers": [{"$patch": "replace"}, {"name": "c"}]}, {"containers": [{"name": "c"}]}),
        ({"finalizers": ["b", "a"]}, {"finalizers": ["a", "b"]}),
    ],
)
def test_nulls_and_directives_mean_what_they_do_in_a_patch(patch, expected):
    base = {"labels": {"a": "1", "b": "2"}, "containers": [{"name": "a"}, {"name": "b"}], "finalizers": ["a"]}
    assert merge(base, patch) == base | expected
