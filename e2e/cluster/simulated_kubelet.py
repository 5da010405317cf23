"""Stands in for the kubelets of the nodes named on its command line. It runs NO container.

It makes the status writes of a real kubelet: the containers are being created, they run, they have terminated, and
the pod has ended. How long they take and how they end comes from the words `sleep SECONDS` (all of them, added up),
`exit CODE` (the first) and `echo TEXT >$DAGRUN_RESULT` or `>/dev/termination-log` (the last) in the pod's annotation
`e2e.dagrun.dev/act`, or else in the first container's command, arguments and environment. Setting the annotation on a
running pod replaces its act. Deletion and `activeDeadlineSeconds` stop a pod at once. An image from a registry under
`.invalid` is missing if its pull policy is `Never`. Init containers get no status.
"""

import asyncio
import hashlib
import re
import sys
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from ipaddress import ip_address
from math import inf

from e2e.cluster.client import Client, connect

ACT = "e2e.dagrun.dev/act"
_CAPACITY = {"cpu": "256", "memory": "1Ti", "ephemeral-storage": "1Ti", "pods": "1100"}
_TERMINATED = 143
_MESSAGE_BYTES = 4096
_MESSAGE = re.compile(r"""\becho ('[^']*'|"[^"]*"|[^;&|>\n]*?) *> *"?(?:\$DAGRUN_RESULT|/dev/termination-log)""")
_HOST_IP = "192.0.2.1"
_DEADLINE = {"reason": "DeadlineExceeded", "message": "Pod was active on the node longer than the specified deadline"}
_CREATING = {"waiting": {"reason": "ContainerCreating"}}
_NEVER_STARTED = {
    "exitCode": 137,
    "reason": "ContainerStatusUnknown",
    "message": "The container could not be located when the pod was terminated",
}


@dataclass(frozen=True)
class Act:
    seconds: float
    exit_code: int
    message: str = ""


def act_of(pod: dict) -> Act:
    annotations = pod["metadata"].get("annotations", {})
    container = pod["spec"]["containers"][0]
    words = [*container.get("command", []), *container.get("args", [])]
    for variable in container.get("env", []):
        field = variable.get("valueFrom", {}).get("fieldRef", {}).get("fieldPath", "")
        source = re.fullmatch(r"metadata\.annotations\['(.+)'\]", field)
        words.append(annotations.get(source[1], "") if source else variable.get("value", ""))
    text = annotations.get(ACT, " ".join(words))
    code = re.search(r"\bexit (\d+)", text)
    seconds = sum(map(float, re.findall(r"\bsleep (\d+(?:\.\d+)?)", text)))
    echoed = [re.sub(r"""(?s)^(['"])(.*)\1$""", r"\2", each) + "\n" for each in _MESSAGE.findall(text)]
    message = "".join(echoed[-1:]).encode()[-_MESSAGE_BYTES:].decode(errors="ignore")
    return Act(seconds, int(code[1]) % 256 if code else 0, message)


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _is_missing(container: dict) -> bool:
    return container["imagePullPolicy"] == "Never" and ".invalid/" in container["image"]


class Performance:
    """One pod, from its binding to its end."""

    def __init__(self, client: Client, pod: dict) -> None:
        self._client = client
        self._pod = pod
        self._changed = asyncio.Event()
        self._path = "/api/v1/namespaces/{namespace}/pods/{name}".format(**pod["metadata"])
        self._uid = {"uid": pod["metadata"]["uid"]}
        started = pod["status"].get("startTime")
        self._started = datetime.fromisoformat(started).timestamp() if started else time.time()
        self._conditions = {each["type"]: each for each in pod["status"].get("conditions", ())}
        self.task = asyncio.create_task(self._perform())

    def update(self, pod: dict) -> None:
        self._pod = pod
        self._changed.set()

    @property
    def _deleted(self) -> bool:
        return "deletionTimestamp" in self._pod["metadata"]

    @property
    def _generation(self) -> int | None:
        """Pods have one from Kubernetes 1.33. Without it, a status has only the fields of 1.30."""
        return self._pod["metadata"].get("generation")

    async def _perform(self) -> None:
        phase, first = self._pod["status"]["phase"], self._pod["spec"]["containers"][0]
        if phase == "Pending":
            await self._report("Pending", _CREATING, sandbox=False)
        if phase == "Pending" and _is_missing(first):
            await self._lack_image(first["image"])
        elif phase in ("Pending", "Running"):
            await self._run_containers()
        while not self._deleted:
            await self._next_change(None)
        await self._client.write("DELETE", self._path, {"gracePeriodSeconds": 0, "preconditions": self._uid})

    async def _lack_image(self, image: str) -> None:
        message = f'Container image "{image}" is not present with pull policy of Never'
        await self._report("Pending", {"waiting": {"reason": "ErrImageNeverPull", "message": message}})
        _, cause = await self._run(starts=False)
        await self._report("Pending", _CREATING)
        await self._report("Pending", _CREATING, sandbox=False)
        await self._report("Failed", {"terminated": _NEVER_STARTED}, sandbox=False, **cause)

    async def _run_containers(self) -> None:
        running = {"startedAt": timestamp(self._started)}
        await self._report("Running", {"running": running})
        act, cause = await self._run(starts=True)
        phase, reason = ("Failed", "Error") if act.exit_code else ("Succeeded", "Completed")
        ended = running | {"exitCode": act.exit_code, "reason": reason, "finishedAt": timestamp(time.time())}
        state = {"terminated": ended | {"message": act.message}}
        # A kubelet holds the final phase back until the pod's sandbox has stopped. At a deadline it knows the outcome
        # while the containers still run.
        await self._report("Running", {"running": running} if cause else state, outcome=phase)
        await self._report(phase, state, outcome=phase, sandbox=False, **cause)

    async def _run(self, starts: bool) -> tuple[Act, dict[str, str]]:
        """Waits for the pod's end, and returns how its containers end and the reason that its status gives."""
        while not self._deleted:
            act, elapsed = act_of(self._pod), time.time() - self._started
            seconds, deadline = act.seconds if starts else inf, self._pod["spec"].get("activeDeadlineSeconds", inf)
            if elapsed >= min(seconds, deadline):
                return (act, {}) if seconds <= deadline else (Act(elapsed, _TERMINATED), _DEADLINE)
            left = min(seconds, deadline) - elapsed
            await self._next_change(None if left == inf else left)
        return Act(time.time() - self._started, _TERMINATED), {}

    async def _next_change(self, seconds: float | None) -> None:
        timer = seconds and asyncio.get_running_loop().call_later(seconds, self._changed.set)
        await self._changed.wait()
        self._changed.clear()
        if timer:
            timer.cancel()

    async def _report(self, phase: str, state: dict, outcome: str = "", sandbox: bool = True, **cause: str) -> None:
        status = {
            "observedGeneration": self._generation,
            "phase": phase,
            "conditions": self._next_conditions("running" in state, outcome, sandbox),
            "hostIP": _HOST_IP,
            "hostIPs": [{"ip": _HOST_IP}],
            "startTime": timestamp(self._started),
            "containerStatuses": [self._container_status(each, state) for each in self._pod["spec"]["containers"]],
            **cause,
        }
        if sandbox:
            address = str(ip_address("10.0.0.0") + int(_digest(self._uid["uid"])[:6], 16))
            status |= {"podIP": address, "podIPs": [{"ip": address}]}
        await self._client.write("PATCH", f"{self._path}/status", {"metadata": self._uid, "status": status})

    def _next_conditions(self, running: bool, outcome: str, sandbox: bool) -> list[dict]:
        reason, message = {"Succeeded": "PodCompleted", "Failed": "PodFailed"}.get(outcome), None
        if not (outcome or running):
            names = " ".join(each["name"] for each in self._pod["spec"]["containers"])
            reason, message = "ContainersNotReady", f"containers with unready status: [{names}]"
        ready = {"status": str(reason is None), "reason": reason, "message": message}
        wanted = {
            "PodReadyToStartContainers": {"status": str(sandbox)},
            "Initialized": {"status": "True", "reason": reason if outcome == "Succeeded" else None},
            "Ready": ready,
            "ContainersReady": ready,
            "PodScheduled": {"status": "True"},
        }
        for name, fields in wanted.items():
            last = self._conditions.get(name, {})
            since = last.get("lastTransitionTime") if last.get("status") == fields["status"] else timestamp(time.time())
            self._conditions[name] = fields | {
                "type": name,
                "lastTransitionTime": since,
                "observedGeneration": self._generation,
            }
        return [self._conditions[name] for name in wanted]

    def _container_status(self, container: dict, state: dict) -> dict:
        mounts = [
            {"name": each["name"], "mountPath": each["mountPath"]}
            | ({"readOnly": True, "recursiveReadOnly": "Disabled"} if each.get("readOnly") else {})
            for each in container.get("volumeMounts", ())
        ]
        status = {"name": container["name"], "image": container["image"], "imageID": "", "restartCount": 0}
        status |= {"state": state, "ready": "running" in state, "started": "running" in state}
        newer: dict = {"volumeMounts": mounts}
        if any("startedAt" in each for each in state.values()):
            identity = {"containerID": f"simulated://{_digest(self._uid['uid'] + container['name'])}"}
            status |= identity | {"imageID": f"sha256:{_digest(container['image'])}"}
            newer["resources"] = container["resources"]
            if "terminated" in state:
                status["state"] = {"terminated": state["terminated"] | identity}
        return status | newer if self._generation else status


async def main(nodes: list[str]) -> None:
    performances: dict[str, Performance] = {}
    async with connect() as client:
        for name in nodes:
            ready = {"type": "Ready", "status": "True", "message": "simulated: this node runs no container"}
            node = {
                "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux"}},
                "status": {"capacity": _CAPACITY, "conditions": [ready], "nodeInfo": {"kubeletVersion": "simulated"}},
            }
            await client.write("POST", "/api/v1/nodes", node)
        async for change, pod in client.watch("/api/v1/pods", fieldSelector="spec.nodeName!="):
            uid = pod["metadata"]["uid"]
            if change == "DELETED":
                if gone := performances.pop(uid, None):
                    gone.task.cancel()
            elif uid in performances:
                performances[uid].update(pod)
            else:
                performances[uid] = Performance(client, pod)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1:]))
