import json
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from dagrun.cli.main import build_app
from dagrun.definition.check import check_object

EXAMPLES = Path(__file__).parents[2] / "examples"
UNTYPED = 'workflow "first" { task "a" { type = "shell" } }\nworkflow "second" { task "b" { type = "shel" } }\n'
TEMPLATE = """\
apiVersion: dagrun.dev/v1alpha1
kind: DagTemplate
metadata: {name: types}
spec: {templates: {shell: {image: busybox}}}
"""
CYCLE = """\
workflow "w" {
  defaults { image = "busybox" }
  task "entry" { depends_on = ["x"] }
  task "x" { depends_on = ["free", "y"] }
  task "y" { depends_on = ["x"] }
  task "free" { }
}
"""


@pytest.fixture(autouse=True)
def _own_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def dagrun(*arguments, input=None):
    return CliRunner().invoke(build_app(), [str(each) for each in arguments], input=input, catch_exceptions=False)


def file(name, text):
    Path(name).write_text(text)
    return name


def manifest(spec, kind="DagRun"):
    return {"apiVersion": "dagrun.dev/v1alpha1", "kind": kind, "metadata": {"name": "r"}, "spec": spec}


def test_the_examples_are_valid():
    files = [path for path in EXAMPLES.rglob("*") if path.suffix in (".yaml", ".flow")]
    done = dagrun("validate", *(path for path in files if path.name != "kustomization.yaml"))
    # The test clusters can pull no image by its digest.
    warnings = [line for line in done.stderr.splitlines() if ": warning: " in line and "names a tag" not in line]
    assert (done.exit_code, warnings) == (0, [])
    assert "DagRun train-model is valid" in done.stdout


def test_validate_reports_every_problem_of_every_file_in_the_operators_words():
    run = manifest({"nodes": [{"name": "a", "timeout": "soon", "dependson": []}]})
    files = [file("broken.json", "{"), "absent.yaml", file("run.yaml", yaml.safe_dump(run)), file("t.yaml", TEMPLATE)]
    done = dagrun("validate", *files)
    problems = check_object(run, lambda name: None)
    assert done.exit_code == 2
    assert len(problems) >= 2
    assert all(f": {problem}\n" in done.stderr for problem in problems)
    assert "broken.json:1:2:" in done.stderr
    assert "absent.yaml: cannot be read" in done.stderr
    assert done.stdout == "t.yaml: DagTemplate types is valid\n"


@pytest.mark.parametrize("command", ["validate", "compile", "graph"])
def test_a_cycle_points_at_its_edge_and_nothing_else_is_printed(command):
    done = dagrun(command, "-", input=CYCLE)
    assert (done.exit_code, done.stdout) == (2, "")
    assert done.stderr.splitlines() == [
        "<stdin>:4:36: spec.nodes[1].dependsOn[1]: dependency cycle: x -> y -> x",
        '   4 |   task "x" { depends_on = ["free", "y"] }',
        "     |                                    ^",
    ]


def test_a_fault_in_a_shared_type_is_reported_once():
    flow = 'type "t" { image = "i" timeout = "soon" }\n' + UNTYPED.replace("shell", "t").replace("shel", "t")
    assert dagrun("validate", "-", input=flow).stderr.count("is not a duration") == 1


def test_validate_knows_the_templates_among_its_files():
    flow = file("f.flow", UNTYPED)
    assert "--from" in dagrun("validate", flow).stderr

    alone = dagrun("validate", flow, "--from", "types")
    assert alone.exit_code == 0
    assert 'add the file of DagTemplate "types"' in alone.stdout

    together = dagrun("validate", flow, file("t.yaml", TEMPLATE), "--from", "types")
    assert together.exit_code == 2
    assert "DagRun first is valid\n" in together.stdout
    assert together.stderr.startswith("f.flow:2:39:")


def test_a_template_of_another_namespace_does_not_count():
    flow = file("f.flow", 'workflow "w" { namespace = "mine" from = "types" task "a" { type = "other" } }')
    theirs = file("t.yaml", TEMPLATE.replace("{name: types}", "{name: types, namespace: theirs}"))
    assert "add the file of DagTemplate" in dagrun("validate", flow, theirs).stdout


def test_other_kinds_are_passed_over_but_a_misspelt_one_is_not():
    done = dagrun("validate", "-", input="{apiVersion: v1, kind: ConfigMap, metadata: {name: c}}")
    assert (done.exit_code, done.stdout) == (0, "<stdin>: ConfigMap c is not for dagrun, and was not checked\n")
    assert dagrun("validate", "-", input=TEMPLATE.replace("DagTemplate", "DagTemplat")).exit_code == 2
    assert dagrun("validate", "-", input=TEMPLATE.replace("dagrun.dev", "dagrun.io")).exit_code == 2


def test_metadata_that_the_api_server_would_refuse_is_reported():
    said = dagrun("validate", "-", input=TEMPLATE.replace("name: types", "namespce: a, labels: {version: 2}")).stderr
    assert "metadata.name: is required" in said
    assert 'metadata.namespce: unknown field; did you mean "namespace"?' in said
    assert "metadata.labels.version: must be text" in said


def test_several_workflows_compile_to_documents_or_a_list():
    flow = file("f.flow", UNTYPED)
    runs = list(yaml.safe_load_all(dagrun("compile", flow, "--from", "types").stdout))
    listed = json.loads(dagrun("compile", flow, "--from", "types", "-o", "json").stdout)
    assert [(run["metadata"]["name"], run["spec"]["from"]) for run in runs] == [("first", "types"), ("second", "types")]
    assert listed == {"apiVersion": "v1", "kind": "List", "items": runs}


def test_one_workflow_compiles_to_one_object():
    assert json.loads(dagrun("compile", EXAMPLES / "training.flow", "-o", "json").stdout)["kind"] == "DagRun"


DIAMOND = [
    {"name": "join", "dependsOn": ["short", "long-2"]},
    {"name": "short", "dependsOn": ["root"], "template": "undefined"},
    {"name": "long-2", "dependsOn": ["long-1"]},
    {"name": "long-1", "dependsOn": ["root", "root"]},
    {"name": "root"},
]


def test_graph_needs_no_types_and_gives_order_waves_critical_path_and_blockers():
    summary = json.loads(dagrun("graph", "-", "-o", "json", input=json.dumps(manifest({"nodes": DIAMOND}))).stdout)
    assert summary["order"] == ["root", "short", "long-1", "long-2", "join"]
    assert summary["waves"] == [["root"], ["short", "long-1"], ["long-2"], ["join"]]
    assert summary["criticalPath"] == ["root", "long-1", "long-2", "join"]
    assert summary["blockers"][:2] == [{"name": "root", "blocks": 4}, {"name": "long-1", "blocks": 2}]
    assert summary["dependsOn"]["long-1"] == ["root"]


@pytest.mark.parametrize(
    "documents",
    [
        [manifest({"nodes": DIAMOND}, "DagTemplate")],
        [manifest({"nodes": DIAMOND}, "DagTemplate"), manifest({"from": "r"})],
        [manifest({"schedule": "@daily", "runTemplate": {"spec": {"nodes": DIAMOND}}}, "CronDagRun")],
    ],
)
def test_graph_finds_the_nodes_of_templates_and_schedules(documents):
    shown = dagrun("graph", "-", input=yaml.safe_dump_all(documents)).stdout
    assert shown.count("r: 5 nodes in 4 waves") == 1


def test_graph_refuses_a_file_without_one():
    done = dagrun("graph", "-", input=TEMPLATE)
    assert done.exit_code == 2
    assert "holds no DagRun" in done.stderr


def test_crds_prints_every_kind():
    kinds = {crd["spec"]["names"]["kind"] for crd in yaml.safe_load_all(dagrun("crds").stdout)}
    assert kinds == {"DagRun", "DagQuota", "DagStore", "DagTemplate", "ClusterDagTemplate", "CronDagRun"}


FOR_A_CLUSTER = {"kubernetes", "kopf", "aiohttp", "asyncio", "dagrun.cli.target", "dagrun.cli.commands.operator"}
FOR_RUNNING = {"dagrun.definition.resolve", "dagrun.definition.model", "dagrun.api.status"}


@pytest.mark.parametrize(
    ("words", "needless"),
    [
        ("graph etl.yaml", FOR_RUNNING | {"lark", "rich", "dagrun.definition.cel.expressions"}),
        ("validate etl.yaml", FOR_RUNNING | {"lark", "rich"}),
        ("validate training.flow", FOR_RUNNING | {"yaml", "rich"}),
        ("compile training.flow", FOR_RUNNING | {"rich"}),
        ("compile training.flow -ojson", FOR_RUNNING | {"yaml"}),
        ("crds", {"lark", "rich", "dagrun.definition"}),
    ],
)
def test_an_offline_command_imports_only_what_its_input_needs(words, needless):
    program = """if True:
        import atexit, sys
        from dagrun.cli.launch import launch
        atexit.register(lambda: print(*sys.modules, file=sys.stderr))
        launch()
    """
    command = [sys.executable, "-c", program, *words.split()]
    modules = set(subprocess.run(command, cwd=EXAMPLES, capture_output=True, text=True, check=True).stderr.split())
    assert "dagrun.cli.commands.offline" in modules
    assert not modules & (FOR_A_CLUSTER | needless)


@pytest.mark.parametrize(
    ("metadata", "fault"),
    [
        ({"namespace": 2026}, "metadata.namespace: must be text, not 2026; put it in quotes"),
        ({"namespace": "Team A"}, 'metadata.namespace: "Team A" is no namespace'),
        ({"annotations": "owner=me"}, "metadata.annotations: must be a map"),
    ],
)
def test_a_namespace_and_annotations_must_have_their_form(metadata, fault):
    run = manifest({"nodes": [{"name": "a", "image": "i"}]}) | {"metadata": {"name": "r"} | metadata}
    assert fault in dagrun("validate", "-", input=json.dumps(run)).stderr


def test_graph_draws_each_sub_graph_once_and_locates_a_fault_inside_one():
    def run(*inner):
        nodes = [{"name": "part", "nodes": [{"name": "loop", "template": "t"}, *inner]}]
        templates = {"t": {"nodes": [{"name": "again", "template": "t"}], "finally": [{"name": "last"}]}}
        body = {"apiVersion": "dagrun.dev/v1alpha1", "kind": "DagRun", "metadata": {"name": "r"}}
        return json.dumps(body | {"spec": {"nodes": nodes, "templates": templates}})

    drawn = json.loads(dagrun("graph", "-", "-o", "json", input=run()).stdout)
    assert {each["name"]: each["dependsOn"] for each in drawn["subGraphs"]} == {
        "part": {"loop": []},
        "part/loop": {"again": [], "last": ["again"]},
    }
    assert "r/part/loop: 2 nodes in 2 waves" in dagrun("graph", "-", input=run()).stdout
    refused = dagrun("graph", "-", input=run({"name": "x", "dependsOn": ["y"]}))
    assert 'spec.nodes[0].nodes[1].dependsOn[0]: unknown node "y"' in refused.stderr
