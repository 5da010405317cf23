import pytest

from dagrun.definition.changes import conflict_message
from dagrun.definition.resolve import resolve
from tests.definition.builders import node, pod, spec

ENV = [{"name": "A", "value": "1"}, {"name": "TOKEN", "value": "old"}]


def run(**changes):
    b = node("b", "a", script="true", env=ENV, inputs={"X": "params.x"}) | changes.pop("b", {})
    return spec(node("a", script="true"), b, *changes.pop("more", ()), params={"x": 1}) | changes


def named(accepted, proposal):
    message = conflict_message(resolve(accepted), resolve(proposal))
    assert message.endswith("); undo the change, give the run a new name, or set onChange to Amend or Restart")
    return message[message.index("(") + 1 : message.rindex(")")]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"b": {"script": "false"}}, 'script of node "b"'),
        ({"b": {"script": "false", "resources": {"limits": {"cpu": 1}}, "retries": 3}}, 'script of node "b"'),
        ({"b": {"env": [ENV[0], {"name": "TOKEN", "value": "secret"}]}}, 'env.TOKEN.value of node "b"'),
        ({"b": {"env": ENV[::-1]}}, 'env of node "b"'),
        ({"b": {"inputs": {"X": "1"}, "dependsOn": []}}, 'inputs.X and dependsOn of node "b"'),
        ({"b": {"forEach": []}}, 'forEach of node "b"'),
        ({"b": {"podTemplate": pod(nodeSelector={"a": "b"})}}, 'podTemplate.spec.nodeSelector of node "b"'),
        ({"defaults": {"image": "alpine"}}, 'image of nodes "a" and "b"'),
        ({"params": {"x": True}}, "params.x"),
        ({"params": {"x": 1, "z": None}}, "params"),
        ({"workspace": {"size": "1Gi"}, "failurePolicy": "FailFast"}, "workspace and failurePolicy"),
        ({"more": [node("c")]}, 'node "c" added'),
        ({"nodes": [node("a", script="true")]}, 'node "b" removed'),
        ({"more": [node("c", parallelWith=["a"])]}, 'node "c" added; parallelWith of node "a"'),
    ],
)
def test_a_refused_edit_names_the_fields_that_changed(changes, expected):
    assert named(run(), run(**changes)) == expected


def test_an_edit_of_every_node_of_a_large_run_gets_a_short_message():
    before = spec(*(node(f"n{index}") for index in range(1000)))
    assert named(before, before | {"defaults": {"image": "alpine"}}) == (
        'image of nodes "n0", "n1", "n2" and 197 more; 800 other nodes'
    )
