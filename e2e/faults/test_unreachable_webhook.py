"""The chart's webhook where the API server cannot reach it, as behind the firewall of a private GKE cluster."""

import json
import re

import pytest
import yaml

from e2e.cluster.daemon import poll
from e2e.harness import IMAGE, held, manifest, node, run
from e2e.harness.chart import CHART
from e2e.harness.commands import TIMEOUT
from e2e.harness.schedules import answered, cron, miss_a_time, ready


@pytest.fixture
def webhook(ns):
    """Installs the chart's configuration for this namespace alone. Its Service is to be in this namespace too."""
    flags = [f"--namespace={ns.name}", f"--set=namespaces={{{ns.name}}}", "--show-only=templates/webhook.yaml"]
    rendered = yaml.safe_load_all(ns.run("helm", "template", "dagrun", CHART, *flags).stdout)
    [configuration] = [each for each in rendered if each["kind"] == "ValidatingWebhookConfiguration"]

    def install(policy):
        configuration["webhooks"][0]["failurePolicy"] = policy
        ns.apply(configuration)
        poll(lambda: is_refused(ns, run("bait", node("a"))) == (policy == "Fail"), f"the policy {policy}", TIMEOUT)

    yield install
    ns.kubectl("delete", "validatingwebhookconfiguration", configuration["metadata"]["name"], "--ignore-not-found")


def is_refused(namespace, document, *flags):
    done = namespace.apply(document, flags=["--dry-run=server", *flags], check=False)
    assert done.returncode == 0 or "failed calling webhook" in done.stderr, done.stderr
    return done.returncode != 0


def serve_silence(namespace):
    """Puts a pod behind the webhook's Service that takes connections and never answers."""
    listener = {"name": "main", "image": IMAGE, "command": ["nc", "-ll", "-p", "9443", "-e", "sleep", "1000"]}
    spec = {"containers": [listener], "terminationGracePeriodSeconds": 0}
    service = {"selector": {"app": "silent"}, "ports": [{"port": 443, "targetPort": 9443}]}
    namespace.apply(
        {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "silent", "labels": {"app": "silent"}}, "spec": spec},
        {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "dagrun"}, "spec": service},
    )
    namespace.kubectl("wait", "pod/silent", "--for=condition=Ready", "--timeout=100s")


def test_writes_pass_unchecked_while_the_webhook_never_answers(ns, webhook):
    ns.apply(cron("c", node("a"), suspend=True))
    serve_silence(ns)
    webhook("Fail")
    document = json.dumps(run("r", held("a")))

    def hangs():
        refusal = ns.dagrun("submit", "-", input=document, check=False).stderr
        return re.search("failed calling webhook.*(deadline exceeded|Timeout exceeded)", refusal)

    poll(hangs, "the Service to reach the pod", TIMEOUT)
    webhook("Ignore")
    ns.dagrun("submit", "-", input=document)
    miss_a_time(ns, "c")
    answered(ns, "c", lambda status: status["lastSuccessfulTime"])
    assert "Cancelled" in ns.dagrun("cancel", "r", "--wait").stdout


@pytest.mark.any_kubelet
def test_the_webhook_is_called_only_for_a_users_new_definition_in_a_served_namespace(ns, new_ns, webhook):
    stored, template = run("r", node("a"), suspend=True, maxParallel=1), manifest("DagTemplate", "t")
    ns.apply(stored, template)
    ns.kubectl("create", "role", "runs", "--verb=get,create", "--resource=dagruns")
    ns.kubectl("create", "rolebinding", "runs", "--role=runs", f"--serviceaccount={ns.name}:dagrun")
    webhook("Fail")
    controls = {"cancel": True, "requests": [{"id": "1", "action": "Retry"}]}
    assert not is_refused(ns, run("r", node("a"), maxParallel=1, **controls))
    assert not is_refused(ns, stored | {"metadata": {"name": "r", "labels": {"a": "b"}}})
    assert not is_refused(ns, run("new", node("a")), f"--as=system:serviceaccount:{ns.name}:dagrun")
    assert not is_refused(new_ns(), run("new", node("a")))
    assert is_refused(ns, run("r", node("b"), maxParallel=1))
    assert is_refused(ns, run("r", node("a")))
    assert is_refused(ns, run("r", node("a"), maxParallel=1, timeout="1h"))
    assert is_refused(ns, manifest("DagTemplate", "t", suspend=True))


def test_a_schedule_shows_the_webhook_that_keeps_it_from_creating_a_run(ns, webhook):
    ns.apply(cron("c", node("a"), suspend=True))
    webhook("Fail")
    miss_a_time(ns, "c")
    verdict = ready(answered(ns, "c"))
    assert (verdict["status"], verdict["reason"]) == ("False", "RunNotCreated")
    assert 'failed calling webhook "validate.dagrun.dev"' in verdict["message"]
    webhook("Ignore")
    assert ready(answered(ns, "c", lambda status: status["lastSuccessfulTime"]))["status"] == "True"
