"""Sub-graphs, calls, declared params and computed fields are checked before anything runs, each at its place."""

import pytest

from dagrun.definition.model import Source
from dagrun.definition.problems import InvalidDefinitionError
from dagrun.definition.resolve import resolve, resolve_stored

LOAD = {
    "defaults": {"image": "loader"},
    "paramSpecs": {"table": {"type": "string", "required": True}, "mode": {"enum": ["full", "delta"]}},
    "params": {"mode": "full"},
    "nodes": [{"name": "load", "inputs": {"TABLE": "params.table", "MODE": "params.mode"}}],
}
INNER = [{"name": "x"}]


def spec(*nodes, **fields):
    return {"defaults": {"image": "busybox"}, "nodes": [{"name": "a"} | each for each in nodes], **fields}


def call(**arguments):
    return {"from": "load", "with": arguments}


def problems(written, **called):
    with pytest.raises(InvalidDefinitionError) as caught:
        resolve(written, None, {"load": LOAD} | called)
    return list(map(str, caught.value.problems))


@pytest.mark.parametrize(
    ("written", "start"),
    [
        (spec({"from": "load"}), 'spec.nodes[0]: the argument "table" is missing'),
        (
            spec(call(table="'t'", mod="'x'")),
            'spec.nodes[0].with.mod: unknown argument, which nothing reads; did you mean "mode"?',
        ),
        (spec(call(table=3)), "spec.nodes[0].with.table: must be"),
        (spec(call(table="'t'", mode="'fast'")), "spec.nodes[0].with.mode: must be"),
        (
            spec({"nodes": INNER}, {"name": "b", "dependsOn": ["a/x"]}),
            'spec.nodes[1].dependsOn[0]: unknown node "a/x"; name "a"',
        ),
        (spec(call(table="params.nothing")), 'spec.nodes[0].with.table: unknown param "nothing"'),
        (spec({"from": "gone"}), 'spec.nodes[0].from: DagTemplate "gone" was not found'),
        (spec({"from": "load", "template": "t"}), 'spec.nodes[0].template: unknown template "t" in "load"'),
        (
            spec({"template": "t"}, templates={"t": {"nodes": [{"name": "again", "template": "t"}]}}),
            "spec.templates.t.nodes[0]: a cycle of calls never ends",
        ),
        (
            spec({"nodes": [{"name": "x", "dependsOn": ["a"]}]}),
            'spec.nodes[0].nodes[0].dependsOn[0]: unknown node "a"; the nodes of a sub-graph',
        ),
        (spec({"nodes": []}), "spec.nodes[0].nodes: a sub-graph needs at least one node"),
        (spec({"nodes": INNER, "script": "true"}), "spec.nodes[0].script: a sub-graph has no pod"),
        (spec({"nodes": INNER, "returns": "nodes.y.result"}), 'spec.nodes[0].returns: unknown node "y"'),
        (spec({"nodes": INNER}, {"name": "a/x"}), 'spec.nodes[1].name: "a/x" is also the path of a node of "a"'),
        (spec({"nodes": [{"name": "x", "inputs": {"I": "item"}}]}), "spec.nodes[0].nodes[0].inputs.I: reads item"),
        (
            spec({"inputs": {"WHY": "run.failures"}}),
            "spec.nodes[0].inputs.WHY: run.failures has a value only in finally",
        ),
        (spec({"dependsOn": ["z"]}, **{"finally": [{"name": "z"}]}), 'spec.nodes[0].dependsOn[0]: "z" is in finally'),
        (spec({"wait": "1m", "approval": {}}), "spec.nodes[0].wait: cannot be set together with approval"),
        (spec({"wait": "2030-01-01T00:00:00"}), "spec.nodes[0].wait: "),
        (spec({"service": True, "forEach": 2}), "spec.nodes[0].forEach: a service is one pod"),
        (spec({"allowFailure": {"max": 1}}), "spec.nodes[0].allowFailure: max counts items"),
        (spec({"retries": 1, "retryPolicy": {"onOOM": {}}}), "spec.nodes[0].retryPolicy.onOOM: has no memory to raise"),
        (spec({"image": "app:${{ params.tag }}"}), 'spec.nodes[0].image: unknown param "tag"'),
        (spec({"image": "app:${{ 1 "}), "spec.nodes[0].image: "),
        (spec({"scriptFile": "a.sh"}), "spec.nodes[0].scriptFile: unknown field; only the dagrun command reads it"),
        (spec({}, timeout="${{ params.t }}", params={"t": "soon"}), "spec.timeout: its computed value"),
        (spec({}, paramSpecs={"n": {"type": "integer"}}, params={"n": "3"}), "spec.params.n: must be"),
        (spec({}, paramSpecs={"n": {"enum": [1, 2]}}, params={"n": True}), "spec.params.n: must be"),
        (spec({}, paramSpecs={"n": {"required": True}}), "spec.params.n: is required"),
    ],
)
def test_one_fault_is_one_problem_at_its_place(written, start):
    assert [each[: len(start)] for each in problems(written)] == [start]


def test_a_fault_in_a_called_template_is_shown_at_the_call_with_its_own_place():
    broken = {"nodes": [{"name": "x", "image": "i", "dependsOn": ["y"]}]}
    assert problems(
        spec({"from": "cluster/outer"}),
        **{"cluster/outer": {"nodes": [{"name": "n", "from": "broken"}]}},
        broken=broken,
    ) == ['spec.nodes[0].from: in DagTemplate "broken", spec.nodes[0].dependsOn[0]: unknown node "y"']


def test_a_called_template_sees_none_of_its_callers_params():
    reader = {"nodes": [{"name": "x", "image": "i", "inputs": {"S": "params.secret"}}]}
    [problem] = problems(spec({"from": "reader"}, params={"secret": 1}), reader=reader)
    assert 'the argument "secret" is missing' in problem


def test_the_fingerprint_covers_called_templates_but_not_their_tuning():
    def fingerprint(**changes):
        return resolve(spec(call(table="'t'")), None, {"load": LOAD | changes}).fingerprint

    [load] = LOAD["nodes"]
    assert fingerprint() == fingerprint(nodes=[load | {"retries": "${{ 2 }}"}], maxParallel=3)
    edits = {"nodes": [load | {"args": ["x"]}]}, {"params": {"mode": "delta"}}, {"returns": "1"}, {"finally": INNER}
    assert len({fingerprint(), *(fingerprint(**each) for each in edits)}) == 5


def test_free_text_is_never_expanded_and_gets_a_warning():
    definition = resolve(spec({"script": "echo ${{ params.x }}", "env": [{"name": "A", "value": "${{ 1 }}"}]}))
    assert definition.nodes["a"].computed is None
    assert [each.path[3] for each in definition.warnings] == ["script", "env"]


def test_a_stored_run_in_which_the_marker_was_only_text_still_opens():
    written = spec({"podTemplate": {"spec": {"containers": [{"name": "main", "workingDir": "/${{ not CEL"}]}}})
    assert resolve_stored(Source(written, None)).nodes["a"].computed is None


@pytest.mark.parametrize(
    ("written", "version"),
    [
        (
            spec(
                {"forEach": 2, "inputs": {"A": "item"}, "retryPolicy": {"delay": 1}, "allowFailure": True},
                {"name": "b", "dependsOn": ["a"], "condition": "nodes.a.phase == 'Succeeded'"},
            ),
            1,
        ),
        (spec({"script": "echo ${{ x }}"}), 1),
        (spec({"nodes": INNER}), 2),
        (spec({}, templates={"unused": {"wait": 1}}), 2),
        (spec({"image": "${{ 'a' }}"}), 2),
        (spec({"inputs": {"A": "attempt"}}), 2),
        (spec({}, {"name": "b", "dependsOn": ["a"], "inputs": {"A": "nodes.a.text"}}), 2),
        (spec({}, timeout="${{ 5 }}"), 2),
        (spec({}, returns="1"), 2),
    ],
)
def test_a_run_is_stored_in_the_oldest_format_that_can_hold_it(written, version):
    assert resolve(written).storage_format == version
