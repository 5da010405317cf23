import pytest

from dagrun.definition.check import check_object, cron_expression
from tests.definition.builders import full_spec, node, spec


def check(kind, body, templates=None, **document):
    document = {"apiVersion": "dagrun.dev/v1alpha1", "kind": kind, "metadata": {"name": "x"}, "spec": body} | document
    return [str(problem) for problem in check_object(document, (templates or {}).get)]


def cron(run=None, **fields):
    return {"schedule": "@daily", "runTemplate": {"spec": run or spec(node("a"))}} | fields


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        ("DagRun", full_spec()),
        ("DagRun", {"from": "absent"}),
        ("DagRun", {"from": "absent", "nodes": [node("a", template="t", inputs={"A": "params.p + item"})]}),
        ("DagTemplate", {"templates": {"t": {"inputs": {"A": "item"}}}}),
        ("DagTemplate", {"nodes": [node("a", inputs={"A": "params.fromTheRun"})]}),
        ("DagQuota", {"hard": {"nodes": 0, "requests.cpu": "500m", "requests.nvidia.com/gpu": 1}}),
        ("DagQuota", None),
        ("CronDagRun", cron(schedule="*/5 1-3 ? jan MON", timeZone="Europe/Paris")),
        ("CronDagRun", cron(spec(node("a", inputs={"AT": "params.scheduledTime"})))),
    ],
)
def test_a_valid_or_partial_object_has_no_problem(kind, body):
    assert check(kind, body) == []


@pytest.mark.parametrize(
    ("kind", "body", "expected"),
    [
        ("DagRun", None, "spec: is required"),
        ("DagRun", {"from": "absent", "nodes": [node("a", "a")]}, "spec.nodes[0].dependsOn[0]: "),
        ("DagTemplate", {"suspend": True}, "spec.suspend: unknown field"),
        ("DagTemplate", {"templates": {"t": {"condition": "("}}}, "spec.templates.t.condition: invalid expression"),
        ("DagQuota", {"hard": {"cpu": 1}}, "spec.hard: 'cpu' cannot be capped"),
        ("DagQuota", {"hard": {"nodes": -1}}, "spec.hard.nodes: -1 is not a quantity"),
        ("DagQuota", {"hrad": {}}, 'spec.hrad: unknown field; did you mean "hard"?'),
        ("CronDagRun", {"schedule": "@daily"}, "spec.runTemplate: is required"),
        ("CronDagRun", cron(schedule="* * * * * *"), 'spec.schedule: "* * * * * *" is no schedule'),
        ("CronDagRun", cron(schedule="61 * * * *"), 'spec.schedule: "61 * * * *" is no schedule: bad minute'),
        ("CronDagRun", cron(schedule="0 0 30 2 *"), 'spec.schedule: "0 0 30 2 *" is '),
        ("CronDagRun", cron(schedule="TZ=UTC 0 0 * * *"), "spec.schedule: cannot hold a time zone"),
        (
            "CronDagRun",
            cron(timeZone="Europe/Pariss"),
            'spec.timeZone: unknown time zone "Europe/Pariss"; did you mean',
        ),
        ("CronDagRun", cron(spec(node("a"), key="k")), "spec.runTemplate.spec.key: is not allowed"),
        ("CronDagRun", cron(spec(node("a", "z"))), "spec.runTemplate.spec.nodes[0].dependsOn[0]: unknown node"),
        ("CronDagRun", cron(spec(node("a", retries="x"))), "spec.runTemplate.spec.nodes[0].retries: must be"),
        ("Dagrun", {}, "kind: must be DagRun, DagQuota, DagStore, DagTemplate, ClusterDagTemplate or CronDagRun"),
    ],
)
def test_one_fault_is_one_problem_at_its_place(kind, body, expected):
    [problem] = check(kind, body)
    assert problem.startswith(expected)


def test_a_run_is_checked_together_with_its_dag_template():
    templates = {"lib": spec(node("a", inputs={"A": "params.p"}))}
    assert check("DagRun", {"from": "lib", "params": {"p": 1}}, templates) == []
    assert check("DagRun", {"from": "lib"}, templates) == [
        'spec.from: in DagTemplate "lib", spec.nodes[0].inputs.A: unknown param "p"'
    ]


def test_what_surrounds_the_spec_is_checked_too():
    found = check("DagQuota", {}, apiVersion="dagrun.dev/v1", metadata={"name": "My_Quota"}, specs={})
    assert [each.partition(":")[0] for each in found] == ["specs", "apiVersion", "metadata.name"]


@pytest.mark.parametrize(("schedule", "fields"), [("@hourly", "0 * * * *"), (" 0  9 ? * 1-5 ", "0 9 * * 1-5")])
def test_a_schedule_becomes_five_plain_fields(schedule, fields):
    assert cron_expression(schedule) == fields
