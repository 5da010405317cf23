"""Builds the pod that `dagrun debug` opens a shell in: a copy of an attempt's pod whose `main` container only waits."""

import copy
import secrets
import shlex

from dagrun.api import helper, names
from dagrun.api.base import JsonObject
from dagrun.kube.kinds import POD
from dagrun.kube.owner import Owner

LABEL_DEBUG = f"{names.GROUP}/debug"
COMMAND_VARIABLE = "DAGRUN_COMMAND"

# It reads an input that stays open, and so needs no program but the shell.
_WAIT = ["sh", "-c", "trap exit TERM; while read -r line; do :; done"]
# With these, the Job would adopt the copy, and dagrun or a queue would take it for the attempt.
_ATTEMPT_LABELS = (f"{names.GROUP}/", "batch.kubernetes.io/", "kueue.x-k8s.io/")
_OLD_JOB_LABELS = ("controller-uid", "job-name")
# Linux refuses to start a program that has a variable of 128 KiB.
_LONGEST_COMMAND = 100_000


def debug_pod(
    job: JsonObject, owner: Owner, *, seconds: int, image: str | None = None, main_only: bool = False
) -> JsonObject:
    """Returns the manifest of a copy of the Job's pod, which stops after `seconds` and goes when the run does."""
    template = copy.deepcopy(job["spec"]["template"])
    labels, spec = template["metadata"].get("labels") or {}, template["spec"]
    main = next(each for each in spec["containers"] if each["name"] == names.MAIN_CONTAINER)
    # What the node consumes is fetched as ever. Nothing is uploaded.
    spec["containers"] = [each for each in spec["containers"] if each["name"] != helper.COLLECT_CONTAINER]
    if tuple(main.get("command") or ())[: len(helper.WRAPPER)] == helper.WRAPPER:
        main["command"] = main["command"][len(helper.WRAPPER) :]
    if main_only:
        fetching = [each for each in spec.get("initContainers") or () if each["name"] == helper.FETCH_CONTAINER]
        spec |= {"containers": [main], "initContainers": fetching}
    _make_wait(main, image)
    for container in [*spec["containers"], *(spec.get("initContainers") or ())]:
        _fix_label_variables(container, labels)
        # A running attempt holds these ports of the machine.
        for port in container.get("ports") or ():
            port.pop("hostPort", None)
    spec.pop("schedulingGates", None)
    spec |= {
        "activeDeadlineSeconds": seconds,
        "terminationGracePeriodSeconds": 1,
        # Nothing sets this condition, so no Service sends the copy traffic.
        "readinessGates": [{"conditionType": LABEL_DEBUG}],
    }

    kept = {
        key: each for key, each in labels.items() if not key.startswith(_ATTEMPT_LABELS) and key not in _OLD_JOB_LABELS
    }
    # The workspace's pod affinity selects the run's UID. With that label the copy and the run's pods find each other's
    # machine, and the copy can also be scheduled when the run has no pod left.
    ours = {names.LABEL_RUN_UID: owner.uid, LABEL_DEBUG: names.label_value(owner.name)}
    metadata = {
        "name": f"{names.slug(job['metadata']['name'], 51)}-debug-{secrets.token_hex(3)[:5]}",
        "labels": kept | ours,
        "annotations": template["metadata"].get("annotations") or {},
        "ownerReferences": [owner.reference],
    }
    return {"apiVersion": POD.api_version, "kind": POD.name, "metadata": metadata, "spec": spec}


def _make_wait(main: JsonObject, image: str | None) -> None:
    """Replaces the container's command with one that waits, and keeps the old one in a variable."""
    command = shlex.join([*main["command"], *(main.get("args") or ())]) if main.get("command") else ""
    if 0 < len(command.encode()) < _LONGEST_COMMAND:
        # Last, so that the kubelet expands `$(NAME)` in it as it does in a command.
        main["env"] = [*(main.get("env") or ()), {"name": COMMAND_VARIABLE, "value": command}]
    for field in ("args", "startupProbe", "livenessProbe", "readinessProbe", "lifecycle", "stdinOnce", "tty"):
        main.pop(field, None)
    main |= {"command": _WAIT, "stdin": True}
    if image:
        # The attempt's pull policy was chosen, or defaulted, for its own image.
        main.pop("imagePullPolicy", None)
        main["image"] = image


def _fix_label_variables(container: JsonObject, labels: dict[str, str]) -> None:
    """Gives the variables that read a label the attempt's value, since the copy lacks some of its labels."""
    values = {f"metadata.labels['{key}']": value for key, value in labels.items()}
    for variable in container.get("env") or ():
        path = variable.get("valueFrom", {}).get("fieldRef", {}).get("fieldPath")
        if path in values:
            del variable["valueFrom"]
            variable["value"] = values[path]
