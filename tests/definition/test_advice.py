"""A mistake that comes from another tool's habits is answered with what to write here."""

import pytest

from dagrun.definition.check import check_object
from dagrun.definition.resolve import resolve
from tests.definition.builders import node, problems, spec

BAD_IMAGE = "app:{{params.tag}}"


@pytest.mark.parametrize(
    ("fields", "advice"),
    [
        ({"when": "a == b"}, "use condition"),
        ({"if": "success()"}, "use condition"),
        ({"withItems": [1]}, "use forEach"),
        ({"with_param": "x"}, "use forEach"),
        ({"retryStrategy": {"limit": 2}}, "use retries"),
        ({"retryPolicy": {"limit": 2}}, "use retries"),
        ({"onExit": "tidy"}, "use finally"),
        ({"runAfter": ["b"]}, "use dependsOn"),
        ({"continue-on-error": True}, "use allowFailure"),
        ({"volumeMounts": []}, "set volumeMounts on the container named main under podTemplate.spec.containers"),
        ({"nodeSelector": {}}, "write it as podTemplate.spec.nodeSelector"),
        ({"dependson": []}, 'did you mean "dependsOn"?'),
        ({"env": {"A": "b"}}, "write [{name: NAME, value: text}]"),
        ({"command": "echo hi"}, "list the words, or use script"),
        ({"inputs": {"parameters": []}}, "{NAME: params.name}"),
    ],
)
def test_a_node_field_of_another_tool_names_its_equivalent(fields, advice):
    (problem,) = problems(spec(node("a", **fields)))
    assert advice in problem


@pytest.mark.parametrize(
    ("fields", "advice"),
    [
        ({"onExit": "tidy"}, "use finally"),
        ({"nodeSelector": {}}, "write it as defaults.podTemplate.spec.nodeSelector"),
        ({"serviceAccountName": "s"}, "defaults.serviceAccountName"),
        ({"parallelism": 2}, "use maxParallel"),
        ({"params": [{"name": "a"}]}, "write {name: value}"),
    ],
)
def test_a_run_field_of_another_tool_names_its_equivalent(fields, advice):
    (problem,) = problems(spec(node("a"), **fields))
    assert advice in problem


@pytest.mark.parametrize(
    "text",
    ["s3://b/x", "https://x.io/a?b=c", "/data/item.csv", "./run", "hello world", "prod", "a@b.c", "10.0.0.1", "5m"],
)
def test_an_input_that_is_plain_text_is_told_that_text_needs_quotes(text):
    (problem,) = problems(spec(node("a", inputs={"U": text})))
    assert "text needs quotes" in problem
    assert resolve(spec(node("a", inputs={"U": f"'{text}'"}))).nodes["a"].inputs["U"].evaluate({}) == text


def test_the_advice_shows_the_input_in_quotes_and_spares_a_real_expression():
    assert problems(spec(node("a", inputs={"U": "s3://b/x"})))[0].endswith("""write "'s3://b/x'", or use env""")
    assert "quotes" not in problems(spec(node("a", inputs={"U": "params.x +"})))[0]


@pytest.mark.parametrize("text", ["{{params.x}} == 1", "${{ params.x }}", "$(params.x)"])
def test_an_expression_in_another_engines_brackets_is_told_to_drop_them(text):
    assert "needs no {{ }}" in problems(spec(node("a", condition=text), params={"x": 1}))[0]


def test_an_error_that_a_yaml_boolean_causes_says_so():
    assert "YAML also reads n, no or off as false" in problems(spec(node(False)))[0]
    (problem,) = problems(spec(node("a", inputs={"N": "params.n"}), params={"false": 1}))
    assert problem.endswith("YAML reads an unquoted n, no or off as false, so put that key in quotes")


def errors(body, kind="DagRun", template=None, **metadata):
    return [str(each) for each in check_object({"kind": kind, "metadata": metadata, "spec": body}, lambda _: template)]


def test_a_placeholder_in_the_image_of_a_node_that_must_run_is_an_error_but_a_stored_run_still_resolves():
    run = spec(node("a"), node("b"), defaults={"image": BAD_IMAGE})
    (error,) = errors(run)
    assert error.startswith('spec.defaults.image: "{{params.tag}}" is not expanded')
    assert errors({"from": "t"}, template=run) == [f'spec.from: in DagTemplate "t", {error}']
    assert [each.path for each in resolve(run).warnings] == [("spec", "defaults", "image")]


@pytest.mark.parametrize(
    "nodes",
    [
        [node("a", image=BAD_IMAGE, allowFailure=True)],
        [node("a", image=BAD_IMAGE, forEach=[])],
        [node("a", condition=False), node("b", "a", image=BAD_IMAGE)],
        [node("a"), node("b", "a", image=BAD_IMAGE, trigger="AnyFailed")],
    ],
)
def test_a_run_that_can_succeed_despite_a_placeholder_in_an_image_stays_valid(nodes):
    assert errors(spec(*nodes)) == []
    assert len(resolve(spec(*nodes)).warnings) == 1


def test_a_schedule_and_its_runs_are_not_stopped_by_a_placeholder_in_an_image():
    run = spec(node("a", image=BAD_IMAGE))
    assert errors({"schedule": "@daily", "runTemplate": {"spec": run}}, "CronDagRun") == []
    assert errors(run, ownerReferences=[{"kind": "CronDagRun"}]) == errors(run, "DagTemplate") == []
