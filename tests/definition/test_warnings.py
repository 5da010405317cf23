import pytest

from dagrun.definition.check import check_object
from dagrun.definition.resolve import resolve
from dagrun.definition.warnings import object_warnings
from tests.definition.builders import full_spec, node, pod, spec

TEMPLATE = {
    "defaults": {"image": "a", "env": [{"name": "TOKEN", "value": "t"}], "resources": {"limits": {"memory": "1Gi"}}},
    "templates": {"load": {"script": "./load", "retries": 2}},
    "params": {"db": {"host": "h", "port": 1}, "region": "eu"},
    "workspace": {"size": "1Gi", "storageClassName": "fast"},
    "nodes": [node("a", template="load")],
}


def warnings(body, template=None, kind="DagRun"):
    document = {"kind": kind, "spec": body}
    assert check_object(document, lambda _: template) == []
    return [str(each) for each in object_warnings(document, lambda _: template)]


def one_node(**fields):
    return spec(node("a", **fields))


def schedule(when, run, **fields):
    return warnings({"schedule": when, "runTemplate": {"spec": one_node() | run}, **fields}, kind="CronDagRun")


@pytest.mark.parametrize(
    ("body", "start", "words"),
    [
        (one_node(retryPolicy={"condition": "true"}), "spec.nodes[0].retryPolicy.condition", "set retries too"),
        (one_node(service=True), "spec.nodes[0]", "no node depends on this service"),
        (
            one_node(retries="${{ 1 }}", retryPolicy={"condition": "previous.reason == 'OomKilled'"}),
            "spec.nodes[0].retryPolicy.condition",
            'did you mean "OOMKilled"',
        ),
        (
            one_node() | {"finally": [node("z", condition="run.phase == 'Error'")]},
            "spec.finally[0].condition",
            "no phase is",
        ),
        (
            one_node() | {"finally": [node("z", inputs={"A": "run.failures[0].name"})]},
            "spec.finally[0].inputs.A",
            'but no "name"',
        ),
        (one_node(params={"a": "${{ 1 }}"}), "spec.nodes[0].params.a", "under with"),
        (one_node(inputs={"false": "1"}), "spec.nodes[0].inputs.false", "unquoted n, no or off"),
        (one_node() | {"params": {"true": 1}}, "spec.params.true", "unquoted y, yes or on"),
        (one_node(forEach=[{"x": 1, "true": 2}]), "spec.nodes[0].forEach[0].true", "put the key in quotes"),
        (one_node(script="#!/usr/bin/env python3\nprint(1)"), "spec.nodes[0].script", 'interpreter: "python3"'),
        (one_node(script="\n#!/bin/bash -eu\ntrue"), "spec.nodes[0].script", 'interpreter: "/bin/bash -eu"'),
        (one_node(script="#!/bin/sh\nfalse\ntrue"), "spec.nodes[0].script", "sh -e runs it"),
        (one_node(script="#!/bin/bash\ntrue", interpreter="python3"), "spec.nodes[0].script", "python3 runs it"),
        (one_node(script="echo ${{ params.x }}"), "spec.nodes[0].script", "read it as $NAME"),
        (one_node(args=["{{inputs.parameters.x}}"]), "spec.nodes[0].args[0]", "read it as $(NAME)"),
        (one_node(command=["echo", "{{ item }}"]), "spec.nodes[0].command[1]", '"{{ item }}" is not expanded'),
        (one_node(env=[{"name": "A", "value": "$(params.x)"}]), "spec.nodes[0].env[0].value", '"$(params.x)"'),
        (one_node() | {"key": "etl-{{params.day}}"}, "spec.key", "write the value itself"),
        (one_node(serviceAccountName="${TEAM}"), "spec.nodes[0].serviceAccountName", '"${TEAM}"'),
        (one_node() | {"lock": "table-{{params.t}}"}, "spec.lock", "or ${{ params.NAME }}"),
        (one_node(lock=[{"name": "a, b"}]), "spec.nodes[0].lock[0].name", "is one lock"),
        (one_node(image="My App"), "spec.nodes[0].image", "is no image name"),
        (one_node(command=["echo hello"]), "spec.nodes[0].command[0]", "no shell splits"),
        (one_node(command=["echo", "$X"], inputs={"X": "1"}), "spec.nodes[0].command[1]", "write $(X)"),
        (one_node(script="echo $(X)", inputs={"X": "1"}), "spec.nodes[0].script", "write $X"),
        (one_node(env=[{"name": "X", "value": "2"}], inputs={"X": "1"}), "spec.nodes[0].env[0]", "has no effect"),
        (one_node(inputs={"DAY": "2026-01-31"}), "spec.nodes[0].inputs.DAY", "text needs quotes"),
        (one_node(resources={"limits": {"memory": "512m"}}), "spec.nodes[0].resources.limits.memory", "512Mi?"),
        (one_node() | {"retention": "7d", "deleteAfter": "1h"}, "spec.deleteAfter", "before its retention of 7d"),
    ],
)
def test_what_will_not_do_as_its_author_expects_gets_a_warning(body, start, words):
    (warning,) = warnings(body)
    assert warning.startswith(f"{start}: ")
    assert words in warning
    assert [str(each) for each in resolve(body).warnings] == [warning]


@pytest.mark.parametrize(
    "body",
    [
        full_spec(),
        one_node(script="#!/usr/bin/python3.12\nprint(1)", interpreter="python3 -u"),
        one_node(script="#!/bin/sh\nset -eu\ntrue"),
        one_node(script="docker inspect -f '{{.Id}}' $(hostname) ${HOME}; echo '{{ name }}' f'{{items}}'"),
        one_node(command=["sh", "-c", "$X"], inputs={"X": "'true'"}),
        one_node(command=["/opt/my tools/run"]),
        one_node(image="localhost:5000/a/b__c-d:V1.0@sha256:" + "a" * 64),
        one_node(podTemplate=pod(tolerations=[{"key": "a", "value": "true"}])),
        one_node() | {"params": {"image": "$x", "label": {"true": "on", "false": "off"}}},
        one_node() | {"deleteAfter": "1h"},
        one_node(inputs={"lock": "[1, 2].size()"}, env=[{"name": "B", "value": "a, b"}]),
        spec(node("a", command=["true"]), defaults={"image": "a", "script": "#!/bin/bash\n"}),
        {"from": "absent", "nodes": [node("a", script="#!/bin/bash\n")]},
    ],
)
def test_what_works_as_written_gets_no_warning(body):
    assert warnings(body) == []


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"defaults": {"image": "b"}}, "drops env.TOKEN and resources.limits.memory;"),
        (
            {"defaults": {"image": "b", "env": [], "resources": {"limits": {"cpu": 1}}}},
            "drops resources.limits.memory;",
        ),
        ({"templates": {"load": {"command": ["load"]}}}, "drops retries;"),
        ({"params": {"db": {"host": "other"}}}, "drops port;"),
        ({"workspace": {"size": "2Gi"}}, "drops storageClassName;"),
        ({"nodes": [node("b")]}, '"a" will not run'),
        ({"params": {"regoin": "us"}}, 'did you mean "region"?'),
    ],
)
def test_a_run_that_overrides_its_template_is_told_what_it_drops(fields, words):
    (warning,) = warnings({"from": "base", **fields}, TEMPLATE)
    assert 'DagTemplate "base"' in warning
    assert words in warning


def test_an_override_that_drops_nothing_by_accident_gets_no_warning():
    fields = {"defaults": TEMPLATE["defaults"] | {"image": "b"}, "workspace": {"claimName": "c"}}
    assert warnings({"from": "base", "params": {"region": "us", "extra": 1}, **fields}, TEMPLATE) == []


def test_a_warning_about_the_template_points_at_from():
    template = one_node(script="#!/bin/bash\n")
    (own,) = warnings(template, kind="DagTemplate")
    assert warnings({"from": "base"}, template) == [f'spec.from: in DagTemplate "base", {own}']


def test_history_limits_that_undercut_retention_get_a_warning():
    assert schedule("@hourly", {"retention": "1d"}, failedJobsHistoryLimit=24) == [
        "spec.successfulJobsHistoryLimit: is 3 by default, so a run can be deleted about 3h after it ends, "
        "before its retention of 1d; raise the limit to 24"
    ]
    assert "raise the limit to 16" in schedule("@every 90m", {"retention": "1d"})[0]
    assert schedule("0 0 30 2 1,*", {"retention": "1d"}) == []
    assert "as soon as it ends" in schedule("@daily", {"retention": "1h"}, failedJobsHistoryLimit=0)[0]
    assert schedule("@daily", {"retention": "1d"}) == schedule("@hourly", {}) == []


def test_a_repeated_cause_is_reported_once_and_warnings_are_few():
    (warning,) = warnings(spec(*(node(f"n{index}", script="#!/bin/bash\n") for index in range(500))))
    assert warning.endswith("(and in 499 more places)")
    assert len(warnings(spec(*(node(f"n{size}", script=f"#!/bin/{'x' * size}\n") for size in range(1, 50))))) == 20


def test_an_interval_under_a_minute_gets_a_warning_and_counts_as_a_minute():
    assert schedule("@every 20s", {}) == [
        'spec.schedule: "@every 20s" runs only once a minute, since a minute has one run at most; write @every 1m'
    ]
    assert schedule("@every 1m", {}) == schedule("@every 90s", {}) == schedule("* * * * *", {}) == []
    assert schedule("@every 20s", {"retention": "1h"})[-1].endswith("raise the limit to 60")
