"""One test's namespace: commands that default to it, waits on its objects, and its observer."""

import json
import threading
from collections.abc import Callable
from pathlib import Path

from e2e.cluster.simulated_kubelet import ACT
from e2e.harness.commands import TIMEOUT, Commands
from e2e.harness.manifests import open_gate
from e2e.harness.observer import Observer, belongs_to
from e2e.harness.status import Run
from e2e.harness.watch import Proxy, Watch


class Namespace(Commands):
    def __init__(self, name: str, kubeconfig: Path, proxy: Proxy, runs_containers: bool) -> None:
        super().__init__(kubeconfig)
        self.name = name
        self._proxy = proxy
        self._runs_containers = runs_containers
        self._changed = threading.Condition()
        self._watches: dict[str, Watch] = {}
        self.observer = Observer(self.watch("jobs"), self.watch("pods"))

    def watch(self, resource: str) -> Watch:
        """By the resource's plural name. It records from the first call; Jobs and pods from the start."""
        if resource not in self._watches:
            self._watches[resource] = Watch(self._proxy, self.name, resource, self._changed)
        return self._watches[resource]

    def wait_all(self, resource: str, condition: Callable, what: str = "", timeout: float = TIMEOUT):
        """Waits until the condition is true of the list of all such objects, and returns its value.

        It never judges a state older than the call. A condition that raises a LookupError is not true yet.
        """
        __tracebackhide__ = True
        watch = self.watch(resource)
        watch.sync()
        missing = None

        def holds():
            nonlocal missing
            try:
                return condition(list(watch.items.values()))
            except LookupError as error:
                missing = error

        with self._changed:
            if value := self._changed.wait_for(holds, timeout):
                return value
        raise AssertionError(f"waited {timeout:g} s in vain for {what or resource}") from missing

    def wait(self, resource: str, name: str, condition: Callable = bool, what: str = "", timeout=TIMEOUT) -> dict:
        """The object, once it exists and the condition is true of it."""
        __tracebackhide__ = True

        def find(items):
            return next((item for item in items if item["metadata"]["name"] == name and condition(item)), None)

        return self.wait_all(resource, find, f"{resource}/{name} {what}", timeout)

    def wait_gone(self, resource: str, name: str, timeout=TIMEOUT) -> None:
        def gone(items):
            return all(item["metadata"]["name"] != name for item in items)

        self.wait_all(resource, gone, f"{resource}/{name} to go", timeout)

    def wait_run(self, name: str, condition: Callable = bool, what: str = "", timeout=TIMEOUT) -> Run:
        """The run, once its status answers its latest spec and the condition is true of it."""
        __tracebackhide__ = True
        return Run(self.wait("dagruns", name, lambda item: Run(item).current and condition(Run(item)), what, timeout))

    def wait_node(self, run: str, node: str, *phases: str, timeout=TIMEOUT) -> Run:
        """The run, once the node has one of these phases."""
        __tracebackhide__ = True
        what = f"to show {node} as {' or '.join(phases)}"
        return self.wait_run(run, lambda seen: seen.phases.get(node) in phases, what, timeout)

    def finished(self, name: str, timeout=TIMEOUT) -> Run:
        __tracebackhide__ = True
        return self.wait_run(name, lambda run: run.condition("Finished")["status"] == "True", "to finish", timeout)

    def succeeded(self, name: str, timeout=TIMEOUT) -> Run:
        __tracebackhide__ = True
        run = self.finished(name, timeout)
        if run.phase != "Succeeded":
            raise AssertionError(f"{name} is {run.phase}: {run.status.get('message')}")
        return run

    def wait_pod(self, run: str, node: str, attempt: int | None = None, state: str | None = "running") -> dict:
        """The node's pod, once its main container is in that state; with None, once it exists. Needs no operator."""
        __tracebackhide__ = True

        def matches(pod):
            statuses = pod["status"].get("containerStatuses", [])
            reached = state is None or any(each["name"] == "main" and state in each["state"] for each in statuses)
            return reached and belongs_to(pod, run, node, attempt)

        what = f"a pod of {run}/{node} ({state or 'in any state'})"
        return self.wait_all("pods", lambda pods: next(filter(matches, reversed(pods)), None), what)

    def release(self, run: str, node: str, exit_code: int = 0, attempt: int | None = None) -> None:
        """Waits until a held node's container runs, and lets it go on; with another code than 0, exit."""
        __tracebackhide__ = True
        pod = self.wait_pod(run, node, attempt)["metadata"]["name"]
        if not self._runs_containers:
            self.kubectl("annotate", "pod", pod, "--overwrite", f"{ACT}=exit {exit_code}")
            return
        done = self.kubectl("exec", pod, "--container=main", "--", "sh", "-c", open_gate(exit_code), check=False)
        # The container may end, and kill the releasing shell, before that has exited.
        assert done.returncode in (0, 137), done.stderr

    def logs(self, run: str, node: str, attempt: int | None = None) -> str:
        """The main container's log, once it has ended."""
        pod = self.wait_pod(run, node, attempt, "terminated")
        return self.kubectl("logs", pod["metadata"]["name"], "--container=main").stdout

    def describe(self) -> str:
        """What a failed test shows."""
        runs = self.kubectl("get", "dagruns,dagquotas,dagstores", "--output=json", check=False, timeout=20)
        parts = [str(Run(item))[:8000] for item in json.loads(runs.stdout or "{}").get("items", [])[:10]]
        for resources in ("jobs,pods", "events"):
            table = self.kubectl("get", resources, check=False, timeout=20)
            parts.append("\n".join((table.stdout + table.stderr).splitlines()[-60:]))
        return "\n".join(parts)

    def close(self) -> None:
        for watch in self._watches.values():
            watch.close()
