import copy
from dataclasses import replace

import pytest

from dagrun.adapters.data_pod import DataSettings
from dagrun.adapters.jobs import JobRequest, job_manifest
from dagrun.adapters.workspace import Volume
from dagrun.definition.resolve import resolve
from dagrun.engine.facts import AttemptId, RunId
from dagrun.kube.owner import Owner


def pod_of(inputs=None, workspace=None, **fields):
    work = resolve({"nodes": [{"name": "a", "image": "busybox", **fields}]}).nodes["a"].work
    before = copy.deepcopy(work)
    order = JobRequest(AttemptId(RunId("uid", "run"), "a", 1, "job"), work, inputs or {}, None, workspace, "definition")
    template = job_manifest(Owner("ns", "run", "uid"), replace(order, data_settings=DataSettings("helper")))["spec"][
        "template"
    ]
    assert work == before
    return template


@pytest.mark.parametrize(
    ("interpreter", "command"),
    [
        ({}, ["sh", "-e", "-c", "--", "$$(X) $$$$", "sh"]),
        ({"interpreter": "bash -euc"}, ["bash", "-euc", "--", "$$(X) $$$$", "bash"]),
        ({"interpreter": ["python3", "-c"]}, ["python3", "-c", "$$(X) $$$$"]),
        ({"interpreter": "node -e"}, ["node", "-e", "$$(X) $$$$"]),
        ({"interpreter": "bash -e"}, ["bash", "-e", "/dagrun/script"]),
        ({"interpreter": "python3"}, ["python3", "/dagrun/script"]),
    ],
)
def test_a_script_goes_as_an_escaped_argument_or_as_a_file(interpreter, command):
    pod = pod_of(script="$(X) $$", **interpreter)
    assert pod["spec"]["containers"][0]["command"] == command
    assert pod["metadata"]["annotations"].get("dagrun.dev/script") == ("$(X) $$" if "/" in command[-1] else None)


def test_inputs_are_escaped_and_come_before_the_variables_that_may_refer_to_them():
    env = pod_of({"IN": "$(HOME)"}, env=[{"name": "OWN", "value": "$(IN)"}])["spec"]["containers"][0]["env"]
    assert env[-2:] == [{"name": "IN", "value": "$$(HOME)"}, {"name": "OWN", "value": "$(IN)"}]


@pytest.mark.parametrize("one_machine", [True, False])
def test_only_a_volume_for_one_machine_keeps_the_pods_together(one_machine):
    assert ("affinity" in pod_of(workspace=Volume("claim", one_machine))["spec"]) == one_machine


def test_a_pod_template_cannot_replace_the_labels_that_identify_an_attempt():
    labels = pod_of(podTemplate={"metadata": {"labels": {"dagrun.dev/attempt": "9", "team": "a"}}})["metadata"][
        "labels"
    ]
    assert (labels["dagrun.dev/attempt"], labels["team"]) == ("1", "a")


def test_a_node_that_moves_no_data_has_the_plain_pod_whatever_it_says_of_the_helpers():
    override = {"spec": {"containers": [{"name": "dagrun-collect", "resources": {"requests": {"cpu": "50m"}}}]}}
    assert pod_of(script="x", cache=True, resultFormat="json", podTemplate=override) == pod_of(script="x")
    main, collector = pod_of(script="x", resultFrom="stdout", podTemplate=override)["spec"]["containers"]
    assert (collector["resources"]["requests"], "envFrom" in main) == ({"cpu": "50m", "memory": "0"}, False)


@pytest.mark.parametrize(
    ("path", "context", "mounted"),
    [
        ("/out/model", {}, ["/out"]),
        ("/data/a/", {}, ["/data/a"]),
        ("/model", {}, []),
        ("/model", {"runAsUser": 1000}, ["/model"]),
        ("/opt/ml/model", {}, []),
        ("/opt/ml/model", {"readOnlyRootFilesystem": True}, ["/opt/ml"]),
        ("/tool/model", {}, []),
    ],
)
def test_a_volume_hides_nothing_that_the_image_is_likely_to_have(path, context, mounted):
    template = {"spec": {"containers": [{"name": "main", "securityContext": context}]}}
    main = pod_of(command=["python", "/tool/train.py"], produces={"it": path}, podTemplate=template)["spec"][
        "containers"
    ][0]
    assert [each["mountPath"] for each in main["volumeMounts"]] == [*mounted, "/.dagrun"]
