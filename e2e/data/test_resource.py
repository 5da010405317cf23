"""Nodes that act on Kubernetes objects."""

import pytest

from e2e.data.storage import reasons
from e2e.harness import IMAGE, node, run

pytestmark = pytest.mark.usefixtures("helper_image")
AS_DEPLOYER = {"serviceAccountName": "deployer"}
SETTINGS = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}}


def deployment(script):
    container = {"name": "web", "image": IMAGE, "command": ["sh", "-c", script]}
    container["readinessProbe"] = {"exec": {"command": ["test", "-e", "/ready"]}, "periodSeconds": 1}
    pod = {
        "metadata": {"labels": {"app": "web"}},
        "spec": {"containers": [container], "terminationGracePeriodSeconds": 0},
    }
    spec = {"replicas": "${{ params.replicas }}", "selector": {"matchLabels": {"app": "web"}}, "template": pod}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec}


def step(name, *dependencies, **resource):
    return {"name": name, "dependsOn": list(dependencies), "resource": resource}


@pytest.fixture
def ns(ns):
    ns.kubectl("create", "serviceaccount", "deployer")
    ns.kubectl("create", "role", "deployer", "--verb=get,create,patch,delete", "--resource=deployments,configmaps")
    ns.kubectl("create", "rolebinding", "deployer", "--role=deployer", f"--serviceaccount={ns.name}:deployer")
    return ns


@pytest.mark.core
def test_it_waits_for_a_deployment_and_is_refused_what_its_account_may_not_do(ns):
    deploy = (
        step("deploy", manifest=deployment("sleep 3600"), until="object.status.availableReplicas == 1") | AS_DEPLOYER
    )
    after = node("after", "deploy", inputs={"N": "result.status.availableReplicas"}, script="echo $N")
    ns.apply(run("r", deploy, after, step("refused", manifest=SETTINGS), params={"replicas": 1}))
    ns.wait("deployments", "web", lambda it: it["status"]["unavailableReplicas"])
    ns.wait_all(
        "pods",
        lambda pods: any(
            it["metadata"]["name"].startswith("web") and it["status"]["phase"] == "Running" for it in pods
        ),
    )
    assert ns.wait_node("r", "deploy", "Running").phases["after"] == "Pending"
    ns.kubectl("exec", "deployment/web", "--", "touch", "/ready")
    ended = ns.finished("r")
    assert reasons(ended) == {"deploy": None, "after": None, "refused": "ResourceFailed"}
    assert (
        f'"system:serviceaccount:{ns.name}:default" cannot patch resource "configmaps"'
        in ended.node("refused")["message"]
    )
    assert ns.logs("r", "after") == "1\n"


def test_it_creates_patches_gets_and_deletes(ns):
    nodes = (
        step(
            "create",
            action="create",
            manifest=SETTINGS | {"data": {"a": "$(not) ${{ run.name }}", "large": "x" * 50_000}},
        ),
        step("patch", "create", action="patch", manifest=SETTINGS | {"data": {"b": "2"}}),
        step("get", "patch", action="get", manifest=SETTINGS),
        step("check", "get", action="get", manifest=SETTINGS, failIf="object.data.b == '2'") | {"allowFailure": True},
        step("delete", "check", action="delete", manifest=SETTINGS),
    )
    ns.apply(
        run(
            "r",
            *nodes,
            defaults=AS_DEPLOYER | {"script": "exit 1"},
            returns="nodes.get.result.data.a + nodes.get.result.data.b",
        )
    )
    ended = ns.succeeded("r")
    assert ended.status["result"] == "$(not) r2"
    assert "failIf is true of ConfigMap settings" in ended.node("check")["message"]
    assert ns.kubectl("get", "configmap", "settings", check=False).returncode
