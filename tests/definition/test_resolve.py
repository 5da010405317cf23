import copy

import pytest

from dagrun.api.node import Trigger
from dagrun.definition.model import CleanUp, Retries
from dagrun.definition.problems import InvalidDefinitionError
from dagrun.definition.resolve import resolve
from dagrun.definition.rules.structure import edges_of
from tests.definition.builders import full_spec, main_of, node, pod, problems, spec


def test_unset_fields_get_their_documented_defaults():
    definition = resolve(spec(node("a")))
    a = definition.nodes["a"]
    assert (a.trigger, a.start_timeout, a.timeout, a.allow_failure) == (Trigger.ALL_SUCCEEDED, 1800, None, False)
    assert a.retries == Retries(0, 1, 2, 300, None, 2)
    assert definition.clean_up == CleanUp(7 * 86400, "All", None)
    assert (definition.failure_policy, definition.on_change) == ("ContinueIndependent", "Reject")


def test_set_fields_arrive_in_seconds_and_enums():
    definition = resolve(full_spec())
    a, b, c, d = definition.nodes.values()
    assert (a.timeout, a.retries) == (300, Retries(2, 2, 3, 300, frozenset({75}), 2))
    assert (a.work.script, a.work.interpreter) == ("print(1)", ("python3", "-u"))
    assert (b.for_each.text, b.max_parallel, b.inputs["F"].text) == ("params.files", 2, "item")
    assert c.group == d.group == ("c", "d")
    assert [(each.index, each.wave) for each in (a, b, c, d)] == [(0, 0), (1, 1), (2, 1), (3, 2)]
    assert (definition.timeout, definition.key, definition.workspace.size) == (3600, "k", "1Gi")


def test_zero_is_a_value_and_not_an_absence():
    definition = resolve(spec(node("a", retryPolicy={"delay": 0, "disruptions": 0}, forEach=0), retention=0))
    assert definition.nodes["a"].retries == Retries(delay=0, disruptions=0)
    assert definition.nodes["a"].for_each.evaluate({}) == 0
    assert definition.clean_up.retention == 0


def test_repeated_dependencies_collapse():
    assert resolve(spec(node("a"), node("b", "a", "a"))).nodes["b"].depends_on == ("a",)


def test_the_input_is_neither_changed_nor_kept():
    run = full_spec()
    definition = resolve(run)
    assert run == full_spec()
    run["params"]["files"].clear()
    assert definition.params["files"] == ["x", "y"]


def test_the_source_has_no_control_fields_and_resolves_to_the_same_definition():
    definition = resolve(full_spec() | {"suspend": True, "cancel": False})
    assert not definition.source.spec.keys() & {"suspend", "cancel", "requests"}
    assert resolve(definition.source.spec, definition.source.template) == definition


def test_a_node_overrides_its_template_which_overrides_defaults():
    run = {
        "defaults": {"image": "d", "args": ["d"], "retries": 1, "timeout": 1, "retryPolicy": {"delay": 9}},
        "templates": {"t": {"image": "t", "args": ["t"], "retries": 2, "retryPolicy": {"factor": 5}}},
        "nodes": [node("a", template="t", image="n")],
    }
    definition = resolve(run)
    assert main_of(definition) == {"name": "main", "image": "n", "args": ["t"]}
    assert (definition.nodes["a"].retries, definition.nodes["a"].timeout) == (Retries(2, factor=5), 1)


def test_env_inputs_and_resources_merge_by_key():
    defaults = {
        "image": "i",
        "env": [{"name": "A", "valueFrom": {"fieldRef": {}}}, {"name": "B", "value": "b"}],
        "inputs": {"X": "1", "Y": "2"},
        "resources": {"requests": {"cpu": 1, "memory": "1Gi"}},
    }
    own = node(
        "a",
        env=[{"name": "C", "value": "c"}, {"name": "A", "value": "a"}],
        inputs={"Y": "3"},
        resources={"requests": {"cpu": 0.5}, "limits": {"cpu": 2}},
    )
    definition = resolve(spec(own, defaults=defaults))
    assert main_of(definition)["env"] == [{"name": name, "value": name.lower()} for name in "ABC"]
    assert main_of(definition)["resources"] == {"requests": {"cpu": 0.5, "memory": "1Gi"}, "limits": {"cpu": 2}}
    assert {name: each.text for name, each in definition.nodes["a"].inputs.items()} == {"X": "1", "Y": "3"}


def test_command_and_script_each_drop_the_inherited_other():
    in_pod = pod(containers=[{"name": "main", "command": ["p"]}])
    run = spec(
        node("a", command=["c"]),
        node("b", template="command", script="own"),
        node("c", podTemplate=in_pod),
        defaults={"image": "i", "script": "s", "interpreter": "python3"},
        templates={"command": {"podTemplate": in_pod}},
    )
    definition = resolve(run)
    found = [
        (main_of(definition, name).get("command"), each.work.script, each.work.interpreter)
        for name, each in definition.nodes.items()
    ]
    assert found == [(["c"], None, None), (None, "own", ("python3",)), (["p"], None, None)]


def test_a_higher_layers_pod_template_beats_a_lower_layers_field_and_main_comes_first():
    template = pod(containers=[{"name": "side", "image": "s"}, {"name": "main", "image": "own"}])
    work = resolve({"nodes": [node("a", podTemplate=template, serviceAccountName="sa")]}).nodes["a"].work
    assert [each["image"] for each in work.pod["spec"]["containers"]] == ["own", "s"]
    assert work.pod["spec"]["serviceAccountName"] == "sa"
    assert main_of(resolve(spec(node("a", podTemplate=template))))["image"] == "own"


@pytest.mark.parametrize("value", [True, False])
def test_a_plain_condition_is_a_constant(value):
    assert resolve(spec(node("a", condition=value))).nodes["a"].condition.evaluate({}) is value


def test_a_plain_list_stays_data_even_if_it_looks_like_cel():
    items = ["params.x", {"a": None}, 'a"b']
    assert resolve(spec(node("a", forEach=items))).nodes["a"].for_each.evaluate({}) == items


def test_groups_are_symmetric_and_transitive():
    definition = resolve(spec(node("a"), node("b", parallelWith=["c", "b"]), node("c", parallelWith=["a"]), node("d")))
    assert [each.group for each in definition.nodes.values()] == [("a", "b", "c")] * 3 + [()]


def test_equal_bodies_share_their_work_and_their_expressions():
    a, b, c = resolve(
        spec(node("a", condition="1 < 2"), node("b", condition="1 < 2"), node("c", args=["x"], condition="1 < 2"))
    ).nodes.values()
    assert a.work is b.work
    assert a.condition is c.condition


def test_a_run_overrides_its_dag_template_by_field_and_params_and_templates_by_key():
    template = {
        "params": {"a": 1, "b": 2},
        "templates": {"t": {"image": "t", "args": ["t"]}, "u": {"image": "u"}},
        "nodes": [node("a", template="t"), node("b", template="u")],
        "maxParallel": 1,
        "timeout": 5,
    }
    before = copy.deepcopy(template)
    run = {"from": "lib", "params": {"b": 3}, "templates": {"t": {"image": "own"}}, "maxParallel": 2}
    definition = resolve(run, template)
    assert (definition.params, definition.max_parallel, definition.timeout) == ({"a": 1, "b": 3}, 2, 5)
    assert main_of(definition) == {"name": "main", "image": "own"}
    assert main_of(definition, "b")["image"] == "u"
    assert definition.source.template == template == before


def test_a_problem_in_the_dag_template_points_at_from():
    assert problems({"from": "lib"}, spec(node("a", "z"))) == [
        'spec.from: in DagTemplate "lib", spec.nodes[0].dependsOn[0]: unknown node "z"'
    ]


def test_a_missing_dag_template_is_the_only_problem_that_it_causes():
    assert problems({"from": "lib", "nodes": [node("a", template="t")]}) == [
        'spec.from: DagTemplate "lib" was not found'
    ]


def test_edges_need_no_node_types():
    run = {"nodes": [node("a", template="unknown", timeout="soon"), node("b", "a", "a")]}
    assert edges_of(run) == {"a": (), "b": ("a",)}


@pytest.mark.parametrize("nodes", [None, [], 3, [3], [{}], [node("a", "a")], [node("a", "z")], [node("a", 1)]])
def test_edges_refuse_bad_names_and_edges(nodes):
    with pytest.raises(InvalidDefinitionError, match=r"^spec\.nodes"):
        edges_of({"nodes": nodes})
