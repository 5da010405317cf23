"""The model Job controller and garbage collector. Both act a moment after what they react to."""

from collections import defaultdict

from dagrun.kube.kinds import JOB, POD
from tests.simulator.kubelet import deleted, terminal
from tests.simulator.server import key_of, uid_of


def owner_of(body):
    return next((owner["uid"] for owner in body["metadata"].get("ownerReferences", ())), None)


def _has_outcome(job):
    conditions = {each["type"] for each in job["status"].get("conditions", ())}
    return bool(conditions & {"Complete", "Failed"} or job["status"].get("uncountedTerminatedPods"))


class JobController:
    """With `backoffLimit: 0` and `podReplacementPolicy: Failed`, a Job makes one pod, and another each time
    that it is resumed: it does not count the pod that a suspension deletes.
    """

    def __init__(self, world):
        self._world = world
        self._server = world.server
        self._pods = {}
        self._uncounted = set()
        self._due = set()

    def see(self, kind, change, body):
        if kind is JOB:
            self._later(key_of(body), uid_of(body))
        elif kind is POD:
            self._later((key_of(body)[0], body["metadata"]["ownerReferences"][0]["name"]), owner_of(body))

    def _later(self, key, uid):
        if uid not in self._due:
            self._due.add(uid)
            self._world.after(self._world.lag(0.3), self._sync, key, uid)

    def _sync(self, key, uid):
        job, pod = self._server.get(JOB, key), self._server.get(POD, self._pods.get(uid))
        job = job if job and uid_of(job) == uid else None
        wants_pod = job and not job["spec"].get("suspend") and not _has_outcome(job)
        if wants_pod and job["spec"].get("activeDeadlineSeconds") == 0:
            conditions = [{"type": "Failed", "status": "True", "reason": "DeadlineExceeded"}]
            job = self._server.patch(JOB, key, {"status": {"conditions": conditions}})
        elif wants_pod and (uid not in self._pods or (uid in self._uncounted and (pod is None or terminal(pod)))):
            self._uncounted.discard(uid)
            # The Job may be deleted or suspended before the pod that was decided here arrives.
            self._world.after(self._world.random.uniform(0.005, 0.2), self._make_pod, job)
            return
        self._due.discard(uid)
        if job and (job["spec"].get("suspend") or _has_outcome(job)) and pod and not terminal(pod):
            self._uncounted.add(uid)
            self._release(pod)
            self._server.delete(POD, key_of(pod))
            pod = self._server.get(POD, key_of(pod))
        if job:
            self._server.patch(JOB, key, {"status": self._status(job, pod)})
        if pod and (job is None or terminal(pod)):
            self._release(pod)

    def _status(self, job, pod):
        live = pod is not None and not terminal(pod)
        status = {"active": int(live and not deleted(pod)), "terminating": int(live and deleted(pod))}
        if pod and terminal(pod) and pod["metadata"].get("finalizers"):
            outcome = "succeeded" if pod["status"]["phase"] == "Succeeded" else "failed"
            return status | {"uncountedTerminatedPods": {outcome: [uid_of(pod)]}}
        for outcome, condition in (("succeeded", "Complete"), ("failed", "Failed")):
            if job["status"].get(outcome) or outcome in job["status"].get("uncountedTerminatedPods", ()):
                conditions = [{"type": condition, "status": "True"}]
                return status | {outcome: 1, "uncountedTerminatedPods": None, "conditions": conditions}
        if _has_outcome(job) or not (job["spec"].get("suspend") or job["status"].get("conditions")):
            return status
        return status | {"conditions": [{"type": "Suspended", "status": str(bool(job["spec"].get("suspend")))}]}

    def _release(self, pod):
        self._server.patch(POD, key_of(pod), {"metadata": {"finalizers": None}})

    def _make_pod(self, job):
        (namespace, name), uid, template = key_of(job), uid_of(job), job["spec"]["template"]
        labels = {"batch.kubernetes.io/job-name": name, "batch.kubernetes.io/controller-uid": uid}
        metadata = template["metadata"] | {
            "generateName": f"{name}-",
            "labels": template["metadata"]["labels"] | labels,
            "finalizers": ["batch.kubernetes.io/job-tracking"],
            "ownerReferences": [{"kind": "Job", "name": name, "uid": uid, "controller": True}],
        }
        spec = template["spec"]
        if self._world.strikes("injected sidecars", 0.3):
            spec = spec | {"containers": [*spec["containers"], {"name": "injected"}]}
        self._due.discard(uid)
        pod = self._server.create(POD, namespace, {"metadata": metadata, "spec": spec, "status": {"phase": "Pending"}})
        self._pods[uid] = key_of(pod)


class GarbageCollector:
    def __init__(self, world):
        self._world = world
        self._owned = defaultdict(list)
        self._gone = set()

    def see(self, kind, change, body):
        if change == "ADDED" and (owner := owner_of(body)):
            self._owned[owner].append((kind, body))
            if owner in self._gone:
                self._collect_owned(owner)
        elif change == "DELETED":
            self._gone.add(uid_of(body))
            self._collect_owned(uid_of(body))

    def _collect_owned(self, owner):
        for kind, body in self._owned.pop(owner, ()):
            self._world.after(self._world.lag(0.5), self._collect, kind, body)

    def _collect(self, kind, body):
        if uid_of(body) not in self._gone:
            self._world.server.delete(kind, key_of(body))
