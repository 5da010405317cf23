"""What an administrator may put in the operator's way: ResourceQuotas and admission policies of a namespace."""

import json
from contextlib import contextmanager

from e2e.cluster.daemon import poll
from e2e.harness.commands import TIMEOUT
from e2e.harness.steering import core

_ADMISSION = "admissionregistration.k8s.io/v1"
_GROUPS = {"jobs": "batch", "pods": "", "dagruns/status": "dagrun.dev", "configmaps": ""}


def limit_count(ns, resource, count):
    """Returns when a ResourceQuota on the number of such objects is in force."""
    hard = {f"count/{resource}": str(count)}
    ns.apply(core("ResourceQuota", "counts", spec={"hard": hard}))
    ns.wait("resourcequotas", "counts", lambda quota: quota["status"]["hard"] == hard and quota["status"]["used"])


@contextmanager
def refusing(ns, *calls):
    """A ValidatingAdmissionPolicy refuses these calls, such as `UPDATE jobs`, to all but Kubernetes' own programs."""
    pairs = [call.split() for call in (*calls, "CREATE configmaps")]
    rules = [
        {"apiGroups": [_GROUPS[resource]], "apiVersions": ["*"], "operations": [verb], "resources": [resource]}
        for verb, resource in pairs
    ]
    # The native cluster's Job controller has the developer's name, and is known by the finalizer that it removes.
    releases = "request.operation == 'UPDATE' && has(oldObject.metadata.finalizers) && !has(object.metadata.finalizers)"
    own = f"request.userInfo.username.startsWith('system:') || ({releases})"
    selector = {"matchLabels": {"kubernetes.io/metadata.name": ns.name}}
    specs = {
        "ValidatingAdmissionPolicy": {
            "matchConstraints": {"resourceRules": rules, "namespaceSelector": selector},
            "validations": [{"expression": own, "message": "frozen by the platform team", "reason": "Forbidden"}],
        },
        "ValidatingAdmissionPolicyBinding": {"policyName": ns.name, "validationActions": ["Deny"]},
    }
    objects = [
        {"apiVersion": _ADMISSION, "kind": k, "metadata": {"name": ns.name}, "spec": v} for k, v in specs.items()
    ]
    ns.apply(*objects)
    try:
        probe = ["create", "configmap", "probe", "--dry-run=server"]
        poll(lambda: "frozen" in ns.kubectl(*probe, check=False).stderr, "the policy to be in force", TIMEOUT)
        yield
    finally:
        ns.kubectl("delete", "--filename=-", input="\n".join(map(json.dumps, objects)))


def wait_event(ns, reason):
    """The message of the first Event with this reason."""
    return ns.wait_all("events", lambda events: [e for e in events if e.get("reason") == reason], reason)[0]["message"]
