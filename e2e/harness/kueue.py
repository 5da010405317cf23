"""Stands in for Kueue, which cannot be installed here. It makes the calls of Kueue's Job webhook and reconciler.

A test decides when a Job is admitted or preempted. There is no Workload and no quota.
"""

import json

from e2e.harness.relay import Relay

QUEUE_LABEL = "kueue.x-k8s.io/queue-name"
_STOPPING = "kueue.x-k8s.io/stopping"
_FLAVOR = {"kubernetes.io/os": "linux"}


class Kueue:
    def __init__(self, ns):
        self.relay = Relay(ns)
        """The operator must go through this, which does to its Jobs what the webhook would."""
        self.relay.rules["POST", "jobs"] = self._suspend_at_creation
        self._ns = ns

    def waiting(self, node, attempt=1):
        """The name of this attempt's Job, once that is suspended and has no pod."""

        def matches(job):
            labels = job["metadata"]["labels"]
            is_it = (labels["dagrun.dev/node"], labels["dagrun.dev/attempt"]) == (node, str(attempt))
            return is_it and QUEUE_LABEL in labels and job["spec"]["suspend"] and not job["status"].get("active")

        return self._ns.wait_all("jobs", lambda jobs: next(filter(matches, jobs), None))["metadata"]["name"]

    def admit(self, job):
        """Resumes the Job, with the node selector of the flavor that it was given."""
        self._patch(job, {"spec": {"suspend": False, "template": {"spec": {"nodeSelector": _FLAVOR}}}})

    def preempt(self, job):
        """Suspends the Job, clears its start time, and takes the flavor's node selector back."""
        self._patch(job, {"metadata": {"annotations": {_STOPPING: "true"}}, "spec": {"suspend": True}})
        self._patch(job, {"status": {"startTime": None}}, "--subresource=status")
        restored = {"spec": {"template": {"spec": {"nodeSelector": None}}}}
        self._patch(job, {"metadata": {"annotations": {_STOPPING: None}}} | restored)

    def close(self):
        self.relay.close()

    def _patch(self, job, changes, *flags):
        self._ns.kubectl("patch", "job", job, "--type=merge", *flags, "--patch", json.dumps(changes))

    @staticmethod
    def _suspend_at_creation(call):
        if QUEUE_LABEL in call.body["metadata"]["labels"]:
            call.body["spec"]["suspend"] = True
        return call.forward()
