"""Small specs for the tests of definition/."""

import pytest
from hypothesis import strategies as st

from dagrun.definition.cel.expressions import LazyList
from dagrun.definition.cel.numbers import read_json, write_json
from dagrun.definition.problems import InvalidDefinitionError
from dagrun.definition.resolve import resolve

json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3),
    max_leaves=8,
)


def node(name, *depends_on, **fields):
    return {"name": name, **({"dependsOn": list(depends_on)} if depends_on else {}), **fields}


def spec(*nodes, **fields):
    return {"defaults": {"image": "busybox"}, "nodes": list(nodes), **fields}


def problems(run, template=None):
    with pytest.raises(InvalidDefinitionError) as raised:
        resolve(run, template)
    return [str(problem) for problem in raised.value.problems]


def main_of(definition, name="a"):
    return definition.nodes[name].work.pod["spec"]["containers"][0]


def pod(**fields):
    return {"spec": fields}


def full_spec():
    """A valid run that uses nearly every field."""
    return {
        "params": {"files": ["x", "y"], "env": "prod"},
        "workspace": {"size": "1Gi", "accessModes": ["ReadWriteMany"]},
        "maxParallel": 4,
        "timeout": "1h",
        "failurePolicy": "FailFast",
        "priority": 3,
        "lock": ["deploy", {"name": "pool", "limit": 2, "policy": "Replace"}],
        "jobMetadata": {"labels": {"queue": "main"}, "annotations": {"note": "x"}},
        "onChange": "Amend",
        "key": "k",
        "retention": "1d",
        "requests": [{"id": "1", "action": "Send", "nodes": ["a"], "message": "go"}],
        "defaults": {
            "image": "busybox",
            "env": [{"name": "A", "value": "1"}, {"name": "B", "valueFrom": {"secretKeyRef": {"name": "s"}}}],
            "resources": {"requests": {"cpu": "100m"}},
            "podTemplate": {
                "metadata": {"labels": {"team": "data"}, "finalizers": ["x"]},
                "spec": {
                    "volumes": [{"name": "tmp", "emptyDir": {}}],
                    "initContainers": [{"name": "proxy", "image": "envoy", "restartPolicy": "Always"}],
                    "containers": [{"name": "main", "volumeMounts": [{"name": "tmp", "mountPath": "/tmp"}]}],
                },
            },
        },
        "templates": {
            "py": {
                "script": "print(1)",
                "interpreter": "python3 -u",
                "retries": 2,
                "retryPolicy": {"delay": "2s", "factor": 3, "exitCodes": [75]},
                "podTemplate": pod(containers=[{"name": "main", "ports": [{"containerPort": 80}]}]),
            }
        },
        "nodes": [
            node("a", template="py", timeout="5m", lock={"name": "db"}, queueTimeout=60, priority=1),
            node("b", "a", command=["run"], args=["x"], forEach="params.files", inputs={"F": "item"}, maxParallel=2),
            node("c", "a", script="true", parallelWith=["d"], condition="result == 1", allowFailure=True),
            node("d", "a", "b", script="true", trigger="Always", inputs={"B": "nodes.b.result"}),
        ],
    }


def data_spec():
    """A valid run that uses every field of data."""
    outputs = {"x": {"path": "/out/x", "default": 1, "format": "json"}, "y": "/y"}
    produces = {"x": "/out", "y": {"path": "/out/y", "to": "s3://b/k", "optional": True, "onFailure": True}}
    manifest = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p", "namespace": "n"}}
    mounts = pod(
        containers=[
            {"name": "main", "volumeMounts": [{"name": "v", "mountPath": "/v"}], "securityContext": {"runAsUser": 1}}
        ]
    )
    return spec(
        node("a", script="x", outputs=outputs, resultFrom={"path": "/out/r"}, cache={"key": 1, "maxAge": "1d"}),
        node("b", produces=produces, consumes={"/in": "s3://b/k"}, resultFrom="stdout", args=["x"], podTemplate=mounts),
        node(
            "c",
            "a",
            "b",
            consumes={"/in": "nodes.b.artifacts.x"},
            inputs={"X": "nodes.a.outputs.x"},
            resultFormat="text",
        ),
        node("d", resource={"action": "get", "manifest": manifest, "until": "true", "failIf": "false"}),
        noCache=True,
    )


def lazy(elements):
    texts = [write_json(each) for each in elements]
    return LazyList(len(texts), lambda position: read_json(texts[position]), lambda position: len(texts[position]))
