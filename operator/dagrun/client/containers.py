"""Reads the state of the containers of an attempt's pod: `main`, its init containers and its sidecars."""

from dataclasses import dataclass, replace
from datetime import datetime

from dagrun.api.base import JsonObject
from dagrun.api.names import MAIN_CONTAINER
from dagrun.client.attempts import Attempt


@dataclass(frozen=True, slots=True)
class Container:
    name: str
    started_at: float | None
    """When its latest instance started. From then on it has a log."""
    running: bool
    exit_code: int | None
    """Its exit code, set only once it cannot be restarted any more."""


def containers_of(pod: JsonObject) -> list[Container]:
    """Returns the pod's containers in the order in which they start."""
    spec, status = pod.get("spec", {}), pod.get("status", {})
    lists = ("initContainerStatuses", "containerStatuses", "ephemeralContainerStatuses")
    statuses = {each["name"]: each for field in lists for each in status.get(field) or ()}
    specs = ("initContainers", "containers", "ephemeralContainers")
    declared = {each["name"]: each for field in specs for each in spec.get(field) or ()}
    pod_ended = status.get("phase") in ("Succeeded", "Failed")

    def describe(name: str) -> Container:
        state, last_state = (statuses.get(name, {}).get(field) or {} for field in ("state", "lastState"))
        # While a container waits to be restarted, the kubelet serves the log of its last instance.
        instance = state.get("running") or state.get("terminated") or last_state.get("terminated") or {}
        restarts = declared.get(name, {}).get("restartPolicy") == "Always" or "waiting" in state
        started = instance.get("startedAt")
        return Container(
            name=name,
            # A container that could not be started is reported as started in 1970.
            started_at=(datetime.fromisoformat(started).timestamp() or None) if started else None,
            running="running" in state,
            exit_code=instance.get("exitCode") if pod_ended or not restarts else None,
        )

    return [describe(name) for name in declared | statuses]


def container_of(pod: JsonObject, name: str) -> Container:
    """Returns the container of that name. One that the pod does not have reads as never started."""
    return next((each for each in containers_of(pod) if each.name == name), Container(name, None, False, None))


def attempt_by_container(pod: JsonObject, name: str) -> Attempt:
    """Returns the pod's attempt, with the start and the end of the named container in place of those of `main`."""
    attempt = Attempt.parse(pod)
    if name == MAIN_CONTAINER:
        return attempt
    container = container_of(pod, name)
    return replace(attempt, started_at=container.started_at, exit_code=container.exit_code)
